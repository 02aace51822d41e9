//! What finished threads cost, and what live actors do.

use std::{path::Path, time::Instant};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{Report, Result, agent, daemon::Daemon, milliseconds, scratch};

const ASSIGN: [&str; 6] = ["assign", "lead", "hi", "--room", "#dev:local", "--wait"];
const LIVE: usize = 32;

fn config(live: usize) -> Result<Value> {
    Ok(json!({
        "limits": {"max_live_agents": live},
        "agents": {
            "lead": {"command": agent::command(0)?, "workdir": ".", "rooms": ["#dev:local"]},
        },
    }))
}

/// Makes a hundred of each finished row, under ids that are spread like random ones.
fn multiply(store: &Path) -> Result {
    let db = rusqlite::Connection::open(store)?;
    db.execute_batch(
        "BEGIN; CREATE TEMP TABLE copies AS \
         WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 99) \
         SELECT n FROM up",
    )?;
    for (table, key) in [
        ("threads", "id"),
        ("actors", "(data ->> '$.key.thread')"),
        ("tasks", "thread"),
        ("posts", "id"),
        ("seen", "id"),
    ] {
        let mut id = format!("replace(id, {key}, {key} || n)");
        let mut data = format!("replace(data, {key}, {key} || n)");
        if table == "tasks" {
            id = "id || n".to_owned();
            data = format!("replace({data}, id, id || n)");
        }
        db.execute_batch(&format!(
            "INSERT INTO {table} (id, data) SELECT {id}, {data} FROM copies, {table}"
        ))?;
    }
    db.execute_batch(
        "INSERT INTO journal \
         SELECT NULL, at, kind, subject, origin, caused_by, summary, room, actor \
         FROM copies, journal; COMMIT",
    )?;
    Ok(())
}

pub async fn run(report: &mut Report) -> Result {
    let small = scratch()?;
    let large = scratch()?;
    let daemon = Daemon::start(small.path(), config(LIVE)?).await?;
    daemon.cli(&ASSIGN).await?;
    let with_one = daemon.memory()? + daemon.helpers_memory()?;
    for _ in 1..LIVE {
        daemon.cli(&ASSIGN).await?;
    }
    let each = (daemon.memory()? + daemon.helpers_memory()? - with_one) / (LIVE - 1) as f64;
    report.figure("memory of a live actor, with its warden and bridge", each, "MB", Some(5.0));
    let mut sizes = Vec::new();
    for threads in [LIVE..500, 500..1000] {
        let assign = async |_| daemon.cli(&ASSIGN).await;
        stream::iter(threads).map(assign).buffer_unordered(4).try_collect::<Vec<_>>().await?;
        sizes.push(daemon.data_memory()?);
    }
    report.figure(
        "memory of a sleeping actor",
        (sizes[1] - sizes[0]) * 1000.0 / 500.0,
        "kB",
        Some(2.0),
    );
    daemon.stop().await?;

    std::fs::create_dir(large.path().join("data"))?;
    for file in ["data/taskloom.db", "data/chat.db"] {
        rusqlite::Connection::open(small.path().join(file))?.backup(
            rusqlite::MAIN_DB,
            large.path().join(file),
            None,
        )?;
    }
    multiply(&large.path().join("data/taskloom.db"))?;
    let mut samples: [[Vec<f64>; 5]; 2] = Default::default();
    for _ in 0..30 {
        for (folder, samples) in [&large, &small].into_iter().zip(&mut samples) {
            let start = Instant::now();
            let daemon = Daemon::start(folder.path(), config(8)?).await?;
            samples[0].push(milliseconds(start));
            for (command, samples) in
                [&ASSIGN[..], &["status"], &["tasks"]].into_iter().zip(&mut samples[1..])
            {
                let start = Instant::now();
                daemon.cli(command).await?;
                samples.push(milliseconds(start));
            }
            samples[4].push(daemon.memory()?);
            daemon.stop().await?;
        }
    }
    let names = [
        ("start to `ready`", "ms"),
        ("a turn", "ms"),
        ("`status`", "ms"),
        ("`tasks`", "ms"),
        ("memory", "MB"),
    ];
    for ((name, unit), (large, small)) in names.into_iter().zip(samples[0].iter().zip(&samples[1]))
    {
        report.compare(
            &format!("{name}, 100,000 finished threads against 1,000"),
            unit,
            large,
            small,
            1.2,
        );
    }
    Ok(())
}
