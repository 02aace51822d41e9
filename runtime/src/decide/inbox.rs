//! Which items of an inbox a turn takes, and which ones a post answers.

use crate::model::{InboxItem, InboxRow, InboxState, Mark};

/// An event id takes about 50 bytes of an answer's mark.
const MAX_LISTED: usize = 200;

/// An inbox as a turn starts.
#[derive(Default)]
pub struct Load {
    /// What the turn carries: first what it had, then what it takes.
    pub taken: Vec<InboxRow>,
    /// What waits for a later turn.
    pub left: Vec<InboxRow>,
}

fn is_slash(row: &InboxRow) -> bool {
    matches!(row.item, InboxItem::Slash(_))
}

/// A turn takes all that waits, in order, except that a slash command must be a whole prompt.
pub fn load(inbox: Vec<InboxRow>) -> Load {
    let (taken, others): (Vec<_>, Vec<_>) =
        inbox.into_iter().partition(|row| row.state == InboxState::Carried);
    let mut is_full = taken.iter().any(is_slash);
    let mut load = Load { taken, left: Vec::new() };
    for row in others.into_iter().filter(|row| row.state == InboxState::Waiting) {
        let fits = !is_full && (!is_slash(&row) || load.taken.is_empty());
        is_full |= is_slash(&row);
        if fits {
            load.taken.push(row);
        } else {
            load.left.push(row);
        }
    }
    load
}

/// What can join a turn that runs. Nothing overtakes a slash command.
pub fn steerable(inbox: Vec<InboxRow>) -> Vec<InboxRow> {
    let waiting = inbox.into_iter().filter(|row| row.state == InboxState::Waiting);
    let in_order = waiting.take_while(|row| !is_slash(row));
    in_order.filter(|row| matches!(row.item, InboxItem::Message(_) | InboxItem::Yield(_))).collect()
}

/// Lists in `mark` the messages and results that its post answers.
pub fn list_answered(mark: &mut Mark, carried: &[InboxItem]) {
    let messages: Vec<_> = carried.iter().filter_map(InboxItem::said).collect();
    let newest = messages.iter().skip(messages.len().saturating_sub(MAX_LISTED));
    mark.answers = Some(newest.map(|said| said.event.clone()).collect());

    let results = carried.iter().filter_map(InboxItem::result).take(MAX_LISTED);
    let results: Vec<_> = results.cloned().collect();
    mark.results = if results.is_empty() { None } else { Some(results) };

    let landings = carried.iter().filter_map(InboxItem::landing).take(MAX_LISTED);
    let landings: Vec<_> = landings.cloned().collect();
    mark.landings = if landings.is_empty() { None } else { Some(landings) };
}

pub fn is_answered(item: &InboxItem, mark: &Mark) -> bool {
    if let Some(task) = item.result() {
        return mark.results.iter().flatten().any(|it| it == task);
    }
    if let Some(landing) = item.landing() {
        return mark.landings.iter().flatten().any(|it| it == landing);
    }
    let Some(said) = item.said() else { return false };
    mark.answers.iter().flatten().any(|it| *it == said.event)
}
