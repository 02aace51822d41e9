//! A lookup of spawns by their ACP sessions, kept for programs that use it. The runtime has no
//! need of it, since a call's identity comes from its socket.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use crate::{Binding, SpawnId};

struct Spawn {
    binding: Arc<Binding>,
    session: Option<String>,
}

/// The bindings of the sockets that were bound with it. Clones share them. All that it can do is
/// deprecated.
#[doc(hidden)]
#[derive(Clone, Default)]
pub struct Registry(Arc<Mutex<HashMap<SpawnId, Spawn>>>);

impl Registry {
    pub(crate) fn insert(&self, binding: Arc<Binding>) {
        self.0.lock().insert(binding.spawn, Spawn { binding, session: None });
    }

    pub(crate) fn remove(&self, spawn: SpawnId) {
        self.0.lock().remove(&spawn);
    }

    /// Notes the ACP session that a spawn serves.
    #[deprecated(note = "a tool learns who is calling from `Call::binding`")]
    pub fn bind_session(&self, spawn: SpawnId, session: &str) {
        if let Some(spawn) = self.0.lock().get_mut(&spawn) {
            spawn.session = Some(session.to_owned());
        }
    }

    /// The spawn of `agent` that serves `session`. Agents choose their own session ids, so two can
    /// have the same one.
    #[deprecated(note = "a tool learns who is calling from `Call::binding`")]
    pub fn by_session(&self, agent: &str, session: &str) -> Option<Arc<Binding>> {
        let spawns = self.0.lock();
        let found = spawns
            .values()
            .find(|it| it.binding.agent == agent && it.session.as_deref() == Some(session));
        found.map(|spawn| spawn.binding.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Role;

    #[test]
    #[expect(deprecated, reason = "it must work for as long as it is there")]
    fn a_lookup_by_session_never_crosses_agents() {
        let registry = Registry::default();
        let [lead, reviewer] = ["lead", "reviewer"].map(|agent| {
            let binding = Arc::new(Binding::new(agent, "thread", "!room".into(), Role::default()));
            registry.insert(binding.clone());
            registry.bind_session(binding.spawn, "session-1");
            binding.spawn
        });
        assert_eq!(registry.by_session("reviewer", "session-1").unwrap().spawn, reviewer);
        registry.remove(lead);
        assert!(registry.by_session("lead", "session-1").is_none());
    }
}
