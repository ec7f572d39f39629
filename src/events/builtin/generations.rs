//! The sets of processor generations that the rows of the two tables apply to.

use memlat_analysis::model::generation::Generation;

/// A set of processor generations, a bit each.
pub type Generations = u64;

pub const fn only(generation: Generation) -> Generations {
    1 << generation as u32
}

// The abbreviations are those of Intel's event lists.
pub const NHM_EP: Generations = only(Generation::NehalemEp);
pub const NHM_EX: Generations = only(Generation::NehalemEx);
pub const WSM_EP: Generations = only(Generation::WestmereEp);
pub const JKT: Generations = only(Generation::SandyBridgeEp);
pub const IVT: Generations = only(Generation::IvyBridgeEp);
pub const HSX: Generations = only(Generation::HaswellEp);
pub const BDX: Generations = only(Generation::BroadwellEp);
pub const SKX: Generations = only(Generation::SkylakeSp);
pub const ICX: Generations = only(Generation::IceLakeSp);
pub const SPR: Generations = only(Generation::SapphireRapids);
pub const GNR: Generations = only(Generation::GraniteRapids);
pub const SRF: Generations = only(Generation::SierraForest);
pub const CWF: Generations = only(Generation::ClearwaterForest);
pub const ZEN2: Generations = only(Generation::Zen2);
pub const ZEN3: Generations = only(Generation::Zen3);
pub const ZEN4: Generations = only(Generation::Zen4);
pub const ZEN5: Generations = only(Generation::Zen5);
// Desktop and laptop parts share a server's core, but neither its uncore nor its remote memory.
pub const IVB: Generations = only(Generation::IvyBridge);
pub const HSW: Generations = only(Generation::Haswell);
pub const BDW: Generations = only(Generation::Broadwell);
pub const SKL: Generations = only(Generation::Skylake);
pub const ICL: Generations = only(Generation::IceLake);
pub const ADL: Generations = only(Generation::AlderLake);
/// Any other processor. It gets what sysfs names.
pub const OTHER: Generations = !(SERVERS | FOUR_SLOTS | SUNNY_COVE | GOLDEN_COVE);
/// The bit of a model that has no [`Generation`].
pub const UNKNOWN: Generations = 1 << (Generations::BITS - 1);

pub const SERVERS: Generations =
    NHM_EP | NHM_EX | WSM_EP | JKT | IVT | HSX | BDX | SKX_ON | SRF | CWF | ZEN2 | ZEN3 | ZEN4_ON;
pub const ZEN4_ON: Generations = ZEN4 | ZEN5;
/// The P-core servers from Skylake on.
pub const SKX_ON: Generations = SKX | ICX | SPR | GNR;
pub const BEFORE_SKYLAKE: Generations = IVT | IVB | HSX | HSW | BDX | BDW;
pub const SKYLAKE: Generations = SKX | SKL;
pub const FOUR_SLOTS: Generations = BEFORE_SKYLAKE | SKYLAKE;
pub const SUNNY_COVE: Generations = ICX | ICL;
/// Golden Cove and Redwood Cove.
pub const GOLDEN_COVE: Generations = SPR | GNR | ADL;
