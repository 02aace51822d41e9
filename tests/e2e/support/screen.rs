//! What a command prints while it runs.

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader, Lines};

use super::soon;

pub struct Screen<R>(Lines<BufReader<R>>);

impl<R: AsyncRead + Unpin> Screen<R> {
    pub fn of(output: R) -> Self {
        Self(BufReader::new(output).lines())
    }

    /// Reads on, up to a line with `text`.
    pub async fn shows(&mut self, text: &str) {
        loop {
            let line = soon(text, self.0.next_line()).await.unwrap();
            let line = line.unwrap_or_else(|| panic!("it has ended without {text}"));
            println!("{line}");
            if line.contains(text) {
                return;
            }
        }
    }
}
