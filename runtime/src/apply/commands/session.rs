//! The commands about an agent's session in a thread: `!help`, `!new`, `!model`, `!mode`, `!set`,
//! `!diff`, and the agent's own.

use crate::{
    Result,
    apply::{
        routing::{message, placement::Placement},
        tx::{Nudge, Tx},
    },
    config::{Agent, Preset},
    decide::{
        command::{is_barred, is_internal},
        route::Recipient,
        settings::name_and_value,
    },
    model::*,
    render::{command, notice},
};

pub fn help(tx: &Tx<'_>, agent: &str, actor: Option<Actor>) -> Draft {
    let known = preset_behind(tx, agent, actor.as_ref());
    let mut own = actor.map(|actor| actor.state.offers.commands).unwrap_or_default();
    own.retain(|name| !is_internal(known, name));
    notice::help(&own)
}

pub fn new(tx: &mut Tx<'_>, key: &ActorKey) -> Result<Draft> {
    tx.change_actor(key, |actor| {
        actor.replace_program(0);
        actor.replace_session(None, Memory::Cleared);
        if let Some(turn) = &mut actor.turn {
            turn.moves = 0;
            turn.without_model = None;
        }
    })?;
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

pub fn set(tx: &mut Tx<'_>, at: &Placement<'_>, actor: Actor, words: &str) -> Result<Draft> {
    let (name, value) = name_and_value(words);
    if name.eq_ignore_ascii_case("model") {
        return model(tx, actor, value);
    }
    if name.eq_ignore_ascii_case("mode") {
        return mode(tx, at, actor, value);
    }
    let Actor { key, state } = actor;
    let option = state.offers.option(name);
    if option.is_some_and(|it| it.is_mode) && !tx.config.may_approve(&at.event.sender, &key.agent) {
        return Ok(command::mode_needs_approver());
    }
    if let Some(option) = option
        && let Some(value) = option.value(value)
    {
        tx.change_actor(&key, |actor| actor.options.insert(option.id.clone(), value.to_owned()))?;
        return Ok(command::option_set(&key.agent, &option.id, value));
    }
    let mut chosen = state.options;
    chosen.extend(state.model.map(|model| ("model".to_owned(), model)));
    chosen.extend(state.mode.map(|mode| ("mode".to_owned(), mode)));
    let list = command::options(&key.agent, &state.offers, &chosen);
    Ok(if words.is_empty() { list } else { command::no_such_option(words, list) })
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
    // A turn can move to any of them.
    let mut programs = tx.config.agents.get(agent).into_iter().flat_map(Agent::programs);
    if programs.any(|program| is_barred(Preset::behind(&program), name)) {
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

fn preset_behind(tx: &Tx<'_>, agent: &str, actor: Option<&Actor>) -> Option<Preset> {
    let program = actor.map_or(0, |actor| actor.state.program);
    Preset::behind(&tx.config.agents.get(agent)?.in_program(program))
}
