//! Decodes `perf_mem_data_src`. It has an old set of level flags and a newer level number, and each vendor and
//! generation fills them differently, so neither is enough alone.

use crate::model::sample::{Access, Level, Op, Snoop, Tlb};

const OP_LOAD: u64 = 1 << 1;
const OP_STORE: u64 = 1 << 2;

const HIT: u64 = 1 << 6;
const MISS: u64 = 1 << 7;
const L1: u64 = 1 << 8;
const LFB: u64 = 1 << 9;
const L2: u64 = 1 << 10;
const L3: u64 = 1 << 11;
const LOCAL_RAM: u64 = 1 << 12;
const REMOTE_RAM: u64 = 3 << 13;
const REMOTE_CACHE: u64 = 3 << 15;
const ONE_HOP_CACHE: u64 = 1 << 15;
const IO: u64 = 1 << 17;
const UNCACHED: u64 = 1 << 18;

const SNOOP_HITM: u64 = 1 << 23;
const LOCKED: u64 = 1 << 25;
const TLB_HIT: u64 = 1 << 27;
const TLB_MISS: u64 = 1 << 28;
const TLB_WALK: u64 = 1 << 31;
const REMOTE: u64 = 1 << 37;
const SNOOP_FORWARD: u64 = 1 << 38;
const SNOOP_PEER: u64 = 1 << 39;

/// A field that holds a number.
struct NumberField {
    shift: u32,
    width: u32,
}

impl NumberField {
    fn of(&self, source: u64) -> u64 {
        source >> self.shift & ((1 << self.width) - 1)
    }
}

const MEM_LVL_NUM: NumberField = NumberField { shift: 33, width: 4 };
const MEM_HOPS: NumberField = NumberField { shift: 43, width: 3 };
const MEM_REGION: NumberField = NumberField { shift: 46, width: 5 };

/// `PERF_MEM_LVLNUM_*`.
mod lvlnum {
    pub const L1: u64 = 1;
    pub const L2: u64 = 2;
    pub const L3: u64 = 3;
    pub const L4: u64 = 4;
    pub const L2_MHB: u64 = 5;
    pub const MSC: u64 = 6;
    pub const L0: u64 = 7;
    pub const UNC: u64 = 8;
    pub const CXL: u64 = 9;
    pub const IO: u64 = 10;
    pub const ANY_CACHE: u64 = 11;
    pub const LFB: u64 = 12;
    pub const RAM: u64 = 13;
    pub const PMEM: u64 = 14;
}

/// `PERF_MEM_HOPS_0`.
const HOPS_SAME_NODE: u64 = 1;
const REGION_MMIO: u64 = 7;
/// This and the following regions are ranges of memory that the firmware defines.
const REGION_MEM0: u64 = 8;

/// The first value whose flags are set.
fn first<T: Copy>(source: u64, choices: &[(u64, T)]) -> Option<T> {
    choices.iter().find(|(flags, _)| source & flags != 0).map(|&(_, value)| value)
}

/// Whether the kernel filled the field in.
pub fn names_op(source: u64) -> bool {
    source & (OP_LOAD | OP_STORE) != 0
}

pub fn decode(source: u64, is_amd: bool) -> Access {
    let op = first(source, &[(OP_LOAD, Op::Load), (OP_STORE, Op::Store)]);
    op.map_or_else(Access::default, Access::new)
        .with_level(level(source, op, is_amd))
        .with_snoop(first(source, &[(SNOOP_HITM, Snoop::Hitm), (SNOOP_PEER, Snoop::Peer)]))
        .with_tlb(first(source, &[(TLB_MISS | TLB_WALK, Tlb::Miss), (TLB_HIT, Tlb::Hit)]))
        .with_locked(source & LOCKED != 0)
}

fn level(source: u64, op: Option<Op>, is_amd: bool) -> Option<Level> {
    let has = |flags: u64| source & flags != 0;
    let number = MEM_LVL_NUM.of(source);
    if has(MISS) && !has(HIT) {
        let unnamed = if op == Some(Op::Store) || number == lvlnum::L1 { Level::L1Miss } else { Level::L3Miss };
        return first(source, &[(L3, Level::L3Miss), (L2, Level::L2Miss), (L1, Level::L1Miss)]).or(Some(unnamed));
    }
    // Up to Broadwell, shared remote memory has the number of L3, and these two have none.
    if let Some(level) = first(source, &[(REMOTE_RAM, Level::RemoteDram), (IO, Level::Io), (UNCACHED, Level::Uncached)])
    {
        return Some(level);
    }
    // AMD sets the remote bit for another core complex of the same node too.
    let is_remote = has(REMOTE) && MEM_HOPS.of(source) != HOPS_SAME_NODE;
    Some(match number {
        lvlnum::L1..=lvlnum::L4 | lvlnum::ANY_CACHE if is_remote => Level::RemoteCache,
        lvlnum::L0 | lvlnum::L1 => Level::L1,
        lvlnum::L2 => Level::L2,
        lvlnum::L3 => Level::L3,
        lvlnum::L4 | lvlnum::MSC => Level::L4,
        lvlnum::L2_MHB => Level::L2Mhb,
        lvlnum::UNC => Level::Uncached,
        lvlnum::CXL => Level::Cxl,
        lvlnum::IO => Level::Io,
        lvlnum::ANY_CACHE if has(L3) => Level::L3,
        lvlnum::ANY_CACHE => Level::NearCache,
        lvlnum::LFB => Level::Lfb,
        // Panther Cove calls a device's registers memory, and tells them apart by the region.
        lvlnum::RAM if MEM_REGION.of(source) == REGION_MMIO => Level::Io,
        // Crestmont reports a remote cache as remote memory with a snoop.
        lvlnum::RAM if is_remote && has(SNOOP_HITM | SNOOP_FORWARD) => Level::RemoteCache,
        lvlnum::RAM if is_remote => Level::RemoteDram,
        // A region without a word on distance may be on any node. The page's home tells which.
        lvlnum::RAM if MEM_REGION.of(source) >= REGION_MEM0 && !has(LOCAL_RAM) => Level::L3Miss,
        lvlnum::RAM => Level::LocalDram,
        lvlnum::PMEM => Level::Pmem,
        _ if is_remote && has(SNOOP_PEER) => Level::RemoteCache,
        // AMD's first driver has no numbers. It calls a cache of the same node one hop away, with L3 if it is the core's own.
        _ if is_amd && has(ONE_HOP_CACHE) && !has(L3) => Level::NearCache,
        _ => {
            let caches = [(L1, Level::L1), (LFB, Level::Lfb), (L2, Level::L2), (L3, Level::L3)];
            return first(source, &caches)
                .or(first(source, &[(LOCAL_RAM, Level::LocalDram), (REMOTE_CACHE, Level::RemoteCache)]));
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Built from the field values in the kernel's header, not from the constants above.
    fn load(flags: u64, number: u64, remote: u64, hops: u64, snoop: u64, forward: u64) -> u64 {
        2 | flags << 5 | snoop << 19 | number << 33 | remote << 37 | forward << 38 | hops << 43
    }

    #[test]
    fn every_generation_names_the_right_level() {
        let cases = [
            ("Intel L3 miss", load(4, 3, 0, 0, 1, 0), Level::L3Miss),
            ("Intel I/O", load(0x1002, 15, 0, 0, 2, 0), Level::Io),
            ("Intel uncached", load(0x2002, 15, 0, 0, 2, 0), Level::Uncached),
            ("Broadwell remote cache", load(0x402, 3, 1, 0, 0x10, 0), Level::RemoteCache),
            ("Broadwell shared remote DRAM", load(0x102, 3, 1, 0, 4, 0), Level::RemoteDram),
            ("local DRAM", load(0x82, 13, 0, 0, 4, 0), Level::LocalDram),
            ("Skylake remote DRAM", load(2, 13, 1, 0, 0xa, 0), Level::RemoteDram),
            ("Skylake remote forward", load(2, 11, 1, 0, 0, 1), Level::RemoteCache),
            ("Skylake remote PMEM", load(2, 14, 1, 0, 4, 0), Level::Pmem),
            ("Crestmont remote snoop", load(2, 13, 1, 0, 0x10, 0), Level::RemoteCache),
            ("Lion Cove miss with HITM", load(0x44, 3, 0, 0, 0x10, 0), Level::L3Miss),
            ("Zen 3 local cache", load(0x442, 11, 0, 1, 0, 0), Level::L3),
            ("Zen 4 near complex", load(0x402, 11, 1, 1, 0, 0), Level::NearCache),
            ("Zen far cache", load(0x802, 11, 1, 2, 0, 0), Level::RemoteCache),
            ("Zen remote DRAM", load(0x102, 13, 1, 2, 0, 0), Level::RemoteDram),
            ("Zen 4 CXL", load(0, 9, 1, 2, 0, 0), Level::Cxl),
            ("Zen 3 local cache on Linux 6.1", load(0x442, 0, 0, 0, 0, 0), Level::L3),
            ("Zen 4 near complex on Linux 6.1", load(0x402, 0, 0, 0, 0, 0), Level::NearCache),
            ("an old Intel remote cache", load(0x402, 0, 0, 0, 0, 0), Level::RemoteCache),
            ("a kernel without level numbers", load(0x12, 0, 0, 0, 2, 0), Level::Lfb),
            ("Panther Cove L0", load(2, 7, 0, 0, 2, 0), Level::L1),
            ("Panther Cove MMIO", load(2, 13, 0, 0, 4, 0) | 7 << 46, Level::Io),
            ("Panther Cove local memory", load(0x82, 13, 0, 0, 4, 0) | 8 << 46, Level::LocalDram),
            ("Panther Cove remote memory", load(0x102, 13, 1, 0, 4, 0) | 9 << 46, Level::RemoteDram),
            ("Panther Cove memory of unknown distance", load(2, 13, 0, 0, 4, 0) | 9 << 46, Level::L3Miss),
            ("a kernel with region bits", load(0x82, 13, 0, 0, 2, 0) | 5 << 46, Level::LocalDram),
        ];
        for (case, source, level) in cases {
            assert_eq!(decode(source, case.starts_with("Zen")).level(), Some(level), "{case}");
        }
    }

    #[test]
    fn no_data_is_unknown_in_every_field() {
        assert_eq!(decode(0x1e05080021, false), Access::default());
    }

    #[test]
    fn a_store_knows_only_the_first_level() {
        assert_eq!(decode(0x1e05080184, false), Access::new(Op::Store).with_level(Some(Level::L1Miss)));
    }
}
