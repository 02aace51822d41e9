//! A landing that a person asks for, with `!land` or through a host program. It is stored before
//! git reads the worktree, so it can still be refused after that.

use serde_json::json;
use taskloom_context_mcp::actions::check_commit_message;
use taskloom_transports::{EventId, UserId};

use crate::{
    Error, Result,
    apply::{
        budgets,
        guard::{Guarded, refuse},
        landings::start,
        presence, receipts,
        tx::Tx,
    },
    model::*,
    render::landing::{notice, refusal},
};

/// What a person asks for.
pub struct Wish<'a> {
    pub id: LandingId,
    pub person: Option<UserId>,
    /// A title, and perhaps a body in further lines.
    pub message: &'a str,
    /// Its place among routed events.
    pub order: i64,
}

/// The key of the receipt that says why a landing was refused once its worktree was read.
pub fn refusal_key(id: &LandingId) -> String {
    format!("refused {id}")
}

pub fn ask(tx: &mut Tx<'_>, author: &ActorKey, wish: Wish<'_>) -> Guarded<()> {
    let mut landing = start::propose(tx, author, wish.id)?;
    for Actor { key, state } in tx.db.actors_in(&author.thread)? {
        if state.turn.is_some() || state.ready.is_some() {
            return refuse(refusal::turn_runs(&key.agent));
        }
    }
    let (title, body) = wish.message.trim().split_once('\n').unwrap_or((wish.message, ""));
    landing.title = title.trim().to_owned();
    landing.body = body.trim().to_owned();
    if landing.title.is_empty() {
        landing.title = first_line(tx, &tx.thread(&author.thread)?)?;
    }
    if let Err(error) = check_commit_message(&landing.title, &landing.body) {
        return refuse(refusal::bad_message(&error.message));
    }
    landing.starter = Starter::Outside(wish.person);
    landing.asked_at = wish.order;
    landing.heard = wish.order;
    Ok(start::open(tx, &landing)?)
}

/// The same from a host program, for the current agent of the thread at `root`.
pub fn ask_from_outside(
    tx: &mut Tx<'_>,
    id: LandingId,
    (room, root): (&str, &EventId),
    message: &str,
) -> Result<()> {
    let room = tx.db.room_named(room.trim())?;
    let thread = match room {
        Some(room) => tx.db.thread_at(&room.id, root)?,
        None => None,
    };
    let thread = thread.ok_or_else(|| refusal::no_such_thread(root))?;
    let agent =
        presence::current_agent(tx, &thread)?.ok_or_else(|| refusal::no_such_thread(root))?;
    let wish = Wish { id, person: None, message, order: tx.next_order()? };
    let author = ActorKey::new(&thread.key, &agent);
    // As a person's word does, it lifts a stop and gives the request a new budget.
    tx.change_thread(&thread.key, |thread| thread.stopped = false)?;
    tx.change_actor(&author, |actor| actor.barred = false)?;
    budgets::renew_tasks(tx, &thread)?;
    ask(tx, &author, wish).map_err(|halt| halt.into_error())
}

/// git has read the worktree.
pub fn frozen(tx: &mut Tx<'_>, id: &LandingId, frozen: Result<Frozen>) -> Result<()> {
    let Some(landing) = tx.db.find::<Landing>(id)? else { return Ok(()) };
    if landing.step != Step::Freezing {
        return Ok(());
    }
    match start::begin(tx, &landing, frozen) {
        Ok(()) => Ok(()),
        Err(halt) => turn_down(tx, &landing, &halt.into_refusal()?),
    }
}

fn turn_down(tx: &mut Tx<'_>, landing: &Landing, why: &Error) -> Result<()> {
    start::discard(tx, landing)?;
    if landing.starter == Starter::Outside(None) {
        let key = receipts::Key { id: refusal_key(&landing.id), digest: String::new() };
        return receipts::keep(tx, key, &json!(why));
    }
    tx.say_as(&landing.author, notice::refused(&landing.id, why))?;
    Ok(())
}

/// Of the thread's request: its task's prompt, or a person's first words.
fn first_line(tx: &Tx<'_>, thread: &Thread) -> Result<String> {
    if let Some(task) = tx.task_of(thread)? {
        return Ok(notice::title_from(&task.brief.prompt));
    }
    Ok(thread.first_line.clone().or_else(|| thread.title.clone()).unwrap_or_default())
}
