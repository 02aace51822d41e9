//! The files whose change needs a person, whatever else lands without one.

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// The coding agents' settings, which can name programs to run.
pub const AGENT_SETTINGS: [&str; 8] = [
    ".claude",
    ".claude.json",
    ".codex",
    ".gemini",
    ".mcp.json",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
];
/// These tell agents what to do, or tell git what a checkout holds. They count in any folder, as
/// agents' settings do.
const ALWAYS: [&str; 11] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "CONTEXT.md",
    "GEMINI.md",
    ".agents",
    "taskloom.toml",
    ".gitattributes",
    ".gitmodules",
    ".lfsconfig",
];

pub struct Protected {
    always: Gitignore,
    /// Kept apart, so that a `!` among them lifts none of the others.
    configured: Gitignore,
}

impl Protected {
    pub fn by(patterns: &[String]) -> Result<Self, ignore::Error> {
        let always = matcher(&[&ALWAYS[..], &AGENT_SETTINGS].concat())?;
        Ok(Self { always, configured: matcher(patterns)? })
    }

    /// `path` is from the top of the repository.
    pub fn covers(&self, path: &str) -> bool {
        // A link or a submodule stands for a folder, so every path counts as one too.
        let inside = format!("{path}/\u{fffd}");
        let is_in = |it: &Gitignore| {
            it.matched_path_or_any_parents(path, true).is_ignore()
                || it.matched(&inside, false).is_ignore()
        };
        is_in(&self.always) || is_in(&self.configured)
    }
}

fn matcher(patterns: &[impl AsRef<str>]) -> Result<Gitignore, ignore::Error> {
    let mut builder = GitignoreBuilder::new(".");
    // Somebody's file system takes one letter case for the other.
    builder.case_insensitive(true)?;
    for pattern in patterns {
        builder.add_line(None, pattern.as_ref())?;
    }
    builder.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_read_as_in_gitignore_and_lift_nothing_that_is_always_protected() {
        let patterns = [".ci/**", "deploy/", "*.lock", "/Makefile", "!CLAUDE.md"];
        let protected = Protected::by(&patterns.map(String::from)).unwrap();
        let covered = ".ci/jobs/test .CI/run deploy deploy/eu/key web/yarn.lock Makefile \
                       CLAUDE.md web/claude.md .claude .claude/settings.json a/b/.gitattributes";
        for path in covered.split_whitespace() {
            assert!(protected.covers(path), "{path}");
        }
        for path in ["ci/notes", "web/Makefile", "deployed", "docs/agents.txt", ".gitignore"] {
            assert!(!protected.covers(path), "{path}");
        }
    }
}
