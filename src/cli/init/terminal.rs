//! The lines that add `taskloom mcp` to a person's own coding agent.

use std::path::Path;

use serde_json::json;
use taskloom::{Config, Error, Result};

pub fn say_how_to_join(config: &Config, file: &Path) -> Result<()> {
    let program = std::env::current_exe().map_err(|error| Error::io("finding taskloom", error))?;
    let file = std::path::absolute(file).map_err(|error| Error::io(file.display(), error))?;
    let (program, file) = (program.to_string_lossy(), file.to_string_lossy());
    let mut terminals = config.agents.iter().filter(|(_, it)| it.terminal.is_some()).peekable();
    if terminals.peek().is_none() {
        out!("To join from your own coding session, run init again with --agent desk=terminal.");
    }
    for (name, _) in terminals {
        out!("\nTo join as {name}, its owner runs the line for their own tool:");
        for line in lines(&program, &["--config", &file, "mcp", name]) {
            out!("  {}", shell_words::join(line));
        }
    }
    Ok(())
}

/// For Claude Code, Codex, Gemini CLI and VS Code.
fn lines(program: &str, arguments: &[&str]) -> [Vec<String>; 4] {
    let line = |start: &[&str]| start.iter().chain(arguments).map(ToString::to_string).collect();
    let server = json!({"name": "taskloom", "command": program, "args": arguments});
    [
        line(&["claude", "mcp", "add", "taskloom", "--", program]),
        line(&["codex", "mcp", "add", "taskloom", "--", program]),
        line(&["gemini", "mcp", "add", "--scope", "user", "taskloom", program, "--"]),
        vec!["code".into(), "--add-mcp".into(), server.to_string()],
    ]
}
