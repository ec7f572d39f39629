//! The registers of an AMD IBS operation sample, which `PERF_SAMPLE_RAW` carries.
//!
//! They say two things that the kernel's own fields leave out: whether a load is a software prefetch, and how long its
//! translation took. Before Linux 6.1 they are all that there is. The bits are named as in the kernel's `amd-ibs.h`.

use crate::format::bytes::Bytes;
use crate::model::sample::{Access, Level, Op, Snoop, Tlb};

/// `IBS_CAPS_ZEN4`: the data source has five bits and new codes.
const CAPS_ZEN4: u32 = 1 << 11;
/// The control register, the instruction's address and `IbsOpData` come before those that are read here.
const SKIPPED_REGISTERS: u64 = 3;

// IbsOpData2.
const DATA_SRC_LO: u64 = 0b111;
const RMT_NODE: u64 = 1 << 4;
/// Clear if the line was modified.
const CACHE_HIT_ST: u64 = 1 << 5;
const DATA_SRC_HI_SHIFT: u32 = 6;

// IbsOpData3.
const LD_OP: u64 = 1 << 0;
const ST_OP: u64 = 1 << 1;
const DC_L1TLB_MISS: u64 = 1 << 2;
const DC_L2TLB_MISS: u64 = 1 << 3;
const DC_MISS: u64 = 1 << 7;
const DC_UC_MEM_ACC: u64 = 1 << 14;
const DC_LOCKED_OP: u64 = 1 << 15;
const DC_MISS_NO_MAB_ALLOC: u64 = 1 << 16;
const DC_LIN_ADDR_VALID: u64 = 1 << 17;
const DC_PHY_ADDR_VALID: u64 = 1 << 18;
const L2_MISS: u64 = 1 << 20;
const SW_PF: u64 = 1 << 21;
const DC_MISS_LAT_SHIFT: u32 = 32;
const TLB_REFILL_LAT_SHIFT: u32 = 48;

// Data sources up to Zen 3.
const LOC_CACHE: u64 = 2;
const REM_CACHE: u64 = 4;
// From Zen 4 on.
const EXT_LOC_CACHE: u64 = 1;
const EXT_NEAR_CCX_CACHE: u64 = 2;
const EXT_FAR_CCX_CACHE: u64 = 5;
const EXT_PMEM: u64 = 6;
const EXT_EXT_MEM: u64 = 8;
// In both.
const DRAM: u64 = 3;
const IO: u64 = 7;

#[derive(Clone, Copy, Debug)]
pub(super) struct IbsOp {
    is_zen4: bool,
    data2: u64,
    data3: u64,
    linear_address: u64,
    physical_address: u64,
}

impl IbsOp {
    /// `None` if the raw data is too short to be an operation's, or the operation touched no memory.
    pub fn read(raw: &[u8]) -> Option<Self> {
        let mut raw = Bytes(raw);
        let is_zen4 = raw.u32()? & CAPS_ZEN4 != 0;
        raw.words(SKIPPED_REGISTERS)?;
        let op = Self {
            is_zen4,
            data2: raw.u64()?,
            data3: raw.u64()?,
            linear_address: raw.u64()?,
            physical_address: raw.u64()?,
        };
        op.has(LD_OP | ST_OP).then_some(op)
    }

    fn has(self, flags: u64) -> bool {
        self.data3 & flags != 0
    }

    /// The hardware calls it a load and gives it a latency, but nothing waits for it.
    pub fn is_prefetch(self) -> bool {
        self.has(SW_PF)
    }

    pub fn address(self) -> Option<u64> {
        self.has(DC_LIN_ADDR_VALID).then_some(self.linear_address)
    }

    pub fn physical_address(self) -> Option<u64> {
        self.has(DC_PHY_ADDR_VALID).then_some(self.physical_address)
    }

    /// Cycles from a load's L1 miss until its data arrived. It is 0 for a hit or a store.
    pub fn miss_latency(self) -> u64 {
        if self.has(LD_OP) && self.has(DC_MISS) { u64::from((self.data3 >> DC_MISS_LAT_SHIFT) as u16) } else { 0 }
    }

    /// The same, and before it the cycles in which a load waited for its translation.
    pub fn whole_latency(self) -> u64 {
        let refill = if self.has(LD_OP) && self.has(DC_L1TLB_MISS) { self.data3 >> TLB_REFILL_LAT_SHIFT } else { 0 };
        refill + self.miss_latency()
    }

    /// What a later kernel would have put into the sample's data source.
    pub fn access(self) -> Access {
        let level = self.level();
        // Zen 3 does not report the line's state reliably, and the registers do not tell it from Zen 2.
        let is_hitm = self.is_zen4
            && self.data2 & CACHE_HIT_ST == 0
            && matches!(level, Some(Level::L3 | Level::NearCache | Level::RemoteCache));
        let tlb = if self.has(DC_L1TLB_MISS) && self.has(DC_L2TLB_MISS) { Tlb::Miss } else { Tlb::Hit };
        Access::new(if self.has(LD_OP) { Op::Load } else { Op::Store })
            .with_level(level)
            .with_snoop(is_hitm.then_some(Snoop::Hitm))
            .with_tlb(self.has(DC_LIN_ADDR_VALID).then_some(tlb))
            .with_locked(self.has(DC_LOCKED_OP))
    }

    fn level(self) -> Option<Level> {
        let source = self.load_source();
        if self.has(DC_UC_MEM_ACC) && source != Some(Level::Io) {
            return Some(Level::Uncached);
        }
        if !self.has(DC_MISS) {
            return Some(Level::L1);
        }
        let joined_earlier_miss = self.has(DC_MISS_NO_MAB_ALLOC);
        // Erratum 1293: on Zen 3 the other bits are undefined for such a load.
        if joined_earlier_miss && !self.is_zen4 {
            return Some(Level::Lfb);
        }
        if !self.has(L2_MISS) {
            return Some(Level::L2);
        }
        source.or(joined_earlier_miss.then_some(Level::Lfb))
    }

    /// Who served a load that missed the L2.
    fn load_source(self) -> Option<Level> {
        if !self.has(LD_OP) {
            return None;
        }
        let high_bits = if self.is_zen4 { self.data2 >> DATA_SRC_HI_SHIFT & 0b11 } else { 0 };
        let source = high_bits << DATA_SRC_LO.count_ones() | self.data2 & DATA_SRC_LO;
        Some(match (self.is_zen4, source) {
            (_, DRAM) if self.data2 & RMT_NODE != 0 => Level::RemoteDram,
            (_, DRAM) => Level::LocalDram,
            (_, IO) => Level::Io,
            (false, LOC_CACHE) | (true, EXT_LOC_CACHE) => Level::L3,
            (false, REM_CACHE) | (true, EXT_FAR_CCX_CACHE) => Level::RemoteCache,
            (true, EXT_NEAR_CCX_CACHE) => Level::NearCache,
            (true, EXT_PMEM) => Level::Pmem,
            (true, EXT_EXT_MEM) => Level::Cxl,
            _ => return None,
        })
    }
}
