//! Whether an event is protected well enough to command an agent.

use taskloom_transports::{Event, Protection};

use crate::{config::Config, model::Room};

pub enum Lack {
    Encryption,
    Signature,
    /// Its device is signed, but not by the identity that is pinned for its sender.
    Identity,
}

pub fn lack(config: &Config, room: &Room, event: &Event, pinned: Option<&str>) -> Option<Lack> {
    let has_changed = pinned.is_some() && pinned != event.identity.as_deref();
    match event.protection {
        Protection::Clear if room.encrypted => Some(Lack::Encryption),
        Protection::Encrypted if needs_signature(config, room) => Some(Lack::Signature),
        Protection::Signed if needs_signature(config, room) && has_changed => Some(Lack::Identity),
        _ => None,
    }
}

pub fn needs_signature(config: &Config, room: &Room) -> bool {
    room.encrypted && config.access.as_ref().is_some_and(|access| access.signed_devices)
}
