//! The places in the program that findings name.

use std::sync::Arc;

use crate::model::name::{Name, Names};

/// A place in the program.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Code {
    /// Unknown in a stripped binary.
    pub function: Option<Arc<str>>,
    /// `file:line`.
    pub source_line: Option<Arc<str>>,
    /// The binary.
    pub module: Option<Arc<str>>,
}

crate::group_key! {
    /// A [`Code`] as the key of a group.
    pub(super) struct CodeKey {
        pub function: Option<Name> = Function,
        pub module: Option<Name> = Module,
        pub source_line: Option<Name> = SourceLine,
    }
}

impl CodeKey {
    pub fn named(self, names: &Names) -> Option<Code> {
        let [function, source_line, module] =
            [self.function, self.source_line, self.module].map(|name| names.text_of(name));
        Some(Code { function, source_line, module }).filter(|code| *code != Code::default())
    }
}
