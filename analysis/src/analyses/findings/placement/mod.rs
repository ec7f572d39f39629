//! Finds data that lives in the wrong place, from the loads that went to its memory.
//!
//! An object that is costly enough is judged alone. The others are pooled by the function that placed them, and each pool
//! is judged as one array. What neither explains is looked at thread by thread.

mod binding;
mod flow;
mod inquiry;
mod pages;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use binding::Binding;
use flow::{LoadFlow, ObjectKey, ThreadRoute, grouped, largest, only, total};
use inquiry::{Case, Inquiry, MOSTLY};
use itertools::Itertools;
use pages::SampledPages;

use super::baseline::{Baseline, MIN_SAMPLES};
use super::conclusion::RemoteCause;
use super::details::{Details, PlacementFacts, Readership};
use super::finding::{CodeKey, Data, Finding, Kind, Measure};
use crate::analyses::runtime::Platform;
use crate::model::ids::Pid;
use crate::model::sample::{Column, Op};
use crate::model::topology::Locality;
use crate::query::{Condition, Groups, Query, Scan};
use crate::recording::Recording;
use crate::resolve::objects::ObjectKind;

crate::group_key! {
    struct Use {
        op: Option<Op> = Op,
        home_matters: bool = HomeMatters,
    }
}

/// The key of the first starts with that of the summary's objects, which so need not add these loads again.
pub fn queries(scan: &Scan) -> [Query; 2] {
    let uses = Query::of::<(ObjectKey, ThreadRoute)>().only(Condition::known(Column::HomeMatters));
    [scan.loads(uses), pages::query(scan)]
}

/// The findings, and what lies behind the remote loads that none of them explains.
pub fn findings(baseline: &Baseline, [uses, pages]: [&Groups; 2], waits: &Groups) -> (Vec<Finding>, RemoteCause) {
    let recordings = baseline.scan.recordings;
    let flows = uses.typed().filter_map(|(key, sums)| LoadFlow::new(recordings, key, sums)).collect_vec();
    if !flows.iter().any(|flow| flow.locality.is_remote()) {
        return (Vec::new(), RemoteCause::Unknown);
    }
    let inquiry = Inquiry::new(recordings, SampledPages::new(pages));
    let local = total(&only(&flows, |flow| flow.locality == Locality::Local));
    let local_latency = local.mean().filter(|_| local.effective_samples() >= MIN_SAMPLES);

    let (mut cases, mut small_objects, mut unexplained) = (Vec::new(), Vec::new(), Vec::new());
    let objects = grouped(flows, |flow| (flow.recording, flow.object, private_owner(recordings, flow)));
    for ((recording, id, _), flows) in objects {
        if recordings[recording].object(id).is_none_or(|object| object.kind == ObjectKind::Kernel) {
            unexplained.push(flows);
        } else if !baseline.matters(&total(&only(&flows, |flow| flow.locality.is_remote()))) {
            small_objects.push(flows);
        } else if let Some(case) = inquiry.judge_data(&flows) {
            cases.push(case);
        } else {
            unexplained.push(flows);
        }
    }
    for pool in pools(recordings, &inquiry, small_objects) {
        match inquiry.judge_data(&pool) {
            Some(case) => cases.push(case),
            None => unexplained.push(pool),
        }
    }
    let of_threads = unexplained.iter().flatten().copied().filter(|flow| flow.tid.is_some_and(|tid| tid != 0));
    let threads = grouped(of_threads, |flow| (flow.recording, flow.tid));
    cases.extend(threads.values().filter_map(|flows| inquiry.judge_thread(flows)));

    let binding = Binding::new(baseline.scan);
    let costly = merged(baseline, &inquiry, cases).filter(|case| baseline.matters(&case.affected));
    let findings = costly.map(|case| finding(case, baseline, waits, &binding, local_latency)).collect_vec();
    let cause = if findings.is_empty() { remote_cause(&inquiry, &unexplained) } else { RemoteCause::Unknown };
    (findings, cause)
}

/// Each process has its own copy of a variable, though all have one id.
fn private_owner(recordings: &[Recording], flow: &LoadFlow) -> Option<Pid> {
    let object = recordings[flow.recording].object(flow.object);
    flow.pid.filter(|_| object.is_some_and(|object| object.kind == ObjectKind::Global))
}

/// Joins the flows of the objects of one process and kind that one function placed.
///
/// Only one fault in many is sampled, so most small objects have no known first touch. Those join the largest pool.
fn pools(recordings: &[Recording], inquiry: &Inquiry, objects: Vec<Vec<LoadFlow>>) -> Vec<Vec<LoadFlow>> {
    let is_healthy = |flows: &[LoadFlow]| {
        let all = total(flows);
        let remote = total(&only(flows, |flow| flow.locality.is_remote())).share(&all);
        all.effective_samples() >= MIN_SAMPLES && remote < Some(flow::SOME)
    };
    // A hot array that is well placed would hide the faults of its neighbours.
    let (mut pools, suspects): (Vec<_>, Vec<_>) = objects.into_iter().partition(|flows| is_healthy(flows));
    let family_of = |flows: &Vec<LoadFlow>| {
        let LoadFlow { recording, object, .. } = flows[0];
        let kind = recordings[recording].object(object).map(|object| object.kind as u8);
        (recording, largest(flows, |flow| flow.pid).0, kind)
    };
    for family in grouped(suspects, family_of).into_values() {
        let mut by_filler = grouped(family, |flows| inquiry.filler(flows[0].recording, flows[0].object));
        let unattributed = by_filler.remove(&None).unwrap_or_default().concat();
        let mut own = by_filler.into_values().map(|objects| objects.concat()).collect_vec();
        // The numbers of names depend on timing, so an object breaks a tie.
        match own.iter_mut().max_by_key(|flows| (total(flows).weight, flows[0].object)) {
            Some(largest) => largest.extend(unattributed),
            None => own.push(unattributed),
        }
        pools.extend(own);
    }
    pools
}

/// One case for all that have the same fault in the same code: every rank of a job, or every array of one function.
fn merged(baseline: &Baseline, inquiry: &Inquiry, cases: Vec<Case>) -> impl Iterator<Item = Case> {
    let subject = |case: &Case| {
        let object = baseline.scan.recordings[case.recording].object(case.object);
        let name = inquiry.filler(case.recording, case.object).or(object.map(|object| object.name));
        baseline.scan.names.text_of(name.filter(|_| case.kind != Kind::WanderingThread))
    };
    let alike: BTreeMap<_, Vec<Case>> = grouped(cases, |case| (case.kind, subject(case)));
    alike.into_values().filter_map(|cases| {
        let worst = cases.iter().max_by_key(|case| case.affected.cost(&baseline.loads))?;
        Some(Case {
            affected: cases.iter().map(|case| &case.affected).sum(),
            all: cases.iter().map(|case| &case.all).sum(),
            count: cases.iter().map(|case| case.count).sum(),
            ..worst.clone()
        })
    })
}

fn finding(case: Case, baseline: &Baseline, waits: &Groups, binding: &Binding, local_latency: Option<f64>) -> Finding {
    let runtime = baseline.runtime(case.recording, case.pid);
    // A JVM's heap is filled by the JVM, which the program cannot change.
    let is_jvm_heap = case.kind == Kind::SerialFirstTouch && runtime.platform == Platform::Jvm;
    let is_far_load = |used: Use| used.home_matters && baseline.scan.counts_as_load(used.op);
    let places = waits.typed().filter_map(|((place, used), sums)| is_far_load(used).then_some((place, sums)));
    let own_places = places.filter(|((_, key), _): &((CodeKey, ObjectKey), _)| {
        (key.recording, key.object) == (case.recording, case.object)
    });
    let bind_to = match (case.kind, &case.readers[..]) {
        (Kind::Misplaced, &[reader]) => Some(reader),
        (Kind::WanderingThread, _) => Some(case.home),
        _ => None,
    };
    let object = baseline.scan.recordings[case.recording].object(case.object);
    Finding {
        kind: if is_jvm_heap { Kind::SharedByAll } else { case.kind },
        data: object.map(|object| Data::new(object, baseline.scan.names)),
        code: baseline.costliest_code(own_places.map(|((code, _), sums)| (code, sums))),
        process: case.pid,
        runtime,
        measure: Measure::new(&case.affected, &case.all),
        saving: baseline.saving(&case.affected, local_latency),
        details: Details::Placement(PlacementFacts {
            home: case.home,
            is_on_one_node: case.is_on_one_node,
            readers: case.readers,
            readership: case.readership,
            bind_to: bind_to.filter(|&node| binding.fits(case.recording, node)),
            thread: case.tid,
            filling: case.filling,
            rules: case.rules,
            others: case.count - 1,
            latencies: case.affected.mean().zip(local_latency),
        }),
    }
}

/// What most of the remote loads of some objects and pools have in common.
fn remote_cause(inquiry: &Inquiry, unexplained: &[Vec<LoadFlow>]) -> RemoteCause {
    let mut remote_weights: BTreeMap<RemoteCause, u64> = BTreeMap::new();
    for flows in unexplained {
        let remote = only(flows, |flow| flow.locality.is_remote());
        if remote.is_empty() {
            continue;
        }
        let (rules, (home, home_share)) = (inquiry.rules(&remote), largest(flows, |flow| flow.home));
        let cause = match rules.policy.filter(|policy| policy.is_interleaved()) {
            Some(policy) => RemoteCause::Interleaved { nodes: policy.nodes.len() },
            None if home_share >= MOSTLY => RemoteCause::OnOneNode { home },
            None if flow::reader_nodes(flows).len() > 1 && inquiry.readership(flows) == Readership::Whole => {
                RemoteCause::SpreadAndShared
            }
            None => RemoteCause::Unknown,
        };
        *remote_weights.entry(cause).or_default() += total(&remote).weight;
    }
    let whole: u64 = remote_weights.values().sum();
    let mut causes = remote_weights.into_iter();
    causes.find(|&(_, weight)| weight as f64 >= MOSTLY * whole as f64).map_or(RemoteCause::Unknown, |(cause, _)| cause)
}
