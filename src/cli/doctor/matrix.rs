//! The checks that need the homeserver.

use taskloom::{
    Agent, Code, Config, Error, Result,
    transports::matrix::{Matrix, Session},
};
use taskloom_runtime::internal::disk;

use super::report::Report;
use crate::cli::init::TOKEN_ADVICE;

pub(super) async fn check(report: &mut Report, config: &Config) {
    let Some(settings) = &config.matrix else { return };
    disk::make_untracked_folder(&config.data_dir).ok(); // a login that can't be saved says so
    let matrix =
        Matrix::new(&settings.homeserver, &config.data_dir).with_ca_file(settings.ca_file.clone());
    let reached = delegates_logins(&matrix).await;
    let Some(delegates_logins) = report.check("homeserver", reached, "it answers") else {
        return;
    };
    for (name, agent) in &config.agents {
        let Ok(login) = agent.login(name) else { continue }; // reported with the environment
        let mut session = matrix.session(&login).await.map_err(Error::from);
        if let Err(error) = &mut session
            && error.code == Code::LoginFailed
            && delegates_logins
        {
            error.fix = TOKEN_ADVICE.into();
        }
        let Some(session) = report.check(name, session, "it logs in") else { continue };
        check_rooms(report, name, agent, &session).await;
        check_signing(report, name, &matrix, &session).await;
    }
    // No ordinary account can read its own limit.
    report.warn(
        "rate limits",
        "rate_limits_unknown",
        "by default Synapse lets an account send one message in 5 s after a burst of 10; nothing \
         is lost, but answers can wait",
        "If `taskloom init` said that it lifted the limit, nothing is needed. Or else run it with \
         --admin-token-file.",
    );
}

async fn delegates_logins(matrix: &Matrix) -> Result<bool> {
    let server = matrix.server().await?;
    server.ping().await?;
    Ok(server.delegates_logins().await?)
}

async fn check_signing(report: &mut Report, name: &str, matrix: &Matrix, session: &Session) {
    match session.signing().await {
        Ok(Some(true)) => report.fine(name, "its device is cross-signed"),
        Ok(Some(false)) if !matrix.has_recovery_key(session.user()) => report.warn(
            name,
            "encryption_incomplete",
            "its account has a cross-signing identity whose keys are not here, so its device \
             shows as unverified",
            "Restore `keys/` from a backup; see docs/security.md.",
        ),
        Ok(_) => report.fine(name, "its encryption is set up when the daemon starts"),
        Err(error) => report.fault(name, &error.into()),
    }
}

async fn check_rooms(report: &mut Report, name: &str, agent: &Agent, session: &Session) {
    for room in &agent.rooms {
        report.check(name, enter(name, session, room).await, &format!("it is in {room}"));
    }
}

async fn enter(name: &str, session: &Session, room: &str) -> Result<()> {
    if let Some(id) = session.resolve(room).await?
        && session.members(&id).await.is_ok()
    {
        return Ok(());
    }
    // Joining is the one way to learn whether it could, and is what the daemon would do first.
    if let Err(error) = session.join(room).await {
        let user = session.user();
        let fix = format!("Invite {user} to that room, or correct `agents.{name}.rooms`.");
        return Err(Error::new(Code::RoomNotJoined, format!("it can't join {room}: {error}"), fix));
    }
    Ok(())
}
