//! People who do anything that a client allows. Ana may approve, Bob may not, and Eve is no user.

use taskloom_transports::{Content, EventId, Message, RoomId};

use super::{Machine, World};
use crate::{
    apply::testkit::{Posted, user},
    model::{Kind, Subject, Thread},
};

const DIRECT_ROOM: &str = "!lead-and-ana";
/// The text of an edit by somebody other than its message's sender.
pub const FORGED: &str = "@lead forged";

/// A thread as people see it. The main timeline of a direct message has no root.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub room: RoomId,
    pub root: Option<EventId>,
}

/// An event of a user's, with what they meant by it.
#[derive(Clone)]
pub struct Word {
    pub event: EventId,
    pub person: &'static str,
    pub place: Place,
    pub meaning: Meaning,
    /// Whether its key came late.
    pub was_late: bool,
}

#[derive(Clone, PartialEq)]
pub enum Meaning {
    /// The lead is to answer this message, which an edit may have given its mention.
    Request(EventId),
    /// A message for no agent.
    Chatter,
    Withdrawal(EventId),
    Stop,
    Retry,
    Land,
    /// By a reaction to this card, or else by a command.
    Approval {
        card: Option<EventId>,
        always: bool,
    },
    /// To a card for more money, it is a stop.
    Denial,
    Other,
}

impl Place {
    pub fn of_thread(thread: &Thread) -> Self {
        Self { room: thread.room.clone(), root: thread.root.clone() }
    }

    pub fn of_post(post: &Posted) -> Self {
        let own = (post.mark.kind == Kind::Task).then(|| post.id.clone());
        Self { room: post.room.clone(), root: post.thread.clone().or(own) }
    }
}

impl World {
    fn next_event(&self) -> EventId {
        format!("${}", self.chat.events.len()).into()
    }

    fn sends(&mut self, person: &'static str, place: &Place, content: Content, meaning: Meaning) {
        // Reactions and redactions travel in the clear.
        let may_be_late = matches!(content, Content::Message(_))
            && place.room.as_str() != DIRECT_ROOM
            && meaning != Meaning::Chatter;
        let was_late = may_be_late && self.chance(8);
        let event = self.chat.append(&place.room, user(person), content);
        if was_late {
            self.chat.narrate(|| format!("the key of {event} is late"));
            self.chat.keyless.insert(event.clone());
        }
        if person != "eve" {
            self.words.push(Word { event, person, place: place.clone(), meaning, was_late });
        }
    }

    fn writes(&mut self, place: &Place, text: &str, meaning: Meaning) {
        let person = self.somebody_in(place);
        let message = Message::text(text).in_thread(place.root.clone());
        self.sends(person, place, Content::Message(message), meaning);
    }

    fn somebody_in(&mut self, place: &Place) -> &'static str {
        match place.room.as_str() {
            "!dev" => self.pick(&["ana", "ana", "ana", "bob", "bob", "eve"]),
            "!web" => self.pick(&["ana", "ana", "bob"]),
            _ => "ana",
        }
    }

    /// One of the newest few, or now and then any.
    fn recent<T: Clone>(&mut self, all: &[T]) -> Option<T> {
        let oldest = if self.chance(20) { 0 } else { all.len().saturating_sub(3) };
        self.rng.choice(&all[oldest..]).cloned()
    }

    fn recent_word(&mut self, wanted: impl Fn(&Meaning) -> bool) -> Option<Word> {
        let words: Vec<_> = self.words.iter().filter(|it| wanted(&it.meaning)).cloned().collect();
        self.recent(&words)
    }

    fn recent_post(&mut self, kind: Kind) -> Option<Posted> {
        let mut posts = self.chat.posts();
        posts.retain(|post| post.mark.kind == kind);
        self.recent(&posts)
    }

    fn recent_request(&mut self) -> Option<Word> {
        self.recent_word(|meaning| matches!(meaning, Meaning::Request(_)))
    }

    /// The thread of a request or of a task.
    fn any_thread(&mut self) -> Option<Place> {
        if self.rng.bool() {
            return self.recent_request().map(|word| word.place);
        }
        self.recent_post(Kind::Task).as_ref().map(Place::of_post)
    }
}

pub(super) fn act(world: &mut World) {
    let done = match world.rng.u32(..100) {
        0..18 => None,
        18..36 => follow_up(world),
        36..44 => stop(world),
        44..76 => answer_a_card(world),
        76..80 => return start_a_thread(world, "a thought", Meaning::Chatter),
        80..88 => edit(world),
        88..91 => withdraw(world),
        _ => command(world),
    };
    if done.is_none() {
        start_a_thread(world, "@lead work", Meaning::Request(world.next_event()));
    }
}

/// Answers a card or types `!land`, more often than `act` would.
pub(super) fn act_on_landings(world: &mut World) {
    if !world.chance(20) {
        answer_a_card(world);
    } else if let Some(word) = world.recent_request() {
        world.writes(&word.place, "!land", Meaning::Land);
    }
}

pub(super) fn stop_in(world: &mut World, thread: &Thread) {
    world.writes(&Place::of_thread(thread), "!stop", Meaning::Stop);
}

fn start_a_thread(world: &mut World, text: &str, meaning: Meaning) {
    let room = match meaning {
        Meaning::Chatter => "!dev",
        _ => world.pick(&["!dev", "!dev", "!web", DIRECT_ROOM]),
    };
    let root = (room != DIRECT_ROOM).then(|| world.next_event());
    let place = Place { room: room.into(), root };
    let person = world.somebody_in(&place);
    world.sends(person, &place, Content::Message(Message::text(text)), meaning);
}

fn follow_up(world: &mut World) -> Option<()> {
    let place = world.recent_request()?.place;
    world.writes(&place, "@lead more", Meaning::Request(world.next_event()));
    Some(())
}

fn stop(world: &mut World) -> Option<()> {
    let place = world.any_thread()?;
    // A root that the store has forgotten is any message of a direct message's one conversation.
    let is_old = place.root.as_ref().is_some_and(|it| world.chat.place(it) < world.storm_began.0);
    let can_react = !is_old || place.room.as_str() != DIRECT_ROOM;
    match place.root.clone() {
        Some(target) if can_react && world.chance(30) => {
            let person = world.somebody_in(&place);
            let reaction = Content::Reaction { target, key: "🛑".into() };
            world.sends(person, &place, reaction, Meaning::Stop);
        }
        _ => world.writes(&place, "!stop", Meaning::Stop),
    }
    Some(())
}

fn answer_a_card(world: &mut World) -> Option<()> {
    let card = world.recent_post(Kind::Approval)?;
    let place = Place::of_post(&card);
    let person = world.somebody_in(&place);
    let reaction = |key: &str| Content::Reaction { target: card.id.clone(), key: key.into() };
    let approval = |card, always| Meaning::Approval { card, always };
    match world.rng.u32(..10) {
        0..3 => world.writes(&place, "!approve", approval(None, false)),
        3..5 => world.writes(&place, "!approve always", approval(None, true)),
        5..8 => world.sends(person, &place, reaction("✅"), approval(Some(card.id.clone()), false)),
        8 => world.sends(person, &place, reaction("❌"), Meaning::Denial),
        _ => world.writes(&place, "!deny", Meaning::Denial),
    }
    Some(())
}

fn edit(world: &mut World) -> Option<()> {
    let word = world.recent_word(|it| matches!(it, Meaning::Request(_) | Meaning::Chatter))?;
    world.chat.event(&word.event).message()?;
    let person = world.somebody_in(&word.place);
    let is_untouched = world.words.iter().filter(|it| it.place == word.place).count() == 1;
    let is_of_this_storm = world.chat.place(&word.event) >= world.storm_began.0;
    let (text, meaning) = match word.meaning {
        _ if person != word.person => (FORGED, Meaning::Other),
        Meaning::Chatter if is_untouched && is_of_this_storm => {
            ("@lead a thought", Meaning::Request(word.event.clone()))
        }
        _ => (world.pick(&["in other words", "!approve"]), Meaning::Other),
    };
    let edit = Content::Edit { target: word.event, message: Message::text(text) };
    world.sends(person, &word.place, edit, meaning);
    Some(())
}

fn withdraw(world: &mut World) -> Option<()> {
    let word = world.recent_request()?;
    let Meaning::Request(target) = word.meaning else { return None };
    let redaction = Content::Redaction { target: target.clone() };
    world.sends(word.person, &word.place, redaction, Meaning::Withdrawal(target));
    Some(())
}

fn command(world: &mut World) -> Option<()> {
    let place = world.any_thread()?;
    match world.pick(&["!retry", "!status", "!new", "!model large", "!catchup"]) {
        "!retry" => world.writes(&place, "!retry", Meaning::Retry),
        other => world.writes(&place, other, Meaning::Other),
    }
    Some(())
}

/// Ana answers what would wait for a person for ever. Returns whether there was anything.
pub(super) fn let_work_go_on(world: &mut World, machine: &Machine) -> bool {
    resume_paused(world, machine) || allow_more_money(world, machine)
}

fn allow_more_money(world: &mut World, machine: &Machine) -> bool {
    let cards = machine.daemon.read(|db| db.open_cards());
    let Some(card) = cards.iter().find(|card| card.subject == Subject::Budget) else {
        return false;
    };
    let posts = world.chat.posts();
    let post = posts.iter().find(|it| it.mark.id == card.id.as_str()).expect("the card is shown");
    let yes = Content::Reaction { target: post.id.clone(), key: "✅".into() };
    let meaning = Meaning::Approval { card: Some(post.id.clone()), always: false };
    world.sends("ana", &Place::of_post(post), yes, meaning);
    true
}

/// A thread that has used up its hour.
fn resume_paused(world: &mut World, machine: &Machine) -> bool {
    let threads = machine.daemon.read(|db| db.all::<Thread>());
    let Some(paused) = threads.iter().find(|thread| thread.paused) else { return false };
    let retry = Message::text("!retry").in_thread(paused.root.clone());
    world.sends("ana", &Place::of_thread(paused), Content::Message(retry), Meaning::Retry);
    true
}
