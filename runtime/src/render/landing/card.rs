//! The card that asks for a landing's approval. It is to be judged on a phone, so what needs care
//! comes first.

use super::{branch, gate_lines, some_paths, title};
use crate::{
    decide::{credentials::masked, landing::message_has_credential},
    model::{ChangedFile, Files, Judged, Landing, Merged},
    render::{
        clip, counted,
        markdown::{code, fenced, visible},
    },
};

const SHOWN_FILES: usize = 15;
const SHOWN_BODY_BYTES: usize = 500;

/// `is_cut_short` is about the diff that goes with it.
pub fn text(landing: &Landing, gates: &[Judged], is_cut_short: bool) -> String {
    let Merged { parent, commit, files } = &landing.round.clone().unwrap_or_default();
    let author = &landing.author.agent;
    let mut parts =
        vec![format!("🚀 **{author} asks to land on** {}: {}", branch(landing), title(landing))];
    parts.extend(warnings(landing, files));
    if !landing.body.trim().is_empty() {
        let body = clip(&visible(&masked(landing.body.trim())), SHOWN_BODY_BYTES);
        parts.push(fenced("", &body));
    }
    parts.push(file_list(files));
    if gates.is_empty() {
        parts.push("⚠️ **No agent has reviewed or checked it.**".to_owned());
    } else {
        parts.push(format!("**Verdicts**\n{}", gate_lines(gates).join("\n")));
    }
    if is_cut_short {
        let whole = code(&format!("git diff {parent} {commit}"));
        parts.push(format!("⚠️ **The diff above is only the start.** {whole} shows all of it."));
    } else {
        parts.push("The file above has the whole message and diff.".to_owned());
    }
    parts.join("\n\n")
}

/// To follow "asks to".
pub fn gist(landing: &Landing) -> String {
    format!("land {} on {}", landing.id, landing.target())
}

fn warnings(landing: &Landing, files: &Files) -> Vec<String> {
    let mut warnings = Vec::new();
    if files.protected_count > 0 {
        let paths = some_paths(&files.protected, files.protected_count);
        warnings.push(format!("⚠️ **It changes protected files:** {paths}"));
    }
    if !files.with_credentials.is_empty() {
        let paths = some_paths(&files.with_credentials, files.with_credentials.len());
        warnings
            .push(format!("⚠️ **It seems to add a credential,** which the diff masks: {paths}"));
    }
    if message_has_credential(landing) {
        warnings.push("⚠️ **Its message seems to hold a credential.**".to_owned());
    }
    let left_out = landing.left_out();
    if !left_out.is_empty() {
        let paths = some_paths(left_out, left_out.len());
        warnings.push(format!(
            "⚠️ **It leaves out earlier work that the branch has undone,** in {paths}"
        ));
    }
    if files.is_unsearched {
        warnings.push("⚠️ **It is too large to be searched for credentials.**".to_owned());
    }
    warnings
}

fn file_list(files: &Files) -> String {
    let Files { count, added, removed, .. } = files;
    let mut lines = vec![format!("**{}**, +{added} −{removed}", counted(*count, "file"))];
    lines.extend(files.listed.iter().take(SHOWN_FILES).map(file_line));
    if *count > SHOWN_FILES {
        lines.push(format!("- and {} more", count - SHOWN_FILES));
    }
    lines.join("\n")
}

fn file_line(file: &ChangedFile) -> String {
    let shown = |path: &str| code(&clip(&visible(path), 100));
    let from = file.from.as_ref().map(|from| format!("{} → ", shown(from))).unwrap_or_default();
    match file.lines {
        Some((added, removed)) => format!("- {from}{} +{added} −{removed}", shown(&file.path)),
        None => format!("- {from}{} (binary, so not in the diff)", shown(&file.path)),
    }
}
