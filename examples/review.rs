//! A review between two bots that are written in Rust.

use futures::TryStreamExt;
use serde_json::json;
use taskloom::{Assignment, Builder, Helpers, Turn, Verdict};

type Reply = Result<String, Box<dyn std::error::Error + Send + Sync>>;

async fn author(turn: Turn) -> Reply {
    if let [review] = turn.results() {
        return Ok(format!(
            "The reviewer says: {}",
            review.summary.as_deref().unwrap_or("nothing")
        ));
    }
    turn.call(
        "start_task_threads",
        json!({"tasks": [{"agent": "reviewer", "prompt": turn.request()}]}),
    )
    .await?;
    Ok("I have asked for a review.".into())
}

async fn reviewer(turn: Turn) -> Reply {
    Ok(match turn.request().contains("unwrap()") {
        true => turn.complete("That `unwrap` can panic.", Verdict::ChangesRequested).await?,
        false => turn.complete("Looks right.", Verdict::Pass).await?,
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    Helpers::new().agent("author", author).agent("reviewer", reviewer).run();
    let data = tempfile::tempdir()?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let team = Builder::new(data.path())
            .agent("author", Helpers::agent_named("author")?.in_room("#dev:local"))
            .agent("reviewer", Helpers::agent_named("reviewer")?.in_room("#dev:local"))
            .start()
            .await?;
        let journal = tokio::spawn(team.follow(None).try_for_each(async |event| {
            println!("{:>3} {}", event.seq, event.summary);
            Ok(())
        }));
        let task = team
            .assign(Assignment::new("author", "let port = text.parse().unwrap();", "#dev:local"))
            .await?;
        let summary = team.wait(&task.task_id).await?.summary.unwrap_or_default();
        team.shutdown().await;
        journal.await??;
        println!("{summary}");
        assert!(summary.contains("can panic"));
        Ok(())
    })
}
