//! The rules that tie a config's values together. The first one that is broken is the error.

mod agent;
mod confine;
mod forge;
mod room;
mod spending;
mod terminal;
mod value;

use std::{path::Path, time::Duration};

use taskloom_context_mcp::MAX_RUN_DIR_BYTES;

use self::value::{
    check_cron, check_homeserver, check_mention, check_name, check_room, check_user,
    check_user_patterns, invalid,
};
use super::Config;
use crate::{Code, Error, Result};

/// Far from where adding it to a clock would overflow.
const LONGEST: Duration = Duration::from_hours(24 * 3660);

impl Config {
    pub(super) fn check(&self) -> Result<()> {
        self.check_run_dir()?;
        self.check_matrix_and_access()?;
        self.check_limits()?;
        spending::check_cost_limits(&self.limits)?;
        self.check_team()?;
        for (name, forge) in &self.forges {
            self.check_forge(name, forge)?;
        }
        for (alias, rules) in &self.rooms {
            self.check_room_rules(alias, rules)?;
        }
        self.check_resources()?;
        self.check_schedules()?;
        self.check_hooks()
    }

    fn check_run_dir(&self) -> Result<()> {
        let bytes = self.socket_dir().as_os_str().len();
        if bytes <= MAX_RUN_DIR_BYTES {
            return Ok(());
        }
        let message = format!(
            "`run_dir` has {bytes} bytes, and a socket's path leaves it {MAX_RUN_DIR_BYTES}."
        );
        let fix = "Choose a shorter `run_dir`, or leave it out.";
        Err(Error::new(Code::RunDirTooLong, message, fix))
    }

    fn check_matrix_and_access(&self) -> Result<()> {
        if let Some(matrix) = &self.matrix {
            if self.access.is_none() {
                let fix = "Add [access] with users = [\"@you:example.org\"]: nobody is allowed by \
                           default.";
                return invalid("access", "is required with [matrix]", fix);
            }
            check_homeserver("matrix.homeserver", &matrix.homeserver)?;
        }
        if let Some(access) = &self.access {
            check_user_patterns("access.users", Some(&access.users))?;
            check_user_patterns("access.approvers", access.approvers.as_deref())?;
        }
        Ok(())
    }

    fn check_limits(&self) -> Result<()> {
        let limits = &self.limits;
        let zeros = [
            ("max_live_agents", limits.max_live_agents == 0),
            ("max_turns_per_hour", limits.max_turns_per_hour == 0),
            ("max_turns_per_day", limits.max_turns_per_day == Some(0)),
            ("stall_timeout", limits.stall_timeout.is_zero()),
            ("task_deadline", limits.task_deadline.is_zero()),
            ("approval_timeout", limits.approval_timeout.is_zero()),
            ("max_backlog_age", limits.max_backlog_age.is_zero()),
        ];
        for (key, is_zero) in zeros {
            if is_zero {
                return invalid(&format!("limits.{key}"), "is 0", "Raise it, or leave it out.");
            }
        }
        let durations = [
            ("idle_timeout", limits.idle_timeout),
            ("stall_timeout", limits.stall_timeout),
            ("task_deadline", limits.task_deadline),
            ("approval_timeout", limits.approval_timeout),
            ("stop_grace", limits.stop_grace),
            ("max_backlog_age", limits.max_backlog_age),
        ];
        for (key, duration) in durations {
            if duration > LONGEST {
                return invalid(&format!("limits.{key}"), "is over 10 years", "Lower it.");
            }
        }
        Ok(())
    }

    fn check_team(&self) -> Result<()> {
        if self.agents.is_empty() {
            return invalid("agents", "is empty", "Add an [agents.NAME] table.");
        }
        for (name, agent) in &self.agents {
            self.check_agent(name, agent)?;
        }
        for (name, peer) in &self.peers {
            check_name("peers", name)?;
            check_user(&format!("peers.{name}.user"), &peer.user)?;
            if self.agents.contains_key(name) {
                return invalid(&format!("peers.{name}"), "has an agent's name", "Rename one.");
            }
        }
        for name in self.team() {
            if let Some(user) = self.user_of(name)
                && let Some(first) = self.name_of(&user)
                && first != name
            {
                let problem = format!("has the same `user` as `{first}`");
                return invalid(name, &problem, "Give each agent an account of its own.");
            }
        }
        Ok(())
    }

    fn check_resources(&self) -> Result<()> {
        for (name, resource) in &self.resources {
            let table = format!("resources.{name}");
            if resource.slots == 0 {
                return invalid(&table, "has no slots", "Set `slots` to 1 or more.");
            }
            for window in &resource.windows {
                check_cron(&table, &window.cron, &window.time_zone)?;
            }
        }
        Ok(())
    }

    fn check_schedules(&self) -> Result<()> {
        for schedule in &self.schedules {
            check_cron("schedules", &schedule.cron, &schedule.time_zone)?;
            self.check_task("schedules", &schedule.room, &schedule.agent, &schedule.prompt)?;
            check_mention("schedules", schedule.mention.as_deref())?;
        }
        Ok(())
    }

    fn check_hooks(&self) -> Result<()> {
        for (name, hook) in &self.hooks {
            let table = format!("hooks.{name}");
            check_name("hooks", name)?;
            if self.http.is_none() {
                let fix = "Add [http] with listen = \"127.0.0.1:8787\".";
                return invalid(&table, "needs [http]", fix);
            }
            if hook.secret_env.is_some() == hook.secret_file.is_some() {
                let problem = "needs exactly one of `secret_env` and `secret_file`";
                return invalid(&table, problem, "Set one of them.");
            }
            self.check_task(&table, &hook.room, &hook.agent, &hook.prompt)?;
            check_mention(&table, hook.mention.as_deref())?;
            if let Some(forge) = &hook.forge {
                self.check_is_forge(&format!("{table}.forge"), forge)?;
                self.check_is_no_terminal(&format!("{table}.agent"), &hook.agent)?;
            }
        }
        Ok(())
    }

    /// The task that a schedule or a hook starts.
    fn check_task(&self, table: &str, room: &str, agent: &str, prompt: &str) -> Result<()> {
        check_room(&format!("{table}.room"), room)?;
        if prompt.trim().is_empty() {
            return invalid(
                &format!("{table}.prompt"),
                "is empty",
                "Say what the agent should do.",
            );
        }
        self.check_is_agent(&format!("{table}.agent"), agent)
    }

    fn check_is_agent(&self, key: &str, name: &str) -> Result<()> {
        if self.agents.contains_key(name) {
            return Ok(());
        }
        let names: Vec<_> = self.agents.keys().map(String::as_str).collect();
        let fix = format!("Name one of: {}.", names.join(", "));
        invalid(key, &format!("names \"{name}\", which is no agent"), &fix)
    }

    /// Checks that every secret that the config names can be read, and that every working folder is
    /// there.
    pub fn check_environment(&self) -> Result<()> {
        for (name, agent) in &self.agents {
            agent.login(name)?;
            for (service, settings) in agent.confine.iter().flat_map(|it| &it.services) {
                settings.secret(name, service)?;
            }
        }
        for (name, agent) in &self.agents {
            check_workdir(&format!("agents.{name}"), &agent.workdir)?;
        }
        for (id, rules) in &self.rooms {
            if let Some(workdir) = &rules.workdir {
                check_workdir(&format!("rooms.\"{id}\""), workdir)?;
            }
        }
        for (name, hook) in &self.hooks {
            hook.secret(name)?;
        }
        for (name, forge) in &self.forges {
            forge.token(name)?;
        }
        Ok(())
    }
}

fn check_workdir(table: &str, folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let problem = format!("is {}, which is no folder", folder.display());
    invalid(&format!("{table}.workdir"), &problem, "Create it, or correct the path.")
}
