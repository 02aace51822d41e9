//! Asks a person at a terminal for what the flags left open.

use dialoguer::{Confirm, Input, Password, Result, Select};
use taskloom::config::Preset;

use super::{Arguments, arguments::parse_dollars, project::Project};

/// The homeserver, the people and the folder.
pub fn ask_where(arguments: &mut Arguments) -> Result<()> {
    if arguments.homeserver.is_none() {
        let answer = text("Your homeserver (leave it empty to chat in the terminal)", "")?;
        arguments.homeserver = non_empty(&answer);
    }
    if arguments.homeserver.is_some() {
        ask_people(arguments)?;
        if arguments.room.is_none() {
            arguments.room = Some(text("The agents' room", "#agents")?);
        }
        if arguments.shared_secret_file.is_none() && arguments.registration_token_file.is_none() {
            arguments.shared_secret = secret(
                "Synapse's registration_shared_secret (leave it empty if the agents have accounts)",
            )?;
        }
    }
    if arguments.workdir.is_none() {
        arguments.workdir = Some(text("The folder that the agents work in", ".")?.into());
    }
    Ok(())
}

fn ask_people(arguments: &mut Arguments) -> Result<()> {
    if !arguments.users.is_empty() || !arguments.approvers.is_empty() {
        return Ok(());
    }
    arguments.users = ids("The Matrix ids of you and your team, as @you:example.org", "")?;
    if arguments.users.len() > 1 {
        let everybody = arguments.users.join(" ");
        let approvers = ids("Those who may approve commands and changes", &everybody)?;
        if approvers != arguments.users {
            arguments.approvers = approvers;
        }
    }
    Ok(())
}

/// The agents, and what they may do.
pub fn ask_team(arguments: &mut Arguments, project: &Project) -> Result<()> {
    ask_presets(arguments)?;
    let has_a_model = !arguments.has_no_model;
    let team = &mut arguments.team;
    if let Some(branch) = &project.branch
        && !team.asks_for_landing()
    {
        let prompt = format!("Land changes on {branch}, once they are reviewed and approved?");
        team.land = Confirm::new().with_prompt(prompt).default(true).interact()?;
        if team.land && has_a_model {
            team.check = Some(text("The command that tests each change", project.check)?);
        }
    }
    if !has_a_model {
        return Ok(());
    }
    if !team.confine {
        let prompt =
            "Confine the agents to their own files, and to the hosts of the project's tools?";
        let can = which::which("bwrap").is_ok();
        team.confine = Confirm::new().with_prompt(prompt).default(can).interact()?;
    }
    if team.max_cost_per_request.or(team.max_cost_per_day).is_none() {
        team.max_cost_per_request = dollars("Dollars for a request, before an approver is asked")?;
        team.max_cost_per_day = dollars("Dollars for the whole team in a day")?;
    }
    Ok(())
}

fn ask_presets(arguments: &mut Arguments) -> Result<()> {
    let team = &mut arguments.team;
    if team.preset.is_some() {
        return Ok(());
    }
    if !team.agents.is_empty() {
        if team.agents.iter().any(|entry| !entry.contains('=')) {
            team.preset = preset("The coding agent", None, false)?;
        }
        return Ok(());
    }
    let Some(lead) = preset("The lead, which writes changes", None, true)? else {
        arguments.has_no_model = true;
        return Ok(());
    };
    let reviewer = preset("The reviewer", Some(lead), false)?.unwrap_or(lead);
    team.agents = vec![format!("lead={lead}"), format!("reviewer={reviewer}")];
    Ok(())
}

pub fn forge_token(url: &str) -> Result<Option<String>> {
    secret(&format!("A token that may write on {url} (leave it empty to give it later)"))
}

fn text(prompt: &str, default: &str) -> Result<String> {
    let mut input = Input::<String>::new().with_prompt(prompt).allow_empty(true);
    if !default.is_empty() {
        input = input.default(default.to_owned());
    }
    Ok(input.interact_text()?.trim().to_owned())
}

fn secret(prompt: &str) -> Result<Option<String>> {
    let secret = Password::new().with_prompt(prompt).allow_empty_password(true).interact()?;
    Ok(non_empty(secret.trim().trim_matches('"')))
}

fn ids(prompt: &str, default: &str) -> Result<Vec<String>> {
    loop {
        let answer = text(prompt, default)?;
        let ids: Vec<_> = answer.split([' ', ',']).filter(|id| !id.is_empty()).collect();
        if !ids.is_empty() && ids.iter().all(|id| id.starts_with(['@', '*']) && id.contains(':')) {
            return Ok(ids.into_iter().map(String::from).collect());
        }
        eprintln!("Write each whole id, with the @ and the server's name.");
    }
}

fn dollars(prompt: &str) -> Result<Option<f64>> {
    loop {
        let answer = text(&format!("{prompt} (leave it empty for no limit)"), "")?;
        match parse_dollars(&answer) {
            Ok(amount) if amount > 0.0 => return Ok(Some(amount)),
            _ if answer.is_empty() => return Ok(None),
            _ => eprintln!("Write an amount above 0, as in 2.50."),
        }
    }
}

fn non_empty(answer: &str) -> Option<String> {
    if answer.is_empty() { None } else { Some(answer.to_owned()) }
}

/// The default is one that is installed, and if possible not the `taken` one. With `may_be_none`,
/// the last choice is no preset.
fn preset(prompt: &str, taken: Option<Preset>, may_be_none: bool) -> Result<Option<Preset>> {
    let mut labels = Vec::new();
    for preset in Preset::ALL {
        let note = if preset.is_present() { " (found)" } else { " (installed on first use)" };
        labels.push(format!("{preset}{note}"));
    }
    if may_be_none {
        labels.push("none: built-in agents, with no model".into());
    }
    let found = Preset::ALL.iter().position(|it| it.is_present() && Some(*it) != taken);
    let default = found.or(Preset::ALL.iter().position(|it| Some(*it) == taken)).unwrap_or(0);
    let chosen = Select::new().with_prompt(prompt).items(labels).default(default).interact()?;
    Ok(Preset::ALL.get(chosen).copied())
}
