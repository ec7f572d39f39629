//! Whose figures are compared.

use std::sync::Arc;

use crate::analyses::summary::TimeClass;
use crate::model::ids::NodeId;
use crate::model::sample::Level;
use crate::resolve::objects::Identity;

/// The whole run, or a part of it that can be recognised in another run. `None` is unknown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DiffSubject {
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
    Function(Option<StableCode>),
    /// A type and the path of a field within it.
    Field(Option<(Arc<str>, Arc<str>)>),
}

/// Code that another build has too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StableCode {
    /// A function, with the compiler's copies of it.
    Function(Arc<str>),
    /// All of a binary's code that has no name.
    Unnamed(Arc<str>),
}

/// A variant of [`DiffSubject`], and so a table of the comparison.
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
pub(super) enum SubjectPool {
    /// What is unknown in one kind of subject.
    Unknown(SubjectKind),
    /// The parts of some memory that a sampled first touch named. Chance decides how far they reach.
    Touched(Identity),
    /// The rest of that memory.
    Untouched(Identity),
}

impl DiffSubject {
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

    pub(super) fn pool(&self) -> Option<SubjectPool> {
        match self {
            Self::Nodes(None, _)
            | Self::Nodes(_, None)
            | Self::Level(None)
            | Self::Object(None)
            | Self::Function(None)
            | Self::Field(None) => Some(SubjectPool::Unknown(self.kind())),
            Self::Class(Some(TimeClass::UnclearLoads | TimeClass::MemoryArithmetic | TimeClass::UnaddressedLoads)) => {
                Some(SubjectPool::Unknown(self.kind()))
            }
            Self::Object(Some(identity)) if identity.first_toucher.is_some() => {
                Some(SubjectPool::Touched(identity.whole()))
            }
            Self::Object(Some(identity)) => Some(SubjectPool::Untouched(identity.clone())),
            _ => None,
        }
    }

    /// The pools whose change may really be this subject's.
    pub(super) fn rivals(&self) -> Vec<SubjectPool> {
        if matches!(self, Self::Class(None | Some(TimeClass::Kernel | TimeClass::Other | TimeClass::Spinning))) {
            // No load can be mistaken for these.
            return Vec::new();
        }
        let mut rivals = vec![SubjectPool::Unknown(self.kind())];
        match self.pool() {
            Some(SubjectPool::Touched(memory)) => rivals.push(SubjectPool::Untouched(memory)),
            Some(SubjectPool::Untouched(memory)) => rivals.push(SubjectPool::Touched(memory)),
            Some(SubjectPool::Unknown(_)) | None => {}
        }
        rivals
    }
}
