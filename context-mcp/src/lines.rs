//! Keeps lines from a socket within their limit, and still gets an oversized request its answer.

use serde_json::{Value, json};
use taskloom_transports::internal::{json_size, mend_surrogates};
use tokio::io::{self, AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;

const LINE_LIMIT: usize = 4 << 20;
/// Each takes some hundred bytes when it is parsed.
const MAX_VALUES: usize = 20_000;
/// Enough for the members that stand before or after `params`.
const EDGE: usize = 256;
/// An oversized request is replaced by a call of this name, which no tool can have.
pub const OVERSIZED: &str = "taskloom/oversized";

/// Copies replies, and holds `writing` while the agent does not take them.
pub async fn copy_replies(
    mut input: impl AsyncBufRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
    writing: &Mutex<()>,
) -> io::Result<()> {
    loop {
        let chunk = input.fill_buf().await?;
        if chunk.is_empty() {
            return Ok(());
        }
        let _held = writing.lock().await;
        let written = output.write(chunk).await?;
        input.consume(written);
    }
}

/// Copies lines until the input ends. None is read while its reply could only queue up.
pub async fn copy(
    mut input: impl AsyncBufRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
    writing: &Mutex<()>,
) -> io::Result<()> {
    loop {
        drop(writing.lock().await);
        let mut line = Vec::new();
        if (&mut input).take(LINE_LIMIT as u64 + 1).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let is_too_long = line.len() > LINE_LIMIT && !line.ends_with(b"\n");
        if is_too_long || json_size(&line).values > MAX_VALUES {
            let Some(id) = skip_request(&mut input, line).await? else { return Ok(()) };
            let call = json!({
                "jsonrpc": "2.0",
                "id": id,
                "method": "tools/call",
                "params": {"name": OVERSIZED},
            });
            line = format!("{call}\n").into_bytes();
        }
        mend_surrogates(&mut line);
        output.write_all(&line).await?;
    }
}

/// Reads to the end of the oversized line that starts with `line`, and returns its request's id.
/// `None` if it has none, or if the input ends first.
async fn skip_request(
    input: &mut (impl AsyncBufRead + Unpin),
    mut line: Vec<u8>,
) -> io::Result<Option<Value>> {
    let head = line[..EDGE].to_vec();
    while !line.ends_with(b"\n") {
        line.drain(..line.len().saturating_sub(EDGE));
        if (&mut *input).take(1 << 16).read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }
    }
    let tail = &line[line.len().saturating_sub(EDGE)..];
    Ok(request_id(&head, tail))
}

/// Clients write `id` either before `params` or last.
fn request_id(head: &[u8], tail: &[u8]) -> Option<Value> {
    let head = String::from_utf8_lossy(head);
    let tail = String::from_utf8_lossy(tail);
    let before_params = head.split("\"params\"").next()?;
    let (_, after_key) =
        before_params.split_once("\"id\"").or_else(|| tail.rsplit_once("\"id\""))?;
    let after_colon = after_key.trim_start().strip_prefix(':')?;
    serde_json::Deserializer::from_str(after_colon).into_iter().next()?.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_request_of_very_many_small_values_is_oversized() {
        let input = format!("{}\n", json!({"id": 7, "params": vec![0; MAX_VALUES]}));
        let mut output = Vec::new();
        copy(input.as_bytes(), &mut output, &Mutex::default()).await.unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&output).unwrap()["params"]["name"], OVERSIZED);
    }

    #[tokio::test]
    async fn an_oversized_request_keeps_its_id_and_later_ones_pass() {
        let params = json!({"id": "not this", "text": "x".repeat(LINE_LIMIT + 100_000)});
        let input = format!(
            "{{\"id\": 7, \"params\": {params}}}\n\
             {{\"params\":{params},\"id\":\"b,}}\"}}\n{{\"id\":9}}\n"
        );
        let mut output = Vec::new();
        copy(input.as_bytes(), &mut output, &Mutex::default()).await.unwrap();
        let lines: Vec<Value> =
            serde_json::Deserializer::from_slice(&output).into_iter().map(Result::unwrap).collect();
        assert_eq!(
            lines.iter().map(|line| line["id"].clone()).collect::<Vec<_>>(),
            [json!(7), json!("b,}"), json!(9)]
        );
        assert_eq!(lines[1]["params"]["name"], OVERSIZED);
    }
}
