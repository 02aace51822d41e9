//! Whether a message or a task may go from a thread's room to another.

use std::collections::HashSet;

use taskloom_transports::RoomId;

use crate::{
    apply::{
        guard::{Guarded, Halt},
        tx::Tx,
    },
    decide::address::Crossing,
    model::{Caller, Thread},
};

/// `returns` is for a task, whose result comes back.
pub fn check(tx: &Tx<'_>, from: &Thread, to: &RoomId, returns: bool) -> Guarded<()> {
    if from.room == *to {
        return Ok(());
    }
    let joined = tx.db.members(to)?.into_iter().filter(|member| member.joined);
    let there: HashSet<_> = joined.map(|member| member.id).collect();
    let mut people_here = tx.db.members(&from.room)?;
    people_here.retain(|member| tx.config.name_of(&member.id).is_none());
    let everybody_is_there = people_here.iter().all(|person| there.contains(&person.id));

    // A peer only says who its requester is, and a hook has none. Neither opens a room to more
    // people.
    let first_task = tx.task_of(&tx.thread(&from.request)?)?;
    let is_for_peer = first_task.is_some_and(|task| matches!(task.caller, Caller::Peer(_)));
    let is_vouched_for = !is_for_peer && from.people().next().is_some();
    let its_people_are_there = from.people().all(|person| there.contains(person));

    let crossing = Crossing {
        from_encrypted: tx.room(&from.room)?.encrypted,
        to_encrypted: tx.room(to)?.encrypted,
        requester_is_there: its_people_are_there && (is_vouched_for || everybody_is_there),
        everybody_is_there,
    };
    crossing.check(returns).map_err(Halt::Refusal)
}
