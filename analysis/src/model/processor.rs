//! Which processor took the samples.

use serde::{Deserialize, Serialize};

use crate::model::generation::Generation;
use crate::model::sample::Level;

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

impl Processor {
    /// Whether CPUID names Intel.
    pub fn is_intel(&self) -> bool {
        self.signature.as_ref().is_some_and(|signature| signature.vendor == "GenuineIntel")
    }

    /// Whether CPUID names AMD.
    pub fn is_amd(&self) -> bool {
        self.signature.as_ref().is_some_and(|signature| signature.vendor == "AuthenticAMD")
    }

    /// Its generation, if memlat knows the model.
    pub fn generation(&self) -> Option<Generation> {
        let Signature { family, model, .. } = *self.signature.as_ref()?;
        if self.is_intel() {
            Generation::of_intel(family, model)
        } else if self.is_amd() {
            Generation::of_amd(family, model)
        } else {
            None
        }
    }

    /// Whether PEBS times the cache access and the whole instruction separately, as it does from Sapphire Rapids and
    /// Alder Lake on. The threshold then tests the instruction's latency.
    pub fn has_split_latency(&self) -> bool {
        self.is_intel() && !self.generation().is_some_and(Generation::has_single_latency)
    }

    /// Whether any sample can be marked HITM. The kernel leaves the mark out on Zen 3, where it is not reliable.
    pub fn reports_hitm(&self) -> bool {
        self.generation() != Some(Generation::Zen3)
    }

    /// Whether a HITM sample that `level` served proves that another core had modified the line.
    ///
    /// Within the core's own L3 it often does not. Many Intel cores also mark a clean line that a neighbour forwarded,
    /// and AMD marks any dirty line, even one that the thread wrote itself.
    pub fn hitm_proves_write(&self, level: Option<Level>) -> bool {
        matches!(level, Some(Level::NearCache | Level::RemoteCache))
            || self.generation().is_some_and(Generation::has_exact_local_hitm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn processor(vendor: &str, family: u32, model: u32) -> Processor {
        Processor { name: None, signature: Some(Signature { vendor: vendor.to_owned(), family, model, stepping: 0 }) }
    }

    #[test]
    fn a_local_hitm_proves_a_write_only_where_the_processor_tells_modified_from_forwarded() {
        let cases = [
            ("Skylake-SP", processor("GenuineIntel", 6, 0x55), true),
            ("Ice Lake-SP", processor("GenuineIntel", 6, 0x6a), false),
            ("Sapphire Rapids", processor("GenuineIntel", 6, 0x8f), false),
            ("Meteor Lake", processor("GenuineIntel", 6, 0xaa), false),
            ("Sierra Forest", processor("GenuineIntel", 6, 0xaf), true),
            ("Genoa", processor("AuthenticAMD", 25, 0x11), false),
            ("an unidentified processor", Processor::default(), false),
        ];
        for (name, processor, is_exact) in cases {
            assert_eq!(processor.hitm_proves_write(Some(Level::L3)), is_exact, "{name}");
            assert!(processor.hitm_proves_write(Some(Level::RemoteCache)), "{name}");
        }
    }

    #[test]
    fn the_models_of_zen_3_and_zen_4_interleave() {
        let reports_hitm =
            [0x01, 0x11, 0x21, 0x50, 0x61].map(|model| processor("AuthenticAMD", 25, model).reports_hitm());
        assert_eq!(reports_hitm, [false, true, false, false, true]);
    }

    #[test]
    fn an_intel_model_that_is_too_new_to_be_listed_splits_its_latency() {
        let is_split = [0x6a, 0x8f, 0xfe].map(|model| processor("GenuineIntel", 6, model).has_split_latency());
        assert_eq!(is_split, [false, true, true]);
    }
}
