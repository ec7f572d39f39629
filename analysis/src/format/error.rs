//! Why a file cannot be read as a recording.

use std::io;

use crate::model::limits::Exceeded;

/// Why a file cannot be read as a recording. Damage that leaves something to read is not an error: see
/// [`Recording::defects`](crate::Recording::defects).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It has no bytes.
    #[error("the file is empty")]
    Empty,
    /// It is some other kind of file.
    #[error("it is neither a .mlat recording nor a perf.data file")]
    OtherKind,
    /// It ends before its first sample could be described.
    #[error("the file is cut off inside its header")]
    CutOff,
    /// The part that describes the samples is unreadable.
    #[error("the file is damaged: {0}")]
    Damaged(&'static str),
    /// It is valid, but memlat does not read its kind.
    #[error("{0}")]
    Unsupported(String),
    /// It is past one of the [limits](crate::model::limits).
    #[error("{0}, which is past memlat's limit")]
    TooLarge(String),
    /// It is a perf.data file that sampled something else.
    #[error(
        "it has no memory samples; its events are: {}\n  try: memlat record -- COMMAND\n   \
         or: perf mem record --phys-data -- COMMAND",
        if .0.is_empty() { "none".to_owned() } else { .0.join(", ") }
    )]
    NoMemorySamples(Vec<String>),
}

impl From<Exceeded> for Error {
    fn from(exceeded: Exceeded) -> Self {
        Self::TooLarge(exceeded.to_string())
    }
}
