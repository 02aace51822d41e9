//! `tasks`.

use std::collections::{HashMap, HashSet};

use taskloom::{Config, Records, Result, Task};

use super::{Format, list_limit, print_json, printable};

#[derive(clap::Args)]
pub struct Arguments {
    /// List every task
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

pub fn line(task: &Task) -> String {
    let Task { task_id, caller, assignee, status, title, .. } = task;
    let detail = if let Some(verdict) = task.verdict {
        format!(" ({verdict})")
    } else if let Some(reason) = task.reason {
        format!(" ({reason})")
    } else {
        String::new()
    };
    let cost = task.cost.map(|dollars| format!("  ${dollars:.2}")).unwrap_or_default();
    printable(&format!("{task_id}  {caller} → {assignee}  {status}{detail}{cost}  {title}"))
}

pub fn run(config: &Config, arguments: &Arguments) -> Result<()> {
    let tasks = Records::open(config)?.tasks(list_limit(arguments.all))?;
    if arguments.format.json {
        print_json(&serde_json::json!({"tasks": tasks}));
    } else if tasks.is_empty() {
        out!("No task has been started yet.");
    } else {
        print_tree(&tasks);
    }
    Ok(())
}

/// A task whose parent is not among `tasks` stands at the top.
fn print_tree(tasks: &[Task]) {
    let listed: HashSet<_> = tasks.iter().map(|task| &task.task_id).collect();
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    let mut stack = Vec::new();
    for task in tasks.iter().rev() {
        match &task.parent {
            Some(parent) if listed.contains(parent) => {
                children.entry(parent).or_default().push(task)
            }
            _ => stack.push((task, 0)),
        }
    }
    while let Some((task, depth)) = stack.pop() {
        let branch = if depth > 0 { "└ " } else { "" };
        out!("{}{branch}{}", "  ".repeat(depth), line(task));
        for child in children.remove(&task.task_id).unwrap_or_default() {
            stack.push((child, depth + 1));
        }
    }
}
