//! Throughput on the embedded transport, with 64 live actors, and memory over 100,000 turns.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use taskloom::{
    Agent, Builder,
    transports::{Account, Credential, EventId, Login, RoomId, Transport, local::Local},
};
use tokio::sync::mpsc;

use crate::{
    Report, Result,
    agent::{self, Bare},
    daemon::{BINARY, memory},
    scratch,
    site::post,
};

const ACTORS: usize = 64;
const ROUND: usize = 100;
const ROUNDS: usize = 20;
/// The rounds in which caches and the allocator reach their size.
const WARM_UP: usize = 4;

/// Keeps one message under way in each thread, until `ROUND` for each have been answered. As in the
/// floor, no thread waits for another.
async fn converse(ana: &dyn Account, room: &RoomId, roots: &[EventId]) -> Result {
    let mut cursor = ana.sync(None, Duration::ZERO).await?.cursor;
    let (idle, mut next) = mpsc::unbounded_channel();
    for root in roots {
        idle.send(root.clone())?;
    }
    let ask = async |root| {
        post(ana, room, Some(&root), "@lead hi").await?;
        Ok(())
    };
    let asking = stream::poll_fn(|task| next.poll_recv(task))
        .take(ROUND * ACTORS)
        .map(Ok)
        .try_for_each_concurrent(None, ask);
    let reading = async {
        let mut unanswered = ROUND * ACTORS;
        while unanswered > 0 {
            let batch = ana.sync(Some(&cursor), Duration::from_secs(30)).await?;
            let messages = batch.events.iter().filter_map(|event| event.message());
            let answers = messages.filter(|message| message.kind() == Some("answer"));
            for root in answers.filter_map(|answer| answer.thread.clone()) {
                idle.send(root)?;
                unanswered -= 1;
            }
            cursor = batch.cursor;
        }
        Result::<()>::Ok(())
    };
    tokio::try_join!(asking, reading)?;
    Ok(())
}

pub async fn run(report: &mut Report) -> Result {
    let folder = scratch()?;
    let login = |user: &str| Login::new(user, Credential::None);
    let chat = Local::open(folder.path().join("chat"))?;
    let bare_chat = Local::open(folder.path().join("bare"))?;
    let team = Builder::new(folder.path().join("data"))
        .transport(chat.clone())
        .helper_program(BINARY)
        .agent("lead", Agent::command(agent::command(0)?).in_room("#dev:local"))
        .configure(|config| {
            config.limits.max_live_agents = ACTORS;
            config.limits.max_turns_per_hour = u32::MAX;
        })
        .start()
        .await?;
    team.ready().await;
    let ana = chat.connect(&login("@ana:local")).await?;
    let bare = bare_chat.connect(&login("@bare:local")).await?;
    let room = ana.join("#dev:local").await?;
    let bare_room = bare.join("#dev:local").await?;
    let roots = try_join_all((0..ACTORS).map(|_| post(&*ana, &room, None, "a topic"))).await?;
    let mut agents = (0..ACTORS).map(|_| Bare::start()).collect::<Result<Vec<_>>>()?;

    let mut rates = Vec::new();
    let mut floor = Vec::new();
    let mut sizes = Vec::new();
    let rate = |start: Instant| (ROUND * ACTORS) as f64 / start.elapsed().as_secs_f64();
    for round in 0..ROUNDS {
        let start = Instant::now();
        converse(&*ana, &room, &roots).await?;
        rates.push(rate(start));
        sizes.push(memory(std::process::id() as i32, "Private_Dirty")?);
        if round % 2 == 0 {
            let start = Instant::now();
            let lane = async |(agent, root): (&mut Bare, &EventId)| {
                for _ in 0..ROUND {
                    post(&*bare, &bare_room, Some(root), "@lead hi").await?;
                    post(&*bare, &bare_room, Some(root), &agent.prompt("hi").await?).await?;
                }
                Result::<()>::Ok(())
            };
            try_join_all(agents.iter_mut().zip(&roots).map(lane)).await?;
            floor.push(rate(start));
        }
    }
    report.compare_rates("embedded transport, 64 live actors", "turns/s", &rates, &floor, 0.5);
    report.figure(
        "memory growth from turn 25,600 to 128,000",
        sizes[ROUNDS - 1] - sizes[WARM_UP - 1],
        "MB",
        Some(1.0),
    );
    team.shutdown().await;
    Ok(())
}
