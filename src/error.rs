//! The errors that commands have in common.

use std::{fmt, io};

/// An error that says what was seen and what to try.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// One line that names the cause.
    pub cause: String,
    /// What memlat saw that points to it.
    pub evidence: Vec<String>,
    /// The narrowest first.
    pub remedies: Vec<String>,
}

impl Problem {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), evidence: Vec::new(), remedies: Vec::new() }
    }

    pub fn seen(mut self, evidence: impl Into<String>) -> Self {
        self.evidence.push(evidence.into());
        self
    }

    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedies.push(remedy.into());
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        for evidence in &self.evidence {
            write!(f, "\n  {evidence}")?;
        }
        for (index, remedy) in self.remedies.iter().enumerate() {
            write!(f, "\n  {} {remedy}", if index == 0 { "try:" } else { " or:" })?;
        }
        Ok(())
    }
}

impl std::error::Error for Problem {}

/// A mistake in the arguments that only a command can see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);

/// Whether the reader of the output has seen enough, which is no failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
