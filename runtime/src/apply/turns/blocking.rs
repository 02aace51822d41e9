//! Holds an actor back for a while: behind a blocker, or after a crash.

use std::time::Duration;

use crate::{
    Error, Result,
    apply::tx::Tx,
    model::*,
    render::{journal, notice},
};

/// With no `error`, it is the pause after a crash. The thread hears of each blocker once.
pub fn block(tx: &mut Tx<'_>, key: &ActorKey, error: Option<Error>, pause: Duration) -> Result<()> {
    let actor = tx.actor(key)?;
    let thread = tx.thread(&key.thread)?;
    let told = actor.state.blocker().map(|blocker| blocker.code);
    if let Some(error) = &error
        && told != Some(error.code)
    {
        tx.say(&key.agent, &thread, notice::blocked(error))?;
        tx.journal(Some(&thread.room), journal::blocked(&key.agent, error.code))?;
    }
    block_untold(tx, key, error, pause)
}

/// The same, where the thread has heard enough.
pub fn block_untold(
    tx: &mut Tx<'_>,
    key: &ActorKey,
    error: Option<Error>,
    pause: Duration,
) -> Result<()> {
    tx.change_actor(key, |actor| {
        let tries = actor.blocked.as_ref().map_or(0, |blocked| blocked.tries);
        actor.blocked = Some(Blocked { error, tries: tries + 1, waiting: true });
    })?;
    let room = tx.thread(&key.thread)?.room;
    tx.set_timer(Due::Retry(key.clone()), tx.now + pause, Some(&room))
}

/// The actor may try again. Its blocker stays known until a turn gets past it.
pub fn unblock(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    tx.clear_timer(&Due::Retry(key.clone()))?;
    tx.change_actor(key, |actor| {
        if let Some(blocked) = &mut actor.blocked {
            blocked.waiting = false;
        }
    })
}
