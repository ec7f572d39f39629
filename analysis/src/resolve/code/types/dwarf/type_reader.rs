//! Turns entries into [`Type`]s, each once.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{AttributeValue, Operation};
use itertools::Itertools;

use super::entries::{Die, Entries, EntryId, MAX_REFERENCES};
use super::names;
use super::sections::Reader;
use super::types::{Container, Member, Record, Scalar, Type, TypeKind};

const POINTER_BYTES: u64 = 8;
/// Types that are nested deeper than this are unknown, which bounds the stack for a damaged file.
const MAX_NESTING: usize = 96;
/// No real type is this large, and sums of smaller sizes cannot overflow.
const MAX_BYTES: u64 = 1 << 48;

/// The types and variables of one binary.
pub struct DebugInfo<'a> {
    pub(super) entries: Entries<'a>,
    /// The addresses of the binary's writable data.
    pub(super) writable: Vec<Range<u64>>,
    types: RefCell<HashMap<EntryId, Option<Rc<Type>>>>,
    nesting: Cell<usize>,
}

impl<'a> DebugInfo<'a> {
    pub fn new(dwarf: &'a gimli::Dwarf<Reader<'a>>, writable: Vec<Range<u64>>) -> Self {
        Self { entries: Entries::new(dwarf), writable, types: RefCell::default(), nesting: Cell::new(0) }
    }

    /// `None` for functions, `void`, and records that are declared but nowhere defined.
    pub fn ty(&self, id: EntryId) -> Option<Rc<Type>> {
        if let Some(known) = self.types.borrow().get(&id) {
            return known.clone();
        }
        let nesting = Some(self.nesting.get()).filter(|&nesting| nesting < MAX_NESTING)?;
        // Only in a damaged file does a type hold itself. It then finds this.
        self.types.borrow_mut().insert(id, None);
        self.nesting.set(nesting + 1);
        let read = self.entries.get(id).and_then(|entry| self.read(&entry));
        let read = read.filter(|ty| ty.size.is_none_or(|size| size < MAX_BYTES));
        self.nesting.set(nesting);
        self.types.borrow_mut().insert(id, read.clone());
        read
    }

    pub(super) fn type_of(&self, entry: &Die<'a>) -> Option<Rc<Type>> {
        self.ty(self.entries.type_of(entry)?)
    }

    fn read(&self, entry: &Die<'a>) -> Option<Rc<Type>> {
        let size = entry.number(gimli::DW_AT_byte_size);
        let plain = |size: Option<u64>, kind| {
            Some(Rc::new(Type { name: names::spell(&self.entries, Some(entry.clone())), size: Some(size?), kind }))
        };
        match entry.tag() {
            gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => self.type_of(entry),
            gimli::DW_TAG_typedef => self.typedef(entry),
            gimli::DW_TAG_base_type => {
                let is_float = matches!(
                    entry.value(gimli::DW_AT_encoding),
                    Some(AttributeValue::Encoding(gimli::DW_ATE_float | gimli::DW_ATE_complex_float))
                );
                plain(size, TypeKind::Scalar(if is_float { Scalar::Float } else { Scalar::Integer }))
            }
            gimli::DW_TAG_enumeration_type => plain(size, TypeKind::Scalar(Scalar::Integer)),
            gimli::DW_TAG_string_type => Some(Rc::new(Type {
                name: "character".to_owned(),
                size: Some(size?),
                kind: TypeKind::Scalar(Scalar::Integer),
            })),
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                let is_rust_reference = entry.name().is_some_and(|name| name.starts_with('&'));
                let is_reference = entry.tag() != gimli::DW_TAG_pointer_type || is_rust_reference;
                let target = self.entries.reference(entry, gimli::DW_AT_type);
                plain(Some(POINTER_BYTES), TypeKind::Pointer { target, is_reference })
            }
            gimli::DW_TAG_array_type => self.array(entry),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => match size {
                Some(size) => self.record(entry, size),
                None => self.definition_of(entry),
            },
            _ => None,
        }
    }

    /// A record keeps its own name if it has one, so that it has one row however the code refers to it.
    fn typedef(&self, entry: &Die<'a>) -> Option<Rc<Type>> {
        let ty = self.type_of(entry)?;
        let takes_name = match ty.kind {
            TypeKind::Scalar(_) => names::is_telling(&self.entries, entry),
            TypeKind::Record(_) => ty.name.starts_with('{'),
            TypeKind::Pointer { .. } | TypeKind::Array(_) => false,
        };
        if !takes_name {
            return Some(ty);
        }
        let name = names::qualified(&self.entries, entry)?.name;
        Some(Rc::new(Type { name, size: ty.size, kind: ty.kind.clone() }))
    }

    fn array(&self, entry: &Die<'a>) -> Option<Rc<Type>> {
        let element = self.type_of(entry)?;
        if entry.has(gimli::DW_AT_data_location) {
            // A Fortran array descriptor. It starts with a pointer to the elements.
            let kind = TypeKind::Pointer { target: self.entries.type_of(entry), is_reference: false };
            return Some(Rc::new(Type { name: format!("{}(:)", element.name), size: Some(POINTER_BYTES), kind }));
        }
        let lengths: Option<Vec<u64>> = entry.children().iter().map(|dimension| self.length(dimension)).collect();
        let lengths = lengths.filter(|lengths| !lengths.is_empty());
        let element_bytes = element.size;
        let size = lengths.as_ref().and_then(|all| all.iter().try_fold(element_bytes?, |size, &n| size.checked_mul(n)));
        let dimensions =
            lengths.map_or("[]".to_owned(), |all| all.iter().map(|length| format!("[{length}]")).collect());
        let name = format!("{}{dimensions}", element.name);
        let kind = if entry.has(gimli::DW_AT_GNU_vector) {
            TypeKind::Scalar(Scalar::Vector)
        } else {
            TypeKind::Array(element)
        };
        Some(Rc::new(Type { name, size, kind }))
    }

    fn length(&self, dimension: &Die<'a>) -> Option<u64> {
        if dimension.has(gimli::DW_AT_count) {
            return dimension.number(gimli::DW_AT_count);
        }
        let bound = |name| match dimension.value(name)? {
            AttributeValue::Sdata(bound) => Some(bound),
            other => other.udata_value().map(|bound| bound as i64),
        };
        let lower = match dimension.has(gimli::DW_AT_lower_bound) {
            true => bound(gimli::DW_AT_lower_bound)?,
            false => i64::from(dimension.is_fortran()),
        };
        bound(gimli::DW_AT_upper_bound)?.checked_sub(lower)?.checked_add(1)?.try_into().ok()
    }

    /// C++ compilers describe a class in one unit only. In C two units can mean different structs by one name.
    fn definition_of(&self, declaration: &Die<'a>) -> Option<Rc<Type>> {
        let name = names::qualified(&self.entries, declaration)?.name;
        let definitions = || {
            let candidates = self.entries.records_named(declaration.name().unwrap_or_default());
            let candidates = candidates.into_iter().filter_map(|id| self.entries.get(id));
            let is_it = |entry: &Die<'a>| names::qualified(&self.entries, entry).is_some_and(|it| it.name == name);
            candidates.filter(is_it).take(MAX_REFERENCES).collect_vec()
        };
        let mut found = definitions();
        if found.is_empty() && self.entries.search_further() {
            found = definitions();
        }
        found.iter().map(|entry| entry.number(gimli::DW_AT_byte_size)).all_equal_value().ok()??;
        self.ty(found[0].id())
    }

    fn record(&self, entry: &Die<'a>, size: u64) -> Option<Rc<Type>> {
        let (own_name, children) = (entry.name().unwrap_or_default(), entry.children());
        let unnamed = || (names::by_members(&children), false);
        let (name, is_library) =
            names::qualified(&self.entries, entry).map_or_else(unnamed, |found| (found.name, found.is_library));
        let parameter = children.iter().find(|child| child.tag() == gimli::DW_TAG_template_type_parameter);
        let parameter = parameter.and_then(|parameter| self.entries.type_of(parameter));
        let template = own_name.split('<').next().filter(|_| is_library).unwrap_or_default();
        let typedef =
            |name| children.iter().find(|child| child.tag() == gimli::DW_TAG_typedef && child.name() == Some(name));
        let container = match template {
            // libstdc++ keeps a node's value in an array of bytes.
            "__aligned_membuf" | "__aligned_buffer" => return self.ty(parameter?),
            "__m128" | "__m128i" | "__m128d" | "__m256" | "__m256i" | "__m256d" | "__m512" | "__m512i" | "__m512d" => {
                return Some(Rc::new(Type { name, size: Some(size), kind: TypeKind::Scalar(Scalar::Vector) }));
            }
            "RawVec" => parameter.map(Container::Buffer),
            "RawTable" => parameter.map(Container::SwissTable),
            "_Rb_tree_node" | "_Hash_node" | "_List_node" | "_Fwd_list_node" => Some(Container::Linked(entry.id())),
            "_Rb_tree" => typedef("_Link_type").and_then(|link| self.target_of(link)).map(Container::Linked),
            "_Hashtable" => typedef("__node_ptr").and_then(|link| self.target_of(link)).map(Container::Linked),
            _ => None,
        };
        let mut record =
            Record { is_union: entry.tag() == gimli::DW_TAG_union_type, is_library, container, ..Record::default() };
        self.add_members(&mut record, &children);
        record.members.sort_by_key(|member| member.offset);
        if let Some(last) = record.members.last_mut().filter(|_| !record.is_union && !is_library && !entry.is_rust()) {
            make_flexible(last);
        }
        record.members.retain(|member| member.ty.size != Some(0) && !is_empty_class(&member.ty));
        Some(Rc::new(Type { name, size: Some(size), kind: TypeKind::Record(record) }))
    }

    fn target_of(&self, pointer: &Die<'a>) -> Option<EntryId> {
        if let TypeKind::Pointer { target, .. } = self.ty(pointer.id())?.kind { target } else { None }
    }

    fn add_members(&self, record: &mut Record, children: &[Die<'a>]) {
        let is_static = |child: &Die| child.has(gimli::DW_AT_declaration) || child.has(gimli::DW_AT_external);
        let mut bit_fields = Vec::new();
        for child in children {
            match child.tag() {
                gimli::DW_TAG_variant_part => {
                    record.is_union = true;
                    let variants = child.children().into_iter().filter(|part| part.tag() == gimli::DW_TAG_variant);
                    variants.for_each(|variant| self.add_members(record, &variant.children()));
                }
                gimli::DW_TAG_member if child.has(gimli::DW_AT_bit_size) => {
                    bit_fields.extend(child.name().zip(bytes_of_bit_field(child)));
                }
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance if !is_static(child) => {
                    if let Some((offset, ty)) = member_offset(child).zip(self.type_of(child)) {
                        add_member(record, child, offset, ty);
                    }
                }
                _ => {}
            }
        }
        // One load fetches all the neighbours, so a sample cannot say which of them was wanted.
        let runs =
            bit_fields.into_iter().map(|(name, bytes)| (name.to_owned(), bytes)).coalesce(|one, next| {
                match next.1.start <= one.1.end {
                    true => Ok((format!("{}|{}", one.0, next.0), one.1.start..one.1.end.max(next.1.end))),
                    false => Err((one, next)),
                }
            });
        record.members.extend(runs.map(|(name, bytes)| {
            let size = Some(bytes.end - bytes.start);
            let ty = Rc::new(Type { name: "bit fields".to_owned(), size, kind: TypeKind::Scalar(Scalar::Integer) });
            Member { name, offset: bytes.start, ty }
        }));
    }
}

fn add_member(record: &mut Record, entry: &Die, offset: u64, ty: Rc<Type>) {
    match (entry.name(), ty.record()) {
        (Some(name), _) => record.members.push(Member { name: name.to_owned(), offset, ty }),
        (None, Some(inner)) if inner.is_union || record.is_union => {
            let name = inner.members.iter().map(|member| &member.name).join("|");
            record.members.push(Member { name, offset, ty });
        }
        (None, Some(inner)) => {
            let moved = |member: &Member| Member { offset: offset + member.offset, ..member.clone() };
            record.members.extend(inner.members.iter().map(moved));
            if entry.tag() == gimli::DW_TAG_inheritance && !inner.members.is_empty() {
                record.bases.push((offset, ty.clone()));
                record.bases.extend(inner.bases.iter().map(|(within, base)| (offset + within, base.clone())));
            }
        }
        (None, None) => {}
    }
}

/// A last member such as `data[0]` or `data[1]` is C's old way to write `data[]`.
fn make_flexible(member: &mut Member) {
    if let TypeKind::Array(element) = &member.ty.kind
        && member.ty.size <= element.size
    {
        member.ty = Rc::new(Type { name: member.ty.name.clone(), size: None, kind: member.ty.kind.clone() });
    }
}

fn is_empty_class(ty: &Type) -> bool {
    ty.size == Some(1) && ty.record().is_some_and(|record| record.members.is_empty())
}

/// `None` for a virtual base class, whose place is known only at run time.
fn member_offset(member: &Die) -> Option<u64> {
    let offset = match member.value(gimli::DW_AT_data_member_location) {
        None => 0,
        Some(AttributeValue::Exprloc(expression)) => {
            match expression.operations(member.unit().encoding()).exactly_one().ok()?.ok()? {
                Operation::PlusConstant { value } => value,
                _ => return None,
            }
        }
        Some(other) => other.udata_value()?,
    };
    (offset < MAX_BYTES).then_some(offset)
}

fn bytes_of_bit_field(member: &Die) -> Option<Range<u64>> {
    let bits = member.number(gimli::DW_AT_bit_size)?;
    let first = member.number(gimli::DW_AT_data_bit_offset).or_else(|| {
        // DWARF 2 counts from the most significant bit of the word that holds the field.
        let word_end = member_offset(member)?.checked_add(member.number(gimli::DW_AT_byte_size)?)?.checked_mul(8)?;
        word_end.checked_sub(member.number(gimli::DW_AT_bit_offset)?)?.checked_sub(bits)
    })?;
    Some(first / 8..first.checked_add(bits)?.div_ceil(8)).filter(|bytes| bytes.end < MAX_BYTES)
}
