//! Processes with no sandbox, which any thread of their agent can take. Each has answered
//! `initialize`, and has no session and no socket yet.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    actor::Services,
    agent::{
        Reach,
        fence::Fence,
        launch::{Launch, Running},
    },
    config::{Agent, Config},
    decide::spare::starts_alike,
    gateway::NoOtherHosts,
};

type Spare = AbortOnDropHandle<Option<Running>>;

struct Pool {
    /// What its spares were started from.
    settings: Agent,
    spares: Vec<Spare>,
}

/// By agent.
#[derive(Default)]
pub struct Processes(Mutex<HashMap<String, Pool>>);

impl Processes {
    pub fn fill(&self, services: &Arc<Services>) {
        let config = services.hub.config();
        let mut pools = self.0.lock();
        pools.retain(|agent, pool| config.agents.get(agent) == Some(&pool.settings));
        for (agent, settings) in &config.agents {
            if settings.spare == 0
                || settings.is_sandboxed()
                || services.hub.stopping.is_cancelled()
            {
                continue;
            }
            let empty = || Pool { settings: settings.clone(), spares: Vec::new() };
            let pool = pools.entry(agent.clone()).or_insert_with(empty);
            let start = || start_spare(services, config.clone(), agent.clone(), settings.clone());
            pool.spares.resize_with(settings.spare, start);
        }
    }

    /// The oldest spare, which may still be starting. One that failed gives `None`, and a fresh
    /// start then says why.
    pub async fn take(&self, agent: &str, settings: &Agent) -> Option<Running> {
        let spare = {
            let mut pools = self.0.lock();
            let pool = pools.get_mut(agent)?;
            if !starts_alike(&pool.settings, settings) || pool.spares.is_empty() {
                return None;
            }
            pool.spares.remove(0)
        };
        let Ok(Some(running)) = spare.await else { return None };
        running.acp.is_open().then_some(running)
    }

    pub async fn end(&self) {
        let pools = std::mem::take(&mut *self.0.lock());
        let spares = pools.into_values().flat_map(|pool| pool.spares);
        let started: Vec<_> = spares.filter(Spare::is_finished).collect();
        let mut endings = Vec::new();
        for spare in started {
            if let Ok(Some(running)) = spare.await {
                endings.push(running.end(Duration::ZERO));
            }
        }
        join_all(endings).await;
    }
}

fn start_spare(services: &Services, config: Arc<Config>, agent: String, settings: Agent) -> Spare {
    let spawner = services.hub.spawner.clone();
    let runs_nothing = services.rejects_all_commands(&settings);
    AbortOnDropHandle::new(tokio::spawn(async move {
        let keeper = Arc::new(NoOtherHosts);
        let launch = Launch {
            fence: Fence {
                config: &config,
                spawner: &spawner,
                agent: &agent,
                settings: &settings,
                keeper,
            },
            cwd: &settings.workdir,
            downloads: None,
            runs_nothing,
        };
        launch.start(Reach::default()).await.ok()
    }))
}
