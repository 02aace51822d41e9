//! Which terminal session has each agent. There are few, so they share one setting.

use serde_json::Value;
use taskloom_context_mcp::SpawnId;

use super::Db;
use crate::{
    Result,
    config::Config,
    model::{Actor, Presence, ReadTurn, Seat, Seats, Thread},
};

const KEY: &str = "seats";

impl Db<'_> {
    pub fn seats(self) -> Result<Seats> {
        Ok(self.stored(KEY)?.unwrap_or_default())
    }

    pub fn seat(self, agent: &str) -> Result<Option<Seat>> {
        Ok(self.seats()?.remove(agent))
    }

    /// The seat, if this very session has it, and is connected.
    pub fn seat_of(self, agent: &str, session: SpawnId) -> Result<Option<Seat>> {
        Ok(self.seat(agent)?.filter(|it| it.session == session && it.presence == Presence::Here))
    }

    pub fn put_seat(self, agent: &str, seat: Seat) -> Result<()> {
        let mut seats = self.seats()?;
        seats.insert(agent.to_owned(), seat);
        self.store(KEY, &seats)
    }

    /// What `next_turn` has given for the turn that this agent's session has read.
    pub fn given(self, agent: &str) -> Result<Option<Value>> {
        self.stored(&format!("given {agent}"))
    }

    pub fn put_given(self, agent: &str, given: &Value) -> Result<()> {
        self.store(&format!("given {agent}"), given)
    }

    pub fn has_stopped_thread(self, seat: &Seat) -> Result<bool> {
        let Some(key) = &seat.own_thread else { return Ok(false) };
        Ok(self.find::<Thread>(key)?.is_some_and(|thread| thread.stopped))
    }

    /// Whether this is a terminal agent with no session.
    pub fn is_away(self, config: &Config, agent: &str) -> Result<bool> {
        if !config.is_terminal(agent) {
            return Ok(false);
        }
        Ok(self.seat(agent)?.is_none_or(|seat| seat.presence == Presence::Gone))
    }

    /// Whether nothing has stopped or interrupted it.
    pub fn still_runs(self, turn: &ReadTurn) -> Result<bool> {
        Ok(self.find::<Actor>(&turn.actor)?.is_some_and(|it| it.state.run() == Some(&turn.run)))
    }
}
