//! Reads the tokens and the cost that an agent reports.

use serde_json::Value;

use crate::{
    config::Preset,
    model::{Cost, Tokens},
    render::one_line,
};

/// The `cost` of a `usage_update`.
pub fn total(cost: &Value) -> Option<Cost> {
    let amount = cost["amount"].as_f64().filter(|amount| (0.0..1e12).contains(amount))?;
    Some((amount, one_line(cost["currency"].as_str()?, 8).to_uppercase()))
}

/// The `usage` in the reply to a prompt. Agents differ in whether their input holds the cached
/// tokens, and their output the thoughts, and only the total shows which.
pub fn tokens(usage: &Value, preset: Option<Preset>) -> Option<Tokens> {
    let count = |name: &str| usage[name].as_u64().unwrap_or(0).min(1 << 50);
    let input = count("inputTokens") + count("cachedWriteTokens");
    let output = count("outputTokens");
    let cached = count("cachedReadTokens");
    let thoughts = count("thoughtTokens");
    let total = match count("totalTokens") {
        0 => input + output + cached,
        total => total.max(input + output),
    };
    if total == 0 {
        return None;
    }
    let thoughts_in_total = if total >= input + output + cached + thoughts { thoughts } else { 0 };
    let all_input = total - output - thoughts_in_total;
    // Gemini's thoughts are in neither its output nor its total.
    let thoughts_apart = if preset == Some(Preset::Gemini) { thoughts } else { thoughts_in_total };
    let input = all_input.checked_sub(cached).unwrap_or(all_input);
    Some(Tokens { input, output: output + thoughts_apart, cached })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_agents_way_to_count_gives_the_same_tokens() {
        for (preset, [input, output, written, thoughts, total]) in [
            (Preset::Claude, [90, 30, 10, 0, 530]),
            (Preset::Codex, [100, 30, 0, 20, 530]),
            (Preset::Gemini, [500, 10, 0, 20, 510]),
            (Preset::Opencode, [90, 10, 10, 20, 530]),
        ] {
            let usage = json!({
                "inputTokens": input,
                "outputTokens": output,
                "cachedReadTokens": 400,
                "cachedWriteTokens": written,
                "thoughtTokens": thoughts,
                "totalTokens": total,
            });
            let expected = Tokens { input: 100, output: 30, cached: 400 };
            assert_eq!(tokens(&usage, Some(preset)), Some(expected), "{preset}");
        }
        assert_eq!(tokens(&json!({"totalTokens": 7}), None).map(Tokens::total), Some(7));
        assert_eq!(tokens(&json!({"totalTokens": -1}), None), None);
    }
}
