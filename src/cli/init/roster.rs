//! Chooses the agents that this run puts in the room.

use taskloom::{Result, config::Preset};

use super::{arguments::agent_name, job::Job, project};
use crate::{
    cli::{chat, invalid, parse_preset, scribe},
    reviewers::NAMES,
};

/// The agent that runs the project's tests, unless a flag names another.
pub const TESTS: &str = "tests";

pub struct Roster {
    pub agents: Vec<Wanted>,
    /// Whether the room is to have a `land` table.
    pub lands: bool,
}

pub struct Wanted {
    pub name: String,
    pub program: Program,
}

#[derive(PartialEq)]
pub enum Program {
    /// The one that the config has for it.
    Known,
    /// The same, as a check of the room's landings.
    KnownCheck,
    Preset(Preset),
    Command(Vec<String>),
    /// A check with the project's usual test command.
    UsualTests,
    Run(Vec<String>),
    /// One of this binary's agents, which has the agent's name.
    BuiltIn,
    /// It gives its work to the built-in reviewers.
    Dispatch,
    /// The own session of this person.
    Terminal(String),
}

impl Program {
    pub fn is_a_check(&self) -> bool {
        matches!(self, Self::KnownCheck | Self::UsualTests | Self::Run(_))
    }

    fn is_known(&self) -> bool {
        matches!(self, Self::Known | Self::KnownCheck)
    }

    pub fn has_a_model(&self) -> bool {
        matches!(self, Self::Preset(_) | Self::Command(_))
    }
}

impl Roster {
    pub fn choose(job: &Job) -> Result<Self> {
        let team = &job.arguments.team;
        let mut roster = Self { agents: Vec::new(), lands: team.asks_for_landing() };
        for entry in &team.agents {
            roster.add_entry(job, entry)?;
        }
        if job.earlier.is_none() && roster.agents.iter().all(|it| it.program.is_a_check()) {
            roster.add_default_team(job)?;
        }
        if job.adds_a_room() && team.agents.is_empty() {
            roster.add_known_team(job);
        }
        if job.arguments.is_for_dev && job.earlier.is_none() && job.project.branch.is_some() {
            roster.lands |= roster.has_a_model(job) || roster.has_built_in_reviewers(job);
        }
        if roster.lands && !roster.has_a_model(job) && roster.has_built_in_reviewers(job) {
            roster.add(scribe::NAME, Program::BuiltIn);
        }
        roster.add_checks(job)?;
        Ok(roster)
    }

    /// The first word on a name stands.
    fn add(&mut self, name: &str, program: Program) {
        if !self.has(name) {
            self.agents.push(Wanted { name: name.to_owned(), program });
        }
    }

    fn has(&self, name: &str) -> bool {
        self.agents.iter().any(|wanted| wanted.name == name)
    }

    fn add_entry(&mut self, job: &Job, entry: &str) -> Result<()> {
        let wrong = |why: &str| {
            let fix = "Write it as NAME=claude or NAME=run; `taskloom init --help` has the rest.";
            invalid(format!("--agent {entry}: {why}."), fix)
        };
        let (typed, program) = entry.split_once('=').unwrap_or((entry, ""));
        let known = job.known_agent(&agent_name(typed));
        let name = known.map_or_else(|| agent_name(typed), |(name, _)| name.clone());
        if self.has(&name) {
            return Err(wrong("that name is given twice"));
        }
        let program = match program.trim() {
            "" if self.lands && known.is_some_and(|(_, it)| it.run.is_some()) => {
                Program::KnownCheck
            }
            "" if known.is_some() => Program::Known,
            "" => self.next_preset(job).ok_or_else(|| wrong("no coding agent is installed"))?,
            text => parse_program(job, text).map_err(|why| wrong(&why))?,
        };
        self.add(&name, program);
        Ok(())
    }

    /// Where several are installed, the reviewer is another than the lead.
    fn next_preset(&self, job: &Job) -> Option<Program> {
        if let Some(preset) = job.arguments.team.preset {
            return Some(Program::Preset(preset));
        }
        let installed = Preset::ALL.iter().filter(|preset| preset.is_present());
        let taken = self.agents.iter().filter(|it| it.program.has_a_model()).count();
        installed.cycle().nth(taken).copied().map(Program::Preset)
    }

    fn add_default_team(&mut self, job: &Job) -> Result<()> {
        let checks = std::mem::take(&mut self.agents);
        if job.arguments.has_no_model || self.next_preset(job).is_none() {
            self.add("lead", Program::Dispatch);
            NAMES.iter().for_each(|name| self.add(name, Program::BuiltIn));
        } else {
            self.add_entry(job, "lead")?;
            self.add_entry(job, "reviewer")?;
        }
        self.agents.retain(|default| checks.iter().all(|check| check.name != default.name));
        self.agents.extend(checks);
        Ok(())
    }

    /// A check is for its own project, and a person's session for the rooms that they choose.
    fn add_known_team(&mut self, job: &Job) {
        for (name, agent) in job.known_agents() {
            let suits = agent.run.is_none() || job.project.is_at(&agent.workdir);
            if suits && agent.terminal.is_none() {
                self.add(name, Program::Known);
            }
        }
    }

    /// The checks that no `--agent` names.
    fn add_checks(&mut self, job: &Job) -> Result<()> {
        // `dev` lands unasked, and a check runs a model's code with no card.
        let starts_landing = job.starts_landing();
        match job.arguments.team.check.as_deref().map(str::trim) {
            Some("") => {}
            Some(_) => self.add_tests(job)?,
            None if starts_landing && self.has_a_model(job) => self.add_usual_tests(job),
            None => {}
        }
        if starts_landing {
            let rooms = job.earlier.iter().flat_map(|config| config.rooms.values());
            for name in rooms.flat_map(|rules| &rules.land).flat_map(|land| &land.checks) {
                if self.is_in_room(job, name) {
                    self.add_check(name, Program::KnownCheck);
                }
            }
        }
        Ok(())
    }

    /// `--check` is for the agent that is named as `run`, or else for the room's tests.
    fn add_tests(&mut self, job: &Job) -> Result<()> {
        let program = tests(job);
        if self.agents.iter().any(|it| it.program == program) {
            return Ok(());
        }
        let runs = |name: &str| job.known_agent(name).is_some_and(|(_, it)| it.run.is_some());
        let name = match job.known_landing().map(|land| land.checks.as_slice()) {
            Some([only]) if runs(only) && !runs(TESTS) => only,
            _ => TESTS,
        };
        self.agents.retain(|it| it.name != name || !it.program.is_known());
        if self.has(name) {
            let message = format!("--check and --agent both say what {name} is.");
            return Err(invalid(message, "Give one."));
        }
        self.add(name, program);
        Ok(())
    }

    /// Unless an agent is named as `run`, or the usual command is the one that an agent has.
    fn add_usual_tests(&mut self, job: &Job) {
        let usual = Program::Run(project::command(job.project.check));
        if self.agents.iter().any(|it| it.program == Program::UsualTests || it.program == usual) {
            return;
        }
        let known = job.known_agent(TESTS).map(|(_, agent)| agent);
        let is_other_kind = known.is_some_and(|agent| agent.run.is_none());
        if is_other_kind || (known.is_some() && self.is_in_room(job, TESTS)) {
            self.add_check(TESTS, Program::KnownCheck);
        } else if !job.project.check.is_empty() {
            self.add_check(TESTS, Program::UsualTests);
        }
    }

    fn add_check(&mut self, name: &str, program: Program) {
        self.agents.retain(|it| it.name != name || it.program != Program::Known);
        self.add(name, program);
    }

    fn is_in_room(&self, job: &Job, name: &str) -> bool {
        self.has(name) || job.known_members().any(|(member, _)| member == name)
    }

    fn has_a_model(&self, job: &Job) -> bool {
        let mut known = job.known_agents().filter(|(name, _)| self.is_in_room(job, name));
        self.agents.iter().any(|it| it.program.has_a_model())
            || known.any(|(_, agent)| agent.has_a_model() && agent.terminal.is_none())
    }

    fn has_built_in_reviewers(&self, job: &Job) -> bool {
        NAMES.iter().all(|name| self.is_in_room(job, name))
    }
}

fn parse_program(job: &Job, text: &str) -> Result<Program, String> {
    if text.starts_with('@') {
        return Ok(Program::Terminal(text.to_owned()));
    }
    let (kind, line) = text.split_once(':').unwrap_or((text, ""));
    match (kind.trim().to_lowercase().as_str(), line.trim()) {
        ("terminal", "") => Ok(Program::Terminal(person(job))),
        ("run", "") => Ok(tests(job)),
        ("run", line) => Ok(Program::Run(project::command(line))),
        ("command", line) => {
            shell_words::split(line).map(Program::Command).map_err(|error| error.to_string())
        }
        _ => parse_preset(text).map(Program::Preset).map_err(|why| format!("{why}, or `run`")),
    }
}

fn tests(job: &Job) -> Program {
    match job.arguments.team.check.as_deref().map(str::trim) {
        None | Some("") => Program::UsualTests,
        Some(check) => Program::Run(project::command(check)),
    }
}

/// Whoever runs `init`, as far as is known.
fn person(job: &Job) -> String {
    let access = job.earlier.as_ref().and_then(|config| config.access.as_ref());
    let users = access.map(|access| access.users.as_slice()).unwrap_or_default();
    let mut named = job.arguments.users.iter().chain(&job.arguments.approvers);
    chat::user_id(users, named.find(|user| !user.contains('*')).map(|user| user.trim().into()))
}
