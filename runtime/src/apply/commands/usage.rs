//! `!usage`: what a request has taken, or all of one person's.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    Result,
    apply::{routing::placement::Placement, tx::Tx},
    model::{Draft, Tally, ThreadKind},
    render::spending,
};

/// With today, they make 30.
const EARLIER_DAYS: Duration = Duration::from_hours(29 * 24);

/// The main timeline of a direct message is a request's thread too, so it gets both.
pub fn of(tx: &Tx<'_>, at: &Placement<'_>) -> Result<Draft> {
    let mut parts = Vec::new();
    if let Some(thread) = &at.thread {
        parts.push(spending::of_request(&tx.config.limits, &tx.thread(&thread.request)?.spending));
    }
    if at.thread.as_ref().is_none_or(|thread| thread.kind == ThreadKind::Direct) {
        parts.push(of_sender(tx, at)?);
    }
    Ok(spending::usage(&parts))
}

fn of_sender(tx: &Tx<'_>, at: &Placement<'_>) -> Result<String> {
    let mut today = BTreeMap::<String, Tally>::new();
    let mut month = today.clone();
    for usage in tx.db.usage_of(at.event.sender.as_str(), &(tx.now - EARLIER_DAYS).day())? {
        if usage.day == tx.now.day() {
            today.entry(usage.agent.clone()).or_default().add(usage.tally());
        }
        month.entry(usage.agent.clone()).or_default().add(usage.tally());
    }
    Ok(spending::of_person(&today, &month))
}
