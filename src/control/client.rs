//! The command line's end of the control socket.

use std::{io, time::Duration};

use futures::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use taskloom::{Code, Config, Error, Result};
use taskloom_runtime::internal::is_claimed;
use tokio::{
    net::UnixStream,
    time::{Instant, sleep},
};
use tokio_util::codec::{Framed, LinesCodec};

use super::{LINE_LIMIT, Request, address_file};

/// For a daemon that runs, and whose socket has been removed or has a full queue.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Connection(Framed<UnixStream, LinesCodec>);

fn not_running(message: String) -> Error {
    Error::new(
        Code::NotRunning,
        message,
        "Start it with `taskloom run`, as this user and with this config.",
    )
}

async fn connect(config: &Config) -> io::Result<UnixStream> {
    let path = std::fs::read_to_string(address_file(config))?;
    let deadline = Instant::now() + PATIENCE;
    loop {
        let error = match UnixStream::connect(&path).await {
            Ok(socket) => return Ok(socket),
            Err(error) => error,
        };
        let may_pass = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::WouldBlock);
        if !may_pass || !is_claimed(config) || Instant::now() > deadline {
            return Err(error);
        }
        sleep(Duration::from_millis(100)).await;
    }
}

impl Connection {
    pub async fn open(config: &Config, request: &Request) -> Result<Self> {
        let absent = |_| not_running(format!("No daemon runs for {}.", config.data_dir.display()));
        let socket = connect(config).await.map_err(absent)?;
        let mut lines = Framed::new(socket, LinesCodec::new_with_max_length(LINE_LIMIT));
        let request = serde_json::to_string(request).map_err(|error| {
            Error::new(Code::InvalidArguments, error.to_string(), "Use UTF-8 names.")
        })?;
        lines
            .send(request)
            .await
            .map_err(|error| not_running(format!("The daemon went away: {error}.")))?;
        Ok(Self(lines))
    }

    pub async fn reply<T: DeserializeOwned>(&mut self) -> Result<T> {
        let Some(Ok(line)) = self.0.next().await else {
            return Err(not_running("The daemon went away before it answered.".into()));
        };
        let unreadable = |error| {
            Error::new(
                Code::Internal,
                format!("The daemon's reply makes no sense: {error}."),
                "Use the daemon's own version of taskloom.",
            )
        };
        let reply: Result<T> = serde_json::from_str(&line).map_err(unreadable)?;
        reply
    }
}

pub async fn ask<T: DeserializeOwned>(config: &Config, request: Request) -> Result<T> {
    Connection::open(config, &request).await?.reply().await
}
