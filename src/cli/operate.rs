//! The operator's one-line commands: `stop`, `backup`, `reload`, `usage`, `gc` and `trust`.

use std::{collections::BTreeMap, path::Path, time::Duration};

use serde_json::json;
use taskloom::{Collected, Config, Error, Records, Result, Task, Usage};

use super::{print_json, printable};
use crate::control::{Request, ask};

pub async fn stop(config: &Config, task_id: String, json: bool) -> Result<()> {
    let task: Task = ask(config, Request::Stop(task_id)).await?;
    if json {
        print_json(&task);
    } else {
        out!("{}", super::tasks::line(&task));
    }
    Ok(())
}

pub async fn backup(config: &Config, folder: &Path) -> Result<()> {
    let folder = std::path::absolute(folder).map_err(|error| Error::io(folder.display(), error))?;
    ask::<()>(config, Request::Backup(folder.clone())).await?;
    out!("Backed up to {}. It holds encryption keys, so keep it private.", folder.display());
    Ok(())
}

pub async fn reload(config: &Config) -> Result<()> {
    ask::<()>(config, Request::Reload).await?;
    out!("The new config is in use.");
    Ok(())
}

pub fn usage(config: &Config, days: u16, json: bool) -> Result<()> {
    let since = jiff::Timestamp::now() - Duration::from_hours(24 * (u64::from(days) - 1));
    let mut totals = BTreeMap::<_, Usage>::new();
    for day in Records::open(config)?.usage(since)? {
        let total = totals.entry((day.person, day.agent)).or_default();
        total.turns += day.turns;
        total.tokens = total.tokens.saturating_add(day.tokens);
        for (currency, amount) in day.cost {
            *total.cost.entry(currency).or_default() += amount;
        }
    }
    if json {
        let mut rows = Vec::new();
        for ((person, agent), total) in totals {
            rows.push(json!({
                "person": person,
                "agent": agent,
                "turns": total.turns,
                "tokens": total.tokens,
                "cost": total.cost,
            }));
        }
        print_json(&json!({"days": days, "usage": rows}));
        return Ok(());
    }
    out!("{:32} {:16} {:>7} {:>12}  cost, over {days} days", "person", "agent", "turns", "tokens");
    for ((person, agent), total) in totals {
        let cost: Vec<_> =
            total.cost.iter().map(|(currency, amount)| format!("{amount:.2} {currency}")).collect();
        let Usage { turns, tokens, .. } = total;
        let row = format!("{person:32} {agent:16} {turns:>7} {tokens:>12}  {}", cost.join(", "));
        out!("{}", printable(&row));
    }
    Ok(())
}

pub async fn gc(config: &Config, json: bool) -> Result<()> {
    let collected: Collected = ask(config, Request::Gc).await?;
    if json {
        print_json(&collected);
        return Ok(());
    }
    out!("Removed {} worktrees and folders.", collected.removed.len());
    for path in &collected.unsaved {
        out!("Kept, with unsaved work: {}", path.display());
    }
    Ok(())
}

pub async fn trust(config: &Config, user: String, identity: String) -> Result<()> {
    ask::<()>(config, Request::Trust { user: user.clone(), identity }).await?;
    out!("The devices that this key signs now count as those of {}.", printable(&user));
    Ok(())
}
