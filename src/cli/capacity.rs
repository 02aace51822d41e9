//! `capacity`.

use std::{ffi::OsString, os::unix::process::ExitStatusExt, process::ExitCode, time::Duration};

use jiff::Timestamp;
use serde_json::json;
use taskloom::{Claim, ClaimState, Code, Config, Error, Figures, Hold, Priority, Resource, Result};

use super::{print_json, printable};
use crate::control::{Connection, Request, ask};

/// How long a waiting command waits for a daemon that has gone away.
const RECONNECTS: u32 = 600;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
struct Stretch {
    resource: String,
    /// How long it is needed
    #[arg(long, default_value_t = 30)]
    minutes: u32,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show each resource's holders, queue and bookings
    List,
    /// Wait for a slot, run a command in it, and exit with its status
    Hold {
        #[command(flatten)]
        stretch: Stretch,
        /// release, develop, pr or batch
        #[arg(long, default_value = "pr", value_parser = |name: &str| name.parse::<Priority>().or(Err("choose release, develop, pr or batch")))]
        priority: Priority,
        /// What others are told it is for; the default is the program's name
        #[arg(long)]
        reason: Option<String>,
        /// Use this booking's slot
        #[arg(long, value_name = "CLAIM_ID")]
        booking: Option<String>,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Find the earliest free stretch within 14 days
    Plan(Stretch),
    /// Reserve a stretch
    Book {
        #[command(flatten)]
        stretch: Stretch,
        /// When it starts, in RFC 3339; the default is the earliest free time
        #[arg(long, alias = "at")]
        starts_at: Option<Timestamp>,
        /// What others are told it is for
        #[arg(long, default_value = "no reason given")]
        reason: String,
    },
    /// Give up a booking
    Release { claim_id: String },
    /// Show waits, holds and expiries over 24 hours and 7 days
    Stats,
}

fn line(claim: &Claim) -> String {
    let Claim { claim_id, holder, minutes, reason, .. } = claim;
    let time = claim
        .until
        .map_or_else(|| format!("from {:.0}", claim.since), |until| format!("until {until:.0}"));
    printable(&format!(
        "{claim_id}  {} for {holder}, {}, {minutes} min, {time}: {reason}",
        claim.status, claim.priority
    ))
}

pub async fn run(config: &Config, Arguments { json, command }: Arguments) -> Result<ExitCode> {
    let (value, lines) = match command {
        Command::Hold { stretch, priority, reason, booking, command } => {
            let reason = reason.unwrap_or_else(|| {
                command.first().map(|it| it.to_string_lossy().into_owned()).unwrap_or_default()
            });
            if let Some(id) = &booking {
                check_booking(config, &stretch.resource, id).await?;
            }
            let mut wanted = Hold::new(stretch.resource, reason, stretch.minutes);
            (wanted.priority, wanted.claim_id) = (priority, booking.unwrap_or(wanted.claim_id));
            return hold(config, wanted, &command).await;
        }
        Command::List => {
            let resources: Vec<Resource> = ask(config, Request::Resources).await?;
            let lines = |it: &Resource| {
                [format!("{}: {} slot{}", it.name, it.slots, if it.slots == 1 { "" } else { "s" })]
                    .into_iter()
                    .chain(it.claims.iter().map(|it| format!("  {}", line(it))))
                    .collect::<Vec<_>>()
            };
            (json!({"resources": resources}), resources.iter().flat_map(lines).collect())
        }
        Command::Plan(Stretch { resource, minutes }) => {
            let start: Timestamp =
                ask(config, Request::Plan { resource: resource.clone(), minutes }).await?;
            (
                json!({"resource": resource, "minutes": minutes, "starts_at": start}),
                vec![format!("{resource} is free for {minutes} minutes from {start:.0}")],
            )
        }
        Command::Book { stretch: Stretch { resource, minutes }, starts_at, reason } => {
            let claim: Claim =
                ask(config, Request::Book { resource, reason, minutes, start: starts_at }).await?;
            (json!(claim), vec![line(&claim)])
        }
        Command::Release { claim_id } => {
            ask::<()>(config, Request::Release(claim_id)).await?;
            (json!({"status": "released"}), vec!["Released.".into()])
        }
        Command::Stats => {
            let stats: Vec<Figures> = ask(config, Request::Stats).await?;
            let line = |it: &Figures| {
                let waits = format!(
                    "median wait {} s, longest {} s",
                    it.median_wait_seconds, it.longest_wait_seconds
                );
                let holds = format!(
                    "median hold {} s, longest {} s",
                    it.median_hold_seconds, it.longest_hold_seconds
                );
                format!(
                    "{}, last {} h: {} holds, {} expired; {waits}; {holds}",
                    it.resource, it.hours, it.holds, it.expiries
                )
            };
            (json!({"stats": stats}), stats.iter().map(line).collect())
        }
    };
    match (json, lines.is_empty()) {
        (true, _) => print_json(&value),
        (false, true) => out!("No resource is configured."),
        (false, false) => out!("{}", lines.join("\n")),
    }
    Ok(ExitCode::SUCCESS)
}

/// An id that the daemon does not know would become a new claim, at the end of the queue.
async fn check_booking(config: &Config, resource: &str, id: &str) -> Result<()> {
    let resources: Vec<Resource> = ask(config, Request::Resources).await?;
    let mut claims = resources.iter().filter(|it| it.name == resource).flat_map(|it| &it.claims);
    let message = format!("{resource} has no booking {id}.");
    let unknown =
        || Error::new(Code::ClaimNotFound, message, "Take an id from `taskloom capacity list`.");
    claims.find(|claim| claim.claim_id == id).map(drop).ok_or_else(unknown)
}

/// The claim's next state. The claim outlives a restart of the daemon, so this connects again.
async fn next(config: &Config, wanted: &Hold, connection: &mut Connection) -> Result<Claim> {
    for _ in 0..RECONNECTS {
        match connection.reply().await {
            Err(error) if error.code == Code::NotRunning => {
                tokio::time::sleep(Duration::from_secs(1)).await
            }
            reply => return reply,
        }
        if let Ok(again) = Connection::open(config, &Request::Hold(wanted.clone())).await {
            *connection = again;
        }
    }
    connection.reply().await
}

/// The daemon frees the slot when the connection closes, however this process ends.
async fn hold(config: &Config, wanted: Hold, command: &[OsString]) -> Result<ExitCode> {
    let (mut connection, mut told) =
        (Connection::open(config, &Request::Hold(wanted.clone())).await?, false);
    while next(config, &wanted, &mut connection).await?.status != ClaimState::Granted {
        if !std::mem::replace(&mut told, true) {
            eprintln!("Waiting for {}; `taskloom capacity list` shows the queue.", wanted.resource);
        }
    }
    let Some((program, arguments)) = command.split_first() else { return Ok(ExitCode::SUCCESS) };
    let failed = |error| Error::io(format!("running {}", program.display()), error);
    let mut child =
        tokio::process::Command::new(program).args(arguments).spawn().map_err(failed)?;
    let renewing = async {
        let mut told = false;
        while let Ok(claim) = next(config, &wanted, &mut connection).await {
            if claim.yield_requested && !std::mem::replace(&mut told, true) {
                eprintln!("More urgent work waits for {}.", wanted.resource);
            }
        }
        std::future::pending().await
    };
    let status = tokio::select! { status = child.wait() => status.map_err(failed)?, never = renewing => never };
    ask::<()>(config, Request::Release(wanted.claim_id.clone())).await.ok();
    Ok(ExitCode::from(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8))
}
