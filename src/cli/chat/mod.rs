//! `chat`: a terminal client for the embedded transport. It joins a running daemon, or runs the
//! team itself. `dev --chat` has the same client on its homeserver.

mod person;

use std::{io::IsTerminal, ops::ControlFlow};

use taskloom::{
    Code, Config, Result,
    transports::{Event, EventId, Message},
};
use tokio::io::{AsyncBufReadExt, BufReader};

use self::person::Events;
pub use self::person::Person;
use super::{invalid, run::Daemon, status, timeline::Timeline};

const HELP: &str = "Mention an agent, as in `@lead review this`. What you type next goes to that \
thread, `!approve` and `!stop` too.
  /new [TEXT]   go back to the main timeline     /N [TEXT]    go to thread N
  /rooms        list the rooms                   /room ALIAS  go to a room
  /quit         leave";

#[derive(clap::Args)]
pub struct Arguments {
    /// The room to start in; the default is the first that an agent is in
    #[arg(long)]
    room: Option<String>,
    /// Who you are; the default is the first of access.users, or your login name
    #[arg(long)]
    user: Option<String>,
}

struct Chat<'a> {
    config: &'a Config,
    person: Person,
    room: String,
    /// The room and root of the thread that typed lines go to.
    thread: Option<(String, EventId)>,
    events: Events,
    timeline: Timeline,
}

pub async fn run(config: Config, arguments: Arguments) -> Result<()> {
    if config.matrix.is_some() {
        return Err(invalid(
            "`chat` is for the embedded transport, and this config has [matrix].",
            "Use any Matrix client, or `taskloom dev --chat` for the team of `dev`.",
        ));
    }
    let Some(room) = arguments.room.or_else(|| rooms(&config).next().cloned()) else {
        return Err(invalid("No agent is in a room.", "Give the agents rooms = [\"#dev:local\"]."));
    };
    let users = config.access.as_ref().map(|access| access.users.as_slice());
    let user = user_id(users.unwrap_or_default(), arguments.user);
    let own_daemon = match status::read(&config).await {
        Err(error) if error.code == Code::NotRunning => Some(Daemon::start(config.clone()).await?),
        _ => None,
    };
    open(&config, Person::Embedded(user), room).await?;
    if let Some(daemon) = own_daemon {
        daemon.team.shutdown().await;
    }
    Ok(())
}

/// Returns when the person leaves.
pub async fn open(config: &Config, person: Person, room: String) -> Result<()> {
    let agents: Vec<_> = config.agents.keys().cloned().collect();
    out!("You are {} in {room}, with {}.\n{HELP}\n", person.id(), agents.join(", "));
    let events = person.watch(config, &room).await?;
    let timeline = Timeline::default();
    Chat { config, person, room, thread: None, events, timeline }.converse().await
}

fn rooms(config: &Config) -> impl Iterator<Item = &String> {
    config.agents.values().flat_map(|agent| &agent.rooms)
}

/// The person at this terminal, given `access.users`.
pub fn user_id(users: &[String], given: Option<String>) -> String {
    let listed = users.iter().find(|user| !user.contains('*')).cloned();
    let login = std::env::var("USER").ok();
    let name = given.or(listed).or(login).unwrap_or("you".into());
    if name.contains(':') { name } else { format!("@{}:local", name.trim_start_matches('@')) }
}

/// The name and the rest of a line such as `/room #dev:local`. A path is no command.
fn command_in(line: &str) -> Option<(&str, &str)> {
    let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
    let name = word.strip_prefix('/')?;
    if name.contains('/') {
        return None;
    }
    Some((name, rest.trim()))
}

impl Chat<'_> {
    /// Shows the room and takes typed lines, until the person leaves.
    async fn converse(&mut self) -> Result<()> {
        let history = self.events.next().await?;
        self.show(&history);
        if !std::io::stdin().is_terminal() {
            eprintln!(
                "`chat` leaves when its input ends. To wait for a result in a script, use \
                 `taskloom assign --wait`."
            );
        }
        let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
        loop {
            let line = tokio::select! {
                batch = self.events.next() => {
                    self.show(&batch?);
                    continue;
                }
                line = lines.next_segment() => line,
                _ = tokio::signal::ctrl_c() => return Ok(()),
            };
            let Ok(Some(line)) = line else { return Ok(()) };
            if self.take_line(String::from_utf8_lossy(&line).trim()).await?.is_break() {
                return Ok(());
            }
        }
    }

    fn show(&mut self, events: &[Event]) {
        for event in events {
            self.timeline.show(event);
        }
    }

    async fn take_line(&mut self, line: &str) -> Result<ControlFlow<()>> {
        match command_in(line) {
            None => self.post(line).await?,
            Some(("quit" | "exit", _)) => return Ok(ControlFlow::Break(())),
            Some(("new", text)) => {
                self.thread = None;
                self.post(text).await?;
            }
            Some(("room", room)) if room.starts_with(['#', '!']) => {
                self.events = self.person.watch(self.config, room).await?;
                self.room = room.to_owned();
                self.thread = None;
            }
            Some(("room" | "rooms", _)) => {
                let mut rooms: Vec<_> = rooms(self.config).cloned().collect();
                rooms.sort();
                rooms.dedup();
                out!("{}", rooms.join("\n"));
            }
            Some((name, text)) => self.go_to_thread(name, text).await?,
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn go_to_thread(&mut self, number: &str, text: &str) -> Result<()> {
        let Ok(parsed) = number.parse() else {
            out!("{HELP}");
            return Ok(());
        };
        let Some((room, root)) = self.timeline.thread(parsed) else {
            out!("There is no thread {number}. A thread's number stands before its messages.");
            return Ok(());
        };
        self.thread = Some((room.to_string(), root.clone()));
        self.post(text).await
    }

    async fn post(&mut self, text: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let (room, root) = match self.thread.clone() {
            Some((room, root)) => (room, Some(root)),
            None => (self.room.clone(), None),
        };
        let message = Message::text(text).in_thread(root);
        let event = self.person.post(self.config, &room, message).await?;
        if self.thread.is_none() && self.starts_a_thread(text) {
            self.thread = Some((room, event));
        }
        Ok(())
    }

    fn starts_a_thread(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        let is_named = |agent: &String| text.contains(&agent.to_lowercase());
        !text.starts_with('!') && self.config.agents.keys().any(is_named)
    }
}
