//! The names of one instruction, and how a recording stores them.

use indexmap::IndexSet;
use itertools::Itertools;

use super::frame::Frame;
use super::runtime;
use crate::model::name::{Name, Names};
use crate::model::sideband::{FileId, ModuleNames, NamedCode};

/// What reports call an instruction.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Site {
    /// The innermost function that is the program's own, since an inlined `operator[]` tells nothing.
    pub function: Option<Name>,
    /// The position within that function.
    pub line: Option<Name>,
    /// Every function here, outermost first and joined by `;`.
    pub inlined: Option<Name>,
    /// The function that `function` was inlined into, and the position of that call.
    pub inlined_into: Option<Name>,
    pub inlined_at: Option<Name>,
    /// All of them belong to an allocator or a standard library.
    pub is_runtime: bool,
}

impl Site {
    pub(super) fn new(frames: &[Frame], names: &Names) -> Self {
        let mut own_frames = frames.iter().filter(|frame| !runtime::is_runtime_frame(frame));
        let (own, outer) = (own_frames.next(), own_frames.next());
        let Some(frame) = own.or(frames.last()) else { return Self::default() };
        let inlined =
            frames.iter().rev().filter_map(|frame| Some(frame.function.as_ref()?.replace(';', ":"))).join(";");
        let function = |frame: &Frame| Some(names.intern(frame.function.as_ref()?));
        let line = |frame: &Frame| Some(names.intern(&format!("{}:{}", frame.file.as_ref()?, frame.line?)));
        Self {
            function: function(frame),
            line: line(frame),
            inlined_into: outer.and_then(function),
            inlined_at: outer.and_then(line),
            inlined: (!inlined.is_empty()).then(|| names.intern(&inlined)),
            is_runtime: own.is_none(),
        }
    }

    pub(super) fn names(&self) -> [Option<Name>; 3] {
        [self.function, self.line, self.inlined]
    }

    pub(super) fn load(stored: &ModuleNames, names: &Names) -> impl Iterator<Item = (u64, Self)> {
        let strings = stored.strings.iter().map(|text| names.intern(text)).collect_vec();
        stored.code.iter().map(
            move |&NamedCode { offset, function, line, inlined, inlined_into, inlined_at, is_runtime }| {
                let name = |index: Option<u32>| strings.get(index? as usize).copied();
                (
                    offset,
                    Self {
                        function: name(function),
                        line: name(line),
                        inlined: name(inlined),
                        inlined_into: name(inlined_into),
                        inlined_at: name(inlined_at),
                        is_runtime,
                    },
                )
            },
        )
    }

    pub(super) fn store(file: &FileId, sites: &[(u64, Self)], names: &Names) -> ModuleNames {
        let mut strings = IndexSet::new();
        let mut index = |name: Option<Name>| name.map(|name| strings.insert_full(name).0 as u32);
        let named =
            |&(offset, Self { function, line, inlined, inlined_into, inlined_at, is_runtime }): &(u64, Self)| {
                NamedCode {
                    offset,
                    function: index(function),
                    line: index(line),
                    inlined: index(inlined),
                    inlined_into: index(inlined_into),
                    inlined_at: index(inlined_at),
                    is_runtime,
                }
            };
        let code = sites.iter().map(named).collect();
        let strings = strings.iter().map(|&name| names.text(name).to_string()).collect();
        ModuleNames { file: file.clone(), strings, code, ..ModuleNames::default() }
    }
}
