//! Names as numbers, so that they fit a column and mean the same in every recording of a process.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use indexmap::IndexSet;

use crate::query::table::Value;

static NAMES: LazyLock<RwLock<IndexSet<Arc<str>, foldhash::fast::RandomState>>> = LazyLock::new(RwLock::default);

/// An interned string. Its number depends on thread timing, so order names by their [`Name::text`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(NonZeroU32);

impl Name {
    /// The name with this text.
    pub fn new(text: &str) -> Self {
        let mut names = NAMES.write().unwrap_or_else(PoisonError::into_inner);
        let index = names.get_index_of(text).unwrap_or_else(|| names.insert_full(text.into()).0);
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    /// Its text.
    pub fn text(self) -> Arc<str> {
        NAMES.read().unwrap_or_else(PoisonError::into_inner)[self.0.get() as usize - 1].clone()
    }

    /// The value that stands for a name in a column.
    #[inline]
    pub fn to_column(name: Option<Self>) -> u64 {
        name.map_or(0, |name| name.0.get().into())
    }

    /// The name in the low half of a column value.
    pub fn from_column(value: u64) -> Option<Self> {
        NonZeroU32::new(value as u32).map(Self)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

impl From<Name> for Value {
    fn from(name: Name) -> Self {
        name.text().into()
    }
}

/// `step (grid.c:12)`, or only the function if its line is unknown.
pub(crate) fn code_place(function: Name, line: Option<Name>) -> String {
    match line {
        Some(line) => format!("{function} ({})", line.text().rsplit('/').next().unwrap_or_default()),
        None => function.to_string(),
    }
}
