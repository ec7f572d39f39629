//! The way from a type down to the scalar at an offset in it.

use std::rc::Rc;

use super::dwarf::{Container, Member, Record, Scalar, Type, TypeKind};

/// One type on the way.
#[derive(Clone, Debug)]
pub struct PathLevel {
    pub ty: Rc<Type>,
    /// Within `ty`. In an array it is within the first element.
    pub offset: u64,
    /// An index that is known only at run time chose this element, or something within it.
    pub is_indexed: bool,
}

/// From the outermost type to a scalar, a pointer, or a union in which the offset has several meanings. Never empty.
#[derive(Clone, Debug)]
pub struct FieldPath {
    pub levels: Vec<PathLevel>,
}

impl FieldPath {
    /// `strides` are what unknown indices are multiplied by. An array on the way must account for each.
    pub fn descend(ty: &Rc<Type>, mut offset: u64, mut strides: Vec<u64>) -> Option<Self> {
        let mut levels = Vec::new();
        let mut ty = ty;
        loop {
            if ty.size.is_some_and(|size| offset >= size) && !ty.has_flexible_end() {
                return None;
            }
            levels.push(PathLevel { ty: ty.clone(), offset, is_indexed: !strides.is_empty() });
            match &ty.kind {
                TypeKind::Array(element) => {
                    let size = element.element().size.filter(|&size| size > 0)?;
                    strides.retain(|&stride| stride % size != 0 || ty.size.is_some_and(|whole| stride >= whole));
                    (ty, offset) = (element.element(), offset % size);
                }
                TypeKind::Record(record) => {
                    let mut members = record.members.iter().filter(|member| has_data_at(member, offset));
                    match (members.next(), members.next()) {
                        (Some(member), None) => (ty, offset) = (&member.ty, offset - member.offset),
                        // The tag of a Rust enum is in none of its variants.
                        (None, _) if !record.is_union => return None,
                        _ => return strides.iter().all(|&stride| Some(stride) < ty.size).then_some(Self { levels }),
                    }
                }
                TypeKind::Scalar(_) | TypeKind::Pointer { .. } => return strides.is_empty().then_some(Self { levels }),
            }
        }
    }

    pub fn outermost(&self) -> &PathLevel {
        &self.levels[0]
    }

    pub fn leaf(&self) -> &PathLevel {
        &self.levels[self.levels.len() - 1]
    }

    /// The outermost type that is not an array.
    pub fn element(&self) -> &PathLevel {
        self.levels.iter().find(|level| !matches!(level.ty.kind, TypeKind::Array(_))).unwrap_or(self.leaf())
    }

    /// Its levels, each followed by those of its base classes that hold the offset.
    pub fn with_bases(&self) -> impl Iterator<Item = PathLevel> {
        self.levels.iter().flat_map(|level| {
            let bases = level.ty.record().into_iter().flat_map(|record| &record.bases);
            let bases = bases.filter_map(|(start, base)| {
                let offset = level.offset.checked_sub(*start).filter(|&offset| Some(offset) < base.size)?;
                Some(PathLevel { ty: base.clone(), offset, ..*level })
            });
            std::iter::once(level.clone()).chain(bases)
        })
    }

    /// Whether `other` is the same way, perhaps begun further in.
    pub fn includes(&self, other: &Self) -> bool {
        let inner = other.element();
        let is_scalar = inner.ty.record().is_none();
        // A union is whatever its members are.
        is_scalar && self.leaf().ty.record().is_some() || self.with_bases().any(|level| level.is_same(inner))
    }

    /// Whether it passes through an array of a level's type.
    pub fn has_array_of(&self, level: &PathLevel) -> bool {
        self.levels.windows(2).any(|pair| matches!(pair[0].ty.kind, TypeKind::Array(_)) && pair[1].is_same(level))
    }

    /// The innermost container that says what its pointers point to.
    pub fn container(&self) -> Option<Container> {
        let library = self.levels.iter().rev().take_while(|level| !level.ty.is_users_record());
        library.filter_map(|level| level.ty.record()).find_map(|record| record.container)
    }

    /// The pointer at its end as a type of its own, wrapped in its container if it has one.
    pub fn as_lone_pointer(&self) -> Option<Rc<Type>> {
        let pointer = Some(&self.leaf().ty).filter(|ty| matches!(ty.kind, TypeKind::Pointer { .. }))?.clone();
        let Some(container) = self.container() else { return Some(pointer) };
        let (name, size) = (pointer.name.clone(), pointer.size);
        let members = vec![Member { name: "pointer".to_owned(), offset: 0, ty: pointer }];
        let record = Record { members, is_library: true, container: Some(container), ..Record::default() };
        Some(Rc::new(Type { name, size, kind: TypeKind::Record(record) }))
    }

    /// The level that reports name: the user's outermost record, or else what a container holds, or else the outermost.
    pub fn subject(&self) -> &PathLevel {
        let is_pair = |level: &&PathLevel| level.ty.name.starts_with("std::pair<") || level.ty.name.starts_with('(');
        let records = || self.levels.iter().filter(|level| level.ty.record().is_some());
        // A closure or a parallel region keeps its variables in a record that nobody wrote.
        let is_written = |level: &&PathLevel| !level.ty.name.starts_with(['{', '.']);
        let users = records().filter(is_written).find(|level| level.ty.is_users_record());
        users.or_else(|| records().find(is_pair)).unwrap_or(self.element())
    }

    /// The offset within a level, taking the first element of every array on the way.
    pub fn offset_in(&self, level: &PathLevel) -> u64 {
        let from = self.levels.iter().position(|own| std::ptr::eq(own, level)).unwrap_or(0);
        let steps = self.levels[from..].windows(2).filter(|pair| pair[0].ty.record().is_some());
        steps.map(|pair| pair[0].offset - pair[1].offset).sum::<u64>() + self.leaf().offset
    }

    pub fn is_byte(&self) -> bool {
        self.element().ty.size == Some(1)
    }

    pub fn ends_in_bytes(&self) -> bool {
        self.leaf().ty.size == Some(1) && self.has_array_of(self.leaf())
    }

    pub fn is_vector(&self) -> bool {
        matches!(self.element().ty.kind, TypeKind::Scalar(Scalar::Vector))
    }
}

impl PathLevel {
    pub fn is_same(&self, other: &Self) -> bool {
        self.offset == other.offset && self.ty.is_same(&other.ty)
    }
}

/// The variants of a Rust enum all have its size, so it takes their own members to tell them apart.
fn has_data_at(member: &Member, offset: u64) -> bool {
    let Some(within) = offset.checked_sub(member.offset) else { return false };
    if member.ty.size.is_some_and(|size| within >= size) && !member.ty.has_flexible_end() {
        return false;
    }
    match member.ty.record().filter(|record| !record.is_union) {
        Some(record) => record.members.iter().any(|inner| has_data_at(inner, within)),
        None => true,
    }
}
