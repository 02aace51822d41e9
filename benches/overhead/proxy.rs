//! What a confined agent's proxy passes, against two relays that look at nothing.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::Path,
    time::Instant,
};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{io::copy_bidirectional_with_sizes, net};

use crate::{Report, Result, agent, local::Team, scratch};

const SAMPLES: usize = 7;
const BUFFER: usize = 64 << 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Load {
    connections: usize,
    /// On each connection.
    requests: usize,
    /// In each reply.
    bytes: u64,
    /// Whether the proxy is asked for a tunnel, as for HTTPS.
    is_tunnelled: bool,
}

pub async fn run(report: &mut Report) -> Result {
    let folder = scratch()?;
    let server = start_server()?;
    let relay = start_relays(&folder.path().join("relay"), server)?;
    std::fs::create_dir(folder.path().join("work"))?;
    let confined = json!({
        "command": agent::command(0)?,
        "workdir": folder.path().join("work"),
        "confine": {"hosts": [server]},
    });
    let mut team = Team::start(folder.path(), json!({"agents": {"lead": confined}})).await?;
    let root = team.ana.open(&team.room, "lead").await?;

    let large = Load { connections: 1, requests: 1, bytes: 1_000_000_000, is_tunnelled: true };
    let small = Load { requests: 1_000, bytes: 1_000, ..large };
    let apart = Load { connections: 1_000, requests: 1, ..small };
    let plain = |load| Load { is_tunnelled: false, ..load };
    for (name, unit, load) in [
        ("1 GB through `confine`'s proxy, in a tunnel", "MB/s", large),
        ("the same as plain HTTP", "MB/s", plain(large)),
        ("1,000 small requests through it, in one tunnel", "requests/s", small),
        ("the same as plain HTTP, on one connection", "requests/s", plain(small)),
        ("the same as plain HTTP, each on a connection", "requests/s", plain(apart)),
    ] {
        let order = format!("@lead fetch={}", hex::encode(json!([server, load]).to_string()));
        let mut rates = Vec::new();
        let mut floor = Vec::new();
        for _ in 0..SAMPLES {
            let (_, answer) = team.ana.ask(&team.room, Some(&root), &order).await?;
            rates.push(1_000.0 / answer.text.parse::<f64>()?);
            let fetching = tokio::task::spawn_blocking(move || fetch(relay, server, plain(load)));
            floor.push(1_000.0 / fetching.await??);
        }
        report.compare_rates(name, unit, &rates, &floor, 0.8);
    }
    team.handle.shutdown().await;
    Ok(())
}

/// The confined agent's part. Returns seconds.
pub fn fetch_as_ordered(order: &str) -> Result<f64> {
    let (server, load) = serde_json::from_slice(&hex::decode(order)?)?;
    let proxy = std::env::var("HTTP_PROXY")?;
    fetch(proxy.trim_start_matches("http://").trim_end_matches('/').parse()?, server, load)
}

fn fetch(next_hop: SocketAddr, server: SocketAddr, load: Load) -> Result<f64> {
    let request = format!("GET http://{server}/{} HTTP/1.1\r\nHost: {server}\r\n\r\n", load.bytes);
    let start = Instant::now();
    for _ in 0..load.connections {
        let mut stream = BufReader::with_capacity(BUFFER, TcpStream::connect(next_hop)?);
        stream.get_ref().set_nodelay(true)?;
        if load.is_tunnelled {
            stream.get_mut().write_all(format!("CONNECT {server} HTTP/1.1\r\n\r\n").as_bytes())?;
            read_head(&mut stream)?;
        }
        for _ in 0..load.requests {
            stream.get_mut().write_all(request.as_bytes())?;
            let status = read_head(&mut stream)?;
            if !status.contains(" 200 ") {
                return Err(status.into());
            }
            let mut left = load.bytes as usize;
            while left > 0 {
                let count = stream.fill_buf()?.len();
                left = left.checked_sub(count).filter(|_| count > 0).ok_or("a wrong length")?;
                stream.consume(count);
            }
        }
    }
    Ok(start.elapsed().as_secs_f64())
}

/// Returns its first line.
fn read_head(stream: &mut impl BufRead) -> Result<String> {
    let mut lines = stream.lines();
    let first = lines.next().ok_or("the connection has ended")??;
    while !lines.next().ok_or("the connection has ended")??.is_empty() {}
    Ok(first)
}

/// It answers `GET /N` with so many bytes, on one connection at a time.
fn start_server() -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let serve = |stream: TcpStream| -> Result {
        stream.set_nodelay(true)?;
        let mut requests = BufReader::new(&stream);
        loop {
            let line = read_head(&mut requests)?;
            let path = line.split(' ').nth(1).unwrap_or_default();
            let bytes = path.rsplit('/').next().unwrap_or_default().parse()?;
            let mut reply = io::BufWriter::with_capacity(BUFFER, &stream);
            write!(reply, "HTTP/1.1 200 OK\r\nContent-Length: {bytes}\r\n\r\n")?;
            io::copy(&mut io::repeat(0).take(bytes), &mut reply)?;
            reply.flush()?;
        }
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|it| _ = serve(it)));
    Ok(address)
}

/// From a port to a Unix socket, and from there to `server`, each in a thread of its own.
fn start_relays(socket: &Path, server: SocketAddr) -> Result<SocketAddr> {
    let port = TcpListener::bind("127.0.0.1:0")?;
    let address = port.local_addr()?;
    let unix = std::os::unix::net::UnixListener::bind(socket)?;
    port.set_nonblocking(true)?;
    unix.set_nonblocking(true)?;
    let socket = socket.to_owned();
    in_a_thread(async move {
        let port = net::TcpListener::from_std(port)?;
        loop {
            let (mut near, _) = port.accept().await?;
            near.set_nodelay(true)?;
            let mut far = net::UnixStream::connect(&socket).await?;
            tokio::spawn(async move {
                copy_bidirectional_with_sizes(&mut near, &mut far, BUFFER, BUFFER).await
            });
        }
    })?;
    in_a_thread(async move {
        let unix = net::UnixListener::from_std(unix)?;
        loop {
            let (mut near, _) = unix.accept().await?;
            let mut far = net::TcpStream::connect(server).await?;
            far.set_nodelay(true)?;
            tokio::spawn(async move {
                copy_bidirectional_with_sizes(&mut near, &mut far, BUFFER, BUFFER).await
            });
        }
    })?;
    Ok(address)
}

fn in_a_thread(job: impl Future<Output = Result> + Send + 'static) -> Result {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || runtime.block_on(job));
    Ok(())
}
