//! The words of the log's entries, and a thread's log as Markdown.

use taskloom_transports::UserId;

use super::{
    journal::how_closed,
    markdown::{fenced, visible},
    progress::{WORKED, over},
};
use crate::{
    decide::turn::Ending,
    model::{Decision, Denial, Draft, File, LogEntry, Outcome, Spent, TaskId, Time},
};

/// Of a prompt or an answer, at each end.
const KEPT_BYTES: usize = 32 << 10;
/// More than a credential has that could be guessed from its rest.
const CUT_WORD_BYTES: usize = 256;

/// The two ends of a text that comes in pieces.
#[derive(Clone, Debug, PartialEq)]
pub struct Ends {
    limit: usize,
    head: String,
    tail: String,
    left_out: usize,
}

impl Ends {
    /// It keeps `limit` bytes at each end.
    pub fn of(text: &str, limit: usize) -> Self {
        let mut ends = Self { limit, head: String::new(), tail: String::new(), left_out: 0 };
        ends.push(text);
        ends
    }

    pub fn push(&mut self, text: &str) {
        let room = if self.tail.is_empty() { self.limit - self.head.len() } else { 0 };
        let (head, rest) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(head);
        let (middle, tail) =
            rest.split_at(rest.floor_char_boundary(rest.len().saturating_sub(self.limit)));
        self.tail.push_str(tail);
        let excess = self.tail.floor_char_boundary(self.tail.len().saturating_sub(self.limit));
        self.tail.drain(..excess);
        self.left_out += middle.len() + excess;
    }

    /// Half a credential would not be recognised, so a word that is cut goes too.
    pub fn text(&self) -> String {
        if self.left_out == 0 {
            return format!("{}{}", self.head, self.tail);
        }
        let cut_word = |bytes: &mut dyn Iterator<Item = u8>| {
            bytes.take(CUT_WORD_BYTES).take_while(u8::is_ascii_graphic).count()
        };
        let head = &self.head[..self.head.len() - cut_word(&mut self.head.bytes().rev())];
        let tail = &self.tail[cut_word(&mut self.tail.bytes())..];
        let left_out = self.left_out + self.head.len() - head.len() + self.tail.len() - tail.len();
        format!("{head}\n[{left_out} bytes left out]\n{tail}")
    }
}

/// A text of any length, as much of it as an entry keeps.
pub fn kept(text: &str) -> String {
    Ends::of(text, KEPT_BYTES).text()
}

/// `by` is `None` where no person has decided.
pub fn approval(gist: &str, decision: &Decision, by: Option<&UserId>) -> String {
    let by = match (by, decision) {
        (Some(person), Decision::ApprovedAlways) => format!(" for the whole request by {person}"),
        (Some(person), _) => format!(" by {person}"),
        (None, Decision::ApprovedAlways) => " by an earlier `!approve always`".to_owned(),
        (None, Decision::Approved | Decision::Denied(Denial::Rule)) => " by a rule".to_owned(),
        (None, Decision::Denied(_)) => ", with nobody to ask".to_owned(),
        (None, _) => String::new(),
    };
    format!("The request to {gist} was {}{by}.", how_closed(decision))
}

pub fn result(task: &TaskId, outcome: &Outcome) -> String {
    format!("The task {task} has ended. {}", super::task::result(outcome).replacen("**", "", 2))
}

/// How an attempt has ended, and what its turn has taken so far.
pub fn ending(ending: &Ending, spent: &Spent) -> String {
    let how = match ending {
        Ending::Finished => "",
        Ending::Rejected(_) => "It ended at a request that was turned down.",
        Ending::Limit => "It hit a token or step limit.",
        Ending::TooLong => "Its text passed the limit of 1 MiB.",
        Ending::Failed(error) | Ending::Blocked(error) => &error.message,
        Ending::Crashed(how) => how,
        Ending::Interrupted => "It was interrupted.",
    };
    // The time of an attempt that was lost with its daemon is not known.
    let took = if spent.time.is_zero() { String::new() } else { over(WORKED, spent) };
    format!("{took}\n{how}").trim().to_owned()
}

pub fn markdown(entries: &[LogEntry]) -> String {
    let mut parts = vec!["# The log of a thread".to_owned()];
    let mut turn = None;
    for entry in entries {
        if turn.replace(&entry.turn) != Some(&entry.turn) {
            parts.push(format!("## {}, turn {:.8}", entry.agent, entry.turn));
        }
        parts.push(format!("**{}** at {}", entry.kind, Time::from(entry.at)));
        parts.push(fenced("", &visible(&entry.text)));
    }
    parts.join("\n\n") + "\n"
}

pub fn posted(file: File) -> Draft {
    let text =
        "What the agents were told and ran in this thread. Each task's thread has its own log.";
    Draft { file: Some(file), ..Draft::notice("log", text) }
}

pub fn empty() -> Draft {
    Draft::notice("log", "This thread has no log: no turn has run here in the last 14 days.")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_ends_of_a_text_are_its_own_however_it_comes(
            pieces in prop::collection::vec("[é語a ]{0,30}", 0..8),
        ) {
            let mut ends = Ends::of("", 20);
            pieces.iter().for_each(|piece| ends.push(piece));
            let whole = pieces.concat();
            prop_assert!(whole.starts_with(&ends.head) && whole.ends_with(&ends.tail));
            prop_assert!(ends.head.len() <= 20 && ends.tail.len() < 24);
            prop_assert_eq!(ends.head.len() + ends.left_out + ends.tail.len(), whole.len());
        }
    }

    #[test]
    fn no_half_of_a_word_stands_at_a_cut() {
        let ends = Ends::of("one secret-1 and so on and secret-2 two", 10);
        assert_eq!(ends.text(), "one \n[31 bytes left out]\n two");
    }
}
