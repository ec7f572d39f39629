//! Gives each sample of a batch its operation, its data's address and the instruction that it was waiting for.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use memlat_analysis::format::decode::VariableFields;
use memlat_analysis::model::ids::{Nanos, Pid, Tid, VirtAddr};
use memlat_analysis::model::sample::{Access, Batch, Column, Op, to_id};
use memlat_analysis::model::sideband::Protection;
use memlat_analysis::resolve::code::sampled::{Attribution, LOOP_REACH, ProcessView, Registers, Turn};

use super::sites::{Code, KnownSite, Sites};
use crate::record::clock::now;
use crate::record::process::address_spaces::{AddressSpaces, LiveMapping};
use crate::record::process::budget::thread_cpu_time;
use crate::record::process::memory::ProcessMemory;
use crate::record::sources::{Interpreter, STACK_POINTER};

/// The kernel's numbers for the general registers, in the order of the processor's.
const GENERAL: [u32; 16] = [0, 2, 3, 1, 7, 6, 4, 5, 16, 17, 18, 19, 20, 21, 22, 23];
const INSTRUCTION_POINTER: u32 = 8;
const FLAGS: u32 = 9;
/// The system calls that change a process's mappings.
const MAPPING_CALLS: [libc::c_long; 6] =
    [libc::SYS_mmap, libc::SYS_mprotect, libc::SYS_munmap, libc::SYS_brk, libc::SYS_mremap, libc::SYS_madvise];
/// The processor sets this in the flags that it saves at a fault, and not at a system call or between instructions.
const RESUME_FLAG: u64 = 1 << 16;
/// Finding a site's loop takes far longer than reading a sample, so it waits until the site has had this many.
const SAMPLES_BEFORE_LOOP: u64 = 2;
/// Loops get one part in this many of the time, since a JVM has thousands of sites. The hot ones come up first.
const LOOP_TIME_RATIO: u64 = 400;
/// Time for loops can be saved up, for the burst of new sites when a phase begins.
const LOOP_SAVINGS: Nanos = LOOP_TIME_RATIO * 25_000_000;
/// How far below the stack pointer a function may keep variables.
const RED_ZONE: u64 = 128;

pub struct Timer {
    /// The next loop is sought once this time has come.
    loops_paid_for: Nanos,
    sites: Sites,
}

struct TimerSample<'a> {
    pid: Pid,
    tid: Tid,
    time: Nanos,
    ip: u64,
    variable: VariableFields<'a>,
    spaces: &'a AddressSpaces,
    memory: &'a ProcessMemory,
}

impl TimerSample<'_> {
    fn region(&self, address: u64) -> Option<(&Range<u64>, &LiveMapping)> {
        self.spaces.region(self.pid, address, self.time)
    }

    /// For a sample in the kernel: how the thread got there. The registers are those that it had in user space.
    fn kernel_access(&self) -> Access {
        let in_fault = self.variable.register(FLAGS).is_some_and(|flags| flags & RESUME_FLAG != 0);
        let in_mapping_call = !in_fault && self.system_call().is_some_and(|number| MAPPING_CALLS.contains(&number));
        Access::new(Op::Kernel).with_in_fault(in_fault).with_in_mapping_call(in_mapping_call)
    }

    /// The kernel has overwritten the call's number, but the C library and Go load it just before the call.
    fn system_call(&self) -> Option<libc::c_long> {
        let mut code = [0; 7];
        let start = self.variable.register(INSTRUCTION_POINTER)?.checked_sub(code.len() as u64)?;
        let (_, region) = self.region(start)?;
        region.code.as_ref()?.file.read_exact_at(&mut code, start.wrapping_sub(region.file_start)).ok()?;
        // mov $number,%eax; syscall
        let [0xb8, number, 0, 0, 0, 0x0f, 0x05] = code else { return None };
        Some(number.into())
    }

    /// The process's memory, unless it has run another program since.
    fn memory(&self) -> Option<&ProcessMemory> {
        (self.spaces.current_since(self.pid) <= self.time).then_some(self.memory)
    }
}

impl ProcessView for TimerSample<'_> {
    fn mapping(&self, address: u64) -> Option<Range<u64>> {
        self.region(address).map(|(range, _)| range.clone())
    }

    fn on_stack(&self, address: u64, bytes: usize) -> Option<u64> {
        let offset = address.checked_sub(self.variable.register(STACK_POINTER)?)?;
        number_at(self.variable.stack, offset, bytes)
    }

    fn in_memory(&self, address: u64, bytes: usize) -> Option<u64> {
        // A read of a device's registers can change the device.
        let (_, LiveMapping { file, .. }) = self.region(address)?;
        let is_in = |folders: &[&str]| folders.iter().any(|folder| file.path.starts_with(folder));
        if is_in(&["/dev/", "/sys/", "/proc/", "/dmabuf", "anon_inode:"]) && !is_in(&["/dev/zero", "/dev/shm/"]) {
            return None;
        }
        let mut number = [0; 8];
        self.memory()?.of(self.pid, self.tid)?.read_exact_at(number.get_mut(..bytes)?, address).ok()?;
        Some(u64::from_le_bytes(number))
    }

    fn in_red_zone(&self, address: u64, bytes: usize) -> Option<u64> {
        let start = self.variable.register(STACK_POINTER)?.checked_sub(RED_ZONE)?;
        let offset = address.checked_sub(start).filter(|&offset| offset < RED_ZONE)?;
        let mut current = vec![0; RED_ZONE as usize + self.variable.stack.len()];
        self.memory()?.of(self.pid, self.tid)?.read_exact_at(&mut current, start).ok()?;
        // A caller that has gone on has changed the return address or its own variables.
        let is_same_call = !self.variable.stack.is_empty() && current.ends_with(self.variable.stack);
        number_at(&current, offset, bytes).filter(|_| is_same_call)
    }
}

fn number_at(memory: &[u8], offset: u64, bytes: usize) -> Option<u64> {
    let mut number = [0; 8];
    number.get_mut(..bytes)?.copy_from_slice(memory.get(offset as usize..)?.get(..bytes)?);
    Some(u64::from_le_bytes(number))
}

impl Timer {
    /// With `fuses`, a sample cannot fall between a comparison and its jump.
    pub fn boxed(fuses: bool) -> Box<dyn Interpreter> {
        Box::new(Self { loops_paid_for: 0, sites: Sites::new(fuses) })
    }

    /// The attribution, with its position as an address. There is none for code that cannot be read or is not 64-bit.
    fn read(&mut self, sample: &TimerSample) -> Option<Attribution> {
        let TimerSample { pid, tid, ip, variable, .. } = *sample;
        let flags = variable.register(FLAGS)?;
        let (range, region) = sample.region(ip)?;
        let in_file = region.code.as_ref().map(|code| (&code.file, region.file_start));
        // What a process writes to its private copy of a file is not in the file.
        let is_generated = in_file.is_none() || region.protection.is_writable();
        let memory = sample.memory().filter(|_| is_generated).and_then(|memory| memory.of(pid, tid));
        let (file, code_start) = memory.as_deref().map(|memory| (memory, 0)).or(in_file)?;
        let position = |address: u64| address.wrapping_sub(code_start);
        let code = Code { file, mapped: position(range.start)..position(range.end), is_generated };
        let KnownSite { site, addressed_samples, has_sought_loop, turn } = self.sites.find(&code, position(ip))?;
        let thread_pointer =
            sample.memory().filter(|_| site.is_thread_local()).and_then(|memory| memory.thread_pointer(pid, tid));
        let general = GENERAL.map(|number| variable.register(number));
        let registers = Registers { general, flags, has_conditions: true, code_start, thread_pointer };
        let mut attribution = site.read(&registers, sample);
        if attribution.address.is_some() {
            *addressed_samples += 1;
            if !*has_sought_loop && *addressed_samples >= SAMPLES_BEFORE_LOOP && now() >= self.loops_paid_for {
                let (bytes, before) = (&mut Vec::new(), thread_cpu_time());
                let code = code.around(attribution.position, LOOP_REACH, bytes);
                *turn = code.and_then(|code| Turn::find(code, attribution.position));
                *has_sought_loop = true;
                let paid_from = self.loops_paid_for.max(now().saturating_sub(LOOP_SAVINGS));
                self.loops_paid_for = paid_from + LOOP_TIME_RATIO * (thread_cpu_time() - before);
            }
            if let Some(turn) = turn.as_ref().filter(|turn| turn.position() == Some(attribution.position)) {
                attribution.access = turn.complete(attribution.access, &registers, sample);
            }
        }
        // A runtime with compressed pointers keeps their base in a page that nothing may touch.
        let is_forbidden =
            |address| sample.region(address).is_some_and(|(_, region)| region.protection == Protection::NONE);
        let is_refuted = attribution.access.is_inferred() && attribution.address.is_some_and(is_forbidden);
        let attribution = if is_refuted { attribution.without_address() } else { attribution };
        Some(Attribution { position: attribution.position.wrapping_add(code_start), ..attribution })
    }
}

impl Interpreter for Timer {
    fn interpret(
        &mut self,
        batch: &mut Batch,
        variable: &mut dyn Iterator<Item = VariableFields>,
        spaces: &AddressSpaces,
    ) {
        let memory = &ProcessMemory::default();
        self.sites.begin_batch(now());
        for (row, variable) in variable.enumerate() {
            let [pid, tid, time, ip] =
                [Column::Pid, Column::Tid, Column::Time, Column::Ip].map(|column| batch[column][row]);
            let unread = |access| Attribution { position: ip, access, address: None };
            let attribution = match to_id(pid).zip(to_id(tid)) {
                ids if VirtAddr(ip).is_kernel() => {
                    let sample = ids.map(|(pid, tid)| TimerSample { pid, tid, time, ip, variable, spaces, memory });
                    Some(unread(sample.map_or(Access::new(Op::Kernel), |sample| sample.kernel_access())))
                }
                ids => {
                    ids.and_then(|(pid, tid)| self.read(&TimerSample { pid, tid, time, ip, variable, spaces, memory }))
                }
            };
            let Attribution { position, access, address } = attribution.unwrap_or(unread(Access::default()));
            batch[Column::Ip][row] = position;
            batch[Column::Access][row] = access.0;
            batch[Column::Address][row] = address.unwrap_or(0);
        }
    }
}
