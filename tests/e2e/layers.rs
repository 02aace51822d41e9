//! Keeps the runtime in the shape that `ARCHITECTURE.md` shows.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use syn::{Item, UseTree};

const IO: [&str; 7] = ["tokio", "async ", "std::fs", "::now(", "hub::", "actor::", "agent::"];
const SQL: &str = "rusqlite";
const ACP: &str = "agent_client_protocol";

/// A file of the runtime, by its module's path, as in `apply::tasks::end`.
struct Module {
    path: String,
    source: String,
}

impl Module {
    fn is_in(&self, parent: &str) -> bool {
        is_within(&self.path, parent)
    }

    fn must_lack(&self, words: &[&str]) {
        let code = self.source.lines().filter(|line| !line.trim_start().starts_with("//"));
        for line in code {
            for word in words {
                assert!(!line.contains(word), "{} has `{word}`: {line}", self.path);
            }
        }
    }

    /// The paths that it imports, without `crate::`.
    fn imports(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for item in syn::parse_file(&self.source).unwrap().items {
            if let Item::Use(item) = item {
                flatten(&item.tree, "", &mut paths);
            }
        }
        paths.iter().filter_map(|path| path.strip_prefix("crate::")).map(str::to_owned).collect()
    }
}

fn is_within(path: &str, parent: &str) -> bool {
    format!("{path}::").starts_with(&format!("{parent}::"))
}

fn flatten(tree: &UseTree, prefix: &str, paths: &mut Vec<String>) {
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &format!("{prefix}{}::", path.ident), paths),
        UseTree::Group(group) => group.items.iter().for_each(|it| flatten(it, prefix, paths)),
        UseTree::Name(name) => paths.push(format!("{prefix}{}", name.ident)),
        UseTree::Rename(rename) => paths.push(format!("{prefix}{}", rename.ident)),
        UseTree::Glob(_) => paths.push(format!("{prefix}*")),
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// All but the test kit and its stories.
fn modules() -> Vec<Module> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("runtime/src");
    let mut modules = Vec::new();
    for file in files(&root) {
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(name) = name.strip_suffix(".rs") else { continue };
        let path = name.trim_end_matches("/mod").replace('/', "::");
        modules.push(Module { path, source: std::fs::read_to_string(&file).unwrap() });
    }
    modules.retain(|module| !module.is_in("apply::testkit") && !module.is_in("apply::tests"));
    modules
}

/// The files of `apply` that hold rules.
fn features() -> Vec<Module> {
    let mut modules = modules();
    modules.retain(|it| it.is_in("apply") && it.path != "apply" && !it.is_in("apply::tx"));
    assert!(modules.len() > 20, "`apply` was not found");
    modules
}

#[test]
fn the_runtimes_layers_keep_to_themselves() {
    for module in modules() {
        let is_pure = module.is_in("decide") || module.is_in("render");
        if is_pure {
            module.must_lack(&["store::", "apply::"]);
        }
        if is_pure || module.is_in("apply") {
            module.must_lack(&IO);
        }
        if module.is_in("apply::tx") {
            module.must_lack(&["apply::", "super::super"]);
        }
        if !module.is_in("store") {
            module.must_lack(&[SQL]);
        }
        if !module.is_in("agent::acp") {
            module.must_lack(&[ACP]);
        }
    }
}

#[test]
fn features_write_records_through_the_tx_and_make_no_errors_of_their_own() {
    for module in features() {
        module.must_lack(&["db.put(", "db.remove(", "db.delete", "Error::new(", "Draft::notice("]);
    }
}

#[test]
fn the_imports_of_features_form_no_cycle() {
    let features = features();
    let mut needs = BTreeMap::new();
    for module in &features {
        // Those would hide an import.
        module.must_lack(&["super::", "self::"]);
        let mut needed = BTreeSet::new();
        for import in module.imports() {
            let owners = features.iter().filter(|it| is_within(&import, &it.path));
            needed.extend(owners.map(|it| &it.path).max_by_key(|path| path.len()));
        }
        // A folder can use its files without an import.
        needed.extend(features.iter().filter(|it| it.is_in(&module.path)).map(|it| &it.path));
        needed.remove(&module.path);
        needs.insert(&module.path, needed);
    }
    while let Some((&leaf, _)) = needs.iter().find(|(_, needed)| needed.is_empty()) {
        needs.remove(leaf);
        needs.values_mut().for_each(|needed| _ = needed.remove(leaf));
    }
    assert!(needs.is_empty(), "these are in a cycle, or lead to one: {needs:#?}");
}
