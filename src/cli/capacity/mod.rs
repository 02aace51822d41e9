//! `capacity`.

mod hold;

use std::{ffi::OsString, process::ExitCode};

use jiff::Timestamp;
use serde_json::{Value, json};
use taskloom::{Claim, Config, Figures, Hold, Priority, Resource, Result};

use super::{print_json, printable};
use crate::control::{Request, ask};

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
        #[arg(long, default_value = "pr", value_parser = parse_priority)]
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

fn parse_priority(name: &str) -> Result<Priority, &'static str> {
    name.parse().map_err(|_| "choose release, develop, pr or batch")
}

/// What a subcommand prints, with `--json` and without.
struct Answer {
    json: Value,
    lines: Vec<String>,
}

pub async fn run(config: &Config, Arguments { json, command }: Arguments) -> Result<ExitCode> {
    let answer = match command {
        Command::Hold { stretch, priority, reason, booking, command } => {
            let program = command.first().map(|it| it.to_string_lossy().into_owned());
            let reason = reason.or(program).unwrap_or_default();
            let mut wanted = Hold::new(stretch.resource, reason, stretch.minutes);
            wanted.priority = priority;
            if let Some(id) = booking {
                hold::check_booking(config, &wanted.resource, &id).await?;
                wanted.claim_id = id;
            }
            return hold::run(config, wanted, &command).await;
        }
        Command::List => list(config).await?,
        Command::Plan(stretch) => plan(config, stretch).await?,
        Command::Book { stretch: Stretch { resource, minutes }, starts_at, reason } => {
            let claim: Claim =
                ask(config, Request::Book { resource, reason, minutes, start: starts_at }).await?;
            Answer { json: json!(claim), lines: vec![claim_line(&claim)] }
        }
        Command::Release { claim_id } => {
            ask::<()>(config, Request::Release(claim_id)).await?;
            Answer { json: json!({"status": "released"}), lines: vec!["Released.".into()] }
        }
        Command::Stats => {
            let stats: Vec<Figures> = ask(config, Request::Stats).await?;
            let lines = stats.iter().map(figures_line).collect();
            Answer { json: json!({"stats": stats}), lines }
        }
    };
    if json {
        print_json(&answer.json);
    } else if answer.lines.is_empty() {
        out!("No resource is configured.");
    } else {
        out!("{}", answer.lines.join("\n"));
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(config: &Config) -> Result<Answer> {
    let resources: Vec<Resource> = ask(config, Request::Resources).await?;
    let mut lines = Vec::new();
    for resource in &resources {
        let plural = if resource.slots == 1 { "" } else { "s" };
        lines.push(format!("{}: {} slot{plural}", resource.name, resource.slots));
        for claim in &resource.claims {
            lines.push(format!("  {}", claim_line(claim)));
        }
    }
    Ok(Answer { json: json!({"resources": resources}), lines })
}

async fn plan(config: &Config, Stretch { resource, minutes }: Stretch) -> Result<Answer> {
    let request = Request::Plan { resource: resource.clone(), minutes };
    let start: Timestamp = ask(config, request).await?;
    Ok(Answer {
        json: json!({"resource": resource, "minutes": minutes, "starts_at": start}),
        lines: vec![format!("{resource} is free for {minutes} minutes from {start:.0}")],
    })
}

fn claim_line(claim: &Claim) -> String {
    let Claim { claim_id, status, holder, priority, minutes, reason, .. } = claim;
    let time = match claim.until {
        Some(until) => format!("until {until:.0}"),
        None => format!("from {:.0}", claim.since),
    };
    printable(&format!(
        "{claim_id}  {status} for {holder}, {priority}, {minutes} min, {time}: {reason}"
    ))
}

fn figures_line(figures: &Figures) -> String {
    let waits = format!(
        "median wait {} s, longest {} s",
        figures.median_wait_seconds, figures.longest_wait_seconds
    );
    let holds = format!(
        "median hold {} s, longest {} s",
        figures.median_hold_seconds, figures.longest_hold_seconds
    );
    format!(
        "{}, last {} h: {} holds, {} expired; {waits}; {holds}",
        figures.resource, figures.hours, figures.holds, figures.expiries
    )
}
