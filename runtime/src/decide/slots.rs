//! Which waiting actors get a process, and which idle ones give way.

use crate::model::Rank;

/// What an actor with a process is doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    Working,
    /// Its turn waits for a person, so its slot doesn't count.
    AwaitingPerson,
    Idle,
    /// Its process is on its way out.
    Leaving,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// How many of the waiting actors start, from the front.
    pub start: usize,
    /// How many idle actors give up their process, the longest idle first.
    pub retire: usize,
}

/// `waiting` is in order of rank.
pub fn plan(max: usize, live: &[Use], waiting: &[Rank]) -> Plan {
    let count = |wanted: Use| live.iter().filter(|it| **it == wanted).count();
    let limit = max.saturating_add(count(Use::AwaitingPerson).min(max));
    let mut start = 0;
    for rank in waiting {
        let extra = if *rank == Rank::Person { 1 } else { 0 };
        if live.len() + start >= limit.saturating_add(extra) {
            break;
        }
        start += 1;
    }
    let wanted = live.len() - count(Use::Leaving) + waiting.len();
    let excess = wanted.saturating_sub(limit);
    Plan { start, retire: excess.min(count(Use::Idle)) }
}

#[cfg(test)]
mod tests {
    use super::{Use::*, *};

    #[test]
    fn an_idle_caller_gives_way_to_its_assignee_and_is_gone_before_that_starts() {
        assert_eq!(plan(1, &[Idle], &[Rank::Task]), Plan { start: 0, retire: 1 });
        assert_eq!(plan(1, &[Leaving], &[Rank::Task]), Plan::default());
        assert_eq!(plan(1, &[], &[Rank::Task, Rank::Task]), Plan { start: 1, retire: 0 });
    }

    #[test]
    fn a_person_gets_one_more_slot() {
        assert_eq!(plan(1, &[Working], &[Rank::Person, Rank::Person]).start, 1);
    }

    #[test]
    fn waiting_for_a_person_frees_a_slot_up_to_twice_the_limit() {
        assert_eq!(plan(1, &[AwaitingPerson], &[Rank::Task]).start, 1);
        assert_eq!(plan(1, &[AwaitingPerson, AwaitingPerson], &[Rank::Task]).start, 0);
    }
}
