//! Every durable change: load what an [`Input`] touches, decide, write.
//!
//! An input runs in one savepoint, so it happens whole or not at all, and an `Err` undoes it. Time
//! and new ids come with its [`Environment`]. What the rest of the daemon must hear of leaves as
//! [`Nudge`]s, after the commit; a nudge is only a hint, and the rows are the work.
//!
//! Features are free functions over [`Tx`], so a file's imports show all that it can set going.
//! Those imports form no cycle. A rule that needs no rows is in `decide`, and a sentence for a
//! person or a model in `render`.

mod approvals;
mod awaited;
mod budgets;
mod capacity;
mod catchup;
mod causes;
mod commands;
mod crossing;
mod derive;
mod guard;
mod identities;
mod input;
mod landings;
mod lifecycle;
mod news;
mod occupied;
mod outbox;
mod presence;
mod receipts;
mod reply;
mod reviews;
mod routing;
mod schedules;
mod sleep;
mod spending;
mod stop;
mod tasks;
mod terminal;
#[cfg(test)]
pub mod testkit;
#[cfg(test)]
mod tests;
mod timers;
mod tools;
mod turns;
mod tx;

use self::{
    approvals::{asking, hosts},
    capacity::requests,
    landings::{by_person, findings},
    routing::{backlog, sync},
    terminal::{own_thread, seat},
    turns::{begin, end, progress, steer},
    tx::Tx,
};
pub use self::{
    approvals::{asking::Asked, hosts::standing as host_standing},
    capacity::requests::HEARTBEAT_GRACE,
    input::Input,
    landings::by_person::refusal_key,
    reply::{FromReply, Reply},
    routing::sync::Synced,
    schedules::timer as schedule_timer,
    tasks::{
        assign::{Assigned, Assignment},
        snapshot::CallersFiles,
    },
    terminal::seat::TIME_TO_RETURN,
    tools::{ToolCall, caller::ToolCaller, send_message::Outgoing},
    turns::{
        begin::{NewSession, TurnPlan, WarmProcess},
        end::Report,
        steer::Steered,
    },
    tx::{Environment, Nudge},
};
use crate::{Result, render::progress::WAITING, store::Db};

/// Applies one input.
pub fn run<'a>(
    db: Db<'a>,
    environment: &'a Environment<'a>,
    input: Input,
) -> Result<(Reply, Vec<Nudge>)> {
    let mut tx = Tx::new(db, environment, causes::of_input(db, &input)?);
    let reply = dispatch(&mut tx, input)?;
    derive::all(&mut tx)?;
    Ok((reply, tx.into_nudges()))
}

fn dispatch(tx: &mut Tx<'_>, input: Input) -> Result<Reply> {
    let reply = match input {
        Input::Synced { agent, user, batch } => sync::batch(tx, &agent, &user, batch)?.into(),
        Input::Decrypted { agent, incoming } => backlog::take(tx, &agent, *incoming, true)?.into(),
        Input::NothingToRoute(event) => backlog::forget(tx, &event)?.into(),
        Input::Joining { room, names, direct } => sync::joining(tx, &room, names, direct)?.into(),
        Input::AccountOnline => lifecycle::serve_queues(tx)?.into(),
        Input::IdentitySeen { user, identity } => identities::seen(tx, &user, &identity)?.into(),

        Input::Posted { post, room, event } => outbox::posted(tx, &post, &room, &event)?.into(),
        Input::Undeliverable { post, error } => outbox::undeliverable(tx, &post, &error)?.into(),
        Input::DropPost(post) => tx.drop_post(&post)?.into(),
        Input::Stranded(post) => outbox::stranded(tx, &post)?.into(),
        Input::MadeDirect { room, agent, person, encrypted } => {
            sync::made_direct(tx, &room, &agent, person, encrypted)?.into()
        }

        Input::BeginTurn { actor, warm } => {
            begin::turn(tx, &actor, warm.as_ref())?.map(Box::new).into()
        }
        Input::SessionReady { actor, run, session } => {
            begin::session_ready(tx, &actor, &run, *session)?.into()
        }
        Input::Steer { actor, run } => steer::steer(tx, &actor, &run)?.into(),
        Input::Unsteer { actor, rows } => steer::unsteer(tx, &actor, &rows)?.into(),
        Input::ShowProgress { actor, run, activity } => {
            progress::show(tx, &actor, &run, &activity)?.into()
        }
        Input::KeepSteps { actor, run, steps } => {
            progress::keep_steps(tx, &actor, &run, steps)?.into()
        }
        Input::KeepPlan { actor, spawn, plan } => {
            progress::keep_plan(tx, &actor, spawn, plan)?.into()
        }
        Input::Cost { actor, spawn, tab } => {
            spending::counting::tab(tx, &actor, spawn, tab)?.into()
        }
        Input::ShowWaiting(actor) => progress::show_waiting(tx, &actor, WAITING)?.into(),
        Input::AskPermission { actor, run, request, steps } => {
            progress::keep_steps(tx, &actor, &run, steps)?;
            asking::permission(tx, &actor, &run, &request)?.into()
        }
        Input::Elicit { actor, run, question, options } => {
            asking::elicitation(tx, &actor, &run, &question, options)?.into()
        }
        Input::AskHost { actor, host } => hosts::ask(tx, &actor, host)?.into(),
        Input::HostRefused { actor, host, why } => hosts::refused(tx, &actor, &host, why)?.into(),
        Input::Say { actor, draft } => {
            tx.say_as(&actor, *draft)?;
            Reply::Done
        }
        Input::EndTurn { actor, run, report } => {
            end::attempt(tx, &actor, &run, *report)?;
            derive::all_then_is_ready(tx, &actor)?.into()
        }
        Input::ActorLost(actor) => end::actor_lost(tx, &actor)?.into(),

        Input::SessionOpened { agent, session } => seat::opened(tx, &agent, session)?.into(),
        Input::SessionLeft { agent, session } => seat::left(tx, &agent, session)?.into(),
        Input::OwnThread { agent, session, room } => {
            own_thread::open(tx, &agent, session, room)?.into()
        }
        Input::ReadTurn { turn, session, given } => seat::read(tx, turn, *session, &given)?.into(),
        Input::MoveOn { agent, session } => seat::move_on(tx, &agent, session)?.into(),
        Input::EndReadTurn { agent, session, turn, text } => {
            seat::end_turn(tx, (&agent, session), &turn, text)?.into()
        }

        Input::ToolCall { caller, call } => tools::call(tx, &caller, call)?.into(),
        Input::SentBefore { caller, call } => tools::sent_before(tx, &caller, &call)?.into(),

        Input::LandedBefore { caller, call } => tools::landed_before(tx, &caller, &call)?.into(),

        Input::Frozen { landing, frozen } => by_person::frozen(tx, &landing, frozen)?.into(),
        Input::Found { landing, attempt, finding } => {
            findings::take(tx, &landing, attempt, finding)?.into()
        }

        Input::PullRead { review, deliveries, reading } => {
            reviews::rounds::read(tx, &review, deliveries, *reading)?.into()
        }
        Input::RoundReported { review, task, refusal } => {
            reviews::progress::reported(tx, &review, &task, refusal)?.into()
        }
        Input::ReviewTried { review, blocker } => {
            reviews::progress::tried(tx, &review, blocker)?.into()
        }

        Input::Delivered { hook, number, digest } => {
            reviews::progress::delivered(tx, &hook, number, &digest)?.into()
        }
        Input::Assign(assignment) => tasks::assign::assign(tx, &assignment)?.into(),
        Input::StopTask(task) => stop::task(tx, &task)?.into(),
        Input::Land { landing, room, root, message } => {
            by_person::ask_from_outside(tx, landing, (&room, &root), &message)?.into()
        }
        Input::CancelLanding(landing) => stop::landing(tx, &landing)?.into(),
        Input::HoldClaim(claim) => requests::hold(tx, claim)?.into(),
        Input::BookClaim { resource, reason, minutes, start } => {
            requests::book(tx, &resource, &reason, minutes, start)?.into()
        }
        Input::PlanClaim { resource, minutes } => requests::plan(tx, &resource, minutes)?.into(),
        Input::ReleaseClaim(claim) => requests::release(tx, None, &claim)?.into(),
        Input::Trust { user, identity } => identities::pin(tx, &user, &identity)?.into(),

        Input::Started => lifecycle::started(tx)?.into(),
        Input::Configured => lifecycle::configured(tx)?.into(),
        Input::Draining => lifecycle::draining(tx)?.into(),
        Input::Slept(since) => sleep::slept(tx, since)?.into(),
        Input::TimerDue(due) => timers::fire(tx, &due)?.into(),
        Input::Probe => lifecycle::probe(tx)?.into(),
    };
    Ok(reply)
}
