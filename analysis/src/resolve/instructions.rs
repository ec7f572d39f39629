//! What is known of each sampled instruction: from the recording if it has it, and else from the binary.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use itertools::Itertools;
use rayon::prelude::*;

use crate::model::instruction::{InstructionInfo, ModuleInstructions};
use crate::model::sideband::{FileId, Sideband};
use crate::resolve::code::{Flow, Text};
use crate::resolve::symbols::{Location, Module, ModuleId, Symbols};

/// Analysed functions are kept for their other instructions, up to this many steps in all: some 20 MB.
const MAX_KEPT_STEPS: usize = 1 << 16;
/// Neighbours share their function, so a thread takes so many at once.
const INSTRUCTIONS_PER_TASK: usize = 256;
/// So many make a record that is small enough for a block.
const INSTRUCTIONS_PER_RECORD: usize = 1024;

pub(crate) struct Instructions {
    /// By module.
    files: Vec<FileId>,
    known: Mutex<KnownInstructions>,
}

#[derive(Default)]
struct KnownInstructions {
    instructions: HashMap<Location, Option<Arc<InstructionInfo>>>,
    flows: Vec<(ModuleId, Flow)>,
    kept_steps: usize,
}

impl Instructions {
    pub fn new(modules: &[Module], sideband: &[Sideband]) -> Self {
        let stored = sideband.iter().filter_map(|record| match record {
            Sideband::Instructions(stored) => Some((&stored.file, &stored.instructions)),
            _ => None,
        });
        let stored = stored.into_group_map();
        let mut known = KnownInstructions::default();
        for (index, module) in modules.iter().enumerate() {
            for info in stored.get(&module.file).into_iter().flatten().copied().flatten() {
                let location = Location { module: ModuleId(index as u32), offset: info.offset };
                known.instructions.insert(location, Some(Arc::new(info.clone())));
            }
        }
        Self { files: modules.iter().map(|module| module.file.clone()).collect(), known: Mutex::new(known) }
    }

    /// Analyses on all threads those of these instructions that are not yet known. A thread of a scan must not call it.
    pub fn learn(&self, symbols: &Symbols, locations: impl Iterator<Item = Location>) {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let new = locations.filter(|at| at.module != ModuleId::KERNEL && !known.instructions.contains_key(at));
        let new = new.sorted_unstable().dedup().collect_vec();
        for of_module in new.chunk_by(|a, b| a.module == b.module) {
            let analyse_all = |text: &Text| -> Vec<_> {
                let analyse_part = |part: &[Location]| {
                    let mut own = KnownInstructions::default();
                    part.iter().map(|&at| (at, own.analyse(text, at).map(Arc::new))).collect_vec()
                };
                of_module.par_chunks(INSTRUCTIONS_PER_TASK).flat_map_iter(analyse_part).collect()
            };
            let found = symbols.with_elf(of_module[0].module, |elf| elf.text().map(analyse_all));
            known.instructions.extend(found.flatten().unwrap_or_default());
        }
    }

    /// It is quickest to ask in the order of the offsets.
    pub fn get(&self, symbols: &Symbols, location: Location) -> Option<Arc<InstructionInfo>> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(info) = known.instructions.get(&location) {
            return info.clone();
        }
        // The kernel's code is not read, and asking for its binary would load all its symbols.
        let is_kernel = location.module == ModuleId::KERNEL;
        let analyse = || symbols.with_elf(location.module, |elf| known.analyse(elf.text()?, location));
        let info = (!is_kernel).then(analyse).flatten().flatten().map(Arc::new);
        known.instructions.insert(location, info.clone());
        info
    }

    /// All that is known so far, as records to store.
    pub fn resolved(&self) -> Vec<Sideband> {
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known.instructions.iter().filter_map(|(at, info)| Some((at.module.index(), info.as_deref()?)));
        let found = found.sorted_unstable_by_key(|(module, info)| (*module, info.offset)).collect_vec();
        let parts = found.chunk_by(|a, b| a.0 == b.0).flat_map(|of_module| of_module.chunks(INSTRUCTIONS_PER_RECORD));
        let record = |part: &[(usize, &InstructionInfo)]| {
            let instructions = part.iter().map(|&(_, info)| info.clone()).collect();
            Sideband::Instructions(ModuleInstructions { file: self.files[part[0].0].clone(), instructions })
        };
        parts.map(record).collect()
    }
}

impl KnownInstructions {
    fn analyse(&mut self, text: &Text, Location { module, offset }: Location) -> Option<InstructionInfo> {
        let address = text.address_of(offset)?;
        // A window of code serves only the instructions near its middle, whose loops it surely holds.
        let has_bounds = text.bounds_at(address).is_some();
        let serves = |flow: &Flow| {
            let range = flow.function().range();
            has_bounds || address.abs_diff(range.start.midpoint(range.end)) < (range.end - range.start) / 4
        };
        let mut kept = self.flows.iter().rev().filter(|(of, flow)| *of == module && serves(flow));
        if let Some(info) = kept.find_map(|(_, flow)| flow.describe(address, offset)) {
            return Some(info);
        }
        let flow = Flow::new(text.function_at(address)?);
        let info = flow.describe(address, offset);
        if self.kept_steps > MAX_KEPT_STEPS {
            self.flows.clear();
            self.kept_steps = 0;
        }
        self.kept_steps += flow.function().steps.len();
        self.flows.push((module, flow));
        info
    }
}
