//! Processes and threads through fork, exec, renaming and the reuse of ids.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::replay::TaskIds;
use super::spans::Spans;
use super::window::Window;
use crate::model::ids::{Nanos, Pid, Tid};
use crate::model::name::Name;

/// Memory is looked for in this many generations of forks without an exec.
const ANCESTORS: usize = 256;

/// An address space, from a fork or exec to the next exec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpaceId(pub u32);

impl SpaceId {
    /// Stands for every process that the records do not mention. It has no mappings.
    pub const UNKNOWN: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Default)]
struct Space {
    /// An index into the final names.
    process: usize,
    forked_from: Option<(SpaceId, Nanos)>,
}

#[derive(Clone, Copy)]
struct ThreadName {
    /// An index into the final names.
    identity: usize,
    name: Option<Name>,
}

/// What each id meant from some time on.
struct ById<T>(HashMap<u32, SmallVec<[(Nanos, T); 2]>>);

impl<T: Copy> ById<T> {
    fn set(&mut self, id: u32, time: Nanos, value: T) {
        self.0.entry(id).or_default().push((time, value));
    }

    fn at(&self, id: u32, time: Nanos) -> Option<T> {
        self.within(id, time, &mut Window::default())
    }

    #[inline]
    fn within(&self, id: u32, time: Nanos, window: &mut Window) -> Option<T> {
        window.latest(self.0.get(&id)?, time)
    }

    fn now(&self, id: u32) -> Option<T> {
        self.at(id, Nanos::MAX)
    }
}

pub struct Tasks {
    spaces: Vec<Space>,
    space_of_pid: ById<SpaceId>,
    threads: ById<ThreadName>,
    /// By space: when it forked.
    forks: ById<Nanos>,
    /// The last name of each process and thread. The first entry is for unknown ones.
    final_names: Vec<Option<Name>>,
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            spaces: vec![Space::default()],
            space_of_pid: ById(HashMap::default()),
            threads: ById(HashMap::default()),
            forks: ById(HashMap::default()),
            final_names: vec![None],
        }
    }
}

impl Tasks {
    pub(super) fn rename(&mut self, time: Nanos, TaskIds { pid, tid }: TaskIds, name: Name) {
        let name = Some(name);
        let identity = self.threads.now(tid).map_or_else(|| self.add_identity(name), |thread| thread.identity);
        self.threads.set(tid, time, ThreadName { identity, name });
        self.final_names[identity] = name;
        let space = self.current_space(pid);
        if pid == tid {
            self.final_names[self.spaces[space.index()].process] = name;
        }
    }

    /// Gives the process an empty address space.
    pub(super) fn exec(&mut self, time: Nanos, pid: Pid) {
        let space = self.current_space(pid);
        let process = self.spaces[space.index()].process;
        self.add_space(pid, time, Space { process, ..Space::default() });
    }

    /// Adds a thread, and returns the name that it inherits.
    pub(super) fn start_thread(&mut self, time: Nanos, tid: Tid, parent: TaskIds) -> Option<Name> {
        let (name, _) = self.names_within(parent.pid, parent.tid, time, &mut Window::default());
        let identity = self.add_identity(name);
        self.threads.set(tid, time, ThreadName { identity, name });
        name
    }

    /// Adds a process. Returns its space and the parent's.
    pub(super) fn fork(&mut self, time: Nanos, child: TaskIds, parent: TaskIds) -> (SpaceId, SpaceId) {
        let name = self.start_thread(time, child.tid, parent);
        let parent = self.current_space(parent.pid);
        let process = self.add_identity(name);
        let child = self.add_space(child.pid, time, Space { process, forked_from: Some((parent, time)) });
        self.forks.set(parent.0, time, time);
        (child, parent)
    }

    /// The latest space of a process. One that is new to the records has been there from the start.
    pub(super) fn current_space(&mut self, pid: Pid) -> SpaceId {
        self.space_of_pid.now(pid).unwrap_or_else(|| {
            let process = self.add_identity(None);
            self.add_space(pid, 0, Space { process, ..Space::default() })
        })
    }

    fn add_identity(&mut self, name: Option<Name>) -> usize {
        self.final_names.push(name);
        self.final_names.len() - 1
    }

    fn add_space(&mut self, pid: Pid, time: Nanos, space: Space) -> SpaceId {
        let id = SpaceId(self.spaces.len() as u32);
        self.spaces.push(space);
        self.space_of_pid.set(pid, time, id);
        id
    }

    pub fn space_ids(&self) -> impl Iterator<Item = SpaceId> + use<> {
        (0..self.spaces.len() as u32).map(SpaceId)
    }

    pub fn space(&self, pid: Pid, time: Nanos) -> SpaceId {
        self.space_within(pid, time, &mut Window::default())
    }

    #[inline]
    pub fn space_within(&self, pid: Pid, time: Nanos, window: &mut Window) -> SpaceId {
        self.space_of_pid.within(pid, time, window).unwrap_or(SpaceId::UNKNOWN)
    }

    /// What an address held in a space's own spans, or else in those of the spaces that it was forked from.
    #[inline]
    pub fn inherited<'a, T>(
        &self,
        space: SpaceId,
        address: u64,
        time: Nanos,
        window: &mut Window,
        spans: impl Fn(SpaceId) -> Option<&'a Spans<T>>,
    ) -> Option<&'a T> {
        let look_up = |(space, time), window: &mut Window| spans(space)?.within(address, time, window);
        look_up((space, time), window).or_else(|| {
            window.timeless(|window| self.lineage(space, time).skip(1).find_map(|fork| look_up(fork, window)))
        })
    }

    /// The space, then each space that it was copied from, with the time at which to look there.
    #[inline]
    pub fn lineage(&self, space: SpaceId, time: Nanos) -> impl Iterator<Item = (SpaceId, Nanos)> {
        std::iter::successors(Some((space, time)), |(space, _)| self.spaces[space.index()].forked_from).take(ANCESTORS)
    }

    /// When the space was last shared by a fork before `time`, or 0. After a fork, writes fault again.
    pub fn last_fork(&self, space: SpaceId, time: Nanos) -> Nanos {
        let born = self.spaces[space.index()].forked_from.map(|(_, born)| born).filter(|&born| born <= time);
        self.forks.at(space.0, time).or(born).unwrap_or(0)
    }

    /// The last name of the process that has this space.
    #[inline]
    pub fn process_name(&self, space: SpaceId) -> Option<Name> {
        self.final_names[self.spaces[space.index()].process]
    }

    /// A thread's name at `time`, and its last name. One that the records do not mention goes by its process's first thread.
    #[inline]
    pub fn names_within(&self, pid: Pid, tid: Tid, time: Nanos, window: &mut Window) -> (Option<Name>, Option<Name>) {
        let thread = self.threads.within(tid, time, window).or_else(|| self.threads.within(pid, time, window));
        thread.map_or((None, None), |thread| (thread.name, self.final_names[thread.identity]))
    }
}
