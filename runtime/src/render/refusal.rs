//! Why the rules turn something down, and what to do instead.

use crate::{Code, Error, model::*};

// Messages.

pub fn message_too_large() -> Error {
    Error::new(Code::TooLarge, "That message is over the limit of 256 KiB.", "Send it as a file.")
}

pub fn too_many_messages() -> Error {
    let message = "1,000 messages wait in this thread, which is the limit.";
    Error::new(Code::TooLarge, message, "Send that one again later.")
}

pub fn too_many_cards() -> Error {
    let message = "50 cards are open in this thread, which is the limit.";
    Error::new(Code::TooLarge, message, "End your turn.")
}

pub fn operation_key_conflict() -> Error {
    let message = "That operation id was used with other arguments.";
    Error::new(Code::OperationKeyConflict, message, "Use a new id for a new operation.")
}

pub fn invalid(message: &str) -> Error {
    Error::new(Code::InvalidArguments, message, "Correct it, and try again.")
}

// Budgets.

pub fn barred() -> Error {
    let message = "A person stopped a task or a landing of yours, so you may start no more until a \
                   person writes here.";
    Error::new(Code::Stopped, message, "Say what happened, and end your turn.")
}

pub fn tasks_used_up(tasks: u32) -> Error {
    let message = format!("This request has used all of its {tasks} tasks and handoffs.");
    Error::new(Code::BudgetExhausted, message, "Report where things stand, and end your turn.")
}

pub fn too_few_tasks(left: u32, needed: u32) -> Error {
    let message =
        format!("This request has {left} of its tasks left, and the gates need {needed}.");
    Error::new(Code::BudgetExhausted, message, "Report where things stand, and end your turn.")
}

pub fn hour_used_up(turns: u32) -> Error {
    let message = format!("This thread has had {turns} turns in an hour, which is its limit.");
    Error::new(Code::BudgetExhausted, message, "What waits is kept. Type `!retry` to go on.")
}

pub fn day_used_up(person: &str, turns: u32) -> Error {
    let message = format!("{person} has had {turns} turns today, which is the limit.");
    let fix = "Wait until midnight UTC, or have `max_turns_per_day` raised.";
    Error::new(Code::BudgetExhausted, message, fix)
}

// Tasks.

pub fn empty_prompt() -> Error {
    invalid("The prompt is empty.")
}

pub fn prompt_too_large() -> Error {
    Error::new(Code::TooLarge, "The prompt is over the limit of 256 KiB.", "Put it in a file.")
}

fn name_one_of(names: &[&str]) -> String {
    format!("Name one of: {}.", names.join(", "))
}

pub fn no_agent_in_room(room: &str, known: &[&str]) -> Error {
    Error::new(Code::RoomNotFound, format!("No agent is in {room}."), name_one_of(known))
}

pub fn no_such_agent(room: &str, address: &str, live: &[&str]) -> Error {
    let message = format!("No agent of this daemon in {room} answers to `{address}`.");
    Error::new(Code::NoRecipient, message, name_one_of(live))
}

pub fn no_room_for_address(address: &str) -> Error {
    let message = format!("You are in no room that `{address}` could mean.");
    Error::new(Code::NoRecipient, message, "Choose one of `live`.")
}

pub fn no_assignee(target: &str) -> Error {
    let message = format!("Nobody in the room can take a task for `{target}`.");
    Error::new(Code::NoRecipient, message, "Choose one of `live`.")
}

pub fn cannot_follow(id: &str) -> Error {
    let message = format!(
        "`follows` names {id}, which is no task of yours, or has a round that is still open."
    );
    Error::new(Code::TaskNotFound, message, "Name an ended task, or leave `follows` out.")
}

pub fn follows_stopped_thread() -> Error {
    let fix = "Leave `follows` out, or ask a person to write there.";
    Error::new(Code::Stopped, "A person stopped that task's thread.", fix)
}

pub fn no_such_task(id: &TaskId) -> Error {
    let fix = "Take an id from `taskloom tasks`.";
    Error::new(Code::TaskNotFound, format!("There is no task {id}."), fix)
}

pub fn not_your_task(id: &TaskId) -> Error {
    let fix = "Take an id from get_tasks.";
    Error::new(Code::TaskNotFound, format!("{id} is no task of yours."), fix)
}

pub fn is_a_gates_task(id: &TaskId) -> Error {
    let message = format!("{id} is a landing's gate, which only taskloom starts and ends.");
    Error::new(Code::TaskNotFound, message, "Use land, or cancel_landing.")
}

pub fn from_another_repository(agent: &str) -> Error {
    let message = format!("That folder is not in the repository that {agent} works in.");
    let fix = "Name that repository, or a folder that `git worktree add` has made from it.";
    Error::new(Code::InvalidArguments, message, fix)
}

pub fn from_another_folder(agent: &str) -> Error {
    let message = format!("{agent} works in a shared folder, and would not get those files.");
    Error::new(Code::InvalidArguments, message, "Give it `workspace = \"worktree\"`.")
}

// Handoffs.

pub fn handed_on() -> Error {
    Error::new(Code::NotAccepted, "You have handed this thread on.", "End your turn.")
}

pub fn open_tasks() -> Error {
    let fix = "Wait for them, or cancel them.";
    Error::new(Code::OpenTasks, "Tasks of your own are still awaited.", fix)
}

pub fn already_completed() -> Error {
    Error::new(Code::NotAccepted, "You have completed this task.", "End your turn.")
}

pub fn no_successor(address: &str, live: &[&str]) -> Error {
    let message = format!("No other agent of this daemon in the room answers to `{address}`.");
    Error::new(Code::NoRecipient, message, format!("These could: {}.", live.join(", ")))
}

// Capacity.

pub fn no_such_resource(name: &str, known: &[&str]) -> Error {
    let message = format!("There is no resource `{name}`.");
    if known.is_empty() {
        return Error::new(Code::ResourceNotFound, message, "Add [resources.NAME] to the config.");
    }
    Error::new(Code::ResourceNotFound, message, name_one_of(known))
}

pub fn bad_minutes() -> Error {
    let message = "A claim lasts from 1 to 1440 minutes.";
    Error::new(Code::InvalidArguments, message, "Correct the minutes.")
}

pub fn never_free(resource: &str, minutes: u32) -> Error {
    let message = format!("{resource} is not free for {minutes} minutes within 14 days.");
    Error::new(Code::CapacityUnavailable, message, "Ask for less time.")
}

pub fn not_free_then(resource: &str, start: Time, earliest: Time) -> Error {
    let message = format!(
        "{resource} can't be booked at {start}: it is taken then, or that is over 14 days ahead."
    );
    let fix = format!("The earliest free start is {earliest}.");
    Error::new(Code::CapacityUnavailable, message, fix)
}

pub fn too_many_claims(resource: &str) -> Error {
    let message = format!("{resource} has 1,000 open claims, which is the limit.");
    Error::new(Code::TooLarge, message, "Try later.")
}

pub fn not_your_claim(id: &ClaimId) -> Error {
    let fix = "Use the id that the claim returned.";
    Error::new(Code::ClaimNotFound, format!("{id} is no claim of yours."), fix)
}

pub fn no_snapshot(cause: &Error) -> Error {
    let message = format!("Your files could not be saved for this task. {}", cause.message);
    Error::new(Code::WorkspaceFailed, message, &cause.fix)
}

pub fn nobody_to_send(agent: &str) -> Error {
    let message =
        format!("{agent} is not in the config any more, and no other agent is in its room.");
    Error::new(Code::CannotPost, message, "Drain the daemon before you remove an agent.")
}
