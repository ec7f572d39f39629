//! What `record --heap` learns about blocks that are too small and too many to follow one by one.

use serde::{Deserialize, Serialize};

use crate::model::ids::{Nanos, Pid};

/// The sampled small blocks that one instruction was seen to use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SmallBlocks {
    /// Of the instruction's last sample in such a block.
    pub time: Nanos,
    /// The process.
    pub pid: Pid,
    /// The instruction's address.
    pub instruction: u64,
    /// How many of its samples fell in no large block.
    pub samples: u64,
    /// Where those blocks came from.
    pub stacks: Vec<SmallBlockStack>,
}

/// One call stack's part in [`SmallBlocks`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SmallBlockStack {
    /// Return addresses, innermost first.
    pub frames: Vec<u64>,
    /// How many different blocks the samples fell in.
    pub blocks: u64,
    /// An estimate of the instruction's samples in all of the stack's blocks, sampled or not.
    pub estimated_samples: u64,
    /// An estimate of the most that the stack held in small blocks.
    pub estimated_bytes: u64,
}
