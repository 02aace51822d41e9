//! The tools that [`TaskActions`] carries out: their names, descriptions and schemas.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Call, Tool, field, object, string};
use crate::{
    Audience, TaskActions,
    actions::{Action, Progress},
};

fn one_of(values: &[&str], description: &str) -> Value {
    json!({"type": "string", "enum": values, "description": description})
}

fn list(items: Value, description: &str) -> Value {
    json!({"type": "array", "items": items, "description": description})
}

fn report_progress(actions: Arc<dyn TaskActions>) -> Tool {
    let properties = json!({
        "text": string("One line."),
        "percent": field("number", "0 to 100."),
        "blockers": list(json!({"type": "string"}), "Up to 10 things in your way, a line each."),
        "minutes_left": field("number", "How much longer you expect to need."),
    });
    let description = "Show people what you are doing, without notifying anybody.";
    let schema = object(properties, &["text"]);
    Tool::new("report_progress", description, schema, Audience::Everybody, move |call| {
        let actions = actions.clone();
        async move {
            let progress: Progress = call.parse()?;
            progress.check()?;
            actions.report(&call.binding, progress).await
        }
    })
}

pub fn tools(actions: &Arc<dyn TaskActions>) -> Vec<Tool> {
    let tool = |name: &'static str, audience, description, properties, required: &[&str]| {
        let actions = actions.clone();
        Tool::new(name, description, object(properties, required), audience, move |call| {
            let actions = actions.clone();
            // The tool's name selects the variant of `Action`.
            let call = Call { arguments: json!({name: call.arguments}), ..call };
            async move {
                let action: Action = call.parse()?;
                action.check()?;
                actions.act(&call.binding, action).await
            }
        })
    };
    let operation_id = string(
        "Your own key for this call, 8 to 128 of A-Za-z0-9_.:- . A repeat with it has no effect.",
    );
    let task = json!({
        "agent": string("An agent's name, a role, `role@room`, or `all:role` for every holder."),
        "prompt": string("The whole task. The assignee has not seen your conversation."),
        "outcome": string("What must be true when the task is done."),
        "follows": string(
            "The task_id of an ended task of yours, for another round with the same assignee and \
             memory.",
        ),
        "deadline_minutes": field("number", "How long the assignee may work on it."),
        "needs_verdict": field(
            "boolean",
            "Set it for every review: the task then fails unless it ends with a verdict.",
        ),
    });
    vec![
        tool(
            "send_message",
            Audience::Everybody,
            "Post a message or files now. The text that ends your turn is posted in your thread \
             anyway, so don't send that. A message wakes no agent.",
            json!({
                "room": string("A room id from get_rooms."),
                "text": string("Markdown."),
                "thread_id": string(
                    "The id of a thread's first message. Leave it out for the main timeline.",
                ),
                "files": list(
                    json!({"type": "string"}),
                    "Up to 10 paths inside your working folder.",
                ),
                "operation_id": operation_id,
            }),
            &["room", "text"],
        ),
        tool(
            "get_file",
            Audience::Readers,
            "Fetch the file of a message in this room, such as a screenshot that was sent before \
             the request. Returns the path of a local copy.",
            json!({"message_id": string("The id of a message that has a `file`.")}),
            &["message_id"],
        ),
        tool(
            "who",
            Audience::Readers,
            "List the agents of the team, with their roles, the addresses that reach them, and how \
             busy they are.",
            json!({"role": string("Only the holders of this role.")}),
            &[],
        ),
        tool(
            "ask",
            Audience::Everybody,
            "Ask the people in this thread a question, then end your turn. The answer is your next \
             turn.",
            json!({
                "question": string("The question, in Markdown."),
                "options": list(json!({"type": "string"}), "Up to 10 answers to choose from."),
            }),
            &["question"],
        ),
        tool(
            "tell",
            Audience::Everybody,
            "Leave news for other agents in this room, such as a decision that their work must \
             respect. It wakes nobody: each reads it with its next turn here.",
            json!({
                "agent": string("An agent's name, a role for all its holders, or `all`."),
                "text": string("The news, in Markdown. People see it too."),
                "operation_id": operation_id,
            }),
            &["agent", "text"],
        ),
        report_progress(actions.clone()),
        tool(
            "start_task_threads",
            Audience::Callers,
            "Give tasks, such as reviews, to other agents. Each runs in a thread of its own, side \
             by side. This returns at once: end your turn, and the results come back as a new \
             one.",
            json!({
                "tasks": list(object(task, &["agent", "prompt"]), "1 to 50 tasks."),
                "notify": one_of(
                    &["caller", "all", "none"],
                    "Wake you for each result (default), once for all, or never.",
                ),
                "queue": field(
                    "boolean",
                    "If nobody can take a task now, keep it until somebody can.",
                ),
                "operation_id": operation_id,
            }),
            &["tasks"],
        ),
        tool(
            "get_tasks",
            Audience::Callers,
            "List the tasks that you started in this thread.",
            json!({}),
            &[],
        ),
        tool(
            "cancel_task",
            Audience::Callers,
            "End one of your tasks, and all that it started. You get no result for it.",
            json!({"task_id": string("From start_task_threads.")}),
            &["task_id"],
        ),
        tool(
            "handoff",
            Audience::Callers,
            "Pass this thread, and its task, to another agent when your turn ends. You hear no \
             more of it.",
            json!({
                "agent": string("An agent's name, or a role."),
                "prompt": string("What it needs to know."),
            }),
            &["agent", "prompt"],
        ),
        tool(
            "get_events",
            Audience::Callers,
            "Read the journal of what people and other agents did in this room: requests, tasks, \
             approvals, stops.",
            json!({
                "after": string("next_cursor of the last page."),
                "limit": field("integer", "At most 100."),
            }),
            &[],
        ),
        tool(
            "complete_task",
            Audience::Assignees,
            "Record the result of the task that you were given, then end your turn. The first call \
             stands.",
            json!({
                "summary": string(
                    "All that the caller needs, in Markdown. It sees nothing else of your work.",
                ),
                "verdict": one_of(
                    &["pass", "changes_requested"],
                    "For a review, or any task that asks for one.",
                ),
                "status": one_of(
                    &["complete", "partial", "failed"],
                    "How far you got. The default is complete.",
                ),
            }),
            &["summary"],
        ),
        tool(
            "land",
            Audience::Authors,
            "Get the change in your working folder onto the team's branch, as one commit. It takes \
             your files as they are now, committed or not, apart from ignored ones; later edits \
             are no part of it. taskloom then has it reviewed, checked and approved, so don't \
             arrange that, and never push yourself. This returns at once: end your turn, and the \
             outcome comes as a new one.",
            json!({
                "title": string("The commit's first line, at most 200 characters."),
                "body": string("The rest of its message: what has changed, and why."),
                "operation_id": operation_id,
            }),
            &["title"],
        ),
        tool(
            "cancel_landing",
            Audience::Authors,
            "Withdraw your open landing, as when a person objects, or to land other files in its \
             place. It works until the push begins.",
            json!({}),
            &[],
        ),
        tool(
            "claim_capacity",
            Audience::Claimants,
            "Take a slot of a shared resource before you use it, or renew yours. If the claim is \
             queued, end your turn: the grant is a new one. A claim ends with the turn that holds \
             it.",
            json!({
                "resource": string("Its name."),
                "reason": string("What for, as others will see it."),
                "minutes": field("integer", "How long you need it, at most 1440."),
                "priority": one_of(&["release", "develop", "pr", "batch"], "The default is pr."),
                "starts_at": string("An RFC 3339 time within 14 days, to book ahead."),
            }),
            &["resource", "reason", "minutes"],
        ),
        tool(
            "plan_capacity",
            Audience::Claimants,
            "Find the earliest time from which a shared resource is free for long enough. It \
             claims nothing.",
            json!({
                "resource": string("Its name."),
                "minutes": field("integer", "How long you would need it, at most 1440."),
            }),
            &["resource", "minutes"],
        ),
        tool(
            "release_capacity",
            Audience::Claimants,
            "Give up a claim, whether it is held, queued or booked.",
            json!({"claim_id": string("From claim_capacity.")}),
            &["claim_id"],
        ),
    ]
}
