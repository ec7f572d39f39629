//! A metric, wherever it was defined.

use std::path::PathBuf;
use std::sync::Arc;

use super::Scale;
use super::expression::{self, Expr, Reference};
use crate::error::Problem;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MetricOrigin {
    BuiltIn,
    List(Arc<PathBuf>),
    User,
}

/// A named expression over events.
#[derive(Clone, Debug)]
pub struct Metric {
    pub name: String,
    pub groups: Vec<String>,
    pub expression: String,
    pub scale: Scale,
    pub description: String,
    /// The core type whose events it means, on a hybrid processor.
    pub pmu: Option<String>,
    pub origin: MetricOrigin,
    /// Its group is worth having without it.
    pub is_extra: bool,
    /// Expressions that lie between 0 and 1 unless the counts are nonsense.
    pub checks: &'static [&'static str],
}

impl Metric {
    pub fn parse(&self) -> Result<Expr<Reference>, Problem> {
        expression::parse_expression(&self.expression).map_err(|error| {
            let file = if let MetricOrigin::List(file) = &self.origin {
                format!(" of {}", file.display())
            } else {
                String::new()
            };
            Problem::new(format!("cannot read the metric {}{file}: {error}", self.name))
        })
    }
}
