//! Registers the agents, and logs them in.

use std::path::Path;

use taskloom::{
    Agent, Code, Config, Error, Result,
    transports::{self, Credential, UserId, matrix::Session},
};

use super::{DELEGATED_ADVICE, Homeserver, patiently};
use crate::cli::init::secrets;

impl Homeserver {
    /// The server's name, from the first agent's account: no call of the client API tells it to
    /// somebody who has none. In `config`, only the local parts of the agents' ids count.
    pub async fn learn_name(&mut self, config: &Config) -> Result<String> {
        let mut user = UserId::from("");
        if let Some((name, agent)) = config.agents.first_key_value() {
            user = match self.prepare(name, agent).await? {
                Some(user) => user,
                None => self.ask_who(name, agent).await?,
            };
        }
        let Some((_, server)) = user.as_str().split_once(':') else {
            let message = format!("The homeserver calls an agent `{user}`, which is no user id.");
            return Err(Error::new(
                Code::ServerRefused,
                message,
                "Check the homeserver's address.",
            ));
        };
        Ok(server.to_owned())
    }

    async fn ask_who(&self, name: &str, agent: &Agent) -> Result<UserId> {
        let server = self.matrix.server().await?;
        let login = agent.login(name)?;
        let local_part = UserId::from(login.user.local_part());
        let refused = |error| self.login_failed(&local_part, agent, error);
        let password = match &login.credential {
            Credential::Token(token) => {
                return Ok(server.token_login(token).await.map_err(refused)?.user().clone());
            }
            Credential::Password(password) => password.as_str(),
            _ => "",
        };
        let session = patiently(async || server.password_login(&local_part, password, None).await);
        let session = session.await.map_err(refused)?;
        let user = session.user().clone();
        if self.matrix.has_device(&user) {
            session.log_out().await?;
        } else {
            self.matrix.adopt(session)?;
        }
        Ok(user)
    }

    pub(super) async fn log_in(&mut self, name: &str, agent: &Agent) -> Result<Session> {
        self.prepare(name, agent).await?;
        let login = agent.login(name)?;
        let user = &login.user;
        let session = patiently(async || self.matrix.session(&login).await).await;
        let session = session.map_err(|error| self.login_failed(user, agent, error))?;
        out!("{user}: {}", if self.registered.contains(user) { "registered" } else { "logs in" });
        Ok(session)
    }

    /// Registers the agent, or else asks for a password that is missing. Returns a new account's
    /// id.
    async fn prepare(&mut self, name: &str, agent: &Agent) -> Result<Option<UserId>> {
        let Some(file) = &agent.password_file else { return Ok(None) };
        let user = UserId::from(agent.user.as_deref().unwrap_or(name));
        let local_part = user.local_part();
        if !self.tried.insert(local_part.to_owned()) {
            return Ok(None);
        }
        let Some(right) = &self.right else {
            if !file.exists() {
                self.ask_for_password(local_part, file)?;
            }
            return Ok(None);
        };
        if self.is_logged_in(name, agent).await {
            return Ok(None);
        }
        if !file.exists() {
            secrets::save(file, &uuid::Uuid::new_v4().simple().to_string())?;
        }
        let (server, password) = (self.matrix.server().await?, secrets::read(file)?);
        let registering = patiently(async || server.register(local_part, &password, right).await);
        let session = registering.await.map_err(|error| {
            let fix = "Check the shared secret, or the registration token.";
            Error::new(Code::LoginFailed, format!("{local_part} can't be registered: {error}"), fix)
        })?;
        let Some(session) = session else { return Ok(None) };
        let user = session.user().clone();
        self.matrix.adopt(session)?;
        self.registered.insert(user.clone());
        Ok(Some(user))
    }

    /// As an earlier run or the daemon has left it.
    async fn is_logged_in(&self, name: &str, agent: &Agent) -> bool {
        let Ok(login) = agent.login(name) else { return false };
        self.matrix.has_device(&login.user) && self.matrix.session(&login).await.is_ok()
    }

    fn ask_for_password(&self, account: &str, file: &Path) -> Result<()> {
        let mut fix = format!(
            "Give --shared-secret-file or --registration-token-file to register it, or save its \
             password as {}.",
            file.display()
        );
        if self.delegates_logins {
            fix = DELEGATED_ADVICE.into();
        }
        if self.may_ask {
            let prompt = format!("The password of {account} (leave it empty if it has none)");
            let asking = dialoguer::Password::new().with_prompt(prompt).allow_empty_password(true);
            let password = asking.interact().map_err(|error| Error::io("asking", error))?;
            if !password.is_empty() {
                return secrets::save(file, &password);
            }
        }
        Err(Error::new(Code::LoginFailed, format!("There is no password for {account}."), fix))
    }

    fn login_failed(&self, user: &UserId, agent: &Agent, error: transports::Error) -> Error {
        let is_taken = self.right.is_some()
            && agent.password_file.is_some()
            && !self.registered.contains(user);
        let taken = if is_taken { " is taken already, and" } else { "" };
        let message = format!("{user}{taken} can't log in: {error}");
        let fix = if self.delegates_logins {
            DELEGATED_ADVICE
        } else {
            "If that account is yours, put its password in the agent's secret file; or choose \
             another name with --agent."
        };
        Error::new(Error::from(error).code, message, fix)
    }
}
