//! Decides what is wrong with some data, or with a thread.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use super::flow::{LoadFlow, SOME, is_clear, largest, only, reader_nodes, total};
use super::pages::SampledPages;
use crate::analyses::findings::context::{self, Filling, ProcessPlacements, Rules};
use crate::analyses::findings::details::Readership;
use crate::analyses::findings::finding::Kind;
use crate::model::ids::{NodeId, PAGE_BYTES, Pid, Tid};
use crate::model::name::Name;
use crate::model::topology::Locality;
use crate::query::Sums;
use crate::recording::Recording;
use crate::resolve::objects::{Placed, commonest_caller};

/// Data is on one node from this part on.
pub const MOSTLY: f64 = 0.75;
/// Data that one node reads is misplaced if this part of its loads is remote. Half could be a deliberate interleaving.
const MISPLACED: f64 = 0.6;
/// Data that is split between its readers should be local. Less than this can come from the edges of the parts.
const MISMATCHED: f64 = 0.3;

/// Some data, or one thread, that something is wrong with.
#[derive(Clone)]
pub struct Case {
    pub kind: Kind,
    pub recording: usize,
    /// The one with the most affected loads.
    pub object: u64,
    /// How many objects, or threads, have affected loads.
    pub count: usize,
    pub pid: Option<Pid>,
    /// For a wandering thread.
    pub tid: Option<Tid>,
    pub home: NodeId,
    /// Otherwise `home` is only the node with the most of its remote loads.
    pub is_on_one_node: bool,
    pub readers: Vec<NodeId>,
    pub readership: Readership,
    pub filling: Option<Filling>,
    pub rules: Rules,
    pub affected: Sums,
    pub all: Sums,
}

/// What is worked out for a recording when it is first needed.
#[derive(Default)]
struct Context<'a> {
    processes: OnceCell<HashMap<Pid, ProcessPlacements<'a>>>,
    faults_by_object: OnceCell<BTreeMap<u64, Vec<&'a Placed>>>,
}

/// Every method takes flows of one recording, and at least one.
pub struct Inquiry<'a> {
    recordings: &'a [Recording],
    contexts: Vec<Context<'a>>,
    pages: SampledPages,
}

fn objects_of(flows: &[LoadFlow]) -> Vec<u64> {
    flows.iter().map(|flow| flow.object).unique().collect()
}

impl<'a> Inquiry<'a> {
    pub fn new(recordings: &'a [Recording], pages: SampledPages) -> Self {
        Self { recordings, contexts: recordings.iter().map(|_| Context::default()).collect(), pages }
    }

    /// The sampled first touches of some objects.
    fn faults(&self, recording: usize, objects: &[u64]) -> Vec<&'a Placed> {
        let all = &self.contexts[recording].faults_by_object;
        let all = all.get_or_init(|| context::touches_by_object(&self.recordings[recording]));
        objects.iter().filter_map(|object| all.get(object)).flatten().copied().collect()
    }

    /// The function that first touched most of an object.
    pub fn filler(&self, recording: usize, object: u64) -> Option<Name> {
        commonest_caller(self.faults(recording, &[object]).into_iter())?.function
    }

    /// The rules for the object and the process with the most of the flows.
    pub fn rules(&self, flows: &[LoadFlow]) -> Rules {
        let ((index, object, pid), _) = largest(flows, |flow| (flow.recording, flow.object, flow.pid));
        let recording = &self.recordings[index];
        let processes = self.contexts[index].processes.get_or_init(|| context::placements_by_process(recording));
        let process = pid.and_then(|pid| processes.get(&pid));
        process.map(|process| Rules::new(recording, process, object)).unwrap_or_default()
    }

    pub fn readership(&self, flows: &[LoadFlow]) -> Readership {
        self.pages.readership(flows[0].recording, &objects_of(flows))
    }

    fn case(&self, kind: Kind, flows: &[LoadFlow], affected: &[LoadFlow]) -> Case {
        let ((recording, object, pid), _) = largest(affected, |flow| (flow.recording, flow.object, flow.pid));
        Case {
            kind,
            recording,
            object,
            count: objects_of(affected).len(),
            pid,
            tid: None,
            home: largest(affected, |flow| flow.home).0,
            is_on_one_node: true,
            readers: reader_nodes(flows),
            readership: Readership::Unknown,
            filling: None,
            rules: self.rules(affected),
            affected: total(affected),
            all: total(flows),
        }
    }

    /// For the flows of one object, or of a pool of them.
    pub fn judge_data(&self, flows: &[LoadFlow]) -> Option<Case> {
        self.slow_tier(flows).or_else(|| self.wrong_home(flows))
    }

    fn slow_tier(&self, flows: &[LoadFlow]) -> Option<Case> {
        let slow = only(flows, |flow| flow.locality == Locality::Cpuless);
        if !is_clear(&total(&slow), &total(flows)) {
            return None;
        }
        // Interleaving with an expander is a choice for bandwidth, not an accident.
        Some(self.case(Kind::SlowTier, flows, &slow)).filter(|case| !case.rules.interleave())
    }

    fn wrong_home(&self, flows: &[LoadFlow]) -> Option<Case> {
        let remote = only(flows, LoadFlow::is_misdirected);
        if !is_clear(&total(&remote), &total(flows)) {
            return None;
        }
        let mut case = self.case(Kind::Misplaced, flows, &remote);
        let (recording, objects) = (&self.recordings[case.recording], objects_of(flows));
        let faults = self.faults(case.recording, &objects);
        case.filling = (!faults.is_empty()).then(|| Filling::new(recording, &faults));
        case.is_on_one_node = total(&only(flows, |flow| flow.home == case.home)).share(&case.all)? >= MOSTLY;

        if let [reader] = case.readers[..] {
            // Data that is larger than its reader's node has to be elsewhere.
            let bytes = objects.iter().filter_map(|&id| recording.object(id)?.bytes).max().unwrap_or(0);
            let fits = recording.header.topology.node(reader)?.memory_bytes.is_none_or(|node| bytes <= node);
            if !fits || case.affected.share(&case.all)? < MISPLACED {
                return None;
            }
        } else {
            // A single thread on several nodes wanders.
            if largest(flows, |flow| flow.tid).1 >= 1.0 - SOME {
                return None;
            }
            case.readership = self.readership(flows);
            case.kind =
                self.kind_for_several_readers(&case, self.is_in_huge_pages(case.recording, &objects, &faults))?;
        }
        // A first touch from another node than the home did not put the data where it is now.
        if !matches!(case.kind, Kind::MismatchedPartition | Kind::SharedHugePages) {
            case.filling = case.filling.filter(|filling| filling.node == Some(case.home));
        }
        Some(case)
    }

    fn kind_for_several_readers(&self, case: &Case, is_in_huge_pages: bool) -> Option<Kind> {
        let is_by_first_touch = !case.rules.decide_placement();
        if case.readership == Readership::SmallBlocks && is_in_huge_pages && is_by_first_touch {
            return Some(Kind::SharedHugePages);
        }
        let filling = case.filling.as_ref();
        if case.is_on_one_node {
            let is_serial = filling.is_some_and(|filling| filling.thread.is_some() && filling.node == Some(case.home));
            // Filling in parallel helps only if each part then has its own reader.
            let can_be_split = is_serial && is_by_first_touch && case.readership != Readership::Whole;
            return Some(if can_be_split { Kind::SerialFirstTouch } else { Kind::SharedByAll });
        }
        // Pages that one node touched and that now lie on several have been moved, and so may be local by now.
        let has_moved = filling.is_some_and(|filling| filling.node.is_some());
        let may_have_moved = filling.is_none() && self.recordings[case.recording].header.balances_pages();
        let needed = if may_have_moved { MISPLACED } else { MISMATCHED };
        let is_split = matches!(case.readership, Readership::Parts | Readership::SmallBlocks);
        (is_split && is_by_first_touch && !has_moved && case.affected.share(&case.all)? >= needed)
            .then_some(Kind::MismatchedPartition)
    }

    /// By the samples' page sizes if they have any, else by the first touches, else by the machine's setting.
    fn is_in_huge_pages(&self, recording: usize, objects: &[u64], faults: &[&Placed]) -> bool {
        if let Some(are_huge) = self.pages.are_huge(recording, objects) {
            return are_huge;
        }
        if faults.is_empty() {
            return self.recordings[recording].header.huge_pages.as_deref() == Some("always");
        }
        let bytes = |are_huge: bool| {
            let of_size =
                faults.iter().filter(|fault| (fault.bytes() > fault.faults.saturating_mul(PAGE_BYTES)) == are_huge);
            of_size.map(|fault| fault.bytes()).fold(0, u64::saturating_add)
        };
        bytes(true) > bytes(false)
    }

    /// For the flows of one thread.
    pub fn judge_thread(&self, flows: &[LoadFlow]) -> Option<Case> {
        let (home, home_share) = largest(flows, |flow| flow.home);
        let away = only(flows, |flow| flow.is_misdirected() && flow.home == home);
        let wanders = home_share >= MOSTLY && reader_nodes(flows).len() > 1 && is_clear(&total(&away), &total(flows));
        wanders.then(|| Case { tid: flows[0].tid, count: 1, ..self.case(Kind::WanderingThread, flows, &away) })
    }
}
