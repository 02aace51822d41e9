//! `mcp`: a person's own coding session as a teammate.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use taskloom::{Config, Error, Result, SpawnId, ToolError};
use taskloom_context_mcp::{
    async_trait,
    terminal::{self, Daemon, WakeUp},
};
use taskloom_runtime::internal::{TerminalSession, introduction, not_a_terminal};
use tokio::{
    sync::{Mutex, watch},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::control::{Connection, Request, ask};

/// Between tries, while no daemon runs or another session has the agent.
const PAUSE: Duration = Duration::from_millis(500);
/// For a daemon that is there and does not answer. Clients give up on a call at about 60 s.
const PATIENCE: Duration = Duration::from_secs(40);

#[derive(clap::Args)]
#[command(after_help = "Add it to your coding agent, as in:\n  claude mcp add taskloom -- \
    taskloom --config /path/to/taskloom.toml mcp desk")]
pub struct Arguments {
    /// An agent that has `terminal` in the config
    agent: String,
    /// The room for the tasks that you start, by alias or id [default: the agent's first]
    #[arg(long)]
    room: Option<String>,
}

pub async fn run(config: Config, Arguments { agent, room }: Arguments) -> Result<()> {
    // A config with a mistake has no agents, and the daemon then says whether it knows this one.
    let is_terminal = config.agents.get(&agent).is_some_and(|it| it.terminal.is_some());
    if !is_terminal && !config.agents.is_empty() {
        return Err(not_a_terminal(&agent));
    }
    let folder =
        std::env::current_dir().map_err(|error| Error::io("finding the current folder", error))?;
    let instructions = introduction(&agent);
    let session = TerminalSession { id: SpawnId::new_v4(), agent, room, folder };
    let (wake, wake_ups) = watch::channel(None);
    let link = Arc::new(Link {
        config,
        session,
        listening: Mutex::default(),
        wake,
        wake_ups: Mutex::new(wake_ups),
    });
    tokio::select! {
        () = terminal::serve(link.clone(), instructions) => Ok(()),
        never = link.stay_connected() => never,
    }
}

struct Link {
    config: Config,
    session: TerminalSession,
    /// Reads the connection that holds the agent, and ends with it.
    listening: Mutex<Option<AbortOnDropHandle<()>>>,
    wake: watch::Sender<Option<WakeUp>>,
    wake_ups: Mutex<watch::Receiver<Option<WakeUp>>>,
}

impl Link {
    async fn stay_connected(&self) -> Result<()> {
        loop {
            timeout(PATIENCE, self.connect()).await.ok();
            sleep(PAUSE).await;
        }
    }

    async fn connect(&self) -> Result<()> {
        let mut listening = self.listening.lock().await;
        if listening.as_ref().is_some_and(|task| !task.is_finished()) {
            return Ok(());
        }
        let request = Request::Connect(self.session.clone());
        let mut connection = Connection::open(&self.config, &request).await?;
        connection.reply::<()>().await?;
        let wake = self.wake.clone();
        *listening = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok(wake_up) = connection.reply().await {
                wake.send_replace(Some(wake_up));
            }
        })));
        Ok(())
    }
}

#[async_trait]
impl Daemon for Link {
    async fn call(&self, tool: &str, arguments: Value) -> Result<Value, ToolError> {
        let call = async {
            self.connect().await?;
            let (session, tool) = (self.session.clone(), tool.to_owned());
            ask(&self.config, Request::Call { session, tool, arguments }).await?
        };
        let fix = "Check it with `taskloom status`. The call may still take effect.";
        let silent = |_| ToolError::new("timeout", "The daemon has not answered in 40 s.", fix);
        timeout(PATIENCE, call).await.map_err(silent)?
    }

    async fn wake_up(&self) -> WakeUp {
        let mut wake_ups = self.wake_ups.lock().await;
        loop {
            wake_ups.changed().await.ok();
            if let Some(wake_up) = wake_ups.borrow_and_update().clone() {
                return wake_up;
            }
        }
    }
}
