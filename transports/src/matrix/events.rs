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
    if edit["sender"] == json["sender"]
        && let Content::Message(message) = &mut parsed.content
        && let Some(edited) = self::message(&edit["content"]["m.new_content"])
    {
        message.text = edited.text;
        message.html = edited.html;
    }
    let thread = &relations["m.thread"];
    if let Some(count) = thread["count"].as_u64()
        && let Some(last_at) = time(&thread["latest_event"])
    {
        parsed.replies = Some(Replies { count, last_at });
    }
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
        let fits_inside = |inner: &Value| depth > 0 && fits(inner, depth - 1);
        match value {
            Value::Array(items) => items.iter().all(fits_inside),
            Value::Object(fields) => fields.values().all(fits_inside),
            _ => true,
        }
    }
    content.get(key).filter(|value| fits(value, 16))
}

fn related(content: &Value, kind: &str) -> Option<EventId> {
    let relation = &content["m.relates_to"];
    if relation["rel_type"] != kind {
        return None;
    }
    id(&relation["event_id"])
}

fn parse(room: &RoomId, json: &Value, protection: Protection) -> Option<Event> {
    if json.get("state_key").is_some() {
        return None;
    }
    let body = &json["content"];
    let content = match json["type"].as_str()? {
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
    let kind = content["msgtype"].as_str()?;
    let body = content["body"].as_str()?;
    let relation = &content["m.relates_to"];
    let mut message = Message::text(body);
    if let Some(in_reply_to) = relation.get("m.in_reply_to") {
        message.text = without_quote(body).to_owned();
        if relation["is_falling_back"] != true {
            message.reply_to = id(&in_reply_to["event_id"]);
        }
    }
    if content["format"] == HTML {
        message.html = content["formatted_body"].as_str().map(str::to_owned);
    }
    if let Some(users) = content["m.mentions"]["user_ids"].as_array() {
        message.mentions = users.iter().filter_map(Value::as_str).map(Into::into).collect();
    }
    if matches!(kind, "m.file" | "m.image" | "m.audio" | "m.video") {
        message.attachment = attachment(content, body);
    }
    message.notice = kind == "m.notice";
    message.thread = related(content, "m.thread");
    message.mark = shallow(content, MARK).cloned();
    Some(message)
}

fn attachment(content: &Value, body: &str) -> Option<Attachment> {
    let source = match shallow(content, "file") {
        Some(encrypted) => json!({"file": encrypted}),
        None => json!({"url": shallow(content, "url")?}),
    };
    let name = content["filename"].as_str().unwrap_or(body);
    let mime = content["info"]["mimetype"].as_str().unwrap_or("application/octet-stream");
    Some(Attachment::new(name, mime, content["info"]["size"].as_u64(), source))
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
        content["format"] = HTML.into();
        content["formatted_body"] = html.as_str().into();
    }
    if let Some(mark) = &message.mark {
        content[MARK] = mark.clone();
    }
    if let Some(file) = &message.attachment {
        let kind = if file.mime.starts_with("image/") { "m.image" } else { "m.file" };
        content["msgtype"] = kind.into();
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
        relation["rel_type"] = "m.thread".into();
        relation["event_id"] = root.as_str().into();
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

/// The content of an `m.reaction`.
pub fn reaction(target: &EventId, key: &str) -> Value {
    json!({"m.relates_to": {"rel_type": "m.annotation", "event_id": target, "key": key}})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: Value) -> Option<Message> {
        let event = json!({
            "type": "m.room.message",
            "event_id": "$e",
            "sender": "@a:x",
            "origin_server_ts": 1,
            "content": content,
        });
        parse(&"!r".into(), &event, Protection::Clear).and_then(|event| event.message().cloned())
    }

    #[test]
    fn a_field_of_the_wrong_type_counts_as_absent() {
        let odd = json!({
            "msgtype": "m.text",
            "body": "hi",
            "formatted_body": 7,
            "m.relates_to": {"m.in_reply_to": 7},
            "m.mentions": [],
        });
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
        let relation = json!({"m.in_reply_to": {"event_id": "$o"}});
        let reply = |body| json!({"msgtype": "m.text", "body": body, "m.relates_to": relation});
        assert_eq!(read(reply("> <@b:x> one\n> two\n\nthree")).unwrap().text, "three");
        assert_eq!(read(reply("> my quote\n\nthree")).unwrap().text, "> my quote\n\nthree");
    }

    #[test]
    fn a_threads_reply_fallback_is_no_reply() {
        let message = Message::text("hi").in_thread(EventId::from("$Root"));
        assert_eq!(read(content(&message)), Some(message));
    }
}
