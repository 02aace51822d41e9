//! A team on Matrix. It starts a private Synapse, so it needs no server of yours; for a real one,
//! keep `team` alone.

use std::path::Path;

use taskloom::{
    Agent, Assignment, Builder, Helpers,
    synapse::{Synapse, free_port},
};

const ROOM: &str = "#dev:localhost";

fn team(homeserver: &str, folder: &Path) -> Builder {
    let on_matrix = |name: &str, mut agent: Agent| {
        (agent.user, agent.password_file) =
            (Some(format!("@{name}:localhost")), Some(folder.join("password")));
        agent.in_room(ROOM)
    };
    Builder::new(folder.join("data"))
        .configure(|config| {
            config.matrix.get_or_insert_default().homeserver = homeserver.into();
            config.access.get_or_insert_default().users = vec!["@you:localhost".into()];
        })
        .agent("lead", on_matrix("lead", Agent::dispatch(["counter"])))
        .agent("counter", on_matrix("counter", Agent::run(["wc", "-w"])))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    Helpers::new().run();
    let (folder, password) = (tempfile::tempdir()?, uuid::Uuid::new_v4().to_string());
    std::fs::write(folder.path().join("password"), &password)?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let synapse =
            Synapse::start(&folder.path().join("synapse"), free_port()?, serde_json::json!({}))
                .await?;
        let you = synapse.account("you", &password).await?;
        let room = you.create_room("dev", &[], true).await?;
        for name in ["lead", "counter"] {
            you.invite(&room, synapse.account(name, &password).await?.user()).await?;
        }

        let team = team(synapse.server.url(), folder.path()).start().await?;
        let task = team.assign(Assignment::new("lead", "count these four words", ROOM)).await?;
        let task = team.wait(&task.task_id).await?;
        team.drain().await;
        println!("{}", task.summary.as_deref().unwrap_or_default());
        assert!(task.passed());
        Ok(())
    })
}
