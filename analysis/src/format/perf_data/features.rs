//! The header features of perf.data that describe the machine and name the events.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::format::bytes::{self, Bytes, c_string, hex};
use crate::format::decode::record::RecordHeader;
use crate::model::id_list;
use crate::model::ids::{CpuId, NodeId};
use crate::model::limits;
use crate::model::processor::{Processor, Signature};
use crate::model::sideband::{FileId, Sideband};
use crate::model::topology::{Cpu, Node, PhysicalMemory, Topology};

const MISC_BUILD_ID_SIZE: u16 = 1 << 15;

#[derive(Default)]
pub struct Features {
    pub host: Option<String>,
    pub kernel: Option<String>,
    pub command_line: Option<String>,
    pub processor: Processor,
    pub topology: Topology,
    pub physical_memory: PhysicalMemory,
    pub build_ids: Vec<Sideband>,
    /// In the order of the attrs.
    pub event_names: Vec<String>,
    pub event_names_by_id: HashMap<u64, String>,
    pub pmu_names: HashMap<u32, String>,
    /// The numbers of the features that a stream has given.
    pub seen: HashSet<u64>,
}

type Parser = fn(&mut Features, Bytes) -> Option<()>;

/// The parser of the feature with this number, if memlat has a use for it.
pub fn parser(feature: u64) -> Option<Parser> {
    Some(match feature {
        2 => Features::build_ids,
        3 => |features, mut bytes| string(&mut bytes).map(|host| features.host = Some(host)),
        4 => |features, mut bytes| string(&mut bytes).map(|release| features.kernel = Some(release)),
        8 => |features, mut bytes| string(&mut bytes).map(|name| features.processor.name = Some(name)),
        9 => |features, mut bytes| string(&mut bytes).map(|id| features.processor.signature = signature(&id)),
        11 => |features, mut bytes| list(&mut bytes, string).map(|words| features.command_line = Some(words.join(" "))),
        12 => Features::event_names,
        13 => Features::sockets,
        14 => Features::nodes,
        16 => |features, mut bytes| {
            list(&mut bytes, |bytes| bytes.u32().zip(string(bytes))).map(|pmus| features.pmu_names.extend(pmus))
        },
        22 => Features::memory_blocks,
        _ => return None,
    })
}

fn string(bytes: &mut Bytes) -> Option<String> {
    bytes.sized().map(c_string)
}

/// Items that follow their 32-bit count.
fn list<T>(bytes: &mut Bytes, mut item: impl FnMut(&mut Bytes) -> Option<T>) -> Option<Vec<T>> {
    (0..bytes.u32()?).map(|_| item(bytes)).collect()
}

/// Reads lists of CPUs, which together cannot name more CPUs than a machine has.
fn cpu_list_reader() -> impl FnMut(&mut Bytes) -> Option<Vec<CpuId>> {
    let mut budget = limits::CPUS as usize;
    move |bytes| {
        let cpus = id_list::parse(&string(bytes)?).ok()?;
        budget = budget.checked_sub(cpus.len())?;
        Some(cpus.into_iter().map(CpuId).collect())
    }
}

/// `GenuineIntel,6,85,4`, or with dashes and a hexadecimal model and stepping.
fn signature(id: &str) -> Option<Signature> {
    let (vendor, family, model, stepping) = id.split([',', '-']).collect_tuple()?;
    let number = |digits| u32::from_str_radix(digits, if id.contains(',') { 10 } else { 16 }).ok();
    Some(Signature {
        vendor: vendor.to_owned(),
        family: family.parse().ok()?,
        model: number(model)?,
        stepping: number(stepping)?,
    })
}

impl Features {
    /// One or more whole records.
    pub fn build_ids(&mut self, mut bytes: Bytes) -> Option<()> {
        while let Some(header) = RecordHeader::read(bytes.0) {
            let (_, mut body) = RecordHeader::split(bytes.take(header.size)?)?;
            let (_pid, id) = (body.u32()?, body.take(24)?);
            let length = if header.misc & MISC_BUILD_ID_SIZE == 0 { 20 } else { id[20].into() };
            self.build_ids
                .push(Sideband::BuildId { file: FileId::named(&c_string(body.0)), build_id: hex(id.get(..length)?) });
        }
        Some(())
    }

    fn event_names(&mut self, mut bytes: Bytes) -> Option<()> {
        let (events, attr_bytes) = (bytes.u32()?, bytes.u32()?);
        for _ in 0..events {
            bytes.take(attr_bytes)?;
            let ids = bytes.u32()?;
            self.event_names.push(string(&mut bytes)?);
            bytes.words(ids)?;
        }
        Some(())
    }

    /// The section starts with the CPUs of each socket.
    fn sockets(&mut self, mut bytes: Bytes) -> Option<()> {
        let sockets = (0..).zip(list(&mut bytes, cpu_list_reader())?);
        let cpus = sockets.flat_map(|(socket, cpus)| cpus.into_iter().map(move |id| Cpu { id, socket: Some(socket) }));
        self.topology.cpus = cpus.sorted_by_key(|cpu| cpu.id).collect();
        Some(())
    }

    fn nodes(&mut self, mut bytes: Bytes) -> Option<()> {
        let mut cpu_list = cpu_list_reader();
        let nodes = list(&mut bytes, |bytes| {
            let (id, total_kib, _free_kib) =
                (bytes.u32().filter(|&id| id < limits::NODES)?, bytes.u64()?, bytes.u64()?);
            Some(Node { memory_bytes: total_kib.checked_mul(1024), ..Node::new(NodeId(id), cpu_list(bytes)?) })
        })?;
        self.topology.nodes = nodes.into_iter().sorted_by_key(|node| node.id).dedup_by(|a, b| a.id == b.id).collect();
        Some(())
    }

    fn memory_blocks(&mut self, mut bytes: Bytes) -> Option<()> {
        let (_version, block_bytes, nodes) = (bytes.u64()?, bytes.u64()?, bytes.u64()?);
        let mut bitmaps = Vec::new();
        for _ in 0..nodes {
            let (node, _size, bits) =
                (bytes.u64().filter(|&id| id < limits::NODES.into())?, bytes.u64()?, bytes.u64()?);
            bitmaps.push((NodeId(node as u32), bytes.words(bits.div_ceil(64))?));
        }
        let blocks = bitmaps.into_iter().flat_map(|(node, bitmap)| {
            let words = (0..).zip(bytes::words(bitmap)).filter(|&(_, word)| word != 0);
            words.flat_map(move |(at, word)| {
                (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| (at * 64 + bit, node))
            })
        });
        self.physical_memory = PhysicalMemory::from_blocks(block_bytes, blocks);
        Some(())
    }
}
