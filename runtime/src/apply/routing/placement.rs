//! Where a person's message stands: its room, its thread, whom it addresses, and where a reply to
//! it goes.

use taskloom_transports::{Event, EventId, Member, Message};

use crate::{
    Result,
    apply::{presence, routing::arrival::Arrival, tx::Tx},
    decide::{
        addressed::{addressed, team_names},
        command::{self, Command},
        mention::Mentions,
        route::{Addressed, InThread, Recipient, Spot, recipients},
    },
    model::*,
};

/// A person's message, and where it stands.
pub struct Placement<'a> {
    pub event: &'a Event,
    pub message: &'a Message,
    pub room: Room,
    /// The agents and peers among its members.
    pub team: Vec<Member>,
    /// This daemon's agents in the room.
    pub agents: Vec<String>,
    /// The root of the thread that it is in or continues.
    pub root: Option<EventId>,
    /// That thread, or the direct message, if the store knows it.
    pub thread: Option<Thread>,
    /// The agent of this direct message.
    pub direct_agent: Option<String>,
    pub addressed: Addressed,
    pub arrival: Arrival<'a>,
}

impl<'a> Placement<'a> {
    pub fn of(
        tx: &Tx<'_>,
        event: &'a Event,
        message: &'a Message,
        seen: &Seen,
        arrival: Arrival<'a>,
    ) -> Result<Self> {
        let room = tx.room(&event.room)?;
        let team = presence::team_in(tx, &room.id)?;
        let agents = presence::agents_in(tx, &room, &team);
        let is_direct_message = room.direct && tx.db.has_two_members(&room.id)?;
        let direct_agent = match agents.as_slice() {
            [agent] if is_direct_message => Some(agent.clone()),
            _ => None,
        };
        Ok(Self {
            event,
            message,
            root: seen.root.clone(),
            thread: stored_thread(tx, event, seen, direct_agent.is_some())?,
            addressed: whom(tx, event, message, &team, &agents)?,
            room,
            team,
            agents,
            direct_agent,
            arrival,
        })
    }

    pub fn is_in_main_timeline(&self) -> bool {
        self.thread.is_none() && self.root.is_none()
    }

    /// Whether it was missed for longer than `max_backlog_age`.
    pub fn is_too_old(&self, tx: &Tx<'_>) -> bool {
        let age = self.arrival.missed_for(self.event, tx.now);
        age.is_some_and(|age| age > tx.config.limits.max_backlog_age)
    }

    pub fn command(&self, tx: &Tx<'_>) -> Option<Command> {
        command::parse(&self.message.text, &team_names(tx.config, &self.team))
    }

    /// Its thread's newest task.
    pub fn task(&self, tx: &Tx<'_>) -> Result<Option<Task>> {
        let Some(thread) = &self.thread else { return Ok(None) };
        tx.task_of(thread)
    }

    /// An agent's actor in its thread.
    pub fn actor(&self, tx: &Tx<'_>, agent: &str) -> Result<Option<Actor>> {
        let Some(thread) = &self.thread else { return Ok(None) };
        Ok(Some(tx.actor(&ActorKey::new(&thread.key, agent))?))
    }

    /// The current agent of its thread. A new thread under an agent's own message is that agent's.
    pub fn current_agent(&self, tx: &Tx<'_>) -> Result<Option<String>> {
        if let Some(thread) = &self.thread {
            return presence::current_agent(tx, thread);
        }
        let Some(root) = &self.root else { return Ok(None) };
        let root = tx.db.find::<Seen>(root)?.filter(|root| root.room == self.room.id);
        Ok(root.and_then(|root| tx.config.name_of(&root.sender)).map(str::to_owned))
    }

    pub fn recipients(&self, tx: &Tx<'_>) -> Result<Vec<Recipient>> {
        let rules = self.room.rules(tx.config);
        let current = self.current_agent(tx)?;
        let task = self.task(tx)?;
        let spot = if let Some(agent) = &self.direct_agent {
            Spot::Direct(agent)
        } else if let Some(root) = &self.root {
            let caller = task.as_ref().and_then(Task::calling_actor);
            let requester = self.thread.as_ref().and_then(|thread| thread.requester.as_ref());
            let reply_to = self.message.reply_to.as_ref();
            Spot::Thread(InThread {
                current: current.as_deref(),
                caller: caller.map(|caller| caller.agent.as_str()),
                follow_ups: rules.map(|rules| rules.follow_ups).unwrap_or_default(),
                by_requester: requester == Some(&self.event.sender),
                replies_below_root: reply_to.is_some_and(|target| target != root),
                is_reply: reply_to.is_some(),
            })
        } else {
            Spot::Main { default_agent: rules.and_then(|rules| rules.default_agent.as_deref()) }
        };
        let mut recipients = recipients(&self.addressed, &spot);
        recipients.retain(|recipient| self.agents.iter().any(|agent| agent == recipient.agent()));
        Ok(recipients)
    }

    /// Answers it with a notice, in its thread, or in a new one under it.
    pub fn reply(&self, tx: &mut Tx<'_>, agent: &str, draft: Draft) -> Result<()> {
        // The daemon that holds its account does.
        if presence::is_occupied(tx, agent) {
            return Ok(());
        }
        match &self.thread {
            Some(thread) => tx.say(agent, thread, draft)?,
            None => tx.post(agent, &self.room.id, Place::Room(self.reply_root()), draft, None)?,
        };
        Ok(())
    }

    /// The same, if it falls to one of this daemon's agents.
    pub fn reply_if(&self, tx: &mut Tx<'_>, agent: Option<&str>, draft: Draft) -> Result<()> {
        let Some(agent) = agent else { return Ok(()) };
        self.reply(tx, agent, draft)
    }

    /// Its thread as it stands now, which is made if this is the first that the store hears of it.
    /// `agent` is the one that is then to work in it.
    pub fn open_thread(&self, tx: &mut Tx<'_>, agent: Option<&str>) -> Result<Thread> {
        if let Some(thread) = &self.thread {
            return tx.thread(&thread.key);
        }
        let root = self.reply_root();
        let (known, kind) = match &root {
            Some(root) => (tx.db.thread_at(&self.room.id, root)?, ThreadKind::InRoom),
            None => (tx.db.direct_thread(&self.room.id)?, ThreadKind::Direct),
        };
        if let Some(thread) = known {
            return Ok(thread);
        }
        let key = match agent {
            Some(agent) => tx.new_thread_key(&self.room.id, agent)?,
            None => tx.new_id(),
        };
        let thread = Thread { root, ..Thread::new(key, self.room.id.clone(), kind, tx.now) };
        tx.put(&thread)?;
        Ok(thread)
    }

    /// A direct message is answered in its main timeline.
    fn reply_root(&self) -> Option<EventId> {
        if self.root.is_some() || self.direct_agent.is_some() {
            return self.root.clone();
        }
        Some(self.event.id.clone())
    }
}

/// The people of the room are looked at only where that can make a difference.
fn whom(
    tx: &Tx<'_>,
    event: &Event,
    message: &Message,
    team: &[Member],
    agents: &[String],
) -> Result<Addressed> {
    let mentions = Mentions::of(message);
    let among =
        |members: &[Member]| addressed(tx.config, &event.sender, &mentions, members, agents);
    let of_team = among(team);
    if !of_team.names_agents()
        && let Some(text) = mentions.text_with_names()
    {
        return Ok(among(&[team, &tx.db.members_named_in(&event.room, text)?].concat()));
    }
    Ok(of_team)
}

fn stored_thread(
    tx: &Tx<'_>,
    event: &Event,
    seen: &Seen,
    is_direct: bool,
) -> Result<Option<Thread>> {
    if is_direct && let Some(catchup) = own_catchup(tx, event, seen)? {
        return Ok(Some(catchup));
    }
    match &seen.root {
        Some(root) => tx.db.thread_at(&event.room, root),
        None if is_direct => tx.db.direct_thread(&event.room),
        None => tx.db.thread_at(&event.room, &seen.id),
    }
}

/// The catch-up that a message follows up, if it is the sender's, and they are still in its room.
fn own_catchup(tx: &Tx<'_>, event: &Event, seen: &Seen) -> Result<Option<Thread>> {
    let Some(key) = &seen.thread else { return Ok(None) };
    let Some(thread) = tx.db.find::<Thread>(key)? else { return Ok(None) };
    let is_theirs = thread.kind == ThreadKind::Catchup(event.sender.clone());
    if !is_theirs || !tx.db.has_joined(&thread.room, &event.sender)? {
        return Ok(None);
    }
    Ok(Some(thread))
}
