//! Parses an agent's JSON within a limit of memory. A line of small objects would take sixty times
//! its own size.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};
use taskloom_transports::internal::{JsonSize, json_size};

/// A list of some thousand models fits.
const MAX_VALUES: usize = 100_000;
/// What one parsed value takes, at most, beside its text.
const VALUE_BYTES: usize = 300;
/// What the daemon reads of a message is in objects that are no wider and no deeper.
const MAX_MEMBERS: usize = 100;
const MAX_DEPTH: usize = 4;

pub struct Parsed {
    pub value: Value,
    /// Whether some part was too large, and is null instead.
    pub is_cut: bool,
    /// About the memory that the whole would take.
    pub bytes: usize,
}

pub fn parse(json: &str) -> Option<Parsed> {
    let size = json_size(json.as_bytes());
    let value = within(json, size, &mut { MAX_VALUES }, MAX_DEPTH)?;
    let bytes = json.len() + size.values * VALUE_BYTES;
    Some(Parsed { value, is_cut: size.values > MAX_VALUES, bytes })
}

fn within(json: &str, size: JsonSize, budget: &mut usize, depth: usize) -> Option<Value> {
    if size.values <= (*budget).max(1) {
        *budget = budget.saturating_sub(size.values);
        return serde_json::from_str(json).ok();
    }
    if depth == 0 || size.members > MAX_MEMBERS || !json.starts_with('{') {
        return Some(Value::Null);
    }
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    let mut object = serde_json::Map::new();
    for (key, member) in members {
        let size = json_size(member.get().as_bytes());
        object.insert(key, within(member.get(), size, budget, depth - 1)?);
    }
    Some(object.into())
}

/// About the memory that a parsed value takes.
pub fn bytes_of(value: &Value) -> usize {
    let inside = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(bytes_of).sum(),
        Value::Object(members) => members.iter().map(|(key, it)| key.len() + bytes_of(it)).sum(),
        _ => 0,
    };
    VALUE_BYTES + inside
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_part_with_too_many_values_is_left_out_and_all_around_it_stays() {
        let rows = "{\"a\":0},".repeat(MAX_VALUES);
        let json =
            format!(r#"{{"update":{{"rawOutput":[{rows}0],"status":"completed"}},"id":[1]}}"#);
        let parsed = parse(&json).unwrap();
        assert!(parsed.is_cut);
        let rest = json!({"update": {"rawOutput": null, "status": "completed"}, "id": [1]});
        assert_eq!(parsed.value, rest);

        let text = json!({"text": format!("\\\"{rows}")});
        let parsed = parse(&text.to_string()).unwrap();
        assert_eq!((parsed.is_cut, parsed.value), (false, text));
    }
}
