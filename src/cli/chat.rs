//! `chat`: a terminal client for the embedded transport. It joins a running daemon, or runs the
//! team itself.

use std::io::IsTerminal;

use taskloom::{
    Code, Config, Result,
    transports::{Event, EventId, Message},
};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{invalid, run::Daemon, timeline::Timeline};
use crate::control::{Connection, Request, ask};

const HELP: &str =
    "Mention an agent, as in `@lead review this`. What you type next goes to that thread, `!approve` and `!stop` too.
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

pub async fn run(config: Config, arguments: Arguments) -> Result<()> {
    if config.matrix.is_some() {
        return Err(invalid(
            "`chat` is for the embedded transport, and this config has [matrix].",
            "Use any Matrix client.",
        ));
    }
    let mut rooms: Vec<_> = config.agents.values().flat_map(|agent| agent.rooms.clone()).collect();
    let no_room = || invalid("No agent is in a room.", "Give the agents rooms = [\"#dev:local\"].");
    let mut room = arguments.room.or(rooms.first().cloned()).ok_or_else(no_room)?;
    rooms.sort();
    rooms.dedup();
    let listed = config
        .access
        .iter()
        .flat_map(|access| &access.users)
        .find(|user| !user.contains('*'))
        .cloned();
    let name = arguments.user.or(listed).or(std::env::var("USER").ok()).unwrap_or("you".into());
    let user =
        if name.contains(':') { name } else { format!("@{}:local", name.trim_start_matches('@')) };
    let own = match ask::<serde_json::Value>(&config, Request::Status).await {
        Err(error) if error.code == Code::NotRunning => Some(Daemon::start(config.clone()).await?),
        _ => None,
    };
    out!(
        "You are {user} in {room}, with {}.\n{HELP}\n",
        config.agents.keys().cloned().collect::<Vec<_>>().join(", ")
    );

    let watch = async |room: &str| {
        Connection::open(&config, &Request::Watch { user: user.clone(), room: room.to_owned() })
            .await
    };
    let (mut events, mut timeline, mut current) = (watch(&room).await?, Timeline::default(), None);
    events.reply::<Vec<Event>>().await?.iter().for_each(|event| timeline.show(event));
    if !std::io::stdin().is_terminal() {
        eprintln!(
            "`chat` leaves when its input ends. To wait for a result in a script, use `taskloom assign --wait`."
        );
    }
    let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
    loop {
        let line = tokio::select! {
            batch = events.reply::<Vec<Event>>() => {
                batch?.iter().for_each(|event| timeline.show(event));
                continue;
            }
            line = lines.next_segment() => line.ok().flatten(),
            _ = tokio::signal::ctrl_c() => None,
        };
        let Some(line) = line.map(|line| String::from_utf8_lossy(&line).trim().to_owned()) else {
            break;
        };
        let (word, rest) =
            line.split_once(' ').map_or((line.as_str(), ""), |(word, rest)| (word, rest.trim()));
        let text = match word.strip_prefix('/').filter(|name| !name.contains('/')) {
            None => line.as_str(),
            Some("quit" | "exit") => break,
            Some("new") => {
                current = None;
                rest
            }
            Some("room") if rest.starts_with(['#', '!']) => {
                (room, current, events) = (rest.to_owned(), None, watch(rest).await?);
                continue;
            }
            Some("room" | "rooms") => {
                out!("{}", rooms.join("\n"));
                continue;
            }
            Some(number) => match number.parse().ok().and_then(|number| timeline.thread(number)) {
                Some((room, root)) => {
                    current = Some((room.to_string(), root.clone()));
                    rest
                }
                None if number.parse::<usize>().is_ok() => {
                    out!(
                        "There is no thread {number}. A thread's number stands before its messages."
                    );
                    continue;
                }
                None => {
                    out!("{HELP}");
                    continue;
                }
            },
        };
        if !text.is_empty() {
            let (to, root) =
                current.clone().map_or((room.clone(), None), |(room, root)| (room, Some(root)));
            let message = Box::new(Message::text(text).in_thread(root));
            let event: EventId =
                ask(&config, Request::Post { user: user.clone(), room: to.clone(), message })
                    .await?;
            let starts_a_thread = !text.starts_with('!')
                && config
                    .agents
                    .keys()
                    .any(|agent| text.to_lowercase().contains(&agent.to_lowercase()));
            current = current.or(starts_a_thread.then_some((to, event)));
        }
    }
    if let Some(daemon) = own {
        daemon.team.shutdown().await;
    }
    Ok(())
}
