//! Finds data that lives in the wrong place, from the loads that went to its memory.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::baseline::{Baseline, MIN_SAMPLES};
use super::context::{self, Filling, ProcessNotes, Rules};
use super::details::{Details, Placement};
use super::finding::{Code, CodeKey, Data, Finding, Kind, Measure};
use crate::analyses::runtime::Platform;
use crate::model::ids::{NodeId, Pid, Tid};
use crate::model::sample::Column;
use crate::model::topology::Locality;
use crate::query::{Condition, Groups, Query, Scan, Sums};
use crate::recording::Recording;
use crate::resolve::objects::{Object, ObjectKind};

/// An object is homed on one node, or a thread is its only user, from this part on.
const MOSTLY: f64 = 0.75;
/// An object that one node uses is misplaced if this part of its loads is remote. Half could be a deliberate interleaving.
const MISPLACED: f64 = 0.6;
/// A node counts among an object's users, or a thread's places, from this part on.
const SOME: f64 = 0.1;
/// The interval of the part of an object's loads that are affected must lie above this.
const MIN_AFFECTED: f64 = 0.15;

crate::group_key! {
    struct ObjectKey {
        recording: usize = Recording,
        object: u64 = Object,
    }

    struct Route {
        from: Option<NodeId> = CpuNode,
        home: Option<NodeId> = Home,
        pid: Option<Pid> = Pid,
        tid: Option<Tid> = Tid,
    }
}

/// Their keys start with those of the summary's objects and code, which so need not add these loads again.
pub fn queries(scan: &Scan) -> [Query; 2] {
    [Query::of::<(ObjectKey, Route)>(), Query::of::<(CodeKey, ObjectKey)>()]
        .map(|query| scan.loads(query.only(Condition::known(Column::HomeMatters))))
}

/// One thread's loads of one object, from one node to one node.
#[derive(Clone, Copy)]
struct Flow {
    recording: usize,
    object: u64,
    pid: Option<Pid>,
    tid: Option<Tid>,
    from: NodeId,
    home: NodeId,
    locality: Locality,
    sums: Sums,
}

impl Flow {
    fn new(recordings: &[Recording], (key, route): (ObjectKey, Route), sums: &Sums) -> Option<Self> {
        let (recording, from, home) = (key.recording, route.from?, route.home?);
        let topology = &recordings[recording].header.topology;
        // The CPUs of a node without memory have no better place to read from.
        topology.node(from).filter(|node| node.memory_bytes != Some(0))?;
        let locality = topology.locality(Some(from), home)?;
        Some(Self { recording, object: key.object, pid: route.pid, tid: route.tid, from, home, locality, sums: *sums })
    }

    /// Remote, and to a node that has CPUs of its own. Loads from the others are judged as a slow tier.
    fn is_misdirected(&self) -> bool {
        self.locality.is_remote() && self.locality != Locality::Cpuless
    }
}

fn sum(flows: &[Flow], keep: impl Fn(&Flow) -> bool) -> Sums {
    flows.iter().filter(|flow| keep(flow)).map(|flow| &flow.sums).sum()
}

/// Each key's part of the flows, largest first.
fn shares<K: Ord + Copy>(flows: &[Flow], key: impl Fn(&Flow) -> K) -> Vec<(K, f64)> {
    let mut weights: BTreeMap<K, u64> = BTreeMap::new();
    flows.iter().for_each(|flow| *weights.entry(key(flow)).or_default() += flow.sums.weight);
    let total = sum(flows, |_| true).weight as f64;
    weights
        .into_iter()
        .sorted_by_key(|&(_, weight)| Reverse(weight))
        .map(|(key, weight)| (key, weight as f64 / total))
        .collect()
}

/// The nodes from which a real part of the flows come, ascending.
fn user_nodes(flows: &[Flow]) -> Vec<NodeId> {
    let nodes = shares(flows, |flow| flow.from);
    // On a large machine every node's part is small.
    let least = SOME.min(0.5 / nodes.len() as f64);
    nodes.into_iter().filter(|&(_, share)| share >= least).map(|(node, _)| node).sorted().collect()
}

fn is_clear(affected: &Sums, all: &Sums) -> bool {
    all.effective_samples() >= MIN_SAMPLES
        && affected.share(all).is_some_and(|share| *all.interval(share).start() >= MIN_AFFECTED)
}

/// One object, or one thread, that something is wrong with.
#[derive(Clone)]
struct Case {
    kind: Kind,
    recording: usize,
    object: Option<Object>,
    pid: Option<Pid>,
    /// For a wandering thread.
    tid: Option<Tid>,
    home: NodeId,
    /// Otherwise `home` is only the node with the most of its remote loads.
    is_on_one_node: bool,
    users: Vec<NodeId>,
    code: Option<Code>,
    filling: Option<Filling>,
    rules: Rules,
    /// How many more like it the finding covers.
    others: usize,
    affected: Sums,
    all: Sums,
}

struct Inquiry<'a> {
    recordings: &'a [Recording],
    /// By recording and object.
    costliest_code: BTreeMap<(usize, u64), Option<Code>>,
    /// By recording.
    processes: Vec<OnceCell<HashMap<Pid, ProcessNotes<'a>>>>,
}

impl Inquiry<'_> {
    fn case(&self, kind: Kind, flows: &[Flow], affected: &[Flow]) -> Case {
        let (recording, object, pid) = shares(affected, |flow| (flow.recording, flow.object, flow.pid))[0].0;
        let processes =
            self.processes[recording].get_or_init(|| context::notes_by_process(&self.recordings[recording]));
        let process = pid.and_then(|pid| processes.get(&pid));
        Case {
            kind,
            recording,
            object: self.recordings[recording].object(object),
            pid,
            tid: None,
            home: shares(affected, |flow| flow.home)[0].0,
            is_on_one_node: true,
            users: user_nodes(flows),
            code: self.costliest_code.get(&(recording, object)).cloned().flatten(),
            filling: None,
            rules: process.map(|process| Rules::new(&self.recordings[recording], process, object)).unwrap_or_default(),
            others: 0,
            affected: sum(affected, |_| true),
            all: sum(flows, |_| true),
        }
    }

    fn slow_tier(&self, flows: &[Flow]) -> Option<Case> {
        let slow = flows.iter().copied().filter(|flow| flow.locality == Locality::Cpuless).collect_vec();
        let case =
            is_clear(&sum(&slow, |_| true), &sum(flows, |_| true)).then(|| self.case(Kind::SlowTier, flows, &slow))?;
        // Interleaving with an expander is a choice for bandwidth, not an accident.
        Some(case).filter(|case| !case.rules.policy.as_ref().is_some_and(|policy| policy.is_interleaved()))
    }

    /// For the flows of one object.
    fn wrong_home(&self, flows: &[Flow], filling: impl FnOnce() -> Option<Filling>) -> Option<Case> {
        let remote = flows.iter().copied().filter(|flow| flow.is_misdirected()).collect_vec();
        let (all, away, users) = (sum(flows, |_| true), sum(&remote, |_| true), user_nodes(flows));
        let (home, _) = *shares(&remote, |flow| flow.home).first()?;
        let is_on_one_node = sum(flows, |flow| flow.home == home).share(&all)? >= MOSTLY;
        let is_wrong = match users[..] {
            // Data that is larger than its user's node has to be elsewhere.
            [user] => {
                let recording = &self.recordings[flows[0].recording];
                let sizes = recording
                    .object(flows[0].object)
                    .and_then(|object| object.bytes)
                    .zip(recording.header.topology.node(user)?.memory_bytes);
                away.share(&all)? >= MISPLACED && sizes.is_none_or(|(object, node)| object <= node)
            }
            // A single thread on several nodes wanders.
            _ => is_on_one_node && shares(flows, |flow| flow.tid)[0].1 < 1.0 - SOME,
        };
        if !is_wrong || !is_clear(&away, &all) {
            return None;
        }
        let filling = filling().filter(|filling| filling.node == Some(home));
        let case = Case { filling, is_on_one_node, ..self.case(Kind::Misplaced, flows, &remote) };
        let is_serial = case.filling.as_ref().is_some_and(|filling| filling.thread.is_some());
        let kind = match users.len() {
            1 => Kind::Misplaced,
            _ if is_serial && !case.rules.decide_placement() => Kind::SerialFirstTouch,
            _ => Kind::SharedByAll,
        };
        Some(Case { kind, ..case })
    }

    /// For the flows of one thread.
    fn wandering(&self, flows: &[Flow]) -> Option<Case> {
        let (home, home_share) = shares(flows, |flow| flow.home)[0];
        let away = flows.iter().copied().filter(|flow| flow.is_misdirected() && flow.home == home).collect_vec();
        let wanders = home_share >= MOSTLY
            && user_nodes(flows).len() > 1
            && is_clear(&sum(&away, |_| true), &sum(flows, |_| true));
        wanders.then(|| Case { tid: flows[0].tid, ..self.case(Kind::WanderingThread, flows, &away) })
    }
}

/// For each object, the costliest line of the function that pays the most for it.
fn costliest_code(baseline: &Baseline, readers: &Groups) -> BTreeMap<(usize, u64), Option<Code>> {
    let places = readers.typed::<(CodeKey, ObjectKey)>();
    let by_object = places.map(|((code, key), sums)| ((key.recording, key.object), (code, sums))).into_group_map();
    by_object.into_iter().map(|(object, places)| (object, baseline.costliest_code(places))).collect()
}

pub fn findings(baseline: &Baseline, uses: &Groups, readers: &Groups) -> Vec<Finding> {
    let recordings = baseline.scan.recordings;
    let flows = uses.typed().filter_map(|(key, sums)| Flow::new(recordings, key, sums)).collect_vec();
    // One node has no wrong place, and naming the code of every object takes time.
    if !flows.iter().any(|flow| flow.locality.is_remote()) {
        return Vec::new();
    }
    let inquiry = Inquiry {
        recordings,
        processes: recordings.iter().map(|_| OnceCell::new()).collect(),
        costliest_code: costliest_code(baseline, readers),
    };
    let local = sum(&flows, |flow| flow.locality == Locality::Local);
    let local_latency = local.mean().filter(|_| local.effective_samples() >= MIN_SAMPLES);

    let mut cases = Vec::new();
    let mut unexplained = Vec::new();
    let mut touches = BTreeMap::new();
    for ((recording, id, _), flows) in
        grouped(flows, |flow| (flow.recording, flow.object, private_owner(recordings, flow)))
    {
        let is_movable = recordings[recording].object(id).is_some_and(|object| object.kind != ObjectKind::Kernel);
        let filling = || {
            let faults = touches
                .entry(recording)
                .or_insert_with(|| context::touches_by_object(&recordings[recording]))
                .get(&id)?;
            Some(Filling::new(&recordings[recording], faults))
        };
        match is_movable.then(|| inquiry.slow_tier(&flows).or_else(|| inquiry.wrong_home(&flows, filling))).flatten() {
            Some(case) => cases.push(case),
            None => unexplained.extend(flows),
        }
    }
    let threads = grouped(unexplained, |flow| (flow.recording, flow.tid));
    cases.extend(
        threads
            .into_iter()
            .filter(|((_, tid), _)| tid.is_some_and(|tid| tid != 0))
            .filter_map(|(_, flows)| inquiry.wandering(&flows)),
    );

    // Every rank of a job, or every worker of a pool, has the same problem once.
    let subject = |case: &Case| {
        case.object.filter(|_| case.kind != Kind::WanderingThread).map(|object| baseline.scan.names.text(object.name))
    };
    let alike: BTreeMap<(Kind, Option<Arc<str>>), Vec<Case>> = grouped(cases, |case| (case.kind, subject(case)));
    let merged = alike.into_values().filter_map(|cases| {
        let (affected, all) = (cases.iter().map(|case| &case.affected).sum(), cases.iter().map(|case| &case.all).sum());
        let worst = cases.iter().max_by_key(|case| case.affected.cost(&baseline.loads))?;
        Some(Case { affected, all, others: cases.len() - 1, ..worst.clone() })
    });
    merged.filter(|case| baseline.matters(&case.affected)).map(|case| case.finding(baseline, local_latency)).collect()
}

/// Each process has its own copy of a variable, though all have one id.
fn private_owner(recordings: &[Recording], flow: &Flow) -> Option<Pid> {
    flow.pid.filter(|_| {
        recordings[flow.recording].object(flow.object).is_some_and(|object| object.kind == ObjectKind::Global)
    })
}

fn grouped<T, K: Ord>(items: Vec<T>, key: impl Fn(&T) -> K) -> BTreeMap<K, Vec<T>> {
    let mut groups: BTreeMap<K, Vec<T>> = BTreeMap::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups
}

impl Case {
    fn finding(self, baseline: &Baseline, local_latency: Option<f64>) -> Finding {
        let runtime = baseline.runtime(self.recording, self.pid);
        // A JVM's heap is filled by the JVM, which the program cannot make parallel.
        let is_jvm_heap = self.kind == Kind::SerialFirstTouch && runtime.platform == Platform::Jvm;
        Finding {
            kind: if is_jvm_heap { Kind::SharedByAll } else { self.kind },
            data: self.object.map(|object| Data::new(object, baseline.scan.names)),
            code: self.code,
            process: self.pid,
            runtime,
            measure: Measure::new(&self.affected, &self.all),
            saving: baseline.saving(&self.affected, local_latency),
            details: Details::Placement(Placement {
                home: self.home,
                is_on_one_node: self.is_on_one_node,
                readers: self.users,
                thread: self.tid,
                filling: self.filling,
                rules: self.rules,
                others: self.others,
                latencies: self.affected.mean().zip(local_latency),
            }),
        }
    }
}
