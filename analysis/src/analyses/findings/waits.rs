//! The samples that waited for memory, by instruction and data. The findings for one node start from these.

use foldhash::HashMap;
use itertools::Itertools;

use super::baseline::{Baseline, MIN_SAMPLES};
use super::finding::{Code, CodeKey, Data};
use super::loops::Instruction;
use crate::model::ids::Pid;
use crate::model::sample::{Column, Wait};
use crate::model::sideband::FileId;
use crate::query::{Condition, Groups, Query, Scan, Sums, profile_of};
use crate::resolve::patterns::Profile;

/// A function counts toward a finding from this part of the cost. Changing a hundred smaller ones is no advice.
pub(super) const MIN_OF_FUNCTION: f64 = 0.02;
/// Latencies say nothing of how busy a program is: an idle one has all of its latency somewhere too. So the loads of a
/// finding must together wait this many cycles in each second, which is about a tenth of one core.
const MIN_CYCLES_PER_SECOND: f64 = 3e8;

crate::group_key! {
    pub(super) struct Origin {
        pub recording: usize = Recording,
        pub code_id: u64 = CodeId,
        pub pid: Option<Pid> = Pid,
        pub object: u64 = Object,
        pub page_size: u64 = PageSize,
    }
}

/// The samples of one instruction in one object.
#[derive(Clone, Copy)]
pub(super) struct Stall<'a> {
    pub code: CodeKey,
    pub at: Origin,
    pub profile_id: u64,
    pub profile: &'a Profile,
    pub sums: &'a Sums,
}

impl Stall<'_> {
    pub fn instruction(&self) -> Instruction {
        Instruction { recording: self.at.recording, profile: self.profile_id }
    }
}

/// The summary's tables of waiting come from its answer too, and so does the code that reads misplaced data.
pub fn query(scan: &Scan) -> Query {
    let query = Query::of::<(CodeKey, Origin)>().and_by(&[Column::Op, Column::HomeMatters]);
    let query = query.only(Condition::one_of(Column::Wait, [Wait::Yes as u64]));
    if scan.source().measures_cpu_time() { query.and_by(&[Column::Pattern]) } else { query }
}

pub(super) fn stalls<'a>(baseline: &Baseline<'a>, groups: &'a Groups) -> Vec<Stall<'a>> {
    // The program cannot change how the kernel walks its data.
    let kernel = Some(baseline.scan.names.intern(FileId::KERNEL));
    let own = groups.typed::<(CodeKey, Origin)>().filter(|((code, _), _)| code.module != kernel);
    let mut functions: HashMap<_, Sums> = HashMap::default();
    for ((code, _), sums) in own.clone() {
        *functions.entry((code.module, code.function)).or_default() += sums;
    }
    // Finding the patterns can mean analysing much code, and every finding needs a costly function.
    if functions.values().all(|sums| baseline.share(sums) < MIN_OF_FUNCTION) {
        return Vec::new();
    }
    let stall = |((code, at), sums): ((CodeKey, Origin), _)| {
        let recording = &baseline.scan.recordings[at.recording];
        let profile_id = profile_of(recording, at.code_id);
        Some(Stall { code, at, profile_id, profile: recording.profile(profile_id)?, sums })
    };
    own.filter_map(stall).collect()
}

pub(super) fn total(stalls: &[Stall]) -> Sums {
    stalls.iter().map(|stall| stall.sums).sum()
}

/// The stalls of each function. Stripped code shows no functions, so there a loop, or else a stream, stands for one.
pub(super) fn by_function<'a>(stalls: &[Stall<'a>]) -> impl Iterator<Item = Vec<Stall<'a>>> + use<'a> {
    let function = |stall: &Stall| {
        let stand_in = (stall.at.recording, stall.profile.loop_id.ok_or(stall.profile.stream_id));
        (stall.code.module, stall.code.function.ok_or(stand_in))
    };
    stalls.iter().copied().into_group_map_by(function).into_values()
}

/// Whether there is enough of this waiting, in samples and in time, to draw a conclusion.
pub(super) fn is_substantial(baseline: &Baseline, waiting: &Sums) -> bool {
    let seconds =
        baseline.scan.recordings.iter().filter_map(|recording| recording.duration()).max().unwrap_or(0) as f64 / 1e9;
    let is_busy = !waiting.has_latency() || waiting.weighted_latency as f64 >= MIN_CYCLES_PER_SECOND * seconds;
    waiting.effective_samples() >= MIN_SAMPLES && is_busy
}

/// The stalls with the value of `key` that costs the most.
pub(super) fn costliest<'a, K: Ord>(
    baseline: &Baseline,
    stalls: &[Stall<'a>],
    key: impl Fn(&Stall) -> K,
) -> Vec<Stall<'a>> {
    let sorted = stalls.iter().copied().sorted_by_key(&key).collect_vec();
    let groups = sorted.chunk_by(|a, b| key(a) == key(b));
    groups.max_by_key(|group| total(group).cost(&baseline.loads)).unwrap_or_default().to_vec()
}

pub(super) fn costliest_code(baseline: &Baseline, stalls: &[Stall]) -> Option<Code> {
    baseline.costliest_code(stalls.iter().map(|stall| (stall.code, stall.sums)))
}

/// The costliest object.
pub(super) fn costliest_data(baseline: &Baseline, stalls: &[Stall]) -> Option<Data> {
    let named = stalls.iter().copied().filter(|stall| stall.at.object != 0).collect_vec();
    let at = costliest(baseline, &named, |stall| (stall.at.recording, stall.at.object)).first()?.at;
    Some(Data::new(baseline.scan.recordings[at.recording].object(at.object)?, baseline.scan.names))
}

/// The recording and the process that pay the most.
pub(super) fn costliest_process(baseline: &Baseline, stalls: &[Stall]) -> (usize, Option<Pid>) {
    let process = |stall: &Stall| (stall.at.recording, stall.at.pid);
    costliest(baseline, stalls, process).first().map(process).unwrap_or_default()
}
