//! Whom of a room a message mentions.

use taskloom_transports::{Member, UserId};

use super::{
    mention::{Mention, Mentions},
    route::Addressed,
};
use crate::config::Config;

/// `members` are all that it may name, and `agents` are this daemon's in the room.
pub fn addressed(
    config: &Config,
    sender: &UserId,
    mentions: &Mentions<'_>,
    members: &[Member],
    agents: &[String],
) -> Addressed {
    let present = members.iter().map(|member| (&member.id, member.name.as_deref()));
    let absent = mentions.by_id().filter(|user| members.iter().all(|member| member.id != **user));

    let mut addressed = Addressed::default();
    if mentions.calls_the_room() {
        addressed.people = Some(Mention::Written);
    }
    for (user, display_name) in present.chain(absent.map(|user| (user, None))) {
        if user == sender {
            continue;
        }
        let team_name = config.name_of(user);
        let names: Vec<_> = team_name.into_iter().chain(display_name).collect();
        let Some(how) = mentions.find(user, &names) else { continue };
        match team_name {
            Some(name) if agents.iter().any(|agent| agent == name) => {
                addressed.agents.push((name.to_owned(), how));
            }
            Some(_) => addressed.peers = true,
            None => addressed.people = addressed.people.max(Some(how)),
        }
    }
    addressed.agents.sort_by(|(one, _), (other, _)| one.cmp(other));
    addressed.agents.dedup_by(|(one, _), (other, _)| one == other);
    addressed
}

/// What a mention before a command can look like.
pub fn team_names(config: &Config, members: &[Member]) -> Vec<String> {
    let mut names = Vec::new();
    for member in members {
        let Some(name) = config.name_of(&member.id) else { continue };
        let display_name = member.name.as_deref().unwrap_or(name);
        let forms = [name, member.id.as_str(), member.id.local_part(), display_name];
        names.extend(forms.map(str::to_owned));
    }
    names
}
