//! Finds credentials in text, by the forms that their issuers give them.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

use super::pattern;

static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY",
        r"(?-u:\b)gh[pousr]_[A-Za-z0-9]{36,}",
        r"github_pat_[A-Za-z0-9_]{40,}",
        r"glpat-[A-Za-z0-9_-]{20,}",
        r"(?-u:\b)(AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)",
        r"(?-u:\b)xox[abeprs]-[A-Za-z0-9-]{20,}",
        r"(?-u:\b)sk-(ant-|proj-|svcacct-)[A-Za-z0-9_-]{24,}",
        r"(?-u:\b)sk-[A-Za-z0-9]{32,}",
        r"(?-u:\b)[rs]k_live_[A-Za-z0-9]{20,}",
        r"(?-u:\b)AIza[A-Za-z0-9_-]{35}",
        r"(?-u:\b)(npm|hf)_[A-Za-z0-9]{34,}",
        r"(?-u:\b)pypi-AgE[A-Za-z0-9_-]{40,}",
        r"(?-u:\b)(syt|mct|mat)_[A-Za-z0-9_]{30,}",
        r"(?-u:\b)eyJ[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_-]{10,}\.[A-Za-z0-9_-]{20,}",
        r"(?i-u:aws_secret_access_key)[ =:'\x22]+[A-Za-z0-9/+]{40}",
        r"[a-z]://[A-Za-z0-9._-]+:[A-Za-z0-9%._~!*+-]{12,}@",
    ];
    pattern(&forms.join("|"))
});

/// The numbers of the lines that hold a credential in a well-known form, from 1.
pub fn credential_lines(text: &str) -> Vec<usize> {
    text.lines()
        .zip(1..)
        .filter(|(line, _)| CREDENTIAL.is_match(line))
        .map(|(_, number)| number)
        .collect()
}

/// `text` without the credentials that it holds in a well-known form.
pub fn masked(text: &str) -> Cow<'_, str> {
    // The form of a private key covers its first line alone.
    let Some(key_start) = text.find("PRIVATE KEY-----") else {
        return CREDENTIAL.replace_all(text, "[a credential]");
    };
    let before_key = CREDENTIAL.replace_all(&text[..key_start], "[a credential]");
    format!("{before_key}[a private key]").into()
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
}
