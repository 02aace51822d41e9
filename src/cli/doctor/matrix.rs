//! The checks that need the homeserver.

use taskloom::{
    Agent, Code, Config, Error, Result,
    transports::{
        RoomId,
        matrix::{Matrix, Session},
    },
};
use taskloom_runtime::internal::disk;

use super::report::Report;
use crate::cli::init::DELEGATED_ADVICE;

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
            error.fix = DELEGATED_ADVICE.into();
        }
        let Some(session) = report.check(name, session, "it logs in") else { continue };
        check_rooms(report, name, agent, &session).await;
        check_signing(report, name, &matrix, &session).await;
    }
    check_rate_limits(report, config, &matrix);
}

fn check_rate_limits(report: &mut Report, config: &Config, matrix: &Matrix) {
    let is_lifted = |name| config.user_of(name).is_some_and(|it| matrix.has_lifted_rate_limit(&it));
    let names = config.agents.keys().map(String::as_str);
    let limited: Vec<_> = names.filter(|name| !is_lifted(name)).collect();
    if limited.is_empty() {
        return report.fine("rate limits", "`init` has lifted them");
    }
    let message = format!(
        "those of {} are not known to be lifted. By default Synapse lets an account send one \
         message in 5 s after a burst of 10; nothing is lost, but answers can wait",
        limited.join(", ")
    );
    let fix = "Run `taskloom init` with --shared-secret-file or --admin-token-file.";
    report.warn("rate limits", "rate_limits_unknown", &message, fix);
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
        let entered = enter(name, session, room).await;
        let Some(id) = report.check(name, entered, &format!("it is in {room}")) else { continue };
        if matches!(session.is_unremovable(&id).await, Ok(true)) {
            let message = format!("nobody in {room} has more power, so nobody can remove it");
            let fix = format!(
                "If `init` made that room, run `taskloom init --room '{room}'`. If that does not \
                 help, upgrade the room from your own client, or make a new one."
            );
            report.warn(name, "agent_unremovable", &message, &fix);
        }
    }
}

async fn enter(name: &str, session: &Session, room: &str) -> Result<RoomId> {
    if let Some(id) = session.resolve(room).await?
        && session.members(&id).await.is_ok()
    {
        return Ok(id);
    }
    // Joining is the one way to learn whether it could, and is what the daemon would do first.
    session.join(room).await.map_err(|error| {
        let user = session.user();
        let fix = format!("Invite {user} to that room, or correct `agents.{name}.rooms`.");
        Error::new(Code::RoomNotJoined, format!("it can't join {room}: {error}"), fix)
    })
}
