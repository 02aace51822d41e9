//! Tells the person how to go on, and how their own coding session joins.

use std::path::Path;

use serde_json::json;
use taskloom::{Agent, Config, Error, Result};
use taskloom_runtime::internal::is_claimed;

use super::{Done, agents::is_an_author, landing::REVIEWER};
use crate::cli::scribe;

pub fn print(file: &Path, Done { room, has_written }: &Done) -> Result<()> {
    let config = Config::load(file)?;
    let mut program = "taskloom".to_owned();
    if file != Path::new("taskloom.toml") {
        program.push_str(&format!(" --config {}", shell_words::quote(&file.to_string_lossy())));
    }
    if *has_written {
        out!("\nWrote {}. Next:", file.display());
    } else {
        out!("\n{} needed no change. Next:", file.display());
    }
    out!("  {program} doctor");
    if is_claimed(&config) {
        out!("  {program} reload");
    } else if config.matrix.is_some() {
        out!("  {program} run");
    }
    let request = first_request(&config, room);
    if config.matrix.is_some() {
        out!("Then open {room} in your client, and write: {request}");
    } else {
        out!("  {program} chat --room {}\nThen write: {request}", shell_words::quote(room));
    }
    say_how_to_join(&config, file)
}

/// What a newcomer can write in this room.
pub fn first_request(config: &Config, room: &str) -> String {
    let land = config.rooms.get(room).and_then(|rules| rules.land.as_ref());
    let lands = land.is_some();
    let drawbacks = |(name, agent): &(&String, &Agent)| {
        let is_elsewhere = !agent.rooms.iter().any(|it| it == room);
        let is_unfit = agent.terminal.is_some() || (lands && !is_an_author(agent));
        let reviews = agent.roles.iter().any(|role| role == REVIEWER)
            || *name == REVIEWER
            || land.is_some_and(|land| land.reviews.contains(name));
        (is_elsewhere, is_unfit, !agent.has_a_model(), *name != "lead", reviews)
    };
    let name = config.agents.iter().min_by_key(drawbacks).map_or("lead", |(name, _)| name);
    if !lands {
        format!("@{name} review the newest commit")
    } else if name == scribe::NAME {
        format!("@{name} Agents can land changes here")
    } else {
        format!("@{name} fix one typo or outdated line in the README, and land it")
    }
}

fn say_how_to_join(config: &Config, file: &Path) -> Result<()> {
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
