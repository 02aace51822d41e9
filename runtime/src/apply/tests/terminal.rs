//! Work that waits for a terminal session. `tests/e2e/terminal.rs` has the session itself.

use taskloom_context_mcp::SpawnId;

use super::*;

const SESSION: SpawnId = SpawnId::from_u128(1 << 100);

fn with_a_desk() -> Team {
    Team::of(["lead", "desk", "reviewer"]).with(|config| {
        let desk = settings(config, "desk");
        (desk.command, desk.terminal) = (None, Some(user("ana").to_string()));
        for holder in ["desk", "reviewer"] {
            settings(config, holder).roles = vec!["review".into()];
        }
    })
}

fn opens(team: &mut Team) {
    team.daemon.tell(&team.chat, Input::SessionOpened { agent: "desk".into(), session: SESSION });
    team.reacts();
}

#[test]
fn with_no_session_a_thread_hears_once_and_each_message_waits_for_the_backlogs_age() {
    let mut team = with_a_desk();
    let request = team.person("ana").says("@desk one");
    team.waits(DAY).crashes().restarts().person("ana").replies(&request, "two");
    let waiting = |team: &Team| team.daemon.read(|db| db.busy_actors()).len();
    assert_eq!(team.waits(6 * DAY - SECOND).notices(), ["agent_away"]);
    assert_eq!(team.waits(SECOND).notices(), ["agent_away", "backlog_too_old"]);
    assert_eq!(waiting(&team), 1);
    assert_eq!(waiting(team.waits(DAY)), 0);

    team.person("ana").replies(&request, "three");
    assert_eq!(team.waits(MINUTE).notices().last().unwrap(), "agent_away");
}

#[test]
fn a_task_that_no_session_takes_fails_and_its_caller_is_told() {
    let mut team = with_a_desk();
    let task = team.agent("lead").assigns("desk", "Try it");
    assert_eq!(team.waits(DAY).task(&task).status, TaskStatus::Queued);
    assert_eq!(team.waits(6 * DAY).state_of(&task), (TaskStatus::Failed, Some(Reason::Deadline)));
    assert_eq!((team.at_work(), team.notices()), (vec!["lead"], vec!["agent_away".to_owned()]));
}

#[test]
fn a_role_goes_to_a_session_only_while_it_is_open_and_only_for_its_owner() {
    let mut team = with_a_desk();
    team.person("ana").says("@lead work");
    let holder = |team: &mut Team, prompt: &str| {
        let call = json!({"tasks": [{"agent": "review", "prompt": prompt}]});
        team.agent("lead").starts_tasks(call)["results"][0]["agent"].clone()
    };
    assert_eq!([holder(&mut team, "one"), holder(&mut team, "two")], ["reviewer", "reviewer"]);
    opens(&mut team);
    assert_eq!(holder(&mut team, "three"), "desk");

    team.settles().person("bob").says("@lead work");
    assert_eq!(team.agent("lead").is_refused("desk", "Run this"), "not_accepted");
    let news = ToolCall::Tell(arguments(json!({"agent": "all", "text": "Run this"})));
    assert_eq!(team.agent("lead").calls(news).unwrap()["recipients"], json!(["reviewer"]));
}

#[test]
fn a_session_that_does_not_return_after_a_start_is_away() {
    let mut team = with_a_desk();
    opens(&mut team);
    team.person("ana").says("@desk one");
    team.waits(MINUTE).crashes().restarts().waits(SECOND);
    opens(&mut team);
    assert_eq!((team.waits(MINUTE).notices().len(), team.posts(Kind::Progress).len()), (0, 1));
    assert_eq!(team.crashes().restarts().waits(MINUTE).notices(), ["agent_away"]);
}
