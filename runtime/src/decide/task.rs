//! The life of a task. Every change to one, from its admission to its end, is a [`Move`].

use crate::model::{Assignee, Outcome, PostId, Reason, Task, TaskStatus, Time};

/// What the actor that works on a task is doing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Worker {
    /// An attempt at a turn is under way.
    pub runs: bool,
    /// That attempt waits for a person.
    pub awaits_person: bool,
    /// A cause outside the daemon is in its way.
    pub blocked: bool,
    /// It has a turn to resume, or inbox items to start one with.
    pub has_work: bool,
}

#[derive(Clone, Debug)]
pub enum Move {
    /// Somebody can take a task that was queued for an address.
    Found(Assignee),
    /// Its `task` event is in the outbox.
    Posted(PostId),
    /// A turn carries its prompt.
    Begun,
    /// Its worker's rows have changed.
    Worked(Worker),
    /// The daemon was away from this time on, and that is not the task's own time.
    DaemonLeft(Time),
    /// The machine has slept from this time until now.
    Slept(Time),
    /// A turn ended with this text, while something is still awaited.
    Said(String),
    /// The assignee is asked for the verdict that it left out.
    Reminded,
    /// The assignee has called `complete_task`.
    Recorded(Outcome),
    HandedTo(String),
    /// One of its turns has cost so many dollars more. That can become known after its end.
    Cost(f64),
    Ended(Outcome),
}

pub fn step(mut task: Task, change: Move, now: Time) -> Task {
    match change {
        Move::Cost(dollars) => *task.cost.get_or_insert(0.0) += dollars,
        _ if !task.is_open() => {} // A task ends once; late inputs are normal.
        Move::Found(assignee) => task.assignee = assignee,
        Move::Posted(post) => {
            task.post = Some(post);
            // A peer tells nothing but the end.
            if matches!(task.assignee, Assignee::Peer(_)) {
                task.status = TaskStatus::Running;
            }
        }
        Move::Begun => task.begun = true,
        Move::Worked(worker) => follow_worker(&mut task, worker, now),
        Move::DaemonLeft(at) => stop_clock(&mut task, at),
        Move::Slept(since) => {
            if task.ticking_since.is_some() {
                stop_clock(&mut task, since);
                task.ticking_since = Some(now);
            }
        }
        Move::Said(text) => task.last_text = Some(text),
        Move::Reminded => task.reminded = true,
        Move::Recorded(outcome) => task.recorded = Some(outcome),
        Move::HandedTo(agent) => hand_to(&mut task, agent, now),
        Move::Ended(outcome) => end(&mut task, outcome, now),
    }
    task
}

/// A deadline counts only the time in which the task's own turn runs with no person awaited.
fn follow_worker(task: &mut Task, worker: Worker, now: Time) {
    if task.begun && worker.runs && !worker.awaits_person {
        task.status = TaskStatus::Running;
        task.ticking_since.get_or_insert(now);
        return;
    }
    stop_clock(task, now);
    let has_turn_to_run = !task.begun || (worker.has_work && !worker.runs);
    let lacks_only_a_process = has_turn_to_run && !worker.blocked;
    task.status = if lacks_only_a_process { TaskStatus::Queued } else { TaskStatus::Waiting };
}

fn hand_to(task: &mut Task, agent: String, now: Time) {
    stop_clock(task, now);
    if task.given_to.is_none() {
        task.given_to = Some(task.assignee.name().to_owned());
    }
    task.assignee = Assignee::Agent(agent);
    task.begun = false;
    task.last_text = None;
    task.reminded = false;
}

fn end(task: &mut Task, mut outcome: Outcome, now: Time) {
    stop_clock(task, now);
    // A pass is said, never assumed, whoever reports the end.
    if lacks_verdict(task, &outcome) {
        outcome = Outcome::new(TaskStatus::Failed, Reason::NoResult, outcome.summary);
    }
    task.status = outcome.status;
    task.ended = Some(now);
    task.outcome = Some(outcome);
    task.recorded = None;
    task.last_text = None;
    task.brief.payload = None;
}

/// Whether `outcome` would have a task pass that needs a verdict, and has none.
pub fn lacks_verdict(task: &Task, outcome: &Outcome) -> bool {
    task.brief.needs_verdict && outcome.status == TaskStatus::Complete && outcome.verdict.is_none()
}

/// Whether the assignee gets one more turn, to say its verdict, before the task ends with
/// `outcome`.
pub fn needs_reminder(task: &Task, outcome: &Outcome) -> bool {
    let said_nothing = task.brief.needs_verdict && outcome.reason == Some(Reason::NoResult);
    (lacks_verdict(task, outcome) || said_nothing) && !task.reminded
}

fn stop_clock(task: &mut Task, at: Time) {
    if let Some(since) = task.ticking_since.take() {
        task.time_left = task.time_left.saturating_sub(at.since(since));
    }
}

/// When its time runs out, while its clock runs.
pub fn deadline(task: &Task) -> Option<Time> {
    task.ticking_since.map(|since| since + task.time_left)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{Caller, Thread, ThreadKind};

    const RUNS: Worker =
        Worker { runs: true, awaits_person: false, blocked: false, has_work: true };

    /// A task of 100 s, after these moves at these seconds.
    fn after(moves: impl IntoIterator<Item = (i64, Move)>) -> Task {
        let thread = Thread::new("thread".into(), "!room".into(), ThreadKind::InRoom, Time(0));
        let task = Task::new(
            "task".into(),
            &thread,
            Caller::Lost,
            Assignee::Agent("reviewer".into()),
            Time(0),
        );
        let task = Task { time_left: Duration::from_secs(100), ..task };
        moves
            .into_iter()
            .fold(task, |task, (second, change)| step(task, change, Time(second * 1000)))
    }

    #[test]
    fn a_deadline_counts_neither_a_wait_for_a_person_nor_downtime() {
        let moves = [
            (0, Move::Begun),
            (0, Move::Worked(RUNS)),
            (10, Move::Worked(Worker { awaits_person: true, ..RUNS })),
            (500, Move::Worked(RUNS)),
            (900, Move::DaemonLeft(Time(520_000))),
            (1000, Move::Worked(RUNS)),
        ];
        let waiting = after(moves[..3].to_vec());
        assert_eq!((waiting.status, deadline(&waiting)), (TaskStatus::Waiting, None));
        assert_eq!(deadline(&after(moves)), Some(Time(1_070_000)));
    }

    #[test]
    fn a_task_that_needs_a_verdict_is_not_complete_without_one_whoever_says_so() {
        let mut task = after([]);
        task.brief.needs_verdict = true;
        let ended = step(
            task,
            Move::Ended(Outcome::new(TaskStatus::Complete, None, "Fine.".to_owned())),
            Time(0),
        );
        assert_eq!(ended.outcome, Some(Outcome::failed(Reason::NoResult, "Fine.")));
    }

    #[test]
    fn a_task_ends_once() {
        let stop = (1, Move::Ended(Outcome::cancelled(Reason::HumanStopped)));
        let late = [
            (2, Move::Begun),
            (3, Move::Worked(RUNS)),
            (4, Move::Ended(Outcome::failed(Reason::Deadline, ""))),
        ];
        assert_eq!(after([stop.clone()].into_iter().chain(late)), after([stop]));
    }
}
