//! Keeps the daemon's loops running. All that they have to do is in the store, so one that dies is
//! simply started again.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::decide::back_off;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Runs until it is dropped.
pub type Loop = AbortOnDropHandle<()>;

pub fn keep_running<F>(name: &'static str, start: impl Fn() -> F + Send + 'static) -> Loop
where
    F: Future<Output = ()> + Send,
{
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut deaths = 0;
        loop {
            let began = Instant::now();
            AssertUnwindSafe(start()).catch_unwind().await.ok();
            tracing::error!(name, "a loop has died, and is started again; please report this bug");
            deaths = if began.elapsed() > LONGEST_PAUSE { 0 } else { deaths + 1 };
            tokio::time::sleep(back_off(FIRST_PAUSE, deaths, LONGEST_PAUSE)).await;
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_loop_that_panics_is_started_again() {
        let (started, mut starts) = tokio::sync::mpsc::channel(1);
        let _running = keep_running("test", move || {
            let started = started.clone();
            async move {
                started.send(()).await.unwrap();
                panic!("a bug");
            }
        });
        assert_eq!([starts.recv().await, starts.recv().await], [Some(()); 2]);
    }
}
