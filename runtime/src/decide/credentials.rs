//! Finds credentials in text, by the forms that their issuers give them.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

use super::pattern;

static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY",
        r"github_pat_[A-Za-z0-9_]{40,}",
        r"glpat-[A-Za-z0-9_-]{20,}",
        r"(?i-u:aws_secret_access_key)[ =:'\x22]+[A-Za-z0-9/+]{40}",
        r"[a-z]://[A-Za-z0-9._-]+:[A-Za-z0-9%._~!*+-]{12,}@",
    ];
    let words = [
        r"gh[pousr]_[A-Za-z0-9]{36,}",
        r"(AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)",
        r"xox[abeprs]-[A-Za-z0-9-]{20,}",
        r"sk-(ant-|proj-|svcacct-)[A-Za-z0-9_-]{24,}",
        r"sk-[A-Za-z0-9]{32,}",
        r"[rs]k_live_[A-Za-z0-9]{20,}",
        r"AIza[A-Za-z0-9_-]{35}",
        r"(npm|hf)_[A-Za-z0-9]{34,}",
        r"pypi-AgE[A-Za-z0-9_-]{40,}",
        r"(syt|mct|mat)_[A-Za-z0-9_]{30,}",
        r"eyJ[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_-]{10,}\.[A-Za-z0-9_-]{20,}",
    ];
    // In a string's source, a word also starts after an escape such as `\n`.
    pattern(&format!(r"{}|(?<before>\\[nrt]|(?-u:\b))({})", forms.join("|"), words.join("|")))
});

/// What stands in for a match of [`CREDENTIAL`].
const MASK: &str = "${before}[a credential]";

/// A terminal's colours, which can stand inside a credential, also as JSON writes them. Other
/// sequences stay: one that has no end would hide all that follows it.
static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\x1b|\\u001b)\[[0-9;]*[mK]"));

/// As in a JSON string, where `\n` parts its lines.
static KEY_IN_A_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\\]+"));

/// A line of a private key, whatever stands before it. The last one can be short.
static KEY_DATA: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"[A-Za-z0-9+/=]{40,}|[A-Za-z0-9+/=]+(\\[rn]|\s)+[\s0-9→|:+-]*-----END")
});

/// The numbers of the lines that hold a credential in a well-known form, from 1.
pub fn credential_lines(text: &str) -> Vec<usize> {
    text.lines()
        .zip(1..)
        .filter(|(line, _)| CREDENTIAL.is_match(line))
        .map(|(_, number)| number)
        .collect()
}

/// The files to which a patch adds a line with such a credential.
pub fn files_with_credentials(patch: &str) -> Vec<String> {
    let mut files = Vec::new();
    let mut file = "";
    let mut is_in_header = false;
    for line in patch.lines() {
        is_in_header = line.starts_with("diff ") || (is_in_header && !line.starts_with("@@"));
        if is_in_header {
            file = line.strip_prefix("+++ ").unwrap_or(file).trim_end();
        } else if line.starts_with('+') && CREDENTIAL.is_match(line) {
            files.push(file);
        }
    }
    files.dedup();
    files.into_iter().map(str::to_owned).collect()
}

/// `text` without the credentials that it holds in a well-known form.
pub fn masked(text: &str) -> Cow<'_, str> {
    // The form of a private key covers its first line alone.
    let Some(key_start) = text.find("PRIVATE KEY-----") else {
        return CREDENTIAL.replace_all(text, MASK);
    };
    let before_key = CREDENTIAL.replace_all(&text[..key_start], MASK);
    format!("{before_key}[a private key]").into()
}

/// The same for the log, where what follows a private key stays, and a key may lack its start.
pub fn masked_in_place(text: &str) -> String {
    let mut text = COLOUR.replace_all(text, "");
    if text.contains("PRIVATE KEY") {
        text = KEY_DATA.replace_all(&text, "[part of a private key]").into_owned().into();
    }
    CREDENTIAL.replace_all(&text, MASK).into_owned()
}

/// The same for a patch, of which nothing else may be hidden: a reader approves all of it.
pub fn masked_patch(patch: &str) -> String {
    let is_key_data = |line: &str| {
        let data = line.get(1..).unwrap_or_default().trim();
        !data.is_empty() && data.chars().all(|it| it.is_ascii_alphanumeric() || "+/=".contains(it))
    };
    let mut shown = String::new();
    let mut is_in_key = false;
    for line in patch.split_inclusive('\n') {
        if is_in_key && is_key_data(line) {
            shown.extend(line.chars().next());
            shown += "[part of a private key]\n";
            continue;
        }
        if line.contains("PRIVATE KEY") || line.starts_with("diff ") {
            is_in_key = line.contains("-----BEGIN") && !line.contains("-----END");
        }
        let line = KEY_IN_A_LINE.replace_all(line, "[a private key]");
        shown.push_str(&CREDENTIAL.replace_all(&line, MASK));
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_found_by_line_and_talk_of_keys_is_not() {
        let github = format!("ghp_{}", "a1".repeat(18));
        let key = ["-----BEGIN RSA", "PRIVATE KEY-----"].join(" ");
        let text = format!(
            "set GITHUB_TOKEN=ghp_…\r\nTOKEN={github}\r\n\
             risk-assessment-for-the-next-release-cycle\r\n{key}"
        );
        assert_eq!(credential_lines(&text), [2, 4]);
        let masked = masked(&format!("{text}\nMIIEow")).into_owned();
        assert!(masked.contains("TOKEN=[a credential]"));
        assert!(!masked.contains("a1a1"));
        assert!(!masked.contains("MIIE"));
    }

    #[test]
    fn the_log_loses_a_private_key_in_any_form_and_nothing_that_follows_it() {
        let [begin, end] = ["BEGIN", "END"].map(|it| format!("-----{it} PRIVATE KEY-----"));
        let line = "MIIE".repeat(16);
        for key in [
            format!("{begin}\n{line}\nMIIE==\n{end}"),
            format!("\"{begin}\\n{line}\\nMIIE==\\n{end}\\n\""),
            format!("   7\t{line}\r\n   8\tMIIE==\r\n   9\t{end}"),
        ] {
            let shown = masked_in_place(&format!("{key}; rm -rf data"));
            assert!(!shown.contains("MIIE") && shown.ends_with("; rm -rf data"), "{shown}");
        }
    }

    #[test]
    fn the_log_loses_a_token_in_json_and_in_colour() {
        let rest = "a1".repeat(18);
        let json = format!(r#"{{"text":"token:\nghp_{rest}"}}"#);
        assert_eq!(masked_in_place(&json), r#"{"text":"token:\n[a credential]"}"#);
        let grepped = format!("T=\x1b[01;31m\x1b[Kghp_\x1b[m\x1b[K{rest}");
        assert_eq!(masked_in_place(&grepped), "T=[a credential]");
    }

    #[test]
    fn a_patch_loses_its_secrets_and_nothing_that_follows_them() {
        let key = ["-----BEGIN RSA", "PRIVATE KEY-----"].join(" ");
        let patch = format!("+{key}\n+MIIEow\n+rm -rf data\n+\"{key}\\nMIIEab\\n\"; steal()\n");
        let shown = masked_patch(&patch);
        assert!(!shown.contains("MIIE"), "{shown}");
        assert!(shown.contains("+rm -rf data\n") && shown.contains("; steal()\n"), "{shown}");
    }
}
