//! An agent's standard input and output as lines of JSON-RPC.

use std::{io, sync::Arc, time::Duration};

use futures::{Sink, Stream};
use parking_lot::Mutex;
use serde_json::Value;
use taskloom_transports::internal::mend_surrogates;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::Transcript;

const LINE_LIMIT: u64 = 16 << 20;
/// After this many lines that carry no text, the reader rests for a moment. An agent that floods
/// thoughts then waits on its own pipe, at some thousand lines a second, and leaves the processor
/// to the others.
const BURST: u32 = 16;

pub fn sink(
    input: impl AsyncWrite + Unpin + Send + 'static,
) -> impl Sink<String, Error = io::Error> + Send + 'static {
    futures::sink::unfold(input, async |mut input, mut line: String| {
        line.push('\n');
        input.write_all(line.as_bytes()).await?;
        Ok(input)
    })
}

/// The requests and replies. It ends with the output, or at a line over the limit.
pub fn stream(
    output: impl AsyncRead + Unpin + Send + 'static,
    transcript: Arc<Mutex<Transcript>>,
) -> impl Stream<Item = io::Result<String>> + Send + 'static {
    let reader = (BufReader::new(output), transcript);
    futures::stream::unfold(reader, async |(mut output, transcript)| {
        let line = next_exchange(&mut output, &transcript).await?;
        Some((Ok(line), (output, transcript)))
    })
}

/// Reads up to the next request or reply. Updates on the way go into the transcript.
async fn next_exchange(
    output: &mut BufReader<impl AsyncRead + Unpin>,
    transcript: &Mutex<Transcript>,
) -> Option<String> {
    let mut idle_lines = 0;
    loop {
        let mut line = Vec::new();
        let length = output.take(LINE_LIMIT + 1).read_until(b'\n', &mut line).await.ok()?;
        if length == 0 {
            return None;
        }
        if length as u64 > LINE_LIMIT && !line.ends_with(b"\n") {
            transcript.lock().oversized_line = true;
            return None;
        }
        mend_surrogates(&mut line);
        let was_text = match classify(&line) {
            Line::Exchange(line) => return Some(line),
            Line::Update(params) => transcript.lock().update(&params, length),
            Line::Noise => false,
        };
        if was_text {
            continue;
        }
        idle_lines += 1;
        if idle_lines % BURST == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

#[derive(Debug, PartialEq)]
enum Line {
    /// A request or a reply.
    Exchange(String),
    Update(Value),
    /// A banner, or a notification that means nothing here.
    Noise,
}

fn classify(line: &[u8]) -> Line {
    let text = String::from_utf8_lossy(line);
    let text = text.trim().trim_start_matches('\u{feff}');
    let Ok(mut message @ Value::Object(_)) = serde_json::from_str(text) else { return Line::Noise };
    if message["jsonrpc"] != "2.0" {
        return Line::Noise;
    }
    if message["id"].is_string() || message["id"].is_number() {
        return Line::Exchange(text.to_owned());
    }
    if message["method"] == "session/update" {
        return Line::Update(message["params"].take());
    }
    Line::Noise
}

#[cfg(test)]
mod tests {
    use futures::StreamExt;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const REPLY: &str = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;

    fn read(output: Vec<u8>) -> (Vec<String>, bool) {
        let transcript = Arc::<Mutex<Transcript>>::default();
        let lines =
            stream(io::Cursor::new(output), transcript.clone()).map(Result::unwrap).collect();
        let lines = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()
            .unwrap()
            .block_on(lines);
        (lines, transcript.lock().oversized_line)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn no_noise_hides_or_changes_the_reply_after_it(
            noise: Vec<u8>,
            json in r#"\{"(id|method|jsonrpc|params)":(7|null|"2\.0"|\[\])\}|\[\]|7"#,
        ) {
            let output =
                [&noise[..], b"\n", json.as_bytes(), b"\n", REPLY.as_bytes(), b"\r\n"].concat();
            prop_assert_eq!(read(output), (vec![REPLY.to_owned()], false));
        }
    }

    #[test]
    fn a_line_over_the_limit_ends_the_stream() {
        let output = [&vec![b'x'; LINE_LIMIT as usize + 1][..], b"\n", REPLY.as_bytes()].concat();
        assert_eq!(read(output), (vec![], true));
    }
}
