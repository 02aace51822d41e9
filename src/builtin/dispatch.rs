//! `dispatch`: gives each of some agents the request as a task, and merges their results and
//! verdicts.
//!
//! It keeps nothing between turns, so a restart loses nothing. An agent that could not be asked is
//! therefore found again at the end, as one with no result, and never counts as a pass.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Failure, Play, Played, Turn};
use crate::{Task, TaskStatus, Verdict};

/// What is left of a summary's limit, beside the headings.
const SUMMARY_BYTES: usize = 240 << 10;

pub fn player(addresses: Vec<String>) -> Play {
    Arc::new(move |turn| Box::pin(play(addresses.clone(), turn)))
}

async fn play(addresses: Vec<String>, turn: Turn) -> Played {
    let (mut asked, mut refused) = (Vec::new(), Vec::new());
    if !turn.request().is_empty() {
        let task = |agent| json!({"agent": agent, "prompt": turn.request(), "needs_verdict": true});
        let tasks: Vec<_> = addresses.iter().map(task).collect();
        let started =
            turn.call("start_task_threads", json!({"tasks": tasks, "notify": "all"})).await?;
        for entry in started["results"].as_array().into_iter().flatten() {
            let text = |key: &str| entry[key].as_str().unwrap_or_default();
            // A resumed turn can hold both the request and its results.
            match text("status") {
                "refused" => refused.push(format!(
                    "{} could not be asked: {}",
                    text("agent"),
                    text("message")
                )),
                _ if turn.results().iter().any(|task| task.task_id == text("task_id")) => {}
                _ => asked.push(text("agent").to_owned()),
            }
        }
    }
    let news = (!asked.is_empty())
        .then(|| format!("Asked {}.", asked.join(", ")))
        .into_iter()
        .chain(refused)
        .collect::<Vec<_>>();
    if turn.results().is_empty() {
        return if asked.is_empty() { Err(news.join("\n").into()) } else { Ok(news.join("\n\n")) };
    }
    let missing = missing(&addresses, &turn).await?;
    let earlier = earlier_failures(&turn).await?;
    let passed =
        missing.is_empty() && earlier.is_empty() && turn.results().iter().all(Task::said_pass);
    let mut parts = vec![headline(turn.results(), missing.len())];
    parts.extend(
        turn.results().iter().map(|task| section(task, SUMMARY_BYTES / turn.results().len())),
    );
    parts.extend(missing.iter().map(|address| format!("**{address}**: could not be asked")));
    parts.extend(
        earlier.iter().map(|task| {
            format!("**{}**: an earlier review in this task did not pass", task.assignee)
        }),
    );
    if !asked.is_empty() || turn.awaits_tasks() {
        return Ok([parts, news].concat().join("\n\n"));
    }
    Ok(turn
        .complete(
            parts.join("\n\n"),
            if passed { Verdict::Pass } else { Verdict::ChangesRequested },
        )
        .await?)
}

/// A person can ask for more while a task runs. What the earlier requests found still counts toward
/// its verdict.
async fn earlier_failures(turn: &Turn) -> Result<Vec<Task>, Failure> {
    let Some(own) = turn
        .results()
        .iter()
        .rev()
        .find_map(|task| task.parent.as_ref())
        .filter(|_| turn.is_task())
    else {
        return Ok(Vec::new());
    };
    let mut tasks: Vec<Task> =
        serde_json::from_value(turn.call("get_tasks", json!({})).await?["tasks"].take())?;
    let is_news = |task: &Task| turn.results().iter().any(|it| it.task_id == task.task_id);
    tasks.retain(|task| {
        task.parent.as_ref() == Some(own)
            && task.status.has_ended()
            && !task.said_pass()
            && !is_news(task)
    });
    Ok(tasks)
}

/// The addresses that no result came from or, for `all:`, that lack the result of one holder.
async fn missing<'a>(
    addresses: &'a [String],
    turn: &Turn,
) -> Result<Vec<&'a String>, crate::ToolError> {
    let team = turn.call("who", json!({})).await?;
    let has_answered =
        |agent: &Value| turn.results().iter().any(|task| agent["name"] == task.assignee);
    let is_answered = |address: &str| {
        let target = Value::from(address.trim_start_matches("all:"));
        let holds = |agent: &&Value| {
            agent["addresses"].as_array().is_some_and(|addresses| addresses.contains(&target))
        };
        let holders: Vec<_> = team["agents"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(holds)
            .map(has_answered)
            .collect();
        holders.contains(&true) && !(address.starts_with("all:") && holders.contains(&false))
    };
    Ok(addresses.iter().filter(|address| !is_answered(address)).collect())
}

fn headline(results: &[Task], missing: usize) -> String {
    format!(
        "{} of {} reviews passed.",
        results.iter().filter(|task| task.said_pass()).count(),
        results.len() + missing
    )
}

fn section(task: &Task, limit: usize) -> String {
    let outcome = match (task.status, task.verdict) {
        (TaskStatus::Complete, Some(Verdict::ChangesRequested)) => "changes requested".into(),
        (TaskStatus::Complete, Some(Verdict::Pass)) => "pass".into(),
        (TaskStatus::Complete, None) => "no verdict".into(),
        (status, _) => {
            task.reason.map_or(status.to_string(), |reason| format!("{status} ({reason})"))
        }
    };
    let summary = task.summary.as_deref().unwrap_or_default();
    let rest = if summary.len() > limit { "\n\n(The rest is in the task's thread.)" } else { "" };
    format!(
        "**{}**: {outcome}\n{}{rest}",
        task.assignee,
        &summary[..summary.floor_char_boundary(limit)]
    )
    .trim_end()
    .to_owned()
}
