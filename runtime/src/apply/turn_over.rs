//! What a turn that is over leaves behind: its posts, and then its task's end or the turn that
//! follows it.

use super::{Cx, Nudge};
use crate::{
    Result,
    decide::{
        task::Move,
        turn::{Over, Rejection, Sequel},
    },
    model::*,
    render::{notice, prompt},
};

/// An event id takes about 50 bytes of an answer's mark.
const MAX_LISTED: usize = 200;

/// What a turn said, and to what.
pub(super) struct Output<'a> {
    pub text: &'a str,
    /// Whether the text is its task's summary if no further turn comes.
    pub may_be_summary: bool,
    pub images: Vec<File>,
    pub carried: Vec<InboxItem>,
    /// Whether it is the last word on a person's request.
    pub for_requester: bool,
}

/// `mark`, with the messages and results that its post settles.
fn settling(mark: Mark, carried: &[InboxItem]) -> Mark {
    let mut answers: Vec<_> =
        carried.iter().filter_map(InboxItem::said).map(|said| said.event.clone()).collect();
    answers.drain(..answers.len().saturating_sub(MAX_LISTED));
    let result = |letter: &InboxItem| {
        if let InboxItem::Result(id) = letter { Some(id.clone()) } else { None }
    };
    let results: Vec<_> = carried.iter().filter_map(result).take(MAX_LISTED).collect();
    Mark { answers: Some(answers), results: Some(results).filter(|it| !it.is_empty()), ..mark }
}

impl Cx<'_> {
    pub(super) fn turn_over(
        &mut self,
        mut actor: Actor,
        over: Over,
        output: Output<'_>,
    ) -> Result<()> {
        let state = &mut actor.state;
        state.blocked = None;
        state.failures = if over.is_failure() { state.failures + 1 } else { 0 };
        let must_go_on = matches!(over.sequel, Some(Sequel::Rejection(_) | Sequel::Background(_)));
        state.sequels = if must_go_on { state.sequels + 1 } else { 0 };
        if must_go_on && !over.answer && output.images.is_empty() {
            state.unanswered =
                output.carried.iter().filter(|letter| letter.said().is_some()).cloned().collect();
        }
        self.save(&actor)?;
        let key = &actor.key;
        self.release_claims(key, |claim| claim.state == ClaimState::Granted)?;
        self.post_output(&actor, &over, &output)?;

        let task = self.work_of(key)?.filter(|task| task.begun);
        match (task, over.outcome, over.sequel) {
            (_, _, Some(Sequel::Rejection(rejection))) => self.tell_of_rejection(key, &rejection),
            (_, _, Some(Sequel::Background(commands))) => self.deliver(
                key,
                InboxItem::Note(prompt::still_running(&commands)),
                InboxState::Waiting,
            ),
            (Some(task), _, Some(Sequel::Reminder)) => self.remind(&task, key),
            (Some(task), Some(outcome), None) => self.end_task(task, outcome),
            (Some(task), None, None) if output.may_be_summary => {
                self.move_task(&task, Move::Said(output.text.to_owned())).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// The answer, the images and the notice. The first of them mentions the people who wait for
    /// it.
    fn post_output(&mut self, actor: &Actor, over: &Over, output: &Output<'_>) -> Result<()> {
        let thread = self.thread(&actor.key.thread)?;
        let mut people = Vec::new();
        if output.for_requester {
            people.extend(thread.people().cloned());
        }
        if thread.task.is_some() && over.outcome.is_none() {
            people.extend(
                output
                    .carried
                    .iter()
                    .rev()
                    .find_map(InboxItem::said)
                    .map(|said| said.sender.clone()),
            );
        }
        people.dedup();

        let mut drafts = Vec::new();
        if over.answer {
            let mut draft =
                Draft::new(settling(Mark::of(Kind::Answer), &output.carried), output.text);
            draft.work.extend(self.work_to_name(&actor.key)?);
            drafts.push(draft);
        }
        for image in &output.images {
            let mark = Mark::of(Kind::Message);
            let mark = if drafts.is_empty() { settling(mark, &output.carried) } else { mark };
            drafts.push(Draft { file: Some(image.clone()), ..Draft::new(mark, "") });
        }
        if let Some(notice) = &over.notice {
            let draft = notice::turn_over(&actor.key.agent, notice, actor.state.failures);
            drafts.push(Draft { mark: settling(draft.mark, &output.carried), ..draft });
        }
        for draft in drafts {
            self.say(&actor.key.agent, &thread, draft.mentioning(std::mem::take(&mut people)))?;
        }
        Ok(())
    }

    /// A person's words are said again if they were steered into the turn, since an agent that
    /// breaks off drops those.
    fn tell_of_rejection(&mut self, key: &ActorKey, rejection: &Rejection) -> Result<()> {
        let mut decision = rejection.decision.clone();
        if let Decision::Denied(Denial::Person(words)) = &mut decision
            && self
                .db
                .inbox(key)?
                .iter()
                .filter_map(|item| item.item.said())
                .any(|said| said.text == *words)
        {
            words.clear();
        }
        self.deliver(
            key,
            InboxItem::Note(prompt::rejected(&rejection.gist, &decision)),
            InboxState::Waiting,
        )
    }

    /// The actor's worktree, for a post that says where its work is.
    pub(super) fn work_to_name(&self, key: &ActorKey) -> Result<Option<Work>> {
        let cut_short = self
            .nudges
            .iter()
            .any(|nudge| matches!(nudge, Nudge::Cancel(actor, _) if actor == key));
        Ok(self.actor(key)?.state.worktree.map(|worktree| Work {
            actor: key.clone(),
            worktree,
            cut_short,
        }))
    }
}
