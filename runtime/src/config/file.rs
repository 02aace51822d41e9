//! Reads a config file, and says where it is wrong.

use std::{io, path::Path};

use super::Config;
use crate::{Code, Error, Result, disk::read_text};

impl Config {
    /// Reads and checks a config file. Its paths are relative to it.
    pub fn load(file: impl AsRef<Path>) -> Result<Self> {
        let file = file.as_ref();
        let unreadable = |error: io::Error| {
            let fix = match error.kind() {
                io::ErrorKind::NotFound => {
                    "Write one with `taskloom init`, or name yours with --config FILE."
                }
                _ => "Correct the file, or name another with --config FILE.",
            };
            Error::new(Code::InvalidConfig, format!("{}: {error}", file.display()), fix)
        };
        let mut config = Self::parse(&read_text(file).map_err(unreadable)?, file)?;
        let file = std::path::absolute(file).map_err(unreadable)?;
        let folder = file.parent().unwrap_or(&file).canonicalize().map_err(unreadable)?;
        config.file = Some(file);
        config.resolved(&folder)
    }

    fn parse(text: &str, file: &Path) -> Result<Self> {
        let located = |key: String, error: &toml::de::Error| {
            let before = error.span().map_or(&[][..], |span| &text.as_bytes()[..span.start]);
            let number = before.split(|byte| *byte == b'\n').count();
            let line = text.lines().nth(number - 1).unwrap_or_default();
            let (message, fix) = explain(error.message(), line);
            let message = format!("{}, line {number}: {key}{message}", file.display());
            Error::new(Code::InvalidConfig, message, fix)
        };
        let document =
            toml::Deserializer::parse(text).map_err(|error| located(String::new(), &error))?;
        serde_path_to_error::deserialize(document)
            .map_err(|error| located(format!("{}: ", error.path()), error.inner()))
    }
}

/// A parser's message and a fix. The line itself is never shown: it may hold a secret.
fn explain(message: &str, line: &str) -> (String, String) {
    if message.starts_with("unknown field") || message.starts_with("unknown variant") {
        let mut names = message.split('`').skip(1).step_by(2);
        let unknown = names.next().unwrap_or_default();
        let likeness =
            |name: &&str| (strsim::jaro_winkler(&unknown.to_lowercase(), name) * 1000.0) as u32;
        let what = if message.starts_with("unknown field") { "key" } else { "value" };
        if let Some(nearest) = names.max_by_key(likeness) {
            return (
                format!("unknown {what} `{unknown}`"),
                format!("The nearest known {what} is `{nearest}`."),
            );
        }
    }
    if line.starts_with("```") {
        return (
            "the line is a Markdown code fence".into(),
            "Remove the lines with ``` that were pasted along.".into(),
        );
    }
    if line.contains(['“', '”', '‘', '’']) {
        return (
            format!("{message}; the line has curly quotes"),
            "Use straight quotes: \".".into(),
        );
    }
    if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        return (
            format!("{message}; the line has a no-break or invisible space"),
            "Type the line again.".into(),
        );
    }
    (message.to_owned(), "Correct that line; docs/config.md lists every key.".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = r#"[agents.lead]
user = "@lead:local"
command = ["my agent", "--acp"]
workdir = "repo"
"#;

    fn load(bytes: &[u8], folder: &Path) -> Result<Config> {
        std::fs::write(folder.join("taskloom.toml"), bytes).unwrap();
        Config::load(folder.join("taskloom.toml"))
    }

    #[test]
    fn a_file_as_people_save_it_is_the_same_config() {
        let folder = tempfile::tempdir().unwrap();
        let clean = load(CLEAN.as_bytes(), folder.path()).unwrap();
        let utf16: Vec<u8> =
            format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let typed = [
            format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
            CLEAN.replace("\"@lead:local\"", "\" @lead:local \""),
            CLEAN.replace("[\"my agent\", \"--acp\"]", "\"'my agent' --acp\""),
            CLEAN.replace("\"repo\"", "\"./repo/\""),
        ];
        for bytes in typed.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(load(&bytes, folder.path()).unwrap(), clean);
        }
        let home = load(CLEAN.replace("repo", "~/repo").as_bytes(), folder.path()).unwrap();
        assert_eq!(home.agents["lead"].workdir, std::env::home_dir().unwrap().join("repo"));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let folder = tempfile::tempdir().unwrap();
        for (line, named) in [
            ("permision = \"ask\"", vec!["line 5", "`permision`", "`permissions`"]),
            ("permissions = \"Allow\"", vec!["line 5", "`allow`"]),
            ("model = “big”", vec!["line 5", "curly quotes"]),
            ("setup = \"npm ci && make\"", vec!["agents.lead.setup", "needs a shell"]),
            ("[limits]\nstop_grace = 5", vec!["line 6", "limits.stop_grace", "\"90s\""]),
            ("run = [\"cat\"]", vec!["exactly one of"]),
            ("accepts_from = [\"nobody\"]", vec!["accepts_from", "nobody"]),
            ("allow = [\"exec:ls\"]", vec!["exec:ls"]),
        ] {
            let error =
                load(format!("{CLEAN}{line}\n").as_bytes(), folder.path()).unwrap_err().to_string();
            assert!(named.iter().all(|part| error.contains(part)), "{line}: {error}");
        }
    }
}
