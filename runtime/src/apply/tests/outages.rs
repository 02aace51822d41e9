//! Outages, sleep, and agents and peers that go away.

use taskloom_transports::{Content, Member, Message};

use super::*;
use crate::{Error, apply::Synced, config::Peer};

fn with_an_auditor() -> Team {
    let mut team = Team::of(["lead"]).with(|config| {
        let peer = Peer { user: user("auditor").to_string(), ..Peer::default() };
        config.peers.insert("auditor".into(), peer);
    });
    team.chat.rooms[0].members.push(Member::new(user("auditor"), true));
    team.reacts();
    team
}

fn marked(mark: serde_json::Value, thread: &taskloom_transports::EventId) -> Content {
    let mut message = Message::text("Done.").in_thread(thread.clone());
    message.mark = Some(mark);
    Content::Message(message)
}

fn journal(team: &Team, kind: &str) -> usize {
    let page = team.daemon.read(|db| db.journal(None, None, None));
    json!(page)["events"].as_array().unwrap().iter().filter(|it| it["kind"] == kind).count()
}

#[test]
fn a_card_waits_out_an_outage_for_an_approval_that_was_given_in_time() {
    let mut team = Team::of(["lead"]);
    team.person("ana").says("@lead work");
    let card = team.agent("lead").asks_to_run("make").unwrap();
    team.daemon.go_offline();
    let approval = Content::Reaction { target: card, key: "✅".into() };
    team.chat.append(&DEV.into(), user("ana"), approval);
    team.chat.now = team.chat.now + 2 * HOUR;
    team.daemon.fire_timers(&team.chat);
    assert_eq!(team.reacts().agent("lead").decisions(), [Decision::Approved]);
}

#[test]
fn sleep_counts_toward_neither_a_deadline_nor_a_cards_time() {
    let mut team = Team::of(["lead", "reviewer"]);
    let review = team.agent("lead").assigns("reviewer", "Look");
    team.person("ana").says("@lead other work");
    team.agent("lead").asks_to_run("make").unwrap();
    team.waits(30 * MINUTE);
    team.daemon.sleep(&mut team.chat, DAY);

    team.waits(29 * MINUTE);
    assert_eq!(team.agent("lead").decisions(), []);
    team.waits(3 * HOUR);
    assert_eq!(team.agent("lead").decisions(), [Decision::TimedOut]);
    assert_eq!(team.state_of(&review), (TaskStatus::Running, None));
    assert_eq!(team.waits(2 * MINUTE).state_of(&review).1, Some(Reason::Deadline));
}

#[test]
fn an_agent_that_was_away_for_weeks_replays_no_stop_and_no_approval() {
    let mut team = Team::of(["lead", "reviewer"]);
    let request = team.person("ana").says("@lead work");
    team.person("ana").replies(&request, "!approve");
    team.person("ana").replies(&request, "!stop");
    team.waits(20 * DAY).person("ana").replies(&request, "new work");
    team.agent("lead").asks_to_run("make deploy").unwrap();
    let notices = team.notices();

    team.daemon.go_offline();
    team.daemon.read_events(&team.chat, "reviewer", 0..team.chat.events.len());
    assert_eq!(team.reacts().at_work(), ["lead"]);
    assert_eq!(team.agent("lead").decisions(), []);
    assert_eq!(team.notices(), notices);
}

#[test]
fn a_request_from_a_long_downtime_still_gets_its_notice() {
    let mut team = Team::of(["lead"]);
    team.waits(DAY).crashes().person("ana").says("@lead work");
    team.waits(40 * DAY).restarts();
    assert_eq!(team.notices(), ["backlog_too_old"]);
}

#[test]
fn a_restored_post_waits_for_the_key_that_shows_that_it_has_left() {
    let mut team = Team::of(["lead"]);
    team.person("ana").says("@lead work");
    team.crashes().agent("lead").answers("Only once.");
    let backup = team.daemon.backup();
    let answer = team.restarts().last_post().id;

    team.chat.transactions.clear();
    team.chat.keyless.insert(answer);
    team.daemon.restore(&team.chat, backup);
    team.waits(10 * SECOND).chat.keyless.clear();
    assert_eq!(team.waits(MINUTE).posts(Kind::Answer).len(), 1);
    assert_eq!(team.daemon.read(|db| db.outbox_depth()), 0);
}

#[test]
fn a_peer_that_leaves_fails_its_task_unless_it_answered_first() {
    let mut team = with_an_auditor();
    let unanswered = team.agent("lead").assigns("auditor", "One");
    let answered = team.agent("lead").assigns("auditor", "Two");
    let result =
        json!({"v": 1, "id": "r", "kind": "result", "task_id": answered, "status": "complete"});
    let result = marked(result, &team.thread_of(&answered));

    // The room's members come before its events.
    team.chat.rooms[0].members.pop();
    let read = team.chat.events.len();
    team.chat.append(&DEV.into(), user("auditor"), result);
    team.daemon.read_events(&team.chat, "lead", read..read);
    team.daemon.fire_timers(&team.chat);
    assert_eq!(team.reacts().state_of(&answered), (TaskStatus::Complete, None));
    assert_eq!(team.state_of(&unanswered), (TaskStatus::Failed, Some(Reason::NotAccepted)));
    assert_eq!(team.settles().agent("lead").results_heard().len(), 2);
}

#[test]
fn a_peer_that_leaves_the_config_fails_its_task() {
    let mut team = with_an_auditor();
    let task = team.agent("lead").assigns("auditor", "Look");
    team.reloads(|config| config.peers.clear());
    assert_eq!(team.state_of(&task), (TaskStatus::Failed, Some(Reason::NotAccepted)));
}

#[test]
fn the_posts_of_an_agent_that_left_the_config_are_sent_by_another_or_given_up() {
    let mut team = Team::of(["lead", "reviewer"]);
    team.person("ana").in_direct_message("reviewer").says("a private matter");
    let review = team.agent("lead").assigns("reviewer", "Look");
    team.crashes().agent("reviewer").answers("In private.");
    team.daemon.config.agents.remove("reviewer");
    team.restarts().waits(SECOND);

    let result = team.posts(Kind::Result).remove(0);
    assert_eq!((result.sender, result.mark.task_id), (user("lead"), Some(review)));
    assert!(result.text.contains("Sent for reviewer"), "{}", result.text);
    assert!(team.chat.posts().iter().all(|post| !post.text.contains("In private.")));
    assert_eq!((team.daemon.read(|db| db.outbox_depth()), journal(&team, "post_failed")), (0, 1));
}

#[test]
fn what_the_holder_of_an_account_leaves_unanswered_is_done_after_the_takeover() {
    let mut team = Team::of(["lead", "reviewer"]);
    let occupied = Error::new(Code::AgentOccupied, "Another daemon runs it.", "Stop that one.");
    team.daemon.unavailable.insert("reviewer".into(), occupied);
    let answered = team.person("ana").says("@reviewer one");
    let answer = json!({"v": 1, "id": "a", "kind": "answer", "answers": [answered]});
    team.person("reviewer").sends(marked(answer, &answered));
    let stopped = team.person("ana").says("@reviewer two");
    team.person("ana").replies(&stopped, "!stop");
    team.person("ana").says("@reviewer three");
    assert!(team.at_work().is_empty());

    team.daemon.unavailable.clear();
    assert_eq!(team.restarts().at_work(), ["reviewer"]);
    assert!(team.agent("reviewer").prompt().ends_with("three"));
    assert_eq!(team.notices(), [""; 0]);
}

#[test]
fn an_event_that_fails_is_skipped_whole_and_the_rest_of_its_batch_is_routed() {
    let mut team = Team::of(["lead"]);
    let broken = team.person("ana").says("@lead one");
    team.settles().daemon.read(|db| {
        let thread = db.thread_at(&DEV.into(), &broken)?.unwrap();
        db.put(&Thread { request: "a thread that is gone".into(), ..thread })
    });
    team.crashes().person("ana").replies(&broken, "two");
    team.person("ana").says("@lead three");

    assert_eq!(team.restarts().at_work(), ["lead"]);
    assert!(team.agent("lead").prompt().ends_with("three"));
    assert_eq!(team.notices(), ["event_skipped"]);
    assert_eq!([journal(&team, "event_skipped"), journal(&team, "message_received")], [1, 2]);
}

#[test]
fn a_room_whose_missed_events_are_refused_is_told_once() {
    let mut team = Team::of(["lead", "reviewer"]);
    for agent in ["lead", "reviewer"] {
        let batch = Synced { unreadable: vec![DEV.into()], ..Synced::default() };
        team.daemon
            .tell(&team.chat, Input::Synced { agent: agent.into(), user: user(agent), batch });
    }
    assert_eq!(team.reacts().notices(), ["messages_missed"]);
}
