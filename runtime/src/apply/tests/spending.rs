//! What work costs, and the two limits in money.

use taskloom_transports::EventId;

use super::*;
use crate::{apply::Report, config::Price, decide::turn::Ending};

fn today(team: &Team) -> f64 {
    team.daemon.read(|db| db.cost_on(&team.chat.now.day()))
}

fn with_a_dollar_a_request() -> Team {
    Team::of(["lead", "reviewer"]).with(|config| config.limits.max_cost_per_request = Some(1.0))
}

/// Lead and reviewer have spent 0.75 each. Returns the request, the review and the card.
fn over_the_limit() -> (Team, EventId, TaskId, EventId) {
    let mut team = with_a_dollar_a_request();
    let request = team.person("ana").says("@lead work");
    team.agent("lead").has_spent(0.75);
    let review = team.agent("lead").assigns("reviewer", "Look");
    team.agent("reviewer").has_spent(0.75);
    let card = team.posts(Kind::Approval).pop().unwrap();
    assert_eq!(card.thread.as_ref(), Some(&request));
    assert_eq!(card.mark.to_json()["budget"], true);
    assert!(team.at_work().is_empty());
    (team, request, review, card.id)
}

/// A turn's end, with a million tokens read, a million cached and 100,000 written.
fn finished_with_tokens() -> Report {
    let tokens = Tokens { input: 1_000_000, cached: 1_000_000, output: 100_000 };
    Report { text: "Done.".into(), tokens: Some(tokens), ..Ending::Finished.into() }
}

fn with_a_price(config: &mut Config) {
    settings(config, "lead").price = Some(Price { input: 2.0, output: 10.0, cached: Some(0.5) });
}

#[test]
fn a_cost_counts_once_for_its_task_its_request_and_its_day() {
    let mut team = Team::of(["lead", "reviewer"]);
    let request = team.person("ana").says("@lead work");
    team.agent("lead").has_spent(0.5);
    let review = team.agent("lead").assigns("reviewer", "Look");
    for dollars in [0.25, 0.75, 0.75, 0.5] {
        team.agent("reviewer").has_spent(dollars);
    }
    assert_eq!((team.task(&review).cost, today(&team)), (Some(0.75), 1.25));

    team.settles().person("ana").replies(&request, "!usage");
    let of_request = team.last_post().text;
    team.waits(2 * DAY).person("ana").says("!usage");
    let of_ana = team.last_post().text;
    team.person("bob").says("!usage");
    insta::assert_snapshot!([of_request, of_ana, team.last_post().text].join("\n---\n"));
}

#[test]
fn what_a_stopped_task_reports_as_it_ends_is_still_its_cost() {
    let mut team = Team::of(["lead", "reviewer"]);
    let review = team.agent("lead").assigns("reviewer", "Look");
    let turn = team.agent("reviewer").turn();
    let thread = team.thread_of(&review);
    team.person("ana").replies(&thread, "!stop");
    let tab = Tab { total: Some((0.5, DOLLARS.into())), spent: 0.5 };
    let report = Report { tab: Some((turn.process.spawn, tab)), ..Ending::Interrupted.into() };
    team.daemon.end_turn(&team.chat, &turn, report);
    assert_eq!(team.task(&review).cost, Some(0.5));
}

#[test]
fn tokens_are_priced_until_the_session_reports_a_cost_of_its_own() {
    let mut team = Team::of(["lead"]).with(with_a_price);
    let request = team.person("ana").says("@lead work");
    team.agent("lead").reports(finished_with_tokens());
    assert_eq!(today(&team), 3.5);

    team.person("ana").replies(&request, "more");
    team.agent("lead").has_spent(4.0);
    team.agent("lead").reports(finished_with_tokens());
    assert_eq!(today(&team), 4.0);
}

#[test]
fn the_card_at_a_requests_limit_outlives_all_and_a_yes_grants_the_same_again() {
    let (mut team, request, review, card) = over_the_limit();
    let text = team.shown(&card);
    team.crashes().restarts().waits(DAY).person("bob").reacts(&card, "✅");
    team.person("ana").replies(&request, "!retry");
    team.person("ana").replies(&request, "and more");
    team.person("ana").replies(&request, "!status");
    insta::assert_snapshot!(format!("{text}\n---\n{}", team.last_post().text));
    assert!(team.at_work().is_empty());
    assert_eq!(team.task(&review).status, TaskStatus::Waiting);

    team.person("bob").says("@lead something else");
    team.agent("lead").answers("Done.");
    team.person("ana").reacts(&card, "✅");
    assert!(team.agent("reviewer").prompt().contains("interrupted"));
    team.agent("reviewer").has_spent(0.25);
    assert_eq!((team.at_work().len(), team.posts(Kind::Approval).len()), (2, 1));
    team.agent("reviewer").has_spent(0.5);
    assert_eq!((team.at_work().len(), team.posts(Kind::Approval).len()), (0, 2));
}

#[test]
fn one_yes_is_enough_however_far_a_turn_has_passed_the_limit() {
    let mut team = with_a_dollar_a_request();
    let request = team.person("ana").says("@lead work");
    team.agent("lead").has_spent(7.5);
    assert!(team.last_post().text.contains("allows $8.50 in all"));
    team.person("ana").replies(&request, "!approve always");
    team.agent("lead").has_spent(0.75);
    assert_eq!(team.at_work(), ["lead"]);
    team.agent("lead").has_spent(1.0);
    assert!(team.at_work().is_empty());
}

#[test]
fn a_no_is_a_stop_and_the_next_message_asks_again() {
    let (mut team, request, review, _) = over_the_limit();
    team.person("ana").replies(&request, "!deny too dear");
    assert_eq!(team.state_of(&review), (TaskStatus::Cancelled, Some(Reason::HumanStopped)));
    assert_eq!((team.notices(), team.posts(Kind::Approval).len()), (vec!["stopped".into()], 1));
    assert!(team.daemon.read(|db| db.busy_actors()).is_empty());

    team.person("ana").replies(&request, "go on after all");
    assert_eq!((team.at_work().len(), team.posts(Kind::Approval).len()), (0, 2));
}

#[test]
fn a_reload_moves_a_requests_limit_either_way() {
    let (mut team, _, _, card) = over_the_limit();
    team.reloads(|config| config.limits.max_cost_per_request = None);
    assert!(team.shown(&card).contains("Closed"));
    assert_eq!(team.at_work(), ["reviewer"]);
    team.reloads(|config| config.limits.max_cost_per_request = Some(1.5));
    assert_eq!((team.at_work().len(), team.posts(Kind::Approval).len()), (0, 2));
}

#[test]
fn a_turn_that_passes_the_limit_as_it_ends_is_answered_and_interrupts_the_others() {
    let mut team = with_a_dollar_a_request().with(with_a_price).with(with_a_build_machine);
    team.person("ana").says("@lead work");
    team.agent("lead").starts_tasks(json!({"tasks": [{"agent": "reviewer", "prompt": "Look"}]}));
    team.agent("reviewer").calls(claim("pr")).unwrap();
    team.agent("lead").reports(finished_with_tokens());
    assert_eq!(team.posts(Kind::Answer).len(), 1);
    assert!(team.at_work().is_empty());
    assert_eq!(team.daemon.read(|db| db.claims_on("build")), []);
}

#[test]
fn each_request_of_a_direct_message_has_a_limit_of_its_own() {
    let mut team = with_a_dollar_a_request().with(with_a_price);
    for text in ["one", "two"] {
        team.person("ana").in_direct_message("lead").says(text);
        team.agent("lead").reports(finished_with_tokens());
    }
    assert!(team.posts(Kind::Approval).is_empty());
}

#[test]
fn a_direct_message_lifts_no_limit_while_a_task_is_held() {
    let mut team = with_a_dollar_a_request();
    team.person("bob").in_direct_message("lead").says("work");
    let task = json!({"agent": "lead", "prompt": "Go on"});
    team.agent("lead").starts_tasks(json!({"tasks": [task], "notify": "none"}));
    team.agent("lead").answers("Started.");
    team.agent("lead").has_spent(1.5);
    team.person("bob").in_direct_message("lead").says("thanks");
    assert!(team.at_work().is_empty());
}

#[test]
fn a_catchup_that_reaches_the_limit_is_stopped() {
    let mut team = with_a_dollar_a_request();
    team.person("ana").says("!catchup");
    team.agent("lead").has_spent(1.0);
    assert_eq!(team.notices(), ["budget_exhausted"]);
    assert!(team.daemon.read(|db| db.busy_actors()).is_empty());
}

#[test]
fn at_the_days_limit_all_work_waits_until_midnight_or_a_higher_limit() {
    for is_raised in [false, true] {
        let mut team = Team::of(["lead", "reviewer"])
            .with(|config| config.limits.max_cost_per_day = Some(1.0));
        let request = team.person("ana").says("@lead one");
        team.person("bob").says("@reviewer two");
        team.agent("lead").has_spent(1.0);
        team.person("bob").says("@lead three");
        team.crashes().restarts().person("ana").replies(&request, "!retry");
        let until_midnight = team.chat.now.next_midnight().since(team.chat.now);
        team.waits(until_midnight - SECOND);
        assert!(team.at_work().is_empty());
        assert_eq!(team.notices(), ["budget_exhausted"; 3]);

        if is_raised {
            team.reloads(|config| config.limits.max_cost_per_day = Some(2.0));
        } else {
            team.waits(SECOND);
        }
        let actors = team.daemon.read(|db| db.busy_actors());
        assert!(actors.iter().all(|actor| actor.state.blocker().is_none()));
        assert_eq!(team.settles().posts(Kind::Answer).len(), 3);
    }
}

#[test]
fn the_log_has_each_approval_with_who_gave_it_and_what_the_turn_cost() {
    let mut team = Team::of(["lead"]).with(with_a_price);
    let request = team.person("ana").says("@lead work");
    team.agent("lead").asks_to_run("make").unwrap();
    team.person("ana").replies(&request, "!approve always");
    team.agent("lead").asks_to_run("make").unwrap_err();
    team.agent("lead").reports(Report { time: MINUTE, ..finished_with_tokens() });
    let texts: Vec<_> =
        team.daemon.log.iter().map(|it| format!("{}: {}", it.kind, it.text)).collect();
    insta::assert_snapshot!(texts.join("\n"));
}
