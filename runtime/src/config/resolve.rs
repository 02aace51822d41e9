//! From a config as it was typed to one that can be used: absolute paths, and no stray spaces.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{Agent, Config, Confine, Fallback, Forge, Hook, Land, RoomRules};
use crate::Result;

impl Config {
    /// Makes paths absolute from `folder`, trims what was pasted with spaces, and checks the whole.
    pub(crate) fn resolved(mut self, folder: &Path) -> Result<Self> {
        resolve_path(&mut self.data_dir, folder);
        resolve_optional_path(&mut self.run_dir, folder);
        if let Some(matrix) = &mut self.matrix {
            trim(&mut matrix.homeserver);
            resolve_optional_path(&mut matrix.ca_file, folder);
        }
        if let Some(access) = &mut self.access {
            trim_list(&mut access.users);
            trim_optional_list(&mut access.approvers);
        }
        for agent in self.agents.values_mut() {
            resolve_agent(agent, folder);
        }
        for (id, mut rules) in std::mem::take(&mut self.rooms) {
            resolve_room(&mut rules, folder);
            self.rooms.insert(id.trim().to_owned(), rules);
        }
        for peer in self.peers.values_mut() {
            trim(&mut peer.user);
            trim_list(&mut peer.roles);
        }
        for schedule in &mut self.schedules {
            trim(&mut schedule.room);
            trim(&mut schedule.agent);
            trim_optional_list(&mut schedule.mention);
        }
        if let Some(http) = &mut self.http {
            trim(&mut http.listen);
        }
        for hook in self.hooks.values_mut() {
            resolve_hook(hook, folder);
        }
        for forge in self.forges.values_mut() {
            resolve_forge(forge, folder);
        }
        self.check()?;
        Ok(self)
    }
}

fn resolve_agent(agent: &mut Agent, folder: &Path) {
    resolve_path(&mut agent.workdir, folder);
    resolve_optional_path(&mut agent.password_file, folder);
    resolve_optional_path(&mut agent.token_file, folder);

    trim_optional(&mut agent.user);
    trim_optional(&mut agent.terminal);
    trim_optional(&mut agent.password_env);
    trim_optional(&mut agent.token_env);
    trim_optional(&mut agent.base);
    trim_optional(&mut agent.model);
    trim_optional(&mut agent.mode);
    trim_optional_list(&mut agent.users);
    trim_optional_list(&mut agent.approvers);
    trim_optional_list(&mut agent.accepts_from);
    trim_optional_list(&mut agent.dispatch);
    trim_list(&mut agent.rooms);
    trim_list(&mut agent.roles);
    trim_list(&mut agent.allow);
    trim_list(&mut agent.pass_env);

    resolve_program(&mut agent.command, folder, InFolder::Always);
    // `run` and `setup` may also name a script of the repository.
    resolve_program(&mut agent.run, folder, InFolder::IfThere);
    resolve_program(&mut agent.setup, folder, InFolder::IfThere);
    for server in agent.mcp_servers.values_mut() {
        resolve_program(&mut server.command, folder, InFolder::Always);
    }
    if let Some(confine) = &mut agent.confine {
        resolve_confine(confine, folder);
    }
    lift_options(&mut agent.options, &mut agent.model, &mut agent.mode);
    for fallback in &mut agent.fallbacks {
        resolve_fallback(fallback, folder);
    }
}

fn resolve_fallback(fallback: &mut Fallback, folder: &Path) {
    resolve_program(&mut fallback.command, folder, InFolder::Always);
    trim_optional(&mut fallback.model);
    trim_optional(&mut fallback.mode);
    trim_list(&mut fallback.pass_env);
    lift_options(&mut fallback.options, &mut fallback.model, &mut fallback.mode);
}

/// The model and the mode are session options too, but have keys and rules of their own.
fn lift_options(
    options: &mut BTreeMap<String, String>,
    model: &mut Option<String>,
    mode: &mut Option<String>,
) {
    for (name, value) in [("model", model), ("mode", mode)] {
        if value.is_none() {
            *value = options.remove(name);
        }
    }
}

fn resolve_confine(confine: &mut Confine, folder: &Path) {
    trim_list(&mut confine.hosts);
    for path in confine.read.iter_mut().chain(&mut confine.write) {
        resolve_path(path, folder);
    }
    for service in confine.services.values_mut() {
        trim(&mut service.url);
        trim(&mut service.header);
        trim(&mut service.url_env);
        trim_optional(&mut service.secret_env);
        resolve_optional_path(&mut service.secret_file, folder);
    }
}

fn resolve_room(rules: &mut RoomRules, folder: &Path) {
    resolve_optional_path(&mut rules.workdir, folder);
    trim_optional(&mut rules.default_agent);
    trim_optional(&mut rules.base);
    resolve_program(&mut rules.setup, folder, InFolder::IfThere);
    for own in rules.agents.values_mut() {
        resolve_program(&mut own.run, folder, InFolder::IfThere);
        trim_optional_list(&mut own.allow);
        trim_optional(&mut own.model);
    }
    if let Some(land) = &mut rules.land {
        resolve_land(land);
    }
}

fn resolve_land(land: &mut Land) {
    land.into = land.into.trim().trim_start_matches("refs/heads/").to_owned();
    trim_optional(&mut land.remote);
    trim_optional(&mut land.author);
    trim_optional(&mut land.forge);
    trim_list(&mut land.wait_for);
    trim_list(&mut land.reviews);
    trim_list(&mut land.checks);
    trim_list(&mut land.protect);
    for pattern in &mut land.protect {
        // In `.gitignore` that would match nothing.
        if pattern.starts_with("./") {
            pattern.remove(0);
        }
    }
}

fn resolve_hook(hook: &mut Hook, folder: &Path) {
    resolve_optional_path(&mut hook.secret_file, folder);
    trim_optional(&mut hook.secret_env);
    trim(&mut hook.room);
    trim(&mut hook.agent);
    trim_optional_list(&mut hook.mention);
    trim_optional(&mut hook.forge);
}

/// People paste the API's address, and the end of a clone's.
fn resolve_forge(forge: &mut Forge, folder: &Path) {
    resolve_optional_path(&mut forge.token_file, folder);
    trim_optional(&mut forge.token_env);
    forge.repository = forge.repository.trim().trim_matches('/').trim_end_matches(".git").into();

    let mut url = forge.url.trim().trim_end_matches('/');
    for api in ["/api/v1", "/api/v3", "/api/v4"] {
        url = url.trim_end_matches(api);
    }
    let url = if url.contains("://") { url.to_owned() } else { format!("https://{url}") };
    forge.url = url.replace("://api.github.com", "://github.com");
}

/// When a program's relative path means a file in the config's folder.
#[derive(PartialEq)]
enum InFolder {
    Always,
    IfThere,
}

fn resolve_program(command: &mut Option<Vec<String>>, folder: &Path, in_folder: InFolder) {
    let Some([program, ..]) = command.as_deref_mut() else { return };
    *program = shellexpand::tilde(program.trim()).into_owned();
    if !program.contains('/') {
        return;
    }
    let path = folder.join(&*program);
    if in_folder == InFolder::Always || path.is_file() {
        *program = path.to_string_lossy().into_owned();
    }
}

fn resolve_path(path: &mut PathBuf, folder: &Path) {
    let Some(text) = path.to_str() else { return };
    if text.is_empty() {
        return;
    }
    let joined = folder.join(shellexpand::tilde(text.trim()).as_ref());
    *path = joined.components().collect();
}

fn resolve_optional_path(path: &mut Option<PathBuf>, folder: &Path) {
    if let Some(path) = path {
        resolve_path(path, folder);
    }
}

fn trim(text: &mut String) {
    *text = text.trim().to_owned();
}

fn trim_optional(text: &mut Option<String>) {
    if let Some(text) = text {
        trim(text);
    }
}

fn trim_list(list: &mut [String]) {
    for text in list {
        trim(text);
    }
}

fn trim_optional_list(list: &mut Option<Vec<String>>) {
    if let Some(list) = list {
        trim_list(list);
    }
}
