//! A team on the embedded transport, in this process, for the measures whose floor has no chat.

use std::path::Path;

use serde_json::{Value, json};
use taskloom::{
    Builder, Config, Handle,
    transports::{Credential, Login, RoomId, Transport, local::Local},
};

use crate::{Result, daemon::BINARY, site::Client};

pub const ROOM: &str = "#dev:local";

pub struct Team {
    pub handle: Handle,
    pub ana: Client,
    pub room: RoomId,
}

impl Team {
    /// Every agent of `config` is in [`ROOM`].
    pub async fn start(folder: &Path, mut config: Value) -> Result<Self> {
        config["data_dir"] = json!(folder.join("data"));
        config["limits"]["max_turns_per_hour"] = json!(1_000_000);
        for agent in config["agents"].as_object_mut().ok_or("no agents")?.values_mut() {
            agent["rooms"] = json!([ROOM]);
        }
        let chat = Local::open(folder.join("chat"))?;
        let builder = Builder::from_config(serde_json::from_value::<Config>(config)?);
        let handle = builder.transport(chat.clone()).helper_program(BINARY).start().await?;
        handle.ready().await;
        let account = chat.connect(&Login::new("@ana:local", Credential::None)).await?;
        let room = account.join(ROOM).await?;
        Ok(Self { handle, ana: Client::start(account).await?, room })
    }
}
