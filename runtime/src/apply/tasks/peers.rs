//! Tasks, results and cancellations from the agents of other daemons. All of it is untrusted: a
//! task counts only from a configured peer, a result only from that task's assignee, and a
//! cancellation only from its caller.

use taskloom_transports::{Event, Message};

use crate::{
    Result,
    apply::{
        presence,
        routing::arrival::Arrival,
        stop::{self, Moment},
        tasks::{deadline, end, open},
        tx::Tx,
    },
    decide::peer::{PeerTask, objection},
    model::*,
    render::{self, summary},
};

/// A peer's message that has a mark.
pub struct FromPeer<'a> {
    pub peer: &'a str,
    pub event: &'a Event,
    pub message: &'a Message,
    pub mark: Mark,
    /// The text of the mark's `text_file`, if that could be read.
    pub from_file: Option<String>,
    pub arrival: Arrival<'a>,
}

impl FromPeer<'_> {
    fn text(&self) -> &str {
        self.from_file.as_ref().or(self.mark.text.as_ref()).unwrap_or(&self.message.text)
    }

    fn has_lost_its_text(&self) -> bool {
        self.mark.text_file.is_some() && self.from_file.is_none()
    }

    fn as_caller(&self) -> Caller {
        Caller::Peer(self.peer.to_owned())
    }
}

pub fn message(tx: &mut Tx<'_>, from: &FromPeer<'_>) -> Result<()> {
    let FromPeer { peer, event, mark, .. } = from;
    tx.db.set(&format!("last seen {peer}"), &Time::from(event.at).0.to_string())?;
    let Some(id) = &mark.task_id else { return Ok(()) };
    match (mark.kind, tx.db.find::<Task>(id)?) {
        (Kind::Task, None) => take_task(tx, id, from),
        (_, Some(task)) if task.room != event.room => Ok(()),
        (Kind::Result, Some(task)) if task.assignee == Assignee::Peer(peer.to_string()) => {
            end::unannounced(tx, id, mark.outcome(Some(from.text().to_owned())))
        }
        (Kind::Cancel, Some(task)) if task.caller == from.as_caller() && task.is_open() => {
            cancel(tx, &task, from)
        }
        _ => Ok(()),
    }
}

fn cancel(tx: &mut Tx<'_>, task: &Task, from: &FromPeer<'_>) -> Result<()> {
    if from.mark.reason == Some(Reason::HumanStopped) {
        stop::tree(tx, &task.thread, Moment::of(from.event, from.arrival.order))?;
        return Ok(());
    }
    end::task(tx, &task.id, Outcome::cancelled(Reason::CallerCancelled))
}

fn take_task(tx: &mut Tx<'_>, id: &TaskId, from: &FromPeer<'_>) -> Result<()> {
    let FromPeer { peer, event, mark, arrival, .. } = from;
    let Some(agent) = own_assignee(tx, from)? else { return Ok(()) };
    let Some(mut thread) = thread_for(tx, from)? else { return Ok(()) };
    thread.task = Some(id.clone());
    thread.depth = mark.depth.unwrap_or(1).max(1);
    thread.touched = tx.now;
    thread.requester = mark.requester.clone();
    thread.stopped |= arrival.order < thread.stopped_at;
    thread.budget =
        Budget { max_tasks: mark.tasks_left(), max_depth: mark.max_depth, ..Budget::default() };
    tx.put(&thread)?;

    let prompt = if from.has_lost_its_text() { None } else { Some(from.text()) };
    let missed_for = arrival.missed_for(event, tx.now);
    let offered = PeerTask { peer, agent: &agent, thread: &thread, prompt, missed_for };
    let objection = objection(tx.config, &offered);

    let worker = ActorKey::new(&thread.key, &agent);
    let mut task = Task::new(id.clone(), &thread, from.as_caller(), Assignee::Agent(agent), tx.now);
    task.time_left = deadline::of_seconds(tx, mark.deadline_seconds);
    if objection.is_none() {
        task.brief = render::task::brief_of(from.text());
    }
    task.brief.needs_verdict = mark.needs_verdict == Some(true);
    open::admit(tx, &task)?;
    match objection {
        Some(objection) => end::task(tx, id, summary::objection(objection)),
        None => tx.deliver(&worker, InboxItem::Task(id.clone())),
    }
}

/// The agent that a task is for, if that is one of this daemon's in the room.
fn own_assignee(tx: &Tx<'_>, from: &FromPeer<'_>) -> Result<Option<String>> {
    let name = from.mark.assignee.as_ref().and_then(|user| tx.config.name_of(user));
    let room = tx.room(&from.event.room)?;
    let here = presence::agents_in(tx, &room, &presence::team_in(tx, &room.id)?);
    Ok(here.into_iter().find(|agent| name == Some(agent)))
}

/// A further round may use the peer's own earlier thread, and ends the round before. It may use no
/// other thread that this daemon knows.
fn thread_for(tx: &mut Tx<'_>, from: &FromPeer<'_>) -> Result<Option<Thread>> {
    let room = &from.event.room;
    let root = from.message.thread.as_ref().unwrap_or(&from.event.id);
    let Some(thread) = tx.db.thread_at(room, root)? else {
        let new = Thread::new(tx.new_id(), room.clone(), ThreadKind::InRoom, tx.now);
        return Ok(Some(Thread { root: Some(root.clone()), ..new }));
    };
    match tx.task_of(&thread)? {
        Some(earlier) if earlier.caller == from.as_caller() || earlier.caller == Caller::Lost => {
            end::task(tx, &earlier.id, Outcome::cancelled(Reason::CallerCancelled))?;
            Ok(Some(thread))
        }
        // It holds nothing but a stop that came before this event was decrypted.
        None if tx.db.actors_in(&thread.key)?.is_empty() => Ok(Some(thread)),
        _ => Ok(None),
    }
}
