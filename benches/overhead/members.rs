//! What a room of 5,000 members costs the daemon, against one of 5.

use std::time::{Duration, Instant};

use serde_json::json;
use taskloom::transports::{EventId, RoomId};

use crate::{
    Report, Result,
    daemon::Daemon,
    milliseconds,
    site::{Client, Site},
};

const SAMPLES: usize = 40;

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Mention,
    Reply,
    NewMember,
}

struct Scene {
    site: Site,
    daemon: Daemon,
    ana: Client,
    invited: usize,
}

impl Scene {
    /// An invited user counts as a member, and needs no account.
    async fn invite(&mut self, room: &RoomId) -> Result {
        self.invited += 1;
        Ok(self
            .site
            .host
            .invite(room, &format!("@guest-{}:localhost", self.invited).into())
            .await?)
    }

    /// The daemon's processor time for one message, and the time to the answer.
    async fn sample(&mut self, case: Case, room: &RoomId, root: &EventId) -> Result<(f64, f64)> {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let before = self.daemon.processor_time()?;
        if case == Case::NewMember {
            self.invite(room).await?;
        }
        let text = if case == Case::Reply { "thanks, and now the tests" } else { "@lead hi" };
        let (latency, _) = self.ana.ask(room, Some(root), text).await?;
        Ok((self.daemon.processor_time()? - before, latency))
    }
}

pub async fn run(report: &mut Report) -> Result {
    let site = Site::start(json!({})).await?;
    let lead = site.register("lead").await?;
    let large = site.room(&[&lead]).await?;
    let small = site.room(&[&lead]).await?;
    // The person and the agent are two of them.
    for (room, members) in [(&large, 5_000), (&small, 5)] {
        for number in 2..members {
            site.host.invite(room, &format!("@member-{number}:localhost").into()).await?;
        }
    }
    let start = Instant::now();
    let daemon = Daemon::start(site.folder.path(), site.config(&[("lead".into(), 0)])?).await?;
    report.figure("first start with a room of 5,000", milliseconds(start), "ms", None);
    let ana = site.client("ana").await?;
    let mut scene = Scene { site, daemon, ana, invited: 0 };
    let large_root = scene.ana.open(&large, "lead").await?;
    let small_root = scene.ana.open(&small, "lead").await?;

    let cases = [
        (Case::Mention, "a mention in a room with no name", ""),
        (Case::Mention, "a mention", "dev"),
        (Case::Reply, "a reply that names nobody", "dev"),
        (Case::NewMember, "a new member and a mention", "dev"),
    ];
    for (case, name, room_name) in cases {
        for room in [&large, &small] {
            let path = format!("/_matrix/client/v3/rooms/{room}/state/m.room.name");
            scene.site.host.call("PUT", &path, Some(json!({"name": room_name}))).await?;
        }
        let mut in_large = Vec::new();
        let mut in_small = Vec::new();
        for _ in 0..SAMPLES {
            in_large.push(scene.sample(case, &large, &large_root).await?);
            in_small.push(scene.sample(case, &small, &small_root).await?);
        }
        let (time, latency): (Vec<_>, Vec<_>) = in_large.into_iter().unzip();
        let (least_time, least_latency): (Vec<_>, Vec<_>) = in_small.into_iter().unzip();
        let goal = if case == Case::NewMember { 2.0 } else { 1.2 };
        report.compare(
            &format!("5,000 members, {name}: processor"),
            "ms",
            &time,
            &least_time,
            goal,
        );
        report.compare("the same: to the answer", "ms", &latency, &least_latency, 2.0);
    }
    scene.daemon.stop().await
}
