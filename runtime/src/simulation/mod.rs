//! A deterministic simulation of two daemons that share a room, on the real `apply` and real
//! SQLite.
//!
//! A seed decides every step: what people and agents do, and which deliveries are repeated, late or
//! lost. A daemon can crash between any two steps. Then the faults end, the work runs out, and the
//! promises are checked against the room. `SEEDS` sets how many runs there are, and `FIRST_SEED`
//! where they start.

mod agents;
mod daemon;
mod promises;

use std::time::Duration;

use fastrand::Rng;
use taskloom_transports::{Content, Event, EventId, Message, UserId};

use self::daemon::Daemon;
use crate::model::Time;

const STEPS: usize = 350;
const ROOM: &str = "!room";
const ANA: &str = "@ana:x";

/// The room, the clock and the dice.
pub struct World {
    rng: Rng,
    now: Time,
    events: Vec<Event>,
    /// The transaction ids that the server remembers.
    sent: Vec<(String, EventId)>,
    /// Whether faults and new work still happen.
    stormy: bool,
}

impl World {
    fn chance(&mut self, percent: u32) -> bool {
        self.stormy && self.rng.u32(..100) < percent
    }

    fn append(&mut self, sender: UserId, content: Content) -> EventId {
        let id = EventId::from(format!("${}", self.events.len()));
        self.events.push(Event::new(
            id.clone(),
            ROOM.into(),
            sender,
            self.now.timestamp(),
            content,
        ));
        id
    }

    fn messages(&self) -> impl Iterator<Item = (&Event, &Message)> {
        self.events.iter().filter_map(|event| Some((event, event.message()?)))
    }

    fn person_acts(&mut self) {
        let roots = |from_ana: bool| -> Vec<EventId> {
            let wanted = self.messages().filter(|(event, it)| {
                it.thread.is_none() && (event.sender.as_str() == ANA) == from_ana
            });
            wanted.map(|(event, _)| event.id.clone()).collect()
        };
        let (requests, tasks) = (roots(true), roots(false));
        let any = [requests.clone(), tasks].concat();
        let (text, root) = match self.rng.u32(..100) {
            _ if requests.is_empty() => ("@lead work", None),
            0..30 => ("@lead work", None),
            30..55 => ("@lead more", self.rng.choice(requests)),
            55..67 => ("!stop", self.rng.choice(any)),
            67..90 => ("!approve", self.rng.choice(any)),
            _ => ("!deny", self.rng.choice(any)),
        };
        self.append(ANA.into(), Content::Message(Message::text(text).in_thread(root)));
    }
}

fn simulate(seed: u64) {
    let mut world = World {
        rng: Rng::with_seed(seed),
        now: Time(1_800_000_000_000),
        events: Vec::new(),
        sent: Vec::new(),
        stormy: true,
    };
    let mut daemons = [
        Daemon::new(&["lead", "reviewer"], &["auditor", "fixer"], &world),
        Daemon::new(&["auditor", "fixer"], &["lead", "reviewer"], &world),
    ];
    for _ in 0..STEPS {
        world.now = world.now + Duration::from_millis(world.rng.u64(..400));
        let daemon = &mut daemons[usize::from(world.rng.u32(..5) == 0)];
        match world.rng.u32(..200) {
            0..14 => world.person_acts(),
            14..18 => daemon.restart(&world),
            18 => world.now = world.now + Duration::from_mins(world.rng.u64(..90)),
            19 => {
                // As after a day away: the server has forgotten every transaction id.
                world.sent.clear();
                daemons.iter_mut().for_each(|daemon| daemon.restart(&world));
            }
            20..55 => _ = daemon.sync(&mut world),
            55..100 => _ = daemon.send(&mut world),
            100..110 => _ = daemon.fire_timers(&world),
            _ => _ = daemon.work(&mut world),
        }
        daemons.iter().for_each(promises::holders_fit_their_slots);
    }
    world.stormy = false;
    for round in 0.. {
        assert!(round < 5_000, "the work never ends");
        let mut moved = false;
        for daemon in &mut daemons {
            moved |= daemon.sync(&mut world)
                | daemon.work(&mut world)
                | daemon.send(&mut world)
                | daemon.fire_timers(&world);
            promises::holders_fit_their_slots(daemon);
        }
        match daemons.iter().filter_map(Daemon::next_timer).min() {
            _ if moved => {}
            Some(at) => world.now = at.max(world.now),
            None => break,
        }
    }
    promises::check(&world, &daemons);
}

#[test]
fn nothing_is_lost_or_doubled_whatever_fails() {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |value| value.parse().unwrap())
    };
    let (first, count) = (setting("FIRST_SEED", 0), setting("SEEDS", 300));
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for offset in 0..threads {
            scope.spawn(move || {
                for seed in (first..first + count).skip(offset).step_by(threads) {
                    let passed = std::panic::catch_unwind(|| simulate(seed)).is_ok();
                    assert!(passed, "run it again with FIRST_SEED={seed} SEEDS=1");
                }
            });
        }
    });
}
