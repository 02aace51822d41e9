//! `/metrics`, for Prometheus. Counts start at zero with the daemon.

use std::sync::atomic::AtomicU64;

use axum::{
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use taskloom::{Error, Handle, Measure, Metric, Result, Status};

use super::{Site, failure};

type Labels = Vec<(&'static str, String)>;

pub async fn scrape(State(site): State<Site>) -> Response {
    let kind =
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    match text(&site.team) {
        Ok(text) => (kind, text).into_response(),
        Err(error) => failure(&error),
    }
}

fn text(team: &Handle) -> Result<String> {
    let metrics = team.metrics()?;
    let status = team.status()?;
    let mut registry = Registry::with_prefix("taskloom");
    add_counters(&mut registry, &metrics);
    add_gauges(&mut registry, &metrics, &status);
    let mut text = String::new();
    encode(&mut text, &registry).map_err(|error| Error::io("writing the metrics", error))?;
    Ok(text)
}

/// What a counter takes from a [`Metric`].
#[derive(Clone, Copy)]
enum Reading {
    Times(Measure),
    Sum(Measure),
}

fn add_counters(registry: &mut Registry, metrics: &[Metric]) {
    use Measure::{
        CapacityWait, Cost, EndedLandings, EndedTasks, RateLimits, Restarts, SlotWait, Tokens,
        TurnTime, Turns,
    };
    use Reading::{Sum, Times};

    let mut add = |name: &str, help: &str, label: &'static str, reading: Reading| {
        let counter = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for metric in metrics {
            let value = match reading {
                Times(measure) if measure == metric.measure => metric.times as f64,
                Sum(measure) if measure == metric.measure => metric.sum,
                _ => continue,
            };
            counter.get_or_create(&vec![(label, metric.label.clone())]).inc_by(value);
        }
        registry.register(name, help, counter);
    };
    add("turns", "Turns started", "agent", Times(Turns));
    add("turn_seconds", "Time spent in turns", "agent", Sum(TurnTime));
    add("tasks", "Tasks ended", "status", Times(EndedTasks));
    add("landings", "Landings ended", "status", Times(EndedLandings));
    add("landing_seconds", "Time from a landing's start to its end", "status", Sum(EndedLandings));
    add("slot_waits", "Attempts at a turn", "agent", Times(SlotWait));
    add("slot_wait_seconds", "Time from being ready to starting a turn", "agent", Sum(SlotWait));
    add("capacity_grants", "Claims granted", "resource", Times(CapacityWait));
    add("capacity_wait_seconds", "Time from a claim to its grant", "resource", Sum(CapacityWait));
    add("restarts", "Turns run again after a crash", "agent", Times(Restarts));
    add("rate_limits", "Sends that the homeserver put off", "agent", Times(RateLimits));
    add("tokens", "Tokens that agents reported", "agent", Sum(Tokens));
    add("cost_dollars", "What turns have cost", "agent", Sum(Cost));
}

fn add_gauges(registry: &mut Registry, metrics: &[Metric], status: &Status) {
    let mut by_status = |name: &str, help: &str, measure: Measure| {
        let open = Family::<Labels, Gauge>::default();
        for metric in metrics.iter().filter(|metric| metric.measure == measure) {
            let labels = vec![("status", metric.label.clone())];
            open.get_or_create(&labels).inc_by(metric.times as i64);
        }
        registry.register(name, help, open);
    };
    by_status("open_tasks", "Tasks that have not ended", Measure::OpenTasks);
    by_status("open_landings", "Landings that have not ended", Measure::OpenLandings);

    let live_actors = Family::<Labels, Gauge>::default();
    for agent in &status.agents {
        live_actors.get_or_create(&vec![("agent", agent.name.clone())]).inc_by(agent.live as i64);
    }
    registry.register("live_actors", "Actors with a process", live_actors);

    let blockers = Family::<Labels, Gauge>::default();
    for blocker in &status.blockers {
        blockers.get_or_create(&vec![("code", blocker.code.to_string())]).inc();
    }
    registry.register("blockers", "Causes that work waits for", blockers);

    let depth: Gauge = Gauge::default();
    depth.set(status.outbox as i64);
    registry.register("outbox_depth", "Posts that wait to be sent", depth);
}
