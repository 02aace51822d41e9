//! A deterministic simulation of two daemons, three rooms and three people, on the test kit.
//!
//! A seed decides every step: what people and agents do, and what fails. A run is two storms. After
//! each the faults end, the work runs out, and the promises are checked against the rooms. Between
//! them, so much time passes that the stores forget.
//!
//! `SEEDS` sets how many runs there are, and `FIRST_SEED` where they start. A seed that fails is
//! run again, and prints its story.

mod agents;
mod faults;
mod landing;
mod people;
mod promises;
mod spending;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fastrand::Rng;
use taskloom_context_mcp::SpawnId;
use taskloom_transports::EventId;

use self::people::Word;
use crate::{
    apply::testkit::{Backup, Chat, Daemon, team_config},
    config::{Config, Fallback, Price, Resource},
    model::*,
};

const STEPS: usize = 300;
const DAY: Duration = Duration::from_hours(24);
/// Low enough for a storm to reach them.
const MAX_TASKS: u32 = 4;
const MAX_TURNS_PER_HOUR: u32 = 5;
const MAX_TURNS_PER_DAY: u32 = 30;
const MAX_DEPTH: u32 = 2;
const MAX_COST_PER_REQUEST: f64 = 2.0;
const MAX_COST_PER_DAY: f64 = 8.0;
/// What a million tokens cost in a fallback, which reports no cost of its own.
const PRICE: f64 = 0.25;

/// All that the daemons share.
struct World {
    rng: Rng,
    chat: Chat,
    /// Whether faults and new work still happen.
    stormy: bool,
    /// What people have meant by their events.
    words: Vec<Word>,
    /// The first event of this storm, and its time.
    storm_began: (usize, Time),
}

/// A daemon, with what the simulation knows about it.
struct Machine {
    daemon: Daemon,
    history: History,
    backup: Option<(Backup, History)>,
    /// When it was last restored from one.
    restored: Option<Time>,
    is_offline: bool,
}

/// What the promises remember of a store's life. A restore takes it back too.
#[derive(Clone, Default)]
struct History {
    /// For each task, how many finished turns carried its result.
    heard: BTreeMap<TaskId, usize>,
    /// The tasks that ended with a turn that went well. One that has recorded its summary is also
    /// `complete` after a failed turn or its deadline.
    finished: BTreeSet<TaskId>,
    turns: BTreeMap<TurnId, TurnHistory>,
    /// The first result of each call.
    calls: BTreeMap<String, serde_json::Value>,
    /// People's approvals that a command has used up.
    approvals_used: BTreeSet<EventId>,
    /// What is approved for a whole request: its thread, the agent and the command.
    always: BTreeSet<(ThreadKey, String, String)>,
    /// The claims that had a slot after the last step.
    holders: usize,
    /// What each process has reported.
    tabs: BTreeMap<SpawnId, Tab>,
    /// What the models have charged for, and the daemon has been told of.
    charges: Vec<Charge>,
}

#[derive(Clone)]
struct Charge {
    at: Time,
    request: Thread,
    task: Option<TaskId>,
    dollars: f64,
}

#[derive(Clone)]
struct TurnHistory {
    thread: Thread,
    began: Time,
    /// How many messages, tasks and results it has carried.
    carried: usize,
    prompted: bool,
}

impl World {
    fn new(seed: u64, narrates: bool) -> Self {
        let mut chat = Chat::new(narrates);
        let everybody = ["lead", "reviewer", "auditor", "fixer", "ana", "bob", "eve"];
        chat.add_room("!dev", &everybody).encrypted = true;
        chat.add_room("!web", &["lead", "reviewer", "ana", "bob"]).encrypted = true;
        chat.direct_room("lead", "ana");
        let storm_began = (0, chat.now);
        Self { rng: Rng::with_seed(seed), chat, stormy: true, words: Vec::new(), storm_began }
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.stormy && self.rng.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}

fn config(agents: &[&str], peers: &[&str]) -> Config {
    let mut config = team_config(agents, peers);
    if let Some(reviewer) = config.agents.get_mut("reviewer") {
        reviewer.confirm_handoffs = true;
    }
    config.resources.insert("build".into(), Resource::default());
    config.limits.max_live_agents = 3;
    config.limits.max_tasks_per_request = MAX_TASKS;
    config.limits.max_turns_per_hour = MAX_TURNS_PER_HOUR;
    config.limits.max_turns_per_day = Some(MAX_TURNS_PER_DAY);
    config.limits.max_task_depth = MAX_DEPTH;
    config.limits.max_cost_per_request = Some(MAX_COST_PER_REQUEST);
    config.limits.max_cost_per_day = Some(MAX_COST_PER_DAY);
    for agent in config.agents.values_mut() {
        let price = Some(Price::new(PRICE, PRICE));
        agent.fallbacks = vec![Fallback { price, ..Fallback::command(["other"]) }];
        agent.fall_back_after = Some(Duration::from_secs(1));
    }
    config
}

impl Machine {
    fn start(number: u8, config: Config, world: &World) -> Self {
        let daemon = Daemon::start(number, config, &world.chat);
        let history = History::default();
        Self { daemon, history, backup: None, restored: None, is_offline: false }
    }

    /// The next time that some work waits for.
    fn next_change(&self, world: &World) -> Option<Time> {
        let timers = self.daemon.read(|db| db.timers_due(Time(i64::MAX)));
        let timer = timers.iter().find(|timer| timer.due != Due::Sweep).map(|timer| timer.at);
        timer.into_iter().chain(self.daemon.next_send(&world.chat)).min()
    }
}

fn storm(world: &mut World, machines: &mut [Machine; 2]) {
    world.stormy = true;
    world.storm_began = (world.chat.events.len(), world.chat.now);
    for _ in 0..STEPS {
        world.chat.now = world.chat.now + Duration::from_millis(world.rng.u64(1..400));
        let machine = &mut machines[usize::from(world.chance(20))];
        match world.rng.u32(..100) {
            0..9 => people::act(world),
            9..13 => faults::strike(world, machine),
            13..30 => faults::sync(world, machine),
            30..48 => faults::send(world, machine),
            48..53 => _ = machine.daemon.fire_timers(&world.chat),
            _ => _ = agents::work(world, machine),
        }
        promises::after_each_step(world, machine);
    }
}

/// Nothing fails any more, and the work runs out.
fn calm(world: &mut World, machines: &mut [Machine; 2]) {
    world.chat.narrate(|| "the storm is over".into());
    world.stormy = false;
    world.chat.keyless.clear();
    for _ in 0..5_000 {
        let mut moved = false;
        for machine in machines.iter_mut() {
            moved |= machine.daemon.sync(&world.chat);
            moved |= machine.daemon.decrypt(&world.chat);
            moved |= agents::work(world, machine);
            moved |= machine.daemon.send(&mut world.chat);
            moved |= machine.daemon.fire_timers(&world.chat);
            promises::after_each_step(world, machine);
        }
        if moved || machines.iter().any(|machine| people::let_work_go_on(world, machine)) {
            continue;
        }
        let Some(at) = machines.iter().filter_map(|it| it.next_change(world)).min() else { return };
        world.chat.now = at.max(world.chat.now);
    }
    panic!("the work never ends");
}

/// So long that the stores forget their events and posts, and perhaps their threads too.
fn quiet_weeks(world: &mut World, machines: &mut [Machine; 2]) {
    let days = world.pick(&[20, 100]);
    world.chat.narrate(|| format!("{days} quiet days pass"));
    world.chat.now = world.chat.now + days * DAY;
    world.chat.transactions.clear();
    for machine in machines {
        machine.backup = None;
        machine.is_offline = false;
        machine.daemon.processes.idle.clear();
        machine.daemon.processes.cut_short.clear();
        machine.daemon.fire_timers(&world.chat);
        assert!(machine.daemon.read(|db| db.all::<Seen>()).is_empty(), "old events are kept");
    }
}

fn simulate(seed: u64, narrates: bool) {
    let mut world = World::new(seed, narrates);
    let ours = ["lead", "reviewer"];
    let theirs = ["auditor", "fixer"];
    let mut machines = [
        Machine::start(0, config(&ours, &theirs), &world),
        Machine::start(1, config(&theirs, &ours), &world),
    ];
    for _ in 0..2 {
        storm(&mut world, &mut machines);
        calm(&mut world, &mut machines);
        promises::at_rest(&world, &machines);
        quiet_weeks(&mut world, &mut machines);
    }
}

#[test]
fn every_promise_holds_whatever_fails() {
    for_each_seed(simulate);
}

/// Returns what each run has returned. `simulate` takes a seed, and whether to print its story.
fn for_each_seed<T: Send>(simulate: fn(u64, bool) -> T) -> Vec<T> {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first: u64 = setting("FIRST_SEED", 0);
    let seeds = first..first + setting("SEEDS", 64);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let run = |seed: u64| std::panic::catch_unwind(|| simulate(seed, false)).map_err(|_| seed);
    let shares: Vec<Result<Vec<T>, u64>> = std::thread::scope(|scope| {
        let share = |offset| seeds.clone().skip(offset).step_by(threads);
        let searches: Vec<_> = (0..threads)
            .map(|offset| scope.spawn(move || share(offset).map(run).collect()))
            .collect();
        searches.into_iter().map(|search| search.join().unwrap()).collect()
    });
    if let Some(&seed) = shares.iter().filter_map(|share| share.as_ref().err()).min() {
        println!("The story of seed {seed}, which FIRST_SEED={seed} SEEDS=1 runs again:");
        simulate(seed, true);
        panic!("seed {seed} fails only sometimes, so something here is not deterministic");
    }
    shares.into_iter().flatten().flatten().collect()
}
