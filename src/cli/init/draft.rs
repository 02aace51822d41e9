//! A config on its way to the disk. Its edits keep the file's comments and layout.

use std::path::{Path, PathBuf};

use taskloom::{Config, Error, Result};
use taskloom_runtime::internal::disk;
use toml_edit::{Array, DocumentMut, Item, RawString, Table, TableLike, Value};

use crate::cli::invalid;

pub struct Draft {
    /// Absolute.
    file: PathBuf,
    document: DocumentMut,
    /// The document before any edit.
    original: String,
    /// By their paths from the config's folder.
    secrets: Vec<(String, String)>,
    /// What the person is told of the edits.
    notes: Vec<String>,
}

pub fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Array {
    items.into_iter().collect()
}

impl Draft {
    /// Empty, if the file is not there.
    pub fn open(file: &Path) -> Result<Self> {
        let file = std::path::absolute(file).map_err(|error| Error::io(file.display(), error))?;
        let mut document = DocumentMut::new();
        if file.exists() {
            let text = disk::read_text(&file).map_err(|error| Error::io(file.display(), error))?;
            document = text.parse().map_err(|error| Error::io(file.display(), error))?;
        }
        let original = document.to_string();
        Ok(Self { file, document, original, secrets: Vec::new(), notes: Vec::new() })
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The agents' names, in the file's order.
    pub fn agents(&self) -> Vec<String> {
        let agents = self.document.get("agents").and_then(Item::as_table_like);
        agents.iter().flat_map(|agents| agents.iter()).map(|(name, _)| name.to_owned()).collect()
    }

    /// Sets a key of the table at `path`, which is made if need be.
    pub fn set(&mut self, path: &[&str], key: &str, value: impl Into<Value>) -> Result<()> {
        let mut value = value.into();
        let table = self.table(path)?;
        let Some(item) = table.get_mut(key) else {
            table.insert(key, Item::Value(value));
            return Ok(());
        };
        if let Some(old) = item.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *item = Item::Value(value);
        Ok(())
    }

    /// Adds to a list those of `entries` that it lacks, and returns them.
    pub fn add(
        &mut self,
        path: &[&str],
        key: &str,
        entries: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<String>> {
        let table = self.table(path)?;
        if !table.contains_key(key) {
            table.insert(key, Item::Value(Array::new().into()));
        }
        let list = table.get_mut(key).and_then(Item::as_array_mut);
        let list = list.ok_or_else(|| unfit(key, "list"))?;
        let mut added = Vec::new();
        for entry in entries {
            let entry = entry.as_ref();
            if !list.iter().filter_map(Value::as_str).any(|known| known.trim() == entry) {
                push(list, entry);
                added.push(entry.to_owned());
            }
        }
        Ok(added)
    }

    /// Sets `key` in place of `old`, whose comments it takes over.
    pub fn replace(
        &mut self,
        path: &[&str],
        old: &str,
        key: &str,
        value: impl Into<Value>,
    ) -> Result<()> {
        let table = self.table(path)?;
        let above = table.key(old).map(|old| old.leaf_decor().clone());
        if let (Some(above), Some(item)) = (above, table.remove(old)) {
            table.insert(key, item);
            if let Some(mut key) = table.key_mut(key) {
                *key.leaf_decor_mut() = above;
            }
        }
        self.set(path, key, value)
    }

    pub fn remove(&mut self, path: &[&str], key: &str) -> Result<()> {
        self.table(path)?.remove(key);
        Ok(())
    }

    /// It is written with the config, to `path` from that one's folder.
    pub fn keep_secret(&mut self, path: String, secret: String) {
        self.secrets.push((path, secret));
    }

    /// The config as it stands, read as the daemon would read it.
    pub fn config(&self) -> Result<Config> {
        let copy = tempfile::TempPath::try_from_path(self.file.with_extension("new"))
            .map_err(|error| Error::io(self.file.display(), error))?;
        disk::write(&copy, self.document.to_string())?;
        Config::load(&copy)
    }

    /// False if there was nothing new to write.
    pub fn save(&self) -> Result<bool> {
        for (path, secret) in &self.secrets {
            super::secrets::save(&self.folder().join(path), secret)?;
        }
        let text = self.document.to_string();
        if text == self.original {
            return Ok(!self.secrets.is_empty());
        }
        // A link to the file stays one.
        disk::write(&self.file.canonicalize().unwrap_or(self.file.clone()), text)?;
        Ok(true)
    }

    fn table(&mut self, path: &[&str]) -> Result<&mut dyn TableLike> {
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        for key in path {
            if !table.contains_key(key) {
                let mut new = Table::new();
                new.set_implicit(true);
                table.insert(key, Item::Table(new));
            }
            let inner = table.get_mut(key).and_then(Item::as_table_like_mut);
            table = inner.ok_or_else(|| unfit(key, "table"))?;
        }
        Ok(table)
    }
}

/// In a list with a line for each entry, the new one gets its own, after the last one's comment.
fn push(list: &mut Array, entry: &str) {
    let text = |raw: Option<&RawString>| raw.and_then(RawString::as_str).unwrap_or("").to_owned();
    let mut end = text(Some(list.trailing()));
    let mut indent = String::new();
    if let Some(last) = list.iter_mut().last() {
        end.insert_str(0, &text(last.decor().suffix()));
        indent = text(last.decor().prefix()).rsplit('\n').next().unwrap_or("").to_owned();
        last.decor_mut().set_suffix("");
    }
    let Some((comments, last_line)) = end.rsplit_once('\n') else {
        list.set_trailing(end);
        return list.push(entry);
    };
    list.push_formatted(Value::from(entry).decorated(format!("{comments}\n{indent}"), ""));
    list.set_trailing(format!("\n{last_line}"));
}

fn unfit(key: &str, kind: &str) -> Error {
    let fix = "Write it as one, or name a new file with --config.";
    invalid(format!("`{key}` in the config is no {kind}."), fix)
}
