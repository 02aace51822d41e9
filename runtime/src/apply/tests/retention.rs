//! What the store forgets, and when.

use super::*;

fn count<T: crate::store::Record>(team: &Team) -> usize {
    team.daemon.read(|db| db.all::<T>()).len()
}

#[test]
fn events_and_posts_go_after_two_weeks_and_a_finished_thread_after_three_months() {
    let mut team = Team::of(["lead", "reviewer"]);
    team.agent("lead").assigns("reviewer", "Look");
    team.settles().waits(13 * DAY);
    assert!(count::<Seen>(&team) > 0 && count::<Post>(&team) > 0 && count::<Receipt>(&team) > 0);

    team.waits(2 * DAY);
    assert_eq!(count::<Seen>(&team) + count::<Post>(&team) + count::<Receipt>(&team), 0);

    team.waits(74 * DAY);
    assert_eq!([count::<Thread>(&team), count::<Task>(&team)], [2, 1]);
    team.waits(3 * DAY);
    assert_eq!([count::<Thread>(&team), count::<Task>(&team), count::<Actor>(&team)], [0, 0, 0]);
}

#[test]
fn a_thread_with_waiting_work_is_never_forgotten() {
    let mut team = Team::of(["lead"]).with(|config| config.limits.max_turns_per_hour = 1);
    let request = team.person("ana").says("@lead one");
    team.settles().person("ana").replies(&request, "two");
    team.waits(100 * DAY).person("ana").replies(&request, "!retry");
    assert!(team.agent("lead").prompt().ends_with("two"));
}

#[test]
fn a_mention_in_a_forgotten_thread_starts_afresh() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead one");
    team.settles().waits(100 * DAY).person("ana").replies(&request, "@lead two");
    assert_eq!(team.agent("lead").turn().plan.session, None);
    assert_eq!(team.settles().last_post().thread, Some(request));
}
