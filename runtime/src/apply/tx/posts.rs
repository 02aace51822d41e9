//! Writes outbox rows.

use taskloom_transports::{EventId, RoomId};

use super::{Nudge, Tx};
use crate::{Result, model::*, render::parts::parts};

impl Tx<'_> {
    /// Posts in a thread.
    pub fn say(&mut self, agent: &str, thread: &Thread, draft: Draft) -> Result<PostId> {
        self.post(agent, &thread.room, Place::Thread(thread.key.clone()), draft, None)
    }

    /// Posts as `actor`, in its thread.
    pub fn say_as(&mut self, actor: &ActorKey, draft: Draft) -> Result<PostId> {
        self.say(&actor.agent, &self.thread(&actor.thread)?, draft)
    }

    /// Posts a draft of any length once `after` has left, and returns the id of its first part.
    pub fn post(
        &mut self,
        agent: &str,
        room: &RoomId,
        place: Place,
        draft: Draft,
        after: Option<PostId>,
    ) -> Result<PostId> {
        let (first, later) = parts(draft);
        let first = self.enqueue(agent, room, place.clone(), first, after)?;
        // An edit has no later parts: what is edited is kept short.
        if matches!(place, Place::Edit(_)) {
            return Ok(first);
        }
        for part in later {
            self.enqueue(agent, room, place.clone().below(), part, None)?;
        }
        Ok(first)
    }

    /// Edits a post, in place of any edit of it that has not left.
    pub fn edit(&mut self, original: &PostId, draft: Draft) -> Result<()> {
        let Some(post) = self.db.find::<Post>(original)? else { return Ok(()) };
        for pending in self.db.pending_in(original.as_str())? {
            if pending.id != *original {
                self.remove(&pending)?;
            }
        }
        self.post(&post.agent, &post.room, Place::Edit(original.clone()), draft, None)?;
        Ok(())
    }

    /// Gives up a post that has not left. If it is on its way just now, its event is still noted.
    pub fn drop_post(&mut self, id: &PostId) -> Result<()> {
        let Some(post) = self.db.find::<Post>(id)? else { return Ok(()) };
        if post.state != PostState::Pending {
            return Ok(());
        }
        self.put(&Post { state: PostState::Dropped, draft: None, ..post })
    }

    /// The actor's worktree, for a post that says where its work is.
    pub fn work_to_name(&self, key: &ActorKey) -> Result<Option<Work>> {
        let Some(worktree) = self.actor(key)?.state.worktree else { return Ok(None) };
        Ok(Some(Work { actor: key.clone(), worktree, cut_short: self.has_cancelled(key) }))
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
        let is_progress = draft.mark.kind == Kind::Progress;
        let lane = match &place {
            // A message and its edits have a lane of their own, so that they hold up nothing else.
            Place::Edit(original) => original.to_string(),
            Place::Thread(_) if is_progress => id.to_string(),
            Place::Thread(thread) | Place::Root(thread) => thread.to_string(),
            Place::Room(root) => {
                let root = root.as_ref().map_or("", EventId::as_str);
                format!("{agent} {room} {root}")
            }
        };
        self.put(&Post {
            id: id.clone(),
            agent: agent.to_owned(),
            author: None,
            room: room.clone(),
            lane,
            quiet: is_progress || matches!(place, Place::Edit(_)),
            after: self.needed_first(&place)?.or(after),
            place,
            state: PostState::Pending,
            event: None,
            draft: Some(draft),
            created: self.now,
        })?;
        self.nudge(Nudge::Outbox);
        Ok(id)
    }

    /// The post without whose event this place does not exist.
    fn needed_first(&self, place: &Place) -> Result<Option<PostId>> {
        match place {
            Place::Edit(original) => Ok(Some(original.clone())),
            Place::Thread(key) => {
                let thread = self.thread(key)?;
                Ok(if thread.root.is_none() { thread.root_post } else { None })
            }
            Place::Root(_) | Place::Room(_) => Ok(None),
        }
    }
}
