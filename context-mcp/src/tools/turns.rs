//! The two tools with which a terminal session fetches its turns and ends them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Tool, field, object, string};
use crate::{Audience, Binding, ToolError};

/// It leaves a call the time to put a prompt together.
const LONGEST_WAIT: f64 = 20.0;
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// Hands out the turns of terminal sessions.
#[async_trait]
pub trait Turns: Send + Sync + 'static {
    /// The result of `next_turn`.
    async fn next(&self, binding: &Binding, wait: Duration) -> Result<Value, ToolError>;
    /// The result of `end_turn`.
    async fn end(&self, binding: &Binding, turn: &str, text: String) -> Result<Value, ToolError>;
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NextTurn {
    wait_seconds: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EndTurn {
    turn_id: String,
    text: Option<String>,
}

/// `next_turn` and `end_turn`.
pub fn turn_tools(turns: Arc<dyn Turns>) -> [Tool; 2] {
    [next_turn(turns.clone()), end_turn(turns)]
}

fn next_turn(turns: Arc<dyn Turns>) -> Tool {
    let description = "Fetch what waits for you in the team's chat: a message, a task, or the \
                       result of a task that you gave. Until you call end_turn, the other tools \
                       act in its thread, and this gives the same turn again.";
    let wait = field("number", "How long to wait for one. The default, and the most, is 20.");
    let schema = object(json!({"wait_seconds": wait}), &[]);
    Tool::new("next_turn", description, schema, Audience::Everybody, move |call| {
        let turns = turns.clone();
        async move {
            let seconds = call.parse::<NextTurn>()?.wait_seconds.unwrap_or(LONGEST_WAIT);
            let Ok(wait) = Duration::try_from_secs_f64(seconds.min(LONGEST_WAIT)) else {
                return Err(ToolError::invalid("`wait_seconds` is below 0."));
            };
            turns.next(&call.binding, wait).await
        }
    })
}

fn end_turn(turns: Arc<dyn Turns>) -> Tool {
    let description = "End the turn that next_turn gave you. Until then it counts as unanswered.";
    let properties = json!({
        "turn_id": string("From next_turn."),
        "text": string("Your answer, in Markdown. It is posted in the turn's thread."),
    });
    let schema = object(properties, &["turn_id"]);
    Tool::new("end_turn", description, schema, Audience::Everybody, move |call| {
        let turns = turns.clone();
        async move {
            let EndTurn { turn_id, text } = call.parse()?;
            let text = text.unwrap_or_default();
            if text.len() > MAX_ANSWER_BYTES {
                return Err(ToolError::too_large("`text`", "1 MiB"));
            }
            turns.end(&call.binding, turn_id.trim(), text).await
        }
    })
}
