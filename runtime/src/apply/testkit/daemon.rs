//! A daemon without its I/O: the store that outlives a crash, and the memory that does not.

use std::{cell::Cell, collections::BTreeMap, time::Duration};

use super::{
    Chat, accounts::Accounts, git::Jobs, outbox::Outbox, processes::Processes, timers::Timers, user,
};
use crate::{
    Code, Error, Result,
    apply::{self, Environment, FromReply, Input, Nudge, Reply},
    config::{Access, Agent, Config, Forge, ForgeKind, Hook, Land, Peer, Workspace},
    model::Logged,
    render::clip,
    store::{Db, InMemory},
};

/// Ana and Bob are users, and Ana alone approves.
pub fn team_config(agents: &[&str], peers: &[&str]) -> Config {
    let mut config = Config::new("data");
    for name in agents {
        let agent = Agent { user: Some(user(name).to_string()), ..Agent::command(["agent"]) };
        config.agents.insert(name.to_string(), agent);
    }
    for name in peers {
        let peer = Peer { user: user(name).to_string(), ..Peer::default() };
        config.peers.insert(name.to_string(), peer);
    }
    config.access = Some(Access {
        users: vec![user("ana").to_string(), user("bob").to_string()],
        approvers: Some(vec![user("ana").to_string()]),
        signed_devices: false,
    });
    config
}

/// Changes land from the room with this alias, once these gates have passed them.
pub fn with_landing(config: &mut Config, alias: &str, [review, check]: [&str; 2], approval: bool) {
    for agent in config.agents.values_mut() {
        agent.workspace = Workspace::Worktree;
    }
    let land = Land {
        reviews: vec![review.into()],
        checks: vec![check.into()],
        approval,
        ..Land::new("main")
    };
    config.rooms.entry(alias.into()).or_default().land = Some(land);
}

/// That room's changes become pull requests. With `merge`, the daemon waits for the check `ci`.
pub fn with_forge(config: &mut Config, alias: &str, merge: bool) {
    let land = config.rooms.get_mut(alias).unwrap().land.as_mut().unwrap();
    *land = Land { forge: Some("home".into()), merge, wait_for: vec!["ci".into()], ..land.clone() };
}

/// The hook `reviews` has `reviewer` review each pull request.
pub fn with_reviews(config: &mut Config) {
    let forge = Forge::new(ForgeKind::Gitea, "https://forge.example", "team/app");
    config.forges.insert("home".into(), forge);
    let hook = Hook {
        forge: Some("home".into()),
        room: "#dev:x".into(),
        agent: "reviewer".into(),
        prompt: "Review it.".into(),
        ..Hook::default()
    };
    config.hooks.insert("reviews".into(), hook);
}

pub struct Daemon {
    /// Its place among the daemons of a test, which keeps their ids apart.
    pub number: u8,
    store: InMemory,
    ids: Cell<u64>,
    pub config: Config,
    /// The agents that lack their account.
    pub unavailable: BTreeMap<String, Error>,
    pub accounts: Accounts,
    pub outbox: Outbox,
    pub timers: Timers,
    pub jobs: Jobs,
    pub processes: Processes,
    /// What the rules have logged.
    pub log: Vec<Logged>,
}

pub struct Backup(InMemory);

impl Daemon {
    /// Starts for the first time, so it reads nothing that has been said until now.
    pub fn start(number: u8, config: Config, chat: &Chat) -> Self {
        let mut daemon = Self {
            number,
            store: InMemory::new(),
            ids: Cell::new(0),
            config,
            unavailable: BTreeMap::new(),
            accounts: Accounts::default(),
            outbox: Outbox::default(),
            timers: Timers::default(),
            jobs: Jobs::default(),
            processes: Processes::default(),
            log: Vec::new(),
        };
        daemon.tell(chat, Input::Started);
        daemon.find_places(chat);
        daemon
    }

    /// Loses its memory and its processes, and starts again.
    pub fn restart(&mut self, chat: &Chat) {
        self.accounts = Accounts::default();
        self.outbox = Outbox { has_news: true, ..Outbox::default() };
        self.timers = Timers::default();
        self.jobs = Jobs { has_news: true, has_reviews: true, ..Jobs::default() };
        self.processes.end_all();
        self.tell(chat, Input::Started);
    }

    /// The machine sleeps for so long, and wakes.
    pub fn sleep(&mut self, chat: &mut Chat, time: Duration) {
        let since = chat.now;
        chat.now = since + time;
        self.tell(chat, Input::Slept(since));
    }

    pub fn reload(&mut self, chat: &Chat, change: impl FnOnce(&mut Config)) {
        change(&mut self.config);
        self.processes.plan_is_due = true;
        self.tell(chat, Input::Configured);
    }

    pub fn backup(&self) -> Backup {
        Backup(self.store.copy())
    }

    pub fn restore(&mut self, chat: &Chat, backup: Backup) {
        chat.narrate(|| format!("daemon {} is restored from its backup", self.number));
        self.store = backup.0;
        self.restart(chat);
    }

    pub fn read<T>(&self, job: impl FnOnce(Db<'_>) -> Result<T>) -> T {
        self.store.run(job).unwrap()
    }

    /// Applies an input that may be refused. No input may fail by a fault of ours.
    pub fn apply(&mut self, chat: &Chat, input: Input) -> Result<Reply> {
        chat.narrate(|| format!("daemon {}: {}", self.number, told(&input)));
        let new_id = || {
            self.ids.set(self.ids.get() + 1);
            format!("{:02x}{:014x}{:016x}", self.number, self.ids.get(), 0)
        };
        let environment = Environment {
            config: &self.config,
            now: chat.now,
            new_id: &new_id,
            link: &|_, event| Some(format!("https://chat.example/{event}")),
            unavailable: &self.unavailable,
            reserved: &[],
            draining: false,
        };
        let applied = self.store.run(|db| apply::run(db, &environment, input));
        if let Err(error) = &applied {
            assert_ne!(error.code, Code::Internal, "{error}");
        }
        let (reply, nudges) = applied?;
        for nudge in nudges {
            self.hear(nudge);
        }
        Ok(reply)
    }

    /// Applies an input that can't be refused.
    pub fn tell(&mut self, chat: &Chat, input: Input) {
        self.apply(chat, input).unwrap();
    }

    /// The same, for an input whose reply holds a value.
    pub fn ask<T: FromReply>(&mut self, chat: &Chat, input: Input) -> T {
        self.apply(chat, input).and_then(T::from_reply).unwrap()
    }

    /// As the hub passes a nudge on.
    fn hear(&mut self, nudge: Nudge) {
        match nudge {
            Nudge::Outbox => self.outbox.has_news = true,
            Nudge::Landings => self.jobs.has_news = true,
            Nudge::Reviews => self.jobs.has_reviews = true,
            Nudge::Timer(at) => self.timers.hear_of(at),
            Nudge::Journal | Nudge::Count(..) => {}
            Nudge::Log(logged) => self.log.push(logged),
            Nudge::Released => {
                self.jobs.has_news = true;
                self.timers.is_awake = true;
                self.processes.hear(nudge);
            }
            nudge => self.processes.hear(nudge),
        }
    }

    /// Every loop looks again when an account comes or goes.
    pub(super) fn health_changed(&mut self) {
        self.outbox.has_news = true;
        self.outbox.queue.forget_outage();
        self.jobs.has_news = true;
        self.timers.is_awake = true;
        self.processes.plan_is_due = true;
    }
}

/// An input in a line. The story has told its events already.
fn told(input: &Input) -> String {
    let Input::Synced { agent, batch, .. } = input else {
        return clip(&format!("{input:?}").replace("0000000000000000", ""), 300);
    };
    let events: Vec<_> = batch.events.iter().map(|it| it.event.id.as_str()).collect();
    format!("{agent} reads [{}]", events.join(" "))
}
