//! The binary with one config: a lead and a reviewer, both played by the test.

use std::{
    path::PathBuf,
    process::{Output, Stdio},
    sync::{Arc, Mutex},
};

use taskloom::transports::{Account, Credential, Login, Transport, local::Local};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{BINARY, Person, Puppet, Turn, Value, json, soon};

pub struct Team {
    pub folder: tempfile::TempDir,
    pub config: Value,
    pub lead: Puppet,
    pub reviewer: Puppet,
    pub daemon: Option<Child>,
    /// The command that the binary runs under.
    pub wrapper: Vec<String>,
    /// More variables for the binary.
    pub env: Vec<(&'static str, String)>,
    /// What the daemon has logged.
    pub log: Arc<Mutex<String>>,
}

impl Team {
    /// On the embedded transport. Ana may do everything, and Bob all but approve.
    pub fn new() -> Self {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        std::fs::create_dir(folder.path().join("work")).unwrap();
        let [lead, reviewer] = ["lead", "reviewer"].map(|name| Puppet::new(folder.path(), name));
        let access = json!({"users": ["@ana:local", "@bob:local"], "approvers": ["@ana:local"]});
        let config = json!({
            "run_dir": "run",
            "access": access,
            "limits": {"stop_grace": "1s"},
            "agents": {},
        });
        let lead_settings = lead.settings.clone();
        let reviewer_settings = reviewer.settings.clone();
        let mut team = Self {
            folder,
            config,
            lead,
            reviewer,
            daemon: None,
            wrapper: Vec::new(),
            env: Vec::new(),
            log: Arc::default(),
        };
        team.add("lead", lead_settings);
        team.add("reviewer", reviewer_settings);
        team
    }

    pub fn add(&mut self, name: &str, mut settings: Value) {
        settings["workdir"] = "work".into();
        settings["rooms"] = json!(["#dev:local"]);
        self.config["agents"][name] = settings;
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn save(&self) {
        std::fs::write(self.path("taskloom.toml"), toml::to_string(&self.config).unwrap()).unwrap();
    }

    /// Replaces its data folder with one that has this fixture, whose work is not too old.
    pub fn take_store_of_format(&mut self, format: u32) {
        let (data, root) = (self.path("data"), env!("CARGO_MANIFEST_DIR"));
        std::fs::remove_dir_all(&data).ok();
        std::fs::create_dir(&data).unwrap();
        for file in ["taskloom.db", "chat.db"] {
            let fixture = format!("{root}/tests/fixtures/format-{format}/{file}");
            std::fs::copy(fixture, data.join(file)).unwrap();
        }
        self.config["limits"]["max_backlog_age"] = "3650d".into();
        self.save();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let words: Vec<_> = self
            .wrapper
            .iter()
            .map(String::as_str)
            .chain([BINARY])
            .chain(arguments.iter().copied())
            .collect();
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .envs(self.env.iter().cloned())
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    pub async fn cli(&self, arguments: &[&str]) -> Output {
        soon("a command", self.command(arguments).output()).await.unwrap()
    }

    pub async fn json(&self, arguments: &[&str]) -> Value {
        let output = self.cli(&[arguments, &["--json"]].concat()).await;
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    }

    /// Runs `init` with these flags, as a shell splits them. Returns what it printed.
    pub async fn init(&self, flags: &str) -> Result<String, String> {
        let flags = shell_words::split(flags).unwrap();
        let output = soon("init", self.command(&["init"]).args(flags).output()).await.unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(said) } else { Err(said) }
    }

    /// The config on the disk, as the daemon reads it.
    pub fn written(&self) -> Value {
        json!(taskloom::Config::load(self.path("taskloom.toml")).unwrap())
    }

    /// The codes of what `doctor` finds.
    pub async fn findings(&self) -> Vec<String> {
        let report = self.json(&["doctor"]).await;
        let checks = report["checks"].as_array().unwrap();
        checks.iter().filter_map(|it| it["code"].as_str()).map(String::from).collect()
    }

    /// Leaves the binary no coding agent to find.
    pub fn hide_coding_agents(&mut self) {
        std::fs::create_dir(self.path("bin")).unwrap();
        for program in ["git", "sh"] {
            let found = which::which(program).unwrap();
            std::os::unix::fs::symlink(found, self.path("bin").join(program)).unwrap();
        }
        let home = format!("HOME={}", std::env::home_dir().unwrap().display());
        let path = format!("PATH={}", self.path("bin").display());
        self.wrapper = ["env", "-i", "RUST_LOG=off", &home, &path].map(String::from).into();
        // `dev` must find the Synapse that the tests have installed.
        let cache = std::env::var("XDG_CACHE_HOME").map(|it| format!("XDG_CACHE_HOME={it}"));
        self.wrapper.extend(cache);
    }

    /// The entries of a task's or a thread's log, each as `kind: text`.
    pub async fn log_of(&self, id: &str) -> Vec<String> {
        let log = self.json(&["log", id]).await;
        let line = |it: &Value| {
            format!("{}: {}", it["kind"].as_str().unwrap(), it["text"].as_str().unwrap())
        };
        log["entries"].as_array().unwrap().iter().map(line).collect()
    }

    /// In dollars, by everybody.
    pub async fn spent(&self) -> f64 {
        let usage = self.json(&["usage"]).await;
        usage["usage"].as_array().unwrap().iter().filter_map(|it| it["cost"]["USD"].as_f64()).sum()
    }

    pub async fn blockers(&self) -> String {
        self.json(&["status"]).await["blockers"].to_string()
    }

    /// Starts the daemon, after `kill -9` of one that runs.
    pub async fn start(&mut self) {
        self.kill().await;
        self.save();
        let mut daemon =
            self.command(&["run"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(daemon.stderr.take().unwrap()).lines();
        let kept = self.log.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = log.next_line().await {
                println!("{line}");
                kept.lock().unwrap().push_str(&line);
            }
        });
        let ready =
            soon("ready", BufReader::new(daemon.stdout.as_mut().unwrap()).lines().next_line())
                .await;
        assert!(ready.unwrap().expect("the daemon exited").starts_with("ready"));
        self.daemon = Some(daemon);
    }

    pub async fn kill(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            daemon.kill().await.unwrap();
        }
    }

    /// A person on the embedded transport, who shares its file with the daemon.
    pub async fn person(&self, name: &str) -> Person {
        let login = Login::new(format!("@{name}:local"), Credential::None);
        let account: Arc<dyn Account> =
            Local::open(self.path("data")).unwrap().connect(&login).await.unwrap();
        let mut person = Person::join(account, "#dev:local").await;
        person.doorbell = Some(self.path("data/control"));
        person
    }

    /// A later request reaches each agent first, so nothing before it was waiting to.
    pub async fn assert_nobody_woke(&mut self, ana: &Person) {
        for (name, puppet) in [("lead", &mut self.lead), ("reviewer", &mut self.reviewer)] {
            ana.say(&format!("@{name} marker")).await;
            let turn = puppet.turn().await;
            assert!(turn.text.ends_with("marker"), "{name} was woken: {}", turn.text);
            turn.finish("seen");
        }
        assert!(!self.lead.was_woken() && !self.reviewer.was_woken());
    }
}

/// A team whose lead is in a turn, for a message of Ana's.
pub async fn at_work(
    change: impl FnOnce(&mut Value),
) -> (Team, Person, taskloom::transports::EventId, Turn) {
    let mut team = Team::new();
    change(&mut team.config);
    team.start().await;
    let ana = team.person("ana").await;
    let root = ana.say("@lead work").await;
    let turn = team.lead.turn().await;
    (team, ana, root, turn)
}
