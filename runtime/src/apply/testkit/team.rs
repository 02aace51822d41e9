//! One daemon and one room, where all that follows from a step happens at once.

use std::time::Duration;

use taskloom_transports::{Content, EventId};

use super::{Branch, Chat, Daemon, Posted, RunningTurn, agent::Agent, person::Person, team_config};
use crate::{
    Result,
    apply::{FromReply, Input},
    config::Config,
    model::{Kind, Landing, LandingId, LandingStatus, Reason, Step, Task, TaskId, TaskStatus},
};

/// The room that everybody is in.
pub const DEV: &str = "!dev";

pub struct Team {
    pub chat: Chat,
    pub daemon: Daemon,
    pub branch: Branch,
    /// git begins these steps, and gets no further.
    pub git_hangs_at: fn(&Step) -> bool,
    is_down: bool,
    /// The turns that have ended for good.
    pub(super) finished: Vec<RunningTurn>,
}

impl Team {
    /// These agents, in a room with Ana, who may do everything, Bob, who may do all but approve,
    /// and Eve, who is no user. A test that fails prints all that has happened.
    pub fn of<const N: usize>(agents: [&str; N]) -> Self {
        let mut chat = Chat::new(true);
        chat.add_room(DEV, &[&agents[..], &["ana", "bob", "eve"]].concat());
        let daemon = Daemon::start(0, team_config(&agents, &[]), &chat);
        Self {
            chat,
            daemon,
            branch: Branch::default(),
            git_hangs_at: |_| false,
            is_down: false,
            finished: Vec::new(),
        }
    }

    /// The same team, with a change to its config.
    pub fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
        self.reloads(change);
        self
    }

    pub fn person(&mut self, name: &str) -> Person<'_> {
        Person::new(self, name)
    }

    pub fn agent<'a>(&'a mut self, name: &'a str) -> Agent<'a> {
        Agent::new(self, name)
    }

    pub fn reloads(&mut self, change: impl FnOnce(&mut Config)) -> &mut Self {
        self.daemon.reload(&self.chat, change);
        self.reacts()
    }

    /// Until it restarts, people can still write and time can still pass.
    pub fn crashes(&mut self) -> &mut Self {
        self.is_down = true;
        self
    }

    pub fn restarts(&mut self) -> &mut Self {
        self.is_down = false;
        self.daemon.restart(&self.chat);
        self.reacts()
    }

    /// Lets time pass, and each timer fire at its own time.
    pub fn waits(&mut self, duration: Duration) -> &mut Self {
        let end = self.chat.now + duration;
        while let Some(at) = self.daemon.timers.wakes_at
            && at <= end
            && !self.is_down
        {
            self.chat.now = at;
            self.reacts();
        }
        self.chat.now = end;
        self.reacts()
    }

    /// Every agent answers "Done." until no turn is left.
    pub fn settles(&mut self) -> &mut Self {
        while let Some(turn) = self.daemon.processes.turns.first().cloned() {
            self.agent(&turn.actor.agent).answers("Done.");
        }
        self
    }

    /// An input from outside the chat, as the handle gives one.
    pub fn is_asked<T: FromReply>(&mut self, input: Input) -> Result<T> {
        let reply = self.daemon.apply(&self.chat, input);
        self.reacts();
        T::from_reply(reply?)
    }

    /// The daemon does all that it can without an agent, a person or time.
    pub fn reacts(&mut self) -> &mut Self {
        while !self.is_down && self.takes_a_step() {}
        self
    }

    fn takes_a_step(&mut self) -> bool {
        let Self { chat, daemon, branch, git_hangs_at, .. } = self;
        if daemon.wind_down(chat) || daemon.sync(chat) || daemon.decrypt(chat) {
            return true;
        }
        if daemon.fire_timers(chat) || daemon.send(chat) || daemon.start_jobs() {
            return true;
        }
        if let Some(place) = daemon.jobs.running.iter().position(|job| !git_hangs_at(&job.step)) {
            daemon.finish_job(chat, branch, place);
            return true;
        }
        if daemon.poll(chat, branch) || daemon.work_on_reviews(chat, branch, false) {
            return true;
        }
        let Some(begun) = daemon.schedule(chat) else { return false };
        for turn in begun.iter().filter(|turn| !turn.prompted) {
            daemon.prompt(chat, turn);
        }
        true
    }

    pub fn posts(&self, kind: Kind) -> Vec<Posted> {
        self.chat.posts().into_iter().filter(|post| post.mark.kind == kind).collect()
    }

    pub fn last_post(&self) -> Posted {
        self.chat.posts().pop().expect("an agent has posted")
    }

    /// The codes of the notices, oldest first.
    pub fn notices(&self) -> Vec<String> {
        self.posts(Kind::Notice).into_iter().filter_map(|post| post.mark.code).collect()
    }

    /// What a post shows after its last edit.
    pub fn shown(&self, post: &EventId) -> String {
        for event in self.chat.events.iter().rev() {
            match &event.content {
                Content::Edit { target, message } if target == post => return message.text.clone(),
                Content::Message(message) if event.id == *post => return message.text.clone(),
                _ => {}
            }
        }
        panic!("{post} is no message");
    }

    pub fn task(&self, id: &TaskId) -> Task {
        self.daemon.read(|db| db.get(id))
    }

    pub fn state_of(&self, id: &TaskId) -> (TaskStatus, Option<Reason>) {
        let task = self.task(id);
        (task.status, task.outcome.and_then(|outcome| outcome.reason))
    }

    pub fn landing(&self, id: &LandingId) -> (LandingStatus, Option<Reason>) {
        let landing: Landing = self.daemon.read(|db| db.get(id));
        (landing.status(), landing.outcome().and_then(|outcome| outcome.reason))
    }

    /// The root of a task's thread.
    pub fn thread_of(&self, id: &TaskId) -> EventId {
        let is_its = |post: &Posted| post.mark.task_id.as_ref() == Some(id);
        let post = self.posts(Kind::Task).into_iter().find(is_its).expect("the task is posted");
        post.thread.unwrap_or(post.id)
    }

    /// The agents that have a turn running, in the order that those began.
    pub fn at_work(&self) -> Vec<&str> {
        self.daemon.processes.turns.iter().map(|turn| turn.actor.agent.as_str()).collect()
    }

    /// The agents that have a process and no turn, the longest idle first.
    pub fn idle(&self) -> Vec<&str> {
        self.daemon.processes.idle.iter().map(|(actor, _)| actor.agent.as_str()).collect()
    }
}
