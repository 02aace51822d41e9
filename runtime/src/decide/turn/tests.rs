//! The whole table of `next`: every ending, in every situation that makes a difference.

use super::*;
use crate::model::{Assignee, Caller, Thread, ThreadKind, Time};

fn endings() -> Vec<(&'static str, Ending, &'static str)> {
    let error = |code| Error::new(code, "No.", "Mend it.");
    let rejected = |may_have_gone_on| {
        let gist = "run `make`".into();
        Ending::Rejected(Rejection { gist, decision: Decision::TimedOut, may_have_gone_on })
    };
    vec![
        ("finished", Ending::Finished, "Text."),
        ("finished in silence", Ending::Finished, ""),
        ("rejected", rejected(false), ""),
        ("rejected, went on", rejected(true), "Text."),
        ("limit", Ending::Limit, "Text."),
        ("too long", Ending::TooLong, "Text."),
        ("failed", Ending::Failed(error(Code::AgentError)), "Text."),
        ("failed, said so", Ending::Failed(error(Code::AgentError)), "No."),
        ("crashed", Ending::Crashed("Gone.".into()), "Text."),
        ("blocked", Ending::Blocked(error(Code::AgentRateLimited)), ""),
        ("interrupted", Ending::Interrupted, "Text."),
    ]
}

fn task(change: impl FnOnce(&mut Task)) -> Task {
    let thread = Thread::new("thread".into(), "!room".into(), ThreadKind::InRoom, Time(0));
    let assignee = Assignee::Agent("reviewer".into());
    let mut task = Task::new("task".into(), &thread, Caller::Lost, assignee, Time(0));
    change(&mut task);
    task
}

fn told(next: Next) -> String {
    let over = match next {
        Next::Resume => return "resumes".into(),
        Next::Restart(pause) => return format!("restarts after {pause:?}"),
        Next::Wait(error) => return format!("waits for {}", error.code),
        Next::Over(over) => over,
    };
    let mut parts = vec!["over".to_owned()];
    if over.answer {
        parts.push("answer".into());
    }
    parts.extend(over.notice.map(|notice| match notice {
        Notice::Failure(error) => format!("notice {}", error.code),
        other => format!("notice {other:?}"),
    }));
    parts.extend(over.outcome.map(|outcome| {
        format!("task {} {:?} {:?}", outcome.status, outcome.reason, outcome.summary)
    }));
    parts.extend(over.sequel.map(|sequel| match sequel {
        Sequel::Reminder => "then a reminder".into(),
        Sequel::Rejection(_) => "then the rejection".into(),
        Sequel::Background(_) => "then what still runs".to_owned(),
    }));
    parts.join(", ")
}

#[test]
fn every_ending_in_every_situation() {
    let plain = task(|_| ());
    let review = task(|task| task.brief.needs_verdict = true);
    let reminded = Task { reminded: true, ..review.clone() };
    let said_before = task(|task| task.last_text = Some("Earlier.".into()));
    let summary = Outcome::new(TaskStatus::Complete, None, "Summary.".to_owned());
    let recorded = task(|task| task.recorded = Some(summary));
    let running = ["cargo test".to_owned()];

    let message = || Situation {
        task: None,
        awaited: false,
        carries_message: true,
        is_slash: false,
        has_handed_off: false,
        had_effect: false,
        background: &[],
        sequels: 0,
        crashes: 0,
        max_restarts: 2,
        too_old: false,
    };
    let on = |task| Situation { task: Some(task), carries_message: false, ..message() };
    let worn_out = |at| Situation { sequels: MAX_SEQUELS, crashes: 2, too_old: true, ..at };
    let situations = [
        ("a message", message()),
        ("a message, with an effect", Situation { had_effect: true, ..message() }),
        ("a message, with no tries left", worn_out(message())),
        ("a result, with more awaited", Situation { task: None, awaited: true, ..on(&plain) }),
        ("a handoff", Situation { has_handed_off: true, awaited: true, ..message() }),
        ("a task", on(&plain)),
        ("a task, with a message", Situation { carries_message: true, ..on(&plain) }),
        ("a task, with more awaited", Situation { awaited: true, ..on(&plain) }),
        ("a task, with a command running", Situation { background: &running, ..on(&plain) }),
        ("the same, no tries left", worn_out(Situation { background: &running, ..on(&plain) })),
        ("a task, in a slash command", Situation { is_slash: true, ..on(&said_before) }),
        ("a task with its summary", on(&recorded)),
        ("the same, with a message", Situation { carries_message: true, ..on(&recorded) }),
        ("a review", on(&review)),
        ("a review, after its reminder", on(&reminded)),
    ];
    let mut table = String::new();
    for (name, situation) in &situations {
        table.push_str(&format!("{name}\n"));
        for (name, ending, text) in endings() {
            table.push_str(&format!("  {name:<20} {}\n", told(next(ending, text, situation))));
        }
    }
    insta::assert_snapshot!(table);
}
