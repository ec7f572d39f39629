//! An opened recording, whichever format it came in.

mod dataset;
mod memory;
mod open;

use std::sync::{Arc, OnceLock};

pub use dataset::{Dataset, Mismatch};
use memory::MemoryStore;

use crate::format::store::{Contents, Store};
use crate::model::header::Header;
use crate::model::layout::Layout;
use crate::model::losses::Losses;
use crate::model::name::Names;
use crate::model::sample::Batch;
use crate::model::sideband::Sideband;
use crate::model::warning::{Coverage, Warning};

use crate::model::ids::Nanos;
use crate::model::instruction::InstructionInfo;
use crate::model::memory_speed::MemorySpeed;
use crate::resolve::code::types::SampledAddresses;
use crate::resolve::code_ids::CodeIds;
use crate::resolve::footprint::Footprint;
use crate::resolve::instructions::Instructions;
use crate::resolve::objects::{Evidence, Object, ObjectId, Objects};
use crate::resolve::patterns::{Patterns, Profile};
use crate::resolve::spaces::{SpaceId, Spaces, Window};
use crate::resolve::symbols::{Binaries, ByBuildId, Location, Symbols};
use crate::resolve::type_table::TypeTable;

/// A `.mlat` or perf.data file. Its side-band records are in memory; its samples are read for each query.
pub struct Recording {
    /// What was recorded.
    pub header: Header,
    /// By time.
    sideband: Vec<Sideband>,
    pub(crate) store: Box<dyn Store>,
    /// Its place in its dataset.
    pub(crate) position: usize,
    binaries: Arc<dyn Binaries>,
    names: Names,
    memory_speed: Option<MemorySpeed>,
    spaces: OnceLock<Spaces>,
    symbols: OnceLock<Symbols>,
    objects: OnceLock<Objects>,
    instructions: OnceLock<Instructions>,
    pub(crate) code_ids: CodeIds,
    /// These come from the samples, so the first query that needs one fills it in.
    pub(crate) footprint: OnceLock<Footprint>,
    pub(crate) patterns: OnceLock<Patterns>,
    pub(crate) types: OnceLock<TypeTable>,
    pub(crate) sampled_code: OnceLock<Vec<(Location, SampledAddresses)>>,
    pub(crate) analysed_code: OnceLock<()>,
}

impl Recording {
    fn new(Contents { header, mut sideband, store }: Contents) -> Self {
        sideband.sort_by_key(Sideband::time);
        let speed = |record: &Sideband| if let Sideband::MemorySpeed(speed) = record { Some(*speed) } else { None };
        Self {
            memory_speed: sideband.iter().find_map(speed),
            header,
            sideband,
            store,
            position: 0,
            binaries: Arc::new(ByBuildId::new(Vec::new())),
            names: Names::default(),
            spaces: OnceLock::new(),
            symbols: OnceLock::new(),
            objects: OnceLock::new(),
            instructions: OnceLock::new(),
            footprint: OnceLock::new(),
            patterns: OnceLock::new(),
            types: OnceLock::new(),
            code_ids: CodeIds::default(),
            sampled_code: OnceLock::new(),
            analysed_code: OnceLock::new(),
        }
    }

    /// A recording that is no file. It copies the batches, which must have every stored column.
    pub fn in_memory<'a>(
        header: Header,
        sideband: Vec<Sideband>,
        batches: impl IntoIterator<Item = &'a Batch>,
    ) -> Self {
        Self::new(Contents { header, sideband, store: Box::new(MemoryStore::new(batches)) })
    }

    /// Looks in `binaries` for names that the recording does not hold. The default is [`ByBuildId`] with no folders.
    pub fn with_binaries(self, binaries: Arc<dyn Binaries>) -> Self {
        Self { binaries, ..self.without_resolvers() }
    }

    fn in_dataset(self, position: usize, names: &Names, memory_speed: Option<MemorySpeed>) -> Self {
        Self { position, names: names.clone(), memory_speed, ..self.without_resolvers() }
    }

    /// Forgets all that was resolved, which depends on the binaries and on the table of names.
    fn without_resolvers(self) -> Self {
        let Self { header, sideband, store, binaries, names, .. } = self;
        Self { binaries, names, ..Self::new(Contents { header, sideband, store }) }
    }

    /// The texts of the names in its columns and objects.
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// Everything but the samples, by time.
    pub fn sideband(&self) -> &[Sideband] {
        &self.sideband
    }

    /// Threads and mappings over time.
    pub(crate) fn spaces(&self) -> &Spaces {
        self.spaces.get_or_init(|| Spaces::new(&self.sideband, &self.names))
    }

    pub(crate) fn symbols(&self) -> &Symbols {
        self.symbols
            .get_or_init(|| Symbols::new(&self.spaces().modules, &self.sideband, self.binaries.clone(), &self.names))
    }

    pub(crate) fn objects(&self) -> &Objects {
        self.objects.get_or_init(|| {
            Objects::new(Evidence {
                sideband: &self.sideband,
                spaces: self.spaces(),
                symbols: self.symbols(),
                balances_pages: self.header.balances_pages(),
            })
        })
    }

    /// The object at an address of a space.
    pub(crate) fn object_at(&self, space: SpaceId, address: u64, time: Nanos) -> Option<ObjectId> {
        let place = (space, self.spaces().mapping_at(space, address, time));
        self.objects().within((self.spaces(), self.symbols()), place, address, time, &mut Window::default())
    }

    /// The object that a value of [`Column::Object`](crate::model::sample::Column::Object) stands for.
    pub fn object(&self, id: u64) -> Option<Object> {
        self.objects().get(self.symbols(), id)
    }

    pub(crate) fn instructions(&self) -> &Instructions {
        self.instructions.get_or_init(|| Instructions::new(&self.spaces().modules, &self.sideband))
    }

    /// What the machine code says about an instruction.
    pub(crate) fn instruction(&self, location: Location) -> Option<Arc<InstructionInfo>> {
        self.instructions().get(self.symbols(), location)
    }

    /// The profile that a value of [`Column::Profile`](crate::model::sample::Column::Profile) stands for.
    pub fn profile(&self, id: u64) -> Option<&Profile> {
        self.patterns.get()?.get(id)
    }

    /// The layout of a type that a query by [`Column::Type`](crate::model::sample::Column::Type) has named.
    pub fn layout(&self, name: &str, size: u64) -> Option<&Layout> {
        self.types.get()?.layouts().find(|layout| layout.name == name && layout.size == size)
    }

    /// What the machine's caches and memory gave once the workload had ended, if that was measured. In a [`Dataset`],
    /// all recordings of one kind of processor have the same.
    pub fn memory_speed(&self) -> Option<&MemorySpeed> {
        self.memory_speed.as_ref()
    }

    /// How many samples it holds, of every operation. Some may turn out damaged: see [`Scan::samples`](crate::query::Scan::samples).
    pub fn samples(&self) -> u64 {
        self.store.chunks().iter().map(|&samples| u64::from(samples)).sum()
    }

    /// The sum of what `pick` finds in the side-band records, if it finds anything.
    fn total(&self, pick: impl Fn(&Sideband) -> Option<u64>) -> Option<u64> {
        self.sideband.iter().filter_map(pick).reduce(u64::saturating_add)
    }

    /// How many samples were taken but never reached the file.
    pub fn lost(&self) -> u64 {
        let mut losses = Losses::default();
        losses.extend(&self.sideband);
        losses.total()
    }

    /// How often the kernel paused sampling because it was too frequent.
    pub fn throttled(&self) -> u64 {
        self.total(|record| (*record == Sideband::Throttled).then_some(1)).unwrap_or(0)
    }

    /// All the CPU time that the target used while it was recorded, sampled or not.
    pub fn cpu_time(&self) -> Option<Nanos> {
        self.total(|record| if let Sideband::CpuTime { nanos } = record { Some(*nanos) } else { None })
    }

    /// How many cycles a second the cores made, if that was measured.
    pub fn core_hertz(&self) -> Option<u64> {
        self.total(|record| if let Sideband::CoreFrequency { hertz } = record { Some(*hertz) } else { None })
    }

    /// How much of the target's work the samples cover.
    pub fn coverage(&self) -> Coverage {
        let coverage =
            |record: &Sideband| if let Sideband::Coverage(coverage) = record { Some(*coverage) } else { None };
        self.sideband.iter().find_map(coverage).unwrap_or_default()
    }

    /// What went wrong while recording.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        self.sideband
            .iter()
            .filter_map(|record| if let Sideband::Warning(warning) = record { Some(*warning) } else { None })
    }

    /// How long sampling lasted.
    pub fn duration(&self) -> Option<Nanos> {
        let end = self.sideband.iter().rfind(|record| matches!(record, Sideband::Clock { .. }))?.time();
        Some(end.saturating_sub(self.header.start?))
    }

    /// What the recorder wants a reader to know.
    pub fn remarks(&self) -> impl Iterator<Item = &str> {
        self.sideband
            .iter()
            .filter_map(|record| if let Sideband::Remark { text } = record { Some(&**text) } else { None })
    }

    /// What opening the file showed to be missing. [`Scan::defects`](crate::query::Scan::defects) adds damaged samples.
    pub fn defects(&self) -> Vec<String> {
        let defect = |record: &Sideband| if let Sideband::Defect { text } = record { Some(text.clone()) } else { None };
        self.sideband.iter().filter_map(defect).collect()
    }
}
