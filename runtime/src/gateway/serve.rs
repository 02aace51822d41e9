//! One connection from inside, from its first bytes to its end.

use std::{convert::Infallible, sync::Arc, time::Duration};

use hyper::{
    Request, Response, StatusCode, body::Incoming, server::conn::http1, service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    net::UnixStream,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::io::{InspectReader, InspectWriter};

use super::{
    MAX_CONNECTIONS, Rules,
    doors::Door,
    forward::{Body, MAX_HEAD_BYTES, own_reply},
    join,
    proxy::{self, Tunnel},
    way_out::{Stream, to_forwarded_port},
};

/// For a request's head to arrive, also after the reply before it.
const HEAD_TIME: Duration = Duration::from_secs(60);
const REFUSAL_TIME: Duration = Duration::from_secs(2);

/// When a connection last moved a byte.
#[derive(Clone)]
pub(super) struct Activity {
    last: Arc<Mutex<Instant>>,
    idle_time: Duration,
}

impl Activity {
    fn note(&self) {
        *self.last.lock() = Instant::now();
    }

    fn watch(&self, stream: UnixStream) -> impl Stream {
        let noting = || {
            let activity = self.clone();
            move |_: &[u8]| activity.note()
        };
        InspectReader::new(InspectWriter::new(stream, noting()), noting())
    }

    async fn until_idle(&self) {
        let idle_at = || *self.last.lock() + self.idle_time;
        while Instant::now() < idle_at() {
            sleep_until(idle_at()).await;
        }
    }

    /// The connection does not count as idle while it waits for this.
    pub async fn during<T>(&self, waiting: impl Future<Output = T>) -> T {
        let noting = async {
            loop {
                self.note();
                sleep(self.idle_time / 4).await;
            }
        };
        tokio::select! {
            value = waiting => value,
            never = noting => never,
        }
    }
}

pub(super) async fn connection(stream: UnixStream, rules: Arc<Rules>) {
    let last = Arc::new(Mutex::new(Instant::now()));
    let activity = Activity { last, idle_time: rules.idle_time };
    tokio::select! {
        () = through_its_door(activity.watch(stream), &rules, &activity) => {}
        () = activity.until_idle() => tracing::debug!("an idle connection is closed"),
    }
}

async fn through_its_door(mut inside: impl Stream, rules: &Rules, activity: &Activity) {
    let Ok(Ok(port)) = timeout(HEAD_TIME, inside.read_u16()).await else { return };
    match rules.doors.at(port) {
        Some(Door::Proxy) => {
            let tunnel = Mutex::new(None);
            http(inside, |request| proxy::answer(request, rules, activity, &tunnel)).await;
            if let Some(Tunnel { inside, mut outside }) = tunnel.into_inner()
                && let Ok(inside) = inside.await
            {
                join(&mut TokioIo::new(inside), &mut outside).await.ok();
            }
        }
        Some(Door::Service(service)) => {
            http(inside, |request| service.answer(request, &rules.way_out)).await;
        }
        Some(Door::Forwarded) => match to_forwarded_port(port).await {
            Ok(mut outside) => _ = join(&mut inside, &mut outside).await,
            Err(error) => tracing::info!(%error, port, "a forwarded port does not answer"),
        },
        None => {}
    }
}

/// Says why, where the door speaks HTTP.
pub(super) async fn one_too_many(mut inside: UnixStream, rules: Arc<Rules>) {
    let text = format!("{} has {MAX_CONNECTIONS} connections open. Close some.", rules.agent);
    let refusing = async {
        let Ok(port) = inside.read_u16().await else { return };
        if let Some(Door::Proxy | Door::Service(_)) = rules.doors.at(port) {
            http(inside, |_| async { own_reply(StatusCode::SERVICE_UNAVAILABLE, &text) }).await;
        }
    };
    timeout(REFUSAL_TIME, refusing).await.ok();
}

/// Returns when the connection has ended, or has become a tunnel.
async fn http<F>(inside: impl Stream, answer: impl Fn(Request<Incoming>) -> F)
where
    F: Future<Output = Response<Body>>,
{
    let service = service_fn(|request| {
        let answering = answer(request);
        async { Ok::<_, Infallible>(answering.await) }
    });
    let serving = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIME)
        .max_buf_size(MAX_HEAD_BYTES)
        .max_header_size(MAX_HEAD_BYTES)
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(inside), service);
    if let Err(error) = serving.with_upgrades().await {
        tracing::debug!(%error, "a connection from inside has failed");
    }
}
