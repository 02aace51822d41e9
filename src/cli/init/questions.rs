//! Asks for what the flags left open.

use dialoguer::{Input, Password, Select};
use taskloom::config::Preset;

use super::Arguments;

fn text(prompt: &str, default: &str) -> dialoguer::Result<String> {
    let input = Input::<String>::new().with_prompt(prompt).allow_empty(true);
    let answer = if default.is_empty() { input } else { input.default(default.to_owned()) }.interact_text()?;
    Ok(answer.trim().to_owned())
}

pub fn ask(arguments: &mut Arguments) -> dialoguer::Result<()> {
    if arguments.homeserver.is_none() {
        arguments.homeserver =
            Some(text("Your homeserver (leave it empty to chat in the terminal)", "")?).filter(|it| !it.is_empty());
    }
    if arguments.homeserver.is_some() {
        if arguments.users.is_empty() {
            arguments.users = text("Your Matrix id, as @you:example.org", "")?
                .split([' ', ','])
                .filter(|it| !it.is_empty())
                .map(String::from)
                .collect();
        }
        if arguments.room.is_none() {
            arguments.room = Some(text("The agents' room", "#agents")?);
        }
        if arguments.shared_secret_file.is_none() && arguments.registration_token_file.is_none() {
            let prompt = "Synapse's registration_shared_secret (leave it empty if the agents have accounts)";
            let secret = Password::new().with_prompt(prompt).allow_empty_password(true).interact()?;
            arguments.shared_secret = Some(secret.trim().trim_matches('"').to_owned()).filter(|it| !it.is_empty());
        }
    }
    if arguments.workdir.is_none() {
        arguments.workdir = Some(text("The folder that the agents work in", ".")?.into());
    }
    if arguments.preset.is_none() && arguments.agents.is_empty() {
        let label =
            |it: &Preset| format!("{it}{}", if it.is_present() { " (found)" } else { " (installed on first use)" });
        let found = Preset::ALL.iter().position(|it| it.is_present()).unwrap_or(0);
        let chosen = Select::new()
            .with_prompt("The coding agent")
            .items(Preset::ALL.iter().map(label))
            .default(found)
            .interact()?;
        arguments.preset = Preset::ALL.get(chosen).copied();
    }
    Ok(())
}
