//! `dispatch`: gives each of some agents the request as a task, and merges their results and
//! verdicts.
//!
//! It keeps nothing between turns, so a restart loses nothing. An agent that could not be asked is
//! therefore found again at the end, as one with no result, and never counts as a pass.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Failure, Play, Played, Turn, items};
use crate::{Task, TaskStatus, ToolError, Verdict};

/// What is left of a summary's limit, beside the headings.
const SUMMARY_BYTES: usize = 240 << 10;

pub fn player(addresses: Vec<String>) -> Play {
    Arc::new(move |turn| Box::pin(play(addresses.clone(), turn)))
}

async fn play(addresses: Vec<String>, turn: Turn) -> Played {
    let Started { asked, refusals } = start_tasks(&addresses, &turn).await?;
    let mut news = Vec::new();
    if !asked.is_empty() {
        news.push(format!("Asked {}.", asked.join(", ")));
    }
    news.extend(refusals);

    let results = turn.results();
    if results.is_empty() {
        if asked.is_empty() {
            return Err(news.join("\n").into());
        }
        return Ok(news.join("\n\n"));
    }

    let missing = missing(&addresses, &turn).await?;
    let earlier = earlier_failures(&turn).await?;
    let mut parts = vec![headline(results, missing.len())];
    for task in results {
        parts.push(section(task, SUMMARY_BYTES / results.len()));
    }
    for address in &missing {
        parts.push(format!("**{address}**: could not be asked"));
    }
    for task in &earlier {
        parts.push(format!("**{}**: an earlier review in this task did not pass", task.assignee));
    }
    if !asked.is_empty() || turn.awaits_tasks() {
        parts.extend(news);
        return Ok(parts.join("\n\n"));
    }

    let passed = missing.is_empty() && earlier.is_empty() && results.iter().all(Task::said_pass);
    let verdict = if passed { Verdict::Pass } else { Verdict::ChangesRequested };
    Ok(turn.complete(parts.join("\n\n"), verdict).await?)
}

#[derive(Default)]
struct Started {
    /// The agents whose results are still to come.
    asked: Vec<String>,
    /// A sentence for each agent that could not be asked.
    refusals: Vec<String>,
}

async fn start_tasks(addresses: &[String], turn: &Turn) -> Result<Started, ToolError> {
    let mut started = Started::default();
    if turn.request().is_empty() {
        return Ok(started);
    }
    let task = |agent| json!({"agent": agent, "prompt": turn.request(), "needs_verdict": true});
    let tasks: Vec<_> = addresses.iter().map(task).collect();
    let reply = turn.call("start_task_threads", json!({"tasks": tasks, "notify": "all"})).await?;
    for entry in items(&reply["results"]) {
        let text = |key: &str| entry[key].as_str().unwrap_or_default();
        let agent = text("agent");
        if text("status") == "refused" {
            started.refusals.push(format!("{agent} could not be asked: {}", text("message")));
        } else if !has_result(turn, text("task_id")) {
            // A resumed turn can hold both the request and its results.
            started.asked.push(agent.to_owned());
        }
    }
    Ok(started)
}

fn has_result(turn: &Turn, task_id: &str) -> bool {
    turn.results().iter().any(|task| task.task_id == task_id)
}

/// A person can ask for more while a task runs. What the earlier requests found still counts toward
/// its verdict.
async fn earlier_failures(turn: &Turn) -> Result<Vec<Task>, Failure> {
    if !turn.is_task() {
        return Ok(Vec::new());
    }
    let Some(own) = turn.results().iter().rev().find_map(|task| task.parent.as_ref()) else {
        return Ok(Vec::new());
    };
    let mut reply = turn.call("get_tasks", json!({})).await?;
    let mut tasks: Vec<Task> = serde_json::from_value(reply["tasks"].take())?;
    tasks.retain(|task| {
        task.parent.as_ref() == Some(own)
            && task.status.has_ended()
            && !task.said_pass()
            && !has_result(turn, &task.task_id)
    });
    Ok(tasks)
}

/// The addresses that no result came from or, for `all:`, that lack the result of one holder.
async fn missing<'a>(addresses: &'a [String], turn: &Turn) -> Result<Vec<&'a String>, ToolError> {
    let team = turn.call("who", json!({})).await?;
    let agents = items(&team["agents"]);
    Ok(addresses.iter().filter(|address| !is_answered(address, agents, turn.results())).collect())
}

fn is_answered(address: &str, agents: &[Value], results: &[Task]) -> bool {
    let target = Value::from(address.trim_start_matches("all:"));
    let holders: Vec<_> =
        agents.iter().filter(|agent| items(&agent["addresses"]).contains(&target)).collect();
    let has_answered = |agent: &&Value| results.iter().any(|task| agent["name"] == task.assignee);
    if address.starts_with("all:") {
        !holders.is_empty() && holders.iter().all(has_answered)
    } else {
        holders.iter().any(has_answered)
    }
}

fn headline(results: &[Task], missing: usize) -> String {
    let passed = results.iter().filter(|task| task.said_pass()).count();
    format!("{passed} of {} reviews passed.", results.len() + missing)
}

fn section(task: &Task, limit: usize) -> String {
    let outcome = match (task.status, task.verdict) {
        (TaskStatus::Complete, Some(Verdict::ChangesRequested)) => "changes requested".into(),
        (TaskStatus::Complete, Some(Verdict::Pass)) => "pass".into(),
        (TaskStatus::Complete, None) => "no verdict".into(),
        (status, _) => match task.reason {
            Some(reason) => format!("{status} ({reason})"),
            None => status.to_string(),
        },
    };
    let summary = task.summary.as_deref().unwrap_or_default();
    let shown = &summary[..summary.floor_char_boundary(limit)];
    let rest = if summary.len() > limit { "\n\n(The rest is in the task's thread.)" } else { "" };
    format!("**{}**: {outcome}\n{shown}{rest}", task.assignee).trim_end().to_owned()
}
