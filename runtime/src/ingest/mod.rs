//! One loop for each account: log in, take the lease, and feed every batch to `apply` with its
//! cursor.
//!
//! The loop never ends by itself. Whatever fails is shown as the agent's blocker and tried again
//! with back-off, from the last cursor that was applied, so no failure skips an event.

mod identities;
mod late_keys;
mod lease;
mod lookup;
mod reader;
mod retry;
mod rooms;

use std::{convert::Infallible, sync::Arc, time::Duration};

use taskloom_transports::{self as chat, Account};
use tokio::sync::Notify;

use self::{
    lease::Tenancy,
    reader::Reader,
    retry::{Retries, Setback},
};
use crate::{
    Code, Error, Result,
    config::Agent,
    hub::{Hub, lacks_account},
};

pub async fn run(hub: Arc<Hub>, agent: String) {
    // A loop that has died left it so.
    hub.change_link(&agent, |link| link.online = false);
    let mut lease = Tenancy::default();
    let mut account = None;
    let mut settings = Agent::default();
    let mut retries = Retries::default();
    loop {
        // One that has left the config keeps its account until its last turn has ended.
        if let Some(current) = hub.config().agents.get(&agent) {
            settings = current.clone();
        }
        let Err(failure) = serve(&hub, &agent, &settings, &mut lease, &mut account).await;
        let rate_limit = failure.rate_limit();
        let error = failure.into_error(&agent);
        lease.note_failure(error.code);

        let is_login = error.code == Code::LoginFailed;
        let mut has_expired = false;
        if is_login {
            has_expired = account.is_some() && !retries.has_failed_login();
            account = None;
        }
        let was_online = go_offline(&hub, &agent, &error, has_expired);
        let setback = Setback { is_login, has_expired, was_online, rate_limit };
        let pause = retries.pause_after(&setback);
        let mut config = hub.config.subscribe();
        tokio::time::timeout(pause, config.changed()).await.ok();
    }
}

/// Shows `error` as the agent's blocker. Returns whether the agent was online until now.
fn go_offline(hub: &Hub, agent: &str, error: &Error, has_expired: bool) -> bool {
    let mut was_online = false;
    let mut is_news = false;
    hub.change_link(agent, |link| {
        was_online = link.online;
        link.online = false;
        // A token that has expired, also in an outage, is no blocker unless logging in again fails
        // too.
        let needs_new_token = has_expired || (error.code == Code::LoginFailed && was_online);
        if !needs_new_token {
            is_news = link.blocker.as_ref().is_none_or(|old| old.code != error.code);
            link.blocker = Some(error.clone());
        }
        if error.code == Code::AgentOccupied {
            link.caught_up = false;
        }
    });
    if is_news {
        tracing::warn!(%error, "the agent is blocked");
    }
    was_online
}

enum Failure {
    Chat(chat::Error),
    Other(Error),
}

impl Failure {
    fn rate_limit(&self) -> Option<Duration> {
        match self {
            Self::Chat(chat::Error::RateLimited(pause)) => Some(*pause),
            _ => None,
        }
    }

    fn into_error(self, agent: &str) -> Error {
        let error = match self {
            Self::Chat(error) => Error::from(error),
            Self::Other(error) => error,
        };
        Error { message: format!("{agent}: {}", error.message), ..error }
    }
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
            let account = hub.transport.connect(&login).await?;
            *kept = Some(account.clone());
            account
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
        never = identities::pin(&reader) => match never {},
        never = reader.set_up_encryption() => match never {},
    }
}
