//! The rules for `[forges.NAME]`, and for the tables that name one.

use std::time::Duration;

use taskloom_forges::Kind;
use url::Url;

use super::value::{check_name, invalid};
use crate::{
    Result,
    config::{Config, Forge, Land, MergeMethod},
};

const LONGEST_POLL: Duration = Duration::from_hours(24);

impl Config {
    pub(super) fn check_forge(&self, name: &str, forge: &Forge) -> Result<()> {
        let table = format!("forges.{name}");
        let key = |key: &str| format!("{table}.{key}");
        check_name("forges", name)?;
        if !taskloom_forges::HAS_CLIENTS {
            let fix = "Build taskloom with the feature `forges`.";
            return invalid(&table, "is set, and this build has no forges", fix);
        }
        // It is not shown, since it may hold a password.
        if !is_a_front_page(&forge.url) {
            let fix = "Write it as \"https://git.example.org\", with no user or password.";
            return invalid(&key("url"), "is no address of a forge's front page", fix);
        }
        if !is_a_repository(forge.kind, &forge.repository) {
            let fix = "Write it as \"team/app\". Only GitLab has more parts.";
            return invalid(&key("repository"), "is no name of a repository", fix);
        }
        if forge.url.ends_with(&format!("/{}", forge.repository)) {
            return invalid(&key("url"), "ends with the repository", "Leave that part out.");
        }
        if forge.poll.is_zero() || forge.poll > LONGEST_POLL {
            return invalid(&key("poll"), "is 0, or over a day", "Write it as \"30s\".");
        }
        if forge.token_env.is_some() == forge.token_file.is_some() {
            let problem = "needs exactly one of `token_env` and `token_file`";
            return invalid(&table, problem, "Set one of them.");
        }
        match &forge.token_env {
            Some(variable) => self.check_no_agent_gets(&key("token_env"), variable),
            None => Ok(()),
        }
    }

    /// With that token, an agent could set its own gates' statuses, and merge.
    fn check_no_agent_gets(&self, key: &str, variable: &String) -> Result<()> {
        for (name, agent) in &self.agents {
            let servers = || agent.mcp_servers.values();
            let of_fallbacks = agent.fallbacks.iter().flat_map(|it| &it.pass_env);
            let of_servers = servers().flat_map(|it| &it.pass_env);
            let mut passed = agent.pass_env.iter().chain(of_fallbacks).chain(of_servers);
            // A confined agent's servers get their tokens outside.
            let is_its_servers = servers().any(|it| it.token_env.as_ref() == Some(variable));
            if passed.any(|it| it == variable) || (is_its_servers && agent.confine.is_none()) {
                let problem =
                    format!("is {variable}, which {name} or a server of its own gets too");
                return invalid(
                    key,
                    &problem,
                    "Give the daemon a token and a variable of its own.",
                );
            }
        }
        Ok(())
    }

    pub(super) fn check_is_forge(&self, key: &str, name: &str) -> Result<()> {
        if self.forges.contains_key(name) {
            return Ok(());
        }
        let fix = format!("Add a [forges.{name}] table, or correct the name.");
        invalid(key, &format!("names \"{name}\", which is no forge"), &fix)
    }

    /// The keys of a `land` table that are about pull requests.
    pub(super) fn check_proposing(&self, table: &str, land: &Land) -> Result<()> {
        let key = |key: &str| format!("{table}.{key}");
        let Some(forge) = &land.forge else {
            let needs_forge = [
                ("merge", land.merge),
                ("wait_for", !land.wait_for.is_empty()),
                ("merge_method", land.merge_method != MergeMethod::default()),
            ];
            return match needs_forge.iter().find(|(_, is_set)| *is_set) {
                Some((name, _)) => {
                    invalid(&key(name), "needs `forge`", "Set that, or remove this.")
                }
                None => Ok(()),
            };
        };
        if land.remote.is_some() {
            let fix = "Keep `forge` for pull requests, or `remote` to push to the branch.";
            return invalid(table, "has both `forge` and `remote`", fix);
        }
        if land.wait_for.iter().any(String::is_empty) {
            return invalid(&key("wait_for"), "has an empty name", "Remove that entry.");
        }
        self.check_is_forge(&key("forge"), forge)
    }
}

fn is_a_front_page(address: &str) -> bool {
    let Ok(url) = Url::parse(address) else { return false };
    matches!(url.scheme(), "http" | "https")
        && url.username().is_empty()
        && url.password().is_none()
        && url.query().is_none()
        && url.fragment().is_none()
}

fn is_a_repository(kind: Kind, name: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
    let is_part = |part: &&str| !["", ".", ".."].contains(part) && part.chars().all(is_plain);
    let parts: Vec<_> = name.split('/').collect();
    let may_nest = kind == Kind::Gitlab;
    parts.iter().all(is_part) && (parts.len() == 2 || (may_nest && parts.len() > 2))
}
