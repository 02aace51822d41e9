//! One live agent in one thread.
//!
//! An actor owns what dies with a process: the child, the ACP connection, the socket, the running
//! turn and its open permission requests. It reports facts to `apply`, and decides no task's state.
//! Its turns run in a task of their own, so that it still hears a stop or an approval meanwhile.

mod asking;
mod attachments;
mod attempt;
mod bookkeeping;
mod diff;
mod earlier;
mod folders;
mod hosts;
mod live_turn;
mod log;
mod preparing;
mod prompting;
mod session;
mod spares;
mod starting;
mod supervisor;
mod terminal;
mod tools;
mod typing;
mod wording;

use std::{
    collections::HashMap, panic::AssertUnwindSafe, path::PathBuf, sync::Arc, time::Duration,
};

use futures::FutureExt;
use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use taskloom_context_mcp::{SpawnId, Tool};
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::{session::Session, spares::Spares, supervisor::Order};
pub use self::{
    supervisor::Supervision,
    terminal::{Connected, TerminalSession, Terminals},
    tools::Host,
};
use crate::{
    agent::sandbox::Grant,
    apply::Input,
    config,
    decide::slots::Use,
    hub::Hub,
    model::{ActorKey, Decision, Draft, LogKind, Logged, Outlook, PostId, RunId, TurnId},
    policy::Policy,
    render,
};

/// More than the cards that one thread may have open.
const CARD_QUEUE: usize = 128;

/// What all actors of one daemon share.
pub struct Services {
    pub hub: Arc<Hub>,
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
    pub report: Option<Outlook>,
}

pub type ToolStates = Mutex<HashMap<SpawnId, ToolState>>;

/// Keeps a spawn's [`ToolState`] until it is dropped.
struct ToolStateGuard(Arc<ToolStates>, SpawnId);

impl ToolStateGuard {
    fn new(states: &Arc<ToolStates>, spawn: SpawnId, cwd: PathBuf) -> Self {
        states.lock().insert(spawn, ToolState { cwd, report: None });
        Self(states.clone(), spawn)
    }
}

impl Drop for ToolStateGuard {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

enum Message {
    Wake,
    Cancel(RunId),
    CardClosed(PostId, Decision),
    /// Its turns are over for now, and this is the process that is left.
    Rested(Option<Box<Session>>),
    /// Give up the process, unless a turn runs.
    Retire,
    /// Give it up as soon as no turn runs.
    Disconnect,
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
    keeps_its_process: bool,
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
    held: hosts::Held,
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
                let session = session.take();
                *state = State::Working(self.work(myself, session));
            }
            (Message::Wake, State::Working(working)) => working.mail.notify_one(),
            (Message::Cancel(run), State::Working(working)) => {
                working.cancelled.send_replace(Some(run));
            }
            (Message::CardClosed(card, decision), State::Working(working)) => {
                working.cards.try_send((card, decision)).ok();
            }
            (Message::Rested(None), _) => myself.stop(None),
            (Message::Rested(session), State::Working(working)) if !working.keeps_its_process => {
                self.leave(myself, session).await;
            }
            (Message::Rested(Some(session)), _) => {
                let timeout = self.retire_later(myself, session.grant.clone());
                *state = State::Idle { session: Some(session), _timeout: Some(timeout) };
                self.report_use(Use::Idle);
            }
            (Message::Retire | Message::Disconnect, State::Idle { session, .. }) => {
                self.leave(myself, session.take()).await;
            }
            (Message::Disconnect, State::Working(working)) => working.keeps_its_process = false,
            (Message::Retire, State::Working(_)) => self.report_use(Use::Working),
            (Message::Cancel(_) | Message::CardClosed(..), State::Idle { .. }) => {}
        }
        Ok(())
    }
}

impl Live {
    /// Tells the supervisor what its slot is used for.
    fn report_use(&self, doing: Use) {
        self.supervisor.cast(Order::Doing(self.key.clone(), doing)).ok();
    }

    /// Posts a notice in the thread. One that is lost does no harm.
    async fn say(&self, draft: Draft) {
        let say = Input::Say { actor: self.key.clone(), draft: Box::new(draft) };
        self.services.hub.apply(say).await.ok();
    }

    fn log(&self, turn: &TurnId, kind: LogKind, text: &str) {
        let (actor, turn) = (self.key.clone(), Some(turn.clone()));
        self.services.hub.log.add(Logged { actor, turn, kind, text: render::log::kept(text) });
    }

    async fn leave(&self, myself: ActorRef<Message>, session: Option<Box<Session>>) {
        self.report_use(Use::Leaving);
        if let Some(session) = session {
            session.close(Duration::from_secs(1)).await;
        }
        myself.stop(None);
    }

    /// After `idle_timeout`, or at a reload that changes what a confined process may reach.
    fn retire_later(
        &self,
        myself: ActorRef<Message>,
        grant: Option<Grant>,
    ) -> AbortOnDropHandle<()> {
        let idle = self.services.hub.config().limits.idle_timeout;
        let mut config = self.services.hub.config.subscribe();
        let agent = self.key.agent.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            let outdated = config.wait_for(|config| Grant::of(config, &agent) != grant);
            tokio::time::timeout(idle, outdated).await.ok();
            myself.cast(Message::Retire).ok();
        }))
    }

    fn work(&self, myself: ActorRef<Message>, session: Option<Box<Session>>) -> Working {
        let mail = Arc::new(Notify::new());
        let (cancel, cancelled) = watch::channel(None);
        let (close_card, cards) = mpsc::channel(CARD_QUEUE);
        let signals = Signals { mail: mail.clone(), cancelled, cards };
        let span = tracing::info_span!(
            parent: None,
            "actor",
            agent = self.key.agent,
            thread = %self.key.thread,
            task = tracing::field::Empty,
        );
        self.report_use(Use::Working);
        let actor = self.clone();
        let turns = async move {
            let turns = live_turn::take_turns(&actor, session, signals);
            match AssertUnwindSafe(turns).catch_unwind().await {
                Ok(session) => {
                    myself.cast(Message::Rested(session)).ok();
                }
                // The supervisor reports the turn as crashed.
                Err(_) => myself.kill(),
            }
        };
        Working {
            mail,
            cancelled: cancel,
            cards: close_card,
            keeps_its_process: true,
            _turns: AbortOnDropHandle::new(tokio::spawn(turns.instrument(span))),
        }
    }
}
