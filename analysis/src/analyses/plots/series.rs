//! Splits samples into the named series of a chart.

use itertools::Itertools;

use super::caption;
use crate::model::quantity;
use crate::query::table::{Field, Unit, Value};
use crate::query::{Breakdown, Key, Scan};

const NODE_PAIR: [Key; 2] = [Key::CpuNode, Key::MemNode];
/// Every pair of 32 nodes.
const MAX_SERIES: usize = 1024;

/// The series of a chart, costliest first.
pub struct Split {
    pub keys: Vec<Key>,
    pub breakdown: Breakdown,
    /// Why the series are not pairs of nodes, if that was not asked for.
    pub remark: &'static str,
}

impl Split {
    /// By `keys`. Without any, by pair of nodes where that tells samples apart.
    pub fn new(scan: &Scan, keys: &[Key], most: usize) -> Self {
        let by = |keys: &[Key], remark| {
            let [groups] = scan.run([Breakdown::query(scan, keys)]);
            let most = if keys == NODE_PAIR { MAX_SERIES } else { most };
            Self { keys: keys.to_vec(), breakdown: Breakdown::from_groups(scan, keys, groups, Some(most)), remark }
        };
        let instead = [if scan.source().is_hardware() { Key::Level } else { Key::Object }];
        if !keys.is_empty() {
            return by(keys, "");
        }
        if scan.recordings.iter().all(|recording| recording.header.topology.nodes.len() == 1) {
            return by(&instead, "The machine has one node.");
        }
        let pairs = by(&NODE_PAIR, "");
        let has_homes = pairs.breakdown.rows().any(|(values, ..)| values[1] != Value::Null);
        if has_homes || pairs.breakdown.total.samples == 0 { pairs } else { by(&instead, caption::without_homes(scan)) }
    }

    pub fn is_by_pair(&self) -> bool {
        self.keys == NODE_PAIR
    }

    /// What follows "by" in a title.
    pub fn subject(&self) -> String {
        if self.is_by_pair() { "CPU node and memory node".to_owned() } else { self.keys.iter().join(" and ") }
    }

    pub fn name(&self, values: &[Value]) -> String {
        series_name(self.breakdown.key_fields(), values)
    }

    pub fn pair(&self, values: &[Value]) -> Option<(String, String)> {
        self.is_by_pair().then(|| (format!("CPU node {}", values[0]), format!("mem {}", values[1])))
    }
}

/// The values of some keys as one name. A number needs its key's name to be understood.
pub fn series_name(fields: impl Iterator<Item = Field>, values: &[Value]) -> String {
    let mut name = String::new();
    let mut previous = None;
    for (field, value) in fields.zip(values) {
        name += match (previous.as_deref(), &*field.name) {
            (None, _) => "",
            (Some("cpu_node"), "mem_node") => " → ",
            _ => ", ",
        };
        name += &match (&*field.name, value) {
            (_, Value::Text(text)) => text.to_string(),
            (_, Value::Int(bytes)) if field.unit == Unit::Bytes => quantity::size(*bytes),
            ("cpu_node", _) => format!("CPU node {value}"),
            ("mem_node", _) => format!("memory node {value}"),
            (key, _) => format!("{} {value}", key.replace('_', " ")),
        };
        previous = Some(field.name);
    }
    name
}
