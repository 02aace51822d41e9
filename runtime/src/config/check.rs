//! The rules that tie a config's values together.

use std::time::Duration;

use jiff::Timestamp;
use taskloom_context_mcp::{MAX_RUN_DIR_BYTES, SERVER_NAME};

use super::{Agent, Config, Schedule, Workspace};
use crate::{Code, Error, Result, model::MAX_MENTIONED};

/// Far from where adding it to a clock would overflow.
const LONGEST: Duration = Duration::from_hours(24 * 3660);
const TOOL_KINDS: [&str; 9] =
    ["read", "edit", "delete", "move", "search", "execute", "think", "fetch", "other"];

fn require(holds: bool, key: &str, problem: &str, fix: &str) -> Result<()> {
    holds
        .then_some(())
        .ok_or_else(|| Error::new(Code::InvalidConfig, format!("`{key}` {problem}."), fix))
}

fn name(key: &str, name: &str) -> Result<()> {
    let plain =
        !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it));
    require(
        plain,
        key,
        &format!("has the name \"{name}\""),
        "Use letters, digits, `-`, `_` and `.` alone.",
    )
}

fn is_id(id: &str, sigil: char) -> bool {
    let parts = id.strip_prefix(sigil).and_then(|rest| rest.split_once(':'));
    parts.is_some_and(|(name, server)| !name.is_empty() && !server.is_empty())
        && !id.contains(char::is_whitespace)
}

fn user(key: &str, id: &str) -> Result<()> {
    require(
        is_id(id, '@'),
        key,
        &format!("has \"{id}\", which is no user id"),
        "Write it as @name:example.org.",
    )
}

fn users<'a>(key: &str, patterns: impl IntoIterator<Item = &'a String>) -> Result<()> {
    patterns
        .into_iter()
        .filter(|it| !it.starts_with("*:"))
        .try_for_each(|pattern| user(key, pattern))
}

fn mention(table: &str, people: Option<&[String]>) -> Result<()> {
    let key = format!("{table}.mention");
    let people = people.unwrap_or_default();
    require(
        people.len() <= MAX_MENTIONED,
        &key,
        &format!("has over {MAX_MENTIONED} people"),
        "Name fewer.",
    )?;
    people.iter().try_for_each(|id| user(&key, id))
}

fn room(key: &str, room: &str) -> Result<()> {
    let problem = format!("has \"{room}\", which is no room");
    require(
        is_id(room, '#') || room.starts_with('!'),
        key,
        &problem,
        "Write an alias as #dev:example.org, or an id.",
    )
}

fn cron(key: &str, cron: &str, time_zone: &str) -> Result<()> {
    let fix = "Write five fields, as in \"0 9 * * MON-FRI\", and a zone such as \"Europe/Berlin\".";
    let next = Schedule::next(cron, time_zone, Timestamp::now());
    next.map(drop).map_err(|why| Error::new(Code::InvalidConfig, format!("`{key}`: {why}."), fix))
}

impl Config {
    pub(super) fn check(&self) -> Result<()> {
        let bytes = self.socket_dir().as_os_str().len();
        if bytes > MAX_RUN_DIR_BYTES {
            let message = format!(
                "`run_dir` has {bytes} bytes, and a socket's path leaves it {MAX_RUN_DIR_BYTES}."
            );
            return Err(Error::new(
                Code::RunDirTooLong,
                message,
                "Choose a shorter `run_dir`, or leave it out.",
            ));
        }
        let fix = "Add [access] with users = [\"@you:example.org\"]: nobody is allowed by default.";
        require(
            self.matrix.is_none() || self.access.is_some(),
            "access",
            "is required with [matrix]",
            fix,
        )?;
        if let Some(matrix) = &self.matrix {
            let given = &matrix.homeserver;
            let url = url::Url::parse(&if given.contains("://") {
                given.clone()
            } else {
                format!("https://{given}")
            });
            let usable = url.is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
            require(
                usable,
                "matrix.homeserver",
                "is no URL or server name",
                "Write https://matrix.example.org.",
            )?;
        }
        if let Some(access) = &self.access {
            users("access.users", &access.users)?;
            users("access.approvers", access.approvers.iter().flatten())?;
        }
        self.check_limits()?;
        require(!self.agents.is_empty(), "agents", "is empty", "Add an [agents.NAME] table.")?;
        for (name, agent) in &self.agents {
            self.check_agent(name, agent)?;
        }
        for (peer, settings) in &self.peers {
            name("peers", peer)?;
            user(&format!("peers.{peer}.user"), &settings.user)?;
            require(
                !self.agents.contains_key(peer),
                &format!("peers.{peer}"),
                "has an agent's name",
                "Rename one.",
            )?;
        }
        for member in self.team() {
            let first = self.user_of(member).and_then(|user| self.name_of(&user)).unwrap_or(member);
            let problem = format!("has the same `user` as `{first}`");
            require(first == member, member, &problem, "Give each agent an account of its own.")?;
        }
        for (alias, rules) in &self.rooms {
            room("rooms", alias)?;
            let key = format!("rooms.\"{alias}\".default_agent");
            rules.default_agent.iter().try_for_each(|agent| self.known_agent(&key, agent))?;
        }
        for (resource, settings) in &self.resources {
            let key = format!("resources.{resource}");
            require(settings.slots > 0, &key, "has no slots", "Set `slots` to 1 or more.")?;
            settings
                .windows
                .iter()
                .try_for_each(|window| cron(&key, &window.cron, &window.time_zone))?;
        }
        self.check_triggers()
    }

    fn check_limits(&self) -> Result<()> {
        let limits = &self.limits;
        let positive = [
            ("max_live_agents", limits.max_live_agents > 0),
            ("max_turns_per_hour", limits.max_turns_per_hour > 0),
            ("max_turns_per_day", limits.max_turns_per_day != Some(0)),
            ("stall_timeout", !limits.stall_timeout.is_zero()),
            ("task_deadline", !limits.task_deadline.is_zero()),
            ("approval_timeout", !limits.approval_timeout.is_zero()),
            ("max_backlog_age", !limits.max_backlog_age.is_zero()),
        ];
        let check = |(key, holds)| {
            require(holds, &format!("limits.{key}"), "is 0", "Raise it, or leave it out.")
        };
        positive.into_iter().try_for_each(check)?;
        let durations = [
            ("idle_timeout", limits.idle_timeout),
            ("stall_timeout", limits.stall_timeout),
            ("task_deadline", limits.task_deadline),
            ("approval_timeout", limits.approval_timeout),
            ("stop_grace", limits.stop_grace),
            ("max_backlog_age", limits.max_backlog_age),
        ];
        let check = |(key, it)| {
            require(it <= LONGEST, &format!("limits.{key}"), "is over 10 years", "Lower it.")
        };
        durations.into_iter().try_for_each(check)
    }

    fn known_agent(&self, key: &str, agent: &str) -> Result<()> {
        let fix =
            format!("Name one of: {}.", self.agents.keys().cloned().collect::<Vec<_>>().join(", "));
        require(
            self.agents.contains_key(agent),
            key,
            &format!("names \"{agent}\", which is no agent"),
            &fix,
        )
    }

    fn check_agent(&self, agent_name: &str, agent: &Agent) -> Result<()> {
        let (table, key) =
            (format!("agents.{agent_name}"), |key: &str| format!("agents.{agent_name}.{key}"));
        name("agents", agent_name)?;
        let lists = [&agent.command, &agent.run, &agent.dispatch];
        let programs =
            lists.iter().filter(|it| it.is_some()).count() + usize::from(agent.preset.is_some());
        let fix = "Set exactly one of `preset`, `command`, `run` and `dispatch`.";
        require(programs == 1, &table, &format!("has {programs} programs"), fix)?;
        let filled =
            lists.into_iter().chain([&agent.setup]).flatten().all(|words| !words.is_empty());
        require(
            filled,
            &table,
            "has an empty `command`, `run`, `dispatch` or `setup`",
            "Fill it in, or remove it.",
        )?;
        require(
            !agent.workdir.as_os_str().is_empty(),
            &key("workdir"),
            "is required",
            "Name the folder it works in.",
        )?;
        if self.matrix.is_some() {
            require(
                agent.user.is_some(),
                &key("user"),
                "is required with [matrix]",
                "Name the agent's account.",
            )?;
            let variables = [&agent.password_env, &agent.token_env].into_iter().flatten().count();
            let secrets =
                variables + [&agent.password_file, &agent.token_file].into_iter().flatten().count();
            let fix =
                "Set exactly one of `password_env`, `password_file`, `token_env` and `token_file`.";
            require(secrets == 1, &table, &format!("has {secrets} ways to log in"), fix)?;
        }
        agent.user.iter().try_for_each(|id| user(&key("user"), id))?;
        users(&key("users"), agent.users.iter().flatten())?;
        users(&key("approvers"), agent.approvers.iter().flatten())?;
        agent.rooms.iter().try_for_each(|it| room(&key("rooms"), it))?;
        agent.roles.iter().try_for_each(|role| name(&key("roles"), role))?;
        for caller in agent.accepts_from.iter().flatten().filter(|it| !self.peers.contains_key(*it))
        {
            self.known_agent(&key("accepts_from"), caller)?;
        }
        for address in agent.dispatch.iter().flatten() {
            let target = address.trim_start_matches("all:").split('@').next().unwrap_or_default();
            let known = self
                .team()
                .any(|name| name == target || self.roles_of(name).iter().any(|it| it == target));
            let problem = format!("names \"{address}\", which is no other agent, peer or role");
            require(
                known && target != agent_name,
                &key("dispatch"),
                &problem,
                "Correct the name.",
            )?;
        }
        for rule in &agent.allow {
            let words = rule.strip_prefix("execute:").is_some_and(|words| !words.trim().is_empty());
            let fix = format!(
                "Use `execute:` and a command's first words, or one of: {}.",
                TOOL_KINDS.join(", ")
            );
            require(
                words || TOOL_KINDS.contains(&rule.as_str()),
                &key("allow"),
                &format!("has \"{rule}\""),
                &fix,
            )?;
        }
        for (server, settings) in &agent.mcp_servers {
            let key = key(&format!("mcp_servers.{server}"));
            // Some agents join a server's name to its tools' names, and ours need no approval.
            require(
                !server.starts_with(SERVER_NAME),
                &key,
                "is named like taskloom's own server",
                "Rename it.",
            )?;
            let one = settings.command.as_ref().is_some_and(|it| !it.is_empty())
                != settings.url.is_some();
            require(one, &key, "needs exactly one of `command` and `url`", "Set one of them.")?;
        }
        let has_its_tools = agent.tool_set == super::ToolSet::Full
            || (agent.run.is_none() && agent.dispatch.is_none());
        require(
            has_its_tools,
            &key("tool_set"),
            "does not suit `run` or `dispatch`",
            "Leave it out.",
        )?;
        let has_settings = agent.preset.is_some() || !agent.trust_repository;
        require(has_settings, &key("trust_repository"), "is for presets alone", "Leave it out.")?;
        let in_worktree = agent.workspace == Workspace::Worktree
            || (agent.base.is_none() && agent.setup.is_none());
        require(
            in_worktree,
            &table,
            "has `base` or `setup`, and no worktree",
            "Set workspace = \"worktree\".",
        )?;
        let fix = "Remove one: a sandbox is made for one thread, so it can't be started ahead.";
        require(!agent.sandbox || agent.spare == 0, &table, "has both `sandbox` and `spare`", fix)?;
        require(agent.spare <= 64, &key("spare"), "is over 64", "Lower it.")
    }

    fn check_triggers(&self) -> Result<()> {
        let task = |key: &str, at: &str, agent: &str, prompt: &str| {
            room(&format!("{key}.room"), at)?;
            require(
                !prompt.trim().is_empty(),
                &format!("{key}.prompt"),
                "is empty",
                "Say what the agent should do.",
            )?;
            self.known_agent(&format!("{key}.agent"), agent)
        };
        for schedule in &self.schedules {
            cron("schedules", &schedule.cron, &schedule.time_zone)?;
            task("schedules", &schedule.room, &schedule.agent, &schedule.prompt)?;
            mention("schedules", schedule.mention.as_deref())?;
        }
        for (hook, settings) in &self.hooks {
            let key = format!("hooks.{hook}");
            name("hooks", hook)?;
            require(
                self.http.is_some(),
                &key,
                "needs [http]",
                "Add [http] with listen = \"127.0.0.1:8787\".",
            )?;
            let one = settings.secret_env.is_some() != settings.secret_file.is_some();
            require(
                one,
                &key,
                "needs exactly one of `secret_env` and `secret_file`",
                "Set one of them.",
            )?;
            task(&key, &settings.room, &settings.agent, &settings.prompt)?;
            mention(&key, settings.mention.as_deref())?;
        }
        Ok(())
    }

    /// Checks that every secret that the config names can be read, and that every working folder is
    /// there.
    pub fn check_environment(&self) -> Result<()> {
        for (name, agent) in &self.agents {
            agent.login(name)?;
        }
        let agents =
            self.agents.iter().map(|(name, agent)| (format!("agents.{name}"), &agent.workdir));
        let rooms = self
            .rooms
            .iter()
            .filter_map(|(id, rules)| Some((format!("rooms.\"{id}\""), rules.workdir.as_ref()?)));
        for (table, folder) in agents.chain(rooms) {
            let problem = format!("is {}, which is no folder", folder.display());
            require(
                folder.is_dir(),
                &format!("{table}.workdir"),
                &problem,
                "Create it, or correct the path.",
            )?;
        }
        self.hooks.iter().try_for_each(|(name, hook)| hook.secret(name).map(drop))
    }
}
