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
use taskloom::{Error, Handle, Measure, Result};

use super::{Site, failure};

type Labels = Vec<(&'static str, String)>;

/// Each counter's name, help and label, what it measures, and whether it counts events or adds
/// amounts.
const COUNTERS: [(&str, &str, &str, Measure, bool); 10] = [
    ("turns", "Turns started", "agent", Measure::Turns, false),
    ("turn_seconds", "Time spent in turns", "agent", Measure::TurnTime, true),
    ("tasks", "Tasks ended", "status", Measure::EndedTasks, false),
    ("slot_waits", "Attempts at a turn", "agent", Measure::SlotWait, false),
    (
        "slot_wait_seconds",
        "Time from being ready to starting a turn",
        "agent",
        Measure::SlotWait,
        true,
    ),
    ("capacity_grants", "Claims granted", "resource", Measure::CapacityWait, false),
    (
        "capacity_wait_seconds",
        "Time from a claim to its grant",
        "resource",
        Measure::CapacityWait,
        true,
    ),
    ("restarts", "Turns run again after a crash", "agent", Measure::Restarts, false),
    ("rate_limits", "Sends that the homeserver put off", "agent", Measure::RateLimits, false),
    ("tokens", "Tokens that agents reported", "agent", Measure::Tokens, true),
];

pub async fn scrape(State(site): State<Site>) -> Response {
    let kind =
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    text(&site.team).map_or_else(|error| failure(&error), |text| (kind, text).into_response())
}

fn text(team: &Handle) -> Result<String> {
    let (mut registry, metrics, status) =
        (Registry::with_prefix("taskloom"), team.metrics()?, team.status()?);
    for (name, help, label, measure, adds) in COUNTERS {
        let counter = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for metric in metrics.iter().filter(|metric| metric.measure == measure) {
            counter.get_or_create(&vec![(label, metric.label.clone())]).inc_by(if adds {
                metric.sum
            } else {
                metric.times as f64
            });
        }
        registry.register(name, help, counter);
    }
    let mut gauge = |name: &str, help: &str, values: Vec<(Labels, u64)>| {
        let gauge = Family::<Labels, Gauge>::default();
        values
            .into_iter()
            .for_each(|(labels, value)| _ = gauge.get_or_create(&labels).inc_by(value as i64));
        registry.register(name, help, gauge);
    };
    let open = metrics.iter().filter(|metric| metric.measure == Measure::OpenTasks);
    gauge(
        "open_tasks",
        "Tasks that have not ended",
        open.map(|it| (vec![("status", it.label.clone())], it.times)).collect(),
    );
    gauge(
        "live_actors",
        "Actors with a process",
        status.agents.iter().map(|it| (vec![("agent", it.name.clone())], it.live as u64)).collect(),
    );
    gauge(
        "blockers",
        "Causes that work waits for",
        status.blockers.iter().map(|it| (vec![("code", it.code.to_string())], 1)).collect(),
    );
    let depth: Gauge = Gauge::default();
    depth.set(status.outbox as i64);
    registry.register("outbox_depth", "Posts that wait to be sent", depth);
    let mut text = String::new();
    encode(&mut text, &registry)
        .map(|()| text)
        .map_err(|error| Error::io("writing the metrics", error))
}
