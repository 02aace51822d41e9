//! What the daemon says for itself.

use std::{path::Path, time::Duration};

use taskloom_transports::UserId;

use super::{
    clip,
    markdown::{code, plain},
    span,
};
use crate::{
    Code, Error,
    config::Agent,
    decide::{command::COMMANDS, turn::Notice},
    model::{Choices, Draft},
};

const LIST_LINES: usize = 30;

/// An error's message can hold what an agent printed, so it is kept from being markup.
pub fn failure(error: &Error) -> Draft {
    let message = plain(&clip(&error.message, 2000));
    Draft::notice(error.code, format!("⚠️ {message}\n\n{}", error.fix))
}

pub fn blocked(error: &Error) -> Draft {
    let mut draft = failure(error);
    draft.text += " The work is kept, and is tried again by itself.";
    draft
}

/// `from` and `to` are two of the agent's programs.
pub fn fell_back(agent: &str, from: &Agent, to: &Agent, chosen_mode: Option<&str>) -> Draft {
    let name = |program: &Agent| match &program.model {
        Some(model) => code(&format!("{} ({model})", program.program_name())),
        None => code(&program.program_name()),
    };
    let (from, to) = (name(from), name(to));
    let mut text = format!(
        "🔀 {agent} has no model in {from}, so its turn goes on in {to}, with the same files. \
         `!new` starts afresh with its first program."
    );
    if let Some(mode) = chosen_mode {
        text.push_str(&format!(" The mode {} does not apply in {to}.", code(mode)));
    }
    Draft::notice("fell_back", text)
}

/// `failures` counts the turns that have failed in a row in this session, this one too.
pub fn turn_over(agent: &str, notice: &Notice, failures: u32) -> Draft {
    let mut draft = match notice {
        Notice::Failure(error) => failure(error),
        Notice::Silence => Draft::notice(
            "no_answer",
            format!("{agent} ended its turn without an answer. Type `!retry`, or ask again."),
        ),
        Notice::Limit => Draft::notice(
            "limit",
            format!("{agent} hit a token or step limit. Reply here to have it go on."),
        ),
    };
    if failures > 1 {
        draft.text += " It keeps failing, so something in its session may be the cause: `!new` \
                       starts a fresh one.";
    }
    draft
}

pub fn draining() -> Draft {
    Draft::notice(
        "draining",
        "⏸️ taskloom is shutting down, and starts no more turns. This work is kept, and goes on \
         when it is back.",
    )
}

pub fn before_the_stop() -> Draft {
    Draft::notice(
        "before_stop",
        "That was written before this thread was stopped, so it was not started. Write again to \
         go on.",
    )
}

pub fn help(own_commands: &[String]) -> Draft {
    let mut text = "Mention an agent to start a thread, and reply there to go on.\n".to_owned();
    for (name, arguments, does) in COMMANDS {
        text.push_str(&format!("\n- `!{name}{arguments}`: {does}"));
    }
    if !own_commands.is_empty() {
        let names: Vec<_> = own_commands.iter().map(|name| code(&format!("!/{name}"))).collect();
        text.push_str(&format!("\n\nThis agent's own commands: {}", names.join(", ")));
    }
    Draft::notice("help", text)
}

pub fn barred_command(name: &str) -> Draft {
    let why = "would change the agent's login or permissions for every thread. Run it in the \
               agent's own program.";
    Draft::notice("barred_command", format!("{} {why}", code(&format!("/{name}"))))
}

pub fn mistyped(typed: &str, nearest: &str) -> Draft {
    Draft::notice(
        "unknown_command",
        format!("There is no `!{typed}`. Did you mean `!{nearest}`? `!help` lists all commands."),
    )
}

/// `what` is `model` or `mode`.
pub fn choices(what: &str, agent: &str, offered: &Choices, current: Option<&str>) -> Draft {
    if offered.all.is_empty() {
        let text = format!("{agent} has offered no choice of {what} in this thread.");
        return Draft::notice(what, text);
    }
    let mut text = format!("{agent} offers these; choose with `!{what} NAME`:\n");
    for (id, name) in &offered.all {
        text.push_str(&format!("\n- {} {}", code(id), plain(name)));
        if current == Some(id.as_str()) {
            text += " (in use)";
        }
    }
    Draft::notice(what, text)
}

/// A heading with lines of a list under it, or `empty`.
pub fn list(code: &str, heading: &str, lines: &[String], empty: &str) -> Draft {
    if lines.is_empty() {
        return Draft::notice(code, empty);
    }
    let shown = &lines[..lines.len().min(LIST_LINES)];
    let mut text = format!("{heading}\n\n{}", shown.join("\n"));
    let more = lines.len() - shown.len();
    if more > 0 {
        text.push_str(&format!("\n- and {more} more"));
    }
    Draft::notice(code, text)
}

pub fn too_old(limit: Duration) -> Draft {
    let text = format!(
        "This was written while taskloom was away, over {} ago, so it was not started. Ask again \
         if it still matters.",
        span(limit)
    );
    Draft::notice("backlog_too_old", text)
}

pub fn worktree_left_behind(agent: &str, worktree: &Path) -> Draft {
    let text = format!(
        "⚠️ {agent} now works in another folder or repository. What it did here before stays in {}.",
        code(&worktree.to_string_lossy())
    );
    Draft::notice("worktree_left_behind", text)
}

pub fn undecryptable() -> Draft {
    Draft::notice(
        "undecryptable",
        "I could not decrypt a message here: its key has not arrived. If it was for an agent, \
         please send it again.",
    )
}

pub fn event_skipped() -> Draft {
    Draft::notice(
        "event_skipped",
        "⚠️ That message was skipped, through a bug in taskloom. Its log has the cause. If it was \
         for an agent, ask again in a new thread.",
    )
}

pub fn messages_missed() -> Draft {
    Draft::notice(
        "messages_missed",
        "⚠️ The server will not give me some of what was written here while I was away. If a \
         request or a `!stop` has had no answer, please send it again.",
    )
}

pub fn identity_changed(user: &UserId, identity: Option<&str>) -> Draft {
    let words = ["taskloom", "trust", user.as_str(), identity.unwrap_or("KEY")];
    let text = format!(
        "Your cryptographic identity has changed, so that was ignored. If you have reset it \
         yourself, tell whoever runs taskloom, in some other way than from this account. They can \
         then run {}.",
        code(&shell_words::join(words))
    );
    Draft::notice("identity_changed", text)
}

/// What is added to a post that another agent sends.
pub fn on_behalf_of(author: &str) -> String {
    format!("\n\n(Sent for {author}, which is not in the config any more.)")
}

pub fn not_encrypted() -> Draft {
    Draft::notice(
        "not_encrypted",
        "This room is encrypted and that message was not, so it was ignored. Send it from a \
         client that encrypts.",
    )
}

pub fn not_signed() -> Draft {
    Draft::notice(
        "unsigned_device",
        "That came from a device that you have not verified, so it was ignored. Verify the \
         device, and send it again.",
    )
}

pub fn no_catchup_writer() -> Draft {
    Draft::notice(
        "no_model",
        "No agent here can write a summary: that takes one with a model, such as a `preset`.",
    )
}

pub fn no_approver(agent: &str) -> Draft {
    Draft::notice(
        "no_approver",
        format!(
            "{agent} asked for an approval, and no approver is in this room, so the answer was \
             no. Invite one, and ask again."
        ),
    )
}

pub fn approver_awaited() -> Draft {
    Draft::notice("no_approver", "No approver is in this room. The card below waits for one.")
}

pub fn budget(what: &str, go_on: &str) -> Draft {
    Draft::notice(Code::BudgetExhausted, format!("⏸️ {what} {go_on}"))
}

/// The code of the notice below.
pub const UNDELIVERABLE: &str = "undeliverable";

pub fn undeliverable(error: &Error) -> Draft {
    let text = format!("⚠️ The server refused one of my messages here: {}", code(&error.message));
    Draft::notice(UNDELIVERABLE, text)
}

pub fn tasks_used_up(refusal: &Error) -> Draft {
    budget(&refusal.message, "Write in this thread to let it go on.")
}

pub fn yield_requested(resource: &str, holder: &str) -> Draft {
    let text = format!(
        "More urgent work waits for {resource}, which {holder} holds. It has been asked to yield."
    );
    Draft::notice("yield_requested", text)
}
