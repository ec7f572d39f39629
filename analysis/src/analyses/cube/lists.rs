//! What the ranks in a cube's cells stand for.

use std::sync::Arc;

use super::cell::Rank;
use super::resolution::Resolution;
use crate::analyses::strips::Strip;

/// The costliest things of one kind, costliest first.
#[derive(Clone, Debug)]
pub struct Costliest<T> {
    /// Those that have a [`Rank`].
    pub items: Vec<T>,
    /// How many there are, listed or not.
    pub distinct: usize,
}

/// A function, or all the unnamed code of a module.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct ListedFunction {
    pub name: Option<Arc<str>>,
    pub module: Option<Arc<str>>,
}

/// A value of the key `instruction`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct ListedInstruction {
    pub address: Option<Arc<str>>,
    pub disassembly: Option<Arc<str>>,
}

/// A value of the key `type`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct DataType {
    pub name: Arc<str>,
    pub size: Option<u64>,
}

/// A value of the key `field`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct ListedField {
    pub of: DataType,
    pub path: Arc<str>,
}

/// A function, reached through one chain of callers.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct RankedCall {
    pub function: Arc<str>,
    /// It comes earlier in the list.
    pub caller: Rank,
}

/// Every list of a cube. `None` is the item for loads of which that is unknown.
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Lists {
    pub objects: Costliest<Option<Arc<str>>>,
    pub functions: Costliest<ListedFunction>,
    /// As `file:line`.
    pub lines: Costliest<Option<Arc<str>>>,
    pub instructions: Costliest<ListedInstruction>,
    pub types: Costliest<Option<DataType>>,
    pub fields: Costliest<Option<ListedField>>,
    /// Empty if no load has a caller.
    pub calls: Vec<RankedCall>,
    pub strips: Vec<Strip>,
}

impl Lists {
    pub(super) fn truncate(&mut self, resolution: &Resolution) {
        self.objects.items.truncate(resolution.objects);
        self.functions.items.truncate(resolution.functions);
        self.lines.items.truncate(resolution.lines);
        self.instructions.items.truncate(resolution.lines);
        self.types.items.truncate(resolution.lines);
        self.fields.items.truncate(resolution.lines);
        self.calls.truncate(resolution.calls);
        self.strips.truncate(resolution.strips);
    }

    pub(super) fn callers(&self) -> Vec<Rank> {
        self.calls.iter().map(|call| call.caller).collect()
    }
}
