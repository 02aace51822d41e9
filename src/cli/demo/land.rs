//! `demo --land`: two changes that each pass alone and break together. One lands, and the other is
//! sent back.

use std::{path::Path, process::ExitCode, time::Duration};

use console::style;
use taskloom::{
    Agent, Builder, Code, Error, Handle, Helpers, LandingStatus, Result,
    config::{Land, RoomRules, Workspace},
    transports::{Account, Content, Event, EventId, Message, RoomId},
};
use taskloom_runtime::internal::disk;

use super::{
    ROOM,
    author::{self, CHANGES, CHECK, FOLDER, PROJECT},
    fail_if_blocked, then_shut_down,
};
use crate::{
    cli::{exit_code, landings, printable, timeline::Timeline},
    reviewers,
};

const YOU: &str = "@you:local";
const REVIEWERS: [&str; 2] = ["whitespace", "credentials"];

/// Exits 1 unless the first change lands, and the second is sent back.
pub async fn run(repo: &Path, scratch: &Path) -> Result<ExitCode> {
    let copy = scratch.join("repository");
    make_copy(repo, &copy).await?;
    say(&format!(
        "This runs in a scratch copy of {}, with a few scripts in {FOLDER}/.",
        repo.display()
    ));
    let team = team(&scratch.join("data"), &copy)?.start().await?;
    if then_shut_down(&team, show(&team)).await?.is_none() {
        return Ok(ExitCode::FAILURE);
    }

    say("The landings:");
    let landings = team.records().landings(None)?;
    landings.iter().for_each(landings::print);
    say("The newest commit on main:");
    let log =
        git(&copy, &["log", "-1", "--stat", "--no-color", "--no-show-signature", "main"]).await?;
    out!("{}", printable(log.trim_end()));
    let statuses: Vec<_> = landings.iter().map(|landing| landing.status).collect();
    Ok(exit_code(statuses == [LandingStatus::Landed, LandingStatus::ChangesRequested]))
}

fn say(text: &str) {
    out!("\n{}", style(printable(text)).bold());
}

async fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let own =
        ["-c", "core.hooksPath=/dev/null", "-c", "user.name=You", "-c", "user.email=you@local"];
    reviewers::git(folder, &[&own[..], arguments].concat()).await.map_err(|why| {
        let message = format!("`git {}` failed: {why}", arguments.join(" "));
        Error::new(Code::WorkspaceFailed, message, "Name another repository with --repo DIR.")
    })
}

/// A repository with the newest commit's files and the small project on `main`, and no remote.
async fn make_copy(repo: &Path, copy: &Path) -> Result<()> {
    let source = git(repo, &["rev-parse", "--absolute-git-dir"]).await?;
    disk::make_folder(copy)?;
    git(copy, &["clone", "--quiet", "--no-checkout", "--", source.trim_end_matches('\n'), "."])
        .await?;
    git(copy, &["remote", "remove", "origin"]).await?;
    git(copy, &["config", "commit.gpgSign", "false"]).await?;
    // Neither the copy's LFS objects nor its submodules are fetched.
    git(copy, &["config", "filter.lfs.smudge", "git-lfs smudge --skip"]).await?;
    git(copy, &["config", "filter.lfs.process", "git-lfs filter-process --skip"]).await?;
    git(copy, &["checkout", "--quiet", "--force", "-B", "main"]).await?;
    let paths = ["config", "--file=.gitmodules", "--name-only", "--get-regexp", r"\.path$"];
    for key in git(copy, &paths).await.unwrap_or_default().lines() {
        git(copy, &["config", &format!("{}.active", key.trim_end_matches(".path")), "false"])
            .await?;
    }

    for (name, text) in PROJECT {
        disk::write(&copy.join(FOLDER).join(name), text)?;
    }
    git(copy, &["add", "--force", FOLDER]).await?;
    git(copy, &["commit", "--quiet", "--allow-empty", "--message", "Add a few scripts"]).await?;
    Ok(())
}

fn team(data: &Path, copy: &Path) -> Result<Builder> {
    let mut agents = vec![
        ("lead", Helpers::agent_named(author::NAME)?),
        ("tests", Agent::run(["sh", "-c", CHECK])),
    ];
    for name in REVIEWERS {
        agents.push((name, Helpers::agent_named(name)?));
    }
    let mut team = Builder::new(data);
    for (name, mut agent) in agents {
        agent.workspace = Workspace::Worktree;
        team = team.agent(name, agent.in_room(ROOM).in_folder(copy));
    }
    let mut land = Land::new("main");
    land.reviews = REVIEWERS.map(String::from).into();
    land.checks = vec!["tests".into()];
    let mut rules = RoomRules::default();
    rules.land = Some(land);
    Ok(team.configure(|config| _ = config.rooms.insert(ROOM.into(), rules)))
}

async fn show(team: &Handle) -> Result<()> {
    team.ready().await;
    let you = team.person(YOU).await?;
    let room = you.join(ROOM).await?;
    let cursor = you.sync(None, Duration::ZERO).await?.cursor;
    let mut watcher = Watcher { team, you: &*you, room, cursor, timeline: Timeline::default() };

    let mut cards = Vec::new();
    for (title, _) in CHANGES {
        say("You ask for a change. It is reviewed and checked on top of main.");
        watcher.send(Content::Message(Message::text(format!("@lead {title}")))).await?;
        cards.push(watcher.until("approval").await?);
    }
    let steps = [
        "Each has passed alone. You approve the first.",
        "You approve the second. main has moved, so it is merged and checked again.",
    ];
    for (card, step) in cards.into_iter().zip(steps) {
        say(step);
        watcher.send(Content::Reaction { target: card, key: "✅".into() }).await?;
        watcher.until("landing").await?;
    }
    Ok(())
}

/// The room, as the person in the demo has it.
struct Watcher<'a> {
    team: &'a Handle,
    you: &'a dyn Account,
    room: RoomId,
    cursor: String,
    timeline: Timeline,
}

impl Watcher<'_> {
    async fn send(&self, content: Content) -> Result<EventId> {
        Ok(self.you.send(&self.room, &uuid::Uuid::new_v4().to_string(), &content).await?)
    }

    /// Shows the room until it has a post of this kind, and the lead has had its say.
    async fn until(&mut self, kind: &str) -> Result<EventId> {
        let mut found = None;
        let mut has_answer = false;
        loop {
            let batch = self.you.sync(Some(&self.cursor), Duration::from_secs(30)).await?;
            self.cursor = batch.cursor;
            for event in batch.events.iter().filter(|event| is_of_interest(event)) {
                self.timeline.show(event);
                let Some(message) = event.message() else { continue };
                has_answer |= message.kind() == Some("answer");
                if message.kind() == Some(kind) {
                    found = Some(event.id.clone());
                } else if matches!(message.kind(), Some("landing" | "notice")) {
                    fail_if_blocked(self.team)?;
                    let message = format!("The demo can't go on: {}", message.text);
                    return Err(Error::new(
                        Code::AgentError,
                        message,
                        "Try it with another --repo DIR.",
                    ));
                }
            }
            if has_answer && let Some(found) = found {
                return Ok(found);
            }
            fail_if_blocked(self.team)?;
        }
    }
}

/// The card says what the gates have passed, so their threads are left out, but for a finding.
fn is_of_interest(event: &Event) -> bool {
    let Some(mark) = event.message().and_then(|message| message.mark.as_ref()) else { return true };
    mark["kind"] != "progress" && mark["kind"] != "task" && mark["verdict"] != "pass"
}
