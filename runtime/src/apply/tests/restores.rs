//! After a restore from a backup, the rooms are the truth.

use taskloom_transports::{Content, Message};

use super::*;
use crate::{
    config::Peer,
    decide::turn::{Ending, Rejection},
};

#[test]
fn the_room_shows_what_is_done_and_a_task_that_only_it_knows_is_lost() {
    let mut team = Team::of(["lead", "reviewer"]);
    team.person("ana").says("@lead one");
    let backup = team.daemon.backup();
    let review = team.agent("lead").assigns("reviewer", "Look");
    team.daemon.restore(&team.chat, backup);
    assert_eq!(team.reacts().state_of(&review), (TaskStatus::Failed, Some(Reason::Lost)));

    let backup = team.daemon.backup();
    team.settles();
    team.daemon.restore(&team.chat, backup);
    assert!(team.reacts().at_work().is_empty());
    assert_eq!(team.posts(Kind::Answer).len(), 1);
}

#[test]
fn a_message_whose_turn_broke_off_before_the_backup_is_answered_once() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead work");
    let rejection =
        Rejection { gist: "run it".into(), decision: Decision::TimedOut, may_have_gone_on: false };
    team.agent("lead").reports(Ending::Rejected(rejection).into());
    let backup = team.daemon.backup();
    team.settles();
    team.daemon.restore(&team.chat, backup);

    let answers = team.reacts().settles().posts(Kind::Answer);
    let answered: Vec<_> = answers.into_iter().filter_map(|post| post.mark.answers).collect();
    assert_eq!(answered.concat(), [request]);
}

#[test]
fn a_peers_task_whose_cancellation_crossed_its_result_gets_no_second_result() {
    let mut team = Team::of(["lead"]).with(|config| {
        let peer = Peer { user: user("auditor").to_string(), ..Peer::default() };
        config.peers.insert("auditor".into(), peer);
    });
    let from_peer = |kind: &str| {
        let mut message = Message::text("Look");
        let mark = json!({"v": 1, "id": kind, "kind": kind, "task_id": "t", "assignee": "@lead:x"});
        message.mark = Some(mark);
        Content::Message(message)
    };
    team.person("auditor").sends(from_peer("task"));
    let backup = team.daemon.backup();
    team.chat.append(&DEV.into(), user("auditor"), from_peer("cancel"));
    team.agent("lead").answers("Fine.");
    team.daemon.restore(&team.chat, backup);
    assert_eq!(team.reacts().posts(Kind::Result).len(), 1);
}

#[test]
fn a_request_whose_key_comes_after_its_answer_has_been_read_is_not_answered_again() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").with_a_late_key().says("@lead work");
    let backup = team.waits(MINUTE).daemon.backup();
    team.chat.keyless.clear();
    team.reacts().settles().chat.keyless.insert(request);
    team.daemon.restore(&team.chat, backup);
    team.reacts().chat.keyless.clear();
    assert_eq!(team.reacts().settles().posts(Kind::Answer).len(), 1);
}
