//! `next_turn` and `end_turn`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};
use taskloom_context_mcp::{Binding, SpawnId, ToolError, terminal::Turns};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Result,
    actor::wording::{self, Listener},
    apply::{Input, NewSession, TurnPlan, WarmProcess},
    decide::turn::Ending,
    hub::{Health, Hub},
    model::{Actor, ActorKey, LogKind, Logged, Offers, ReadTurn, Time},
    render::{self, terminal},
};

/// The oldest is looked for among this many that wait, which people's messages head.
const LOOKAHEAD: usize = 200;
/// A busy daemon is looked at no more often than this.
const PAUSE: Duration = Duration::from_millis(50);

/// What may have given a session a turn, or taken its agent.
pub(super) struct Changes {
    commits: watch::Receiver<()>,
    health: watch::Receiver<Health>,
    stopping: CancellationToken,
}

impl Changes {
    pub fn of(hub: &Hub) -> Self {
        let (commits, health) = (hub.commits.subscribe(), hub.health.subscribe());
        Self { commits, health, stopping: hub.stopping.clone() }
    }

    pub async fn next(&mut self) -> Result<()> {
        sleep(PAUSE).await;
        tokio::select! {
            _ = self.commits.changed() => Ok(()),
            _ = self.health.changed() => Ok(()),
            () = self.stopping.cancelled() => Err(Error::shutting_down()),
        }
    }
}

/// The actor of this agent whose turn has waited longest, and since when. One that was interrupted
/// goes first.
pub(super) fn oldest_waiting(hub: &Hub, agent: &str) -> Result<Option<(ActorKey, Time)>> {
    if !hub.health.borrow().may_start(agent) {
        return Ok(None);
    }
    hub.read(|db| {
        let mut waiting = Vec::new();
        for (key, ready) in db.ready_actors(&[agent.to_owned()], LOOKAHEAD)? {
            let is_new = db.get::<Actor>(&key)?.state.turn.is_none();
            waiting.push((is_new, ready.since, key));
        }
        Ok(waiting.into_iter().min().map(|(_, since, key)| (key, since)))
    })
}

pub(super) struct Fetched {
    hub: Arc<Hub>,
    /// By agent. One call at a time takes a turn.
    taking: parking_lot::Mutex<HashMap<String, Arc<Mutex<()>>>>,
}

#[async_trait]
impl Turns for Fetched {
    async fn next(&self, binding: &Binding, wait: Duration) -> Result<Value, ToolError> {
        let deadline = Instant::now() + wait;
        let mut changes = Changes::of(&self.hub);
        loop {
            if let Some(turn) = self.take(&binding.agent, binding.spawn).await? {
                return Ok(turn);
            }
            match timeout_at(deadline, changes.next()).await {
                Ok(changed) => changed?,
                Err(_) => return Ok(json!({"status": "none"})),
            }
        }
    }

    async fn end(&self, binding: &Binding, turn: &str, text: String) -> Result<Value, ToolError> {
        let (agent, session) = (binding.agent.clone(), binding.spawn);
        let end = Input::EndReadTurn { agent, session, turn: turn.into(), text };
        let status = if self.hub.ask(end).await? { "ended" } else { "already_ended" };
        Ok(json!({"status": status}))
    }
}

impl Fetched {
    pub fn new(hub: Arc<Hub>) -> Self {
        Self { hub, taking: Default::default() }
    }

    /// The turn that the session is in, or else the next one.
    async fn take(&self, agent: &str, session: SpawnId) -> Result<Option<Value>> {
        let hub = &self.hub;
        let taking = self.taking.lock().entry(agent.to_owned()).or_default().clone();
        let _taking = taking.lock().await;
        let seat =
            hub.read(|db| db.seat_of(agent, session))?.ok_or_else(terminal::not_connected)?;
        if let Some(turn) = &seat.turn
            && hub.read(|db| db.still_runs(turn))?
        {
            return hub.read(|db| db.given(agent));
        }
        if seat.turn.is_some() || hub.read(|db| db.has_stopped_thread(&seat))? {
            hub.apply(Input::MoveOn { agent: agent.to_owned(), session }).await?;
        }

        let Some((key, _)) = oldest_waiting(hub, agent)? else { return Ok(None) };
        let Some(attempt) = Attempt::begin(hub, key).await? else { return Ok(None) };
        attempt.read(session).await
    }
}

/// An attempt that has begun. It ends with its drop, unless the session has got its prompt.
struct Attempt {
    hub: Arc<Hub>,
    key: ActorKey,
    plan: Box<TurnPlan>,
    /// `None` once it is the session's to end.
    ending: Option<Ending>,
}

impl Attempt {
    /// In a task of its own, since the write goes on even if the call is given up.
    async fn begin(hub: &Arc<Hub>, key: ActorKey) -> Result<Option<Self>> {
        let hub = hub.clone();
        let begin = async move {
            let begin = Input::BeginTurn { actor: key.clone(), warm: None };
            let plan: Option<Box<TurnPlan>> = hub.ask(begin).await?;
            Ok(plan.map(|plan| Self { hub, key, plan, ending: Some(Ending::Interrupted) }))
        };
        tokio::spawn(begin).await.map_err(Error::internal)?
    }

    /// The result of `next_turn`. `None` if the turn is held up, or has been stopped meanwhile.
    async fn read(mut self, session: SpawnId) -> Result<Option<Value>> {
        let prompt = match self.prompt(session).await {
            Ok(prompt) => prompt,
            Err(ending) => {
                self.ending = Some(ending);
                return Ok(None);
            }
        };
        let Self { hub, key, plan, .. } = &self;
        let given = json!({
            "status": "turn",
            "turn_id": plan.turn,
            "room": plan.thread.room,
            "thread_id": plan.thread.root,
            "prompt": prompt,
        });
        let turn = ReadTurn { actor: key.clone(), id: plan.turn.clone(), run: plan.run.clone() };
        let session = Box::new(new_session(plan, session));
        if !hub.ask(Input::ReadTurn { turn, session, given: given.clone() }).await? {
            return Ok(None);
        }
        let (turn, text) = (Some(plan.turn.clone()), render::log::kept(&prompt));
        hub.log.add(Logged { actor: key.clone(), turn, kind: LogKind::Prompt, text });
        self.ending = None;
        Ok(Some(given))
    }

    async fn prompt(&self, session: SpawnId) -> Result<String, Ending> {
        let Self { hub, key, plan, .. } = self;
        let settings = hub.settings(key).map_err(Ending::Blocked)?.ok_or(Ending::Interrupted)?;
        let listener = Listener {
            hub,
            agent: &key.agent,
            room: &plan.thread.room,
            settings: &settings,
            session: &session.to_string(),
            advice: None,
            takes_facts: false,
        };
        let words = wording::opening(&listener, plan).await?;
        let mut parts = vec![words.text];
        parts.extend(words.files.iter().map(|(event, file)| terminal::attached(event, file)));
        parts.push(terminal::how_to_end(&plan.turn));
        Ok(parts.join("\n\n"))
    }
}

fn new_session(plan: &TurnPlan, session: SpawnId) -> NewSession {
    let process = WarmProcess {
        spawn: session,
        program: plan.program,
        session: session.to_string(),
        role: plan.role,
        model: None,
        mode: None,
        workdir: plan.workdir.clone(),
    };
    NewSession { planned: plan.session.clone(), process, offers: Offers::default(), worktree: None }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let Some(ending) = self.ending.take() else { return };
        let (actor, run) = (self.key.clone(), self.plan.run.clone());
        let end = Input::EndTurn { actor, run, report: Box::new(ending.into()) };
        let hub = self.hub.clone();
        tokio::spawn(async move { hub.report(end).await });
    }
}
