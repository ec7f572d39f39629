//! Drains every ring in rounds, with one thread per node.
//!
//! Rings are not ordered against each other: a sample can be drained before the mapping that it is in. So all drainers first
//! give up their notes, the notes are applied in the order of their times, and only then are the samples looked at.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use foldhash::HashSet;
use itertools::Itertools;
use memlat_analysis::format::decode::Decoder;
use memlat_analysis::format::mlat::Block;
use memlat_analysis::model::ids::{CpuId, Pid};
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::model::topology::Topology;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::drainer::{Drainer, Tally};
use crate::numa;
use crate::record::clock::now;
use crate::record::heap::Heap;
use crate::record::process::address_spaces::AddressSpaces;
use crate::record::process::mapped_files::MappedFiles;
use crate::record::setup::plan::Plan;
use crate::record::setup::ring::Ring;

pub struct Rounds<'a> {
    /// One for each drainer. A single one needs none: waking a thread would cost as much as its work.
    threads: Option<ThreadPool>,
    drainers: Vec<Mutex<Drainer<'a>>>,
    allowed_cpus: Vec<CpuId>,
    pub spaces: AddressSpaces,
    pub heap: Option<Heap<'a>>,
    pub tally: Tally,
}

/// What a round adds to the recording.
#[derive(Default)]
pub struct Round {
    pub notes: Vec<Sideband>,
    pub blocks: Vec<Block>,
    pub sampled: HashSet<Pid>,
}

impl<'a> Rounds<'a> {
    pub fn new(
        plan: &'a Plan,
        decoder: &'a Decoder,
        rings: &'a BTreeMap<CpuId, Ring>,
        topology: &Topology,
        may_duplicate: bool,
    ) -> Result<Self> {
        let by_node =
            rings.iter().map(|(&cpu, ring)| (cpu, &ring.buffer)).into_group_map_by(|&(cpu, _)| topology.node_of(cpu));
        let drainer =
            |rings| Mutex::new(Drainer::new(plan, decoder, rings, topology.only_memory_node(), may_duplicate));
        let drainers = by_node.into_values().map(drainer).collect_vec();
        let threads = ThreadPoolBuilder::new().num_threads(drainers.len()).thread_name(|_| "memlat-drain".to_owned());
        Ok(Self {
            threads: (drainers.len() > 1).then(|| threads.build()).transpose()?,
            drainers,
            allowed_cpus: numa::allowed_cpus()?,
            spaces: AddressSpaces::default(),
            heap: None,
            tally: Tally::default(),
        })
    }

    fn on_each<T: Send>(&self, work: impl Fn(&mut Drainer) -> T + Sync) -> Vec<T> {
        let work = |index: usize| work(&mut self.drainers[index].lock().unwrap_or_else(PoisonError::into_inner));
        self.threads.as_ref().map_or_else(|| vec![work(0)], |threads| threads.broadcast(|thread| work(thread.index())))
    }

    /// Gives the calling thread all its CPUs back, and returns the binaries that were seen.
    pub fn finish(self) -> MappedFiles {
        // On fewer CPUs, what follows only takes longer.
        let _ = numa::pin_this_thread(&self.allowed_cpus);
        self.spaces.files
    }

    /// A sample is finished in the round after the one that drains it. With `flush`, all finished ones go into blocks.
    pub fn run(&mut self, flush: bool) -> Round {
        let start = now();
        let notes =
            self.on_each(|drainer| drainer.drain()).into_iter().flatten().sorted_by_key(Sideband::time).collect_vec();
        notes.iter().for_each(|note| self.spaces.apply(note));
        let harvests = self.on_each(|drainer| {
            if flush {
                drainer.keep_out_of_the_way(&self.allowed_cpus);
            }
            drainer.digest(&notes, &self.spaces, flush)
        });
        let mut round = Round { notes, ..Round::default() };
        for harvest in harvests {
            round.notes.extend(harvest.notes);
            round.blocks.extend(harvest.blocks);
            round.sampled.extend(harvest.sampled);
            harvest
                .unexplained
                .into_iter()
                .for_each(|(pid, address, time)| self.spaces.add_unexplained(pid, address, time));
            self.tally.add(harvest.tally);
        }
        if let Some(heap) = &mut self.heap {
            let drainers = self.drainers.iter_mut().filter_map(|drainer| drainer.get_mut().ok());
            let blocks =
                heap.round(start, &round.notes, drainers.flat_map(|drainer| drainer.sightings()), &self.spaces);
            round.notes.extend(blocks);
        }
        round.notes.extend(self.spaces.explain(now()));
        round.notes.append(&mut self.spaces.files.notes);
        if flush {
            self.spaces.forget_old(now());
        }
        round
    }
}
