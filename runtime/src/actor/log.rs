//! Answers `!log`.

use std::sync::Arc;

use crate::{
    Error, Result,
    agent::files,
    apply::Input,
    hub::Hub,
    model::{ActorKey, Draft, ThreadKey},
    render::{log, notice},
    store::LogFile,
};

pub async fn post(hub: Arc<Hub>, key: ActorKey) {
    let draft =
        draft(&hub, key.thread.clone()).await.unwrap_or_else(|error| notice::failure(&error));
    hub.report(Input::Say { actor: key, draft: Box::new(draft) }).await.ok();
}

async fn draft(hub: &Hub, thread: ThreadKey) -> Result<Draft> {
    hub.log.flush().await?;
    let config = hub.config();
    let writing = tokio::task::spawn_blocking(move || {
        let entries = LogFile::read(&config.data_dir, &thread, jiff::Timestamp::now())?;
        if entries.is_empty() {
            return Ok(log::empty());
        }
        Ok(log::posted(files::copy_out(&config, "log.md", log::markdown(&entries).as_bytes())?))
    });
    writing.await.map_err(Error::internal)?
}
