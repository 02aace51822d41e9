//! `init`: from nothing to a config, and a room with agents in it.
//!
//! It is safe to run again. What the config has already is kept, comments too, and a password is
//! saved before its account is registered, so an interrupted run loses none.

#[cfg(feature = "matrix")]
mod accounts;
mod agents;
mod confine;
mod forge;
mod landing;
mod questions;
mod terminal;
mod toolchains;

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
};

use taskloom::{Config, Error, Result, config::Preset};
use taskloom_runtime::internal::disk;
use toml_edit::{Array, DocumentMut, Item, Table, Value, value};

use super::{chat, invalid, parse_preset};

#[cfg(feature = "matrix")]
pub const TOKEN_ADVICE: &str = "This homeserver's logins go through Matrix Authentication Service. \
    For each agent, run `mas-cli manage register-user NAME` and \
    `mas-cli manage issue-compatibility-token NAME`, and save the token as secrets/AGENT.token \
    beside the config (the key `token_file`).";

const EXAMPLE: &str = "Example:\n  taskloom init --homeserver example.org --user @you:example.org \
    --shared-secret-file secret.txt --workdir ~/repo";

#[derive(clap::Args, Default)]
#[command(after_help = EXAMPLE)]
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
    /// An agent, as NAME or NAME=PRESET, or a person's own session, as NAME=terminal or
    /// NAME=@OWNER:SERVER; may be repeated [default: lead and reviewer]
    #[arg(long = "agent", value_name = "NAME[=PRESET]")]
    pub agents: Vec<String>,
    /// The coding agent to use [default: one that is installed, or else built-in checks]
    #[arg(long, value_name = "NAME", value_parser = parse_preset)]
    pub preset: Option<Preset>,
    /// The folder that the agents work in [default: that of the config's agents, or else the
    /// current one]
    #[arg(long, value_name = "DIR")]
    pub workdir: Option<PathBuf>,
    /// Have changes land on the repository's main branch, once they are reviewed, checked and
    /// approved
    #[arg(long)]
    pub land: bool,
    /// The same, with this test command [default: the usual one for the project's tools]
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
    /// The same, as pull requests on this kind of forge [default: the one that the remote's address
    /// leads to]
    #[arg(long, value_name = "KIND")]
    pub forge: Option<forge::Choice>,
    /// Confine the agents to their own files, and to the hosts and folders of the project's tools
    #[arg(long)]
    pub confine: bool,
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
    /// Whether it is `dev` that runs it, which has none of these flags.
    #[arg(skip)]
    pub is_for_dev: bool,
}

/// Where new agents go.
pub struct Place<'a> {
    /// The config's own.
    folder: &'a Path,
    server: &'a str,
    room: &'a str,
    /// Whoever runs `init`, as far as is known.
    person: &'a str,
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
    if config.matrix.is_some() {
        out!("  taskloom{flag} run\nThen open {room} in your client, and write: {request}");
    } else {
        out!("  taskloom{flag} chat\nThen write: {request}");
    }
    terminal::say_how_to_join(&config, file)
}

/// What a newcomer can write to this team.
pub fn first_request(config: &Config) -> String {
    let agent = match config.agents.iter().find(|(_, agent)| agent.terminal.is_none()) {
        Some((first, _)) if !config.agents.contains_key("lead") => first,
        _ => "lead",
    };
    if config.rooms.values().any(|rules| rules.land.is_some()) {
        return format!("@{agent} fix one typo or outdated line in the README, and land it");
    }
    format!("@{agent} review the newest commit")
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
    let mut document = DocumentMut::new();
    let earlier = if file.exists() { Some(Config::load(&file)?) } else { None };
    let asks = earlier.is_none() && !arguments.yes && std::io::stdin().is_terminal();
    if let Some(earlier) = &earlier {
        document = read(&file)?;
        fill_in_from(earlier, &mut arguments);
    } else if asks {
        questions::ask(&mut arguments).map_err(|error| Error::io("asking", error))?;
    }
    let access = earlier.as_ref().and_then(|config| config.access.as_ref());
    let known = access.map(|access| access.users.clone()).unwrap_or_default();
    let mut users = known.clone();
    let given = arguments.users.iter().map(|user| user.trim().to_owned());
    users.extend(given.filter(|user| !known.contains(user)));
    let server = match arguments.homeserver {
        Some(_) => server_name(earlier.as_ref(), &users)?,
        None => "local",
    };
    let room = room_alias(arguments.room.as_deref(), server);

    document.entry("data_dir").or_insert(value("data"));
    if let Some(homeserver) = &arguments.homeserver {
        let matrix = table(&mut document, "matrix")?;
        matrix.entry("homeserver").or_insert(value(homeserver.trim()));
        if let Some(ca_file) = &arguments.ca_file
            && let Ok(ca_file) = std::path::absolute(ca_file)
        {
            matrix["ca_file"] = value(ca_file.to_string_lossy().as_ref());
        }
    }
    if users != known {
        table(&mut document, "access")?["users"] = list(&users);
    }
    let person = &chat::user_id(&users, arguments.users.first().map(|user| user.trim().into()));
    let place = Place { folder: file.parent().unwrap_or(&file), server, room: &room, person };
    if earlier.is_none() || !arguments.agents.is_empty() {
        agents::add(table(&mut document, "agents")?, &arguments, &place).await?;
    }
    if earlier.is_none() || arguments.land || arguments.check.is_some() {
        landing::offer(&mut document, &arguments, &place, asks).await?;
    }
    confine::offer(&mut document, earlier.as_ref(), &arguments, &place, asks).await?;
    // Checked under another name first, so that a bad flag leaves no broken config behind.
    let draft = tempfile::TempPath::try_from_path(file.with_extension("new"))
        .map_err(|error| Error::io(file.display(), error))?;
    disk::write(&draft, document.to_string())?;
    #[cfg_attr(not(feature = "matrix"), expect(unused_variables))]
    let config = Config::load(&draft)?;
    #[cfg(feature = "matrix")]
    accounts::set_up(&config, &arguments, &room).await?;
    draft.persist(&file).map_err(|error| Error::io(file.display(), error))?;
    Ok(room)
}

/// The config's homeserver stands. Its folder and room do where no flag names others.
fn fill_in_from(earlier: &Config, arguments: &mut Arguments) {
    if let Some(matrix) = &earlier.matrix {
        arguments.homeserver = Some(matrix.homeserver.clone());
    }
    if arguments.workdir.is_none() {
        arguments.workdir = earlier.agents.values().next().map(|agent| agent.workdir.clone());
    }
    if arguments.room.is_none() {
        arguments.room = earlier.agents.values().find_map(|agent| agent.rooms.first().cloned());
    }
}

/// The server in the ids of the config's agents, or else in those of the people.
fn server_name<'a>(earlier: Option<&'a Config>, people: &'a [String]) -> Result<&'a str> {
    let agents = earlier.into_iter().flat_map(|config| config.agents.values());
    let mut ids = agents.filter_map(|agent| agent.user.as_ref()).chain(people);
    let Some((_, server)) = ids.find_map(|id| id.split_once(':')) else {
        let fix = "Add --user @you:example.org.";
        return Err(invalid("Nobody is named who may use the agents.", fix));
    };
    Ok(server)
}

fn room_alias(given: Option<&str>, server: &str) -> String {
    let room = given.unwrap_or("agents").trim();
    if room.contains(':') || room.starts_with('!') {
        return room.to_owned();
    }
    format!("#{}:{server}", room.trim_start_matches('#'))
}
