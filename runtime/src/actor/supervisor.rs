//! Hands out process slots, passes nudges on, and cleans up after actors.
//!
//! It keeps no queue: who waits is read from the store each time that something changes. An actor
//! that ends, in whatever way, frees its slot, and a turn that it leaves behind counts as a crash.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{Live, Message, Services, diff};
use crate::{
    Error, Result,
    apply::{Input, Nudge},
    decide::slots::{self, Use},
    hub::now,
    model::{self, ActorKey, Rank},
};

/// Beyond those that could start, this many waiting actors are looked at, and can be told that they
/// wait.
const LOOKAHEAD: usize = 16;
const TELL_A_PERSON: Duration = Duration::from_secs(2);
const TELL_A_TASK: Duration = Duration::from_secs(30);

pub(super) enum Order {
    Nudge(Nudge),
    Doing(ActorKey, Use),
    /// This actor is gone, and the store knows.
    Gone(ActorKey),
    Plan,
}

struct Slot {
    actor: ActorRef<Message>,
    doing: Use,
    since: Instant,
}

#[derive(Default)]
struct Slots {
    live: BTreeMap<ActorKey, Slot>,
    planning: bool,
    /// Plans again while somebody waits, so that they can be told.
    reminder: Option<AbortOnDropHandle<()>>,
    told: HashSet<ActorKey>,
    /// One that is under way answers a second `!diff` too.
    diffs: BTreeMap<ActorKey, AbortOnDropHandle<()>>,
}

struct Supervisor(Arc<Services>);

/// The running supervisor.
pub struct Supervision {
    services: Arc<Services>,
    supervisor: ActorRef<Order>,
    _watching: AbortOnDropHandle<()>,
}

impl Supervision {
    pub async fn start(services: Arc<Services>) -> Result<Self> {
        // Unnamed: names are global to the process, which may hold two runtimes.
        let (supervisor, _) =
            Actor::spawn(None, Supervisor(services.clone()), ()).await.map_err(Error::internal)?;
        let (nudged, watcher, watched) = (supervisor.clone(), supervisor.clone(), services.clone());
        *services.hub.actors.lock() =
            Some(Arc::new(move |nudge| nudged.cast(Order::Nudge(nudge)).unwrap_or(())));
        let watching = tokio::spawn(async move {
            let (mut health, mut config) =
                (watched.hub.health.subscribe(), watched.hub.config.subscribe());
            loop {
                watcher.cast(Order::Plan).ok();
                watched.spares.fill(&watched);
                tokio::select! {
                    _ = health.changed() => {}
                    _ = config.changed() => {}
                }
            }
        });
        Ok(Self { services, supervisor, _watching: AbortOnDropHandle::new(watching) })
    }

    /// Returns once every process is gone. The hub must be stopping already.
    pub async fn stop(&self) {
        let hub = &self.services.hub;
        self.supervisor.cast(Order::Plan).ok();
        let (patience, mut live) =
            (hub.config().limits.stop_grace + Duration::from_secs(3), hub.live.subscribe());
        let emptied = async {
            tokio::time::timeout(patience, live.wait_for(BTreeMap::is_empty)).await.is_ok()
        };
        tokio::join!(emptied, self.services.spares.end());
    }
}

impl Drop for Supervision {
    fn drop(&mut self) {
        self.services.hub.actors.lock().take();
        self.supervisor.kill();
    }
}

impl Actor for Supervisor {
    type Msg = Order;
    type State = Slots;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Order>, (): ()) -> Result<Slots, ActorProcessingErr> {
        Ok(Slots::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Order>,
        order: Order,
        slots: &mut Slots,
    ) -> Result<(), ActorProcessingErr> {
        let tell = |slots: &Slots, key: &ActorKey, message| {
            slots.live.get(key).is_some_and(|slot| slot.actor.cast(message).is_ok())
        };
        match order {
            Order::Plan => {
                slots.planning = false;
                if let Err(error) = self.plan(&myself, slots).await {
                    tracing::warn!(%error, "work can't be scheduled");
                }
                self.0.hub.live.send_replace(
                    slots.live.iter().map(|(key, slot)| (key.clone(), slot.doing)).collect(),
                );
                return Ok(());
            }
            Order::Nudge(Nudge::Wake(key))
                if slots.live.get(&key).is_some_and(|slot| slot.doing != Use::Leaving) =>
            {
                tell(slots, &key, Message::Wake);
                return Ok(());
            }
            Order::Nudge(Nudge::Cancel(key, run)) => _ = tell(slots, &key, Message::Cancel(run)),
            Order::Nudge(Nudge::CardClosed(key, card, decision)) => {
                _ = tell(slots, &key, Message::CardClosed(card, decision))
            }
            Order::Nudge(Nudge::Diff(key)) => {
                slots.diffs.retain(|_, posting| !posting.is_finished());
                let post = |key: &ActorKey| {
                    AbortOnDropHandle::new(tokio::spawn(diff::post(
                        self.0.hub.clone(),
                        key.clone(),
                    )))
                };
                slots.diffs.entry(key).or_insert_with_key(post);
            }
            Order::Nudge(_) => {}
            Order::Doing(key, doing) => {
                let Some(slot) = slots.live.get_mut(&key) else { return Ok(()) };
                let before = std::mem::replace(&mut slot.doing, doing);
                slot.since = Instant::now();
                // It frees no slot, and takes none that was wanted: the last plan would have
                // retired this actor.
                if (before, doing) == (Use::Idle, Use::Working) {
                    self.0.hub.live.send_modify(|live| _ = live.insert(key, doing));
                    return Ok(());
                }
            }
            Order::Gone(key) => drop(slots.live.remove(&key)),
        }
        if !std::mem::replace(&mut slots.planning, true) {
            myself.cast(Order::Plan).ok();
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Order>,
        event: SupervisionEvent,
        slots: &mut Slots,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorTerminated(cell, ..)
        | SupervisionEvent::ActorFailed(cell, _) = event
        {
            self.clean_up(myself, &cell, slots);
        }
        Ok(())
    }
}

impl Supervisor {
    fn clean_up(&self, myself: ActorRef<Order>, cell: &ActorCell, slots: &mut Slots) {
        let Some((key, slot)) =
            slots.live.iter_mut().find(|(_, slot)| slot.actor.get_id() == cell.get_id())
        else {
            return;
        };
        slot.doing = Use::Leaving;
        let (hub, key) = (self.0.hub.clone(), key.clone());
        tokio::spawn(async move {
            let actor = hub.read(|db| db.find::<model::Actor>(&key));
            let left_a_turn = actor.is_ok_and(|it| {
                it.and_then(|it| it.state.turn).is_some_and(|turn| turn.run.is_some())
            });
            if left_a_turn && !hub.stopping.is_cancelled() {
                hub.report(Input::ActorLost(key.clone())).await.ok();
            }
            myself.cast(Order::Gone(key)).ok();
        });
    }

    async fn plan(&self, myself: &ActorRef<Order>, slots: &mut Slots) -> Result<()> {
        let (hub, config) = (&self.0.hub, self.0.hub.config());
        let may_start =
            |agent: &&String| !hub.stopping.is_cancelled() && hub.health.borrow().may_start(agent);
        let agents: Vec<_> = config.agents.keys().filter(may_start).cloned().collect();
        let max = config.limits.max_live_agents;
        let mut ready =
            hub.read(|db| db.ready_actors(&agents, max.saturating_mul(2).min(10_000) + LOOKAHEAD))?;
        for (key, _) in &ready {
            if let Some(slot) = slots.live.get_mut(key).filter(|slot| slot.doing == Use::Idle) {
                slot.doing = Use::Working;
                slot.actor.cast(Message::Wake).ok();
            }
        }
        ready.retain(|(key, _)| !slots.live.contains_key(key));
        let uses: Vec<_> = slots.live.values().map(|slot| slot.doing).collect();
        let plan =
            slots::plan(max, &uses, &ready.iter().map(|(_, ready)| ready.rank).collect::<Vec<_>>());

        let mut idle: Vec<_> =
            slots.live.iter_mut().filter(|(_, slot)| slot.doing == Use::Idle).collect();
        idle.sort_by_key(|(_, slot)| slot.since);
        for (number, (key, slot)) in idle.into_iter().enumerate() {
            if number < plan.retire
                || hub.stopping.is_cancelled()
                || !config.agents.contains_key(&key.agent)
            {
                slot.doing = Use::Leaving;
                slot.actor.cast(Message::Retire).ok();
            }
        }
        for (key, _) in ready.drain(..plan.start) {
            let live =
                Live { services: self.0.clone(), key: key.clone(), supervisor: myself.clone() };
            let (actor, _) = Actor::spawn_linked(None, live, (), myself.get_cell())
                .await
                .map_err(Error::internal)?;
            actor.cast(Message::Wake).ok();
            slots.live.insert(key, Slot { actor, doing: Use::Working, since: Instant::now() });
        }
        self.tell_waiting(myself, slots, ready);
        Ok(())
    }

    fn tell_waiting(
        &self,
        myself: &ActorRef<Order>,
        slots: &mut Slots,
        waiting: Vec<(ActorKey, model::Ready)>,
    ) {
        slots.told.retain(|told| waiting.iter().any(|(key, _)| key == told));
        let mut next: Option<Duration> = None;
        for (key, ready) in waiting {
            let left = (ready.since
                + if ready.rank == Rank::Person { TELL_A_PERSON } else { TELL_A_TASK })
            .since(now());
            if !left.is_zero() {
                next = Some(next.map_or(left, |next| next.min(left)));
            } else if slots.told.insert(key.clone()) {
                let hub = self.0.hub.clone();
                tokio::spawn(async move { hub.apply(Input::ShowWaiting(key)).await });
            }
        }
        let myself = myself.clone();
        slots.reminder = next.map(|next| {
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(next).await;
                myself.cast(Order::Plan).ok();
            }))
        });
    }
}
