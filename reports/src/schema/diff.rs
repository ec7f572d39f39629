//! A comparison as JSON and CSV.

use memlat_analysis::analyses::diff::{Basis, Change, Diff, DiffSubject, FindingChange, Side};
use memlat_analysis::query::table::{Field, Table, Unit, Value};
use serde_json::json;

use crate::json::Extras;
use crate::wording;

const FIELDS: [Field; 16] = [
    Field::new("by", Unit::Label),
    Field::new("cpu_node", Unit::Label),
    Field::new("mem_node", Unit::Label),
    Field::new("level", Unit::Label),
    Field::new("object", Unit::Label),
    Field::new("function", Unit::Label),
    Field::new("figure", Unit::Label),
    Field::new("before", Unit::Number),
    Field::new("after", Unit::Number),
    Field::new("change", Unit::Number),
    Field::new("change_low", Unit::Number),
    Field::new("change_high", Unit::Number),
    Field::new("clear", Unit::Label),
    Field::new("class", Unit::Label),
    Field::new("type", Unit::Label),
    Field::new("field", Unit::Label),
];

/// A row for each change.
pub fn table(diff: &Diff) -> Table<'_> {
    Table::new(FIELDS, diff.changes.iter().map(row))
}

/// The columns that say whose figure a row has.
#[derive(Default)]
struct Keys {
    cpu_node: Option<Value>,
    mem_node: Option<Value>,
    level: Option<Value>,
    object: Option<Value>,
    function: Option<Value>,
    class: Option<Value>,
    type_name: Option<Value>,
    field: Option<Value>,
}

impl Keys {
    fn of(subject: &DiffSubject) -> Self {
        let name = || Some(wording::diff::subject(subject).into());
        let none = Self::default();
        match subject {
            &DiffSubject::Nodes(from, home) => {
                Self { cpu_node: Some(from.into()), mem_node: Some(home.into()), ..none }
            }
            DiffSubject::Class(class) => Self { class: Some(class.map_or("unsampled", <&str>::from).into()), ..none },
            DiffSubject::Level(Some(_)) => Self { level: name(), ..none },
            DiffSubject::Object(Some(_)) => Self { object: name(), ..none },
            DiffSubject::Function(Some(_)) => Self { function: name(), ..none },
            DiffSubject::Field(Some((type_name, field))) => {
                Self { type_name: Some(type_name.clone().into()), field: Some(field.clone().into()), ..none }
            }
            _ => none,
        }
    }
}

fn row(change: &Change) -> Vec<Value> {
    let keys = Keys::of(&change.subject);
    let (low, high) = change.interval.unzip();
    vec![
        <&str>::from(change.subject.kind()).into(),
        keys.cpu_node.into(),
        keys.mem_node.into(),
        keys.level.into(),
        keys.object.into(),
        keys.function.into(),
        <&str>::from(change.figure).into(),
        change.before.into(),
        change.after.into(),
        change.difference().into(),
        low.into(),
        high.into(),
        change.is_clear().into(),
        keys.class.into(),
        keys.type_name.into(),
        keys.field.into(),
    ]
}

/// What JSON has beside the rows.
pub fn extras(diff: &Diff) -> Extras {
    let (basis, work) = match diff.basis {
        Basis::WholeRuns => (Some("whole-runs"), None),
        Basis::Work(work) => (Some("work"), Some(work)),
        Basis::Unknown => (None, None),
    };
    vec![
        ("before", side(&diff.sides[0])),
        ("after", side(&diff.sides[1])),
        ("basis", json!(basis)),
        ("work", json!(work)),
        ("clear_changes", json!(diff.clear_changes())),
        ("findings", diff.findings.iter().map(finding).collect()),
    ]
}

fn side(side: &Side) -> serde_json::Value {
    json!({
        "source": side.provenance.source,
        "ldlat": side.provenance.ldlat,
        "samples": side.loads.samples,
        "seconds": side.seconds,
        "runs": side.runs,
    })
}

fn finding(FindingChange { status, finding, .. }: &FindingChange) -> serde_json::Value {
    json!({
        "status": <&str>::from(status),
        "kind": finding.kind,
        "object": finding.data.as_ref().map(|data| &*data.name),
        "function": finding.code.as_ref().and_then(|code| code.function.as_deref()),
        "summary": wording::findings::headline(finding),
    })
}
