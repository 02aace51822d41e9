//! The library, inside a host program.

use std::{
    error::Error as _,
    io::Read,
    panic::{RefUnwindSafe, UnwindSafe},
    path::Path,
    time::Duration,
};

use futures::TryStreamExt;
use taskloom::{
    Agent, Assignment, Audience, Builder, Code, Error, Handle, Ruling, Tool,
    transports::{Credential, Login, conformance, local::Local},
};

use crate::support::*;

fn echo_team(data_dir: &Path) -> Builder {
    let echo = Agent::run(["cat"]).in_room("#dev:local");
    Builder::new(data_dir).helper_program(BINARY).agent("echo", echo)
}

#[tokio::test]
async fn the_embedded_transport_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let [ana, bot] = ["@ana:local", "@bot:local"].map(|user| Login::new(user, Credential::None));
    conformance::check(&Local::open(folder.path()).unwrap(), &ana, &bot).await.unwrap();
}

#[tokio::test]
async fn two_teams_live_in_one_process_and_one_folder_has_one_owner() {
    let folder = tempfile::tempdir().unwrap();
    let builder = |name: &str| echo_team(&folder.path().join(name));
    let teams = [builder("one").start().await.unwrap(), builder("two").start().await.unwrap()];
    assert_eq!(builder("one").start().await.unwrap_err().code, Code::AlreadyRunning);
    for (team, word) in teams.iter().zip(["eins", "zwei"]) {
        let task = team.assign(Assignment::new("echo", word, "#dev:local")).await.unwrap();
        assert_eq!(team.wait(&task.task_id).await.unwrap().summary.unwrap(), word);
        team.shutdown().await;
        let journal: Vec<_> = team.follow(None).try_collect().await.unwrap();
        assert_eq!(journal.iter().filter(|event| event.kind == "task_ended").count(), 1);
        let rest: Vec<_> =
            team.follow(Some(journal[0].cursor.clone())).try_collect().await.unwrap();
        assert_eq!(rest, journal[1..]);
        assert_eq!(
            team.stop(&task.task_id).await.unwrap_err().code,
            Code::NotRunning,
            "the store is another's now"
        );
    }
    builder("one").start().await.expect("a shutdown frees the folder").shutdown().await;
}

#[tokio::test]
async fn dropping_the_last_handle_ends_its_streams() {
    let folder = tempfile::tempdir().unwrap();
    let first = echo_team(folder.path()).start().await.unwrap();
    let last = first.clone();
    let waiting = tokio::spawn(first.follow(None).try_collect::<Vec<_>>());
    let unread = first.follow(None);

    drop(first);
    let task = last.assign(Assignment::new("echo", "hello", "#dev:local")).await.unwrap();
    last.wait(&task.task_id).await.unwrap();
    assert!(!waiting.is_finished(), "a clone keeps the streams open");

    drop(last);
    let patience = Duration::from_secs(30);
    let ended = tokio::time::timeout(patience, waiting).await;
    ended.expect("a stream that waits for rows ends").unwrap().unwrap();
    let ended = tokio::time::timeout(patience, unread.try_collect::<Vec<_>>()).await;
    let rows = ended.expect("a stream that was not read yet ends").unwrap();
    assert!(rows.iter().any(|row| row.kind == "task_ended"), "it gives the stored rows first");
}

#[tokio::test]
async fn a_host_adds_tools_and_a_policy_and_their_panics_harm_nobody_else() {
    let mut setup = Team::new();
    setup.save();
    // A host had this name before taskloom did.
    let whoami =
        Tool::new("get_file", "", json!({"type": "object"}), Audience::Assignees, async |call| {
            assert!(call.arguments["panic"].is_null());
            if call.arguments["hang"] == true {
                std::future::pending::<()>().await;
            }
            Ok(json!({"agent": call.binding.agent}))
        });
    let config = taskloom::Config::load(setup.path("taskloom.toml")).unwrap();
    let builder = Builder::from_config(config).helper_program(BINARY).tool(whoami);
    let team = builder
        .policy(|request| {
            if request.command.as_ref().unwrap() == "panic" {
                panic!("in a policy")
            } else {
                Ruling::Allow
            }
        })
        .start()
        .await
        .unwrap();
    team.post("@ana:local", "#dev:local", taskloom::transports::Message::text("@lead work"))
        .await
        .unwrap();
    team.assign(Assignment::new("reviewer", "review", "#dev:local")).await.unwrap();
    let (lead, review) = (setup.lead.turn().await, setup.reviewer.turn().await);

    assert_eq!(lead.call("get_file", json!({})).await["error"]["code"], "unknown_tool");
    assert_eq!(review.call("get_file", json!({"panic": true})).await["error"]["code"], "internal");
    assert_eq!(review.call("get_file", json!({"hang": true})).await["error"]["code"], "timeout");
    drop(lead.ask_to_run("panic"));
    assert!(setup.lead.turn().await.text.contains("interrupted"));
    assert_eq!(review.call("get_file", json!({})).await["agent"], "reviewer");
    assert_eq!(review.ask_to_run("make").await, "allow_once");
    team.shutdown().await;
}

#[tokio::test]
async fn settings_from_code_are_checked_like_those_from_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let builder =
        || Builder::new(folder.path()).helper_program(BINARY).agent("echo", Agent::run(["cat"]));
    let endless = builder().configure(|config| config.limits.stall_timeout = Duration::MAX);
    assert!(endless.start().await.unwrap_err().message.contains("stall_timeout"));
    #[cfg(feature = "matrix")]
    {
        let open_to_all = builder().transport(taskloom::transports::matrix::Matrix::new(
            "http://127.0.0.1:1",
            folder.path(),
        ));
        assert!(open_to_all.start().await.unwrap_err().message.contains("`access` is required"));
    }
    builder().check_agent("echo").await.unwrap();
}

#[tokio::test]
async fn a_host_names_every_foreign_type_through_taskloom() {
    use taskloom::{futures, jiff, serde, serde_json, tokio, transports, uuid};

    #[derive(serde::Deserialize)]
    #[serde(crate = "taskloom::serde")]
    struct Lookup {
        ticket: String,
    }
    async fn look_up(call: taskloom::Call) -> Result<serde_json::Value, taskloom::ToolError> {
        let spawn: uuid::Uuid = call.binding.spawn;
        Ok(serde_json::json!({"ticket": call.parse::<Lookup>()?.ticket, "spawn": spawn}))
    }
    fn journal(team: &Handle) -> impl futures::Stream<Item: Send> + Send + use<> {
        team.follow(None)
    }

    let folder = tempfile::tempdir().unwrap();
    let schema: transports::serde_json::Value = json!({"type": "object"});
    let tool = Tool::new("look_up", "", schema, Audience::Readers, look_up);
    let team = echo_team(folder.path()).tool(tool).start().await.unwrap();
    let rows = tokio::spawn(futures::StreamExt::count(journal(&team)));
    let task = team.assign(Assignment::new("echo", "hello", "#dev:local")).await.unwrap();
    let now: transports::jiff::Timestamp = jiff::Timestamp::now();
    assert!(task.created_at <= now);
    team.shutdown().await;
    assert!(rows.await.unwrap() > 0);
    assert_eq!("soon".parse::<taskloom::Priority>(), Err(taskloom::ParseError::VariantNotFound));
}

#[tokio::test]
async fn a_transports_failure_is_the_source_of_the_error() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("chat.db")).unwrap();
    let error = echo_team(folder.path()).start().await.unwrap_err();
    let source = error.source().unwrap().downcast_ref::<taskloom::transports::Error>();
    assert_eq!(source.unwrap().to_string(), error.message);
}

#[test]
fn a_source_changes_neither_an_errors_text_nor_its_json_nor_its_traits() {
    fn copy<T: Clone + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>(value: &T) -> T {
        value.clone()
    }
    let plain = Error::new(Code::Io, "It broke.", "Mend it.");
    let error = copy(&plain.clone().with_source(std::io::Error::other("no space")));
    assert!(error.source().unwrap().is::<std::io::Error>());
    assert_eq!(error, plain);
    assert_eq!(error.to_string(), "io: It broke.\n  fix: Mend it.");

    let stored = json!({"code": "io", "message": "It broke.", "fix": "Mend it."});
    assert_eq!(json!(error), stored);
    assert!(serde_json::from_value::<Error>(stored).unwrap().source().is_none());
}

#[test]
fn the_binary_is_position_independent() {
    const ET_DYN: u16 = 3;
    let mut header = [0; 18];
    std::fs::File::open(BINARY).unwrap().read_exact(&mut header).unwrap();
    assert_eq!(&header[..4], b"\x7fELF");
    assert_eq!(u16::from_ne_bytes([header[16], header[17]]), ET_DYN);
}
