//! What outlives an actor's process: its session, its turn and its inbox.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use taskloom_context_mcp::SpawnId;
use taskloom_transports::{Attachment, Event, EventId, UserId};

use super::{
    ClaimId, Cost, LandingId, Meter, Outlook, PlanStep, PostId, RunId, TaskId, ThreadKey, Time,
    Told, TurnId,
};
use crate::Error;

/// One agent in one thread.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ActorKey {
    pub thread: ThreadKey,
    pub agent: String,
}

impl ActorKey {
    pub fn new(thread: &ThreadKey, agent: &str) -> Self {
        Self { thread: thread.clone(), agent: agent.to_owned() }
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.thread, self.agent)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Actor {
    pub key: ActorKey,
    #[serde(flatten)]
    pub state: ActorState,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ActorState {
    pub session: Option<String>,
    pub memory: Memory,
    pub turn: Option<Turn>,
    /// Set while a turn could start.
    pub ready: Option<Ready>,
    /// Whether it has a turn, or awaits anything.
    pub busy: bool,
    pub blocked: Option<Blocked>,
    /// A person stopped one of its tasks, so it may start no more until a person writes.
    pub barred: bool,
    /// Whether its thread has heard that its work waits for a terminal session.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub told_away: bool,
    /// Whether its thread has heard that the turn that is ready waits for the daemon's next start.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub told_draining: bool,
    pub handoff: Option<Handoff>,
    /// Whether it has handed this thread on, so that the thread's change may be partly its own.
    pub has_handed_on: bool,
    /// What its last turn carried, if that failed: `!retry` delivers it again.
    pub failed: Vec<InboxItem>,
    /// That turn, if it had effects, which must not happen again.
    pub failed_turn: Option<Turn>,
    /// How many turns in a row have failed in this session.
    pub failures: u32,
    /// How often in a row it has been asked to go on, after a rejection or with a command still
    /// running.
    pub sequels: u32,
    /// The messages of those turns that no post has answered yet.
    pub unanswered: Vec<InboxItem>,
    /// The last running total that the agent reported for the session of its newest process.
    pub session_cost: Option<Cost>,
    pub meter: Meter,
    /// Which of its agent's programs it runs. 0 is the agent's own, and the others are fallbacks.
    pub program: usize,
    pub received: u64,
    pub delivered: u64,
    pub answered: u64,
    pub model: Option<String>,
    pub mode: Option<String>,
    /// What `!set` has chosen, by the options' ids.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
    /// The same three for the programs that it has left.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chosen_elsewhere: Vec<Chosen>,
    pub offers: Offers,
    /// The progress message of the turn that runs, or waits for a slot.
    pub progress: Option<PostId>,
    /// Its newest `report_progress`, until its next turn, or until it has nothing left to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outlook: Option<Outlook>,
    /// Its newest plan, until it has nothing left to do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<PlanStep>,
    pub worktree: Option<Worktree>,
    /// The earliest [`InboxRow::asked_at`] that its newest turn began with.
    pub asked_at: i64,
    /// The latest. A message that was steered in since may not have reached the model.
    pub heard: i64,
    #[serde(skip_serializing_if = "TriedHosts::is_empty")]
    pub hosts: TriedHosts,
}

/// What people have chosen for one of an agent's programs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chosen {
    program: usize,
    model: Option<String>,
    mode: Option<String>,
    options: BTreeMap<String, String>,
}

/// The hosts outside its `confine` that an actor has tried since its newest turn began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TriedHosts {
    pub asked: BTreeSet<String>,
    /// Those of them that are not asked about again.
    pub unanswered: BTreeSet<String>,
    /// Those that have their row in the journal.
    pub refused: BTreeSet<String>,
}

impl TriedHosts {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl ActorState {
    pub fn replace_session(&mut self, session: Option<String>, memory: Memory) {
        self.session = session;
        self.memory = memory;
        self.failures = 0;
        self.sequels = 0;
    }

    /// Nothing that was offered or chosen for one program means anything to another, so people's
    /// choices wait until their program is back.
    pub fn replace_program(&mut self, program: usize) {
        if self.program == program {
            return;
        }
        let memory = if self.memory == Memory::Cleared { Memory::Cleared } else { Memory::Empty };
        self.replace_session(None, memory);
        self.offers = Offers::default();
        self.chosen_elsewhere.push(Chosen {
            program: self.program,
            model: self.model.take(),
            mode: self.mode.take(),
            options: std::mem::take(&mut self.options),
        });
        self.program = program;
        if let Some(at) = self.chosen_elsewhere.iter().position(|it| it.program == program) {
            let chosen = self.chosen_elsewhere.remove(at);
            self.model = chosen.model;
            self.mode = chosen.mode;
            self.options = chosen.options;
        }
    }

    /// What `!retry` would run again, which it then no longer can.
    pub fn take_failure(&mut self) -> (Vec<InboxItem>, Option<Turn>) {
        (std::mem::take(&mut self.failed), self.failed_turn.take())
    }

    /// The attempt that is under way.
    pub fn run(&self) -> Option<&RunId> {
        self.turn.as_ref()?.run.as_ref()
    }

    /// The cause outside the daemon that is in its way.
    pub fn blocker(&self) -> Option<&Error> {
        self.blocked.as_ref()?.error.as_ref()
    }

    /// Whether its turn is held up before it has done anything, so that what it carries can still
    /// change.
    pub fn is_held_at_start(&self) -> bool {
        let Some(turn) = &self.turn else { return false };
        if turn.run.is_some() {
            return false;
        }
        let is_held = self.blocker().is_some() || self.told_away;
        !turn.prompted || (is_held && turn.done_so_far().is_empty())
    }
}

/// What an actor's ACP session knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    /// Perhaps nothing, so its prompt gives the instructions and the thread.
    #[default]
    Empty,
    /// Nothing, as a person asked.
    Cleared,
    /// It has finished a turn.
    Primed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ready {
    pub rank: Rank,
    pub since: Time,
}

/// The order in which waiting actors get a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rank {
    // The store sorts by these names.
    #[serde(rename = "0-person")]
    Person,
    #[serde(rename = "1-result")]
    Result,
    #[serde(rename = "2-task")]
    Task,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub id: TurnId,
    /// The attempt that is under way.
    pub run: Option<RunId>,
    /// The process that the attempt has prompted.
    pub spawn: Option<SpawnId>,
    /// Whether any attempt got as far as the prompt.
    pub prompted: bool,
    pub crashes: u32,
    /// What it did through the context tools.
    pub effects: Vec<String>,
    /// The newest of the agent's own tool calls.
    pub steps: Vec<String>,
    /// Those of the attempts before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_steps: Vec<String>,
    pub began: Time,
    /// Since when the model of its program has been out of reach.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub without_model: Option<Time>,
    /// How often it has moved to another program.
    #[serde(default)]
    pub moves: usize,
    /// What other agents had left for its agent when it began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub news: Vec<Told>,
}

const EARLIER_STEPS: usize = 60;

impl Turn {
    pub fn new(id: TurnId, now: Time) -> Self {
        Self {
            id,
            run: None,
            spawn: None,
            prompted: false,
            crashes: 0,
            effects: Vec::new(),
            steps: Vec::new(),
            earlier_steps: Vec::new(),
            began: now,
            without_model: None,
            moves: 0,
            news: Vec::new(),
        }
    }

    /// A new attempt begins.
    pub fn put_steps_by(&mut self) {
        self.earlier_steps.append(&mut self.steps);
        self.earlier_steps.drain(..self.earlier_steps.len().saturating_sub(EARLIER_STEPS));
    }

    pub fn done_so_far(&self) -> Vec<String> {
        self.effects.iter().chain(&self.earlier_steps).chain(&self.steps).cloned().collect()
    }
}

/// A cause outside the daemon, or a pause after a crash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blocked {
    /// `None` after a crash, which is no blocker.
    pub error: Option<Error>,
    pub tries: u32,
    /// False once the next try is due.
    pub waiting: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handoff {
    pub to: String,
    pub prompt: String,
    pub approved: bool,
}

/// What an agent's program says that it can do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offers {
    pub models: Choices,
    pub modes: Choices,
    pub commands: Vec<String>,
    /// Its session options, but for the model and the mode.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<SessionOption>,
}

impl Offers {
    /// The option with this id or name, in any letter case.
    pub fn option(&self, wanted: &str) -> Option<&SessionOption> {
        let is_wanted = |text: &str| text.eq_ignore_ascii_case(wanted);
        self.options.iter().find(|option| is_wanted(&option.id) || is_wanted(&option.name))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionOption {
    pub id: String,
    pub name: String,
    /// Whether it is a kind of mode, which can turn approvals off.
    pub is_mode: bool,
    /// Whether its values are JSON's `true` and `false`.
    pub is_boolean: bool,
    pub choices: Choices,
}

impl SessionOption {
    /// The id of this value. Agents call a switch's values `on` and `off`, or `true` and `false`.
    pub fn value(&self, wanted: &str) -> Option<&str> {
        let other_name = match wanted {
            "true" => "on",
            "false" => "off",
            _ => wanted,
        };
        self.choices.find(wanted).or_else(|| self.choices.find(other_name))
    }
}

/// A value for a session option.
#[derive(Clone, Debug, PartialEq)]
pub struct WantedOption {
    pub name: String,
    pub value: String,
    /// Whether the turn fails if the agent does not offer it.
    pub is_required: bool,
}

impl WantedOption {
    pub fn all(values: &BTreeMap<String, String>, is_required: bool) -> Vec<Self> {
        values.clone().into_iter().map(|(name, value)| Self { name, value, is_required }).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    pub current: Option<String>,
    /// Ids, with their names.
    pub all: Vec<(String, String)>,
}

impl Choices {
    /// The id of the choice with this id or name, in any letter case.
    pub fn find(&self, wanted: &str) -> Option<&str> {
        let is_wanted = |text: &str| text.eq_ignore_ascii_case(wanted);
        let (id, _) = self.all.iter().find(|(id, name)| is_wanted(id) || is_wanted(name))?;
        Some(id)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    pub branch: String,
}

/// A row of an inbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InboxRow {
    pub id: String,
    pub actor: ActorKey,
    pub state: InboxState,
    #[serde(rename = "letter")]
    pub item: InboxItem,
    /// The place among routed events of the person's words that it goes back to. A stop that is
    /// decrypted late spares what was asked after it.
    #[serde(default)]
    pub asked_at: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InboxState {
    Waiting,
    /// A result that waits for the other tasks of its call.
    Held,
    /// The actor's turn carries it.
    Carried,
}

/// How many items of one kind an inbox has.
pub struct InboxCount {
    pub state: InboxState,
    /// Whether a person said them.
    pub is_message: bool,
    pub is_result: bool,
    pub count: usize,
}

/// Something for an actor to hear.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InboxItem {
    Message(Said),
    /// One of the agent's own slash commands, which must be a whole prompt.
    Slash(Said),
    Task(TaskId),
    Result(TaskId),
    /// How its landing has ended.
    Landing(LandingId),
    Handoff {
        from: String,
        prompt: String,
    },
    Grant(ClaimId),
    /// A claim of higher priority waits for this one.
    Yield(ClaimId),
    /// This task needs a verdict, and its turn ended without one.
    Reminder(TaskId),
    /// Words of the daemon's own.
    Note(String),
    Catchup {
        since: Time,
        person: UserId,
    },
}

impl InboxItem {
    pub fn said(&self) -> Option<&Said> {
        match self {
            Self::Message(said) | Self::Slash(said) => Some(said),
            _ => None,
        }
    }

    /// The landing whose outcome it is.
    pub fn landing(&self) -> Option<&LandingId> {
        match self {
            Self::Landing(landing) => Some(landing),
            _ => None,
        }
    }

    /// The task whose result it is.
    pub fn result(&self) -> Option<&TaskId> {
        match self {
            Self::Result(task) => Some(task),
            _ => None,
        }
    }
}

/// A person's message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Said {
    pub event: EventId,
    pub sender: UserId,
    pub at: Time,
    pub text: String,
    pub attachment: Option<Attachment>,
    /// Where it stands, if that is not the actor's own thread, or what it answers.
    pub context: Option<String>,
    /// The message that it replies to.
    #[serde(default)]
    pub reply_to: Option<EventId>,
}

impl Said {
    /// Plain words, as the sender of `event` gave them.
    pub fn of(event: &Event, text: impl Into<String>) -> Self {
        Self {
            event: event.id.clone(),
            sender: event.sender.clone(),
            at: event.at.into(),
            text: text.into(),
            attachment: None,
            context: None,
            reply_to: None,
        }
    }
}
