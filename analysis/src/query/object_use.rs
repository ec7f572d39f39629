//! What the objects of one name come to: their size, their homes, and the nodes that read them.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::model::ids::NodeId;
use crate::model::name::Name;
use crate::model::sample::{Column, to_id};
use crate::query::Sums;
use crate::query::table::{Field, Unit, Value};
use crate::recording::Recording;
use crate::resolve::objects::Object;

/// The objects of one name.
#[derive(Clone, Debug, Default)]
pub struct ObjectUse {
    /// The sizes of those that were sampled, added up. Of several at one address only the largest counts.
    pub bytes: Option<u64>,
    /// All their samples.
    pub sums: Sums,
    /// Their samples by the page's node, where that is known.
    pub homes: BTreeMap<NodeId, Sums>,
    /// Their samples by the CPU's node, where that is known.
    pub readers: BTreeMap<NodeId, Sums>,
}

impl ObjectUse {
    /// What the groups given to [`Self::by_name`] must start with.
    pub(crate) const COLUMNS: [Column; 4] = [Column::Recording, Column::Object, Column::CpuNode, Column::Home];

    pub(crate) const FIELDS: [Field; 3] = [
        Field::new("size", Unit::Bytes),
        Field::new("home_nodes", Unit::Label),
        Field::new("reader_nodes", Unit::Label),
    ];

    /// By the value of [`Column::ObjectName`].
    pub(crate) fn by_name<'a>(
        recordings: &[Recording],
        groups: impl Iterator<Item = (&'a [u64], &'a Sums)>,
    ) -> BTreeMap<u64, Self> {
        let mut uses: BTreeMap<u64, Self> = BTreeMap::new();
        let mut sizes = HashMap::default();
        for (key, sums) in groups {
            let object = recordings[key[0] as usize].object(key[1]);
            let entry = uses.entry(Name::to_column(object.map(|object| object.name))).or_default();
            if let Some(&Object { name, bytes: Some(bytes), place, .. }) = object.as_ref() {
                let largest = sizes.entry((key[0], name, place.ok_or(key[1]))).or_insert(0);
                entry.bytes = Some(entry.bytes.unwrap_or(0).saturating_add(bytes.saturating_sub(*largest)));
                *largest = bytes.max(*largest);
            }
            entry.sums += sums;
            for (nodes, node) in [(&mut entry.readers, key[2]), (&mut entry.homes, key[3])] {
                if let Some(node) = to_id(node) {
                    *nodes.entry(NodeId(node)).or_default() += sums;
                }
            }
        }
        uses
    }

    /// The values of [`Self::FIELDS`].
    pub(crate) fn values(known: Option<&Self>) -> [Value; 3] {
        let nodes = |nodes: &BTreeMap<NodeId, Sums>| {
            if nodes.is_empty() { Value::Null } else { nodes.keys().copied().collect() }
        };
        known.map_or([const { Value::Null }; 3], |known| {
            [known.bytes.into(), nodes(&known.homes), nodes(&known.readers)]
        })
    }
}
