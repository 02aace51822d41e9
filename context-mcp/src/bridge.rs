//! The stdio end of a context socket. ACP has no MCP server type for Unix sockets, so the agent
//! starts this instead.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
};

/// The variable that names the socket.
pub const SOCKET_VARIABLE: &str = "TASKLOOM_SOCKET";
/// The variable that holds the spawn's token.
pub const TOKEN_VARIABLE: &str = "TASKLOOM_TOKEN";

/// Joins standard input and output to the socket that the environment names, until either side
/// closes.
pub fn bridge() -> io::Result<()> {
    let variable =
        |name| std::env::var(name).map_err(|error| io::Error::other(format!("{name}: {error}")));
    let mut socket = UnixStream::connect(variable(SOCKET_VARIABLE)?)?;
    socket.write_all(format!("{}\n", variable(TOKEN_VARIABLE)?).as_bytes())?;
    let mut requests = socket.try_clone()?;
    std::thread::spawn(move || {
        let copied = relay(&mut io::stdin().lock(), &mut requests);
        requests.shutdown(Shutdown::Write).and(copied)
    });
    relay(&mut socket, &mut io::stdout().lock())
}

/// `io::copy` would use `splice`, which holds a pipe's lock while it waits on the socket, and so
/// stalls the reader.
fn relay(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = [0; 16 * 1024];
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..count])?;
        to.flush()?;
    }
}
