//! `run`: the daemon.

use std::io::Write;

use rustix::process::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use taskloom::{Builder, Config, Error, Handle, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::{control, http};

/// A team with its control socket and HTTP server.
pub struct Daemon {
    pub team: Handle,
    _control: control::Server,
    _http: Option<http::Server>,
}

impl Daemon {
    pub async fn start(config: Config) -> Result<Self> {
        let listen = config.http.as_ref().map(|http| http.listen.clone());
        let team = Builder::from_config(config).start().await?;
        let http = match listen {
            Some(listen) => Some(http::Server::start(&team, &listen).await?),
            None => None,
        };
        let control = control::Server::start(&team, http.as_ref().map(|http| http.page.clone()))?;
        Ok(Self { team, _control: control, _http: http })
    }
}

pub async fn run(config: Config) -> Result<()> {
    run_beside(config, std::future::pending()).await
}

/// `other` starts once the team is ready, and its end stops the daemon too.
pub async fn run_beside(config: Config, other: impl Future<Output = Result<()>>) -> Result<()> {
    let listen = |kind| signal(kind).map_err(|error| Error::io("listening for signals", error));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut hangup = listen(SignalKind::hangup())?;
    // Past a limit on file size, a write should fail as on a full disk, not kill the daemon.
    let _file_too_large = listen(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    allow_more_open_files();
    let daemon = Daemon::start(config).await?;
    let team = &daemon.team;
    let mut other = std::pin::pin!(async {
        team.ready().await;
        announce(team)?;
        other.await
    });
    let ended = loop {
        tokio::select! {
            ended = &mut other => break ended,
            _ = hangup.recv() => match control::reload(team).await {
                Ok(()) => tracing::info!("the new config is in use"),
                Err(error) => tracing::error!(%error, "the old config stays"),
            },
            _ = terminate.recv() => break Ok(()),
            _ = interrupt.recv() => break Ok(()),
            () = team.stopping() => break Ok(()),
        }
    };
    sd_notify::notify(&[NotifyState::Stopping]).ok();
    team.shutdown().await;
    ended
}

/// A confined agent may hold 128 connections, each with two ends, and the usual limit is 1024.
fn allow_more_open_files() {
    const ENOUGH: u64 = 65_536;
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(ENOUGH, |maximum| maximum.min(ENOUGH));
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        setrlimit(Resource::Nofile, limit).ok();
    }
}

fn announce(team: &Handle) -> Result<()> {
    let status = team.status()?;
    let names: Vec<_> = status.agents.iter().map(|agent| agent.name.as_str()).collect();
    let blockers =
        if status.blockers.is_empty() { "" } else { "; `taskloom status` shows what is blocked" };
    writeln!(std::io::stdout(), "ready: {}{blockers}", names.join(", ")).ok();
    sd_notify::notify(&[NotifyState::Ready]).ok();
    Ok(())
}
