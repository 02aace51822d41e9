//! Writes outbox rows, and takes the outbox's reports on them.

use taskloom_transports::{EventId, RoomId};

use super::{Cx, Nudge};
use crate::{
    Result,
    model::*,
    render::split::{EVENT_BUDGET, MAX_PARTS, split},
};

/// The most of a peer's text that stands in the mark itself, as JSON. The outbox uploads a longer
/// one.
pub const MARK_TEXT_BYTES: usize = 8_000;
const UNDELIVERABLE: &str = "undeliverable";

impl Cx<'_> {
    /// Posts in a thread.
    pub(super) fn say(&mut self, agent: &str, thread: &Thread, draft: Draft) -> Result<PostId> {
        self.post(agent, &thread.room, Place::Thread(thread.key.clone()), draft, None)
    }

    /// Posts as `actor`, in its thread.
    pub fn say_as(&mut self, actor: &ActorKey, draft: Draft) -> Result<PostId> {
        self.say(&actor.agent, &self.thread(&actor.thread)?, draft)
    }

    /// Posts a draft of any length, and returns the id of its first part.
    pub(super) fn post(
        &mut self,
        agent: &str,
        room: &RoomId,
        place: Place,
        mut draft: Draft,
        after: Option<PostId>,
    ) -> Result<PostId> {
        let peer_text = draft.mark.text.take();
        let in_mark = peer_text
            .as_ref()
            .map_or(0, |text| serde_json::json!(text).to_string().len().min(MARK_TEXT_BYTES));
        let beside = draft.mark.to_json().to_string().len()
            + in_mark
            + (draft.mentions.len() + draft.work.len()) * 260;
        let mut parts =
            split(&draft.text, EVENT_BUDGET.saturating_sub(beside).max(EVENT_BUDGET / 4));
        let whole = (parts.len() > MAX_PARTS).then(|| std::mem::take(&mut draft.text));
        parts.truncate(if whole.is_some() { 1 } else { MAX_PARTS });

        let (mut parts, later_mark) =
            (parts.into_iter(), Mark { answers: None, results: None, ..draft.mark.clone() });
        (draft.text, draft.mark.text) = (parts.next().unwrap_or_default(), peer_text);
        let first = self.enqueue(agent, room, place.clone(), draft, after)?;
        let place = match place {
            Place::Root(thread) => Place::Thread(thread),
            // An edit has no later parts: what is edited is kept short.
            Place::Edit(_) => return Ok(first),
            place => place,
        };
        let name = format!("{}.md", later_mark.kind);
        let file = whole.map(|text| {
            ("The whole text is in this file.".to_owned(), Some(File::Text { name, text }))
        });
        for ((text, file), part) in parts.map(|text| (text, None)).chain(file).zip(2..) {
            let draft =
                Draft { file, ..Draft::new(Mark { part: Some(part), ..later_mark.clone() }, text) };
            self.enqueue(agent, room, place.clone(), draft, None)?;
        }
        Ok(first)
    }

    fn enqueue(
        &mut self,
        agent: &str,
        room: &RoomId,
        place: Place,
        mut draft: Draft,
        after: Option<PostId>,
    ) -> Result<PostId> {
        let id: PostId = self.new_id();
        draft.mark.id = id.to_string();
        let quiet = draft.mark.kind == Kind::Progress || matches!(place, Place::Edit(_));
        let (lane, after) = match &place {
            // A message and its edits have a lane of their own, so that they hold up nothing else.
            Place::Edit(original) => (original.to_string(), Some(original.clone())),
            Place::Root(thread) => (thread.to_string(), after),
            Place::Thread(thread) => {
                let lane = if quiet { id.to_string() } else { thread.to_string() };
                let unsent_root = Some(self.thread(thread)?)
                    .filter(|it| it.root.is_none())
                    .and_then(|it| it.root_post);
                (lane, unsent_root.or(after))
            }
            Place::Room(root) => {
                (format!("{agent} {room} {}", root.as_ref().map_or("", EventId::as_str)), after)
            }
        };
        let (agent, room, state, created) =
            (agent.to_owned(), room.clone(), PostState::Pending, self.now);
        self.db.put(&Post {
            id: id.clone(),
            agent,
            room,
            place,
            lane,
            quiet,
            after,
            state,
            event: None,
            draft: Some(draft),
            created,
        })?;
        self.nudge(Nudge::Outbox);
        Ok(id)
    }

    /// Edits a post, in place of any edit of it that has not left.
    pub(super) fn edit(&mut self, original: &PostId, draft: Draft) -> Result<()> {
        let Some(post) = self.db.find::<Post>(original)? else { return Ok(()) };
        for outdated in
            self.db.pending_in(original.as_str())?.iter().filter(|it| it.id != *original)
        {
            self.db.delete::<Post>(&outdated.id)?;
        }
        self.post(&post.agent, &post.room, Place::Edit(original.clone()), draft, None).map(drop)
    }

    /// Gives up a post that has not left. If it is on its way just now, `posted` still records it.
    pub fn drop_post(&mut self, id: &PostId) -> Result<()> {
        match self.db.find::<Post>(id)? {
            Some(post) if post.state == PostState::Pending => {
                self.db.put(&Post { state: PostState::Dropped, draft: None, ..post })
            }
            _ => Ok(()),
        }
    }

    /// A post has become an event, in `room`. The outbox and the timeline both report that, in
    /// either order.
    pub fn posted(&mut self, id: &PostId, room: &RoomId, event: &EventId) -> Result<()> {
        let Some(post) = self.db.find::<Post>(id)?.filter(|post| post.event.is_none()) else {
            return Ok(());
        };
        match &post.place {
            Place::Edit(_) => return self.db.delete::<Post>(id).map(drop),
            Place::Root(thread) => {
                self.change_thread(thread, |thread| thread.root = Some(event.clone()))?
            }
            _ => {}
        }
        self.db.put(&Post {
            state: PostState::Sent,
            event: Some(event.clone()),
            room: room.clone(),
            draft: None,
            ..post
        })
    }

    /// The server will never take a post. The thread hears of that, and what stood behind it goes
    /// on.
    pub fn undeliverable(&mut self, id: &PostId, error: crate::Error) -> Result<()> {
        let why = &error.message;
        let Some(post) = self.db.find::<Post>(id)?.filter(|post| post.state == PostState::Pending)
        else {
            return Ok(());
        };
        // The draft stays, so that its text can still be read from the store.
        self.db.put(&Post { state: PostState::Failed(error.clone()), ..post.clone() })?;
        let summary = format!("a message of {} could not be posted: {why}", post.agent);
        self.journal("post_failed", id.as_str(), Some(&post.room), &summary)?;
        let Some(mark) = post.draft.map(|draft| draft.mark) else { return Ok(()) };
        if let Some(task) = mark.task_id.filter(|_| mark.kind == Kind::Task && mark.part.is_none())
        {
            let task: Task = self.db.get(&task)?;
            if matches!(task.assignee, Assignee::Peer(_)) {
                self.close_task(task, Outcome::failed(Reason::NotAccepted, summary), false)?;
            }
        }
        if post.quiet || mark.code.as_deref() == Some(UNDELIVERABLE) {
            return Ok(());
        }
        let place =
            if let Place::Root(thread) = post.place { Place::Thread(thread) } else { post.place };
        let text = format!(
            "⚠️ The server refused one of my messages here: {}",
            crate::render::markdown::code(why)
        );
        self.post(&post.agent, &post.room, place, Draft::notice(UNDELIVERABLE, text), None)
            .map(drop)
    }
}
