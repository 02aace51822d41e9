//! The commands that people type. One agent answers each, and no model sees it.

pub mod catchup;
pub mod land;
pub mod responder;
pub mod retry;
pub mod session;
pub mod status;
pub mod stop;
pub mod usage;

use crate::{
    Result,
    apply::{
        approvals::answers,
        routing::placement::Placement,
        tx::{Nudge, Tx},
    },
    decide::{command::Command, route::Recipient},
    model::{Decision, Denial, Draft},
    render::{clip, command, notice},
};

/// More than a Matrix event holds.
const MAX_WORDS_BYTES: usize = 64 << 10;

pub fn run(
    tx: &mut Tx<'_>,
    at: &Placement<'_>,
    command: Command,
    recipients: &[Recipient],
) -> Result<()> {
    let responder = responder::of(tx, at)?;
    let responder = responder.as_deref();
    match command {
        // An approver need not be a user.
        Command::Approve { always } => {
            let decision = if always { Decision::ApprovedAlways } else { Decision::Approved };
            answers::by_command(tx, at, decision, responder)
        }
        Command::Deny(words) => {
            let denial = Denial::Person(clip(&words, MAX_WORDS_BYTES));
            answers::by_command(tx, at, Decision::Denied(denial), responder)
        }
        _ if !tx.config.is_user(&at.event.sender) => Ok(()),

        // Every daemon in the room carries these out, whichever one answers.
        Command::Stop => stop::by_command(tx, at, responder),
        Command::Slash(line) => session::slash(tx, at, recipients, &line),
        Command::Me(settings) => {
            let reply = catchup::me(tx, at, &settings)?;
            at.reply_if(tx, responder, reply)
        }

        Command::Mistyped(..) if recipients.is_empty() => Ok(()),
        _ if at.is_too_old(tx) => Ok(()),
        command => {
            if let Some(agent) = responder
                && tx.config.may_use(&at.event.sender, agent)
                && let Some(reply) = run_as(tx, at, command, agent)?
            {
                at.reply(tx, agent, reply)?;
            }
            Ok(())
        }
    }
}

/// A command that is for the responder alone. Returns its reply, if it has one.
fn run_as(
    tx: &mut Tx<'_>,
    at: &Placement<'_>,
    command: Command,
    agent: &str,
) -> Result<Option<Draft>> {
    let reply = match (command, at.actor(tx, agent)?) {
        (Command::Help, actor) => session::help(tx, agent, actor),
        (Command::Status, _) => status::of(tx, at)?,
        (Command::Usage, _) => usage::of(tx, at)?,
        (Command::Mistyped(typed, nearest), _) => notice::mistyped(&typed, nearest),
        (Command::Catchup(since), _) => return catchup::on_request(tx, at, agent, &since),
        (Command::Brief(time), _) => catchup::brief(tx, at, agent, &time)?,

        (Command::Land(words), actor) => return land::run(tx, at, actor, &words),
        (_, None) => command::no_thread(),
        (Command::Retry, Some(actor)) => return retry::run(tx, at, &actor.key.thread),
        (Command::Diff, Some(actor)) => return session::diff(tx, &actor.key),
        (Command::Log, Some(actor)) => {
            tx.nudge(Nudge::PostLog(actor.key));
            return Ok(None);
        }
        (Command::Set(words), Some(actor)) => session::set(tx, at, actor, &words)?,
        (Command::New, Some(actor)) => session::new(tx, &actor.key)?,
        (Command::Model(name), Some(actor)) => session::model(tx, actor, &name)?,
        (Command::Mode(name), Some(actor)) => session::mode(tx, at, actor, &name)?,

        // `run` has carried these out.
        (Command::Approve { .. } | Command::Deny(_) | Command::Stop, _) => return Ok(None),
        (Command::Slash(_) | Command::Me(_), _) => return Ok(None),
    };
    Ok(Some(reply))
}
