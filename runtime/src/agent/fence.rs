//! Puts any program of an agent behind what its settings ask for: nothing, `sandbox` or `confine`.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    confine,
    process::{Program, Spawner},
    sandbox::{self, Reach},
};
use crate::{
    Result,
    config::{Agent, Config, McpServer, Preset},
    gateway::{Doorkeeper, Gateway},
    git::{self, Git},
};

const GIT_SETTINGS: &str = "GIT_CONFIG_SYSTEM";

/// Whose programs are started.
#[derive(Clone)]
pub struct Fence<'a> {
    pub config: &'a Arc<Config>,
    pub spawner: &'a Spawner,
    pub agent: &'a str,
    pub settings: &'a Agent,
    pub keeper: Arc<dyn Doorkeeper>,
}

/// A program that is ready to start.
pub struct Fenced {
    pub program: Program,
    /// Its way out, if it is confined. It must be kept for as long as the program runs.
    pub gateway: Option<Gateway>,
    /// The agent's MCP servers, as that program reaches them.
    pub servers: BTreeMap<String, McpServer>,
}

impl Fence<'_> {
    pub async fn around(&self, mut program: Program, mut reach: Reach) -> Result<Fenced> {
        if self.settings.is_sandboxed() {
            reach.readable.extend(self.spawner.helper.first().map(PathBuf::from));
            self.add_git_settings(&mut program, &mut reach).await?;
        }
        if let Some(settings) = &self.settings.confine {
            return confine::plan(self, settings, program)?.carry_out(reach).await;
        }
        if self.settings.sandbox {
            reach.writable.extend(own_settings(self.settings, &program));
            program.env.entry("TMPDIR".into()).or_insert(sandbox::SCRATCH.into());
            program = sandbox::wrap(self.config, program, &reach, None).await?;
        }
        Ok(Fenced { program, gateway: None, servers: self.settings.mcp_servers.clone() })
    }

    async fn add_git_settings(&self, program: &mut Program, reach: &mut Reach) -> Result<()> {
        let is_confined = self.settings.confine.is_some();
        let is_needed = is_confined || reach.repository.is_some();
        if !is_needed || program.env.contains_key(OsStr::new(GIT_SETTINGS)) {
            return Ok(());
        }
        let git = Git::new(self.config.clone(), self.spawner.clone());
        let repository = reach.repository.as_deref();
        let file = git::write_settings(&git, &self.own_folder(), repository, is_confined).await?;
        program.env.insert(GIT_SETTINGS.into(), file.clone().into());
        reach.readable.push(file);
        Ok(())
    }

    /// Where the daemon keeps files for the agent to read.
    pub(super) fn own_folder(&self) -> PathBuf {
        self.spawner.lock.with_file_name("presets").join(self.folder_name())
    }

    /// The lasting home folder of a confined agent whose `env` names none.
    pub(super) fn own_home(&self) -> Option<PathBuf> {
        let has_one = self.settings.confine.is_some() && !self.settings.env.contains_key("HOME");
        has_one.then(|| self.spawner.lock.with_file_name("homes").join(self.folder_name()))
    }

    /// Each of an agent's programs has folders of its own, since they hold its login. No agent's
    /// name has a `+`.
    pub(super) fn folder_name(&self) -> String {
        match self.settings.program {
            0 => self.agent.to_owned(),
            number => format!("{}+{number}", self.agent),
        }
    }
}

/// A preset's settings, made if they are missing. For a `command`, those of the known agent that it
/// runs, or the whole of a `HOME` that its `env` gives it.
fn own_settings(settings: &Agent, program: &Program) -> Vec<PathBuf> {
    let variable = |name: &str| program.env.get(OsStr::new(name)).map(Path::new);
    let folders = Preset::SETTINGS_VARIABLES.into_iter().filter_map(variable);
    let mut paths: Vec<_> = folders.map(Path::to_owned).collect();
    let Some(home) = variable("HOME") else { return paths };
    if settings.env.contains_key("HOME") {
        paths.push(home.to_owned());
    } else if let Some(preset) = settings.preset {
        paths.extend(preset.known().settings.iter().map(|path| home.join(path)));
        for folder in paths.iter().filter(|path| path.extension() != Some(OsStr::new("json"))) {
            std::fs::create_dir_all(folder).ok();
        }
    } else if let Some(preset) = Preset::behind(settings) {
        paths.extend(preset.known().settings.iter().map(|path| home.join(path)));
    }
    paths
}
