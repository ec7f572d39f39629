//! Numbers for the instructions that a recording's samples name, so that what follows from one is a list's entry.

use std::sync::{Mutex, PoisonError};

use indexmap::IndexSet;

use crate::model::name::Name;
use crate::resolve::symbols::Location;

/// An instruction. Both parts are unknown for an address outside every mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SampledCode {
    pub location: Option<Location>,
    /// It tells the kernel's modules apart, which share one [`ModuleId`](super::symbols::ModuleId).
    pub module: Option<Name>,
}

/// The numbers count from 0, in the order in which threads meet the instructions.
#[derive(Default)]
pub(crate) struct CodeIds(Mutex<IndexSet<SampledCode, foldhash::fast::RandomState>>);

impl CodeIds {
    pub fn number(&self, code: SampledCode) -> u32 {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert_full(code).0 as u32
    }

    /// The instruction in a value of [`Column::CodeId`](crate::model::sample::Column::CodeId).
    pub fn get(&self, id: u64) -> SampledCode {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)[number_in(id)]
    }
}

/// A value of [`Column::CodeId`](crate::model::sample::Column::CodeId).
#[inline]
pub(crate) fn code_id(number: u32, has_wide_stride: bool) -> u64 {
    u64::from(number) << 1 | u64::from(has_wide_stride)
}

#[inline]
pub(crate) fn number_in(id: u64) -> usize {
    (id >> 1) as usize
}

pub(crate) fn is_wide(id: u64) -> bool {
    id & 1 == 1
}
