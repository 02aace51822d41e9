//! Whether an event is protected well enough to command an agent.

use taskloom_transports::{Event, Protection};

use crate::{config::Config, model::Room};

pub enum Lack {
    Encryption,
    Signature,
}

pub fn lack(config: &Config, room: &Room, event: &Event) -> Option<Lack> {
    match event.protection {
        Protection::Clear if room.encrypted => Some(Lack::Encryption),
        Protection::Encrypted if needs_signature(config, room) => Some(Lack::Signature),
        _ => None,
    }
}

pub fn needs_signature(config: &Config, room: &Room) -> bool {
    room.encrypted && config.access.as_ref().is_some_and(|access| access.signed_devices)
}
