//! Sums a reading by place and works out each event and metric.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use memlat_analysis::query::table::Value;
use memlat_reports::counts::{CountRow, CountUnit, Exactness, MachinePart, Per};

use super::counters::{CounterPart, Interval, Readout};
use super::formula::FormulaOperand;
use super::selection::Item;
use super::{CountPlan, CounterId, Overflow};
use crate::events::expression::Expr;
use crate::events::{CountSource, is_core, is_uncore};

/// How far a share may leave the range from 0 to 1 by rounding and by the method's own error.
const TOLERANCE: f64 = 0.05;

/// The parts of one counter in one place.
#[derive(Default)]
struct PartSum<'a>(Vec<&'a CounterPart>);

impl PartSum<'_> {
    fn total(&self, of: impl Fn(&CounterPart) -> u64) -> u64 {
        self.0.iter().map(|part| of(part)).fold(0, u64::saturating_add)
    }

    fn is_whole(&self) -> bool {
        self.0.iter().all(|part| part.is_whole)
    }

    fn coverage(&self) -> f64 {
        let share = self.total(|part| part.running) as f64 / self.total(|part| part.expected).max(1) as f64;
        if self.is_whole() { 1.0 } else { share.min(1.0) }
    }

    /// Each part is scaled by its own time. One that never ran is taken to be like the others.
    fn estimate(&self) -> Option<f64> {
        let ran = PartSum(self.0.iter().copied().filter(|part| part.running > 0).collect());
        let scaled = |part: &&CounterPart| {
            part.count as f64 * if part.is_whole { 1.0 } else { part.expected as f64 / part.running as f64 }
        };
        let estimate = ran.0.iter().map(scaled).sum::<f64>() * self.total(|part| part.expected) as f64
            / ran.total(|part| part.expected) as f64;
        estimate.is_finite().then_some(estimate)
    }

    fn boxes(&self) -> usize {
        self.0.iter().map(|part| part.pmu.as_ref().map(|pmu| &pmu.name)).unique().count()
    }

    /// An uncore counter runs all the time, so the kernel's clock for it is the best one for a rate.
    fn own_seconds(&self) -> Option<f64> {
        let is_uncore = self.0.first()?.pmu.as_deref().is_some_and(is_uncore);
        is_uncore.then(|| self.total(|part| part.expected) as f64 / self.0.len() as f64 / 1e9)
    }
}

type PartSums<'a> = BTreeMap<CounterId, BTreeMap<MachinePart, PartSum<'a>>>;

impl CountPlan<'_> {
    /// One count for each event and metric in each of its places.
    pub fn counts(&self, reading: &Readout) -> Vec<CountRow> {
        let sum_by = |place_of: &dyn Fn(&CounterPart) -> MachinePart| {
            let mut sums = PartSums::new();
            for (&id, interval) in &reading.intervals {
                for part in &interval.parts {
                    sums.entry(id).or_default().entry(place_of(part)).or_default().0.push(part);
                }
            }
            sums
        };
        let (split, totals) = (sum_by(&|part| self.place_of(part)), sum_by(&|_| MachinePart::default()));
        let mut counts = Vec::new();
        for item in &self.items {
            let places_of = |id| split.get(id).into_iter().flat_map(BTreeMap::keys).collect::<BTreeSet<_>>();
            let common = item.counters.iter().map(places_of).reduce(|common, own| &common & &own).unwrap_or_default();
            if common.is_empty() {
                counts.push(self.count(item, &MachinePart::default(), &totals, reading));
            }
            counts.extend(common.into_iter().map(|place| self.count(item, place, &split, reading)));
        }
        counts
    }

    fn place_of(&self, part: &CounterPart) -> MachinePart {
        let topology = &self.machine.topology;
        let (socket, node) =
            (part.cpu.and_then(|cpu| topology.socket_of(cpu)), part.cpu.and_then(|cpu| topology.node_of(cpu)));
        let of_socket = part.pmu.as_deref().is_some_and(is_uncore);
        // With sub-NUMA clustering, the CPU that reads a box says nothing of the node that the box serves.
        let is_one_node = || {
            topology
                .nodes
                .iter()
                .filter(|node| socket.is_some_and(|socket| topology.sockets_of(node).contains(&socket)))
                .count()
                == 1
        };
        let total = MachinePart::default();
        match self.options.per {
            Some(Per::Box) => {
                let number = |name: &str| name.rsplit('_').next().and_then(|number| number.parse().ok()).unwrap_or(0);
                let pmu = part.pmu.as_ref().map(|pmu| (number(&pmu.name), pmu.name.clone()));
                MachinePart { pmu, socket: socket.filter(|_| of_socket), ..total }
            }
            Some(Per::Node) if !of_socket || is_one_node() => MachinePart { node, ..total },
            Some(Per::Cpu) if !of_socket => MachinePart { cpu: part.cpu, ..total },
            per => MachinePart { socket: socket.filter(|_| of_socket || per.is_some()), ..total },
        }
    }

    fn count(&self, item: &Item, place: &MachinePart, sums: &PartSums, reading: &Readout) -> CountRow {
        let sum = |id: &CounterId| sums.get(id)?.get(place);
        let number = |id: &CounterId| match sum(id)? {
            sum if self.counters[*id].source == CountSource::Duration => {
                Some(sum.total(|part| part.count) as f64 / 1e9)
            }
            sum if sum.is_whole() => Some(sum.total(|part| part.count) as f64),
            sum if self.options.overflow == Overflow::Scale => sum.estimate(),
            _ => None,
        };
        let intervals = item.counters.iter().filter_map(|id| reading.intervals.get(id));
        let own_seconds = item.counters.iter().find_map(|id| sum(id)?.own_seconds());
        let seconds =
            own_seconds.or(intervals.clone().next().map(|interval| interval.seconds)).unwrap_or(reading.seconds);
        let extents = RefCell::new(BTreeMap::new());
        let operand = |operand: &FormulaOperand| match operand {
            FormulaOperand::Count(id, factor) => Some(number(id)? * factor),
            FormulaOperand::Boxes(id) => Some(sum(id)?.boxes() as f64),
            FormulaOperand::Seconds => Some(seconds),
            FormulaOperand::Extent(extent) => {
                Some(*extents.borrow_mut().entry(*extent as u8).or_insert_with(|| extent.within(place, self.machine)))
            }
        };

        let sees_machine = |id: &CounterId| {
            matches!(self.counters[*id].source, CountSource::Vmstat(_)) || self.counters[*id].source.is_uncore()
        };
        let follows_threads = |id: &CounterId| !sees_machine(id) && self.counters[*id].source != CountSource::Duration;
        let value = item.formula.evaluate(&operand).map(|value| value * item.scale.factor);
        let mut checks = item.checks.iter().filter_map(|check| check.evaluate(&operand));
        let may_be_filtered = |interval: &Interval| {
            let is_of_core =
                interval.parts.iter().any(|part| part.running > 0 && part.pmu.as_deref().is_some_and(is_core));
            self.machine.is_virtual && is_of_core && !interval.parts.iter().any(|part| part.has_counted)
        };
        let doubts = [
            (Exactness::NotCounted, item.counters.iter().any(|id| number(id).is_none())),
            (Exactness::Invalid, checks.any(|share| !(-TOLERANCE..=1.0 + TOLERANCE).contains(&share))),
            (Exactness::Undefined, value.is_none()),
            (Exactness::Incomplete, reading.may_miss_threads && item.counters.iter().any(follows_threads)),
            (Exactness::Unconfirmed, intervals.clone().any(may_be_filtered)),
            (Exactness::Estimate, item.counters.iter().filter_map(sum).any(|sum| !sum.is_whole())),
            (Exactness::AcrossPasses, !intervals.map(|interval| interval.pass).all_equal()),
        ];
        let status = doubts.into_iter().find(|doubt| doubt.1).map_or(Exactness::Exact, |doubt| doubt.0);
        let value = match (value.filter(|_| status < Exactness::Undefined), &item.formula) {
            (None, _) => Value::Null,
            (Some(share), _) if !item.checks.is_empty() => share.clamp(0.0, 1.0).into(),
            // A count above 2^53 would not survive as a float.
            (Some(value), Expr::Operand(FormulaOperand::Count(id, _)))
                if sum(id).is_some_and(|sum| sum.total(|part| part.count) as f64 == value) =>
            {
                sum(id).map(|sum| sum.total(|part| part.count)).into()
            }
            (Some(value), _) if matches!(item.scale.unit, CountUnit::Count | CountUnit::Loads) => {
                (value.round() as u64).into()
            }
            (Some(value), _) => value.into(),
        };
        CountRow {
            name: item.name.clone(),
            place: place.clone(),
            value,
            unit: item.scale.unit.clone(),
            status,
            coverage: item
                .counters
                .iter()
                .map(|id| sum(id).map_or(0.0, PartSum::coverage))
                .reduce(f64::min)
                .or(Some(1.0)),
            is_machine_wide: self.options.is_machine_wide || item.counters.iter().any(sees_machine),
            spread: None,
        }
    }
}
