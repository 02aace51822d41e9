//! `log`.

use taskloom::{Config, Records, Result};

use super::{Format, print_json, printable};

#[derive(clap::Args)]
pub struct Arguments {
    /// A task's id, or a thread's in single quotes
    id: String,
    #[command(flatten)]
    format: Format,
}

pub fn run(config: &Config, arguments: &Arguments) -> Result<()> {
    let entries = Records::open(config)?.log(&arguments.id)?;
    if arguments.format.json {
        print_json(&serde_json::json!({"entries": entries}));
        return Ok(());
    }
    if entries.is_empty() {
        out!("No turn has run in that thread in the last 14 days.");
    }
    for entry in entries {
        out!("{:.0}  {}  {}", entry.at, entry.agent, entry.kind);
        // Indented, so that no line of an agent's can pass for an entry.
        for line in printable(&entry.text).lines() {
            out!("    {line}");
        }
    }
    Ok(())
}
