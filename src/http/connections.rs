//! Accepts HTTP connections, few enough and briefly enough that they leave the daemon its file
//! descriptors.

use std::{collections::VecDeque, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

/// Beyond this, a new connection replaces the oldest, so that silent ones keep nobody out.
const MAX_CONNECTIONS: usize = 128;
const HEADER_TIME: Duration = Duration::from_secs(10);
/// A connection carries one request.
const CONNECTION_TIME: Duration = Duration::from_secs(60);

pub async fn accept(listener: TcpListener, routes: Router) {
    let mut open = VecDeque::<AbortOnDropHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
            oldest.await.ok();
        }
        open.push_back(AbortOnDropHandle::new(tokio::spawn(serve(stream, routes.clone()))));
    }
}

async fn serve(stream: TcpStream, routes: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).keep_alive(false);
    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    tokio::time::timeout(CONNECTION_TIME, connection).await.ok();
}
