//! Why costly code has no names.

use std::sync::Arc;

use crate::analyses::runtime::{Platform, Runtime};
use crate::model::sideband::FileId;
use crate::query::Scan;

/// A module whose unnamed code has this part of the cost is worth a word.
const NOTABLE: f64 = 0.2;

/// A module whose unnamed code has much of the cost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unnamed {
    /// Its name.
    pub module: Arc<str>,
    /// What is missing.
    pub gap: NamingGap,
}

/// What a module lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NamingGap {
    /// The runtime wrote no map of the code that it generated.
    PerfMap(Platform),
    /// The kernel's symbols were not readable, or are those of another kernel.
    KernelSymbols,
    /// The recording has no build id, so no file can be matched to it.
    BuildId,
    /// No file with this build id has symbols.
    Symbols(String),
}

impl Unnamed {
    /// `modules` has each module's unnamed share of the cost, largest first.
    pub(super) fn find<'a>(scan: &Scan, mut modules: impl Iterator<Item = (&'a Arc<str>, f64)>) -> Option<Self> {
        let (module, _) = modules.next().filter(|&(_, share)| share >= NOTABLE)?;
        let gap = match &**module {
            FileId::JIT => NamingGap::PerfMap(Runtime::of(scan.recordings.first()?).platform),
            FileId::KERNEL => NamingGap::KernelSymbols,
            name => {
                let known = scan.recordings.iter().flat_map(|recording| &recording.spaces().modules);
                let binary = known.filter(|known| known.file.base_name() == name).max_by_key(|known| &known.build_id);
                // The vDSO has no file to get names from.
                let build_id = binary.filter(|binary| binary.file.is_file())?.build_id.clone();
                build_id.map_or(NamingGap::BuildId, NamingGap::Symbols)
            }
        };
        Some(Self { module: module.clone(), gap })
    }
}
