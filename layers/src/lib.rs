//! Checks that the modules of memlat's crates import each other one way. Its tests are the check.
//!
//! Within each folder, the files and subfolders must form no circle. Its `mod.rs` counts as one of the files.

mod modules;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use modules::{Crate, ModulePath};

/// Stands for a folder's `mod.rs` among its entries.
const OWN_FILE: &str = "mod";

/// An import between two entries of one folder, each of which stands for all that is inside it.
struct Arrow {
    folder: ModulePath,
    from: String,
    to: String,
    /// The two modules, for the message.
    example: String,
}

fn arrows(source: &Path) -> Vec<Arrow> {
    let arrow = |(from, to): (ModulePath, ModulePath)| {
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let entry = |path: &ModulePath| path.get(shared).map_or(OWN_FILE, String::as_str).to_owned();
        Arrow {
            folder: from[..shared].to_vec(),
            from: entry(&from),
            to: entry(&to),
            example: format!("{} uses {}", from.join("::"), to.join("::")),
        }
    };
    Crate::read(source).imports().into_iter().map(arrow).collect()
}

/// The imports that are part of a circle, in the crate whose `lib.rs` is in `source`.
pub fn circles(source: &Path) -> Vec<String> {
    let arrows = arrows(source);
    let mut targets: BTreeMap<(&ModulePath, &str), BTreeSet<&str>> = BTreeMap::new();
    for arrow in &arrows {
        targets.entry((&arrow.folder, &arrow.from)).or_default().insert(&arrow.to);
    }
    let leads_back = |arrow: &&Arrow| {
        let (mut reached, mut open) = (BTreeSet::new(), vec![arrow.to.as_str()]);
        while let Some(entry) = open.pop() {
            let next = targets.get(&(&arrow.folder, entry)).into_iter().flatten();
            open.extend(next.filter(|&&next| reached.insert(next)));
        }
        reached.contains(arrow.from.as_str())
    };
    arrows.iter().filter(leads_back).map(|arrow| arrow.example.clone()).collect()
}

/// The imports that run upwards, given the crate's top modules from the lowest layer to the highest.
pub fn upward_imports(source: &Path, layers: &[&[&str]]) -> Vec<String> {
    let height = |name: &str| layers.iter().position(|layer| layer.contains(&name));
    let top = arrows(source).into_iter().filter(|arrow| arrow.folder.is_empty() && arrow.to != OWN_FILE);
    let fault = |arrow: Arrow| match height(&arrow.from).zip(height(&arrow.to)) {
        Some((from, to)) => (to > from).then_some(arrow.example),
        None => Some(format!("{}, and one of them is in no layer", arrow.example)),
    };
    top.filter_map(fault).collect()
}
