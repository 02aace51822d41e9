//! What the machine can run out of, or take away: memory, connections, sockets and time.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpStream, UnixStream},
};

use crate::support::*;

#[tokio::test]
async fn a_line_of_very_many_values_is_read_in_part_and_never_approved() {
    let (team, ana, _, turn) = at_work(|_| ()).await;
    let daemon = team.daemon.as_ref().unwrap().id().unwrap();
    let peak = || procfs::process::Process::new(daemon as i32).unwrap().status().unwrap().vmhwm;
    let before = peak().unwrap();
    let rows = vec![json!({"a": 0}); 500_000];
    turn.update(json!({"sessionUpdate": "tool_call", "toolCallId": "1", "rawOutput": rows}));
    let call = json!({"toolCallId": "1", "kind": "execute", "rawInput": rows});
    let refusal = turn.request("session/request_permission", json!({"toolCall": call})).await;
    assert!(refusal["outcome"].is_null());
    turn.finish("Done.");
    ana.sees("answer", 1).await;
    assert!(ana.posts("approval").await.is_empty());
    assert!(peak().unwrap() - before < 100_000, "in kB");
}

#[tokio::test]
async fn silent_connections_make_way_for_new_ones() {
    let (team, ..) = at_work(|it| it["http"] = json!({"listen": "127.0.0.1:0"})).await;
    let page = team.json(&["status"]).await["page"].as_str().unwrap().to_owned();
    let address = page.split('/').nth(2).unwrap();
    let mut silent = Vec::new();
    for _ in 0..200 {
        silent.push(TcpStream::connect(address).await.unwrap());
    }
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    assert_eq!(http.get(format!("http://{address}/healthz")).send().await.unwrap().status(), 200);
    assert_eq!(silent[0].try_read(&mut [0]).unwrap_or(0), 0);
    let daemon = team.daemon.as_ref().unwrap().id().unwrap();
    assert!(procfs::process::Process::new(daemon as i32).unwrap().fd_count().unwrap() < 200);
    soon("the last to be closed", silent[199].read_to_end(&mut Vec::new())).await.ok();
}

#[tokio::test]
async fn scripts_that_wait_keep_no_command_out_and_all_hear_of_the_end() {
    let mut team = Team::new();
    team.start().await;
    let assign = ["assign", "lead", "work", "--room", "#dev:local", "--operation-id", "long-job"];
    let task = team.json(&assign).await["task_id"].take();
    let socket = std::fs::read_to_string(team.path("data/control")).unwrap();
    let mut waiting = Vec::new();
    for _ in 0..513 {
        let mut connection = UnixStream::connect(&socket).await.unwrap();
        connection.write_all(format!("{}\n", json!({"wait": task})).as_bytes()).await.unwrap();
        waiting.push(Box::pin(async { BufReader::new(connection).lines().next_line().await }));
    }
    let (refusal, _, _waiting) = soon("a refusal", futures::future::select_all(waiting)).await;
    assert!(refusal.unwrap().unwrap().contains("too_large"));

    let stop = async {
        team.cli(&assign).await;
        team.cli(&["stop", task.as_str().unwrap()]).await
    };
    let wait = [&assign[..], &["--wait"]].concat();
    let (ended, stopped) = tokio::join!(team.json(&wait), stop);
    assert!(stopped.status.success());
    assert_eq!(ended["status"], "cancelled");
}

#[tokio::test]
async fn sockets_come_back_after_their_folder_is_removed() {
    let mut team = Team::new();
    team.start().await;
    std::fs::remove_dir_all(team.path("run")).unwrap();
    assert!(team.cli(&["assign", "lead", "work", "--room", "#dev:local"]).await.status.success());
    assert!(team.lead.turn().await.call("get_room_info", json!({})).await["id"].is_string());
}

#[tokio::test]
async fn a_sleep_is_neither_a_deadline_nor_a_stall() {
    let mut team = Team::new();
    team.config["limits"]["task_deadline"] = "15s".into();
    team.config["limits"]["stall_timeout"] = "15s".into();
    team.start().await;
    team.cli(&["assign", "lead", "work", "--room", "#dev:local"]).await;
    let turn = team.lead.turn().await;
    let daemon = Pid::from_raw(team.daemon.as_ref().unwrap().id().unwrap() as i32).unwrap();
    kill_process(daemon, Signal::STOP).unwrap();
    tokio::time::sleep(Duration::from_secs(16)).await;
    kill_process(daemon, Signal::CONT).unwrap();

    assert!(turn.call("get_room_info", json!({})).await["id"].is_string());
    turn.finish("Done.");
    assert_eq!(team.person("ana").await.sees("result", 1).await.mark["status"], "complete");
}
