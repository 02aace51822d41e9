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
    let (mut cursor, (idle, mut next)) =
        (ana.sync(None, Duration::ZERO).await?.cursor, mpsc::unbounded_channel());
    roots.iter().try_for_each(|root| idle.send(root.clone()))?;
    let ask = async |root| post(ana, room, Some(&root), "@lead hi").await.map(drop);
    let asking = stream::poll_fn(|task| next.poll_recv(task))
        .take(ROUND * ACTORS)
        .map(Ok)
        .try_for_each_concurrent(None, ask);
    let reading = async {
        let mut unanswered = ROUND * ACTORS;
        while unanswered > 0 {
            let batch = ana.sync(Some(&cursor), Duration::from_secs(30)).await?;
            let messages = batch.events.iter().filter_map(|event| event.message());
            for root in
                messages.filter(|it| it.kind() == Some("answer")).filter_map(|it| it.thread.clone())
            {
                idle.send(root)?;
                unanswered -= 1;
            }
            cursor = batch.cursor;
        }
        Result::<()>::Ok(())
    };
    tokio::try_join!(asking, reading).map(drop)
}

pub async fn run(report: &mut Report) -> Result {
    let (folder, login) = (scratch()?, |user: &str| Login::new(user, Credential::None));
    let (chat, bare_chat) =
        (Local::open(folder.path().join("chat"))?, Local::open(folder.path().join("bare"))?);
    let team = Builder::new(folder.path().join("data"))
        .transport(chat.clone())
        .helper_program(BINARY)
        .agent("lead", Agent::command(agent::command(0)?).in_room("#dev:local"))
        .configure(|config| {
            (config.limits.max_live_agents, config.limits.max_turns_per_hour) = (ACTORS, u32::MAX)
        })
        .start()
        .await?;
    team.ready().await;
    let (ana, bare) = (
        chat.connect(&login("@ana:local")).await?,
        bare_chat.connect(&login("@bare:local")).await?,
    );
    let (room, bare_room) = (ana.join("#dev:local").await?, bare.join("#dev:local").await?);
    let roots = try_join_all((0..ACTORS).map(|_| post(&*ana, &room, None, "a topic"))).await?;
    let mut agents = (0..ACTORS).map(|_| Bare::start()).collect::<Result<Vec<_>>>()?;

    let (mut rates, mut floor, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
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
    report.compare("embedded transport, 64 live actors", "turns/s", &rates, &floor, 0.5);
    report.figure(
        "memory growth from turn 25,600 to 128,000",
        sizes[ROUNDS - 1] - sizes[WARM_UP - 1],
        "MB",
        Some(1.0),
    );
    team.shutdown().await;
    Ok(())
}
