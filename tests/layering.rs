//! Checks the shape of `src`: imports point down the layers, and the modules of a folder form no import cycle.
//! Tests inside `src` may import anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemMod, ItemUse, UseTree};

/// The top-level modules, from the highest layer to the lowest. A module may import only from lower layers.
const LAYERS: &[&[&str]] = &[
    &["cli", "api"],
    &["bench", "slurm"],
    &["report"],
    &["datasets", "annotate"],
    &["study"],
    &["analysis"],
    &["run", "beliefs"],
    &["runtime"],
    &["social"],
    &["scenario"],
    &["store", "stats"],
    &["engine", "endpoint"],
    &["models"],
    &["llm"],
    &["files", "net", "logging"],
    &["error"],
];

/// A path from the crate's root, such as `["engine", "scheduler", "Limits"]`.
type ModulePath = Vec<String>;

#[derive(Default)]
struct Imports {
    /// The paths that each module mentions.
    by_module: BTreeMap<ModulePath, Vec<ModulePath>>,
    /// What each name that a `use` brings into a module stands for.
    aliases: BTreeMap<ModulePath, ModulePath>,
}

impl Imports {
    fn read(src: &Path) -> Self {
        let mut imports = Self::default();
        imports.read_module(src, &[]);
        imports
    }

    fn read_module(&mut self, src: &Path, module: &[String]) {
        let base = src.join(module.join("/"));
        let candidates = [base.join("lib.rs"), base.join("mod.rs"), base.with_extension("rs")];
        let path = candidates.iter().find(|path| path.is_file()).unwrap();
        let file = syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap();
        let children = file.items.iter().filter_map(|item| match item {
            Item::Mod(child) if child.content.is_none() && !is_test(&child.attrs) => Some(child.ident.to_string()),
            _ => None,
        });
        let children: Vec<_> = children.collect();
        self.by_module.insert(module.to_vec(), Vec::new());
        Collector { module, children: &children, imports: self }.visit_file(&file);
        for child in children {
            self.read_module(src, &[module, &[child]].concat());
        }
    }

    /// The module that defines the item at `path`, past any re-exports.
    fn defining_module(&self, path: &[String]) -> ModulePath {
        let length = (0..=path.len()).rfind(|length| self.by_module.contains_key(&path[..*length])).unwrap();
        match path.get(..=length).and_then(|name| self.aliases.get(name)) {
            Some(target) => self.defining_module(&[target, &path[length + 1..]].concat()),
            None => path[..length].to_vec(),
        }
    }

    /// Each importing module with a module that it imports from.
    fn edges(&self) -> impl Iterator<Item = (&ModulePath, ModulePath)> {
        self.by_module
            .iter()
            .flat_map(|(module, paths)| paths.iter().map(move |path| (module, path)))
            .map(|(module, path)| (module, self.defining_module(path)))
    }

    fn upward(&self) -> BTreeSet<String> {
        let layer = |name: &String| {
            LAYERS
                .iter()
                .position(|layer| layer.contains(&name.as_str()))
                .unwrap_or_else(|| panic!("`{name}` is in no layer"))
        };
        let is_upward = |(from, to): &(&ModulePath, ModulePath)| {
            from.first().zip(to.first()).is_some_and(|(from, to)| from != to && layer(to) <= layer(from))
        };
        self.edges().filter(is_upward).map(|(from, to)| describe(from, &to)).collect()
    }

    /// The imports between sibling modules that lie on a cycle. A module's own submodules count as part of it.
    fn cyclic(&self) -> BTreeSet<String> {
        let mut sibling_edges = Vec::new();
        for (from, to) in self.edges() {
            if let Some(depth) = from.iter().zip(&to).position(|(a, b)| a != b) {
                sibling_edges.push((from[..=depth].to_vec(), to[..=depth].to_vec(), describe(from, &to)));
            }
        }
        let reaches = |start: &ModulePath, goal: &ModulePath| {
            let mut seen = BTreeSet::new();
            let mut stack = vec![start];
            while let Some(module) = stack.pop() {
                if seen.insert(module) {
                    stack.extend(sibling_edges.iter().filter(|(from, ..)| from == module).map(|(_, to, _)| to));
                }
            }
            seen.contains(goal)
        };
        sibling_edges.iter().filter(|(from, to, _)| reaches(to, from)).map(|(.., import)| import.clone()).collect()
    }
}

fn describe(from: &[String], to: &[String]) -> String {
    format!("{} imports {}", from.join("::"), to.join("::"))
}

fn is_test(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string().contains("test"))
}

struct Collector<'a> {
    module: &'a [String],
    children: &'a [String],
    imports: &'a mut Imports,
}

impl Collector<'_> {
    /// Records a path if it leads into this crate, and returns it from the crate's root.
    fn record(&mut self, segments: &[String]) -> Option<ModulePath> {
        let is_local =
            ["crate", "self", "super"].contains(&segments[0].as_str()) || self.children.contains(&segments[0]);
        if !is_local {
            return None;
        }
        let mut path = self.module.to_vec();
        for segment in segments {
            match segment.as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                _ => path.push(segment.clone()),
            }
        }
        self.imports.by_module.get_mut(self.module)?.push(path.clone());
        Some(path)
    }

    fn record_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let (ident, alias) = match tree {
            UseTree::Path(path) => return self.record_tree(&[prefix, &[path.ident.to_string()]].concat(), &path.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|item| self.record_tree(prefix, item)),
            UseTree::Glob(_) => return drop(self.record(prefix)),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        if let Some(path) = self.record(&[prefix, &[ident.to_string()]].concat()) {
            self.imports.aliases.insert([self.module, &[alias.to_string()]].concat(), path);
        }
    }
}

impl Visit<'_> for Collector<'_> {
    fn visit_item_use(&mut self, item: &ItemUse) {
        if !is_test(&item.attrs) {
            self.record_tree(&[], &item.tree);
        }
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        if !is_test(&item.attrs) {
            visit::visit_item_mod(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.record(&Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string())));
        }
        visit::visit_path(self, path);
    }
}

fn hearsay() -> Imports {
    Imports::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

#[test]
fn imports_point_down_the_layers() {
    let upward = hearsay().upward();
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn the_modules_of_a_folder_form_no_cycle() {
    let cyclic = hearsay().cyclic();
    assert!(cyclic.is_empty(), "{cyclic:#?}");
}

#[test]
fn a_planted_upward_import_and_a_cycle_through_a_reexport_are_found() {
    let src = tempfile::tempdir().unwrap();
    std::fs::create_dir(src.path().join("engine")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod cli; mod engine;"),
        ("cli.rs", "pub fn print() {}"),
        ("engine/mod.rs", "mod a; mod b; mod c; pub use self::a::A;"),
        ("engine/a.rs", "use super::{b::B, c}; pub struct A;"),
        ("engine/b.rs", "use super::A; pub struct B; #[cfg(test)] mod tests { use crate::cli; }"),
        ("engine/c.rs", "fn run() { crate::cli::print() }"),
    ] {
        std::fs::write(src.path().join(file), text).unwrap();
    }
    let imports = Imports::read(src.path());
    assert_eq!(Vec::from_iter(imports.upward()), ["engine::c imports cli"]);
    assert_eq!(Vec::from_iter(imports.cyclic()), ["engine::a imports engine::b", "engine::b imports engine::a"]);
}
