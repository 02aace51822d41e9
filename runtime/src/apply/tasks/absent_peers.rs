//! Ends the task of a peer that can no longer answer: it has left the room, or the config.

use taskloom_transports::RoomId;

use crate::{
    Result,
    apply::{tasks::end, tx::Tx},
    model::*,
    render::summary,
};

/// A room's members are known before its events are read, and those may hold the peer's result. So
/// this only sets a timer, which waits for them.
pub fn look_for(tx: &mut Tx<'_>, room: &RoomId) -> Result<()> {
    for peer in tx.config.peers.keys() {
        for task in tx.db.open_tasks_for(Some(peer))? {
            if task.room == *room {
                plan_end(tx, &task)?;
            }
        }
    }
    Ok(())
}

pub fn look_everywhere(tx: &mut Tx<'_>) -> Result<()> {
    for task in tx.db.open_tasks()? {
        plan_end(tx, &task)?;
    }
    Ok(())
}

fn plan_end(tx: &mut Tx<'_>, task: &Task) -> Result<()> {
    let due = Due::PeerLeft(task.id.clone());
    if !is_abandoned(tx, task)? || tx.db.find::<Timer>(&due)?.is_some() {
        return Ok(());
    }
    tx.set_timer(due, tx.now, Some(&task.room))
}

/// Does nothing if the peer has answered, or is back.
pub fn end_task(tx: &mut Tx<'_>, id: &TaskId) -> Result<()> {
    let Some(task) = tx.db.find::<Task>(id)? else { return Ok(()) };
    if !is_abandoned(tx, &task)? {
        return Ok(());
    }
    end::task(tx, id, summary::peer_left(task.assignee.name()))
}

fn is_abandoned(tx: &Tx<'_>, task: &Task) -> Result<bool> {
    let Assignee::Peer(peer) = &task.assignee else { return Ok(false) };
    let Some(user) = tx.config.user_of(peer) else { return Ok(true) };
    Ok(!tx.db.has_joined(&task.room, &user)?)
}
