//! Landings, as programs read them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskloom_transports::{EventId, RoomId};

use super::Records;
use crate::{
    GateKind, LandingStatus, Reason, Result, Verdict,
    decide::landing::place_in_queue,
    model::{self, Step, Thread, Time},
    render::landing::refusal::no_such_landing,
    store::Db,
};

/// A change on its way to a branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Landing {
    /// Its id, which its commit has as the trailer `Taskloom-Landing`.
    pub landing_id: String,
    /// Its room.
    pub room: RoomId,
    /// The root of its thread, unless that is a direct message.
    pub thread_id: Option<EventId>,
    /// The agent whose change it is.
    pub agent: String,
    /// Its commit's first line.
    pub title: String,
    /// The branch.
    pub into: String,
    /// Where it stands.
    pub status: LandingStatus,
    /// Why it was cancelled, or has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The commit that it has added, as a full id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The page of its pull request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The newest task of each gate that has had one.
    pub gates: Vec<Gate>,
    /// Its place in its branch's queue, from 1, while it is `queued`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<usize>,
    /// When it began.
    pub created_at: Timestamp,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
}

/// A review or a check of a [`Landing`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gate {
    /// The agent.
    pub agent: String,
    /// What it has to pass.
    pub kind: GateKind,
    /// Its newest task.
    pub task_id: String,
    /// The commit that this task is about.
    pub commit: String,
    /// Its conclusion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
}

impl Landing {
    pub(super) fn read(db: Db<'_>, landing: &model::Landing) -> Result<Self> {
        let mut gates = Vec::new();
        for gate in &landing.gates {
            let Some(given) = &gate.task else { continue };
            let outcome = db.find::<model::Task>(&given.id)?.and_then(|task| task.outcome);
            gates.push(Gate {
                agent: gate.agent.clone(),
                kind: gate.kind,
                task_id: given.id.to_string(),
                commit: given.commit.clone(),
                verdict: outcome.and_then(|outcome| outcome.verdict),
            });
        }
        let place = match &landing.change {
            Some(change) if landing.status() == LandingStatus::Queued => {
                place_in_queue(landing, &db.landings_for(&change.queue)?)
            }
            _ => None,
        };
        let landed = landing.outcome().filter(|it| it.status == LandingStatus::Landed);
        Ok(Self {
            landing_id: landing.id.to_string(),
            room: landing.room.clone(),
            thread_id: db.find::<Thread>(&landing.author.thread)?.and_then(|thread| thread.root),
            agent: landing.author.agent.clone(),
            title: landing.title.clone(),
            into: landing.rules.into.clone(),
            status: landing.status(),
            reason: landing.outcome().and_then(|outcome| outcome.reason),
            commit: landed.and_then(|outcome| outcome.commit.clone()),
            url: landing.url().map(str::to_owned),
            gates,
            place,
            created_at: landing.created.timestamp(),
            ended_at: landing.ended.map(Time::timestamp),
        })
    }
}

impl Records {
    /// One landing.
    pub fn landing(&self, landing_id: &str) -> Result<Landing> {
        let id = landing_id.trim().into();
        self.0.read(|db| {
            let found = if db.knows_landings()? { db.find(&id)? } else { None };
            Landing::read(db, &found.ok_or_else(|| no_such_landing(&id))?)
        })
    }

    /// The open landings with the newest `limit`, or all. Oldest first.
    pub fn landings(&self, limit: Option<usize>) -> Result<Vec<Landing>> {
        self.0.read(|db| {
            if !db.knows_landings()? {
                return Ok(Vec::new());
            }
            let newest = db.newest_landings(limit)?;
            let mut older = db.open_landings()?;
            older.retain(|open| newest.iter().all(|it| it.id != open.id));
            let all = older.iter().chain(newest.iter().rev());
            // One that is being frozen may yet be refused.
            all.filter(|it| it.step != Step::Freezing).map(|it| Landing::read(db, it)).collect()
        })
    }
}
