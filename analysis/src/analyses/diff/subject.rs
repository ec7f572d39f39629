//! Whose figures are compared.

use std::sync::Arc;

use crate::analyses::summary::TimeClass;
use crate::model::ids::NodeId;
use crate::model::sample::Level;
use crate::resolve::objects::Identity;

/// The whole run, or a part of it that can be recognised in another run. `None` is unknown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Subject {
    /// All selected samples.
    Overall,
    /// A class of CPU time. `None` is the time that has no samples.
    Class(Option<TimeClass>),
    /// A CPU node and a memory node.
    Nodes(Option<NodeId>, Option<NodeId>),
    /// Who served the loads.
    Level(Option<Level>),
    /// The objects of one identity.
    Object(Option<Identity>),
    /// A piece of code.
    Function(Option<Code>),
    /// A type and the path of a field within it.
    Field(Option<(Arc<str>, Arc<str>)>),
}

/// Code that another build has too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    /// A function, with the compiler's copies of it.
    Function(Arc<str>),
    /// All of a binary's code that has no name.
    Unnamed(Arc<str>),
}

/// A variant of [`Subject`], and so a table of the comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum SubjectKind {
    Overall,
    Class,
    Nodes,
    Level,
    Object,
    Function,
    Field,
}

/// Subjects between which samples can move without any change in the program.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pool {
    /// What is unknown in one kind of subject.
    Unknown(SubjectKind),
    /// The parts of some memory that a sampled first touch named. Chance decides how far they reach.
    Touched(Identity),
    /// The rest of that memory.
    Untouched(Identity),
}

impl Subject {
    /// Which table it belongs to.
    pub fn kind(&self) -> SubjectKind {
        match self {
            Self::Overall => SubjectKind::Overall,
            Self::Class(_) => SubjectKind::Class,
            Self::Nodes(..) => SubjectKind::Nodes,
            Self::Level(_) => SubjectKind::Level,
            Self::Object(_) => SubjectKind::Object,
            Self::Function(_) => SubjectKind::Function,
            Self::Field(_) => SubjectKind::Field,
        }
    }

    pub(super) fn pool(&self) -> Option<Pool> {
        match self {
            Self::Nodes(None, _)
            | Self::Nodes(_, None)
            | Self::Level(None)
            | Self::Object(None)
            | Self::Function(None)
            | Self::Field(None) => Some(Pool::Unknown(self.kind())),
            Self::Class(Some(TimeClass::UnclearLoads | TimeClass::MemoryArithmetic | TimeClass::UnaddressedLoads)) => {
                Some(Pool::Unknown(self.kind()))
            }
            Self::Object(Some(identity)) if identity.first_toucher.is_some() => Some(Pool::Touched(identity.whole())),
            Self::Object(Some(identity)) => Some(Pool::Untouched(identity.clone())),
            _ => None,
        }
    }

    /// The pools whose change may really be this subject's.
    pub(super) fn rivals(&self) -> Vec<Pool> {
        if matches!(self, Self::Class(None | Some(TimeClass::Kernel | TimeClass::Other | TimeClass::Spinning))) {
            // No load can be mistaken for these.
            return Vec::new();
        }
        let mut rivals = vec![Pool::Unknown(self.kind())];
        match self.pool() {
            Some(Pool::Touched(memory)) => rivals.push(Pool::Untouched(memory)),
            Some(Pool::Untouched(memory)) => rivals.push(Pool::Touched(memory)),
            Some(Pool::Unknown(_)) | None => {}
        }
        rivals
    }
}
