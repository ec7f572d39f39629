//! Reads a crate's modules and what each of them names in the others. Test code is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemUse, UseTree};

/// A module's names from the crate's root down.
pub type ModulePath = Vec<String>;

#[derive(Default)]
struct Module {
    /// By the name that a `use` gives it.
    imported: BTreeMap<String, Vec<String>>,
    /// Every path in the file, as it is written.
    paths: Vec<Vec<String>>,
    /// The modules that have files of their own.
    children: Vec<String>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let is_test = |attribute: &Attribute| attribute.parse_args::<syn::Ident>().is_ok_and(|word| word == "test");
    attributes.iter().any(|attribute| attribute.path().is_ident("cfg") && is_test(attribute))
}

impl Module {
    fn add_use(&mut self, tree: &UseTree, mut path: Vec<String>, is_export: bool) {
        let (last, known_as) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path, is_export);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|item| self.add_use(item, path.clone(), is_export));
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        self.imported.insert(known_as.to_string(), path.clone());
        // Passing a name on is no use of it: whoever takes it is traced to where it is defined.
        if !is_export {
            self.paths.push(path);
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if is_for_tests(&module.attrs) => {}
            Item::Mod(module) if module.content.is_none() => self.children.push(module.ident.to_string()),
            Item::Use(import) if is_for_tests(&import.attrs) => {}
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_item_use(&mut self, import: &ItemUse) {
        self.add_use(&import.tree, Vec::new(), !matches!(import.vis, syn::Visibility::Inherited));
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

#[derive(Default)]
pub struct Crate(BTreeMap<ModulePath, Module>);

impl Crate {
    /// From the folder that holds `lib.rs`.
    pub fn read(source: &Path) -> Self {
        let mut modules = Self::default();
        modules.add(source, ModulePath::new());
        modules
    }

    fn add(&mut self, source: &Path, path: ModulePath) {
        let stem = source.join(path.join("/"));
        let files = [stem.join("lib.rs"), stem.join("mod.rs"), stem.with_extension("rs")];
        let Some(file) = files.iter().find(|file| file.is_file()) else { return };
        let text = fs::read_to_string(file).unwrap();
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display())));
        for child in &module.children {
            self.add(source, [&path[..], std::slice::from_ref(child)].concat());
        }
        self.0.insert(path, module);
    }

    /// The module that defines what `written` names in `from`, or `None` for another crate's or a local name.
    fn definer(&self, from: &ModulePath, written: &[String]) -> Option<ModulePath> {
        let mut at = from.clone();
        for (index, segment) in written.iter().enumerate() {
            let module = self.0.get(&at)?;
            match segment.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if module.children.contains(segment) => at.push(segment.clone()),
                _ if index == 0 => return None,
                _ if let Some(origin) = module.imported.get(segment) => return self.definer(&at, origin),
                _ => break,
            }
        }
        Some(at)
    }

    /// Each pair of a module and another that it uses.
    pub fn imports(&self) -> BTreeSet<(ModulePath, ModulePath)> {
        let mut imports = BTreeSet::new();
        for (from, module) in &self.0 {
            let used = module.paths.iter().filter_map(|written| self.definer(from, written));
            imports.extend(used.filter(|to| to != from).map(|to| (from.clone(), to)));
        }
        imports
    }
}
