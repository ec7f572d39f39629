//! The x86 processor generations that memlat tells apart, and their CPUID models.

use std::ops::RangeInclusive;

/// Processors whose performance monitoring is alike. A server has its own generation where its uncore or its events for
/// remote memory set it apart from the desktop part with the same core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Generation {
    /// Desktop Nehalem and Westmere.
    Nehalem,
    NehalemEp,
    /// Also Westmere-EX.
    NehalemEx,
    WestmereEp,
    SandyBridge,
    SandyBridgeEp,
    IvyBridge,
    IvyBridgeEp,
    Haswell,
    HaswellEp,
    /// Also Xeon D-1500.
    Broadwell,
    BroadwellEp,
    /// Also Kaby, Coffee and Comet Lake.
    Skylake,
    /// Also Cascade and Cooper Lake.
    SkylakeSp,
    CannonLake,
    /// Also Tiger and Rocket Lake.
    IceLake,
    IceLakeSp,
    /// Also Raptor Lake.
    AlderLake,
    /// Also Emerald Rapids.
    SapphireRapids,
    /// Also Arrow Lake-U.
    MeteorLake,
    GraniteRapids,
    /// Also Arrow and Panther Lake.
    LunarLake,
    DiamondRapids,
    SierraForest,
    ClearwaterForest,
    Zen2,
    Zen3,
    Zen4,
    Zen5,
}

/// Each model's generation, family and number, and its name in the kernel's `intel-family.h`.
const INTEL_MODELS: &[(Generation, u32, u32, &str)] = &[
    (Generation::Nehalem, 6, 0x1e, "NEHALEM"),
    (Generation::Nehalem, 6, 0x1f, "NEHALEM_G"),
    (Generation::Nehalem, 6, 0x25, "WESTMERE"),
    (Generation::NehalemEp, 6, 0x1a, "NEHALEM_EP"),
    (Generation::NehalemEx, 6, 0x2e, "NEHALEM_EX"),
    (Generation::NehalemEx, 6, 0x2f, "WESTMERE_EX"),
    (Generation::WestmereEp, 6, 0x2c, "WESTMERE_EP"),
    (Generation::SandyBridge, 6, 0x2a, "SANDYBRIDGE"),
    (Generation::SandyBridgeEp, 6, 0x2d, "SANDYBRIDGE_X"),
    (Generation::IvyBridge, 6, 0x3a, "IVYBRIDGE"),
    (Generation::IvyBridgeEp, 6, 0x3e, "IVYBRIDGE_X"),
    (Generation::Haswell, 6, 0x3c, "HASWELL"),
    (Generation::Haswell, 6, 0x45, "HASWELL_L"),
    (Generation::Haswell, 6, 0x46, "HASWELL_G"),
    (Generation::HaswellEp, 6, 0x3f, "HASWELL_X"),
    (Generation::Broadwell, 6, 0x3d, "BROADWELL"),
    (Generation::Broadwell, 6, 0x47, "BROADWELL_G"),
    (Generation::Broadwell, 6, 0x56, "BROADWELL_D"),
    (Generation::BroadwellEp, 6, 0x4f, "BROADWELL_X"),
    (Generation::Skylake, 6, 0x4e, "SKYLAKE_L"),
    (Generation::Skylake, 6, 0x5e, "SKYLAKE"),
    (Generation::Skylake, 6, 0x8e, "KABYLAKE_L"),
    (Generation::Skylake, 6, 0x9e, "KABYLAKE"),
    (Generation::Skylake, 6, 0xa5, "COMETLAKE"),
    (Generation::Skylake, 6, 0xa6, "COMETLAKE_L"),
    (Generation::SkylakeSp, 6, 0x55, "SKYLAKE_X"),
    (Generation::CannonLake, 6, 0x66, "CANNONLAKE_L"),
    (Generation::IceLake, 6, 0x7d, "ICELAKE"),
    (Generation::IceLake, 6, 0x7e, "ICELAKE_L"),
    (Generation::IceLake, 6, 0x8c, "TIGERLAKE_L"),
    (Generation::IceLake, 6, 0x8d, "TIGERLAKE"),
    (Generation::IceLake, 6, 0xa7, "ROCKETLAKE"),
    (Generation::IceLakeSp, 6, 0x6a, "ICELAKE_X"),
    (Generation::IceLakeSp, 6, 0x6c, "ICELAKE_D"),
    (Generation::AlderLake, 6, 0x97, "ALDERLAKE"),
    (Generation::AlderLake, 6, 0x9a, "ALDERLAKE_L"),
    (Generation::AlderLake, 6, 0xb7, "RAPTORLAKE"),
    (Generation::AlderLake, 6, 0xba, "RAPTORLAKE_P"),
    (Generation::AlderLake, 6, 0xbf, "RAPTORLAKE_S"),
    (Generation::SapphireRapids, 6, 0x8f, "SAPPHIRERAPIDS_X"),
    (Generation::SapphireRapids, 6, 0xcf, "EMERALDRAPIDS_X"),
    (Generation::MeteorLake, 6, 0xaa, "METEORLAKE_L"),
    (Generation::MeteorLake, 6, 0xac, "METEORLAKE"),
    (Generation::MeteorLake, 6, 0xb5, "ARROWLAKE_U"),
    (Generation::GraniteRapids, 6, 0xad, "GRANITERAPIDS_X"),
    (Generation::GraniteRapids, 6, 0xae, "GRANITERAPIDS_D"),
    (Generation::LunarLake, 6, 0xbd, "LUNARLAKE_M"),
    (Generation::LunarLake, 6, 0xc5, "ARROWLAKE_H"),
    (Generation::LunarLake, 6, 0xc6, "ARROWLAKE"),
    (Generation::LunarLake, 6, 0xcc, "PANTHERLAKE_L"),
    (Generation::DiamondRapids, 19, 0x01, "PANTHERCOVE_X"),
    (Generation::SierraForest, 6, 0xaf, "ATOM_CRESTMONT_X"),
    (Generation::ClearwaterForest, 6, 0xdd, "ATOM_DARKMONT_X"),
];

/// Each generation's family and range of models, and the processors in that range.
const AMD_MODELS: &[(Generation, u32, RangeInclusive<u32>, &str)] = &[
    (Generation::Zen2, 0x17, 0x30..=0x4f, "Rome, Castle Peak"),
    (Generation::Zen2, 0x17, 0x60..=0xaf, "Renoir, Matisse, Mendocino"),
    (Generation::Zen3, 0x19, 0x00..=0x0f, "Milan, Chagall"),
    (Generation::Zen3, 0x19, 0x20..=0x5f, "Vermeer, Trento, Rembrandt, Cezanne"),
    (Generation::Zen4, 0x19, 0x10..=0x1f, "Genoa, Storm Peak"),
    (Generation::Zen4, 0x19, 0x60..=0xaf, "Raphael, Phoenix, Bergamo, Siena"),
    (Generation::Zen5, 0x1a, 0x00..=0x2f, "Turin, Strix Point"),
    (Generation::Zen5, 0x1a, 0x40..=0x4f, "Granite Ridge"),
    (Generation::Zen5, 0x1a, 0x60..=0x7f, "Krackan Point, Strix Halo"),
];

impl Generation {
    pub(super) fn of_intel(family: u32, model: u32) -> Option<Self> {
        let mut models = INTEL_MODELS.iter();
        models.find_map(|&(generation, its_family, number, _)| {
            (its_family == family && number == model).then_some(generation)
        })
    }

    pub(super) fn of_amd(family: u32, model: u32) -> Option<Self> {
        let mut ranges = AMD_MODELS.iter();
        ranges.find_map(|(generation, its_family, numbers, _)| {
            (*its_family == family && numbers.contains(&model)).then_some(*generation)
        })
    }

    /// Whether a PEBS record has one latency for the whole load. Later ones time the cache access and the instruction
    /// separately.
    pub(super) fn has_single_latency(self) -> bool {
        self.is_before_ice_lake() || matches!(self, Self::IceLake | Self::IceLakeSp)
    }

    /// Whether PEBS tells a modified line in a neighbouring core from a clean one that the neighbour forwarded. From
    /// Ice Lake to Granite Rapids both have one code, which the kernel calls HITM.
    pub(super) fn has_exact_local_hitm(self) -> bool {
        self.is_before_ice_lake()
            || matches!(self, Self::LunarLake | Self::DiamondRapids | Self::SierraForest | Self::ClearwaterForest)
    }

    fn is_before_ice_lake(self) -> bool {
        use Generation::*;
        matches!(
            self,
            Nehalem
                | NehalemEp
                | NehalemEx
                | WestmereEp
                | SandyBridge
                | SandyBridgeEp
                | IvyBridge
                | IvyBridgeEp
                | Haswell
                | HaswellEp
                | Broadwell
                | BroadwellEp
                | Skylake
                | SkylakeSp
                | CannonLake
        )
    }
}
