//! What the objects of one name come to: their size, their homes, and the nodes that read them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::ids::NodeId;
use crate::model::name::Name;
use crate::query::table::{Field, Unit, Value};
use crate::query::{GroupId, Groups, Query, Sums};
use crate::recording::Recording;
use crate::resolve::objects::Object;

crate::group_key! {
    /// An object, the node that read it, and its page's node.
    struct ObjectRoute {
        recording: usize = Recording,
        object: u64 = Object,
        from: Option<NodeId> = CpuNode,
        home: Option<NodeId> = Home,
    }

    struct OfType {
        name: Option<Name> = Type,
    }
}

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
    /// The type that most of their samples were at, if the query had that column.
    pub main_type: Option<Arc<str>>,
}

impl ObjectUse {
    pub(crate) const FIELDS: [Field; 4] = [
        Field::new("size", Unit::Bytes),
        Field::new("home_nodes", Unit::Label),
        Field::new("reader_nodes", Unit::Label),
        Field::new("main_type", Unit::Label),
    ];

    /// Has the columns that [`Self::by_name`] needs.
    pub(crate) fn query() -> Query {
        Query::of::<ObjectRoute>()
    }

    /// Sums up some of the groups, by the value of the column `ObjectName`.
    pub(crate) fn by_name(
        recordings: &[Recording],
        groups: &Groups,
        members: impl IntoIterator<Item = GroupId>,
    ) -> BTreeMap<u64, Self> {
        let route = groups.key_reader::<ObjectRoute>();
        let mut uses: BTreeMap<u64, Self> = BTreeMap::new();
        let mut sizes = HashMap::default();
        let (of_type, mut type_weights) = (groups.key_reader::<OfType>(), HashMap::default());
        for group in members {
            let (key, sums) = (route(group), groups.sums(group));
            let object = recordings[key.recording].object(key.object);
            let name = Name::to_column(object.map(|object| object.name));
            if let Some(ty) = of_type(group).name {
                *type_weights.entry((name, ty)).or_insert(0) += u128::from(sums.weight);
            }
            let entry = uses.entry(name).or_default();
            if let Some(&Object { name, bytes: Some(bytes), place, .. }) = object.as_ref() {
                let largest = sizes.entry((key.recording, name, place.ok_or(key.object))).or_insert(0);
                entry.bytes = Some(entry.bytes.unwrap_or(0).saturating_add(bytes.saturating_sub(*largest)));
                *largest = bytes.max(*largest);
            }
            entry.sums += sums;
            for (nodes, node) in [(&mut entry.readers, key.from), (&mut entry.homes, key.home)] {
                if let Some(node) = node {
                    *nodes.entry(node).or_default() += sums;
                }
            }
        }
        for ((name, ty), weight) in type_weights {
            if let Some(used) = uses.get_mut(&name).filter(|used| 2 * weight > used.sums.weight.into()) {
                used.main_type = recordings.first().map(|recording| recording.names().text(ty));
            }
        }
        uses
    }

    /// The values of [`Self::FIELDS`].
    pub(crate) fn values(known: Option<&Self>) -> [Value; 4] {
        let nodes = |nodes: &BTreeMap<NodeId, Sums>| {
            if nodes.is_empty() { Value::Null } else { nodes.keys().copied().collect() }
        };
        known.map_or([const { Value::Null }; 4], |known| {
            [known.bytes.into(), nodes(&known.homes), nodes(&known.readers), known.main_type.clone().into()]
        })
    }
}
