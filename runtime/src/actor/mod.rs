//! One live agent in one thread.
//!
//! An actor owns what dies with a process: the child, the ACP connection, the socket, the running
//! turn and its open permission requests. It reports facts to `apply`, and decides no task's state.
//! Its turns run in a task of their own, so that it still hears a stop or an approval meanwhile.

mod asking;
mod attachments;
mod attempt;
mod diff;
mod live_turn;
mod prompting;
mod session;
mod spares;
mod supervisor;
mod tools;

use std::{
    collections::HashMap, panic::AssertUnwindSafe, path::PathBuf, sync::Arc, time::Duration,
};

use futures::FutureExt;
use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use taskloom_context_mcp::{Registry, SpawnId, Tool};
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::{session::Session, spares::Spares, supervisor::Order};
pub use self::{supervisor::Supervision, tools::Host};
use crate::{
    agent::process::Spawner,
    config,
    decide::slots::Use,
    hub::Hub,
    model::{ActorKey, Decision, PostId, RunId},
    policy::Policy,
};

/// More than the cards that one thread may have open.
const CARD_QUEUE: usize = 128;

/// What all actors of one daemon share.
pub struct Services {
    pub hub: Arc<Hub>,
    pub spawner: Spawner,
    pub registry: Registry,
    pub tools: Vec<Tool>,
    pub policy: Option<Policy>,
    pub tool_states: Arc<ToolStates>,
    pub spares: Spares,
}

impl Services {
    /// A host's policy may allow what the config rejects.
    fn rejects_all_commands(&self, settings: &config::Agent) -> bool {
        settings.may_run_nothing() && self.policy.is_none()
    }
}

/// What a spawn's tool calls share with its turn.
#[derive(Default)]
pub struct ToolState {
    pub cwd: PathBuf,
    /// The newest `report_progress` that the turn has not taken yet.
    pub report: Option<(String, Option<u8>)>,
}

pub type ToolStates = Mutex<HashMap<SpawnId, ToolState>>;

enum Message {
    Wake,
    Cancel(RunId),
    CardClosed(PostId, Decision),
    /// Its turns are over for now, and this is the process that is left.
    Rested(Option<Box<Session>>),
    /// Give up the process, unless a turn runs.
    Retire,
}

/// What a running turn hears.
struct Signals {
    mail: Arc<Notify>,
    cancelled: watch::Receiver<Option<RunId>>,
    cards: mpsc::Receiver<(PostId, Decision)>,
}

struct Working {
    mail: Arc<Notify>,
    cancelled: watch::Sender<Option<RunId>>,
    cards: mpsc::Sender<(PostId, Decision)>,
    _turns: AbortOnDropHandle<()>,
}

enum State {
    Idle { session: Option<Box<Session>>, _timeout: Option<AbortOnDropHandle<()>> },
    Working(Working),
}

#[derive(Clone)]
struct Live {
    services: Arc<Services>,
    key: ActorKey,
    supervisor: ActorRef<Order>,
}

impl Actor for Live {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State::Idle { session: None, _timeout: None })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match (message, &mut *state) {
            (Message::Wake, State::Idle { session, .. }) => {
                *state = State::Working(self.work(myself, session.take()))
            }
            (Message::Wake, State::Working(working)) => working.mail.notify_one(),
            (Message::Cancel(run), State::Working(working)) => {
                drop(working.cancelled.send_replace(Some(run)))
            }
            (Message::CardClosed(card, decision), State::Working(working)) => {
                working.cards.try_send((card, decision)).unwrap_or(())
            }
            (Message::Rested(None), _) => myself.stop(None),
            (Message::Rested(session), _) => {
                let idle = self.services.hub.config().limits.idle_timeout;
                let timeout = tokio::spawn(async move {
                    tokio::time::sleep(idle).await;
                    myself.cast(Message::Retire).ok();
                });
                *state = State::Idle { session, _timeout: Some(AbortOnDropHandle::new(timeout)) };
                self.now(Use::Idle);
            }
            (Message::Retire, State::Idle { session, .. }) => {
                self.now(Use::Leaving);
                if let Some(session) = session.take() {
                    session.close(Duration::from_secs(1)).await;
                }
                myself.stop(None);
            }
            (Message::Retire, State::Working(_)) => self.now(Use::Working),
            (Message::Cancel(_) | Message::CardClosed(..), State::Idle { .. }) => {}
        }
        Ok(())
    }
}

impl Live {
    fn now(&self, doing: Use) {
        self.supervisor.cast(Order::Doing(self.key.clone(), doing)).ok();
    }

    fn work(&self, myself: ActorRef<Message>, session: Option<Box<Session>>) -> Working {
        let (mail, (cancel, cancelled), (closed, cards)) =
            (Arc::new(Notify::new()), watch::channel(None), mpsc::channel(CARD_QUEUE));
        let (actor, signals) = (self.clone(), Signals { mail: mail.clone(), cancelled, cards });
        let span = tracing::info_span!(parent: None, "actor", agent = actor.key.agent, thread = %actor.key.thread, task = tracing::field::Empty);
        self.now(Use::Working);
        let turns = async move {
            match AssertUnwindSafe(live_turn::take_turns(&actor, session, signals))
                .catch_unwind()
                .await
            {
                Ok(session) => myself.cast(Message::Rested(session)).unwrap_or(()),
                Err(_) => myself.kill(), // the supervisor reports the turn as crashed
            }
        };
        Working {
            mail,
            cancelled: cancel,
            cards: closed,
            _turns: AbortOnDropHandle::new(tokio::spawn(turns.instrument(span))),
        }
    }
}
