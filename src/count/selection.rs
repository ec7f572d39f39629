//! What the user asked for, as rows to show and the counters that they need.

use itertools::Itertools;

use super::counter_set::{CounterSet, is_of_slots_group};
use super::formula::{Binder, Formula, FormulaOperand};
use super::{CountOptions, CounterId};
use crate::error::Problem;
use crate::events::builtin::{self, BuiltIn};
use crate::events::expression::{Expr, split_metrics};
use crate::events::syntax::{EventGroup, parse_events};
use crate::events::{self, Catalog, Lookup, Metric, MetricOrigin, Scale};
use crate::kernel::refusal;

const ALWAYS: &str = "task-clock,page-faults";
const IF_ALLOWED: [&str; 2] = ["context-switches", "cpu-migrations"];
const IF_THERE_IS_ROOM: [&str; 2] = ["cycles", "instructions"];

/// One name in the result.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub name: String,
    pub scale: Scale,
    pub formula: Formula,
    /// Each must lie between 0 and 1.
    pub checks: Vec<Formula>,
    /// Those that the formula and the checks read.
    pub counters: Vec<CounterId>,
    /// Set for a built-in metric.
    pub group: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    /// All at the same time, or the workload does not start.
    Together,
    /// The workload does not start without it.
    Required,
    /// Only if it can be had.
    Optional,
}

/// Counters that are worth having only as a set.
#[derive(Clone, Debug)]
pub(super) struct Demand {
    pub label: String,
    pub counters: Vec<CounterId>,
    pub need: Need,
}

pub struct CountSelection<'a> {
    catalog: &'a Catalog<'a>,
    pub(super) options: CountOptions,
    own_metrics: Vec<Metric>,
    pub(super) counters: CounterSet,
    pub(super) items: Vec<Item>,
    pub(super) requests: Vec<Demand>,
    /// What was optional and cannot be had.
    pub(super) skipped: Vec<(String, Problem)>,
}

impl<'a> CountSelection<'a> {
    /// The events of each `-e` and the metrics of each `-m`. With neither, whatever this machine can measure.
    pub fn new(
        catalog: &'a Catalog,
        options: CountOptions,
        events: &[String],
        metrics: &[String],
    ) -> Result<Self, Problem> {
        let mut selection = Self {
            catalog,
            options,
            own_metrics: Vec::new(),
            counters: CounterSet::default(),
            items: Vec::new(),
            requests: Vec::new(),
            skipped: Vec::new(),
        };
        if events.is_empty() && metrics.is_empty() {
            selection.add_defaults()?;
        }
        for text in events {
            selection.add_events(text, Need::Required)?;
        }
        let (own, named): (Vec<_>, Vec<_>) =
            metrics.iter().flat_map(|text| split_metrics(text)).partition(|text| text.contains('='));
        selection.own_metrics = own.into_iter().map(own_metric).try_collect()?;
        if let Some(twice) = selection.own_metrics.iter().map(|metric| metric.name.to_lowercase()).duplicates().next() {
            return Err(Problem::new(format!("the metric {twice} is defined twice")));
        }
        for name in named {
            selection.add_named(name, Need::Required)?;
        }
        for metric in selection.own_metrics.clone() {
            selection.add_metrics(&metric.name, &[&metric], Need::Required)?;
        }
        if selection.items.is_empty() {
            return Err(Problem::new("no event or metric is named").remedy("memlat list, which shows every name"));
        }
        Ok(selection)
    }

    fn add_defaults(&mut self) -> Result<(), Problem> {
        self.add_events(events::DURATION, Need::Required)?;
        self.add_events(ALWAYS, Need::Required)?;
        for name in IF_ALLOWED.into_iter().chain(events::KERNEL_NUMA_COUNTERS.map(|(name, _)| name)) {
            self.add_events(name, Need::Optional)?;
        }
        for group in builtin::GROUPS {
            if let Err(problem) = self.add_named(group, Need::Optional) {
                self.skipped.push((group.to_owned(), problem));
            }
        }
        if !self.catalog.machine.core_pmus().is_empty() {
            IF_THERE_IS_ROOM.into_iter().try_for_each(|name| self.add_events(name, Need::Optional))?;
        }
        Ok(())
    }

    fn add_events(&mut self, text: &str, need: Need) -> Result<(), Problem> {
        parse_events(text)?.iter().try_for_each(|group| self.add_group(group, need))
    }

    fn add_group(&mut self, group: &EventGroup, need: Need) -> Result<(), Problem> {
        let need = if group.len() > 1 { Need::Together } else { need };
        let mut counters = Vec::new();
        for spec in group.iter().map(events::expand_tracepoints).flatten_ok() {
            let event = self.catalog.resolve(&spec?, Lookup::default())?;
            // A shared counter could end up in another pass than the rest of the group.
            let is_shared = need != Need::Together || event.source.placed().iter().any(is_of_slots_group);
            let counter = if is_shared { self.counters.share(&event) } else { self.counters.add(&event) };
            let formula = Expr::Operand(FormulaOperand::Count(counter, 1.0));
            let (name, scale) = (event.name, event.scale);
            self.items.push(Item { name, scale, formula, checks: Vec::new(), counters: vec![counter], group: None });
            counters.push(counter);
        }
        self.requests.push(Demand { label: group.iter().map(|spec| &spec.label).join(", "), counters, need });
        Ok(())
    }

    /// A metric, or every metric of a group.
    fn add_named(&mut self, name: &str, need: Need) -> Result<(), Problem> {
        let catalog = self.catalog;
        let is_it = |metric: &&Metric| metric.name.eq_ignore_ascii_case(name);
        let is_member = |metric: &&Metric| metric.groups.iter().any(|group| group.eq_ignore_ascii_case(name));
        let built_in = catalog.built_in.metrics.iter().filter(|metric| !metric.groups.is_empty());
        if let Some(metric) = built_in.clone().find(is_it) {
            return self.add_metrics(name, &[metric], need).map_err(|problem| self.explain_built_in(name, problem));
        }
        let (extras, core): (Vec<_>, Vec<_>) = built_in.filter(is_member).partition(|metric| metric.is_extra);
        if !core.is_empty() {
            self.add_metrics(name, &core, need).map_err(|problem| self.explain_built_in(name, problem))?;
            for extra in extras {
                self.add_if_possible(extra, Need::Optional);
            }
            return Ok(());
        }
        let listed = if need == Need::Optional { Vec::new() } else { catalog.listed_metrics()? };
        let named = listed.iter().copied().filter(is_it).collect_vec();
        let meant = if named.is_empty() { listed.into_iter().filter(is_member).collect_vec() } else { named };
        if meant.is_empty() {
            return Err(self.explain_built_in(name, catalog.unknown_metric(name)));
        }
        // A list's group mixes metrics of PMUs that few machines have all of.
        let possible = meant.into_iter().filter(|metric| self.add_if_possible(metric, need)).count();
        self.skipped.pop_if(|_| possible == 0).map_or(Ok(()), |(_, problem)| Err(problem))
    }

    /// A built-in metric is missing for a reason that the user can act on, not for a misspelt name.
    fn explain_built_in(&self, name: &str, problem: Problem) -> Problem {
        let machine = self.catalog.machine;
        match BuiltIn::group_of(name) {
            Some(_) if machine.core_pmus().is_empty() => self.catalog.no_such_pmu("cpu"),
            Some(_) if let Some(old_kernel) = refusal::old_kernel(machine) => old_kernel,
            Some(_) if crate::events::is_unknown_name(&problem) => {
                Problem::new(format!("memlat knows no counters for {name} on this processor"))
                    .seen(machine.processor.name.as_deref().unwrap_or("it has no name"))
                    .remedy("--events-dir with a list for it, and memlat list to find its metrics")
            }
            _ => problem,
        }
    }

    fn add_if_possible(&mut self, metric: &Metric, need: Need) -> bool {
        let added = self.add_metrics(&metric.name, &[metric], need);
        added
            .map_err(|problem| self.skipped.push((metric.name.clone(), self.explain_built_in(&metric.name, problem))))
            .is_ok()
    }

    fn add_metrics(&mut self, label: &str, metrics: &[&Metric], need: Need) -> Result<(), Problem> {
        let items: Vec<Item> = metrics.iter().map(|metric| self.item(metric)).try_collect()?;
        let counters = items.iter().flat_map(|item| item.counters.iter().copied()).unique().collect();
        self.requests.push(Demand { label: label.to_owned(), counters, need });
        for item in items {
            if !self.items.iter().any(|known| known.name == item.name && known.formula == item.formula) {
                self.items.push(item);
            }
        }
        Ok(())
    }

    fn item(&mut self, metric: &Metric) -> Result<Item, Problem> {
        let is_built_in = metric.origin == MetricOrigin::BuiltIn;
        let within = |problem: Problem| {
            if is_built_in { problem } else { problem.seen(format!("in the metric {}", metric.name)) }
        };
        metric.parse()?;
        let formula = self.bind(metric).map_err(within)?;
        let check = |text: &&str| Metric { name: String::new(), expression: (*text).to_owned(), ..metric.clone() };
        let mut checks: Vec<Formula> = metric.checks.iter().map(|text| self.bind(&check(text))).try_collect()?;
        checks.extend((!checks.is_empty()).then(|| formula.clone()));
        let mut counters = Vec::new();
        for formula in [&formula].into_iter().chain(&checks) {
            formula.visit(&mut |operand| {
                if let FormulaOperand::Count(counter, _) | FormulaOperand::Boxes(counter) = operand {
                    counters.push(*counter);
                }
            });
        }
        // A hybrid processor's list has most names once for each core type.
        let core_type = metric.pmu.as_ref().filter(|_| !is_built_in).map(|pmu| format!("{pmu}/"));
        Ok(Item {
            name: core_type.unwrap_or_default() + &metric.name,
            scale: metric.scale.clone(),
            formula,
            checks,
            counters: counters.into_iter().unique().collect(),
            group: metric.groups.first().filter(|_| is_built_in).cloned(),
        })
    }

    fn bind(&mut self, metric: &Metric) -> Result<Formula, Problem> {
        Binder::new(self.catalog, self.options, &self.own_metrics, &mut self.counters).bind(metric)
    }
}

/// `name=expression`.
fn own_metric(text: &str) -> Result<Metric, Problem> {
    let (name, expression) = text.split_once('=').unwrap_or_default();
    let name = name.trim();
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.' | '-')) {
        return Err(Problem::new(format!("{name:?} is not a name for a metric")).remedy("-m 'ipc=instructions/cycles'"));
    }
    Ok(Metric {
        name: name.to_owned(),
        groups: Vec::new(),
        expression: expression.trim().to_owned(),
        scale: Scale::unit(""),
        description: String::new(),
        pmu: None,
        origin: MetricOrigin::User,
        is_extra: false,
        checks: &[],
    })
}
