//! The rules for one `[rooms."ALIAS"]`.

use super::{
    agent::check_allow_rule,
    value::{check_room, invalid},
};
use crate::{
    Result,
    config::{Config, Land, RoomAgent, RoomRules, Workspace},
    decide::{
        address::{Address, answers_to},
        protect::Protected,
    },
};

impl Config {
    pub(super) fn check_room_rules(&self, alias: &str, rules: &RoomRules) -> Result<()> {
        let key = |key: &str| format!("rooms.\"{alias}\".{key}");
        check_room("rooms", alias)?;
        if let Some(agent) = &rules.default_agent {
            self.check_is_agent(&key("default_agent"), agent)?;
        }
        if rules.setup.as_ref().is_some_and(Vec::is_empty) {
            return invalid(&key("setup"), "is empty", "Fill it in, or remove it.");
        }
        let has_worktrees = self.agents.values().any(|it| it.workspace == Workspace::Worktree);
        let needs_worktree = [
            ("base", rules.base.is_some()),
            ("setup", rules.setup.is_some()),
            ("land", rules.land.is_some()),
        ];
        for (name, is_set) in needs_worktree {
            if is_set && !has_worktrees {
                let fix = "Give the agents that write code workspace = \"worktree\".";
                return invalid(&key(name), "is set, and no agent has a worktree", fix);
            }
        }
        for (name, own) in &rules.agents {
            self.check_is_agent(&key("agents"), name)?;
            self.check_room_agent(&key(&format!("agents.{name}")), name, own)?;
        }
        match &rules.land {
            Some(land) => self.check_land(&key("land"), land),
            None => Ok(()),
        }
    }

    fn check_room_agent(&self, table: &str, name: &str, own: &RoomAgent) -> Result<()> {
        if let Some(run) = &own.run {
            let key = format!("{table}.run");
            if run.is_empty() {
                return invalid(&key, "is empty", "Fill it in, or remove it.");
            }
            if self.agents.get(name).is_some_and(|agent| agent.run.is_none()) {
                return invalid(&key, "is for an agent that has `run` itself", "Leave it out.");
            }
        }
        for rule in own.allow.iter().flatten() {
            check_allow_rule(&format!("{table}.allow"), rule)?;
        }
        Ok(())
    }

    fn check_land(&self, table: &str, land: &Land) -> Result<()> {
        let key = |key: &str| format!("{table}.{key}");
        if !is_ref_name(&land.into) || land.into.starts_with("taskloom/") {
            let problem = format!("is \"{}\", which is no name for a branch", land.into);
            return invalid(&key("into"), &problem, "Write it as \"main\".");
        }
        if let Some(remote) = &land.remote {
            // It is not shown, since a URL may hold a password.
            if !is_ref_name(remote) {
                let fix = "Name one that `git remote` lists, such as \"origin\".";
                return invalid(&key("remote"), "is no name of a remote", fix);
            }
            if let Some(branch) = land.into.strip_prefix(&format!("{remote}/")) {
                let fix = format!("Write it as \"{branch}\".");
                return invalid(&key("into"), "starts with the remote's name", &fix);
            }
        }
        for (list, addresses) in [("reviews", &land.reviews), ("checks", &land.checks)] {
            for address in addresses {
                self.check_gate(&key(list), address)?;
            }
        }
        if let Err(why) = Protected::by(&land.protect) {
            let fix = "Write each as a line of .gitignore, such as \".ci/**\".";
            return invalid(&key("protect"), &format!("has a bad pattern: {why}"), fix);
        }
        if land.author.is_some() && land.author_parts().is_none() {
            let fix = "Write it as \"Team bots <bots@example.org>\".";
            return invalid(&key("author"), "is no name with an address", fix);
        }
        self.check_proposing(table, land)
    }

    fn check_gate(&self, key: &str, text: &str) -> Result<()> {
        let Address { target, room, .. } = Address::parse(text);
        let mut reached = self.agents.iter().collect::<Vec<_>>();
        reached.retain(|(name, _)| answers_to(self, name, target));
        if reached.is_empty() || room.is_some() {
            let problem = format!("names \"{text}\", which is no agent or role of this daemon");
            return invalid(key, &problem, "Correct the name. A gate works in the landing's room.");
        }
        if let Some((name, _)) = reached.iter().find(|(_, agent)| agent.dispatch.is_some()) {
            let problem =
                format!("reaches {name}, which has `dispatch`, and a gate can't delegate");
            return invalid(key, &problem, "List the agents that it dispatches to.");
        }
        self.check_is_no_terminal(key, text)
    }
}

/// By the rules of `git check-ref-format`, and no option either.
fn is_ref_name(name: &str) -> bool {
    let is_part =
        |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    let is_barred = |it: char| it.is_control() || it.is_whitespace() || "~^:?*[\\".contains(it);
    name.split('/').all(is_part)
        && !name.contains(is_barred)
        && !name.contains("..")
        && !name.contains("@{")
        && !name.starts_with('-')
        && !name.ends_with('.')
        && !["@", "HEAD"].contains(&name)
}
