//! On a real Synapse, which each test starts for itself.

mod clients;
mod encryption;
mod faults;
mod federation;
mod joining;
mod setup;

use taskloom::{
    synapse::{Synapse, free_port},
    transports::{
        Credential, Login, RoomId, Transport, conformance,
        matrix::{Matrix, Session},
    },
};

use crate::{durability::review_round_trip, support::*};

const PASSWORD: &str = "correct-horse";

/// A homeserver with a room that Ana owns, and a team whose agents are invited to it.
struct Site {
    synapse: Synapse,
    admin: Session,
    room: RoomId,
}

async fn synapse(team: &Team, settings: Value) -> Synapse {
    Synapse::start(&team.path("synapse"), free_port().unwrap(), settings).await.unwrap()
}

fn login(synapse: &Synapse, name: &str) -> Login {
    Login::new(format!("@{name}:{}", synapse.name), Credential::Password(PASSWORD.into()))
}

async fn client(team: &Team, synapse: &Synapse, name: &str, room: &str) -> Person {
    let matrix =
        Matrix::new(synapse.server.url(), team.path(&format!("client-{}", uuid::Uuid::new_v4())));
    Person::join(matrix.connect(&login(synapse, name)).await.unwrap(), room).await
}

/// Registers the team's agents, and points its config at the server.
async fn move_in(team: &mut Team, synapse: &Synapse, room: &RoomId, host: &Session) {
    std::fs::write(team.path("password"), PASSWORD).unwrap();
    team.config["matrix"] = json!({"homeserver": synapse.server.url()});
    team.config["access"] = json!({"users": [host.user()]});
    for (name, agent) in team.config["agents"].as_object_mut().unwrap() {
        let account = synapse.account(name, PASSWORD).await.unwrap();
        host.invite(room, account.user()).await.unwrap();
        agent["user"] = json!(account.user());
        agent["password_file"] = "password".into();
        agent["rooms"] = json!([]);
        account.log_out().await.unwrap();
    }
}

impl Site {
    async fn new(team: &mut Team, synapse: Synapse, encrypted: bool) -> Self {
        let admin = synapse.account("ana", PASSWORD).await.unwrap();
        let room = admin.create_room("dev", &[], encrypted).await.unwrap();
        move_in(team, &synapse, &room, &admin).await;
        Self { synapse, admin, room }
    }

    async fn start(encrypted: bool, settings: Value) -> (Team, Self, Person) {
        let mut team = Team::new();
        let synapse = synapse(&team, settings).await;
        let site = Self::new(&mut team, synapse, encrypted).await;
        team.start().await;
        let ana = client(&team, &site.synapse, "ana", site.room.as_str()).await;
        (team, site, ana)
    }

    /// An event as any client could send it, in the clear.
    async fn send_raw(&self, content: Value) -> Value {
        let path = format!(
            "/_matrix/client/v3/rooms/{}/send/m.room.message/{}",
            self.room,
            uuid::Uuid::new_v4()
        );
        self.admin.call("PUT", &path, Some(content)).await.unwrap()["event_id"].take()
    }
}

#[tokio::test]
async fn the_matrix_transport_conforms() {
    let team = Team::new();
    let synapse = synapse(&team, json!({})).await;
    for name in ["ana", "bot"] {
        synapse.account(name, PASSWORD).await.unwrap();
    }
    let matrix = Matrix::new(synapse.server.url(), team.path("clients"));
    conformance::check(&matrix, &login(&synapse, "ana"), &login(&synapse, "bot")).await.unwrap();
}

#[tokio::test]
async fn a_review_survives_kills_of_synapse_and_the_daemon() {
    let (mut team, mut site, ana) = Site::start(false, json!({})).await;
    review_round_trip(&mut team, &ana, async |team, review| {
        site.synapse.kill().await;
        let sent = review.call("send_message", json!({"room": site.room, "text": "on it"})).await;
        assert_eq!(sent["status"], "queued");
        team.start().await;
        assert!(team.blockers().await.contains("homeserver_unreachable"));
        assert!(!team.reviewer.was_woken());
        site.synapse.resume().await.unwrap();
        team.reviewer.turn().await
    })
    .await;
    assert_eq!(ana.posts("message").await.len(), 1);
}

#[tokio::test]
async fn agents_outlast_expired_tokens_a_kick_an_upgrade_and_odd_events() {
    let (mut team, site, ana) =
        Site::start(false, json!({"nonrefreshable_access_token_lifetime": "15s"})).await;
    let root = ana.say("@lead work").await;
    let turn = team.lead.turn().await;
    let devices = async |admin: &Session| {
        admin
            .call(
                "POST",
                "/_matrix/client/v3/keys/query",
                Some(json!({"device_keys": {"@lead:localhost": []}})),
            )
            .await
    };
    let younger = site.synapse.account("ana", PASSWORD).await.unwrap();
    let before = devices(&younger).await.unwrap()["device_keys"]["@lead:localhost"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect::<Vec<_>>();
    until("the tokens to expire", async || devices(&younger).await.err()).await;
    turn.finish("After a soft logout.");

    let mut site = site;
    site.synapse.kill().await;
    let port = site.synapse.server.url().rsplit(':').next().unwrap().parse().unwrap();
    site.synapse = Synapse::start(&team.path("synapse"), port, json!({})).await.unwrap();
    site.admin = site.synapse.account("ana", PASSWORD).await.unwrap();
    let ana = client(&team, &site.synapse, "ana", site.room.as_str()).await;
    assert_eq!(ana.sees("answer", 1).await.text, "After a soft logout.");
    assert!(
        devices(&site.admin).await.unwrap()["device_keys"]["@lead:localhost"]
            .as_object()
            .unwrap()
            .keys()
            .eq(&before)
    );

    site.send_raw(json!({
        "msgtype": "m.text",
        "body": "> @lead quoted",
        "formatted_body": 7,
        "m.relates_to": {"m.in_reply_to": 7},
    }))
    .await;
    ana.reply(&root, "more").await;
    let turn = team.lead.turn().await;
    let act = async |action: &str, body| {
        site.admin
            .call("POST", &format!("/_matrix/client/v3/rooms/{}/{action}", site.room), Some(body))
            .await
            .unwrap()
    };
    act("kick", json!({"user_id": "@lead:localhost"})).await;
    soon("the kick to stop the turn", turn.cancelled.cancelled()).await;
    let successor = RoomId::from(
        act("upgrade", json!({"new_version": "12"})).await["replacement_room"].as_str().unwrap(),
    );
    for agent in ["@lead:localhost", "@reviewer:localhost"] {
        site.admin.invite(&successor, &agent.into()).await.unwrap();
    }
    until("the agents to follow", async || {
        (site.admin.members(&successor).await.unwrap().len() == 3).then_some(())
    })
    .await;
    let ana = client(&team, &site.synapse, "ana", successor.as_str()).await;
    team.assert_nobody_woke(&ana).await;
}

#[tokio::test]
async fn a_backup_restored_with_a_stale_password_repeats_nothing_and_knows_a_later_direct_message()
{
    let (mut team, _site, ana) = Site::start(false, json!({})).await;
    assert!(team.cli(&["backup", "copy"]).await.status.success());
    ana.say("@lead first").await;
    team.lead.turn().await.finish("Once.");
    ana.sees("answer", 1).await;
    let direct = ana.account.create_direct(&"@lead:localhost".into(), false).await.unwrap();
    let private = Person::join(ana.account.clone(), direct.as_str()).await;
    private.say("in private").await;
    team.lead.turn().await.finish("Heard.");
    private.sees("answer", 1).await;

    team.kill().await;
    std::fs::write(team.path("password"), "stale").unwrap();
    team.config["data_dir"] = "copy".into();
    team.start().await;
    assert!(team.blockers().await.contains("login_failed"));
    std::fs::write(team.path("password"), PASSWORD).unwrap();
    team.cli(&["reload"]).await;
    team.assert_nobody_woke(&ana).await;
    private.say("still there?").await;
    assert!(team.lead.turn().await.text.ends_with("still there?"));
}

#[tokio::test]
async fn a_queued_task_starts_when_its_holder_can_log_in_again() {
    let (mut team, _site, ana) = Site::start(false, json!({})).await;
    team.kill().await;
    std::fs::remove_dir_all(team.path("data/matrix")).unwrap();
    std::fs::write(team.path("own"), "stale").unwrap();
    team.config["agents"]["reviewer"]["password_file"] = "own".into();
    team.start().await;
    ana.say("@lead work").await;
    let call = json!({"tasks": [{"agent": "reviewer", "prompt": "review it"}], "queue": true});
    assert_eq!(
        team.lead.turn().await.call("start_task_threads", call).await["results"][0]["status"],
        "queued"
    );
    std::fs::write(team.path("own"), PASSWORD).unwrap();
    team.cli(&["reload"]).await;
    assert!(team.reviewer.turn().await.text.contains("review it"));
}

#[tokio::test]
async fn a_muted_agents_answer_waits_until_it_may_post() {
    let (mut team, site, ana) = Site::start(false, json!({})).await;
    ana.say("@lead work").await;
    let turn = team.lead.turn().await;
    let path = format!("/_matrix/client/v3/rooms/{}/state/m.room.power_levels", site.room);
    let set_power = async |level: i32| {
        let mut levels = site.admin.call("GET", &path, None).await.unwrap();
        levels["users"]["@lead:localhost"] = level.into();
        site.admin.call("PUT", &path, Some(levels)).await.unwrap();
    };
    set_power(-1).await;
    turn.finish("An hour of work.");
    until("the blocker", async || team.blockers().await.contains("cannot_post").then_some(()))
        .await;
    set_power(0).await;
    assert_eq!(ana.sees("answer", 1).await.text, "An hour of work.");
    until("the blocker to go", async || (team.blockers().await == "[]").then_some(())).await;
}
