//! The kernel's ring of records for one CPU.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use memlat_analysis::model::ids::{CpuId, PAGE_BYTES};
use memlat_analysis::model::quantity;
use memmap2::MmapRaw;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use perf_event_open_sys::bindings::{PERF_COUNT_SW_DUMMY, perf_event_mmap_page};

use crate::error::Problem;
use crate::kernel::refusal::Refusal;
use crate::kernel::{Attr, Encoding, Event, Kernel, Scope, Subject};
use crate::machine::Machine;

const PAGE: usize = PAGE_BYTES as usize;
const HEAD: usize = std::mem::offset_of!(perf_event_mmap_page, data_head);
const TAIL: usize = std::mem::offset_of!(perf_event_mmap_page, data_tail);

/// A page of control fields, then a power of two of bytes that the kernel fills in a circle.
pub struct Buffer(MmapRaw);

impl Buffer {
    fn control(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is that of an aligned word in the first page, which lives as long as the mapping. The kernel
        // reads and writes both words atomically.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().add(offset).cast()) }
    }

    /// Moves the records that the kernel has finished to the end of `out`, and returns whether there were any.
    pub fn drain_into(&self, out: &mut Vec<u8>) -> bool {
        let size = self.0.len() - PAGE;
        // Acquire: the records are read only after the head that covers them.
        let head = self.control(HEAD).load(Ordering::Acquire);
        let tail = self.control(TAIL).load(Ordering::Relaxed);
        let (start, length) = (tail as usize % size, (head.wrapping_sub(tail) as usize).min(size));
        let before_wrap = length.min(size - start);
        for (offset, length) in [(start, before_wrap), (0, length - before_wrap)] {
            // SAFETY: the range is within the mapping, and the kernel writes nothing between tail and head.
            out.extend_from_slice(unsafe { std::slice::from_raw_parts(self.0.as_ptr().add(PAGE + offset), length) });
        }
        // Release: the kernel may reuse the space only after the copy.
        self.control(TAIL).store(head, Ordering::Release);
        length > 0
    }
}

pub type Rings<E> = BTreeMap<CpuId, Ring<E>>;

pub struct Ring<E> {
    pub buffer: Buffer,
    /// An idle event on memlat itself. One on the workload would stop waking the recorder when its thread exits.
    pub owner: E,
}

/// A ring for each online CPU. They start at the sizes that `wanted` gives, and halve until they fit the locked-memory budget.
pub fn open_rings<K: Kernel>(kernel: &K, machine: &Machine, wanted: impl Fn(CpuId) -> u64) -> Result<Rings<K::Event>> {
    let encoding = Encoding::software(PERF_COUNT_SW_DUMMY);
    let attr =
        Attr { encoding, disabled: true, exclude_kernel: true, exclude_hv: true, timestamps: true, ..Attr::default() };
    for halvings in 0.. {
        let mut owners = Vec::new();
        for cpu in machine.online_cpus() {
            let scope = Scope { subject: Subject::Thread(std::process::id()), cpu: Some(cpu) };
            let refusal = |errno| {
                Refusal { event: "a ring's event".to_owned(), attr: attr.clone(), scope, errno }.explain(machine)
            };
            owners.push((cpu, kernel.open(&attr, scope, None).map_err(refusal)?));
        }
        let size = |cpu| (wanted(cpu).next_power_of_two() as usize >> halvings).max(PAGE);
        let map = |(cpu, owner): (CpuId, K::Event)| -> io::Result<_> {
            let buffer = Buffer(owner.map_ring(PAGE + size(cpu))?);
            Ok((cpu, Ring { buffer, owner }))
        };
        match owners.into_iter().map(map).collect::<io::Result<_>>() {
            Ok(rings) => return Ok(rings),
            Err(error) if !matches!(error.raw_os_error().map(Errno::from_raw), Some(Errno::EPERM | Errno::ENOMEM)) => {
                return Err(Problem::new(format!("cannot map the kernel's rings: {error}")).into());
            }
            Err(_) if machine.online_cpus().into_iter().all(|cpu| size(cpu) == PAGE) => break,
            Err(_) => {}
        }
    }
    let limit = getrlimit(Resource::RLIMIT_MEMLOCK).map_or(0, |(soft, _)| soft);
    Err(Problem::new("not even the smallest rings fit this user's locked memory")
        .seen(format!(
            "other recorders have used up kernel.perf_event_mlock_kb, and ulimit -l is {}",
            quantity::size(limit)
        ))
        .remedy("raise the hard limit (ulimit -Hl)")
        .remedy("sudo sysctl kernel.perf_event_mlock_kb=4096")
        .into())
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// A buffer in ordinary memory, with the kernel's side played by [`write`].
    pub fn buffer(start: u64) -> Buffer {
        let buffer = Buffer(memmap2::MmapMut::map_anon(2 * PAGE).unwrap().into());
        [HEAD, TAIL].into_iter().for_each(|offset| buffer.control(offset).store(start, Ordering::Relaxed));
        buffer
    }

    /// Appends as the kernel does, unless the buffer is too full.
    pub fn write(buffer: &Buffer, record: &[u8]) -> bool {
        let (head, tail) = (buffer.control(HEAD).load(Ordering::Relaxed), buffer.control(TAIL).load(Ordering::Acquire));
        if head.wrapping_sub(tail) as usize + record.len() >= PAGE {
            return false;
        }
        for (index, &byte) in record.iter().enumerate() {
            // SAFETY: the place is within the mapping, and the reader does not look past the head.
            unsafe { buffer.0.as_mut_ptr().add(PAGE + (head as usize).wrapping_add(index) % PAGE).write(byte) };
        }
        buffer.control(HEAD).store(head.wrapping_add(record.len() as u64), Ordering::Release);
        true
    }

    #[test]
    fn a_record_survives_wrapping_at_every_offset() {
        let record: Vec<u8> = (0..=255).collect();
        for start in (0..PAGE as u64).chain([u64::MAX - 100]) {
            let (buffer, mut drained) = (buffer(start), Vec::new());
            assert!(write(&buffer, &record) && buffer.drain_into(&mut drained));
            assert_eq!(drained, record, "from {start}");
            assert!(!buffer.drain_into(&mut drained));
        }
    }

    #[test]
    fn a_concurrent_writer_loses_nothing() {
        let sent: Vec<u8> = (0..50_000_u64).flat_map(u64::to_le_bytes).collect();
        let (buffer, mut drained) = (buffer(0), Vec::new());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                sent.chunks(72).for_each(|record| {
                    while !write(&buffer, record) {
                        std::thread::yield_now()
                    }
                })
            });
            while drained.len() < sent.len() {
                buffer.drain_into(&mut drained);
                std::thread::yield_now();
            }
        });
        assert!(drained == sent);
    }
}
