//! An opened recording, whichever format it came in.

mod dataset;
mod memory;
mod open;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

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
use crate::model::quantity::counted;
use crate::resolve::footprint::Footprint;
use crate::resolve::instructions::Instructions;
use crate::resolve::objects::{Evidence, Object, ObjectId, Objects};
use crate::resolve::patterns::{Patterns, Profile};
use crate::resolve::spaces::{SpaceId, Timeline, Window};
use crate::resolve::symbols::{Binaries, ByBuildId, Location, Symbols};
use crate::resolve::type_table::TypeTable;

/// A `.mlat` or perf.data file. Its notes are in memory; its samples are read for each query.
pub struct Recording {
    /// What was recorded.
    pub header: Header,
    /// By time.
    notes: Vec<Sideband>,
    pub(crate) store: Box<dyn Store>,
    unreadable_chunks: Mutex<BTreeSet<usize>>,
    binaries: Arc<dyn Binaries>,
    names: Names,
    timeline: OnceLock<Timeline>,
    symbols: OnceLock<Symbols>,
    objects: OnceLock<Objects>,
    instructions: OnceLock<Instructions>,
    /// These come from the samples, so the first query that needs one fills it in.
    pub(crate) footprint: OnceLock<Footprint>,
    pub(crate) patterns: OnceLock<Patterns>,
    pub(crate) types: OnceLock<TypeTable>,
}

impl Recording {
    fn new(Contents { header, mut notes, store }: Contents) -> Self {
        notes.sort_by_key(Sideband::time);
        Self {
            header,
            notes,
            store,
            unreadable_chunks: Mutex::default(),
            binaries: Arc::new(ByBuildId::new(Vec::new())),
            names: Names::default(),
            timeline: OnceLock::new(),
            symbols: OnceLock::new(),
            objects: OnceLock::new(),
            instructions: OnceLock::new(),
            footprint: OnceLock::new(),
            patterns: OnceLock::new(),
            types: OnceLock::new(),
        }
    }

    /// A recording that is no file. It copies the batches, which must have every stored column.
    pub fn in_memory<'a>(
        header: Header,
        sideband: Vec<Sideband>,
        batches: impl IntoIterator<Item = &'a Batch>,
    ) -> Self {
        Self::new(Contents { header, notes: sideband, store: Box::new(MemoryStore::new(batches)) })
    }

    /// Looks in `binaries` for names that the recording does not hold. The default is [`ByBuildId`] with no folders.
    pub fn with_binaries(self, binaries: Arc<dyn Binaries>) -> Self {
        Self { binaries, ..self.without_resolvers() }
    }

    fn with_names(self, names: &Names) -> Self {
        Self { names: names.clone(), ..self.without_resolvers() }
    }

    /// Forgets all that was resolved, which depends on the binaries and on the table of names.
    fn without_resolvers(self) -> Self {
        let Self { header, notes, store, binaries, names, .. } = self;
        Self { binaries, names, ..Self::new(Contents { header, notes, store }) }
    }

    /// The texts of the names in its columns and objects.
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// Everything but the samples, by time.
    pub fn notes(&self) -> &[Sideband] {
        &self.notes
    }

    /// Threads and mappings over time.
    pub(crate) fn timeline(&self) -> &Timeline {
        self.timeline.get_or_init(|| Timeline::new(&self.notes, &self.names))
    }

    pub(crate) fn symbols(&self) -> &Symbols {
        self.symbols
            .get_or_init(|| Symbols::new(&self.timeline().modules, &self.notes, self.binaries.clone(), &self.names))
    }

    pub(crate) fn objects(&self) -> &Objects {
        self.objects.get_or_init(|| {
            Objects::new(Evidence {
                sideband: &self.notes,
                timeline: self.timeline(),
                symbols: self.symbols(),
                balances_pages: self.header.balances_pages(),
            })
        })
    }

    /// The object at an address of a space.
    pub(crate) fn object_at(&self, space: SpaceId, address: u64, time: Nanos) -> Option<ObjectId> {
        let place = (space, self.timeline().mapping_at(space, address, time));
        self.objects().within((self.timeline(), self.symbols()), place, address, time, &mut Window::default())
    }

    /// The object that a value of [`Column::Object`](crate::model::sample::Column::Object) stands for.
    pub fn object(&self, id: u64) -> Option<Object> {
        self.objects().get(self.symbols(), id)
    }

    pub(crate) fn instructions(&self) -> &Instructions {
        self.instructions.get_or_init(|| Instructions::new(&self.timeline().modules, &self.notes))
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

    /// What the machine's caches and memory gave once the workload had ended, if that was measured.
    pub fn memory_speed(&self) -> Option<&MemorySpeed> {
        self.notes.iter().find_map(|note| if let Sideband::MemorySpeed(speed) = note { Some(speed) } else { None })
    }

    pub(crate) fn mark_unreadable(&self, chunk: usize) {
        self.unreadable_chunks.lock().unwrap_or_else(PoisonError::into_inner).insert(chunk);
    }

    /// How many chunks turned out unreadable, and how many samples they held.
    fn unreadable(&self) -> (u64, u64) {
        let chunks = self.unreadable_chunks.lock().unwrap_or_else(PoisonError::into_inner);
        (chunks.len() as u64, chunks.iter().map(|&chunk| u64::from(self.store.chunks()[chunk])).sum())
    }

    /// How many samples it holds, of every operation.
    pub fn samples(&self) -> u64 {
        self.store.chunks().iter().map(|&samples| u64::from(samples)).sum::<u64>() - self.unreadable().1
    }

    /// The sum of what `pick` finds in the notes, if it finds anything.
    fn total(&self, pick: impl Fn(&Sideband) -> Option<u64>) -> Option<u64> {
        self.notes.iter().filter_map(pick).reduce(u64::saturating_add)
    }

    /// How many samples were taken but never reached the file.
    pub fn lost(&self) -> u64 {
        let mut losses = Losses::default();
        losses.extend(&self.notes);
        losses.total()
    }

    /// How often the kernel paused sampling because it was too frequent.
    pub fn throttled(&self) -> u64 {
        self.total(|note| (*note == Sideband::Throttled).then_some(1)).unwrap_or(0)
    }

    /// All the CPU time that the target used while it was recorded, sampled or not.
    pub fn cpu_time(&self) -> Option<Nanos> {
        self.total(|note| if let Sideband::CpuTime { nanos } = note { Some(*nanos) } else { None })
    }

    /// How many cycles a second the cores made, if that was measured.
    pub fn core_hertz(&self) -> Option<u64> {
        self.total(|record| if let Sideband::CoreFrequency { hertz } = record { Some(*hertz) } else { None })
    }

    /// How much of the target's work the samples cover.
    pub fn coverage(&self) -> Coverage {
        let coverage =
            |record: &Sideband| if let Sideband::Coverage(coverage) = record { Some(*coverage) } else { None };
        self.notes.iter().find_map(coverage).unwrap_or_default()
    }

    /// What went wrong while recording.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        self.notes
            .iter()
            .filter_map(|record| if let Sideband::Warning(warning) = record { Some(*warning) } else { None })
    }

    /// How long sampling lasted.
    pub fn duration(&self) -> Option<Nanos> {
        let end = self.notes.iter().rfind(|note| matches!(note, Sideband::Clock { .. }))?.time();
        Some(end.saturating_sub(self.header.start?))
    }

    /// What the recorder wants a reader to know.
    pub fn remarks(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().filter_map(|note| if let Sideband::Remark { text } = note { Some(&**text) } else { None })
    }

    /// What is missing from the file. Damaged samples show only once a query has read them.
    pub fn defects(&self) -> Vec<String> {
        let noted =
            self.notes.iter().filter_map(|note| if let Sideband::Defect { text } = note { Some(text) } else { None });
        let (chunks, samples) = self.unreadable();
        let unreadable =
            format!("{} in {} could not be read", counted(samples, "sample"), counted(chunks, "damaged block"));
        noted.cloned().chain((chunks > 0).then_some(unreadable)).collect()
    }
}
