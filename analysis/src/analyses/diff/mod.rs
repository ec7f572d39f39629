//! What changed between two sets of recordings, and whether that is more than runs of one program differ by.
//!
//! Each `run` is read into blocks of time, which give an `estimate` of each `figure` for each `subject`. The estimates of
//! both sides make a `change` with its interval. A `gate` judges one change.

mod change;
mod comparison;
mod estimate;
mod extent;
mod figure;
mod findings;
mod gate;
mod parts;
mod run;
mod subject;
#[cfg(test)]
mod tests;

pub use change::Change;
pub use comparison::{BadWork, Basis, Diff, Side};
pub use figure::Figure;
pub use findings::{FindingChange, FoundOn};
pub use gate::{BadGate, Gate, GateVerdict, Obstacle};
pub use subject::{DiffSubject, StableCode, SubjectKind};
