//! The config, `init`, `doctor`, and each forge's hook.

use taskloom::Config;

use super::*;

#[tokio::test]
async fn init_recognises_the_forge_and_doctor_tries_its_token() {
    let Some(site) = Site::new(json!({}), |_| {}).await else { return };
    let mut team = Team::new();
    team.env.push(("no_proxy", "*".into()));
    site.repository.clone_to(&team.path("work"));
    let init = ["init", "--yes", "--land", "--preset", "claude", "--workdir", "work"];
    assert!(team.cli(&init).await.status.success());
    let written = team.written();
    let (forge, land) = (&written["forges"]["home"], &written["rooms"]["#agents:local"]["land"]);
    assert_eq!(
        json!([forge["kind"], forge["url"], forge["repository"], land["forge"], land["remote"]]),
        json!(["gitea", site.gitea.url, "boss/app", "home", null])
    );

    let mut team = site.project.team;
    team.config["agents"] = json!({});
    team.add("writer", json!({"run": ["true"], "workspace": "worktree"}));
    rules(&mut team)["merge"] = true.into();
    team.save();
    let reader = site.bot.new_token(&["read:repository", "read:issue"]).await;
    for (token, expected) in [
        (site.bot.token.as_str(), ["ok", "no_up_to_date_rule", "ok", "no_gates"].as_slice()),
        (&reader, &["forge_auth_required", "forge_auth_required", "no_gates"]),
    ] {
        fs::write(team.path("token"), token).unwrap();
        let report = team.json(&["doctor"]).await;
        let is_of_it =
            |it: &&Value| it["subject"] == "forge home" || it["subject"] == "landing in #dev:local";
        let checks = report["checks"].as_array().unwrap().iter().filter(is_of_it);
        let codes: Vec<_> =
            checks.map(|it| it.get("code").unwrap_or(&it["status"]).clone()).collect();
        assert_eq!(json!(codes), json!(expected), "{report}");
    }
}

fn with_a_forge(kind: &str) -> Team {
    let mut team = Team::new();
    fs::write(team.path("secret"), "s3cret").unwrap();
    team.config["agents"]["lead"]["workspace"] = "worktree".into();
    team.config["rooms"] = json!({"#dev:local": {"land": {"forge": "home"}}});
    team.config["forges"] = json!({"home": {
        "kind": kind, "url": "git.example.org", "repository": "team/app", "token_file": "secret",
    }});
    team
}

#[tokio::test]
async fn a_forges_table_is_read_as_people_paste_it_or_refused_with_its_key() {
    let load = |change: fn(&mut Team)| {
        let mut team = with_a_forge("Forgejo");
        change(&mut team);
        team.save();
        Config::load(team.path("taskloom.toml"))
    };
    fn forge(team: &mut Team) -> &mut Value {
        &mut team.config["forges"]["home"]
    }
    let pasted = load(|team| {
        forge(team)["url"] = " https://git.example.org/api/v1/ ".into();
        forge(team)["repository"] = "/team/app.git".into();
    });
    let pasted = &pasted.unwrap().forges["home"];
    assert_eq!((&*pasted.url, &*pasted.repository), ("https://git.example.org", "team/app"));

    type Case = (fn(&mut Team), &'static str);
    let cases: [Case; 7] = [
        (|team| forge(team)["url"] = "https://bot:hunter2@git.example.org".into(), "home.url"),
        (|team| forge(team)["repository"] = "team/web/app".into(), "home.repository"),
        (|team| forge(team)["poll"] = "0s".into(), "home.poll"),
        (|team| rules(team)["forge"] = "away".into(), "land.forge"),
        (|team| rules(team)["remote"] = "origin".into(), "both `forge` and `remote`"),
        (|team| *rules(team) = json!({"merge": true}), "land.merge"),
        (
            |team| {
                forge(team).as_object_mut().unwrap().remove("token_file");
                forge(team)["token_env"] = "TOKEN".into();
                team.config["agents"]["lead"]["pass_env"] = json!(["TOKEN"]);
            },
            "which lead or a server",
        ),
    ];
    for (change, words) in cases {
        let error = load(change).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn only_gitlabs_hook_takes_a_token_in_place_of_a_signature() {
    let body = json!({
        "object_kind": "merge_request",
        "project": {"path_with_namespace": "team/app"},
        "object_attributes": {"iid": 7, "action": "open"},
    });
    for (kind, token, status) in
        [("gitlab", "s3cret", 202), ("gitlab", "s3", 401), ("gitea", "s3cret", 401)]
    {
        let mut team = with_a_forge(kind);
        let network = Relay::to("").await;
        network.state.lock().unwrap().is_down = true;
        team.env.push(("no_proxy", "*".into()));
        team.config["forges"]["home"]["url"] = network.url.clone().into();
        add_hook(&mut team, "reviewer");
        team.start().await;
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = http.post(format!("{}/hooks/reviews", address_of(&team).await)).json(&body);
        let reply = request.header("X-Gitlab-Token", token).send().await.unwrap();
        assert_eq!(reply.status(), status, "{kind} with {token}");
    }
}
