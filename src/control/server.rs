//! The daemon's end of the control socket.

use std::{
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use futures::{SinkExt, StreamExt, stream::SplitSink};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use taskloom::{Code, Config, Error, Handle, Hold, Result};
use tokio::{
    net::{UnixListener, UnixStream},
    task::JoinSet,
};
use tokio_util::{
    codec::{Framed, LinesCodec},
    task::AbortOnDropHandle,
};

use super::{LINE_LIMIT, Request, address_file};

const MAX_CONNECTIONS: usize = 512;

type Replies = SplitSink<Framed<UnixStream, LinesCodec>, String>;

/// Listens until it is dropped.
pub struct Server {
    path: PathBuf,
    _listening: AbortOnDropHandle<()>,
}

impl Server {
    /// `page` is the status page's address, with its token.
    pub fn start(team: &Handle, page: Option<String>) -> Result<Self> {
        let config = team.config();
        // As long as a context socket's name, and its own even where daemons share a `run_dir`.
        let digest = Sha256::digest(config.data_dir.as_os_str().as_encoded_bytes());
        let name = hex::encode(&digest[..6]);
        let path = config.socket_dir().join(format!("control-{name}.sock"));
        let listener = listen(&config, &path).map_err(|error| Error::io(path.display(), error))?;
        let listening = tokio::spawn(accept(listener, team.clone(), page));
        Ok(Self { path, _listening: AbortOnDropHandle::new(listening) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

fn listen(config: &Config, path: &Path) -> io::Result<UnixListener> {
    std::fs::remove_file(path).ok();
    let listener = UnixListener::bind(path)?;
    std::fs::set_permissions(path, Permissions::from_mode(0o600))?;
    std::fs::write(address_file(config), path.as_os_str().as_encoded_bytes())?;
    Ok(listener)
}

async fn accept(listener: UnixListener, team: Handle, page: Option<String>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        match listener.accept().await {
            Ok((stream, _)) => {
                let others = connections.len();
                connections.spawn(serve(team.clone(), stream, page.clone(), others));
            }
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}

async fn send(replies: &mut Replies, reply: Result<impl Serialize>) {
    replies.send(json!(reply).to_string()).await.ok();
}

async fn serve(team: Handle, stream: UnixStream, page: Option<String>, others: usize) {
    let (mut replies, mut lines) =
        Framed::new(stream, LinesCodec::new_with_max_length(LINE_LIMIT)).split();
    let Ok(Some(Ok(line))) = tokio::time::timeout(Duration::from_secs(10), lines.next()).await
    else {
        return;
    };
    let request = admit(&line, others);
    let held = match &request {
        Ok(Request::Hold(hold)) => Some(hold.claim_id.clone()),
        _ => None,
    };
    let reply = tokio::select! {
        reply = async { answer(&team, request?, page, &mut replies).await } => Some(reply),
        _hung_up = lines.next() => None,
    };
    if let Some(reply) = reply {
        send(&mut replies, reply).await;
    } else if let Some(claim) = held {
        team.capacity().release(&claim).await.ok();
    }
}

/// The request in `line`, unless there are too many `others`.
fn admit(line: &str, others: usize) -> Result<Request> {
    if others >= MAX_CONNECTIONS {
        let message = "512 commands are connected, which is the limit.";
        return Err(Error::new(Code::TooLarge, message, "Try again later."));
    }
    serde_json::from_str(line).map_err(|error| {
        let fix = "Use the daemon's own version of taskloom.";
        Error::new(Code::InvalidArguments, error.to_string(), fix)
    })
}

async fn answer(
    team: &Handle,
    request: Request,
    page: Option<String>,
    replies: &mut Replies,
) -> Result<Value> {
    let capacity = team.capacity();
    Ok(match request {
        Request::Status => json!((team.status()?, page)),
        Request::Assign(assignment) => json!(team.assign(assignment).await?),
        Request::Wait(task) => json!(team.wait(&task).await?),
        Request::Stop(task) => json!(team.stop(&task).await?),
        Request::Backup(folder) => json!(team.backup(folder).await?),
        Request::Reload => json!(reload(team).await?),
        Request::Gc => json!(team.gc().await?),
        Request::Resources => json!(capacity.list()?),
        Request::Stats => json!(capacity.stats()?),
        Request::Plan { resource, minutes } => json!(capacity.plan(&resource, minutes).await?),
        Request::Book { resource, reason, minutes, start } => {
            json!(capacity.book(&resource, &reason, minutes, start).await?)
        }
        Request::Release(claim) => json!(capacity.release(&claim).await?),
        Request::Post { user, room, message } => json!(team.post(user, &room, *message).await?),
        Request::Hold(wanted) => return hold(team, &wanted, replies).await,
        Request::Watch { user, room } => return watch(team, user, &room, replies).await,
        Request::Drain => {
            // It goes on even if the command is interrupted, and the connection closes when the
            // daemon exits.
            let team = team.clone();
            tokio::spawn(async move { team.drain().await });
            send(replies, Ok(())).await;
            std::future::pending().await
        }
    })
}

/// Reads the config file again.
pub async fn reload(team: &Handle) -> Result<()> {
    let Some(file) = team.config().file.clone() else {
        let message = "This team has no config file.";
        return Err(Error::new(Code::InvalidConfig, message, "Start it from one."));
    };
    team.reload(Config::load(file)?).await
}

async fn hold(team: &Handle, wanted: &Hold, replies: &mut Replies) -> Result<Value> {
    loop {
        let claim = team.capacity().hold(wanted).await?;
        send(replies, Ok(&claim)).await;
        team.capacity().changed(&claim).await?;
    }
}

async fn watch(team: &Handle, user: String, room: &str, replies: &mut Replies) -> Result<Value> {
    team.ready().await;
    let account = team.person(user).await?;
    let room = account.join(room).await?;
    let mut cursor = account.sync(None, Duration::ZERO).await?.cursor;
    let mut events = account.history(&room, None, None, 60).await?.events;
    events.reverse();
    loop {
        send(replies, Ok(events)).await;
        let batch = account.sync(Some(&cursor), Duration::from_secs(60)).await?;
        // A catch-up comes in a direct message.
        for invitation in &batch.invitations {
            account.join(invitation.room.as_str()).await?;
        }
        cursor = batch.cursor;
        events = batch.events;
    }
}
