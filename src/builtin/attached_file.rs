//! The files that people attached, read from a prompt's links.

use std::path::PathBuf;

use serde_json::Value;

/// The file that the daemon puts a prompt in when that is too long to send.
const LONG_PROMPT: &str = "prompt.md";

/// A file that came with a message of a [`Turn`](crate::Turn). Its name and content are untrusted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AttachedFile {
    /// The sender's name for it, made safe to be a file's name.
    pub name: String,
    /// Its media type. That of a PNG, JPEG, GIF or WebP image of up to 3 MiB is read from its
    /// bytes; any other is the sender's word.
    pub mime: String,
    /// The daemon's copy, to read.
    pub path: PathBuf,
}

impl AttachedFile {
    fn linked_by(block: &Value) -> Option<Self> {
        if block["type"] != "resource_link" {
            return None;
        }
        let uri = url::Url::parse(block["uri"].as_str()?).ok()?;
        Some(Self {
            name: block["name"].as_str()?.to_owned(),
            mime: block["mimeType"].as_str().unwrap_or_default().to_owned(),
            path: uri.to_file_path().ok()?,
        })
    }

    /// A long prompt's text only points at its file. A person's file can have the same name, but
    /// its path is made from the id of their message, so that message can't end with it.
    fn is_the_prompt(&self, text: &str) -> bool {
        self.name == LONG_PROMPT && text.ends_with(self.path.to_string_lossy().as_ref())
    }
}

pub(super) fn in_prompt(blocks: &[Value]) -> Vec<AttachedFile> {
    let text = blocks.first().and_then(|block| block["text"].as_str()).unwrap_or_default();
    let files = blocks.iter().filter_map(AttachedFile::linked_by);
    files.filter(|file| !file.is_the_prompt(text)).collect()
}
