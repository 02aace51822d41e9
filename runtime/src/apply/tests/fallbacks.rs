//! A turn that loses its model, and a session's options.

use super::*;
use crate::{
    apply::Report,
    config::{Fallback, Preset},
    decide::trouble::Trouble,
};

fn with_two_fallbacks() -> Team {
    Team::of(["lead"]).with(|config| {
        let second = Fallback { model: Some("big".into()), ..Fallback::preset(Preset::Codex) };
        settings(config, "lead").fallbacks = vec![second, Fallback::command(["third"])];
    })
}

fn blocked(trouble: Trouble, steps: &[&str]) -> Report {
    let steps = steps.iter().map(ToString::to_string).collect();
    Report { steps, ..trouble.ending("lead", "no").into() }
}

/// Every attempt in one of these programs is blocked, for so long or until another is tried.
fn is_blocked_in(team: &mut Team, programs: &[usize], seconds: u32) {
    for _ in 0..seconds {
        if !team.at_work().is_empty() {
            let program = team.agent("lead").turn().plan.program;
            if !programs.contains(&program) {
                return;
            }
            let trouble = if program == 1 { Trouble::Login } else { Trouble::Passing };
            team.agent("lead").reports(blocked(trouble, &[]));
        }
        team.waits(SECOND);
    }
}

#[test]
fn after_two_minutes_the_turn_goes_on_in_a_new_session_that_hears_all_that_it_had_done() {
    let mut team = with_two_fallbacks();
    let request = team.person("ana").says("@lead work");
    team.person("ana").replies(&request, "!model large");
    let first = team.agent("lead").turn();
    team.agent("lead").reports(blocked(Trouble::Passing, &["Write a.rs"]));
    team.waits(MINUTE).agent("lead").reports(blocked(Trouble::Passing, &["Write b.rs"]));
    let since = team.chat.now;
    is_blocked_in(&mut team, &[0], 60);
    team.crashes().restarts();
    is_blocked_in(&mut team, &[0], 600);
    assert_eq!(team.chat.now.since(since), 2 * MINUTE);

    let turn = team.agent("lead").turn();
    assert_eq!((turn.id, turn.plan.program, turn.plan.session), (first.id, 1, None));
    assert_eq!((turn.plan.model.as_deref(), turn.plan.memory), (Some("big"), Memory::Empty));
    assert!(team.agent("lead").prompt().contains("Write a.rs\nWrite b.rs"));
    assert_eq!(team.notices(), ["model", "agent_rate_limited", "fell_back"]);

    team.settles().crashes().restarts().person("ana").replies(&request, "more");
    assert_eq!(team.agent("lead").turn().plan.program, 1);
    team.settles().person("ana").says("@lead in a new thread");
    assert_eq!(team.agent("lead").turn().plan.program, 0);
    team.settles().person("ana").replies(&request, "!new");
    team.person("ana").replies(&request, "afresh");
    assert_eq!(team.agent("lead").turn().plan.program, 0);
}

#[test]
fn with_all_of_them_blocked_the_work_waits_quietly_for_whichever_is_back_first() {
    for back in 0..3 {
        let mut team = with_two_fallbacks();
        team.person("ana").says("@lead work");
        is_blocked_in(&mut team, &[0, 1, 2], 3600);
        let limited = "agent_rate_limited";
        let told = [limited, "fell_back", "agent_auth_required", "fell_back", limited];
        assert_eq!(team.notices(), told);

        is_blocked_in(&mut team, &[(back + 1) % 3, (back + 2) % 3], 1000);
        assert_eq!(team.agent("lead").turn().plan.program, back);
        assert_eq!(team.settles().posts(Kind::Answer).len(), 1);
    }
}

#[test]
fn a_fallback_that_is_not_installed_is_passed_over_and_a_chosen_mode_comes_back() {
    let mut team = with_two_fallbacks();
    let request = team.person("ana").says("@lead work");
    team.person("ana").replies(&request, "!mode plan");
    is_blocked_in(&mut team, &[0], 600);
    assert!(team.last_post().text.contains("The mode `plan` does not apply"));
    let missing = crate::Error::new(Code::AgentNotFound, "No such program.", "Install it.");
    for _ in 0..2 {
        team.agent("lead").reports(crate::decide::turn::Ending::Blocked(missing.clone()).into());
        team.waits(2 * MINUTE);
    }
    let plan = team.agent("lead").turn().plan;
    assert_eq!((plan.program, plan.mode), (2, None));

    is_blocked_in(&mut team, &[2], 600);
    let plan = team.agent("lead").turn().plan;
    assert_eq!((plan.program, plan.mode.as_deref()), (0, Some("plan")));
}

#[test]
fn no_other_trouble_moves_a_turn() {
    let mut team = with_two_fallbacks();
    team.person("ana").says("@lead work");
    for _ in 0..5 {
        let blocker = crate::Error::new(Code::WorkspaceFailed, "No folder.", "Make it.");
        team.agent("lead").reports(crate::decide::turn::Ending::Blocked(blocker).into());
        team.waits(HOUR);
    }
    assert_eq!(team.agent("lead").turn().plan.program, 0);
}

#[test]
fn a_thread_whose_program_has_left_the_config_is_back_in_the_first() {
    let mut team = with_two_fallbacks();
    let request = team.person("ana").says("@lead work");
    is_blocked_in(&mut team, &[0], 600);
    team.settles().reloads(|config| settings(config, "lead").fallbacks.clear());
    team.person("ana").replies(&request, "more");
    let plan = team.agent("lead").turn().plan;
    assert_eq!((plan.program, plan.session), (0, None));
}

#[test]
fn set_chooses_an_option_for_one_thread_and_any_kind_of_mode_is_for_approvers() {
    let mut team = Team::of(["lead"]).with(|config| {
        settings(config, "lead").options.insert("Effort".into(), "low".into());
    });
    let request = team.person("ana").says("@lead work");
    let mut replies = Vec::new();
    for (person, words) in [
        ("bob", "!set effort = \"HIGH\""),
        ("bob", "!set team_mode solo"),
        ("bob", "!set mode plan"),
        ("bob", "!set model large"),
        ("ana", "!set `team_mode` solo"),
        ("ana", "!set effort extreme"),
    ] {
        team.person(person).replies(&request, words);
        replies.push(format!("{words}\n{}", team.last_post().text));
    }
    insta::assert_snapshot!(replies.join("\n---\n"));

    let options = |team: &mut Team| -> Vec<String> {
        let options = team.agent("lead").turn().plan.options;
        options.iter().map(|it| format!("{} {}", it.name, it.value)).collect()
    };
    team.settles().person("ana").replies(&request, "more");
    assert_eq!(options(&mut team), ["effort high", "team_mode solo"]);
    team.settles().person("ana").says("@lead elsewhere");
    assert_eq!(options(&mut team), ["Effort low"]);
}
