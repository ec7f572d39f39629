//! What a recording stores about its sampled instructions, so that it reads the same once the binaries are gone.
//!
//! The names here are part of the file format. Positions are file offsets, or addresses in generated code.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::model::file_id::FileId;

/// Some instructions of one binary, or of one process's generated code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModuleInstructions {
    /// The binary.
    pub file: FileId,
    /// In no particular order.
    pub instructions: Vec<InstructionInfo>,
}

/// What the machine code says about one instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstructionInfo {
    /// Its position.
    pub offset: u64,
    /// In AT&T syntax.
    pub disassembly: String,
    /// The position of the head of its innermost loop. A loop of a few fixed turns counts as part of the one around it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loop_head: Option<u64>,
    /// Set if it reads or writes memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operand: Option<OperandFlow>,
}

/// Where a memory operand's address comes from, and how it changes from one turn of its loop to the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperandFlow {
    /// How the address changes.
    pub motion: Motion,
    /// How many bytes one access covers.
    pub bytes: u64,
    /// The size of one value: that of a lane, if the access is a vector's.
    pub value_bytes: u64,
    /// Whether it writes, as a store or a read-modify-write does.
    #[serde(skip_serializing_if = "Not::not")]
    pub writes: bool,
    /// It is a load, and a store to the same address follows it with no branch between them.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_written_back: bool,
    /// The position of the first of the instructions that use this address at nearby offsets. They are the copies in
    /// an unrolled loop, or the fields of one element, and together they are called a stream.
    pub stream: u64,
    /// How many bytes of each element the stream uses. It is unknown if other code gets the element's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_bytes: Option<u64>,
    /// How many instructions its loop surely runs in each turn.
    pub turn_instructions: u64,
    /// The streams whose loaded values the address is computed from, the nearest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub feeders: Vec<u64>,
    /// The address is a pointer that came from a caller or a callee, plus at most a constant or a count of turns.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_given_pointer: bool,
    /// No scattered load of its loop goes into the address. One may decide a branch on the way, which the core can guess.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_independent: bool,
    /// The branch that follows it depends on the value that it loads.
    #[serde(skip_serializing_if = "Not::not")]
    pub decides_a_branch: bool,
}

/// How an address changes from one turn of a loop to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Motion {
    /// It stays the same.
    Invariant,
    /// It advances by the same amount in every turn.
    Linear {
        /// That amount, unless a register holds it.
        advance: Option<Advance>,
        /// What decides where a run of turns starts and ends.
        runs: Runs,
    },
    /// It changes in any other way, or is in no loop.
    #[default]
    Irregular,
}

/// A linear address's steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advance {
    /// In one turn of the machine code's loop, which may be several of the source's.
    pub turn_bytes: i64,
    /// From one element to the next.
    pub stride: u64,
    /// Whole cache lines lie unused between the accesses.
    pub skips_lines: bool,
}

/// How the runs of a linear loop are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runs {
    /// The loop around it starts each run at a regular place, as in a matrix or a blocked loop.
    Nested,
    /// A run starts anywhere, and only a counter ends it.
    Counted,
    /// A run starts anywhere, and the data can end it, as in `strlen` or `memcmp`.
    Searching,
}
