//! A prompt's files, in the form that the agent takes.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use taskloom_transports::{Attachment, EventId};

use super::{Live, session::Session};
use crate::{
    Code,
    agent::{
        acp::{Block, Connection},
        files,
    },
    decide::turn::Ending,
    render::{clip, notice},
};

/// What the models' own APIs take.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// Of a larger file, the agent gets the path alone.
const INLINE_BYTES: u64 = 3 << 20;
const INLINE_TEXT_BYTES: usize = 256 << 10;

/// Fetches the file of the message `event`. If it can't be had, both the thread and the model are
/// told.
pub(super) async fn attached(
    actor: &Live,
    session: &Session,
    event: &EventId,
    attachment: &Attachment,
) -> Result<Vec<Block>, Ending> {
    let hub = &actor.services.hub;
    let key = &actor.key;
    let account = hub.account(&key.agent).map_err(Ending::Blocked)?;
    match files::download(&hub.config(), &*account, &key.thread, event, attachment).await {
        Ok(path) => Ok(blocks(&session.running.acp, &path, &clip(&attachment.mime, 100)).await),
        Err(error) if matches!(error.code, Code::TooLarge | Code::ServerRefused) => {
            actor.say(notice::failure(&error)).await;
            Ok(vec![Block::Text(format!("The attachment did not reach you ({}).", error.code))])
        }
        Err(error) => Err(Ending::Blocked(error)),
    }
}

/// `claimed` is the sender's word on the file's type. A model's API refuses an image whose bytes
/// are of another, and with it every later prompt of that session.
pub(super) async fn blocks(acp: &Connection, path: &Path, claimed: &str) -> Vec<Block> {
    let is_small = path.metadata().is_ok_and(|file| file.len() <= INLINE_BYTES);
    let data = if is_small { tokio::fs::read(path).await.unwrap_or_default() } else { Vec::new() };
    let found = infer::get(&data).map(|kind| kind.mime_type());
    let image = found.filter(|mime| IMAGE_TYPES.contains(mime));
    let uri = url::Url::from_file_path(path).map(String::from).unwrap_or_default();
    if acp.follows_links() {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut blocks = vec![Block::Link { name, uri, mime: image.unwrap_or(claimed).to_owned() }];
        if acp.takes_images()
            && let Some(mime) = image
        {
            blocks.push(Block::Image {
                mime: mime.to_owned(),
                base64: BASE64_STANDARD.encode(&data),
            });
        }
        return blocks;
    }
    let mut blocks = vec![Block::Text(format!("\n\nThe attached file is {}\n", path.display()))];
    let (text, _, is_binary) = encoding_rs::UTF_8.decode(&data);
    let pdf = found.filter(|mime| *mime == "application/pdf");
    if let Some(mime) = image.or(pdf) {
        blocks.push(Block::EmbeddedBytes {
            uri,
            mime: mime.to_owned(),
            base64: BASE64_STANDARD.encode(&data),
        });
    } else if !is_binary && (1..=INLINE_TEXT_BYTES).contains(&text.len()) {
        blocks.push(Block::EmbeddedText { uri, text: text.into_owned() });
    }
    blocks
}
