//! Makes a transport's message of a draft, and uploads what does not fit in it.

use taskloom_transports::{self as chat, Account, Message, RoomId};

use crate::{
    model::{Draft, File, Kind},
    render::{markdown, parts::MARK_TEXT_BYTES},
};

/// `link` is the address of the draft's linked thread.
pub async fn message(
    account: &dyn Account,
    room: &RoomId,
    draft: Draft,
    link: Option<String>,
) -> chat::Result<Message> {
    let Draft { mut mark, mut text, mentions, file, .. } = draft;
    if let Some(long) = mark.text.take_if(|text| is_too_long_for_a_mark(text)) {
        let uploaded = account.upload(room, "text.md", "text/markdown", long.into_bytes()).await?;
        mark.text_file = Some(uploaded);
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

    let (name, data) = read_file(file).await?;
    let mime = mime_guess::from_path(&name).first_or_octet_stream();
    message.attachment = Some(account.upload(room, &name, mime.as_ref(), data).await?);
    message.text = if text.is_empty() { name } else { text };
    Ok(message)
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
