//! All that can happen to the store.

use taskloom_context_mcp::{
    SpawnId,
    actions::{Land, SendMessage},
};
use taskloom_transports::{EventId, RoomId, UserId};

use crate::{
    Error,
    apply::{
        routing::sync::Synced,
        tasks::assign::Assignment,
        tools::{ToolCall, caller::ToolCaller},
        turns::{
            begin::{NewSession, WarmProcess},
            end::Report,
        },
    },
    decide::{host::Refusal, permission::Request},
    model::*,
    render::progress::Activity,
};

/// One change to the store, as data. Its [`Reply`](super::Reply) is `Done`, unless it names
/// another.
///
/// An input that names a `run` or a `caller` does nothing once that attempt is over.
#[derive(Clone, Debug)]
pub enum Input {
    // From an agent's account.
    /// The account has read a batch: its rooms, its events and its new cursor.
    Synced { agent: String, user: UserId, batch: Synced },
    /// The key of an event has come.
    Decrypted { agent: String, incoming: Box<Incoming> },
    /// An event that lacked its key is gone, or is nothing that routing reads.
    NothingToRoute(EventId),
    /// The account is joining a room, which the config knows by these names.
    Joining { room: RoomId, names: Vec<String>, direct: bool },
    /// An account has caught up, so its agent can take what waited for it.
    AccountOnline,
    /// The server says that this key signs a user's devices.
    IdentitySeen { user: UserId, identity: String },

    // From the outbox.
    /// A post has become an event.
    Posted { post: PostId, room: RoomId, event: EventId },
    /// The server will never take a post.
    Undeliverable { post: PostId, error: Error },
    /// A post has nowhere to go.
    DropPost(PostId),
    /// A post's agent has left the config, and has no account any more.
    Stranded(PostId),
    /// The agent has made a direct message with a person.
    MadeDirect { room: RoomId, agent: String, person: UserId, encrypted: bool },

    // From an actor or its supervisor.
    /// The actor has a process slot. Replies with `Plan`.
    BeginTurn { actor: ActorKey, warm: Option<WarmProcess> },
    /// A new process is about to be prompted. Replies with `Flag`: whether it may be.
    SessionReady { actor: ActorKey, run: RunId, session: Box<NewSession> },
    /// The running turn can take messages. Replies with `Steered`.
    Steer { actor: ActorKey, run: RunId },
    /// The agent turned down these inbox rows, which were steered into its turn.
    Unsteer { actor: ActorKey, rows: Vec<String> },
    /// The turn has something new to show.
    ShowProgress { actor: ActorKey, run: RunId, activity: Activity },
    /// The turn has got this far.
    KeepSteps { actor: ActorKey, run: RunId, steps: Vec<String> },
    /// A process has a new plan.
    KeepPlan { actor: ActorKey, spawn: SpawnId, plan: Vec<PlanStep> },
    /// A process has reported its cost, in a turn or after one.
    Cost { actor: ActorKey, spawn: SpawnId, tab: Tab },
    /// The actor has waited a while for a process slot.
    ShowWaiting(ActorKey),
    /// The agent asks to do what no rule decides. Replies with `Asked`.
    AskPermission { actor: ActorKey, run: RunId, request: Box<Request>, steps: Vec<String> },
    /// The agent asks one question of a form. Replies with `Asked`.
    Elicit { actor: ActorKey, run: RunId, question: String, options: Vec<String> },
    /// A confined process connects to this `NAME:PORT`, which is not listed.
    AskHost { actor: ActorKey, host: String },
    /// Its connection to this `NAME:PORT` has been refused.
    HostRefused { actor: ActorKey, host: String, why: Refusal },
    /// The daemon has something to post in the actor's thread.
    Say { actor: ActorKey, draft: Box<Draft> },
    /// An attempt has ended. Replies with `Flag`: whether the actor has another turn to start.
    EndTurn { actor: ActorKey, run: RunId, report: Box<Report> },
    /// The actor is gone without a report, as after a panic.
    ActorLost(ActorKey),

    // From a terminal session, whose turns begin with `BeginTurn` too.
    /// It has connected. This fails if another has its agent.
    SessionOpened { agent: String, session: SpawnId },
    /// It has gone.
    SessionLeft { agent: String, session: SpawnId },
    /// It calls a tool outside a turn, and needs a thread in this room.
    OwnThread { agent: String, session: SpawnId, room: RoomId },
    /// Its `SessionReady`. Replies with `Flag`: whether it may have the prompt.
    ReadTurn { turn: ReadTurn, session: Box<NewSession>, given: serde_json::Value },
    /// It asks for a turn, and the one that it had is over, or its own thread is stopped.
    MoveOn { agent: String, session: SpawnId },
    /// Its `EndTurn`. Replies with `Flag`: whether the turn was still open.
    EndReadTurn { agent: String, session: SpawnId, turn: TurnId, text: String },

    // From an agent's tools.
    /// Replies with `Json`: the tool's result.
    ToolCall { caller: ToolCaller, call: ToolCall },
    /// Replies with `Replayed`: the first result, if this message has been sent.
    SentBefore { caller: ToolCaller, call: SendMessage },

    /// Replies with `Replayed`: the first result if this is a repeat, or else a refusal.
    LandedBefore { caller: ToolCaller, call: Land },

    // From the loop that runs landings' git.
    /// The worktree of a landing that a person has asked for has this change, or none to land.
    Frozen { landing: LandingId, frozen: Result<Frozen, Error> },
    /// An attempt at a landing's step has ended.
    Found { landing: LandingId, attempt: u32, finding: Finding },

    // From the loop that works on reviews.
    /// The forge has shown the pull request, after so many deliveries.
    PullRead { review: String, deliveries: u32, reading: Box<Reading> },
    /// The forge has the end of a round, or has refused it in these words.
    RoundReported { review: String, task: TaskId, refusal: Option<String> },
    /// All that could be done for it has been.
    ReviewTried { review: String, blocker: Option<Error> },

    // From the handle.
    /// A forge's hook names a pull request. Replies with `Flag`: whether that delivery is new.
    Delivered { hook: String, number: u64, digest: String },
    /// A script or a hook gives a task. Replies with `Assigned`.
    Assign(Assignment),
    /// A person stops a task from outside the chat.
    StopTask(TaskId),
    /// A host program lands the change of the thread at `root`.
    Land { landing: LandingId, room: String, root: EventId, message: String },
    /// A host program withdraws a landing.
    CancelLanding(LandingId),
    /// A command makes or renews its claim. Replies with `Claim`.
    HoldClaim(Claim),
    /// A person reserves a resource, from `start` or as early as can be. Replies with `Claim`.
    BookClaim { resource: String, reason: String, minutes: u32, start: Option<Time> },
    /// Replies with `Time`: the start of the resource's earliest free stretch.
    PlanClaim { resource: String, minutes: u32 },
    /// A command's claim or a person's booking ends.
    ReleaseClaim(ClaimId),
    /// The operator says that this key signs a user's devices.
    Trust { user: UserId, identity: String },

    // From the daemon itself.
    /// It has started, and no process of the last one runs.
    Started,
    /// It has a new config.
    Configured,
    /// It starts no more turns.
    Draining,
    /// The machine has slept since this time.
    Slept(Time),
    /// A timer's time has come.
    TimerDue(Due),
    /// It tries whether the store takes writes again.
    Probe,
}
