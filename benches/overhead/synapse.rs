//! The measures on Synapse. The daemon's agents and the bare bots sync side by side, in rooms of
//! the same kind, and their samples alternate.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::{
    Report, Result,
    agent::{Bare, SETTLING},
    daemon::Daemon,
    milliseconds,
    site::{Site, bare_turn, post},
};

pub async fn small_team(report: &mut Report) -> Result {
    let site = Site::start(json!({})).await?;
    let mut rooms = Vec::new();
    let mut bots = Vec::new();
    for prefix in ["", "bare-"] {
        let name = |name| format!("{prefix}{name}");
        let lead = site.register(&name("lead")).await?;
        let reviewer = site.register(&name("reviewer")).await?;
        let slow = site.register(&name("slow")).await?;
        rooms.push(site.room(&[&lead, &reviewer, &slow]).await?);
    }
    for name in ["bare-lead", "bare-reviewer", "bare-slow"] {
        bots.push(site.bare_bot(name).await?);
    }
    let agents = [("lead".into(), 0), ("reviewer".into(), 0), ("slow".into(), 1000)];
    let daemon = Daemon::start(site.folder.path(), site.config(&agents)?).await?;
    let mut ana = site.client("ana").await?;
    let room = &rooms[0];
    let bare_room = &rooms[1];
    let thread = ana.open(room, "lead").await?;
    let bare_thread = ana.open(bare_room, "bare-lead").await?;
    let ours = Some(&thread);
    let bare = Some(&bare_thread);

    for (name, order, count, goal) in [
        ("message to answer, live actor", "hi", 150, 1.1),
        ("request, task, result, answer", "delegate", 40, 1.15),
    ] {
        let mut times = Vec::new();
        let mut floor = Vec::new();
        for _ in 0..count {
            times.push(ana.ask(room, ours, &format!("@lead {order}")).await?.0);
            floor.push(ana.ask(bare_room, bare, &format!("@bare-lead {order}")).await?.0);
        }
        report.compare(name, "ms", &times, &floor, goal);
    }
    report.figure("memory of the daemon with 3 Matrix agents", daemon.memory()?, "MB", None);
    report.figure("of that, data and not code", daemon.data_memory()?, "MB", Some(20.0));

    let mut fresh = Vec::new();
    let mut live = Vec::new();
    for _ in 0..15 {
        tokio::time::sleep(Duration::from_millis(1100)).await; // the next spare starts
        live.push(ana.ask(room, ours, "@lead hi").await?.0);
        fresh.push(ana.ask(room, None, "@slow hi").await?.0);
    }
    report.compare(
        "mention to answer, new thread, 1 s start, `spare = 1`",
        "ms",
        &fresh,
        &live,
        1.3,
    );

    let pairs: Vec<(f64, f64)> =
        serde_json::from_str(&ana.ask(room, ours, "room-info").await?.1.text)?;
    let (info, ping): (Vec<_>, Vec<_>) =
        pairs.iter().map(|(info, ping)| (info * 1000.0, ping * 1000.0)).unzip();
    report.compare("`get_room_info` through the bridge", "µs", &info, &ping, 1.5);
    let mut tool = Vec::new();
    let mut page = Vec::new();
    for _ in 0..40 {
        tool.push(ana.ask(room, ours, "history").await?.1.text.parse()?);
        tokio::time::sleep(SETTLING).await;
        let start = Instant::now();
        ana.account.history(room, None, None, 50).await?;
        page.push(milliseconds(start));
    }
    report.compare("`get_history`, 50 messages", "ms", &tool, &page, 1.15);

    let mut beside = Vec::new();
    let mut alone = Vec::new();
    for _ in 0..3 {
        let start = Instant::now();
        post(&*ana.account, room, None, "@reviewer flood").await?;
        while start.elapsed() < Duration::from_secs(3) {
            beside.push(ana.ask(room, ours, "@lead hi").await?.0);
        }
        ana.wait(|message| message.text == "flooded").await?;
        while alone.len() < beside.len() {
            alone.push(ana.ask(room, ours, "@lead hi").await?.0);
        }
    }
    report.compare("message to answer beside a flood", "ms", &beside, &alone, 1.5);

    drop(bots);
    let lead = site.client("bare-lead").await?;
    let reviewer = site.client("bare-reviewer").await?;
    let _slow = site.client("bare-slow").await?;
    let mut rates = Vec::new();
    let mut floor = Vec::new();
    for _ in 0..3 {
        let start = Instant::now();
        let mut left = 200;
        post(&*ana.account, room, ours, "fan-out").await?;
        let mut is_last = |message: &taskloom::transports::Message| {
            left -= usize::from(message.text.ends_with("ok"));
            left == 0
        };
        ana.wait(&mut is_last).await?;
        rates.push(200.0 / start.elapsed().as_secs_f64());

        let start = Instant::now();
        let mut left = 200;
        let task = async |_| {
            let root = post(&*lead.account, bare_room, None, "review").await?;
            bare_turn(&reviewer.account, &mut Bare::start()?, bare_room, &root, "review").await
        };
        stream::iter(0..200).map(task).buffer_unordered(8).try_collect::<()>().await?;
        ana.wait(|message| {
            left -= usize::from(message.text == "ok");
            left == 0
        })
        .await?;
        floor.push(200.0 / start.elapsed().as_secs_f64());
    }
    report.compare_rates("200 tasks at once", "tasks/s", &rates, &floor, 0.9);
    daemon.stop().await
}

/// Three agents with a live actor each, and nothing to do. Each syncs and renews its lease twice a
/// minute.
pub async fn idle(report: &mut Report) -> Result {
    let site = Site::start(json!({})).await?;
    let names = ["one", "two", "three"];
    let members: Vec<_> =
        stream::iter(names).then(|name| site.register(name)).try_collect().await?;
    let room = site.room(&members.iter().collect::<Vec<_>>()).await?;
    let daemon =
        Daemon::start(site.folder.path(), site.config(&names.map(|name| (name.to_owned(), 0)))?)
            .await?;
    let mut ana = site.client("ana").await?;
    for name in names {
        ana.open(&room, name).await?;
    }
    // Key backup is set up, and spare threads end.
    tokio::time::sleep(Duration::from_secs(20)).await;
    let (awake, busy) = daemon.watch_idling().await?;
    report.figure(
        "seconds of a minute in which an idle daemon wakes, 3 Matrix agents",
        awake,
        "s",
        Some(12.0),
    );
    report.figure("processor time in that minute", busy, "ms", None);
    daemon.stop().await
}

/// 30 agents in 100 rooms, three in each.
pub async fn crowd(report: &mut Report) -> Result {
    let site = Site::start(json!({})).await?;
    let mut rooms = Vec::new();
    let mut bots = Vec::new();
    for prefix in ["agent", "bare"] {
        let members: Vec<_> = stream::iter(0..30)
            .then(async |number| site.register(&format!("{prefix}{number}")).await)
            .try_collect()
            .await?;
        for number in 0..100 {
            rooms.push(site.room(&[0, 1, 2].map(|seat| &members[(number * 3 + seat) % 30])).await?);
        }
    }
    for number in 0..30 {
        bots.push(site.bare_bot(&format!("bare{number}")).await?);
    }
    let agents: Vec<_> = (0..30).map(|number| (format!("agent{number}"), 0)).collect();
    let daemon = Daemon::start(site.folder.path(), site.config(&agents)?).await?;
    let mut ana = site.client("ana").await?;
    let mut times = Vec::new();
    let mut floor = Vec::new();
    for number in 0..8 {
        let room = &rooms[number];
        let bare_room = &rooms[100 + number];
        let agent = format!("agent{}", number * 3);
        let bot = format!("bare{}", number * 3);
        let thread = ana.open(room, &agent).await?;
        let bare_thread = ana.open(bare_room, &bot).await?;
        for _ in 0..10 {
            times.push(ana.ask(room, Some(&thread), &format!("@{agent} hi")).await?.0);
            floor.push(ana.ask(bare_room, Some(&bare_thread), &format!("@{bot} hi")).await?.0);
        }
    }
    report.compare("message to answer, 30 agents in 100 rooms", "ms", &times, &floor, 1.15);
    daemon.stop().await
}

/// Three rounds of a review by three agents that work for 20 s each and show progress, under
/// Synapse's own message limit. One send takes 5 s there.
pub async fn limited(report: &mut Report) -> Result {
    let site = Site::start(json!({"rc_message": null})).await?;
    let names = ["lead", "one", "two", "three"];
    let members: Vec<_> =
        stream::iter(names).then(|name| site.register(name)).try_collect().await?;
    let room = site.room(&members.iter().collect::<Vec<_>>()).await?;
    let mut config = site.config(&names.map(|name| (name.to_owned(), 0)))?;
    config["agents"]["lead"] = json!({
        "user": members[0].user(),
        "password_file": "password",
        "dispatch": names[1..],
        "workdir": ".",
    });

    let daemon = Daemon::start(site.folder.path(), config).await?;
    let mut ana = site.client("ana").await?;
    let mut longest = 0f64;
    for _ in 0..3 {
        post(&*ana.account, &room, None, "@lead take-long").await?;
        for _ in 0..3 {
            let result = ana.wait(|message| message.kind() == Some("result")).await?;
            let time = result.text.lines().find_map(|line| line.parse().ok());
            let finished: jiff::Timestamp = time.ok_or("a result has no time")?;
            longest = longest.max(jiff::Timestamp::now().duration_since(finished).as_secs_f64());
        }
        ana.wait(|message| message.text.contains("3 of 3")).await?;
    }
    report.figure(
        "longest delay of a result behind progress, default rate limit",
        longest,
        "s",
        Some(5.0),
    );
    daemon.stop().await
}
