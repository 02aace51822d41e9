//! What goes wrong around a daemon.

use std::time::Duration;

use super::{MAX_DEPTH, Machine, World};
use crate::apply::testkit::Fate;

/// One of the larger troubles, or the end of one.
pub(super) fn strike(world: &mut World, machine: &mut Machine) {
    match world.rng.u32(..100) {
        0..22 => machine.daemon.restart(&world.chat),
        22..26 => {
            // As after a day away, the server has forgotten this daemon's transaction ids.
            let own = format!("{:02x}", machine.daemon.number);
            world.chat.transactions.retain(|post, _| !post.as_str().starts_with(&own));
            machine.daemon.restart(&world.chat);
        }
        26..30 => {
            let time = Duration::from_mins(world.rng.u64(..90));
            machine.daemon.sleep(&mut world.chat, time);
        }
        30..38 => world.chat.now = world.chat.now + Duration::from_mins(world.rng.u64(..90)),
        38..50 => world.chat.now = world.chat.now + Duration::from_secs(world.rng.u64(..60)),
        50..58 => {
            world.chat.narrate(|| format!("daemon {} loses the server", machine.daemon.number));
            machine.is_offline = true;
            machine.daemon.go_offline();
        }
        58..70 => reload(world, machine),
        70..80 => machine.backup = Some((machine.daemon.backup(), machine.history.clone())),
        80..88 => restore(world, machine),
        _ => keys_arrive(world),
    }
}

fn reload(world: &mut World, machine: &mut Machine) {
    machine.daemon.reload(&world.chat, |config| {
        config.limits.max_live_agents = world.rng.usize(1..=4);
        config.limits.max_task_depth = world.rng.u32(1..=MAX_DEPTH);
        config.limits.task_deadline = Duration::from_mins(world.rng.u64(1..240));
        config.resources.get_mut("build").unwrap().slots = world.rng.usize(1..=2);
    });
}

fn restore(world: &mut World, machine: &mut Machine) {
    let Some((backup, history)) = machine.backup.take() else { return };
    machine.history = history;
    // The rooms may show that part of what a turn carried has been answered since.
    for turn in machine.history.turns.values_mut() {
        turn.carried = 0;
    }
    machine.restored = Some(world.chat.now);
    machine.daemon.processes.decisions.clear();
    machine.daemon.restore(&world.chat, backup);
    // Their threads may be newer than the backup, and no process outlives its daemon.
    machine.daemon.processes.cut_short.clear();
}

fn keys_arrive(world: &mut World) {
    world.chat.narrate(|| "the late keys arrive".into());
    world.chat.keyless.clear();
}

/// One account reads some events: perhaps not all that are new, and perhaps old ones again.
pub(super) fn sync(world: &mut World, machine: &mut Machine) {
    if machine.is_offline && !world.chance(20) {
        return;
    }
    machine.is_offline = false;
    if world.chance(15) {
        keys_arrive(world);
    }
    let agent = world.rng.choice(machine.daemon.agents()).unwrap();
    let cursor = machine.daemon.cursor(&agent);
    let mut places = cursor..world.chat.events.len();
    if world.chance(15) {
        places.start = cursor.saturating_sub(world.rng.usize(..10)).max(world.storm_began.0);
    }
    // As an account does that was away for all of the quiet weeks.
    if !machine.daemon.accounts.online.contains(&agent) && world.chance(10) {
        places.start = 0;
    }
    if world.chance(30) {
        places.end = world.rng.usize(cursor..=places.end);
    }
    machine.daemon.read_events(&world.chat, &agent, places);
    machine.daemon.decrypt(&world.chat);
}

/// The outbox sends what it may, in any order. A send can be lost, and so can its reply.
pub(super) fn send(world: &mut World, machine: &mut Machine) {
    let mut entries = machine.daemon.posts_to_send(&world.chat);
    world.rng.shuffle(&mut entries);
    for entry in &entries {
        let fate = match world.rng.u32(..100) {
            0..8 => Fate::IsLost,
            8..22 => Fate::ReplyIsLost,
            _ => Fate::Arrives,
        };
        machine.daemon.send_one(&mut world.chat, entry, fate);
    }
}
