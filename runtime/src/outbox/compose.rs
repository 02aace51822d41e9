//! Makes a transport's message of a draft, and uploads what does not fit in it.

use std::sync::Arc;

use taskloom_transports::{self as chat, Account, Attachment, Content, EventId, Message, RoomId};
use tokio::sync::OnceCell;

use crate::{
    model::{Draft, File, Kind},
    render::{markdown, parts::MARK_TEXT_BYTES, split::EVENT_BUDGET},
};

/// What earlier tries at a post have uploaded. Its clones share that.
#[derive(Clone, Debug, Default)]
pub struct Uploads {
    text: Arc<OnceCell<Attachment>>,
    file: Arc<OnceCell<Attachment>>,
}

/// `link` is the address of the draft's linked thread.
pub async fn message(
    account: &dyn Account,
    room: &RoomId,
    draft: Draft,
    link: Option<String>,
    uploads: &Uploads,
) -> chat::Result<Message> {
    let Draft { mut mark, mut text, mentions, file, .. } = draft;
    if let Some(long) = mark.text.take_if(|text| is_too_long_for_a_mark(text)) {
        let upload = || account.upload(room, "text.md", "text/markdown", long.into_bytes());
        mark.text_file = Some(uploads.text.get_or_try_init(upload).await?.clone());
    }
    if let Some(url) = link {
        text.push_str(&format!("\n\n{}", markdown::link("See the request", Some(&url))));
    }

    let mut message = Message::default();
    message.notice = matches!(mark.kind, Kind::Notice | Kind::Progress);
    message.mentions = mentions;
    message.mark = Some(mark.to_json());
    let Some(file) = file else {
        message.html = Some(markdown::html(&text));
        message.text = text;
        return Ok(message);
    };

    let upload = async || {
        let (name, data) = read_file(file).await?;
        let mime = mime_guess::from_path(&name).first_or_octet_stream();
        account.upload(room, &name, mime.as_ref(), data).await
    };
    let attachment = uploads.file.get_or_try_init(upload).await?;
    message.text = if text.is_empty() { attachment.name.clone() } else { text };
    message.attachment = Some(attachment.clone());
    Ok(message)
}

/// An edit carries its text twice and can't be split, so it goes without HTML that does not fit.
pub fn edit(target: EventId, mut message: Message) -> Content {
    let size = serde_json::json!([message.text, message.text, message.html]).to_string().len();
    if size > EVENT_BUDGET {
        message.html = None;
    }
    Content::Edit { target, message }
}

/// Measured as JSON, since escapes count towards an event's size.
fn is_too_long_for_a_mark(text: &str) -> bool {
    serde_json::json!(text).to_string().len() > MARK_TEXT_BYTES
}

/// The file's name and its bytes.
async fn read_file(file: File) -> chat::Result<(String, Vec<u8>)> {
    match file {
        File::Text { name, text } => Ok((name, text.into_bytes())),
        File::Copy { name, path } => match tokio::fs::read(path).await {
            Ok(data) => Ok((name, data)),
            Err(error) => {
                Err(chat::Error::NotFound(format!("the copy of {name} is gone: {error}")))
            }
        },
    }
}
