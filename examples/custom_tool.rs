//! A tool of the host's own that only the assignees of tasks get, and a policy of its own on
//! permissions.

use serde_json::json;
use taskloom::{Assignment, Audience, Builder, Helpers, Ruling, Tool, ToolError};

#[derive(serde::Deserialize)]
struct Lookup {
    ticket: String,
}

fn tickets() -> Tool {
    let schema = json!({
        "type": "object",
        "properties": {"ticket": {"type": "string"}},
        "required": ["ticket"]
    });
    Tool::new("get_ticket", "Read a ticket.", schema, Audience::Assignees, async |call| match call
        .parse::<Lookup>()?
        .ticket
        .as_str()
    {
        "WEB-7" => Ok(json!({"title": "The login page is blank", "read_by": call.binding.agent})),
        other => Err(ToolError::new(
            "ticket_not_found",
            format!("There is no ticket {other}."),
            "Check its number.",
        )),
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    Helpers::new()
        .agent("triage", async |turn| {
            Ok(turn.call("get_ticket", json!({"ticket": turn.request()})).await?["title"]
                .to_string())
        })
        .run();
    let data = tempfile::tempdir()?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let team = Builder::new(data.path())
            .agent("triage", Helpers::agent_named("triage")?.in_room("#dev:local"))
            .tool(tickets())
            .policy(
                |request| if request.kind == "delete" { Ruling::Reject } else { request.by_config },
            )
            .start()
            .await?;
        let task = team.assign(Assignment::new("triage", "WEB-7", "#dev:local")).await?;
        let summary = team.wait(&task.task_id).await?.summary.unwrap_or_default();
        team.shutdown().await;
        println!("{summary}");
        assert!(summary.contains("login page"));
        Ok(())
    })
}
