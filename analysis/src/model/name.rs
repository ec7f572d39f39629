//! Names as numbers, so that they fit a column.

use std::num::NonZeroU32;
use std::sync::{Arc, PoisonError, RwLock};

use indexmap::IndexSet;

/// A string's number in a table of [`Names`]. The number depends on thread timing, so order names by their text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(NonZeroU32);

impl Name {
    /// The value that stands for a name in a column.
    #[inline]
    pub fn to_column(name: Option<Self>) -> u64 {
        name.map_or(0, |name| name.0.get().into())
    }

    /// The name in the low half of a column value.
    #[inline]
    pub fn from_column(value: u64) -> Option<Self> {
        NonZeroU32::new(value as u32).map(Self)
    }
}

/// The strings of one recording, or of all those in a dataset. A clone shares the table, which is freed with the last.
#[derive(Clone, Debug, Default)]
pub struct Names(Arc<RwLock<IndexSet<Arc<str>, foldhash::fast::RandomState>>>);

impl Names {
    /// The name with this text.
    pub fn intern(&self, text: &str) -> Name {
        let mut texts = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let index = texts.get_index_of(text).unwrap_or_else(|| texts.insert_full(text.into()).0);
        Name(NonZeroU32::MIN.saturating_add(index as u32))
    }

    /// A name's text. It is empty for a number that this table never gave out.
    pub fn text(&self, name: Name) -> Arc<str> {
        let texts = self.0.read().unwrap_or_else(PoisonError::into_inner);
        texts.get_index(name.0.get() as usize - 1).cloned().unwrap_or_default()
    }

    /// The text of a name that may be unknown.
    pub fn text_of(&self, name: Option<Name>) -> Option<Arc<str>> {
        name.map(|name| self.text(name))
    }

    /// `step (grid.c:12)`, or only the function if its line is unknown.
    pub fn code_place(&self, function: Name, line: Option<Name>) -> String {
        let function = self.text(function);
        match self.text_of(line) {
            Some(line) => format!("{function} ({})", line.rsplit('/').next().unwrap_or_default()),
            None => function.to_string(),
        }
    }
}
