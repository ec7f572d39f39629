//! What an object is called: a typed [`Label`], its text, and the [`Identity`] that it keeps from run to run.

use std::fmt;

use serde::Serialize;

use crate::model::ids::Tid;
use crate::model::name::{Name, Names};
use crate::resolve::symbols::stable_function_name;

/// A longer number in the name of a file is taken for a process id or the like.
const LONGEST_KEPT_NUMBER: usize = 3;

/// What kind of data an object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectKind {
    /// The heap blocks of one call site.
    Heap,
    /// A variable.
    Global,
    /// A thread's stack.
    Stack,
    /// Memory or a file that processes share.
    Shared,
    /// A privately mapped file.
    File,
    /// The part of a mapping that one function touched first.
    FirstTouch,
    /// Memory that has only its mapping's name.
    Mapping,
    /// The kernel's memory.
    Kernel,
}

/// The memory that an object is, or is a part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Base {
    /// Blocks from the allocator.
    Heap,
    /// The heap of a language with a garbage collector.
    Managed(HeapRuntime),
    /// Private memory under the kernel's name for it, such as `[anon]` or `[heap]`.
    Anonymous(Name),
    /// A global or static variable.
    Variable(Name),
    /// The first thread's stack.
    MainStack,
    /// Another thread's stack. It has no thread if several used it in turn.
    ThreadStack(Option<Tid>),
    /// A privately mapped file, by its path.
    File(Name),
    /// A file that is mapped for sharing, by its path.
    SharedFile(Name),
    /// A shared file from `memfd_create`. Many can have one name.
    Memfd {
        /// What the program called it.
        name: Name,
        /// It differs from run to run.
        inode: u64,
    },
    /// A System V segment, by the id that `ipcs` shows.
    SysV(u64),
    /// Anonymous shared memory, by its inode.
    SharedAnonymous(u64),
    /// The kernel's memory.
    Kernel,
}

/// A language runtime that manages a heap of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HeapRuntime {
    /// The HotSpot virtual machine.
    Java,
    /// Go's.
    Go,
}

/// A place in the program's own code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CodeSite {
    /// In a function that has a name.
    Named {
        /// The function.
        function: Name,
        /// `file:line`.
        line: Option<Name>,
    },
    /// In a stripped binary.
    Stripped {
        /// The binary.
        module: Name,
        /// Into its file.
        offset: u64,
    },
}

/// The code after which an object is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Creator {
    /// It called the allocator.
    Allocation {
        /// The innermost call that is the program's own.
        site: CodeSite,
        /// For large blocks from a wrapper: the call further out that tells them from the wrapper's other blocks.
        via: Option<CodeSite>,
        /// Counts from 0 the large blocks that the same calls held at one time.
        ordinal: u32,
    },
    /// It touched the pages first.
    FirstTouch(CodeSite),
}

/// All that an object's name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Label {
    /// The memory.
    pub base: Base,
    /// The code that made it, where the memory has no name of its own.
    pub creator: Option<Creator>,
}

/// What is left of a label without all that a rebuild or another run can change: folders, lines, offsets, thread ids,
/// inodes and ordinals. It holds text, so that it can be compared between recordings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Identity {
    /// The memory.
    pub base: String,
    /// The function that allocated it, or the binary if that is stripped.
    pub allocator: Option<String>,
    /// The same for a first touch.
    pub first_toucher: Option<String>,
    /// Whether the base is private memory of which only the mapping is known. First touches are sampled, so another run
    /// can divide such memory differently between its parts and its unnamed rest.
    pub is_anonymous: bool,
}

impl CodeSite {
    /// `init (grid.c:12)`, or `solver+0x1a2b` in a stripped binary.
    pub fn text(self, names: &Names) -> String {
        match self {
            Self::Named { function, line } => names.code_place(function, line),
            Self::Stripped { module, offset } => format!("{}+{offset:#x}", names.text(module)),
        }
    }

    pub(super) fn without_line(self) -> Self {
        match self {
            Self::Named { function, .. } => Self::Named { function, line: None },
            Self::Stripped { .. } => self,
        }
    }

    fn stable_text(self, names: &Names) -> String {
        match self {
            Self::Named { function, .. } => stable_function_name(&names.text(function)),
            Self::Stripped { module, .. } => names.text(module).to_string(),
        }
    }
}

impl Base {
    fn text(self, names: &Names) -> String {
        match self {
            Self::Anonymous(name) | Self::Variable(name) | Self::File(name) | Self::SharedFile(name) => {
                names.text(name).to_string()
            }
            Self::Heap => "[heap]".into(),
            Self::Managed(HeapRuntime::Java) => "[Java heap]".into(),
            Self::Managed(HeapRuntime::Go) => "[Go heap]".into(),
            Self::MainStack => "[stack]".into(),
            Self::ThreadStack(Some(tid)) => format!("[stack of thread {tid}]"),
            Self::ThreadStack(None) => "[thread stack]".into(),
            Self::Memfd { name, inode } => format!("[memfd {} {inode}]", names.text(name)),
            Self::SysV(id) => format!("[SysV shared memory {id}]"),
            Self::SharedAnonymous(inode) => format!("[shared memory {inode}]"),
            Self::Kernel => "[kernel]".into(),
        }
    }

    fn stable_text(self, names: &Names) -> String {
        match self {
            Self::Variable(name) => without_serial_number(&names.text(name)).to_owned(),
            Self::File(path) | Self::SharedFile(path) => {
                let path = names.text(path);
                without_long_numbers(path.trim_end_matches(" (deleted)").rsplit('/').next().unwrap_or_default())
            }
            Self::ThreadStack(_) => Self::ThreadStack(None).text(names),
            Self::Memfd { name, .. } => format!("[memfd {}]", without_long_numbers(&names.text(name))),
            Self::SysV(_) => "[SysV shared memory]".into(),
            Self::SharedAnonymous(_) => "[shared memory]".into(),
            Self::Heap | Self::Managed(_) | Self::Anonymous(_) | Self::MainStack | Self::Kernel => self.text(names),
        }
    }
}

/// gcc numbers a function's static variable, as `counts.3`, by the code before it.
fn without_serial_number(variable: &str) -> &str {
    match variable.rsplit_once('.') {
        Some((stem, number)) if number.parse::<u32>().is_ok() => stem,
        _ => variable,
    }
}

fn without_long_numbers(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let runs = letters.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.flat_map(|run| if run.len() > LONGEST_KEPT_NUMBER { &['#'] } else { run }).collect()
}

impl From<Base> for Label {
    fn from(base: Base) -> Self {
        Self { base, creator: None }
    }
}

impl Label {
    /// What kind of data it names.
    pub fn kind(&self) -> ObjectKind {
        if self.first_touch().is_some() {
            return ObjectKind::FirstTouch;
        }
        match self.base {
            Base::Heap => ObjectKind::Heap,
            Base::Managed(_) | Base::Anonymous(_) => ObjectKind::Mapping,
            Base::Variable(_) => ObjectKind::Global,
            Base::MainStack | Base::ThreadStack(_) => ObjectKind::Stack,
            Base::File(_) => ObjectKind::File,
            Base::SharedFile(_) | Base::Memfd { .. } | Base::SysV(_) | Base::SharedAnonymous(_) => ObjectKind::Shared,
            Base::Kernel => ObjectKind::Kernel,
        }
    }

    /// The code that allocated it, if it is named after that.
    pub fn allocation_site(&self) -> Option<CodeSite> {
        if let Some(Creator::Allocation { site, .. }) = self.creator { Some(site) } else { None }
    }

    /// The code that touched it first, if it is named after that.
    pub fn first_touch(&self) -> Option<CodeSite> {
        if let Some(Creator::FirstTouch(site)) = self.creator { Some(site) } else { None }
    }

    /// The value of the key `object`.
    pub fn text(&self, names: &Names) -> String {
        let mut text = self.base.text(names);
        match self.creator {
            None => {}
            Some(Creator::FirstTouch(site)) => text += &format!("{FIRST_TOUCHED_BY}{}", site.text(names)),
            Some(Creator::Allocation { site, via, ordinal }) => {
                text += &format!("{ALLOCATED_BY}{}", site.text(names));
                if let Some(via) = via {
                    text += &format!(" from {}", via.text(names));
                }
                if ordinal > 0 {
                    text += &format!(" #{}", ordinal + 1);
                }
            }
        }
        text
    }

    /// What the same object has in common in any two runs.
    pub fn identity(&self, names: &Names) -> Identity {
        Identity {
            base: self.base.stable_text(names),
            allocator: self.allocation_site().map(|site| site.stable_text(names)),
            first_toucher: self.first_touch().map(|site| site.stable_text(names)),
            is_anonymous: matches!(self.base, Base::Anonymous(_)),
        }
    }
}

const ALLOCATED_BY: &str = " allocated by ";
const FIRST_TOUCHED_BY: &str = " first touched by ";

impl Identity {
    /// The identity of the memory that this is a first-touched part of. Any other is its own whole.
    pub fn whole(&self) -> Self {
        Self { first_toucher: None, ..self.clone() }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.allocator, &self.first_toucher) {
            (Some(function), _) => write!(f, "{}{ALLOCATED_BY}{function}", self.base),
            (None, Some(function)) => write!(f, "{}{FIRST_TOUCHED_BY}{function}", self.base),
            (None, None) => f.write_str(&self.base),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identity_lacks_what_changes_between_runs() {
        let names = Names::default();
        let name = |text| names.intern(text);
        let init = CodeSite::Named { function: name("init"), line: Some(name("/src/grid.c:12")) };
        let stripped = CodeSite::Stripped { module: name("solver"), offset: 0x1a2b };
        let allocated = Label {
            base: Base::Heap,
            creator: Some(Creator::Allocation { site: init, via: Some(stripped), ordinal: 1 }),
        };
        let touched = Label { base: Base::Anonymous(name("[anon]")), creator: Some(Creator::FirstTouch(stripped)) };
        let cases = [
            (allocated, "[heap] allocated by init (grid.c:12) from solver+0x1a2b #2", "[heap] allocated by init"),
            (touched, "[anon] first touched by solver+0x1a2b", "[anon] first touched by solver"),
            (Base::ThreadStack(Some(4711)).into(), "[stack of thread 4711]", "[thread stack]"),
            (Base::SharedAnonymous(98).into(), "[shared memory 98]", "[shared memory]"),
            (Base::SysV(4).into(), "[SysV shared memory 4]", "[SysV shared memory]"),
            (Base::Memfd { name: name("pool"), inode: 93 }.into(), "[memfd pool 93]", "[memfd pool]"),
            (Base::SharedFile(name("/dev/shm/pool.2231984")).into(), "/dev/shm/pool.2231984", "pool.#"),
            (Base::File(name("/b/libc.so.6 (deleted)")).into(), "/b/libc.so.6 (deleted)", "libc.so.6"),
            (Base::Variable(name("counts.3")).into(), "counts.3", "counts"),
            (Base::Variable(name("table2")).into(), "table2", "table2"),
        ];
        for (label, text, identity) in cases {
            assert_eq!((&*label.text(&names), &*label.identity(&names).to_string()), (text, identity));
        }
        assert_eq!(touched.identity(&names).whole(), Label::from(touched.base).identity(&names));
    }
}
