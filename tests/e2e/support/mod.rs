//! The tests' vocabulary: a team, the people in its room, and agents whose side of ACP a test
//! plays.

mod person;
mod puppet;
mod relay;
mod screen;
mod team;

use std::{path::Path, time::Duration};

pub use serde_json::{Value, json};

pub use self::{
    person::{Person, Post},
    puppet::{OnLoad, Puppet, Turn},
    relay::Relay,
    screen::Screen,
    team::{Team, at_work},
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_taskloom");
/// Generous, since no test measures speed.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = std::time::Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "waited too long for {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .unwrap_or_else(|_| panic!("waited too long for {what}"))
}

/// Whether this machine can run `command`. If not, the test says that it was skipped, or fails
/// where all must run.
pub fn machine_has(command: &[&str]) -> bool {
    let works = std::process::Command::new(command[0])
        .args(&command[1..])
        .output()
        .is_ok_and(|it| it.status.success());
    assert!(
        works || std::env::var_os("TASKLOOM_TEST_ALL").is_none(),
        "`{}` must work here",
        command.join(" ")
    );
    if !works {
        let note = format!(
            "SKIPPED {}: `{}` does not work here\n",
            std::thread::current().name().unwrap_or("a test"),
            command.join(" ")
        );
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    }
    works
}

pub fn can_confine() -> bool {
    machine_has(&["bwrap", "--ro-bind", "/", "/", "--unshare-net", "curl", "--version"])
}

pub fn git(folder: &Path, arguments: &[&str]) -> String {
    let identity =
        ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgSign=false"];
    let output = std::process::Command::new("git")
        .args(identity)
        .args(arguments)
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn commit(folder: &Path, files: &[(&str, &str)]) {
    git(folder, &["init", "--quiet"]);
    for (name, text) in files {
        std::fs::write(folder.join(name), text).unwrap();
    }
    git(folder, &["add", "."]);
    git(folder, &["commit", "--quiet", "-m", "Change things"]);
}

pub fn read(file: impl AsRef<Path>) -> String {
    std::fs::read_to_string(file).unwrap()
}

pub fn write(path: &Path, text: impl ToString) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text.to_string()).unwrap();
}

/// `tls.key` and `tls.crt`, for 127.0.0.1. The certificate is its own authority.
pub fn make_certificate(folder: &Path) {
    let arguments = "req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt \
                     -subj /CN=127.0.0.1 -days 2 -addext subjectAltName=IP:127.0.0.1 \
                     -addext basicConstraints=critical,CA:FALSE";
    let mut openssl = std::process::Command::new("openssl");
    assert!(
        openssl.args(arguments.split(' ')).current_dir(folder).output().unwrap().status.success()
    );
}
