//! Makes the accounts and the room that a config names, where they are missing.

use std::{io::IsTerminal, path::Path, time::Duration};

use taskloom::{
    Agent, Code, Config, Error, Result,
    transports::{
        self, RoomId, UserId,
        matrix::{Matrix, Registration, Server, Session},
    },
};
use taskloom_runtime::internal::disk;

use super::{Arguments, TOKEN_ADVICE, invalid};

fn read_secret(file: &Path) -> Result<String> {
    let text = disk::read_text(file)
        .map_err(|error| invalid(format!("{}: {error}.", file.display()), "Correct the path."))?;
    Ok(text.trim().to_owned())
}

fn secret_in(file: Option<&Path>) -> Result<Option<String>> {
    let Some(file) = file else { return Ok(None) };
    Ok(Some(read_secret(file)?))
}

fn save_password(file: &Path, password: &str) -> Result<()> {
    if let Some(folder) = file.parent() {
        disk::make_untracked_folder(folder)?;
    }
    disk::write(file, format!("{password}\n"))
}

/// Waits out Synapse's limits on registrations, logins and invitations.
async fn patiently<T>(call: impl AsyncFn() -> transports::Result<T>) -> transports::Result<T> {
    for _ in 0..5 {
        match call().await {
            Err(transports::Error::RateLimited(pause)) if pause < Duration::from_mins(10) => {
                eprintln!("The homeserver asks for a pause of {} s.", pause.as_secs() + 1);
                tokio::time::sleep(pause).await;
            }
            result => return result,
        }
    }
    call().await
}

pub async fn set_up(config: &Config, arguments: &Arguments, room: &str) -> Result<()> {
    let Some(settings) = &config.matrix else { return Ok(()) };
    disk::make_untracked_folder(&config.data_dir)?;
    let matrix =
        Matrix::new(&settings.homeserver, &config.data_dir).with_ca_file(settings.ca_file.clone());
    let server = matrix.server().await?;
    server.ping().await?;
    let shared_secret =
        secret_in(arguments.shared_secret_file.as_deref())?.or(arguments.shared_secret.clone());
    let token = secret_in(arguments.registration_token_file.as_deref())?;
    let right = match &shared_secret {
        Some(secret) => Some(Registration::SharedSecret(secret.clone())),
        None => token.map(Registration::Token),
    };

    let mut agents = Vec::new();
    let mut members = Vec::new();
    for (name, agent) in &config.agents {
        let session = log_in(&matrix, name, agent, right.as_ref(), arguments.yes).await?;
        agents.push(session.user().clone());
        if agent.rooms.iter().any(|it| it == room) {
            members.push(session);
        }
    }
    let people: Vec<UserId> = config
        .access
        .iter()
        .flat_map(|access| &access.users)
        .filter(|user| !user.contains('*'))
        .map(|user| user.as_str().into())
        .collect();
    gather(&members, &people, room, !arguments.unencrypted).await?;

    if let Some(token) = secret_in(arguments.admin_token_file.as_deref())? {
        let admin = server.token_login(&token).await?;
        lift_rate_limits(&admin, &agents).await?;
    } else if let Some(secret) = &shared_secret
        && let Some(admin) = passing_admin(server, secret).await?
    {
        // The account must go even if the limits stay.
        let lifted = lift_rate_limits(&admin, &agents).await;
        let path = format!("/_synapse/admin/v1/deactivate/{}", admin.user());
        admin.call("POST", &path, Some(serde_json::json!({}))).await?;
        lifted?;
    } else {
        out!(
            "The agents keep the server's rate limit, which can delay answers. To lift it, run \
             this again with --admin-token-file."
        );
        return Ok(());
    }
    out!("Lifted the agents' rate limits.");
    Ok(())
}

async fn lift_rate_limits(admin: &Session, users: &[UserId]) -> Result<()> {
    futures::future::try_join_all(users.iter().map(|user| admin.lift_rate_limit(user))).await?;
    Ok(())
}

/// An admin account that lives for one run, so that no agent's account has admin rights.
async fn passing_admin(server: &Server, secret: &str) -> Result<Option<Session>> {
    let name = format!("taskloom-setup-{:.8}", uuid::Uuid::new_v4().to_string());
    let password = uuid::Uuid::new_v4().to_string();
    let right = Registration::SharedSecretAdmin(secret.to_owned());
    Ok(server.register(&name, &password, &right).await?)
}

async fn log_in(
    matrix: &Matrix,
    name: &str,
    agent: &Agent,
    right: Option<&Registration>,
    never_ask: bool,
) -> Result<Session> {
    let server = matrix.server().await?;
    let user = UserId::from(agent.user.clone().unwrap_or_default());
    let mut is_new = false;
    if let Some(file) = &agent.password_file {
        if !file.exists() && server.delegates_logins().await? {
            let message = format!("{user} needs a token.");
            return Err(Error::new(Code::LoginFailed, message, TOKEN_ADVICE));
        }
        if let Some(right) = right {
            if let Some(session) = register(server, &user, file, right).await? {
                is_new = true;
                matrix.adopt(session)?;
            }
        } else if !file.exists() {
            ask_for_password(&user, file, never_ask)?;
        }
    }
    let is_taken = right.is_some() && agent.password_file.is_some() && !is_new;
    let login = agent.login(name)?;
    let session = patiently(async || matrix.session(&login).await).await.map_err(|error| {
        let taken = if is_taken { " is taken already, and" } else { "" };
        let message = format!("{user}{taken} can't log in: {error}");
        let fix = "If that account is yours, put its password in the agent's secret file; or \
                   choose another name with --agent.";
        Error::new(Error::from(error).code, message, fix)
    })?;
    out!("{user}: {}", if is_new { "registered" } else { "logs in" });
    Ok(session)
}

/// Gives no session if the account is there already.
async fn register(
    server: &Server,
    user: &UserId,
    password_file: &Path,
    right: &Registration,
) -> Result<Option<Session>> {
    let password = if password_file.exists() {
        read_secret(password_file)?
    } else {
        uuid::Uuid::new_v4().simple().to_string()
    };
    save_password(password_file, &password)?;
    let registering =
        patiently(async || server.register(user.local_part(), &password, right).await);
    registering.await.map_err(|error| {
        Error::new(
            Code::LoginFailed,
            format!("{user} can't be registered: {error}"),
            "Check the shared secret, or the registration token.",
        )
    })
}

fn ask_for_password(user: &UserId, file: &Path, never_ask: bool) -> Result<()> {
    if never_ask || !std::io::stdin().is_terminal() {
        let fix = format!(
            "Give --shared-secret-file or --registration-token-file to register it, or save its \
             password as {}.",
            file.display()
        );
        let message = format!("There is no password for {user}.");
        return Err(Error::new(Code::LoginFailed, message, fix));
    }
    let password = dialoguer::Password::new()
        .with_prompt(format!("The password of {user}"))
        .interact()
        .map_err(|error| Error::io("asking", error))?;
    save_password(file, &password)
}

/// Gets the agents into the room, and the people invited.
async fn gather(agents: &[Session], people: &[UserId], room: &str, encrypted: bool) -> Result<()> {
    let Some(first) = agents.first() else { return Ok(()) };
    let id = match first.resolve(room).await? {
        Some(id) => id,
        None => create_room(first, people, room, encrypted).await?,
    };
    // Only an agent that is inside can list the members, and invite.
    let mut host = None;
    let mut members = Vec::new();
    for agent in agents {
        if let Ok(found) = agent.members(&id).await {
            host = Some(agent);
            members = found;
            break;
        }
    }
    if let Some(host) = host {
        let everybody = agents.iter().map(Session::user).chain(people);
        for user in everybody.filter(|user| !members.contains(user)) {
            patiently(async || host.invite(&id, user).await).await.ok();
        }
    }
    for agent in agents.iter().filter(|agent| !members.contains(agent.user())) {
        if patiently(async || agent.join(room).await).await.is_err() {
            out!("Invite {} to {room}: it joins by itself then.", agent.user());
        }
    }
    Ok(())
}

async fn create_room(
    creator: &Session,
    people: &[UserId],
    alias: &str,
    encrypted: bool,
) -> Result<RoomId> {
    let name = alias.trim_start_matches('#').split(':').next().unwrap_or_default();
    let id = patiently(async || creator.create_room(name, people, encrypted).await).await?;
    let note = if encrypted { ", encrypted" } else { "" };
    let invited: Vec<_> = people.iter().map(UserId::as_str).collect();
    out!("Created {alias}{note}, and invited {}.", invited.join(", "));
    Ok(id)
}
