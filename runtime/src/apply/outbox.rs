//! Takes the outbox's reports on its posts.

use taskloom_transports::{EventId, RoomId};

use crate::{
    Error, Result,
    apply::{tasks::end, tx::Tx},
    model::*,
    render::{journal, landing, notice, refusal},
};

/// A post has become an event, in `room`. The outbox and the timeline both report that, in either
/// order.
pub fn posted(tx: &mut Tx<'_>, id: &PostId, room: &RoomId, event: &EventId) -> Result<()> {
    let Some(mut post) = tx.db.find::<Post>(id)? else { return Ok(()) };
    if post.event.is_some() {
        return Ok(());
    }
    match &post.place {
        Place::Edit(_) => return tx.remove(&post),
        Place::Root(key) => tx.change_thread(key, |thread| thread.root = Some(event.clone()))?,
        Place::Thread(_) | Place::Room(_) => {}
    }
    post.state = PostState::Sent;
    post.event = Some(event.clone());
    post.room = room.clone();
    post.draft = None;
    tx.put(&post)
}

/// The server will never take a post. The thread hears of that, and what stood behind it goes on.
pub fn undeliverable(tx: &mut Tx<'_>, id: &PostId, error: &Error) -> Result<()> {
    let Some(mut post) = tx.db.find::<Post>(id)? else { return Ok(()) };
    if post.state != PostState::Pending {
        return Ok(());
    }
    // The draft stays, so that its text can still be read from the store.
    post.state = PostState::Failed(error.clone());
    tx.put(&post)?;
    let fact = journal::post_failed(&post, error);
    let summary = fact.summary.clone();
    tx.journal(Some(&post.room), fact)?;

    let Some(Draft { mark, .. }) = post.draft else { return Ok(()) };
    // Nobody can approve a landing whose card or diff they can't see.
    if let Some(id) = &mark.landing_id
        && matches!(mark.kind, Kind::Approval | Kind::Message)
        && !post.quiet
    {
        tx.call_off(id, landing::refusal::not_shown(error))?;
    }
    if let Some(task) = task_for_peer(tx, &mark)? {
        end::unannounced(tx, &task.id, Outcome::failed(Reason::NotAccepted, summary))?;
    }
    let is_gone = !tx.config.agents.contains_key(&post.agent);
    if is_gone || post.quiet || mark.code.as_deref() == Some(notice::UNDELIVERABLE) {
        return Ok(());
    }
    tx.post(&post.agent, &post.room, post.place.below(), notice::undeliverable(error), None)?;
    Ok(())
}

/// A post's agent has left the config, so another in its room sends it. Nobody else can edit.
pub fn stranded(tx: &mut Tx<'_>, id: &PostId) -> Result<()> {
    let Some(mut post) = tx.db.find::<Post>(id)? else { return Ok(()) };
    if tx.config.agents.contains_key(&post.agent) || post.state != PostState::Pending {
        return Ok(());
    }
    if post.quiet {
        return tx.drop_post(id);
    }
    let in_room = tx.room(&post.room)?.agents.into_iter();
    let configured = in_room.filter(|agent| tx.config.agents.contains_key(agent));
    let Some(sender) = configured.min_by_key(|agent| tx.unavailable.contains_key(agent)) else {
        return undeliverable(tx, id, &refusal::nobody_to_send(&post.agent));
    };
    let author = std::mem::replace(&mut post.agent, sender);
    if post.author.is_none()
        && let Some(draft) = &mut post.draft
    {
        draft.text.push_str(&notice::on_behalf_of(&author));
        post.author = Some(author);
    }
    tx.put(&post)
}

/// The task that a peer would have got with this post.
fn task_for_peer(tx: &Tx<'_>, mark: &Mark) -> Result<Option<Task>> {
    let Some(id) = &mark.task_id else { return Ok(None) };
    if mark.kind != Kind::Task || mark.part.is_some() {
        return Ok(None);
    }
    let task: Task = tx.db.get(id)?;
    Ok(matches!(task.assignee, Assignee::Peer(_)).then_some(task))
}
