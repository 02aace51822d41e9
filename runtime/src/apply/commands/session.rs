//! The commands about an agent's session in a thread: `!help`, `!new`, `!model`, `!mode`, `!diff`,
//! and the agent's own.

use crate::{
    Result,
    apply::{
        routing::{message, placement::Placement},
        tx::{Nudge, Tx},
    },
    config::Preset,
    decide::{
        command::{is_barred, is_internal},
        route::Recipient,
    },
    model::*,
    render::{command, notice},
};

pub fn help(tx: &Tx<'_>, agent: &str, actor: Option<Actor>) -> Draft {
    let mut own = actor.map(|actor| actor.state.offers.commands).unwrap_or_default();
    own.retain(|name| !is_internal(preset_behind(tx, agent), name));
    notice::help(&own)
}

pub fn new(tx: &mut Tx<'_>, key: &ActorKey) -> Result<Draft> {
    tx.change_actor(key, |actor| actor.replace_session(None, Memory::Cleared))?;
    tx.change_thread(&key.thread, Thread::end_direct_request)?;
    Ok(command::new_session(&key.agent))
}

pub fn model(tx: &mut Tx<'_>, actor: Actor, name: &str) -> Result<Draft> {
    let Actor { key, state } = actor;
    let Some(id) = state.offers.models.find(unquoted(name)) else {
        return Ok(list("model", &key, &state.offers.models, state.model.as_deref()));
    };
    tx.change_actor(&key, |actor| actor.model = Some(id.to_owned()))?;
    Ok(command::chosen("model", &key.agent, id))
}

/// A mode can turn approvals off, so it is for approvers.
pub fn mode(tx: &mut Tx<'_>, at: &Placement<'_>, actor: Actor, name: &str) -> Result<Draft> {
    let Actor { key, state } = actor;
    if !tx.config.may_approve(&at.event.sender, &key.agent) {
        return Ok(command::mode_needs_approver());
    }
    let Some(id) = state.offers.modes.find(unquoted(name)) else {
        return Ok(list("mode", &key, &state.offers.modes, state.mode.as_deref()));
    };
    tx.change_actor(&key, |actor| actor.mode = Some(id.to_owned()))?;
    Ok(command::chosen("mode", &key.agent, id))
}

/// The actor's own worktree, or else another of its thread. The supervisor posts the diff.
pub fn diff(tx: &mut Tx<'_>, key: &ActorKey) -> Result<Option<Draft>> {
    let mut actors = tx.db.actors_in(&key.thread)?;
    actors.retain(|actor| actor.state.worktree.is_some());
    let Some(actor) = actors.into_iter().max_by_key(|actor| actor.key == *key) else {
        return Ok(Some(command::no_worktree()));
    };
    tx.nudge(Nudge::Diff(actor.key));
    Ok(None)
}

/// `line` is one of the agent's own commands, with its slash.
pub fn slash(
    tx: &mut Tx<'_>,
    at: &Placement<'_>,
    recipients: &[Recipient],
    line: &str,
) -> Result<()> {
    let Some(recipient) = recipients.iter().find(|it| matches!(it, Recipient::Here(_))) else {
        return Ok(());
    };
    let agent = recipient.agent();
    let name = line.trim_start_matches('/').split_whitespace().next().unwrap_or_default();
    if is_barred(preset_behind(tx, agent), name) {
        return at.reply(tx, agent, notice::barred_command(name));
    }
    // Until an agent has run here, nobody knows what it offers.
    if let Some(Actor { state, .. }) = at.actor(tx, agent)?
        && state.session.is_some()
        && state.offers.commands.iter().all(|offered| offered != name)
    {
        return at.reply(tx, agent, command::not_offered(agent, name));
    }
    message::deliver(tx, at, std::slice::from_ref(recipient), Some(line))
}

/// People copy a name from the list, where it stands in code.
fn unquoted(name: &str) -> &str {
    name.trim_matches('`')
}

fn list(what: &str, key: &ActorKey, offered: &Choices, chosen: Option<&str>) -> Draft {
    notice::choices(what, &key.agent, offered, chosen.or(offered.current.as_deref()))
}

fn preset_behind(tx: &Tx<'_>, agent: &str) -> Option<Preset> {
    tx.config.agents.get(agent).and_then(Preset::behind)
}
