//! Sending posts, through the outbox's real queue.

use taskloom_transports::{Content, Message};

use super::{Chat, Daemon, user};
use crate::{
    apply::Input,
    model::{Post, PostId, PostState, Time},
    outbox::{Destination, Entry, Queue, Sent, destination},
};

#[derive(Default)]
pub struct Outbox {
    pub queue: Queue,
    /// The newest row that is in the queue.
    pub loaded: i64,
    /// Whether it has been told to look for new rows.
    pub has_news: bool,
}

/// What becomes of one send.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Arrives,
    IsLost,
    /// The server takes it, and its reply is lost.
    ReplyIsLost,
}

impl Daemon {
    /// Sends all that may leave now.
    pub fn send(&mut self, chat: &mut Chat) -> bool {
        let entries = self.posts_to_send(chat);
        for entry in &entries {
            self.send_one(chat, entry, Fate::Arrives);
        }
        !entries.is_empty()
    }

    /// Each of these must be given to `send_one`.
    pub fn posts_to_send(&mut self, chat: &Chat) -> Vec<Entry> {
        if std::mem::take(&mut self.outbox.has_news) {
            for (seq, post) in self.read(|db| db.pending_posts(self.outbox.loaded, 1_000)) {
                self.outbox.loaded = seq;
                self.outbox.queue.push(Entry::new(seq, &post));
            }
        }
        let may_send = |agent: &str| {
            self.accounts.online.contains(agent) || !self.config.agents.contains_key(agent)
        };
        self.outbox.queue.take(chat.now.since(Time(0)), may_send)
    }

    pub fn send_one(&mut self, chat: &mut Chat, entry: &Entry, fate: Fate) {
        let sent = self.try_send(chat, &entry.id, fate);
        self.outbox.queue.answered(entry);
        self.outbox.queue.finish(entry.clone(), sent, chat.now.since(Time(0)));
    }

    /// When a send that has failed is next tried.
    pub fn next_send(&self, chat: &Chat) -> Option<Time> {
        self.outbox.queue.next_change(chat.now.since(Time(0))).map(|at| Time(0) + at)
    }

    fn try_send(&mut self, chat: &mut Chat, id: &PostId, fate: Fate) -> Sent {
        let post = self.read(|db| db.find::<Post>(id));
        let Some(post) = post.filter(|post| post.state == PostState::Pending) else {
            return Sent::Done;
        };
        if !self.config.agents.contains_key(&post.agent) {
            self.tell(chat, Input::Stranded(post.id));
            return Sent::Later;
        }
        if fate == Fate::IsLost || !self.accounts.online.contains(&post.agent) {
            return Sent::Later;
        }
        let draft = post.draft.clone().unwrap();
        let mut message = Message::text(draft.text);
        message.mentions = draft.mentions;
        message.mark = Some(draft.mark.to_json());
        let mut room = post.room.clone();
        let content = match self.read(|db| destination(db, &self.config, &post)) {
            Destination::NotYet => return Sent::Later,
            Destination::Room(root) => Content::Message(message.in_thread(root)),
            Destination::Edit(target) => Content::Edit { target, message },
            Destination::Direct(person) => {
                room = chat.direct_room(&post.agent, person.local_part());
                Content::Message(message)
            }
            Destination::Nowhere => {
                self.tell(chat, Input::DropPost(post.id));
                return Sent::Done;
            }
        };
        let event = match chat.transactions.get(id) {
            Some(event) => event.clone(),
            None => chat.append(&room, user(&post.agent), content),
        };
        chat.transactions.insert(post.id.clone(), event.clone());
        if fate == Fate::ReplyIsLost {
            return Sent::Later;
        }
        self.tell(chat, Input::Posted { post: post.id, room, event });
        Sent::Done
    }
}
