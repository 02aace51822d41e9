//! Makes the accounts and the room that a config names, where they are missing.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
    time::Duration,
};

use taskloom::{
    Agent, Code, Config, Error, Result,
    transports::{
        self, UserId,
        matrix::{Matrix, Registration, Server, Session},
    },
};
use taskloom_runtime::internal::disk;

use super::{Arguments, TOKEN_ADVICE, invalid};

fn secret_in(file: Option<&PathBuf>) -> Result<Option<String>> {
    let read = |file: &PathBuf| {
        disk::read_text(file)
            .map_err(|error| invalid(format!("{}: {error}.", file.display()), "Correct the path."))
    };
    Ok(file.map(read).transpose()?.map(|text| text.trim().to_owned()))
}

fn save_password(file: &Path, password: &str) -> Result<()> {
    file.parent().map_or(Ok(()), disk::make_untracked_folder)?;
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
        secret_in(arguments.shared_secret_file.as_ref())?.or(arguments.shared_secret.clone());
    let token = secret_in(arguments.registration_token_file.as_ref())?.map(Registration::Token);
    let right = shared_secret.clone().map(Registration::SharedSecret).or(token);

    let mut sessions = Vec::new();
    for (name, agent) in &config.agents {
        sessions.push((log_in(&matrix, name, agent, right.as_ref(), arguments.yes).await?, agent));
    }
    let people: Vec<UserId> = config
        .access
        .iter()
        .flat_map(|it| &it.users)
        .filter(|it| !it.contains('*'))
        .map(|it| it.as_str().into())
        .collect();
    let members: Vec<_> = sessions
        .iter()
        .filter(|(_, agent)| agent.rooms.iter().any(|it| it == room))
        .map(|(session, _)| session)
        .collect();
    gather(&members, &people, room, !arguments.unencrypted).await?;
    let admin = match (secret_in(arguments.admin_token_file.as_ref())?, &shared_secret) {
        (Some(token), _) => Some((server.token_login(&token).await?, false)),
        (None, Some(secret)) => passing_admin(server, secret).await?.map(|admin| (admin, true)),
        (None, None) => None,
    };
    let Some((admin, is_passing)) = admin else {
        out!(
            "The agents keep the server's rate limit, which can delay answers. To lift it, run this again with --admin-token-file."
        );
        return Ok(());
    };
    let lifted = futures::future::try_join_all(
        sessions.iter().map(|(it, _)| admin.lift_rate_limit(it.user())),
    )
    .await;
    if is_passing {
        let path = format!("/_synapse/admin/v1/deactivate/{}", admin.user());
        admin.call("POST", &path, Some(serde_json::json!({}))).await?;
    }
    lifted?;
    out!("Lifted the agents' rate limits.");
    Ok(())
}

/// An admin account that lives for one run, so that no agent's account has admin rights.
async fn passing_admin(server: &Server, secret: &str) -> Result<Option<Session>> {
    let (name, password) = (
        format!("taskloom-setup-{:.8}", uuid::Uuid::new_v4().to_string()),
        uuid::Uuid::new_v4().to_string(),
    );
    Ok(server
        .register(&name, &password, &Registration::SharedSecretAdmin(secret.to_owned()))
        .await?)
}

async fn log_in(
    matrix: &Matrix,
    name: &str,
    agent: &Agent,
    right: Option<&Registration>,
    never_ask: bool,
) -> Result<Session> {
    let (server, user) =
        (matrix.server().await?, UserId::from(agent.user.clone().unwrap_or_default()));
    let mut is_new = false;
    if let Some(file) = &agent.password_file {
        let fix = format!(
            "Give --shared-secret-file or --registration-token-file to register it, or save its password as {}.",
            file.display()
        );
        match right {
            _ if !file.exists() && server.delegates_logins().await? => {
                return Err(Error::new(
                    Code::LoginFailed,
                    format!("{user} needs a token."),
                    TOKEN_ADVICE,
                ));
            }
            Some(right) => {
                let password = secret_in(Some(file).filter(|it| it.exists()))?
                    .unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
                save_password(file, &password)?;
                let refused = |error| {
                    Error::new(
                        Code::LoginFailed,
                        format!("{user} can't be registered: {error}"),
                        "Check the shared secret, or the registration token.",
                    )
                };
                if let Some(session) =
                    patiently(async || server.register(user.local_part(), &password, right).await)
                        .await
                        .map_err(refused)?
                {
                    is_new = true;
                    matrix.adopt(session)?;
                }
            }
            None if file.exists() => {}
            None if !never_ask && std::io::stdin().is_terminal() => {
                let password = dialoguer::Password::new()
                    .with_prompt(format!("The password of {user}"))
                    .interact();
                save_password(file, &password.map_err(|error| Error::io("asking", error))?)?;
            }
            None => {
                return Err(Error::new(
                    Code::LoginFailed,
                    format!("There is no password for {user}."),
                    fix,
                ));
            }
        }
    }
    let login = agent.login(name)?;
    let session = patiently(async || matrix.session(&login).await).await.map_err(|error| {
        let fix = "If that account is yours, put its password in the agent's secret file; or choose another name with --agent.";
 let taken = if right.is_some() && agent.password_file.is_some() && !is_new { " is taken already, and" } else { "" };
 Error::new(Error::from(error.clone()).code, format!("{user}{taken} can't log in: {error}"), fix)
    })?;
    out!("{user}: {}", if is_new { "registered" } else { "logs in" });
    Ok(session)
}

/// Gets the agents into the room, and the people invited.
async fn gather(agents: &[&Session], people: &[UserId], room: &str, encrypted: bool) -> Result<()> {
    let Some(first) = agents.first() else { return Ok(()) };
    let id = match first.resolve(room).await? {
        Some(id) => id,
        None => {
            let name = room.trim_start_matches('#').split(':').next().unwrap_or_default();
            let id = patiently(async || first.create_room(name, people, encrypted).await).await?;
            out!(
                "Created {room}{}, and invited {}.",
                if encrypted { ", encrypted" } else { "" },
                people.iter().map(UserId::as_str).collect::<Vec<_>>().join(", ")
            );
            id
        }
    };
    let mut inside = None;
    for agent in agents {
        inside = inside.or(agent.members(&id).await.ok().map(|members| (agent, members)));
    }
    let everybody = agents.iter().map(|agent| agent.user()).chain(people);
    if let Some((host, members)) = &inside {
        for user in everybody.filter(|user| !members.contains(user)) {
            patiently(async || host.invite(&id, user).await).await.ok();
        }
    }
    for agent in agents
        .iter()
        .filter(|agent| inside.as_ref().is_none_or(|(_, members)| !members.contains(agent.user())))
    {
        if patiently(async || agent.join(room).await).await.is_err() {
            out!("Invite {} to {room}: it joins by itself then.", agent.user());
        }
    }
    Ok(())
}
