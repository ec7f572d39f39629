//! Describes the sampled instructions of generated code while it runs, since no file will hold them afterwards.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use itertools::izip;
use memlat_analysis::model::ids::{Pid, Tid, VirtAddr};
use memlat_analysis::model::instruction::{InstructionInfo, ModuleInstructions};
use memlat_analysis::model::sample::{Batch, Column, to_id};
use memlat_analysis::model::sideband::{FileId, Sideband};
use memlat_analysis::resolve::code::sampled::LOOP_REACH;
use memlat_analysis::resolve::code::{CodeBytes, Flow, Function};

use crate::record::process::address_spaces::AddressSpaces;
use crate::record::process::memory::ProcessMemory;

/// An instruction is described once it has been sampled this often.
const MIN_SAMPLES: u8 = 2;
/// Each takes about half a millisecond, so the rest wait for their next sample.
const MAX_PER_BATCH: usize = 4;
/// With more than this many, the counts start again.
const MAX_INSTRUCTIONS: usize = 1 << 17;

#[derive(Default)]
pub struct GeneratedCode {
    /// Each sampled instruction's count, or `None` once there is no more to do for it.
    samples: HashMap<(Pid, u64), Option<u8>>,
}

impl GeneratedCode {
    /// Records for the instructions of the batch that have now been sampled often enough.
    pub fn describe(&mut self, batch: &Batch, spaces: &AddressSpaces) -> Vec<Sideband> {
        if self.samples.len() > MAX_INSTRUCTIONS {
            self.samples.clear();
        }
        let (memory, mut records) = (ProcessMemory::default(), Vec::new());
        let rows = izip!(&batch[Column::Pid], &batch[Column::Tid], &batch[Column::Ip], &batch[Column::Time]);
        for (&pid, &tid, &ip, &time) in rows.filter(|&(_, _, &ip, _)| !VirtAddr(ip).is_kernel()) {
            let Some((pid, tid)) = to_id(pid).zip(to_id(tid)) else { continue };
            let entry = self.samples.entry((pid, ip)).or_insert(Some(0));
            let Some(count) = entry else { continue };
            *count = count.saturating_add(1);
            if *count < MIN_SAMPLES || records.len() == MAX_PER_BATCH {
                continue;
            }
            *entry = None;
            let is_current = spaces.current_since(pid) <= time;
            if let Some((range, region)) = spaces.region(pid, ip, time)
                && is_current
                && region.holds_generated_code
                && let Some(info) = describe(&memory, (pid, tid), range, ip)
            {
                records.push(Sideband::Instructions(ModuleInstructions {
                    file: FileId::jit(pid),
                    instructions: vec![info],
                }));
            }
        }
        records
    }
}

fn describe(memory: &ProcessMemory, (pid, tid): (Pid, Tid), mapped: &Range<u64>, ip: u64) -> Option<InstructionInfo> {
    let start = ip.saturating_sub(LOOP_REACH).max(mapped.start);
    let mut bytes = vec![0; ip.saturating_add(LOOP_REACH).min(mapped.end).checked_sub(start)? as usize];
    let length = memory.of(pid, tid)?.read_at(&mut bytes, start).ok()?;
    Flow::new(Function::around(CodeBytes { start, bytes: &bytes[..length] }, ip, LOOP_REACH)).describe(ip, ip)
}
