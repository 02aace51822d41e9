//! Recognises the forge behind a remote, and writes its table.

use taskloom::Result;
use taskloom_forges::{Address, Kind, Place};

use super::{draft::Draft, job::Job, secrets};
use crate::{cli::invalid, reviewers::git};

/// `--forge`.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Choice {
    /// Push straight to the branch
    None,
    #[value(alias = "forgejo")]
    Gitea,
    Github,
    Gitlab,
}

/// The forge that `--forge` names, or else that of a new landing's remote.
pub async fn find(job: &Job) -> Result<Option<Place>> {
    let kind = match job.arguments.team.forge {
        Some(Choice::None) => return Ok(None),
        Some(Choice::Gitea) => Kind::Gitea,
        Some(Choice::Github) => Kind::Github,
        Some(Choice::Gitlab) => Kind::Gitlab,
        None if job.starts_landing() && taskloom_forges::HAS_CLIENTS => {
            let Some(address) = address(job).await else { return Ok(None) };
            return Ok(address.recognise().await);
        }
        None => return Ok(None),
    };
    let Some(place) = address(job).await.and_then(|address| address.on(kind)) else {
        let message = "--forge needs the branch to have a remote, with an address on that forge.";
        return Err(invalid(message, "Work in a clone of the forge's repository."));
    };
    Ok(Some(place))
}

fn remote(job: &Job) -> Option<&str> {
    let known = job.known_landing().and_then(|land| land.remote.as_deref());
    known.or(job.project.branch.as_ref()?.remote.as_deref())
}

async fn address(job: &Job) -> Option<Address> {
    let url = git(&job.project.workdir, &["remote", "get-url", "--", remote(job)?]).await.ok()?;
    Address::parse(&url)
}

/// Has the room's `land` table name the forge in place of its remote, or the other way round.
pub fn choose_for_room(draft: &mut Draft, job: &Job) -> Result<()> {
    let room = job.room();
    let table = &["rooms", &room, "land"];
    let had_a_forge = job.known_landing().is_some_and(|land| land.forge.is_some());
    if let Some(place) = &job.forge {
        let name = add(draft, job, place)?;
        draft.replace(table, "remote", "forge", name)?;
        draft
            .note(format!("Each becomes a pull request in {} on {}.", place.repository, place.url));
    } else if had_a_forge && job.arguments.team.forge == Some(Choice::None) {
        match remote(job) {
            Some(remote) => draft.replace(table, "forge", "remote", remote)?,
            None => draft.remove(table, "forge")?,
        }
        draft.note("Changes land without pull requests.");
    }
    Ok(())
}

/// Adds a table for the forge, unless there is one. Returns its name.
fn add(draft: &mut Draft, job: &Job, Place { kind, url, repository }: &Place) -> Result<String> {
    let forges = job.earlier.as_ref().map(|config| config.forges.clone()).unwrap_or_default();
    let known = forges.iter().find(|(_, it)| it.url == *url && it.repository == *repository);
    if let Some((name, known)) = known {
        if known.kind != *kind {
            draft.set(&["forges", name], "kind", kind.to_string())?;
        }
        return Ok(name.clone());
    }
    let (mut name, mut variable) = ("home".to_owned(), "FORGE_TOKEN".to_owned());
    for number in 2.. {
        if !forges.contains_key(&name) {
            break;
        }
        (name, variable) = (format!("home{number}"), format!("FORGE_TOKEN_{number}"));
    }
    let table = &["forges", &name];
    draft.set(table, "kind", kind.to_string())?;
    draft.set(table, "url", url)?;
    draft.set(table, "repository", repository)?;
    draft.set(table, "token_env", &variable)?;
    if !has_token(job) {
        let again = job.again_with("--forge-token-file FILE");
        draft.note(format!(
            "The forge needs the token of an account that may write there; docs/forges.md has its \
             rights. Export {variable} for the daemon, or {again}."
        ));
    }
    Ok(name)
}

pub fn has_token(job: &Job) -> bool {
    job.arguments.forge_token.is_some() || job.arguments.team.forge_token_file.is_some()
}

/// Keeps a token that was given, for the forge of the room's landing.
pub fn write_token(draft: &mut Draft, job: &Job) -> Result<()> {
    let in_file = secrets::read_if_named(job.arguments.team.forge_token_file.as_deref())?;
    let Some(token) = in_file.or(job.arguments.forge_token.clone()) else { return Ok(()) };
    let (room, config) = (job.room(), draft.config()?);
    let name = config.rooms.get(&room).and_then(|rules| rules.land.as_ref()?.forge.as_ref());
    let Some((name, forge)) = name.and_then(|name| config.forges.get_key_value(name)) else {
        let message = format!("A forge's token is given, and {room} lands on no forge.");
        return Err(invalid(message, "Add --forge KIND, or leave the token out."));
    };
    // By its repository, since another config in this folder may have a forge of the same name.
    let place =
        format!("{}/{}", forge.url.rsplit("://").next().unwrap_or_default(), forge.repository);
    let file = format!("secrets/{}.token", place.replace(['/', ':'], "+"));
    draft.replace(&["forges", name], "token_env", "token_file", &file)?;
    draft.note(format!("The forge's token is kept as {file}."));
    draft.keep_secret(file, token);
    Ok(())
}
