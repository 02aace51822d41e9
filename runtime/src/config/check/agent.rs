//! The rules for one `[agents.NAME]`.

use taskloom_context_mcp::SERVER_NAME;

use super::{
    confine::check_confine,
    spending::check_programs,
    value::{check_name, check_room, check_user, check_user_patterns, invalid},
};
use crate::{
    Result,
    config::{Agent, Config, ToolSet, Workspace},
};

const TOOL_KINDS: [&str; 9] =
    ["read", "edit", "delete", "move", "search", "execute", "think", "fetch", "other"];
const MAX_SPARES: usize = 64;

impl Config {
    pub(super) fn check_agent(&self, name: &str, agent: &Agent) -> Result<()> {
        let table = format!("agents.{name}");
        let key = |key: &str| format!("{table}.{key}");
        check_name("agents", name)?;
        check_program(&table, agent)?;
        self.check_terminal(name, agent)?;
        check_programs(&table, agent)?;
        if agent.workdir.as_os_str().is_empty() {
            return invalid(&key("workdir"), "is required", "Name the folder it works in.");
        }
        if self.matrix.is_some() {
            check_login(&table, agent)?;
        }
        if let Some(user) = &agent.user {
            check_user(&key("user"), user)?;
        }
        check_user_patterns(&key("users"), agent.users.as_deref())?;
        check_user_patterns(&key("approvers"), agent.approvers.as_deref())?;
        for room in &agent.rooms {
            check_room(&key("rooms"), room)?;
        }
        for role in &agent.roles {
            check_name(&key("roles"), role)?;
        }
        for caller in agent.accepts_from.iter().flatten() {
            if !self.peers.contains_key(caller) {
                self.check_is_agent(&key("accepts_from"), caller)?;
            }
        }
        for address in agent.dispatch.iter().flatten() {
            self.check_dispatch_address(&key("dispatch"), name, address)?;
        }
        for rule in &agent.allow {
            check_allow_rule(&key("allow"), rule)?;
        }
        check_mcp_servers(&table, agent)?;
        if let Some(confine) = &agent.confine {
            check_confine(&key("confine"), confine)?;
        }
        check_combinations(&table, agent)
    }

    fn check_dispatch_address(&self, key: &str, dispatcher: &str, address: &str) -> Result<()> {
        let target = address.trim_start_matches("all:").split('@').next().unwrap_or_default();
        let has_role = |name: &str| self.roles_of(name).iter().any(|role| role == target);
        let is_known = self.team().any(|name| name == target || has_role(name));
        if !is_known || target == dispatcher {
            let problem = format!("names \"{address}\", which is no other agent, peer or role");
            return invalid(key, &problem, "Correct the name.");
        }
        Ok(())
    }
}

fn count_set<const N: usize>(keys: [bool; N]) -> usize {
    keys.into_iter().filter(|is_set| *is_set).count()
}

fn check_program(table: &str, agent: &Agent) -> Result<()> {
    let programs = count_set([
        agent.preset.is_some(),
        agent.command.is_some(),
        agent.run.is_some(),
        agent.dispatch.is_some(),
        agent.terminal.is_some(),
    ]);
    if programs != 1 {
        let fix = "Set exactly one of `preset`, `command`, `run`, `dispatch` and `terminal`.";
        return invalid(table, &format!("has {programs} programs"), fix);
    }
    let lists = [&agent.command, &agent.run, &agent.dispatch, &agent.setup];
    if lists.into_iter().flatten().any(Vec::is_empty) {
        let problem = "has an empty `command`, `run`, `dispatch` or `setup`";
        return invalid(table, problem, "Fill it in, or remove it.");
    }
    Ok(())
}

fn check_login(table: &str, agent: &Agent) -> Result<()> {
    if agent.user.is_none() {
        let key = format!("{table}.user");
        return invalid(&key, "is required with [matrix]", "Name the agent's account.");
    }
    let secrets = count_set([
        agent.password_env.is_some(),
        agent.password_file.is_some(),
        agent.token_env.is_some(),
        agent.token_file.is_some(),
    ]);
    if secrets != 1 {
        let fix =
            "Set exactly one of `password_env`, `password_file`, `token_env` and `token_file`.";
        return invalid(table, &format!("has {secrets} ways to log in"), fix);
    }
    Ok(())
}

pub fn check_allow_rule(key: &str, rule: &str) -> Result<()> {
    let is_command = rule.strip_prefix("execute:").is_some_and(|words| !words.trim().is_empty());
    if !is_command && !TOOL_KINDS.contains(&rule) {
        let kinds = TOOL_KINDS.join(", ");
        let fix = format!("Use `execute:` and a command's first words, or one of: {kinds}.");
        return invalid(key, &format!("has \"{rule}\""), &fix);
    }
    Ok(())
}

fn check_mcp_servers(table: &str, agent: &Agent) -> Result<()> {
    for (name, server) in &agent.mcp_servers {
        let key = format!("{table}.mcp_servers.{name}");
        // Some agents join a server's name to its tools' names, and ours need no approval.
        if name.starts_with(SERVER_NAME) {
            return invalid(&key, "is named like taskloom's own server", "Rename it.");
        }
        let has_command = server.command.as_ref().is_some_and(|words| !words.is_empty());
        if has_command == server.url.is_some() {
            return invalid(&key, "needs exactly one of `command` and `url`", "Set one of them.");
        }
    }
    Ok(())
}

/// The keys that need, or rule out, another.
fn check_combinations(table: &str, agent: &Agent) -> Result<()> {
    let key = |key: &str| format!("{table}.{key}");
    let is_built_in = agent.run.is_some() || agent.dispatch.is_some();
    if is_built_in && agent.tool_set != ToolSet::Full {
        return invalid(&key("tool_set"), "does not suit `run` or `dispatch`", "Leave it out.");
    }
    if agent.trust_repository && agent.programs().all(|it| it.preset.is_none()) {
        return invalid(&key("trust_repository"), "is for presets alone", "Leave it out.");
    }
    let needs_worktree = agent.base.is_some() || agent.setup.is_some();
    if needs_worktree && agent.workspace != Workspace::Worktree {
        let fix = "Set workspace = \"worktree\".";
        return invalid(table, "has `base` or `setup`, and no worktree", fix);
    }
    if agent.spare > MAX_SPARES {
        return invalid(&key("spare"), &format!("is over {MAX_SPARES}"), "Lower it.");
    }
    Ok(())
}
