//! The instructions around the sampled ones, from the binary.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::recording::Recording;
use crate::resolve::symbols::{Location, Site};

/// An instruction of a binary.
pub(super) struct Listed {
    pub offset: u64,
    pub bytes: u64,
    pub disassembly: Arc<str>,
    pub site: Site,
}

/// Every instruction of the machine functions that hold `sampled`, all of one binary. It is empty if that is gone.
pub(super) fn around(recording: &Recording, sampled: &[Location]) -> Vec<Listed> {
    let Some(module) = sampled.first().map(|location| location.module) else { return Vec::new() };
    let decoded = recording.symbols().with_elf(module, |elf| {
        let text = elf.text()?;
        let mut starts = BTreeSet::new();
        let addresses = sampled.iter().filter_map(|location| text.address_of(location.offset));
        let firsts =
            addresses.filter(|&address| text.bounds_at(address).is_some_and(|bounds| starts.insert(bounds.start)));
        let steps = firsts.filter_map(|address| text.function_at(address)).flat_map(|function| function.steps);
        Some(steps.filter_map(|step| Some((text.offset_of(step.instruction.ip())?, step))).collect::<Vec<_>>())
    });
    let listed = decoded.flatten().into_iter().flatten().map(|(offset, step)| Listed {
        offset,
        bytes: step.instruction.len() as u64,
        disassembly: step.disassembly().into(),
        site: recording.symbols().site(Location { module, offset }),
    });
    listed.collect()
}

/// Where the machine function that holds an instruction starts, as an offset in the file.
pub(super) fn function_start(recording: &Recording, location: Location) -> Option<u64> {
    recording.symbols().with_elf(location.module, |elf| {
        let text = elf.text()?;
        text.offset_of(text.bounds_at(text.address_of(location.offset)?)?.start)
    })?
}
