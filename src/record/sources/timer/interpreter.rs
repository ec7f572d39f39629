//! Gives each sample of a batch its operation, its data's address and the instruction that it was waiting for.

use std::fs::File;
use std::hash::BuildHasher;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use memlat_analysis::decode::Variable;
use memlat_analysis::ids::{Nanos, Pid, Tid, VirtAddr};
use memlat_analysis::recording::Protection;
use memlat_analysis::sample::{Access, Batch, Column, Op, to_id};

use super::listing::{Code, FAR, NEAR};
use super::process_memory::ProcessMemory;
use super::site::{Reading, Site};
use super::values::Values;
use crate::record::address_spaces::AddressSpaces;
use crate::record::sources::Interpreter;

/// The kernel's numbers for the general registers, in the order of the processor's.
const GENERAL: [u32; 16] = [0, 2, 3, 1, 7, 6, 4, 5, 16, 17, 18, 19, 20, 21, 22, 23];
const FLAGS: u32 = 9;
/// With more than this many, the decoded sites are forgotten, and those still in use are decoded again.
const MOST_SITES: usize = 1 << 15;

pub struct Timer {
    sites: Sites,
}

/// Sites are known by their position and the bytes around it. So all processes share a library's, and code that was
/// rewritten is a new site.
#[derive(Default)]
struct Sites {
    fuses: bool,
    known: HashMap<(u64, u64), Site>,
    hasher: RandomState,
    bytes: Vec<u8>,
}

struct Sample<'a> {
    pid: Pid,
    tid: Tid,
    time: Nanos,
    ip: u64,
    registers: Variable<'a>,
}

impl Sites {
    /// The site at an offset of a file, of which `mapped` is code.
    fn find(&mut self, file: &File, mapped: Range<u64>, position: u64) -> Option<&Site> {
        let read_around = |reach: u64, bytes: &mut Vec<u8>| {
            let start = position.saturating_sub(reach).max(mapped.start);
            bytes.resize((position.saturating_add(reach).min(mapped.end).checked_sub(start)?) as usize, 0);
            let length = file.read_at(bytes, start).ok().filter(|&length| start + length as u64 > position)?;
            bytes.truncate(length);
            Some(start)
        };
        read_around(NEAR, &mut self.bytes)?;
        let key = (position, self.hasher.hash_one(&self.bytes));
        if !self.known.contains_key(&key) {
            if self.known.len() >= MOST_SITES {
                self.known.clear();
            }
            // Part of a region of generated code may have been unmapped.
            let start = read_around(FAR, &mut self.bytes).or_else(|| read_around(NEAR, &mut self.bytes))?;
            self.known.insert(key, Site::decode(Code { start, bytes: &self.bytes }, position, self.fuses));
        }
        self.known.get(&key)
    }
}

impl Timer {
    /// With `fuses`, a sample cannot fall between a comparison and its jump.
    pub fn boxed(fuses: bool) -> Box<dyn Interpreter> {
        Box::new(Self { sites: Sites { fuses, ..Sites::default() } })
    }

    /// The reading, with its position as an address. There is none for code that cannot be read or is not 64-bit.
    fn read(&mut self, sample: Sample, spaces: &AddressSpaces, memory: &mut ProcessMemory) -> Option<Reading> {
        let Sample { pid, tid, time, ip, registers } = sample;
        let flags = registers.register(FLAGS)?;
        let (range, region) = spaces.region(pid, ip, time)?;
        let is_current = spaces.current_since(pid) <= time;
        let (file, code_start) = match &region.code {
            // What a process writes to its private copy of a file is not in the file.
            Some(code) if !region.protection.is_writable() => (&code.file, region.file_start),
            code => match is_current.then(|| memory.of(pid, tid)).flatten() {
                Some(memory) => (memory, 0),
                None => (&code.as_ref()?.file, region.file_start),
            },
        };
        let position = |address: u64| address.wrapping_sub(code_start);
        let site = self.sites.find(file, position(range.start)..position(range.end), position(ip))?;
        let values = Values {
            general: GENERAL.map(|number| registers.register(number)),
            flags,
            code_start,
            thread_pointer: (site.is_thread_local() && is_current).then(|| memory.thread_pointer(pid, tid)).flatten(),
        };
        let reading = site.read(&values, &|address| spaces.region(pid, address, time).map(|(range, _)| range.clone()));
        // A runtime with compressed pointers keeps their base in a page that nothing may touch.
        let is_forbidden = |address| {
            spaces.region(pid, address, time).is_some_and(|(_, region)| region.protection == Protection::NONE)
        };
        let is_refuted = reading.access.is_inferred() && reading.address.is_some_and(is_forbidden);
        let reading = if is_refuted { reading.without_address() } else { reading };
        Some(Reading { position: reading.position.wrapping_add(code_start), ..reading })
    }
}

impl Interpreter for Timer {
    fn interpret(&mut self, batch: &mut Batch, variable: &mut dyn Iterator<Item = Variable>, spaces: &AddressSpaces) {
        let mut memory = ProcessMemory::default();
        for (row, registers) in variable.enumerate() {
            let [pid, tid, time, ip] =
                [Column::Pid, Column::Tid, Column::Time, Column::Ip].map(|column| batch[column][row]);
            let unread = |access| Reading { position: ip, access, address: None };
            let reading = match to_id(pid).zip(to_id(tid)) {
                _ if VirtAddr(ip).is_kernel() => Some(unread(Access::new(Op::Kernel))),
                ids => {
                    ids.and_then(|(pid, tid)| self.read(Sample { pid, tid, time, ip, registers }, spaces, &mut memory))
                }
            };
            let Reading { position, access, address } = reading.unwrap_or(unread(Access::default()));
            batch[Column::Ip][row] = position;
            batch[Column::Access][row] = access.0;
            batch[Column::Address][row] = address.unwrap_or(0);
        }
    }
}
