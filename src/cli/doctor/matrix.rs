//! The checks that need the homeserver.

use taskloom::{
    Agent, Code, Config, Error, Result,
    transports::matrix::{Matrix, Session},
};
use taskloom_runtime::internal::disk;

use super::Report;
use crate::cli::init::TOKEN_ADVICE;

pub(super) async fn check(report: &mut Report, config: &Config) {
    let Some(settings) = &config.matrix else { return };
    disk::make_untracked_folder(&config.data_dir).ok(); // a login that can't be saved says so
    let matrix =
        Matrix::new(&settings.homeserver, &config.data_dir).with_ca_file(settings.ca_file.clone());
    let reach = async {
        let server = matrix.server().await?;
        server.ping().await?;
        Ok::<_, Error>(server.delegates_logins().await?)
    };
    let Some(delegates_logins) = report.check("homeserver", reach.await, "it answers") else {
        return;
    };
    for (name, agent) in &config.agents {
        let Ok(login) = agent.login(name) else { continue }; // reported with the environment
        let explain = |error| match Error::from(error) {
            error if error.code == Code::LoginFailed && delegates_logins => {
                Error::new(error.code, error.message, TOKEN_ADVICE)
            }
            error => error,
        };
        let Some(session) =
            report.check(name, matrix.session(&login).await.map_err(explain), "it logs in")
        else {
            continue;
        };
        check_rooms(report, name, agent, &session).await;
        match session.signing().await {
            Ok(Some(false)) if !matrix.has_recovery_key(session.user()) => {
                let message = "its account has a cross-signing identity whose keys are not here, so its device shows as unverified";
                report.warn(
                    name,
                    "encryption_incomplete",
                    message,
                    "Restore `keys/` from a backup; see docs/security.md.",
                );
            }
            Ok(Some(true)) => report.add(name, "ok", "its device is cross-signed", None),
            signing => drop(report.check(
                name,
                signing.map_err(Error::from),
                "its encryption is set up when the daemon starts",
            )),
        }
    }
    // No ordinary account can read its own limit.
    let message = "by default Synapse lets an account send one message in 5 s after a burst of 10; nothing is lost, but answers can wait";
    report.warn(
        "rate limits",
        "rate_limits_unknown",
        message,
        "If `taskloom init` said that it lifted the limit, nothing is needed. Or else run it with --admin-token-file.",
    );
}

async fn check_rooms(report: &mut Report, name: &str, agent: &Agent, session: &Session) {
    for room in &agent.rooms {
        let joined = async {
            let is_member = match session.resolve(room).await? {
                Some(id) => session.members(&id).await.is_ok(),
                None => false,
            };
            // Joining is the one way to learn whether it could, and is what the daemon would do
            // first.
            let fix = format!(
                "Invite {} to that room, or correct `agents.{name}.rooms`.",
                session.user()
            );
            match is_member {
                true => Result::Ok(()),
                false => session.join(room).await.map(drop).map_err(|error| {
                    Error::new(Code::RoomNotJoined, format!("it can't join {room}: {error}"), fix)
                }),
            }
        };
        report.check(name, joined.await, &format!("it is in {room}"));
    }
}
