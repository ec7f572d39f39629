//! What the samples at one instruction, source line or field have in common.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::ids::NodeId;
use crate::model::name::{Name, Names};
use crate::model::sample::{Access, Op, Pattern};
use crate::query::table::{Field, Unit, Value};
use crate::query::{Scan, Sums};

crate::group_key! {
    pub(super) struct UsageKey {
        pub access: Access = Access,
        writes: bool = Writes,
        pattern: Option<Pattern> = Pattern,
        ty: Option<Name> = Type,
        field: Option<Name> = Field,
        object: Option<Name> = ObjectName,
        home: Option<NodeId> = Home,
    }
}

/// Some samples. Where they differ in pattern, type, object or node, it has the one that costs the most.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SampleUsage {
    /// The samples that shares count: all of the timer's, and else the loads.
    pub cost: Sums,
    /// How many were loads.
    pub loads: u64,
    /// How many wrote. A read-modify-write counts here and as a load.
    pub stores: u64,
    /// How the address moves.
    pub pattern: Option<Pattern>,
    /// The data's type.
    pub type_name: Option<Arc<str>>,
    /// The field of that type.
    pub field: Option<Arc<str>>,
    /// The data's object.
    pub object: Option<Arc<str>>,
    /// Where the data lives.
    pub mem_node: Option<NodeId>,
}

/// Whether shares count a sample. Only the timer weighs loads and everything else alike.
pub(super) fn counts(scan: &Scan, access: Access) -> bool {
    scan.source().measures_cpu_time() || access.is_load()
}

impl SampleUsage {
    pub(super) const FIELDS: [Field; 11] = [
        Field::new("samples", Unit::Number),
        Field::new("share", Unit::Share),
        Field::new("latency_share", Unit::Share),
        Field::new("latency_mean", Unit::Cycles),
        Field::new("loads", Unit::Number),
        Field::new("stores", Unit::Number),
        Field::new("pattern", Unit::Label),
        Field::new("object", Unit::Label),
        Field::new("mem_node", Unit::Label),
        Field::new("type", Unit::Label),
        Field::new("field", Unit::Label),
    ];

    pub(super) fn new(scan: &Scan, groups: &[(UsageKey, &Sums)], total: &Sums) -> Self {
        let samples = |keep: &dyn Fn(&UsageKey) -> bool| {
            groups.iter().filter(|(key, _)| keep(key)).map(|(_, sums)| sums.samples).sum()
        };
        let names: &Names = scan.names;
        let typed = costliest(groups, total, |key| Some((names.text_of(key.ty)?, names.text_of(key.field))));
        let (type_name, field) = typed.unzip();
        Self {
            cost: groups.iter().filter(|(key, _)| counts(scan, key.access)).map(|(_, sums)| *sums).sum(),
            loads: samples(&|key| key.access.is_load()),
            stores: samples(&|key| key.writes),
            pattern: costliest(groups, total, |key| key.pattern.map(|pattern| pattern as u64))
                .and_then(Pattern::from_repr),
            type_name,
            field: field.flatten(),
            object: costliest(groups, total, |key| names.text_of(key.object)),
            mem_node: costliest(groups, total, |key| key.home),
        }
    }

    /// Whether any sample fell here.
    pub fn is_sampled(&self) -> bool {
        self.cost.samples + self.stores > 0
    }

    pub(super) fn values(&self, total: &Sums) -> [Value; 11] {
        [
            self.cost.samples.into(),
            self.cost.share(total).into(),
            self.cost.latency_share(total).into(),
            self.cost.mean().into(),
            self.loads.into(),
            self.stores.into(),
            self.pattern.map(<&str>::from).into(),
            self.object.clone().into(),
            self.mem_node.into(),
            self.type_name.clone().into(),
            self.field.clone().into(),
        ]
    }
}

/// The known value that costs the most among the samples at data. Stores without a latency count only in a tie.
fn costliest<T: Ord>(groups: &[(UsageKey, &Sums)], total: &Sums, value: impl Fn(&UsageKey) -> Option<T>) -> Option<T> {
    let mut costs: BTreeMap<T, Sums> = BTreeMap::new();
    for (key, sums) in groups.iter().filter(|(key, _)| key.access.op() != Some(Op::Other)) {
        if let Some(value) = value(key) {
            *costs.entry(value).or_default() += *sums;
        }
    }
    costs.into_iter().max_by_key(|(_, sums)| (sums.cost(total), sums.samples)).map(|(value, _)| value)
}
