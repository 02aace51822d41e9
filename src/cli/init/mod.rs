//! `init`: from nothing to a config, and a room with agents in it.
//!
//! It is safe to run again. What the config has already is kept, comments too, and a password is
//! saved before its account is registered, so an interrupted run loses none.

#[cfg(feature = "matrix")]
mod accounts;
mod questions;

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
};

use taskloom::{Config, Error, Result, config::Preset};
use taskloom_runtime::internal::disk;
use toml_edit::{Array, DocumentMut, Item, Table, Value, value};

use super::{demo, invalid, parse_preset};

#[cfg(feature = "matrix")]
pub const TOKEN_ADVICE: &str = "This homeserver's logins go through Matrix Authentication Service. For each agent, run `mas-cli manage register-user NAME` \
    and `mas-cli manage issue-compatibility-token NAME`, and save the token as secrets/AGENT.token beside the config (the key `token_file`).";

#[derive(clap::Args, Default)]
#[command(
    after_help = "Example:\n  taskloom init --homeserver example.org --user @you:example.org --shared-secret-file secret.txt --workdir ~/repo"
)]
pub struct Arguments {
    /// The homeserver's URL or server name; without one, the team uses the embedded transport
    #[arg(long)]
    pub homeserver: Option<String>,
    /// A PEM file with a private certificate authority
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// A person who may use the agents, as @name:server; may be repeated
    #[arg(long = "user", value_name = "ID")]
    pub users: Vec<String>,
    /// The room's alias; it is created if it is not there [default: #agents:SERVER]
    #[arg(long)]
    pub room: Option<String>,
    /// Create the room without end-to-end encryption
    #[arg(long)]
    pub unencrypted: bool,
    /// An agent, as NAME or NAME=PRESET; may be repeated [default: lead and reviewer]
    #[arg(long = "agent", value_name = "NAME[=PRESET]")]
    pub agents: Vec<String>,
    /// The coding agent to use [default: one that is installed, or else built-in checks]
    #[arg(long, value_name = "NAME", value_parser = parse_preset)]
    pub preset: Option<Preset>,
    /// The folder that the agents work in [default: that of the config's agents, or else the
    /// current one]
    #[arg(long, value_name = "DIR")]
    pub workdir: Option<PathBuf>,
    /// A file with Synapse's registration_shared_secret, to register the agents and lift their rate
    /// limits
    #[arg(long, value_name = "FILE")]
    pub shared_secret_file: Option<PathBuf>,
    /// A file with a registration token, to register the agents
    #[arg(long, value_name = "FILE")]
    pub registration_token_file: Option<PathBuf>,
    /// A file with a server admin's access token, to lift the agents' rate limits
    #[arg(long, value_name = "FILE")]
    pub admin_token_file: Option<PathBuf>,
    /// Ask no questions
    #[arg(long, short)]
    pub yes: bool,
    #[arg(skip)]
    pub shared_secret: Option<String>,
    #[arg(skip)]
    pub checks_only: bool,
}

fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Item {
    value(items.into_iter().collect::<Array>())
}

fn table<'a>(parent: &'a mut Table, key: &str) -> Result<&'a mut Table> {
    let mut new = Table::new();
    new.set_implicit(true);
    let found = parent.entry(key).or_insert(Item::Table(new)).as_table_mut();
    found.ok_or_else(|| {
        invalid(
            format!("`{key}` in the config is no [table]."),
            "Write it as one, or name a new file with --config.",
        )
    })
}

pub async fn run(file: &Path, arguments: Arguments) -> Result<()> {
    let room = set_up(file, arguments).await?;
    let flag = if file == Path::new("taskloom.toml") {
        String::new()
    } else {
        format!(" --config {}", file.display())
    };
    let config = Config::load(file)?;
    let request = first_request(&config);
    out!("\nWrote {}. Next:\n  taskloom{flag} doctor", file.display());
    match config.matrix {
        Some(_) => {
            out!("  taskloom{flag} run\nThen open {room} in your client, and write: {request}")
        }
        None => out!("  taskloom{flag} chat\nThen write: {request}"),
    }
    Ok(())
}

/// What a newcomer can write to this team.
pub fn first_request(config: &Config) -> String {
    let first = config.agents.keys().find(|name| *name == "lead").or(config.agents.keys().next());
    format!("@{} review the newest commit", first.map_or("lead", String::as_str))
}

fn read(file: &Path) -> Result<DocumentMut> {
    let text = disk::read_text(file).map_err(|error| Error::io(file.display(), error))?;
    text.parse().map_err(|error| Error::io(file.display(), error))
}

#[cfg(feature = "matrix")]
pub fn set_homeserver(file: &Path, url: &str) -> Result<()> {
    let mut document = read(file)?;
    table(&mut document, "matrix")?["homeserver"] = value(url);
    disk::write(file, document.to_string())
}

/// Writes the config, makes what it names on the homeserver, and returns the room.
pub async fn set_up(file: &Path, mut arguments: Arguments) -> Result<String> {
    let file = std::path::absolute(file).map_err(|error| Error::io(file.display(), error))?;
    let (folder, mut document) = (file.parent().unwrap_or(&file), DocumentMut::new());
    let earlier = file.exists().then(|| Config::load(&file)).transpose()?;
    if let Some(earlier) = &earlier {
        document = read(&file)?;
        arguments.workdir =
            arguments.workdir.or(earlier.agents.values().next().map(|agent| agent.workdir.clone()));
        arguments.homeserver = earlier
            .matrix
            .as_ref()
            .map(|matrix| matrix.homeserver.clone())
            .or(arguments.homeserver);
        arguments.room = arguments
            .room
            .or(earlier.agents.values().find_map(|agent| agent.rooms.first().cloned()));
    } else if !arguments.yes && std::io::stdin().is_terminal() {
        questions::ask(&mut arguments).map_err(|error| Error::io("asking", error))?;
    }
    let mut users: Vec<_> = earlier
        .iter()
        .flat_map(|config| &config.access)
        .flat_map(|access| access.users.clone())
        .collect();
    let added: Vec<_> = arguments
        .users
        .iter()
        .map(|user| user.trim().to_owned())
        .filter(|user| !users.contains(user))
        .collect();
    users.extend(added.clone());
    let named = earlier
        .iter()
        .flat_map(|config| config.agents.values())
        .filter_map(|agent| agent.user.as_ref());
    let server = match &arguments.homeserver {
        None => "local",
        Some(_) => {
            let nobody = || {
                invalid("Nobody is named who may use the agents.", "Add --user @you:example.org.")
            };
            named.chain(&users).find_map(|user| Some(user.split_once(':')?.1)).ok_or_else(nobody)?
        }
    };
    let room = match arguments.room.as_deref().map_or("agents", str::trim) {
        room if room.contains(':') || room.starts_with('!') => room.to_owned(),
        name => format!("#{}:{server}", name.trim_start_matches('#')),
    };

    document.entry("data_dir").or_insert(value("data"));
    if let Some(homeserver) = &arguments.homeserver {
        let matrix = table(&mut document, "matrix")?;
        matrix.entry("homeserver").or_insert(value(homeserver.trim()));
        if let Some(ca_file) =
            arguments.ca_file.as_ref().and_then(|it| std::path::absolute(it).ok())
        {
            matrix["ca_file"] = value(ca_file.to_string_lossy().as_ref());
        }
    }
    if !added.is_empty() {
        table(&mut document, "access")?["users"] = list(&users);
    }
    if earlier.is_none() || !arguments.agents.is_empty() {
        add_agents(table(&mut document, "agents")?, &arguments, folder, server, &room).await?;
    }
    // Checked under another name first, so that a bad flag leaves no broken config behind.
    let draft = tempfile::TempPath::try_from_path(file.with_extension("new"))
        .map_err(|error| Error::io(file.display(), error))?;
    disk::write(&draft, document.to_string())?;
    let config = Config::load(&draft)?;
    #[cfg(feature = "matrix")]
    accounts::set_up(&config, &arguments, &room).await?;
    drop(config);
    draft.persist(&file).map(|()| room).map_err(|error| Error::io(file.display(), error))
}

async fn add_agents(
    agents: &mut Table,
    arguments: &Arguments,
    folder: &Path,
    server: &str,
    room: &str,
) -> Result<()> {
    let given =
        shellexpand::tilde(&arguments.workdir.clone().unwrap_or(".".into()).to_string_lossy())
            .into_owned();
    let workdir = Path::new(&given)
        .canonicalize()
        .map_err(|error| invalid(format!("{given}: {error}."), "Name a folder with --workdir."))?;
    let in_repository = demo::git(&workdir, &["rev-parse", "--verify", "HEAD"]).await.is_ok();
    let present = || {
        Preset::ALL.iter().copied().filter(|it| !arguments.checks_only && it.is_present()).collect()
    };
    let installed: Vec<_> = arguments.preset.map_or_else(present, |it| vec![it]);
    let mut team: Vec<(String, &str, Item)> = Vec::new();
    if arguments.agents.is_empty() && installed.is_empty() {
        out!(
            "With no coding agent, the team is a lead and three built-in checks. Add one later with --agent NAME=claude."
        );
        team.push(("lead".into(), "dispatch", list(demo::NAMES)));
        for name in demo::NAMES {
            team.push((
                name.into(),
                "command",
                list(taskloom::Helpers::agent_named(name)?.command.unwrap_or_default()),
            ));
        }
    } else {
        let names = if arguments.agents.is_empty() {
            vec!["lead".to_owned(), "reviewer".to_owned()]
        } else {
            arguments.agents.clone()
        };
        // Where several are installed, the reviewer is another than the lead.
        for (entry, number) in names.iter().zip(0..) {
            let (name, preset) = match entry.split_once('=') {
                Some((name, preset)) => (name, parse_preset(preset)),
                None => (
                    entry.as_str(),
                    installed
                        .iter()
                        .cycle()
                        .nth(number)
                        .copied()
                        .ok_or("no coding agent is installed".into()),
                ),
            };
            let preset = preset.map_err(|why| {
                invalid(format!("--agent {entry}: {why}."), "Write it as NAME=claude.")
            })?;
            team.push((name.trim().to_lowercase(), "preset", value(preset.to_string())));
        }
    }
    team.retain(|(name, ..)| !agents.contains_key(name));
    for (name, key, program) in team {
        let what = program.as_str().map(|preset| format!(" ({preset})")).unwrap_or_default();
        out!("Adding {name}{what}, which works in {}.", workdir.display());
        let agent = table(agents, &name)?;
        if arguments.homeserver.is_some() {
            agent["user"] = value(format!("@{name}:{server}"));
            let kind = if folder.join(format!("secrets/{name}.token")).exists() {
                "token"
            } else {
                "password"
            };
            agent[&format!("{kind}_file")] = value(format!("secrets/{name}.{kind}"));
        }
        (agent["rooms"], agent[key], agent["workdir"]) =
            (list([room]), program, value(workdir.to_string_lossy().as_ref()));
        if key == "preset" {
            agent["allow"] = list(
                if in_repository { &["read", "search", "edit"][..] } else { &["read", "search"] }
                    .iter()
                    .copied(),
            );
            if in_repository {
                agent["workspace"] = value("worktree");
            }
            if name == "lead" {
                agent["instructions"] =
                    value("Get your work reviewed by another agent before you call it done.");
            }
        }
    }
    Ok(())
}
