//! `tasks`.

use std::collections::{HashMap, HashSet};

use taskloom::{Config, Records, Result, Task};

use super::{Format, print_json, printable};

#[derive(clap::Args)]
pub struct Arguments {
    /// List every task
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

pub fn line(task: &Task) -> String {
    let detail =
        task.verdict.map(|it| format!(" ({it})")).or(task.reason.map(|it| format!(" ({it})")));
    let status = task.status.to_string() + detail.as_deref().unwrap_or_default();
    printable(&format!(
        "{}  {} → {}  {status}  {}",
        task.task_id, task.caller, task.assignee, task.title
    ))
}

pub fn run(config: &Config, arguments: &Arguments) -> Result<()> {
    let tasks = Records::open(config)?.tasks((!arguments.all).then_some(50))?;
    if arguments.format.json {
        print_json(&serde_json::json!({"tasks": tasks}));
        return Ok(());
    }
    if tasks.is_empty() {
        out!("No task has been started yet.");
    }
    let listed: HashSet<_> = tasks.iter().map(|task| &task.task_id).collect();
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for task in tasks.iter().rev() {
        children
            .entry(task.parent.as_ref().filter(|parent| listed.contains(parent)))
            .or_default()
            .push(task);
    }
    let mut stack: Vec<_> =
        children.remove(&None).into_iter().flatten().map(|task| (task, 0)).collect();
    while let Some((task, depth)) = stack.pop() {
        out!("{}{}{}", "  ".repeat(depth), if depth > 0 { "└ " } else { "" }, line(task));
        stack.extend(
            children
                .remove(&Some(&task.task_id))
                .into_iter()
                .flatten()
                .map(|child| (child, depth + 1)),
        );
    }
    Ok(())
}
