//! Why a change can't land, or has to wait, and what to do about it.

use std::path::Path;

use taskloom_transports::EventId;

use super::some_paths;
use crate::{Code, Error, model::*};

fn cannot_land(message: impl Into<String>, fix: &str) -> Error {
    Error::new(Code::CannotLand, message, fix)
}

pub fn no_land_table() -> Error {
    cannot_land("This room has no `land` table.", "Add one to the config: see docs/landing.md.")
}

pub fn no_thread() -> Error {
    cannot_land("This is no thread with an agent.", "Type `!land` in the thread of the change.")
}

pub fn no_such_thread(root: &EventId) -> Error {
    let message = format!("No thread with an agent starts at {root} in that room.");
    Error::new(Code::ThreadNotFound, message, "Name the room and the thread's first message.")
}

pub fn is_a_gate() -> Error {
    cannot_land("This thread is a landing's gate.", "Land from the thread of the change.")
}

pub fn no_worktree(agent: &str) -> Error {
    let fix = "Ask an agent that has `workspace = \"worktree\"` for the change.";
    cannot_land(format!("{agent} has no worktree in this thread."), fix)
}

pub fn turn_runs(agent: &str) -> Error {
    let message = format!("A turn of {agent} runs or waits here, and may change the files.");
    cannot_land(message, "Wait for its answer, or type `!stop`.")
}

pub fn handed_on() -> Error {
    cannot_land("This thread is being handed on.", "Leave the landing to the next agent.")
}

pub fn task_is_complete() -> Error {
    let fix = "End your turn. Next time, land first, and complete the task with the outcome.";
    cannot_land("The thread's task has been completed already.", fix)
}

pub fn unresolved(paths: &[String]) -> Error {
    let message =
        format!("These files still have conflict markers: {}.", some_paths(paths, paths.len()));
    cannot_land(message, "Resolve the conflicts, and land again.")
}

pub fn nested_repository() -> Error {
    let message = "A new folder is a git repository of its own, so its files would be left out.";
    cannot_land(message, "Remove the `.git` in it, or ignore that folder.")
}

pub fn submodules_behind(paths: &[String]) -> Error {
    let message = format!(
        "These submodules are at an older commit than the branch has, as after a merge: {}.",
        some_paths(paths, paths.len())
    );
    let fix =
        "Check out there the commit that the branch has. A step back is for a person to push.";
    cannot_land(message, fix)
}

/// The server has refused a landing's card or diff.
pub fn not_shown(error: &Error) -> LandingOutcome {
    let words = format!("Its card or its diff could not be posted: {}", error.message);
    LandingOutcome::of(LandingStatus::Failed).saying(words)
}

pub fn bad_message(problem: &str) -> Error {
    Error::new(Code::InvalidArguments, problem, "Give a title, as in `!land Fix the parser`.")
}

pub fn landing_open(id: &LandingId) -> Error {
    let message = format!("This thread has an open landing, {id}.");
    Error::new(Code::LandingOpen, message, "Wait for its outcome, or cancel it first.")
}

pub fn queue_is_full(target: &Target) -> Error {
    let message = format!("200 landings are open on {target}, which is the limit.");
    Error::new(Code::TooLarge, message, "Land again when some have ended.")
}

pub fn no_change(target: &Target) -> Error {
    let message = format!(
        "The worktree's files, ignored ones aside, are what it has taken from {target} or landed \
         there."
    );
    Error::new(Code::NoChange, message, "Change a file first.")
}

pub fn submodules_unpublished(paths: &[String]) -> Error {
    let message = format!(
        "These submodules have edits, or a commit that their remote lacks: {}.",
        some_paths(paths, paths.len())
    );
    let fix = "Have that work pushed to the submodule's own remote, or undo it. The remote of a new \
               submodule counts once a person has put it in the repository's config.";
    Error::new(Code::SubmoduleUnpublished, message, fix)
}

/// `cause` is why its remote can't be read.
pub fn submodule_unverified(cause: &Error) -> Error {
    let message =
        format!("A submodule has changed, and is not known to be published. {}", cause.message);
    Error::new(Code::SubmoduleUnpublished, message, "Undo that change, or land again later.")
}

pub fn no_such_landing(id: &LandingId) -> Error {
    let message = format!("There is no landing {id}.");
    Error::new(Code::LandingNotFound, message, "Take an id from `taskloom landings`.")
}

/// `newest` is the thread's, which has ended or is another agent's.
pub fn none_open(newest: Option<&Landing>) -> Error {
    let mut message = "You have no open landing here.".to_owned();
    if let Some(landing) = newest {
        message.push_str(&format!(" The newest, {}, is {}.", landing.id, landing.status()));
    }
    Error::new(Code::LandingNotFound, message, "Go on with your turn.")
}

pub fn is_being_pushed() -> Error {
    let fix = "End your turn: its outcome comes as a new one.";
    cannot_land("Its push has begun, so it is too late to withdraw it.", fix)
}

/// `entry` is one of `reviews` or `checks`.
pub fn nobody_for(entry: &str) -> LandingOutcome {
    LandingOutcome::failed(Reason::NoRecipient).saying(format!(
        "Nobody can stand for \"{entry}\". A gate is in the room, works for the requester, and is \
         not the change's author."
    ))
}

pub fn remote_unreachable(remote: &str, words: &str) -> Error {
    let message = format!("The remote {remote} can't be used: {words}");
    let fix = "Check the network, and the daemon's access with `taskloom doctor`.";
    Error::new(Code::RemoteUnreachable, message, fix)
}

pub fn checkout_in_the_way(folder: &Path, words: &str) -> Error {
    let message = format!("The checkout in {} can't follow its branch: {words}", folder.display());
    let fix = "Commit, stash or move that work, or switch that checkout to another branch.";
    Error::new(Code::CheckoutInTheWay, message, fix)
}

/// For a commit that has landed, and that a checkout has then failed to follow.
pub fn checkout_is_behind(error: &Error, parent: &str, commit: &str) -> String {
    format!(
        "{}\nUntil it does, it shows this change as undone. Move what is in the way, and run this \
         there: git read-tree -m -u {parent:.10} {commit:.10}",
        error.message
    )
}
