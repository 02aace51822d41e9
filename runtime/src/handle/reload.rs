//! Giving a running team a new config.

use std::sync::{Arc, Weak};

use super::{
    Handle,
    shutdown::{DRAIN_FLUSH_TIME, flush, turns_ended},
    start::{Running, check_access, resolve_and_check},
};
use crate::{Code, Error, Result, apply::Input, config::Config, hub::Hub};

impl Handle {
    /// Takes a new config, and interrupts no turn. If it is bad, or changes what only a restart
    /// can, the old one stays.
    pub async fn reload(&self, config: Config) -> Result<()> {
        if self.hub.stopping.is_cancelled() {
            return Err(Error::shutting_down());
        }
        let old = self.config();
        let new = resolve_and_check(config)?;
        check_access(&new, &*self.hub.transport)?;
        check_needs_no_restart(&old, &new)?;

        self.hub.config.send_replace(Arc::new(new));
        let new = self.config();
        for agent in new.agents.keys() {
            self.connect(agent);
        }
        for agent in old.agents.keys() {
            if !new.agents.contains_key(agent) {
                let running = Arc::downgrade(&self.running);
                tokio::spawn(dismiss(self.hub.clone(), running, agent.clone()));
            }
        }
        self.hub.apply(Input::Configured).await?;
        Ok(())
    }
}

fn check_needs_no_restart(old: &Config, new: &Config) -> Result<()> {
    let keeps_users = old
        .agents
        .iter()
        .all(|(name, before)| new.agents.get(name).is_none_or(|after| after.user == before.user));
    let fixed = [
        ("data_dir", old.data_dir == new.data_dir),
        ("run_dir", old.run_dir == new.run_dir),
        ("matrix", old.matrix == new.matrix),
        ("http", old.http == new.http),
        ("user", keeps_users),
    ];
    for (key, is_same) in fixed {
        if !is_same {
            let message = format!("A change of `{key}` needs a restart, so the old config stays.");
            let fix = "Run `taskloom drain`, and start it again.";
            return Err(Error::new(Code::InvalidConfig, message, fix));
        }
    }
    Ok(())
}

/// Lets an agent that has left the config finish its turns and posts, and then disconnects it.
async fn dismiss(hub: Arc<Hub>, running: Weak<Running>, agent: String) {
    hub.stopping.run_until_cancelled(turns_ended(&hub, |it| it == agent)).await;
    hub.apply(Input::Configured).await.ok();
    flush(&hub, DRAIN_FLUSH_TIME).await;
    let Some(running) = running.upgrade() else { return };
    let is_back = hub.config().agents.contains_key(&agent);
    if is_back {
        return;
    }
    running.accounts.lock().remove(&agent);
    hub.health.send_modify(|health| {
        health.links.remove(&agent);
    });
}
