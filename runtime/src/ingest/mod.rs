//! One loop for each account: log in, take the lease, and feed every batch to `apply` with its
//! cursor.
//!
//! The loop never ends by itself. Whatever fails is shown as the agent's blocker and tried again
//! with back-off, from the last cursor that was applied, so no failure skips an event.

mod late_keys;
mod lease;
mod lookup;
mod rooms;

use std::{convert::Infallible, sync::Arc, time::Duration};

use taskloom_transports::{self as chat, Account, Batch, RoomId, UserId};
use tokio::{sync::Notify, time::Instant};

use self::{lease::Tenancy, rooms::Joiner};
use crate::{
    Code, Error, Result,
    apply::{Input, Synced},
    config::Agent,
    decide::back_off,
    hub::{Hub, lacks_account},
};

const LONG_POLL: Duration = Duration::from_secs(30);
/// A cursor with no news behind it is stored this seldom. An older one only means reading some
/// events again.
const CURSOR_SAVES: Duration = Duration::from_mins(10);

/// One account, as its loop uses it.
pub struct Reader<'a> {
    hub: &'a Arc<Hub>,
    agent: &'a str,
    user: UserId,
    account: Arc<dyn Account>,
    /// Told when keys, or events that lack one, have come.
    keys: Notify,
}

pub async fn run(hub: Arc<Hub>, agent: String) {
    let (mut lease, mut account, mut failures) = (Tenancy::default(), None, 0);
    let mut settings = Agent::default();
    let mut failed_logins = 0;
    loop {
        // One that has left the config keeps its account until its last turn has ended.
        settings = hub.config().agents.get(&agent).cloned().unwrap_or(settings);
        let Err(failure) = serve(&hub, &agent, &settings, &mut lease, &mut account).await;
        let (pause, error) = match failure {
            Failure::Chat(chat::Error::RateLimited(pause)) => {
                (Some(pause), chat::Error::RateLimited(pause).into())
            }
            Failure::Chat(error) => (None, Error::from(error)),
            Failure::Other(error) => (None, error),
        };
        let error = Error { message: format!("{agent}: {}", error.message), ..error };
        lease.note_failure(error.code);
        let is_login = error.code == Code::LoginFailed;
        // A token that has expired, also in an outage, is no blocker unless logging in again fails
        // too.
        let has_expired = is_login && account.take().is_some() && failed_logins == 0;
        let (mut was_online, mut is_news) = (false, false);
        hub.change_link(&agent, |link| {
            was_online = std::mem::take(&mut link.online);
            if !(has_expired || (is_login && was_online)) {
                is_news =
                    link.blocker.replace(error.clone()).is_none_or(|old| old.code != error.code);
            }
            link.caught_up &= error.code != Code::AgentOccupied;
        });
        if is_news {
            tracing::warn!(%error, "the agent is blocked");
        }
        failures = if was_online { 0 } else { failures + 1 };
        if was_online {
            failed_logins = 0;
        }
        // Synapse allows few logins, and counts the failed ones. An outage's tries are not among
        // those.
        let usual = match failed_logins {
            1.. if is_login => {
                back_off(Duration::from_secs(5), failed_logins - 1, Duration::from_mins(5))
            }
            _ if is_login && !has_expired && !was_online => Duration::from_secs(5),
            _ if is_login => Duration::from_millis(250),
            _ => back_off(Duration::from_millis(250), failures, Duration::from_secs(10)),
        };
        failed_logins += u32::from(is_login);
        let mut config = hub.config.subscribe();
        let pause = pause.unwrap_or(usual).min(Duration::from_mins(10));
        tokio::time::timeout(pause, config.changed()).await.ok();
    }
}

enum Failure {
    Chat(chat::Error),
    Other(Error),
}

impl From<chat::Error> for Failure {
    fn from(error: chat::Error) -> Self {
        Self::Chat(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

async fn serve(
    hub: &Arc<Hub>,
    agent: &str,
    settings: &Agent,
    lease: &mut Tenancy,
    kept: &mut Option<Arc<dyn Account>>,
) -> Result<Infallible, Failure> {
    let user = settings.user_id(agent);
    let account = match kept {
        Some(account) => account.clone(),
        None => {
            let login = settings
                .login(agent)
                .map_err(|error| Error { code: Code::LoginFailed, ..error })?;
            kept.insert(hub.transport.connect(&login).await?).clone()
        }
    };
    let reader = Reader { hub, agent, user, account, keys: Notify::new() };
    lease.renew(&reader).await?;
    hub.change_link(agent, |link| {
        link.account = Some(reader.account.clone());
        // Before its backlog is routed, since routing passes over an agent that lacks its account.
        link.blocker.take_if(|error| lacks_account(error));
    });
    tokio::select! {
        failure = lease.keep(&reader) => failure,
        failure = reader.read() => failure,
        never = late_keys::retry(&reader) => match never {},
        never = reader.prepare() => match never {},
    }
}

impl Reader<'_> {
    async fn read(&self) -> Result<Infallible, Failure> {
        let (mut joiner, mut joined) = (Joiner::default(), None);
        let mut cursor = match self.hub.read(|db| db.setting(&format!("cursor {}", self.user)))? {
            Some(cursor) => cursor,
            None => self.find_place(&mut joiner).await?,
        };
        let (mut online, mut wait, mut saved) = (false, Duration::ZERO, Instant::now());
        let mut config = self.hub.config.subscribe();
        loop {
            let batch = tokio::select! {
                batch = self.account.sync(Some(&cursor), wait) => batch?,
                // A new config may name new rooms.
                _ = config.changed(), if !wait.is_zero() => {
                    (joiner, wait) = (Joiner::default(), Duration::ZERO);
                    continue;
                }
            };
            let mut synced = self.describe(&batch, &mut joined);
            synced.events = lookup::incoming(self, &batch.events).await?;
            (synced.cursor, synced.missed) = (Some(batch.cursor.clone()), !online);
            let lacks_keys = synced
                .events
                .iter()
                .any(|it| matches!(it.event.content, chat::Content::Undecryptable { .. }));
            if !synced.events.is_empty()
                || !synced.rooms.is_empty()
                || synced.joined.is_some()
                || saved.elapsed() > CURSOR_SAVES
            {
                self.apply(synced).await?;
                saved = Instant::now();
            }
            if batch.new_keys || lacks_keys {
                self.keys.notify_one();
            }
            let more = batch.more || joiner.join(self, &batch).await?;
            (cursor, wait) = (batch.cursor, if more { Duration::ZERO } else { LONG_POLL });
            if !more && !std::mem::replace(&mut online, true) {
                tracing::info!("the agent has caught up");
                self.hub.change_link(self.agent, |link| {
                    (link.caught_up, link.online, link.blocker) = (true, true, None)
                });
                self.hub.report(Input::AccountOnline).await?;
            }
        }
    }

    /// A first start: joins the agent's rooms, and stores the cursor after all that was said until
    /// then.
    async fn find_place(&self, joiner: &mut Joiner) -> Result<String, Failure> {
        let (mut cursor, mut joined) = (None, None);
        loop {
            let batch = self.account.sync(cursor.as_deref(), Duration::ZERO).await?;
            self.apply(self.describe(&batch, &mut joined)).await?;
            if !batch.more && !joiner.join(self, &batch).await? {
                self.apply(Synced { cursor: Some(batch.cursor.clone()), ..Synced::default() })
                    .await?;
                return Ok(batch.cursor);
            }
            cursor = Some(batch.cursor);
        }
    }

    /// A batch's rooms. `joined` is the list of rooms that was last applied.
    fn describe(&self, batch: &Batch, joined: &mut Option<Vec<RoomId>>) -> Synced {
        let changed =
            joined.replace(batch.joined.clone()).is_none_or(|before| before != batch.joined);
        Synced {
            rooms: batch.rooms.clone(),
            joined: changed.then(|| batch.joined.clone()),
            ..Synced::default()
        }
    }

    async fn apply(&self, synced: Synced) -> Result<()> {
        let (agent, user) = (self.agent.to_owned(), self.user.clone());
        self.hub.report(Input::Synced { agent, user, batch: synced }).await?;
        Ok(())
    }

    /// Sets up cross-signing and key backup beside the real work, once the device has published its
    /// keys.
    async fn prepare(&self) -> Infallible {
        self.hub.until(|health| health.links.get(self.agent).is_some_and(|link| link.online)).await;
        for tries in 0.. {
            match self.account.prepare().await {
                Err(error) if error.is_temporary() => {
                    tracing::debug!(%error, "encryption is not set up yet");
                    tokio::time::sleep(back_off(
                        Duration::from_secs(2),
                        tries,
                        Duration::from_mins(10),
                    ))
                    .await;
                }
                result => {
                    let fix = "Encrypted rooms still work, but this device shows as unverified: see docs/security.md.";
                    let fault = |error| {
                        Error::new(
                            Code::EncryptionIncomplete,
                            format!("{}: {error}", self.agent),
                            fix,
                        )
                    };
                    self.hub.set_fault(self.agent, "encryption", result.err().map(fault));
                    break;
                }
            }
        }
        std::future::pending().await
    }
}
