//! The flags of `init`, and those that `dev` shares with it.

use std::path::PathBuf;

use taskloom::{
    Error,
    config::{Preset, Price},
};

use super::forge;
use crate::cli::{invalid, parse_preset};

const EXAMPLES: &str = "Examples:
  taskloom init --homeserver example.org --user @you:example.org \\
    --shared-secret-file secret.txt --workdir ~/app \\
    --agent lead=claude --agent reviewer=codex --agent tests=run \\
    --land --confine --max-cost-per-day 50
  taskloom init --room web --workdir ~/web --land     Add a room for another repository";

#[derive(clap::Args, Default)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The homeserver's URL or server name; without one, the team uses the embedded transport
    #[arg(long)]
    pub homeserver: Option<String>,
    /// A PEM file with a private certificate authority
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// A person who may use the agents, as @name:server; may be repeated
    #[arg(long = "user", value_name = "ID", value_delimiter = ',')]
    pub users: Vec<String>,
    /// The same, for one who may also answer cards; may be repeated [default: every user]
    #[arg(long = "approver", value_name = "ID", value_delimiter = ',')]
    pub approvers: Vec<String>,
    /// The room's alias; it is created if it is not there [default: the config's, or #agents]
    #[arg(long)]
    pub room: Option<String>,
    /// Create the room without end-to-end encryption
    #[arg(long)]
    pub unencrypted: bool,
    /// The folder that the agents work in [default: that of the room's agents, or else the current
    /// one]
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
    #[command(flatten)]
    pub team: Team,
    #[arg(skip)]
    pub shared_secret: Option<String>,
    #[arg(skip)]
    pub forge_token: Option<String>,
    /// Whether the person has chosen to have no coding agent.
    #[arg(skip)]
    pub has_no_model: bool,
    /// Whether it is `dev` that runs it, which pushes nothing unless it is given a forge.
    #[arg(skip)]
    pub is_for_dev: bool,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The team")]
pub struct Team {
    /// An agent; may be repeated. PROGRAM is a preset, `run` for the project's tests, `run:COMMAND`
    /// for another check, `command:COMMAND` for any ACP agent, or a person's own session, as
    /// `terminal` or `@OWNER:SERVER` [default: lead and reviewer]
    #[arg(long = "agent", value_name = "NAME[=PROGRAM]")]
    pub agents: Vec<String>,
    /// The preset of each new agent that names no program [default: one that is installed, or else
    /// built-in agents with no model]
    #[arg(long, value_name = "NAME", value_parser = parse_preset)]
    pub preset: Option<Preset>,
    /// What the other agents are told about one; may be repeated
    #[arg(long = "describe", value_name = "NAME=TEXT", value_parser = parse_pair)]
    pub descriptions: Vec<(String, String)>,
    /// A role for an agent; may be repeated. Every `reviewer` reviews each landing
    #[arg(long = "role", value_name = "NAME=ROLE", value_parser = parse_pair)]
    pub roles: Vec<(String, String)>,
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
    /// A file with the forge's token, which is copied to secrets/ [default: the daemon reads
    /// FORGE_TOKEN]
    #[arg(long, value_name = "FILE")]
    pub forge_token_file: Option<PathBuf>,
    /// Confine the agents to their own files, and to the hosts and folders of the project's tools
    #[arg(long)]
    pub confine: bool,
    /// What a request may cost before an approver is asked
    #[arg(long, value_name = "DOLLARS", value_parser = parse_dollars)]
    pub max_cost_per_request: Option<f64>,
    /// What the whole team may cost in a day
    #[arg(long, value_name = "DOLLARS", value_parser = parse_dollars)]
    pub max_cost_per_day: Option<f64>,
    /// Dollars for a million tokens, for an agent that reports no cost, as in codex=1.25/10; may be
    /// repeated
    #[arg(long = "price", value_name = "NAME=INPUT/OUTPUT[/CACHED]", value_parser = parse_price)]
    pub prices: Vec<(String, Price)>,
}

impl Arguments {
    /// Without one, these flags would do nothing, and the team could not move there later.
    pub fn check_homeserver_is_named(&self) -> Result<(), Error> {
        let files = [
            &self.ca_file,
            &self.shared_secret_file,
            &self.registration_token_file,
            &self.admin_token_file,
        ];
        if self.homeserver.is_some() || files.iter().all(|file| file.is_none()) {
            return Ok(());
        }
        let message = "A flag names a file for the homeserver, and the team has no homeserver.";
        Err(invalid(message, "Add --homeserver example.org, or leave that flag out."))
    }
}

impl Team {
    pub fn asks_for_landing(&self) -> bool {
        self.land || self.check.is_some() || self.forge.is_some()
    }
}

/// An agent's name, as people type it.
pub fn agent_name(typed: &str) -> String {
    typed.trim().trim_start_matches('@').to_lowercase()
}

fn parse_pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !value.trim().is_empty() => {
            Ok((agent_name(name), value.trim().to_owned()))
        }
        _ => Err("write the agent's name, `=`, and the value".into()),
    }
}

pub fn parse_dollars(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_start_matches('$').parse::<f64>();
    let amount = number.ok().filter(|amount| amount.is_finite() && *amount >= 0.0);
    amount.ok_or_else(|| "write US dollars with a point and no unit, as in 2.50".into())
}

fn parse_price(text: &str) -> Result<(String, Price), String> {
    let (name, amounts) = parse_pair(text)?;
    let amounts: Result<Vec<_>, _> = amounts.split('/').map(parse_dollars).collect();
    let (input, output, cached) = match amounts.as_deref() {
        Ok([input, output]) => (input, output, None),
        Ok([input, output, cached]) => (input, output, Some(*cached)),
        _ => return Err("write dollars for input and for output, as in codex=1.25/10".into()),
    };
    let mut price = Price::new(*input, *output);
    price.cached = cached;
    Ok((name, price))
}
