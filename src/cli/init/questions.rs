//! Asks for what the flags left open.

use dialoguer::{Input, Password, Select};
use taskloom::config::Preset;

use super::Arguments;

fn text(prompt: &str, default: &str) -> dialoguer::Result<String> {
    let input = Input::<String>::new().with_prompt(prompt).allow_empty(true);
    let answer = if default.is_empty() { input } else { input.default(default.to_owned()) }
        .interact_text()?;
    Ok(answer.trim().to_owned())
}

fn users() -> dialoguer::Result<Vec<String>> {
    let split = |text: &str| {
        text.split([' ', ',']).filter(|it| !it.is_empty()).map(String::from).collect::<Vec<_>>()
    };
    let check = |text: &String| match split(text)
        .iter()
        .all(|it| it.starts_with('@') && it.contains(':'))
    {
        true => Ok(()),
        false => Err("Write the whole id, with the @ and the server's name."),
    };
    Ok(split(
        &Input::new()
            .with_prompt("Your Matrix id, as @you:example.org")
            .validate_with(check)
            .interact_text()?,
    ))
}

pub fn ask(arguments: &mut Arguments) -> dialoguer::Result<()> {
    if arguments.homeserver.is_none() {
        arguments.homeserver =
            Some(text("Your homeserver (leave it empty to chat in the terminal)", "")?)
                .filter(|it| !it.is_empty());
    }
    if arguments.homeserver.is_some() {
        if arguments.users.is_empty() {
            arguments.users = users()?;
        }
        if arguments.room.is_none() {
            arguments.room = Some(text("The agents' room", "#agents")?);
        }
        if arguments.shared_secret_file.is_none() && arguments.registration_token_file.is_none() {
            let prompt =
                "Synapse's registration_shared_secret (leave it empty if the agents have accounts)";
            let secret =
                Password::new().with_prompt(prompt).allow_empty_password(true).interact()?;
            arguments.shared_secret =
                Some(secret.trim().trim_matches('"').to_owned()).filter(|it| !it.is_empty());
        }
    }
    if arguments.workdir.is_none() {
        arguments.workdir = Some(text("The folder that the agents work in", ".")?.into());
    }
    let is_default_team = arguments.agents.is_empty();
    if arguments.preset.is_none()
        && (is_default_team || arguments.agents.iter().any(|it| !it.contains('=')))
    {
        let label = |it: &Preset| {
            format!(
                "{it}{}",
                if it.is_present() { " (found)" } else { " (installed on first use)" }
            )
        };
        let found = Preset::ALL.iter().position(|it| it.is_present()).unwrap_or(0);
        let chosen = Select::new()
            .with_prompt("The coding agent")
            .items(
                Preset::ALL
                    .iter()
                    .map(label)
                    .chain(is_default_team.then(|| "none: built-in checks, with no model".into())),
            )
            .default(found)
            .interact()?;
        arguments.preset = Preset::ALL.get(chosen).copied();
        arguments.checks_only = arguments.preset.is_none();
    }
    Ok(())
}
