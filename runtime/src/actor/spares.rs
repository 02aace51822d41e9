//! Processes that are started ahead of need. A spare has answered `initialize`, and has no session
//! and no socket yet.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Services;
use crate::{
    agent::launch::{Launch, Reach, Running},
    config::Agent,
};

type Spare = AbortOnDropHandle<Option<Running>>;

/// By agent, with the settings that they were started from.
#[derive(Default)]
pub struct Spares(Mutex<HashMap<String, (Agent, Vec<Spare>)>>);

impl Spares {
    /// Starts what the config asks for and is missing, and drops what it no longer fits.
    pub fn fill(&self, services: &Arc<Services>) {
        let (config, mut pools) = (services.hub.config(), self.0.lock());
        pools.retain(|agent, (settings, _)| config.agents.get(agent) == Some(settings));
        for (agent, settings) in config
            .agents
            .iter()
            .filter(|(_, it)| it.spare > 0 && !services.hub.stopping.is_cancelled())
        {
            let (_, pool) =
                pools.entry(agent.clone()).or_insert_with(|| (settings.clone(), Vec::new()));
            pool.resize_with(settings.spare, || {
                let (config, spawner, agent) =
                    (config.clone(), services.spawner.clone(), agent.clone());
                let (settings, runs_nothing) =
                    (settings.clone(), services.rejects_all_commands(settings));
                AbortOnDropHandle::new(tokio::spawn(async move {
                    let launch = Launch {
                        config: &config,
                        spawner: &spawner,
                        agent: &agent,
                        settings: &settings,
                        cwd: &settings.workdir,
                        downloads: None,
                        runs_nothing,
                    };
                    launch.start(Reach::default()).await.ok()
                }))
            });
        }
    }

    /// The oldest spare, which may still be starting. One that failed gives `None`, and a fresh
    /// start then says why.
    pub async fn take(&self, agent: &str, settings: &Agent) -> Option<Running> {
        let spare = {
            let mut pools = self.0.lock();
            let (_, pool) = pools
                .get_mut(agent)
                .filter(|(started_from, pool)| started_from == settings && !pool.is_empty())?;
            pool.remove(0)
        };
        spare.await.ok().flatten().filter(|running| running.acp.is_open())
    }

    pub async fn end(&self) {
        let spares: Vec<_> = self
            .0
            .lock()
            .drain()
            .flat_map(|(_, (_, pool))| pool)
            .filter(Spare::is_finished)
            .collect();
        join_all(
            join_all(spares)
                .await
                .into_iter()
                .flatten()
                .flatten()
                .map(|running| running.end(Duration::ZERO)),
        )
        .await;
    }
}
