//! `capacity hold`: waits for a slot, and runs a command in it.

use std::{ffi::OsString, os::unix::process::ExitStatusExt, process::ExitCode, time::Duration};

use taskloom::{Claim, ClaimState, Code, Config, Error, Hold, Resource, Result};

use crate::control::{Connection, Request, ask};

/// How long a waiting command waits for a daemon that has gone away.
const RECONNECTS: u32 = 600;

/// An id that the daemon does not know would become a new claim, at the end of the queue.
pub async fn check_booking(config: &Config, resource: &str, id: &str) -> Result<()> {
    let resources: Vec<Resource> = ask(config, Request::Resources).await?;
    let mut claims = resources.iter().filter(|it| it.name == resource).flat_map(|it| &it.claims);
    if claims.any(|claim| claim.claim_id == id) {
        return Ok(());
    }
    let message = format!("{resource} has no booking {id}.");
    Err(Error::new(Code::ClaimNotFound, message, "Take an id from `taskloom capacity list`."))
}

/// The daemon frees the slot when the connection closes, however this process ends.
pub async fn run(config: &Config, wanted: Hold, command: &[OsString]) -> Result<ExitCode> {
    let mut connection = Connection::open(config, &Request::Hold(wanted.clone())).await?;
    wait_for_grant(config, &wanted, &mut connection).await?;
    let Some((program, arguments)) = command.split_first() else { return Ok(ExitCode::SUCCESS) };
    let failed = |error| Error::io(format!("running {}", program.display()), error);
    let mut child =
        tokio::process::Command::new(program).args(arguments).spawn().map_err(failed)?;
    let ended = tokio::select! {
        ended = child.wait() => ended,
        () = keep(config, &wanted, &mut connection) => child.wait().await,
    };
    let status = ended.map_err(failed)?;
    ask::<()>(config, Request::Release(wanted.claim_id.clone())).await.ok();
    let code = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
    Ok(ExitCode::from(code as u8))
}

async fn wait_for_grant(config: &Config, wanted: &Hold, connection: &mut Connection) -> Result<()> {
    let mut told = false;
    while next(config, wanted, connection).await?.status != ClaimState::Granted {
        if !told {
            eprintln!("Waiting for {}; `taskloom capacity list` shows the queue.", wanted.resource);
            told = true;
        }
    }
    Ok(())
}

/// Keeps the claim for as long as the daemon can be reached.
async fn keep(config: &Config, wanted: &Hold, connection: &mut Connection) {
    let mut told = false;
    while let Ok(claim) = next(config, wanted, connection).await {
        if claim.yield_requested && !told {
            eprintln!("More urgent work waits for {}.", wanted.resource);
            told = true;
        }
    }
}

/// The claim's next state. The claim outlives a restart of the daemon, so this connects again.
async fn next(config: &Config, wanted: &Hold, connection: &mut Connection) -> Result<Claim> {
    for _ in 0..RECONNECTS {
        match connection.reply().await {
            Err(error) if error.code == Code::NotRunning => {
                tokio::time::sleep(Duration::from_secs(1)).await
            }
            reply => return reply,
        }
        if let Ok(again) = Connection::open(config, &Request::Hold(wanted.clone())).await {
            *connection = again;
        }
    }
    connection.reply().await
}
