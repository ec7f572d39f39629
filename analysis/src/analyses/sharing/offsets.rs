//! Who read and wrote each offset of a line, from where, and in which code.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use crate::model::ids::{LINE_BYTES, NodeId, Tid};
use crate::model::name::{Name, Names};
use crate::model::sample::{Access, Op, Snoop};
use crate::query::table::{Field, Unit, Value};
use crate::query::{Sums, Task};

/// How many places in the code an offset lists.
const PLACES: usize = 2;

crate::group_key! {
    pub(super) struct OffsetKey {
        address: u64 = Address,
        thread: Option<Tid> = Tid,
        access: Access = Access,
        writes: bool = Writes,
        cpu_node: Option<NodeId> = CpuNode,
        home: Option<NodeId> = Home,
        object: Option<Name> = ObjectName,
        ty: Task = Type,
        field: Option<Name> = Field,
        function: Option<Name> = Function,
        line: Option<Name> = SourceLine,
        module: Option<Name> = Module,
    }
}

/// A field of a type, or a whole type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypedField {
    /// The type's name.
    pub type_name: Arc<str>,
    /// The type's size in bytes.
    pub type_size: Option<u32>,
    /// The field's path within the type.
    pub field: Option<Arc<str>>,
}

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
    /// The threads that wrote it.
    pub writers: BTreeSet<Tid>,
    /// Their nodes.
    pub cpu_nodes: BTreeSet<u32>,
    /// Its page's nodes.
    pub mem_nodes: BTreeSet<u32>,
    /// Its objects.
    pub objects: BTreeSet<Arc<str>>,
    /// Samples by field.
    fields: BTreeMap<TypedField, u64>,
    /// Samples by place in the code.
    places: BTreeMap<CodePlace, u64>,
}

/// A function and its source line, or else the binary.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CodePlace {
    /// All of it in one text, which also orders places.
    text: String,
    pub function: Option<Name>,
    pub line: Option<Name>,
    pub module: Option<Name>,
}

impl Offset {
    pub(super) const FIELDS: [Field; 12] = [
        Field::new("offset", Unit::Number),
        Field::new("hitm", Unit::Number),
        Field::new("loads", Unit::Number),
        Field::new("stores", Unit::Number),
        Field::new("readers", Unit::Label),
        Field::new("writers", Unit::Label),
        Field::new("cpu_nodes", Unit::Label),
        Field::new("mem_nodes", Unit::Label),
        Field::new("object", Unit::Label),
        Field::new("type", Unit::Label),
        Field::new("field", Unit::Label),
        Field::new("code", Unit::Label),
    ];

    /// From one line's groups.
    pub(super) fn all(groups: Vec<(OffsetKey, &Sums)>, names: &Names) -> Vec<Self> {
        let mut offsets: BTreeMap<u64, Self> = BTreeMap::new();
        for (key, sums) in groups {
            let (offset, access) = (key.address % LINE_BYTES, key.access);
            let entry = offsets.entry(offset).or_insert_with(|| Self { offset, ..Self::default() });
            let samples_if = |holds: bool| if holds { sums.samples } else { 0 };
            entry.loads += samples_if(access.is_load());
            entry.stores += samples_if(access.op() == Some(Op::Store));
            entry.hitm += samples_if(access.is_load() && access.snoop() == Some(Snoop::Hitm));
            entry.readers.extend(key.thread.filter(|_| access.is_load()));
            entry.writers.extend(key.thread.filter(|_| key.writes));
            entry.cpu_nodes.extend(key.cpu_node.map(u32::from));
            entry.mem_nodes.extend(key.home.map(u32::from));
            entry.objects.extend(names.text_of(key.object));
            if let Some(type_name) = names.text_of(key.ty.name) {
                let field = TypedField { type_name, type_size: key.ty.id, field: names.text_of(key.field) };
                *entry.fields.entry(field).or_default() += sums.samples;
            }
            let in_function = key.function.map(|function| names.code_place(function, key.line));
            if let Some(text) = in_function.or(key.module.map(|module| names.text(module).to_string())) {
                let place = CodePlace { text, function: key.function, line: key.line, module: key.module };
                *entry.places.entry(place).or_default() += sums.samples;
            }
        }
        offsets.into_values().collect()
    }

    /// The field that most of its samples were at.
    pub fn field(&self) -> Option<&TypedField> {
        self.fields.iter().max_by_key(|&(_, samples)| samples).map(|(field, _)| field)
    }

    /// Its places in the code, the one with the most samples first.
    pub(crate) fn places(&self) -> impl Iterator<Item = &CodePlace> {
        self.places.iter().sorted_by_key(|&(_, samples)| Reverse(samples)).map(|(place, _)| place)
    }

    /// The places in the code with the most samples.
    pub fn code(&self) -> Option<String> {
        (!self.places.is_empty()).then(|| self.places().map(|place| &place.text).dedup().take(PLACES).join(", "))
    }

    pub(super) fn values(&self, sees_snoops: bool) -> [Value; 12] {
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
            self.field().map(|field| field.type_name.clone()).into(),
            self.field().and_then(|field| field.field.clone()).into(),
            self.code().into(),
        ]
    }
}
