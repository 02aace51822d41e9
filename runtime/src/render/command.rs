//! The short replies to chat commands.

use std::collections::BTreeMap;

use jiff::civil;

use super::{
    markdown::{code, link},
    notice::list,
    one_line,
};
use crate::{
    decide::card::Unclear,
    model::{Draft, Offers},
};

pub fn no_thread() -> Draft {
    Draft::notice("no_thread", "That command works in a thread with an agent.")
}

pub fn nothing_to_retry() -> Draft {
    Draft::notice("nothing_to_retry", "No turn here has failed or is blocked.")
}

pub fn no_worktree() -> Draft {
    Draft::notice("diff", "This thread has no worktree.")
}

pub fn new_session(agent: &str) -> Draft {
    Draft::notice("new_session", format!("{agent} starts its next turn here with a fresh session."))
}

pub fn mode_needs_approver() -> Draft {
    Draft::notice("not_approver", "Only an approver can see or change the mode.")
}

/// `what` is `model` or `mode`.
pub fn chosen(what: &str, agent: &str, id: &str) -> Draft {
    Draft::notice(what, format!("{agent} uses the {what} {} here from its next turn.", code(id)))
}

pub fn not_offered(agent: &str, name: &str) -> Draft {
    let text =
        format!("{agent} offers no command {}. `!help` lists those that it does.", code(name));
    Draft::notice("unknown_command", text)
}

// `!set`

/// `chosen` is what `!set` has set here, by the options' ids.
pub fn options(agent: &str, offers: &Offers, chosen: &BTreeMap<String, String>) -> Draft {
    let mut lines = Vec::new();
    let own = [("model", &offers.models), ("mode", &offers.modes)];
    let others = offers.options.iter().map(|option| (option.id.as_str(), &option.choices));
    for (id, choices) in own.into_iter().chain(others).filter(|(_, it)| !it.all.is_empty()) {
        let current = chosen.get(id).or(choices.current.as_ref());
        let value = |(value, _): &(String, String)| {
            let note = if Some(value) == current { " (in use)" } else { "" };
            format!("{}{note}", code(value))
        };
        let values: Vec<_> = choices.all.iter().map(value).collect();
        lines.push(format!("- {}: {}", code(id), values.join(", ")));
    }
    let heading = format!("{agent} offers these; choose with `!set NAME VALUE`:");
    list("set", &heading, &lines, &format!("{agent} has offered no options in this thread."))
}

/// The list of options, under the words that `!set` could not take.
pub fn no_such_option(typed: &str, mut list: Draft) -> Draft {
    list.text = format!("{} sets nothing.\n\n{}", code(&one_line(typed, 100)), list.text);
    list
}

pub fn option_set(agent: &str, id: &str, value: &str) -> Draft {
    let text = format!("{agent} has {} at {} here from its next turn.", code(id), code(value));
    Draft::notice("set", text)
}

// `!approve` and `!deny`

pub fn card_needs_approver() -> Draft {
    Draft::notice("not_approver", "Only an approver can answer that card.")
}

pub fn card_line(agent: &str, url: Option<&str>) -> String {
    format!("- {}", link(&format!("a request of {agent}"), url))
}

pub fn which_card(why: Unclear, lines: &[String]) -> Draft {
    let heading = match why {
        Unclear::Closed => "That card has closed. These are open:",
        Unclear::JustClosed => {
            "A card has just closed, and you may have meant that one. Reply or react to the one \
             that you mean:"
        }
        Unclear::NotNamed => "Reply or react to the card that you mean:",
    };
    list("open_cards", heading, lines, "No card is waiting for an approval here.")
}

// `!stop`

pub fn which_request(lines: &[String]) -> Draft {
    let heading = "You have several open requests here. Type `!stop` in the one that you mean:";
    list("open_requests", heading, lines, "You have no open request in this room.")
}

// `!me`, `!brief` and `!catchup`

pub fn me_set(language: &str, zone: &str) -> Draft {
    let text =
        format!("Your catch-ups will be in {}, with times in {}.", code(language), code(zone));
    Draft::notice("me", text)
}

pub fn me_unknown_zone(zone: &str) -> Draft {
    let fix = "Write one as `Europe/Berlin` or `America/Toronto`.";
    Draft::notice("me", format!("{} is no time zone. {fix}", code(zone)))
}

pub fn me_usage() -> Draft {
    Draft::notice("me", "Give a language and a time zone, as in `!me fr-CA America/Toronto`.")
}

pub fn brief_on(at: civil::Time, zone: Option<&str>) -> Draft {
    let at = at.strftime("%H:%M");
    let zone = code(zone.unwrap_or("UTC"));
    let text = format!("You will get a private brief of this room each day at {at} in {zone}.");
    Draft::notice("brief", text)
}

pub fn brief_off() -> Draft {
    Draft::notice("brief", "Your daily brief of this room is off.")
}

pub fn brief_usage() -> Draft {
    let text = "Give a time on the 24-hour clock, as in `!brief 08:30`, or `!brief off`.";
    Draft::notice("brief", text)
}

pub fn catchup_usage() -> Draft {
    let text = "Say since when, as in `!catchup 3h`, `!catchup yesterday`, `!catchup 2026-12-24` \
                or `!catchup last`.";
    Draft::notice("catchup", text)
}
