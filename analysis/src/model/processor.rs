//! Which processor took the samples.

use serde::{Deserialize, Serialize};

/// A processor as CPUID describes it. Other architectures have at most a name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Processor {
    /// The marketing name.
    pub name: Option<String>,
    /// The x86 identification.
    pub signature: Option<Signature>,
}

/// The CPUID fields that tell one generation from another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// `GenuineIntel` or `AuthenticAMD`.
    pub vendor: String,
    /// The display family.
    pub family: u32,
    /// The display model.
    pub model: u32,
    /// The stepping.
    pub stepping: u32,
}

/// Family 6 models whose PEBS weight is the whole latency of the load: Nehalem to Ice Lake and its peers.
const WHOLE_LATENCY_MODELS: &[u32] = &[
    0x1a, 0x1e, 0x1f, 0x2e, 0x25, 0x2c, 0x2f, 0x2a, 0x2d, 0x3a, 0x3e, 0x3c, 0x3f, 0x45, 0x46, 0x3d, 0x47, 0x4f, 0x56,
    0x4e, 0x5e, 0x55, 0x8e, 0x9e, 0xa5, 0xa6, 0x66, 0x6a, 0x6c, 0x7d, 0x7e, 0x8c, 0x8d, 0xa7,
];

impl Processor {
    /// Whether CPUID names Intel.
    pub fn is_intel(&self) -> bool {
        self.signature.as_ref().is_some_and(|signature| signature.vendor == "GenuineIntel")
    }

    /// Whether CPUID names AMD.
    pub fn is_amd(&self) -> bool {
        self.signature.as_ref().is_some_and(|signature| signature.vendor == "AuthenticAMD")
    }

    /// What the weight of a PEBS sample measures on this processor.
    pub fn pebs_latency_meaning(&self) -> &'static str {
        match self.signature.as_ref().filter(|_| self.is_intel()) {
            Some(Signature { family: 6, model, .. }) if WHOLE_LATENCY_MODELS.contains(model) => {
                "core cycles from the load's dispatch until its data arrives, queueing included"
            }
            Some(_) => "core cycles of the cache access alone, so not comparable with Ice Lake and older",
            None => "core cycles, as the unidentified processor reported them",
        }
    }
}
