//! The gateway's end inside the sandbox. It starts the agent, listens on the loopback there, and
//! ends with the agent. It decides nothing, and holds no secret.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Write},
    net::{Ipv4Addr, Ipv6Addr},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream, UnixStream},
    process::Command,
};

use crate::agent::NOT_FOUND;

/// Runs `SOCKET PORTS PROGRAM ARGUMENTS…`, and exits with the program's status.
pub fn relay(arguments: &[OsString]) -> ! {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let status = runtime.and_then(|runtime| runtime.block_on(run(arguments)));
    std::process::exit(status.unwrap_or_else(|error| {
        writeln!(io::stderr(), "taskloom can't start the program in its sandbox: {error}").ok();
        NOT_FOUND
    }))
}

async fn run(arguments: &[OsString]) -> io::Result<i32> {
    let [socket, ports, program, arguments @ ..] = arguments else {
        return Err(io::Error::other("no program is named"));
    };
    for port in ports.to_string_lossy().split(',') {
        let port = port.parse().map_err(io::Error::other)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        tokio::spawn(listen(listener, port, socket.into()));
        // Not every machine has IPv6.
        if let Ok(listener) = TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
            tokio::spawn(listen(listener, port, socket.into()));
        }
    }
    let mut agent = Command::new(program).args(arguments).spawn()?;
    // The daemon must see it when the agent closes these.
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    let status = agent.wait().await?;
    Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

async fn listen(listener: TcpListener, port: u16, socket: PathBuf) {
    loop {
        let Ok((inside, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let socket = socket.clone();
        tokio::spawn(async move { pass(inside, port, &socket).await });
    }
}

async fn pass(mut inside: TcpStream, port: u16, socket: &Path) -> io::Result<()> {
    inside.set_nodelay(true)?;
    let mut daemon = UnixStream::connect(socket).await?;
    daemon.write_u16(port).await?;
    super::join(&mut inside, &mut daemon).await
}
