//! The limits on processes: how many there are, how long they may idle or be silent, and which
//! daemon may run them.

use crate::support::*;

async fn live_processes(team: &Team, agent: &str) -> u64 {
    let status = team.json(&["status"]).await;
    let agents = status["agents"].as_array().unwrap();
    agents.iter().find(|it| it["name"] == agent).unwrap()["live"].as_u64().unwrap()
}

#[tokio::test]
async fn an_idle_process_ends_at_idle_timeout_and_the_next_one_loads_its_session() {
    let (mut team, ana, root, turn) =
        at_work(|it| it["limits"]["idle_timeout"] = "1s".into()).await;
    let session = turn.session.clone();
    turn.finish("One.");
    until("the process to end", async || (live_processes(&team, "lead").await == 0).then_some(()))
        .await;

    ana.reply(&root, "more").await;
    assert_eq!(team.lead.turn().await.setup["sessionId"], session);
}

#[tokio::test]
async fn a_turn_that_is_silent_for_stall_timeout_runs_again_up_to_max_restarts() {
    let (mut team, ana, _, silent) = at_work(|config| {
        config["limits"]["stall_timeout"] = "1s".into();
        config["limits"]["max_restarts"] = 1.into();
    })
    .await;
    soon("the cancellation", silent.cancelled.cancelled()).await;
    let again = team.lead.turn().await;
    assert!(again.text.contains("interrupted"), "{}", again.text);
    assert!(ana.sees("agent_crashed", 1).await.text.contains("no output for too long"));
    assert!(!team.lead.was_woken());
}

#[tokio::test]
async fn with_one_slot_a_waiting_caller_is_evicted_for_its_assignee_and_then_goes_on() {
    let (mut team, _, _, turn) = at_work(|it| it["limits"]["max_live_agents"] = 1.into()).await;
    let session = turn.session.clone();
    turn.delegate("reviewer", "Look").await;
    turn.finish("Asked.");
    let review = team.reviewer.turn().await;
    assert_eq!(live_processes(&team, "lead").await, 0);

    review.finish("Fine.");
    let turn = team.lead.turn().await;
    assert!(turn.text.contains("Fine."), "{}", turn.text);
    assert_eq!(turn.setup["sessionId"], session);
}

#[tokio::test]
async fn an_account_whose_lease_another_daemon_holds_is_occupied_until_that_lets_go() {
    use taskloom::transports::{Credential, Login, Transport, local::Local};

    let mut team = Team::new();
    team.start().await;
    team.kill().await;
    let login = Login::new("@lead:local", Credential::None);
    let account = Local::open(team.path("data")).unwrap().connect(&login).await.unwrap();
    let own_lease = account.lease().await.unwrap().unwrap();
    let mut foreign = own_lease.clone();
    foreign["store"] = "another".into();
    account.set_lease(foreign).await.unwrap();

    team.start().await;
    assert!(team.blockers().await.contains("agent_occupied"));
    let ana = team.person("ana").await;
    ana.say("@lead work").await;
    ana.say("@reviewer work").await;
    team.reviewer.turn().await.finish("Done.");
    assert!(!team.lead.was_woken());

    account.set_lease(own_lease).await.unwrap();
    until("the lease", async || (team.blockers().await == "[]").then_some(())).await;
    assert!(team.lead.turn().await.text.ends_with("@lead work"), "its holder gave no answer");
}
