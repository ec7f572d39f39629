//! Small generated recordings for the fuzzers to start from.

use std::io::Cursor;
use std::sync::LazyLock;

use memlat_analysis::Recording;
use memlat_fixtures::{Format, Machine, PerfData, Sample, bits, source};

pub(crate) const PID: u32 = 100;
pub(crate) const CODE: u64 = 0x40_0000;
pub(crate) const ARRAY: u64 = 0x7000_0000_0000;
pub(crate) const START: u64 = 1_000_000_000;
const SHARED: u64 = 0x7100_0000_0000;

/// Enough samples for findings.
pub static STORY: LazyLock<Recording> = LazyLock::new(|| {
    let sample_type = bits::USUAL | bits::CALLCHAIN | bits::DATA_PAGE_SIZE;
    crate::open(&perf_data(Format { sample_type, ..Format::default() }, 400)).unwrap()
});

/// A process and its child read a remote array, fight over a line, and miss the TLB.
pub fn perf_data(format: Format, samples: u32) -> Vec<u8> {
    let machine = Machine::with_nodes(vec![(0, vec![0, 1]), (1, vec![2, 3]), (8, vec![])]);
    let mut file = PerfData::new(Cursor::new(Vec::new()), machine, format);
    file.build_id("/generated/solver", &[7; 20]);
    file.exec(1, PID, "solver");
    file.map(2, PID, CODE..CODE + 0x1000, "r-xp", ("/generated/solver", 1, 0));
    file.map(2, PID, CODE + 0x1000..CODE + 0x2000, "rw-p", ("/generated/solver", 1, 0x1000));
    file.map(3, PID, ARRAY - 0x1000..ARRAY, "---p", ("//anon", 0, 0));
    file.map(3, PID, ARRAY..ARRAY + (1 << 30), "rw-p", ("//anon", 0, 0));
    file.map(4, PID, ARRAY..ARRAY + (2 << 30), "rw-p", ("//anon", 0, 0));
    file.map(4, PID, SHARED..SHARED + 0x1000, "rw-s", ("/dev/shm/ring", 2, 0));
    (1..3).for_each(|thread| file.fork(5, PID, PID, PID + thread));
    file.fork(6, PID, PID + 3, PID + 3);
    file.lost(7, 3);
    for number in 0..samples {
        let (cpu, step) = (number % 4, u64::from(number));
        let (address, source, home) = match number / 4 % 8 {
            0 => (SHARED + u64::from(cpu) * 8, source::REMOTE_HITM, 0),
            1 => (SHARED + u64::from(cpu) * 8, source::STORE, 0),
            2 => (CODE + 0x1000, source::locked(source::LOCAL_HITM), 1),
            3 => (ARRAY + (1 << 30) + (step << 12), source::PMEM, 8),
            _ if cpu < 2 => (ARRAY + (step << 21), source::with_tlb_miss(source::LOCAL_DRAM), 0),
            _ => (ARRAY + (step << 21), source::with_tlb_miss(source::REMOTE_DRAM), 0),
        };
        file.sample(&Sample {
            time: START + step * 10_000_000,
            cpu,
            pid: if cpu == 3 { PID + 3 } else { PID },
            tid: PID + cpu,
            ip: CODE + step % 3 * 16,
            address,
            physical: file.machine.physical(home, address),
            latency: 200 + cpu * 100 + number % 50,
            period: 1000,
            source,
            page_size: 4096,
            callers: &[CODE + 17],
            interrupted_at: (number % 5 == 0).then_some(CODE + 33),
        });
    }
    file.finish().into_inner()
}
