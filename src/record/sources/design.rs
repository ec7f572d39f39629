//! What a source comes to on one machine: its events, and what their records mean.

use memlat_analysis::format::decode::VariableFields;
use memlat_analysis::model::header::Source;
use memlat_analysis::model::ids::CpuId;
use memlat_analysis::model::sample::{Batch, Op};

use super::ibs_filter::IbsFilter;
use crate::kernel::{Attr, Subject};
use crate::record::process::address_spaces::AddressSpaces;

/// What the recorder does with an event's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// They are the recording's samples. The operation is for those that name none.
    Samples(Op),
    FirstTouches,
    /// Mappings, forks and names.
    Tasks,
    /// It only has to be there.
    Auxiliary,
}

impl Role {
    /// Whether the source asked for it, rather than the recorder.
    pub fn is_the_sources(self) -> bool {
        matches!(self, Self::Samples(_) | Self::Auxiliary)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedEvent {
    pub name: String,
    pub attr: Attr,
    pub role: Role,
}

/// Events that are opened together, the leader first, on each of some CPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub cpus: Vec<CpuId>,
    pub events: Vec<PlannedEvent>,
}

impl Group {
    /// Whether it takes the recording's samples.
    pub fn samples(&self) -> bool {
        self.events.iter().any(|event| matches!(event.role, Role::Samples(_)))
    }
}

/// Completes samples whose address the kernel does not supply. Each draining thread has its own.
pub trait Interpreter: Send {
    /// `variable` has the registers of each row of `batch`.
    fn interpret(
        &mut self,
        batch: &mut Batch,
        variable: &mut dyn Iterator<Item = VariableFields>,
        spaces: &AddressSpaces,
    );
}

/// A source, worked out for one machine and request.
pub struct Design {
    pub source: Source,
    pub groups: Vec<Group>,
    pub ldlat: Option<u64>,
    /// What the user should know about these samples.
    pub remarks: Vec<String>,
    /// For a source that samples more than was asked for.
    pub filter: Option<IbsFilter>,
    /// The sampling events see every process, and the samples of those outside the target must be dropped.
    pub samples_whole_cpus: bool,
    pub interpreter: Option<fn() -> Box<dyn Interpreter>>,
}

impl Design {
    /// What a group is opened on, in order to record `target`.
    pub fn subject_of(&self, group: &Group, target: Subject) -> Subject {
        if self.samples_whole_cpus && group.samples() { Subject::Everything } else { target }
    }

    pub(super) fn new(source: Source, groups: Vec<Group>) -> Self {
        Self {
            source,
            groups,
            ldlat: None,
            remarks: Vec::new(),
            filter: None,
            samples_whole_cpus: false,
            interpreter: None,
        }
    }
}
