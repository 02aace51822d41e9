//! What taskloom's other crates share with this one. It is no part of the API, and changes in any
//! release.

use std::{
    fs::{DirBuilder, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

/// Declares a string id with a type of its own.
#[doc(hidden)]
#[macro_export]
macro_rules! string_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(id: String) -> Self {
                Self(id)
            }
        }

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self(id.to_owned())
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

/// Makes `folder` and its parents, and gives it mode 0700.
pub fn make_private_dir(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    std::fs::set_permissions(folder, Permissions::from_mode(0o700))
}

/// Writes a file of mode 0600, whole or not at all. A folder that is missing is made with mode
/// 0700.
pub fn write_private(path: &Path, data: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(data)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// Turns each `\uXXXX` in JSON that is half of a surrogate pair into U+FFFD, which a parser takes.
/// JavaScript leaves such halves where it cuts a string inside an emoji.
pub fn mend_surrogates(json: &mut [u8]) {
    let unit_at = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(rest) = json.get(at..)
        && let Some(skipped) = rest.iter().position(|byte| *byte == b'\\')
    {
        at += skipped;
        match unit_at(json, at) {
            Some(0xd800..=0xdbff) if matches!(unit_at(json, at + 6), Some(0xdc00..=0xdfff)) => {
                at += 12
            }
            Some(0xd800..=0xdfff) => json[at..at + 6].copy_from_slice(b"\\ufffd"),
            _ => at += 2,
        }
    }
}

/// How much some JSON holds, at most.
#[derive(Clone, Copy)]
pub struct JsonSize {
    /// At any depth, itself included.
    pub values: usize,
    /// Those directly inside it.
    pub members: usize,
}

/// Measures JSON without parsing it, which takes some hundred bytes for each value.
pub fn json_size(json: &[u8]) -> JsonSize {
    let mut size = JsonSize { values: 1, members: 1 };
    let mut depth = 0usize;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' => {
                depth += 1;
                size.values += 1;
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => {
                size.values += 1;
                size.members += usize::from(depth == 1);
            }
            _ => {}
        }
    }
    size
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_an_emoji_is_replaced_and_whole_ones_and_spelled_out_escapes_stay() {
        let mut json =
            br#""\ud83d \uD83E\uDD80 \\ud83d \udd80\ud83d\ud83e\udd80\\\ud83d""#.to_vec();
        mend_surrogates(&mut json);
        let text: String = serde_json::from_slice(&json).unwrap();
        assert_eq!(text, "\u{fffd} 🦀 \\ud83d \u{fffd}\u{fffd}🦀\\\u{fffd}");
    }
}
