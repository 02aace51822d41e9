//! Answers one connection to the control socket.

use std::{sync::Arc, time::Duration};

use futures::{SinkExt, StreamExt, stream::SplitSink};
use serde::Serialize;
use serde_json::{Value, json};
use taskloom::{Code, Config, Error, Handle, Hold, Result};
use taskloom_runtime::internal::TerminalSession;
use tokio::{
    net::UnixStream,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_util::codec::{Framed, LinesCodec};

use super::{LINE_LIMIT, Request};
use crate::feed::Feed;

/// The commands that wait have places of their own, so that they keep no other out.
pub const MAX_WAITING: usize = 512;

type Replies = SplitSink<Framed<UnixStream, LinesCodec>, String>;

async fn send(replies: &mut Replies, reply: Result<impl Serialize>) {
    replies.send(json!(reply).to_string()).await.ok();
}

/// `place` is one among the active commands.
pub async fn serve(
    team: Handle,
    stream: UnixStream,
    page: Option<String>,
    mut place: OwnedSemaphorePermit,
    waiting: Arc<Semaphore>,
) {
    let (mut replies, mut lines) =
        Framed::new(stream, LinesCodec::new_with_max_length(LINE_LIMIT)).split();
    let Ok(Some(Ok(line))) = tokio::time::timeout(Duration::from_secs(10), lines.next()).await
    else {
        return;
    };
    let request = admit(&line, &mut place, waiting);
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

/// The request in `line`. One that waits gives its `place` up for one of those that are for that.
fn admit(line: &str, place: &mut OwnedSemaphorePermit, waiting: Arc<Semaphore>) -> Result<Request> {
    let request: Request = serde_json::from_str(line).map_err(|error| {
        let fix = "Use the daemon's own version of taskloom.";
        Error::new(Code::InvalidArguments, error.to_string(), fix)
    })?;
    if request.waits() {
        *place = waiting.try_acquire_owned().map_err(|_| {
            let message = "512 commands are waiting, which is the limit.";
            Error::new(Code::TooLarge, message, "Try again later.")
        })?;
    }
    Ok(request)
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
        Request::Assign(assignment) | Request::AssignFrom(assignment) => {
            json!(team.assign(assignment).await?)
        }
        Request::RunSchedule(number) => json!(team.run_schedule(number).await?),
        Request::Wait(task) => json!(team.wait(&task).await?),
        Request::Stop(task) => json!(team.stop(&task).await?),
        Request::Backup(folder) => json!(team.backup(folder).await?),
        Request::Reload => json!(reload(team).await?),
        Request::Trust { user, identity } => json!(team.trust(user, &identity).await?),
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
        Request::Connect(session) => return connect(team, session, replies).await,
        Request::Call { session, tool, arguments } => {
            json!(team.terminals().call(&session, &tool, arguments).await)
        }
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

async fn connect(team: &Handle, session: TerminalSession, replies: &mut Replies) -> Result<Value> {
    let mut connected = team.terminals().connect(session).await?;
    send(replies, Ok(())).await;
    loop {
        send(replies, Ok(connected.wake_up().await?)).await;
    }
}

async fn watch(team: &Handle, user: String, room: &str, replies: &mut Replies) -> Result<Value> {
    team.ready().await;
    let (mut feed, mut events) = Feed::open(team.person(user).await?, room).await?;
    loop {
        send(replies, Ok(events)).await;
        events = feed.next().await?;
    }
}
