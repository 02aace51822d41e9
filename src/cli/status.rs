//! `status`.

use taskloom::{Config, Result, ScheduleStatus, Status, ThreadStatus};

use super::{print_json, printable};
use crate::control::{Request, ask};

/// With the status page's address.
pub async fn read(config: &Config) -> Result<(Status, Option<String>)> {
    ask(config, Request::Status).await
}

pub async fn run(config: &Config, json: bool) -> Result<()> {
    let (status, page) = read(config).await?;
    if json {
        let mut status = serde_json::json!(status);
        if let Some(page) = page {
            status["page"] = page.into();
        }
        print_json(&status);
        return Ok(());
    }
    out!("{}, with {} posts waiting", state(&status), status.outbox);
    for agent in &status.agents {
        out!("\n{} ({}): {} live", agent.name, agent.user, agent.live);
        for thread in status.threads.iter().filter(|thread| thread.agent == agent.name) {
            out!(
                "  {:8} {}  received {}, delivered {}, answered {}",
                thread.state,
                printable(&place(thread)),
                thread.received,
                thread.delivered,
                thread.answered
            );
        }
    }
    for schedule in &status.schedules {
        print_schedule(schedule);
    }
    for blocker in &status.blockers {
        out!("\n{}: {}\n  fix: {}", blocker.code, printable(&blocker.message), blocker.fix);
    }
    if let Some(page) = page {
        out!("\nStatus page: {page}");
    }
    Ok(())
}

fn state(status: &Status) -> String {
    if status.draining {
        let turns = status.threads.iter().filter(|thread| thread.in_turn).count();
        return format!("draining (turns left: {turns})");
    }
    if status.ready { "ready".into() } else { "starting".into() }
}

/// The thread by its id, and by what a person knows it by.
pub fn place(thread: &ThreadStatus) -> String {
    let mut place = match &thread.thread_id {
        Some(root) => root.to_string(),
        None => thread.room.to_string(),
    };
    if let Some(task) = &thread.task_id {
        place.push_str(&format!(" ({task})"));
    }
    if let Some(title) = &thread.title {
        place.push_str(&format!(" \"{title}\""));
    }
    place
}

fn print_schedule(ScheduleStatus { number, schedule, next_run, .. }: &ScheduleStatus) {
    let task = schedule.prompt.trim().lines().next().unwrap_or_default();
    out!("\nschedule {number}, for {} in {}: {task:.80}", schedule.agent, schedule.room);
    let zone = schedule.time_zone.trim();
    let next = match next_run.and_then(|at| at.in_tz(zone).ok()) {
        Some(at) => format!("{} {zone}", at.strftime("%a %F %T")),
        None => "never".into(),
    };
    out!("  next run {next} ({})", schedule.cron);
}
