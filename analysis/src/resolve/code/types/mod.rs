//! Finds the type and field that an instruction accesses, in optimised code.
//!
//! | Step | Where |
//! |---|---|
//! | Write each address as a sum, such as `argument + 48 * steps + 16` | `values` |
//! | Read where the variables are, and claim that their types lie at those sums | `dwarf`, `declared` |
//! | Follow typed pointers through loads, calls and loops, which adds claims | `inference` |
//! | Subtract each claim from the access's address, and walk down the type by what is left | `claims`, `path` |
//! | Drop the claims that the instruction's width rules out, and answer only if the best ones agree | `width`, `candidates` |

mod candidates;
mod claims;
mod declared;
mod dwarf;
mod inference;
mod layouts;
mod path;
mod sampled;
#[cfg(test)]
mod tests;
mod tree_links;
mod values;
mod width;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::rc::Rc;

use foldhash::HashMap;
use indexmap::IndexSet;
use itertools::Itertools;
pub(crate) use sampled::SampledAddresses;
pub(crate) use tree_links::{add_tree_links, is_tree_function};

use self::dwarf::{DebugFile, DebugInfo, Sections, Type};
use self::inference::Inference;
use self::path::FieldPath;
use self::width::Width;
use super::text::Text;
use crate::model::layout::{Layout, ModuleTypes, TypedAccess};

/// A binary's functions are taken by their samples, the most first, until this much work is done. The unit is one
/// claim weighed. Counting work and not time gives the same result on every run.
const MAX_WORK: usize = 6_000_000;
const WORK_PER_STEP: usize = 40;

/// The files that describe one binary.
pub(crate) struct DebugFiles<'a> {
    pub text: &'a Text,
    /// The binary itself, or its separate debug file.
    pub debug: &'a File,
    /// What dwz moved out of `debug`.
    pub supplement: Option<&'a File>,
}

/// The types of some instructions, which are given by their offsets in the file. The result's `file` is left empty.
pub(crate) fn infer(files: &DebugFiles, instructions: &BTreeMap<u64, SampledAddresses>) -> Option<ModuleTypes> {
    let (debug, supplement) = (DebugFile::map(files.debug)?, files.supplement.and_then(DebugFile::map));
    let sections = Sections::new(&debug, supplement.as_ref())?;
    let dwarf = sections.dwarf();
    let info = DebugInfo::new(&dwarf, debug.writable_data());

    let located =
        instructions.iter().filter_map(|(&offset, sampled)| Some((offset, files.text.address_of(offset)?, sampled)));
    let by_function = located.chunk_by(|&(_, address, _)| files.text.bounds_at(address));
    let functions = by_function.into_iter().filter_map(|(bounds, sampled)| Some((bounds?, sampled.collect_vec())));
    let samples = |sampled: &[(u64, u64, &SampledAddresses)]| sampled.iter().map(|(.., it)| it.samples).sum::<u64>();
    let (mut results, mut work) = (TypeResults::default(), 0);
    for (bounds, in_function) in functions.sorted_by_cached_key(|(_, sampled)| Reverse(samples(sampled))) {
        if work > MAX_WORK {
            break;
        }
        // Code from a library without debug information is not worth decoding.
        let function = info.describes(bounds.start).then(|| files.text.function_at(in_function[0].1)).flatten();
        let Some(function) = function else { continue };
        let positions = in_function.iter().filter_map(|&(_, address, _)| function.index_of(address)).collect_vec();
        let inference = Inference::new(&info, &function, &positions);
        for (offset, address, sampled) in in_function {
            let Some(position) = function.index_of(address) else { continue };
            let Some(width) = Width::of(&function.steps[position]) else { continue };
            let inferred = || inference.as_ref()?.paths_at(position, width);
            if let Some(paths) = sampled.in_global(&info, address).or_else(inferred) {
                results.add(offset, &paths);
            }
        }
        work += WORK_PER_STEP * function.steps.len() + inference.map_or(0, |inference| inference.work());
    }
    let TypeResults { layouts, accesses, .. } = results;
    Some(ModuleTypes {
        has_debug_info: true,
        layouts: layouts.into_iter().collect(),
        accesses,
        ..ModuleTypes::default()
    })
}

#[derive(Default)]
struct TypeResults {
    layouts: IndexSet<Layout>,
    /// The index of each type's layout. Holding the type keeps its address its own.
    indices: HashMap<*const Type, (Rc<Type>, usize)>,
    accesses: Vec<TypedAccess>,
}

impl TypeResults {
    /// Alternative paths give what they have in common.
    fn add(&mut self, instruction: u64, paths: &[FieldPath]) {
        let subject = &paths[0].subject().ty;
        let is_agreed = paths.iter().all(|path| path.subject().ty.is_same(subject));
        let ty = if is_agreed { subject } else { &paths[0].element().ty };
        let new = || (ty.clone(), self.layouts.insert_full(layouts::layout_of(ty)).0);
        let layout = self.indices.entry(Rc::as_ptr(ty)).or_insert_with(new).1;
        let fields = paths.iter().map(|path| self.layouts[layout].field_at(path.offset_in(path.subject())));
        let field = fields.dedup().exactly_one().ok().flatten().filter(|_| is_agreed);
        self.accesses.push(TypedAccess { instruction, layout, field });
    }
}
