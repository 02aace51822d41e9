//! A daemon without its I/O: the store that outlives a crash, and the memory that does not.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rusqlite::Connection;
use taskloom_transports::{self as chat, Content, Member, Message};

use super::{ANA, ROOM, World, agents::Attempt};
use crate::{
    Result,
    apply::{self, Cx, Nudge, Synced},
    config::{Agent, Config, Peer, Resource},
    model::*,
    outbox::{Addressed, Entry, Queue, Sent, address},
    store::{Db, in_savepoint, open_for_writing},
};

pub struct Daemon {
    store: Connection,
    ids: Cell<u64>,
    pub config: Config,
    /// What a crash loses.
    pub memory: Memory,
    /// What the checks remember about it.
    pub history: History,
}

#[derive(Default)]
pub struct Memory {
    pub attempts: Vec<Attempt>,
    caught_up: BTreeSet<String>,
    online: BTreeSet<String>,
    queue: Queue,
    loaded: i64,
}

#[derive(Default)]
pub struct History {
    /// Attempts that the store has dropped or ended, whose processes may still speak.
    pub stale: Vec<Attempt>,
    /// For each task, how many finished turns carried its result.
    pub heard: BTreeMap<TaskId, usize>,
    /// For each turn, how many letters it has carried and whether it was prompted.
    pub turns: BTreeMap<TurnId, (usize, bool)>,
    /// The first result of each call.
    pub calls: BTreeMap<String, serde_json::Value>,
}

impl Daemon {
    pub fn new(agents: &[&str], peers: &[&str], world: &World) -> Self {
        let mut config = Config::new("data");
        let user = |name: &str| format!("@{name}:x");
        let agent = |name: &&str| Agent {
            user: Some(user(name)),
            confirm_handoffs: *name == "reviewer",
            ..Agent::command(["agent"])
        };
        config.agents = agents.iter().map(|name| (name.to_string(), agent(name))).collect();
        config.peers = peers
            .iter()
            .map(|name| (name.to_string(), Peer { user: user(name), ..Peer::default() }))
            .collect();
        config.resources.insert("build".into(), Resource::default());
        config.limits.max_tasks_per_request = 6;
        let (store, ids) = (
            open_for_writing(":memory:".as_ref()).unwrap(),
            Cell::new(u64::from(agents[0].as_bytes()[0]) << 32),
        );
        let mut daemon =
            Self { store, ids, config, memory: Memory::default(), history: History::default() };
        let members = agents.iter().chain(peers).map(|name| user(name)).chain([ANA.into()]);
        let room =
            chat::Room::new(ROOM.into(), members.map(|id| Member::new(id.into(), true)).collect());
        for name in agents {
            let first =
                Synced { rooms: vec![room.clone()], cursor: Some("0".into()), ..Synced::default() };
            daemon.apply(world, |cx| cx.sync(name, &user(name).into(), first)).unwrap();
        }
        daemon
    }

    pub fn read<T>(&self, job: impl FnOnce(Db<'_>) -> Result<T>) -> T {
        in_savepoint(&self.store, job).unwrap()
    }

    pub fn apply<T>(
        &mut self,
        world: &World,
        input: impl FnOnce(&mut Cx<'_>) -> Result<T>,
    ) -> Result<T> {
        let new_id = || format!("{:016x}{:016x}", self.ids.replace(self.ids.get() + 1), 0);
        let (config, unavailable) = (&self.config, &BTreeMap::new());
        let facts = apply::World {
            config,
            now: world.now,
            new_id: &new_id,
            link: &|_, _| None,
            unavailable,
        };
        let result = in_savepoint(&self.store, |db| apply::run(db, &facts, input));
        assert!(
            !result.as_ref().is_err_and(|error| error.code == crate::Code::Internal),
            "{:?}",
            result.as_ref().err()
        );
        let (value, nudges) = result?;
        for nudge in nudges {
            match nudge {
                Nudge::Cancel(_, run) => self
                    .history
                    .stale
                    .extend(self.memory.attempts.extract_if(.., |it| it.plan.run == run)),
                Nudge::CardClosed(_, card, _) => self
                    .memory
                    .attempts
                    .iter_mut()
                    .for_each(|it| _ = it.card.take_if(|it| *it == card)),
                _ => {}
            }
        }
        Ok(value)
    }

    pub fn restart(&mut self, world: &World) {
        self.history.stale.append(&mut std::mem::take(&mut self.memory).attempts);
        self.apply(world, |cx| cx.started()).unwrap();
    }

    pub fn is_ready(&self) -> bool {
        self.memory.caught_up.len() == self.config.agents.len()
    }

    /// One account reads some events, perhaps again. Each of these steps returns whether anything
    /// happened.
    pub fn sync(&mut self, world: &mut World) -> bool {
        let mut agents: Vec<_> = self.config.agents.keys().cloned().collect();
        world.rng.shuffle(&mut agents);
        let mut moved = false;
        for agent in agents.iter().take(if world.stormy { 1 } else { usize::MAX }) {
            let user = self.config.user_of(agent).unwrap();
            let cursor: usize =
                self.read(|db| db.setting(&format!("cursor {user}"))).unwrap().parse().unwrap();
            let from = if world.chance(15) {
                cursor.saturating_sub(world.rng.usize(..10))
            } else {
                cursor
            };
            let to = if world.chance(30) {
                world.rng.usize(cursor..=world.events.len())
            } else {
                world.events.len()
            };
            let events = world.events[from..to].iter().cloned().map(Into::into).collect();
            self.apply(world, |cx| {
                cx.sync(
                    agent,
                    &user,
                    Synced { events, cursor: Some(to.to_string()), ..Synced::default() },
                )
            })
            .unwrap();
            moved |= to > cursor;
            if to == world.events.len() {
                moved |= self.memory.caught_up.insert(agent.clone())
                    | self.memory.online.insert(agent.clone());
            }
        }
        moved
    }

    /// The outbox sends what it may. A send can be lost, and so can its reply.
    pub fn send(&mut self, world: &mut World) -> bool {
        for (seq, post) in self.read(|db| db.pending_posts(self.memory.loaded, 1_000)) {
            self.memory.loaded = seq;
            self.memory.queue.push(Entry::new(seq, &post));
        }
        let (now, Memory { queue, online, .. }) = (world.now.since(Time(0)), &mut self.memory);
        if !world.stormy {
            queue.forget_outage();
        }
        let mut entries = queue.take(now, |agent| online.contains(agent));
        world.rng.shuffle(&mut entries);
        for entry in &entries {
            let sent = self.send_one(world, &entry.id);
            self.memory.queue.answered(entry);
            self.memory.queue.finish(entry.clone(), sent, now);
        }
        !entries.is_empty()
    }

    fn send_one(&mut self, world: &mut World, id: &PostId) -> Sent {
        let Some(post) =
            self.read(|db| db.find::<Post>(id)).filter(|post| post.state == PostState::Pending)
        else {
            return Sent::Done;
        };
        if world.chance(8) {
            return Sent::Later;
        }
        let draft = post.draft.clone().unwrap();
        let mut message = Message::text(draft.text);
        message.mark = Some(draft.mark.to_json());
        let content = match self.read(|db| address(db, &post)) {
            Addressed::Room(root) => Content::Message(message.in_thread(root)),
            Addressed::Edit(target) => Content::Edit { target, message },
            _ => return self.apply(world, |cx| cx.drop_post(id)).map(|()| Sent::Done).unwrap(),
        };
        let known =
            world.sent.iter().find(|(sent, _)| sent == id.as_str()).map(|(_, event)| event.clone());
        let event = known
            .unwrap_or_else(|| world.append(self.config.user_of(&post.agent).unwrap(), content));
        world.sent.push((id.to_string(), event.clone()));
        if world.chance(15) {
            return Sent::Later;
        }
        self.apply(world, |cx| cx.posted(id, &post.room, &event)).map(|()| Sent::Done).unwrap()
    }

    pub fn fire_timers(&mut self, world: &World) -> bool {
        let due =
            if self.is_ready() { self.read(|db| db.timers_due(world.now)) } else { Vec::new() };
        for timer in &due {
            self.apply(world, |cx| cx.fire(&timer.due)).unwrap();
        }
        !due.is_empty()
    }

    /// The next timer that some work waits for.
    pub fn next_timer(&self) -> Option<Time> {
        let timers = self.read(|db| db.timers_due(Time(0) + Duration::MAX));
        timers.iter().find(|timer| timer.due != Due::Sweep).map(|timer| timer.at)
    }
}
