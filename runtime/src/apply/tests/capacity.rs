//! Claims on a shared resource.

use super::*;

/// The lead holds the one slot, and the reviewer has ended its turn to wait for it.
fn contending(priority: &str) -> Team {
    let mut team = Team::of(["lead", "reviewer"]).with(with_a_build_machine);
    team.person("ana").says("@lead build");
    assert_eq!(team.agent("lead").calls(claim("pr")).unwrap()["status"], "granted");
    team.person("ana").says("@reviewer build");
    assert_eq!(team.agent("reviewer").calls(claim(priority)).unwrap()["position"], 1);
    team.agent("reviewer").answers("");
    team
}

#[test]
fn a_slot_passes_on_when_its_holders_turn_ends() {
    let mut team = contending("pr");
    team.agent("lead").answers("Built.");
    assert!(team.agent("reviewer").prompt().contains("on build is granted"));
    assert!(team.notices().is_empty());
}

#[test]
fn a_slot_passes_on_when_its_time_runs_out() {
    let mut team = contending("pr");
    assert_eq!(team.waits(10 * MINUTE - SECOND).at_work(), ["lead"]);
    assert_eq!(team.waits(SECOND).at_work(), ["lead", "reviewer"]);
}

#[test]
fn a_holder_is_asked_to_yield_to_more_urgent_work_and_is_not_thrown_out() {
    let mut team = contending("release");
    assert_eq!(team.notices(), ["yield_requested"]);
    let renewed = team.agent("lead").calls(claim("pr")).unwrap();
    assert_eq!(renewed["status"], "granted");
    assert_eq!(renewed["yield_requested"], true);
}

#[test]
fn a_commands_claim_ends_a_minute_after_its_last_word() {
    let mut team = Team::of(["lead"]).with(with_a_build_machine);
    let wanted = Claim::new("claim-1".into(), "build", "a release", 30, team.chat.now);
    let held: Claim = team.is_asked(Input::HoldClaim(wanted)).unwrap();
    assert_eq!(held.state, ClaimState::Granted);
    team.person("ana").says("@lead build");
    team.agent("lead").calls(claim("pr")).unwrap();
    team.agent("lead").answers("");
    assert!(team.waits(MINUTE - SECOND).at_work().is_empty());
    assert_eq!(team.waits(SECOND).at_work(), ["lead"]);
}

#[test]
fn a_booking_keeps_its_stretch_free() {
    let mut team = Team::of(["lead"]).with(with_a_build_machine);
    let start = team.chat.now + 5 * MINUTE;
    let book = Input::BookClaim {
        resource: "build".into(),
        reason: "a demo".into(),
        minutes: 20,
        start: Some(start),
    };
    team.is_asked::<Claim>(book.clone()).unwrap();
    assert_eq!(team.is_asked::<Claim>(book).unwrap_err().code, Code::CapacityUnavailable);
    let plan = Input::PlanClaim { resource: "build".into(), minutes: 10 };
    assert_eq!(team.is_asked(plan), Ok(start + 20 * MINUTE));
}
