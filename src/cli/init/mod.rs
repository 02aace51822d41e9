//! `init`: from nothing to a config, and a room with agents in it.
//!
//! It is safe to run again. What the config has already is kept, comments too. The whole config is
//! checked before an account is made, and written last. A password is saved before its account is
//! registered, so an interrupted run loses none.

mod agents;
mod arguments;
mod confine;
mod draft;
mod forge;
mod job;
mod landing;
#[cfg(feature = "matrix")]
mod matrix;
mod next_steps;
mod project;
mod questions;
mod room;
mod roster;
mod secrets;
mod settings;
mod toolchains;

use std::{io::IsTerminal, path::Path};

use taskloom::{Config, Error, Result};

pub use self::arguments::Arguments;
#[cfg(feature = "matrix")]
pub use self::{arguments::Team, matrix::DELEGATED_ADVICE, next_steps::first_request};
use self::{draft::Draft, job::Job, project::Project, roster::Roster};
use super::invalid;

/// Stands for the server's name until the homeserver has said it.
const UNKNOWN_SERVER: &str = "SERVER";

/// What a run has done.
pub struct Done {
    room: String,
    has_written: bool,
}

pub async fn run(file: &Path, arguments: Arguments) -> Result<()> {
    let done = set_up(file, arguments).await?;
    next_steps::print(file, &done)
}

#[cfg(feature = "matrix")]
pub fn set_homeserver(file: &Path, url: &str) -> Result<()> {
    let mut draft = Draft::open(file)?;
    draft.set(&["matrix"], "homeserver", url)?;
    draft.save().map(drop)
}

/// Writes the config, and makes what it names on the homeserver.
pub async fn set_up(file: &Path, arguments: Arguments) -> Result<Done> {
    let job = gather(file, arguments).await?;
    let draft = compose(file, &job).await?;
    #[cfg(feature = "matrix")]
    if let Some(homeserver) = matrix::Homeserver::reach(&draft.config()?, &job.arguments).await? {
        return set_up_on(homeserver, file, job, draft).await;
    }
    draft.notes().iter().for_each(|note| out!("{note}"));
    Ok(Done { room: job.room(), has_written: draft.save()? })
}

#[cfg(feature = "matrix")]
async fn set_up_on(
    mut homeserver: matrix::Homeserver,
    file: &Path,
    mut job: Job,
    mut draft: Draft,
) -> Result<Done> {
    if job.server == UNKNOWN_SERVER {
        job.server = homeserver.learn_name(&draft.config()?).await?;
        draft = compose(file, &job).await?;
    }
    draft.notes().iter().for_each(|note| out!("{note}"));
    homeserver.set_up(&draft.config()?, &job.room(), !job.arguments.unencrypted).await?;
    Ok(Done { room: job.room(), has_written: draft.save()? })
}

/// Fills in what the flags left open: from the config, or else from a person at the terminal.
async fn gather(file: &Path, mut arguments: Arguments) -> Result<Job> {
    let earlier = if file.exists() { Some(Config::load(file)?) } else { None };
    let asks = earlier.is_none() && !arguments.yes && std::io::stdin().is_terminal();
    let unanswered = |error| Error::io("asking", error);
    if let Some(earlier) = &earlier {
        keep_homeserver(earlier, &mut arguments)?;
    } else if asks {
        questions::ask_where(&mut arguments).map_err(unanswered)?;
    }
    arguments.check_homeserver_is_named()?;
    let server = server_name(earlier.as_ref(), &arguments);
    let mut room_name = arguments.room.clone();
    if let (None, Some(earlier)) = (&room_name, &earlier) {
        let first_room = |agent: &String| earlier.agents.get(agent)?.rooms.first().cloned();
        room_name = Draft::open(file)?.agents().iter().find_map(first_room);
    }
    let room = job::alias(room_name.as_deref(), &server);
    let usual = earlier.as_ref().and_then(|config| job::usual_workdir(config, &room));
    let workdir = arguments.workdir.as_deref().or(usual).unwrap_or(Path::new("."));
    let stays_local =
        arguments.is_for_dev && arguments.team.forge.is_none_or(|it| it == forge::Choice::None);
    let project = Project::at(workdir, stays_local).await?;
    if asks {
        questions::ask_team(&mut arguments, &project).map_err(unanswered)?;
    }

    let mut job = Job { arguments, earlier, project, forge: None, room_name, server };
    job.forge = forge::find(&job).await?;
    if let Some(place) = &job.forge
        && asks
        && !forge::has_token(&job)
    {
        job.arguments.forge_token = questions::forge_token(&place.url).map_err(unanswered)?;
    }
    Ok(job)
}

/// The config with all that this run adds. Nothing is written or printed yet.
async fn compose(file: &Path, job: &Job) -> Result<Draft> {
    let roster = Roster::choose(job)?;
    let mut draft = Draft::open(file)?;
    settings::write_basics(&mut draft, job)?;
    agents::write(&mut draft, job, &roster)?;
    room::write(&mut draft, job)?;
    settings::write_traits(&mut draft, job)?;
    landing::write(&mut draft, job, &roster)?;
    forge::write_token(&mut draft, job)?;
    confine::write(&mut draft, job).await?;
    Ok(draft)
}

/// The agents' accounts and the store belong to the config's transport.
fn keep_homeserver(earlier: &Config, arguments: &mut Arguments) -> Result<()> {
    let known = earlier.matrix.as_ref().map(|matrix| matrix.homeserver.clone());
    match (&known, &arguments.homeserver) {
        (None, Some(_)) => {
            let message = "The config's team is on the embedded transport, and can't move.";
            return Err(invalid(message, "Run init for the homeserver in another folder."));
        }
        (Some(known), Some(given)) if known != given.trim() => {
            out!("The config's homeserver stays {known}.");
        }
        _ => {}
    }
    arguments.homeserver = known;
    Ok(())
}

fn server_name(earlier: Option<&Config>, arguments: &Arguments) -> String {
    if arguments.homeserver.is_none() {
        return "local".into();
    }
    let mut agents = earlier.into_iter().flat_map(|config| config.agents.values());
    let known = agents.find_map(|agent| agent.user.as_ref()?.split_once(':'));
    known.map_or(UNKNOWN_SERVER, |(_, server)| server).to_owned()
}
