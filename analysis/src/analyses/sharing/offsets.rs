//! Who read and wrote each offset of a line, from where, and in which code.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::verdict::writes;
use crate::model::ids::{LINE_BYTES, Tid};
use crate::model::name::{Name, Names};
use crate::model::sample::{Access, Column, Op, Snoop, to_id};
use crate::query::Sums;
use crate::query::table::{Field, Unit, Value};

/// How many places in the code an offset lists.
const PLACES: usize = 2;

/// The accesses that started at one byte of a line.
#[derive(Clone, Debug, Default)]
pub struct Offset {
    /// From the start of the line.
    pub offset: u64,
    /// Sampled loads.
    pub loads: u64,
    /// Sampled stores.
    pub stores: u64,
    /// Loads that found the line modified in another core.
    pub hitm: u64,
    /// The threads that loaded it.
    pub readers: BTreeSet<Tid>,
    /// The threads that stored to it or locked it.
    pub writers: BTreeSet<Tid>,
    /// Their nodes.
    pub cpu_nodes: BTreeSet<u32>,
    /// Its page's nodes.
    pub mem_nodes: BTreeSet<u32>,
    /// Its objects.
    pub objects: BTreeSet<Arc<str>>,
    /// Samples by place in the code.
    places: BTreeMap<String, u64>,
}

impl Offset {
    pub(super) const COLUMNS: [Column; 9] = [
        Column::Address,
        Column::Tid,
        Column::Access,
        Column::CpuNode,
        Column::Home,
        Column::ObjectName,
        Column::Function,
        Column::SourceLine,
        Column::Module,
    ];

    pub(super) const FIELDS: [Field; 10] = [
        Field::new("offset", Unit::Number),
        Field::new("hitm", Unit::Number),
        Field::new("loads", Unit::Number),
        Field::new("stores", Unit::Number),
        Field::new("readers", Unit::Label),
        Field::new("writers", Unit::Label),
        Field::new("cpu_nodes", Unit::Label),
        Field::new("mem_nodes", Unit::Label),
        Field::new("object", Unit::Label),
        Field::new("code", Unit::Label),
    ];

    /// From one line's groups by [`Self::COLUMNS`].
    pub(super) fn all(groups: Vec<(&[u64], &Sums)>, names: &Names) -> Vec<Self> {
        let mut offsets: BTreeMap<u64, Self> = BTreeMap::new();
        for (key, sums) in groups {
            let (offset, thread, access) = (key[0] % LINE_BYTES, to_id(key[1]), Access(key[2]));
            let entry = offsets.entry(offset).or_insert_with(|| Self { offset, ..Self::default() });
            let samples_if = |holds: bool| if holds { sums.samples } else { 0 };
            entry.loads += samples_if(access.is_load());
            entry.stores += samples_if(access.op() == Some(Op::Store));
            entry.hitm += samples_if(access.is_load() && access.snoop() == Some(Snoop::Hitm));
            entry.readers.extend(thread.filter(|_| access.is_load()));
            entry.writers.extend(thread.filter(|_| writes(access)));
            entry.cpu_nodes.extend(to_id(key[3]));
            entry.mem_nodes.extend(to_id(key[4]));
            entry.objects.extend(names.text_of(Name::from_column(key[5])));
            if let Some(place) = place(&key[6..], names) {
                *entry.places.entry(place).or_default() += sums.samples;
            }
        }
        offsets.into_values().collect()
    }

    /// The places in the code with the most samples.
    pub fn code(&self) -> Option<String> {
        let busiest = self.places.iter().sorted_by_key(|&(_, samples)| Reverse(samples)).take(PLACES);
        (!self.places.is_empty()).then(|| busiest.map(|(place, _)| place).join(", "))
    }

    pub(super) fn values(&self, sees_snoops: bool) -> [Value; 10] {
        let ids = |ids: &BTreeSet<u32>| ids.iter().copied().collect::<Value>();
        let known = |nodes: &BTreeSet<u32>| if nodes.is_empty() { Value::Null } else { ids(nodes) };
        [
            self.offset.into(),
            sees_snoops.then_some(self.hitm).into(),
            self.loads.into(),
            self.stores.into(),
            ids(&self.readers),
            ids(&self.writers),
            known(&self.cpu_nodes),
            known(&self.mem_nodes),
            (!self.objects.is_empty()).then(|| self.objects.iter().join(", ")).into(),
            self.code().into(),
        ]
    }
}

/// From the values of function, source line and module.
fn place(values: &[u64], names: &Names) -> Option<String> {
    let (function, line, module) = values.iter().map(|&name| Name::from_column(name)).collect_tuple()?;
    function.map(|function| names.code_place(function, line)).or(module.map(|module| names.text(module).to_string()))
}
