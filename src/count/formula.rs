//! Turns the names in a metric's expression into counters, and drops the branches that this machine never takes.

use std::collections::HashMap;

use memlat_analysis::model::limits;

use super::constants::{self, Constant, CountedUnit};
use super::counter_set::CounterSet;
use super::{CountOptions, CounterId};
use crate::error::Problem;
use crate::events::expression::{Expr, Reference};
use crate::events::syntax::parse_event;
use crate::events::{Catalog, CountSource, Lookup, Metric, MetricOrigin, Resolved, is_processor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FormulaOperand {
    /// A counter's value times this factor.
    Count(CounterId, f64),
    /// How many PMUs a counter is summed over.
    Boxes(CounterId),
    Seconds,
    Extent(CountedUnit),
}

pub(super) type Formula = Expr<FormulaOperand>;

pub(super) struct Binder<'s, 'a> {
    catalog: &'a Catalog<'a>,
    options: CountOptions,
    /// Those that the user defined.
    own_metrics: &'s [Metric],
    counters: &'s mut CounterSet,
    /// The metrics being written out, outermost first.
    path: Vec<Metric>,
    /// What a name in a metric has turned out to be, since lists use the same few names over and over.
    events: HashMap<(String, Option<String>), FormulaOperand>,
    operands: usize,
}

impl<'s, 'a> Binder<'s, 'a> {
    pub fn new(
        catalog: &'a Catalog<'a>,
        options: CountOptions,
        own_metrics: &'s [Metric],
        counters: &'s mut CounterSet,
    ) -> Self {
        Self { catalog, options, own_metrics, counters, path: Vec::new(), events: HashMap::new(), operands: 0 }
    }

    pub fn bind(mut self, metric: &Metric) -> Result<Formula, Problem> {
        self.metric(metric, 0)
    }

    fn metric(&mut self, metric: &Metric, depth: usize) -> Result<Formula, Problem> {
        if self.path.iter().any(|outer| outer.name == metric.name && outer.origin == metric.origin) {
            return Err(Problem::new(format!("the metric {} is defined by itself", metric.name)));
        }
        self.path.push(metric.clone());
        let formula = self.expression(&metric.parse()?, metric, depth + 1);
        self.path.pop();
        formula
    }

    fn expression(&mut self, expression: &Expr<Reference>, within: &Metric, depth: usize) -> Result<Formula, Problem> {
        self.operands += 1;
        if depth > limits::EXPRESSION_DEPTH || self.operands > limits::EXPRESSION_OPERANDS {
            let (name, deepest, most) = (&self.path[0].name, limits::EXPRESSION_DEPTH, limits::EXPRESSION_OPERANDS);
            return Err(Problem::new(format!(
                "written out, the metric {name} nests over {deepest} deep or has over {most} operands"
            )));
        }
        let mut part = |part| self.expression(part, within, depth + 1);
        match expression {
            Expr::Number(number) => Ok(Expr::Number(*number)),
            Expr::Chain(first, rest) => {
                let first = Box::new(part(first)?);
                let rest = rest.iter().map(|(operator, operand)| Ok((*operator, part(operand)?)));
                Ok(Expr::Chain(first, rest.collect::<Result<_, Problem>>()?))
            }
            Expr::Choice(parts) => {
                let [then, condition, otherwise] = &**parts;
                let condition = part(condition)?;
                match condition.evaluate(&|_| None) {
                    Some(known) => part(if known != 0.0 { then } else { otherwise }),
                    None => Ok(Expr::Choice(Box::new([part(then)?, condition, part(otherwise)?]))),
                }
            }
            Expr::Operand(name) => self.name(name, within, depth),
        }
    }

    fn name(&mut self, name: &Reference, within: &Metric, depth: usize) -> Result<Formula, Problem> {
        let machine = self.catalog.machine;
        match name {
            Reference::Plain(name) => self.metric_or_event(name, within, depth),
            Reference::Constant(name) => {
                match constants::find(name, machine, self.options) {
                    Some(Constant::Fixed(number)) => Ok(Expr::Number(number)),
                    Some(Constant::Extent(extent)) => Ok(Expr::Operand(FormulaOperand::Extent(extent))),
                    None => Err(Problem::new(format!("unknown constant #{name}"))
                        .seen(format!("there are {}", constants::NAMES))),
                }
            }
            Reference::HasEvent(name) => Ok(Expr::Number(self.resolve(name, within).is_ok().into())),
            Reference::SourceCount(name) => {
                let event = self.resolve(name, within)?;
                Ok(Expr::Operand(FormulaOperand::Boxes(self.counters.share(&event))))
            }
            Reference::IsProcessor(pattern) => {
                Ok(Expr::Number(is_processor(pattern, &machine.processor).unwrap_or(false).into()))
            }
        }
    }

    fn metric_or_event(&mut self, name: &str, within: &Metric, depth: usize) -> Result<Formula, Problem> {
        let key = (name.to_owned(), within.pmu.clone());
        let catalog = self.catalog;
        let named = |metrics: Vec<&Metric>| {
            let suits = |metric: &Metric| within.pmu.is_none() || metric.pmu.is_none() || metric.pmu == within.pmu;
            metrics.into_iter().find(|metric| metric.name.eq_ignore_ascii_case(name) && suits(metric)).cloned()
        };
        let built_in = || catalog.built_in.metrics.iter().collect();
        let metric = match within.origin {
            MetricOrigin::BuiltIn => named(built_in()),
            MetricOrigin::List(_) => named(catalog.listed_metrics()?),
            MetricOrigin::User => named(self.own_metrics.iter().collect()).or_else(|| named(built_in())),
        };
        if let Some(metric) = metric {
            return self.metric(&metric, depth);
        }
        if let Some(operand) = self.events.get(&key).filter(|_| within.origin == self.path[0].origin) {
            return Ok(Expr::Operand(*operand));
        }
        let event = match self.resolve(name, within) {
            Ok(event) => event,
            Err(problem) if within.origin == MetricOrigin::User => {
                return self.metric(&named(catalog.listed_metrics()?).ok_or(problem)?, depth);
            }
            Err(problem) => return Err(problem),
        };
        // The lists are written for perf, which gives an expression the count without its scale.
        let factor = if matches!(within.origin, MetricOrigin::List(_)) { 1.0 } else { event.scale.factor };
        let operand = match event.source {
            CountSource::Duration => FormulaOperand::Seconds,
            _ => FormulaOperand::Count(self.counters.share(&event), factor),
        };
        if within.origin == self.path[0].origin {
            self.events.insert(key, operand);
        }
        Ok(Expr::Operand(operand))
    }

    fn resolve(&self, name: &str, within: &Metric) -> Result<Resolved, Problem> {
        let lookup = Lookup { core_pmu: within.pmu.as_deref(), ignores_lists: within.origin == MetricOrigin::BuiltIn };
        self.catalog.resolve(&parse_event(name)?, lookup)
    }
}
