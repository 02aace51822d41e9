//! What a start, or a new config, changes in the store.

use super::{Cx, capacity::HEARTBEAT_GRACE};
use crate::{
    Result,
    decide::{task::Move, turn::Ending},
    model::*,
};

impl Cx<'_> {
    /// No process of the last daemon runs any more, so each of its attempts ends as interrupted.
    pub fn started(&mut self) -> Result<()> {
        let alive = self.db.setting("alive")?.and_then(|it| it.parse().ok()).map_or(self.now, Time);
        for actor in self.db.busy_actors()? {
            if let Some(task) = self.work_of(&actor.key)? {
                self.move_task(&task, Move::DaemonLeft(alive))?;
            }
            if let Some(run) = actor.state.turn.and_then(|turn| turn.run) {
                self.end_turn(&actor.key, &run, Ending::Interrupted.into())?;
            }
        }
        for resource in self.config.resources.keys() {
            for claim in
                self.db.claims_on(resource)?.into_iter().filter(|claim| claim.heard_until.is_some())
            {
                self.db.put(&Claim { heard_until: Some(self.now + HEARTBEAT_GRACE), ..claim })?;
            }
        }
        self.doing = (Origin::System, None, None);
        self.journal("daemon_started", "daemon", None, "taskloom started")?;
        self.configured()
    }

    /// A restart or a reload may be the fix for a blocker, so all blocked work is tried at once.
    pub fn configured(&mut self) -> Result<()> {
        for actor in self.db.busy_actors()? {
            self.unblock(&actor.key)?;
            if !self.config.agents.contains_key(&actor.key.agent)
                && actor.state.turn.is_none_or(|turn| turn.run.is_none())
            {
                self.dismiss(&actor.key)?;
            }
            self.touched_resources
                .extend(self.db.claims_of(&actor.key)?.into_iter().map(|claim| claim.resource));
        }
        self.serve_queues()?;
        self.plan_schedules()
    }

    /// The tasks and claims that waited for an agent go to it, if it can act now.
    pub fn serve_queues(&mut self) -> Result<()> {
        self.touched_resources.extend(self.config.resources.keys().cloned());
        self.start_wanted_tasks()
    }

    /// Ends the work of an agent that has left the config, so that its callers don't wait for it.
    fn dismiss(&mut self, actor: &ActorKey) -> Result<()> {
        if let Some(task) = self.work_of(actor)? {
            self.end_task(
                task,
                Outcome::failed(
                    Reason::AgentError,
                    format!("{} is not in the config any more.", actor.agent),
                ),
            )?;
        }
        self.stop_actor(actor)
    }

    /// A write that shows whether the store takes writes again. It is as large as a turn's usual
    /// ones together.
    pub fn probe(&mut self) -> Result<()> {
        self.db.set("probe", &self.new_id::<String>().repeat(2048))
    }
}
