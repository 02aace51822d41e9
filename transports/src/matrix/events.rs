//! Matrix events to the chat model and back. Anybody can send any JSON, so a field of the wrong
//! type counts as absent, and an event that makes no sense is skipped.

use jiff::Timestamp;
use matrix_sdk::deserialized_responses::{TimelineEvent, VerificationLevel, VerificationState};
use serde_json::{Value, json};

use crate::{Attachment, Content, Event, EventId, Message, Protection, Replies, RoomId};

const MARK: &str = "dev.taskloom";
const HTML: &str = "org.matrix.custom.html";

pub fn json_of(event: &TimelineEvent) -> Value {
    serde_json::from_str(event.raw().json().get()).unwrap_or_default()
}

/// The event as it was sent.
pub fn original(room: &RoomId, event: &TimelineEvent) -> Option<Event> {
    parse(room, &json_of(event), protection(event))
}

/// The event as history shows it, with the last edit that the server bundled.
pub fn current(room: &RoomId, event: &TimelineEvent) -> Option<Event> {
    let json = json_of(event);
    let mut parsed = parse(room, &json, protection(event))?;
    let relations = &json["unsigned"]["m.relations"];
    let edit = &relations["m.replace"];
    if let (Content::Message(message), true) =
        (&mut parsed.content, edit["sender"] == json["sender"])
        && let Some(edited) = self::message(&edit["content"]["m.new_content"])
    {
        (message.text, message.html) = (edited.text, edited.html);
    }
    let thread = &relations["m.thread"];
    let replies = thread["count"].as_u64().zip(time(&thread["latest_event"]));
    parsed.replies = replies.map(|(count, last_at)| Replies { count, last_at });
    Some(parsed)
}

fn protection(event: &TimelineEvent) -> Protection {
    use VerificationLevel::{MismatchedSender, UnverifiedIdentity};
    match event.encryption_info().map(|info| &info.verification_state) {
        // A key that belongs to somebody else proves no more than plain text does.
        None | Some(VerificationState::Unverified(MismatchedSender)) => Protection::Clear,
        Some(VerificationState::Verified | VerificationState::Unverified(UnverifiedIdentity)) => {
            Protection::Signed
        }
        Some(_) => Protection::Encrypted,
    }
}

fn time(event: &Value) -> Option<Timestamp> {
    Timestamp::from_millisecond(event["origin_server_ts"].as_i64()?).ok()
}

fn id(value: &Value) -> Option<EventId> {
    value.as_str().map(EventId::from)
}

/// A field that is kept as JSON. One that nests deeply might not parse again from inside a stored
/// record.
fn shallow<'a>(content: &'a Value, key: &str) -> Option<&'a Value> {
    fn fits(value: &Value, depth: u8) -> bool {
        let mut inner = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|it| it.values()));
        inner.all(|value| depth > 0 && fits(value, depth - 1))
    }
    content.get(key).filter(|value| fits(value, 16))
}

fn related(content: &Value, kind: &str) -> Option<EventId> {
    let relation = &content["m.relates_to"];
    id(&relation["event_id"]).filter(|_| relation["rel_type"] == kind)
}

fn parse(room: &RoomId, json: &Value, protection: Protection) -> Option<Event> {
    let body = &json["content"];
    let content = match json["type"].as_str().filter(|_| json.get("state_key").is_none())? {
        "m.room.message" => match related(body, "m.replace") {
            Some(target) => {
                let mut message = message(&body["m.new_content"])?;
                message.mark = message.mark.or_else(|| shallow(body, MARK).cloned());
                Content::Edit { target, message }
            }
            None => Content::Message(message(body)?),
        },
        "m.reaction" => Content::Reaction {
            target: related(body, "m.annotation")?,
            key: body["m.relates_to"]["key"].as_str()?.to_owned(),
        },
        // Room version 11 moved `redacts` into the content.
        "m.room.redaction" => {
            Content::Redaction { target: id(&json["redacts"]).or_else(|| id(&body["redacts"]))? }
        }
        "m.room.encrypted" if body.get("ciphertext").is_some() => {
            Content::Undecryptable { thread: related(body, "m.thread") }
        }
        _ => return None,
    };
    let event = Event::new(
        id(&json["event_id"])?,
        room.clone(),
        json["sender"].as_str()?.into(),
        time(json)?,
        content,
    );
    Some(Event { protection, ..event })
}

fn message(content: &Value) -> Option<Message> {
    let (kind, body) = (content["msgtype"].as_str()?, content["body"].as_str()?);
    let relation = &content["m.relates_to"];
    let reply_to =
        id(&relation["m.in_reply_to"]["event_id"]).filter(|_| relation["is_falling_back"] != true);
    let mentions = content["m.mentions"]["user_ids"].as_array().into_iter().flatten();
    let source = ["file", "url"]
        .into_iter()
        .find_map(|key| shallow(content, key).map(|source| json!({key: source})));
    let is_file = matches!(kind, "m.file" | "m.image" | "m.audio" | "m.video");
    Some(Message {
        text: if relation.get("m.in_reply_to").is_some() { without_quote(body) } else { body }
            .to_owned(),
        html: content["formatted_body"]
            .as_str()
            .filter(|_| content["format"] == HTML)
            .map(str::to_owned),
        notice: kind == "m.notice",
        thread: related(content, "m.thread"),
        reply_to,
        mentions: mentions.filter_map(Value::as_str).map(Into::into).collect(),
        mark: shallow(content, MARK).cloned(),
        attachment: source.filter(|_| is_file).map(|source| Attachment {
            name: content["filename"].as_str().unwrap_or(body).to_owned(),
            mime: content["info"]["mimetype"]
                .as_str()
                .unwrap_or("application/octet-stream")
                .to_owned(),
            size: content["info"]["size"].as_u64(),
            source,
        }),
    })
}

/// Older clients start a reply with the original, as `> <@user> text`. A quote that the person
/// typed stays.
fn without_quote(body: &str) -> &str {
    if !(body.starts_with("> <@") || body.starts_with("> * <@")) {
        return body;
    }
    let quoted: usize =
        body.split_inclusive('\n').take_while(|line| line.starts_with('>')).map(str::len).sum();
    body[quoted..].trim_start_matches(['\r', '\n'])
}

/// The `m.room.message` content of a message.
pub fn content(message: &Message) -> Value {
    let kind = if message.notice { "m.notice" } else { "m.text" };
    let mut content = json!({"msgtype": kind, "body": message.text, "m.mentions": {}});
    if !message.mentions.is_empty() {
        content["m.mentions"]["user_ids"] = json!(message.mentions);
    }
    if let Some(html) = &message.html {
        (content["format"], content["formatted_body"]) = (HTML.into(), html.as_str().into());
    }
    if let Some(mark) = &message.mark {
        content[MARK] = mark.clone();
    }
    if let Some(file) = &message.attachment {
        content["msgtype"] =
            if file.mime.starts_with("image/") { "m.image" } else { "m.file" }.into();
        content["filename"] = file.name.as_str().into();
        content["info"] = json!({"mimetype": file.mime, "size": file.size});
        for (key, source) in file.source.as_object().into_iter().flatten() {
            content[key] = source.clone();
        }
    }
    if let Some(target) = message.reply_to.as_ref().or(message.thread.as_ref()) {
        content["m.relates_to"] = json!({"m.in_reply_to": {"event_id": target}});
    }
    if let Some(root) = &message.thread {
        let relation = &mut content["m.relates_to"];
        (relation["rel_type"], relation["event_id"]) = ("m.thread".into(), root.as_str().into());
        relation["is_falling_back"] = message.reply_to.is_none().into();
    }
    content
}

/// The content of an edit. It pings nobody again.
pub fn edit(target: &EventId, message: &Message) -> Value {
    let new = Message { thread: None, reply_to: None, ..message.clone() };
    let mut outer = content(&Message {
        text: format!("* {}", new.text),
        html: None,
        mentions: vec![],
        ..new.clone()
    });
    outer["m.new_content"] = content(&new);
    outer["m.relates_to"] = json!({"rel_type": "m.replace", "event_id": target});
    outer
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: Value) -> Option<Message> {
        let event = json!({"type": "m.room.message", "event_id": "$e", "sender": "@a:x", "origin_server_ts": 1, "content": content});
        parse(&"!r".into(), &event, Protection::Clear).and_then(|event| event.message().cloned())
    }

    #[test]
    fn a_field_of_the_wrong_type_counts_as_absent() {
        let odd = json!({"msgtype": "m.text", "body": "hi", "formatted_body": 7, "m.relates_to": {"m.in_reply_to": 7}, "m.mentions": []});
        assert_eq!(read(odd), Some(Message::text("hi")));
        assert_eq!(read(json!({"msgtype": "m.text", "body": 7})), None);
        assert_eq!(read(json!("text")), None);
    }

    #[test]
    fn a_deeply_nested_field_is_not_kept() {
        let deep = (0..120).fold(json!(1), |inner, _| json!([inner]));
        assert_eq!(
            read(json!({"msgtype": "m.file", "body": "hi", "file": deep, MARK: deep})),
            Some(Message::text("hi"))
        );
    }

    #[test]
    fn a_reply_loses_its_fallback_and_keeps_a_typed_quote() {
        let reply = |body| json!({"msgtype": "m.text", "body": body, "m.relates_to": {"m.in_reply_to": {"event_id": "$o"}}});
        assert_eq!(read(reply("> <@b:x> one\n> two\n\nthree")).unwrap().text, "three");
        assert_eq!(read(reply("> my quote\n\nthree")).unwrap().text, "> my quote\n\nthree");
    }

    #[test]
    fn a_threads_reply_fallback_is_no_reply() {
        let message = Message::text("hi").in_thread(EventId::from("$Root"));
        assert_eq!(read(content(&message)), Some(message));
    }
}
