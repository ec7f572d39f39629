//! A type of the profiled program, with what is needed to place an access in it.

use std::rc::Rc;

use super::entries::EntryId;

/// A type without its typedefs and qualifiers.
#[derive(Debug)]
pub struct Type {
    /// As the source spells it.
    pub name: String,
    /// `None` for an array whose length is known only at run time.
    pub size: Option<u64>,
    pub kind: TypeKind,
}

#[derive(Clone, Debug)]
pub enum TypeKind {
    Scalar(Scalar),
    Pointer {
        /// `None` for `void *`.
        target: Option<EntryId>,
        /// It refers to one value, where a pointer may be into an array.
        is_reference: bool,
    },
    /// Of any number of dimensions.
    Array(Rc<Type>),
    Record(Record),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Integer,
    Float,
    /// A SIMD type such as `__m128i`. Pointers are cast to these for intrinsics, whatever they point to.
    Vector,
}

/// A struct, class, union, Fortran derived type or Rust enum.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// By offset, with those of its base classes and anonymous structs.
    pub members: Vec<Member>,
    /// Every base class, direct or not, at its offset.
    pub bases: Vec<(u64, Rc<Type>)>,
    /// Its members share their bytes.
    pub is_union: bool,
    /// It belongs to a standard or container library.
    pub is_library: bool,
    pub container: Option<Container>,
}

/// A library container whose pointers do not have the type of what they point to.
#[derive(Clone, Copy, Debug)]
pub enum Container {
    /// Rust's `RawVec<T>`: its byte pointer is to an array of this type.
    Buffer(EntryId),
    /// Rust's `RawTable<T>`: control bytes lie above its byte pointer, and an array of this type below.
    SwissTable(EntryId),
    /// A C++ tree or hash table, or a node of one: its links to a base class are to nodes of this type.
    Linked(EntryId),
}

#[derive(Clone, Debug)]
pub struct Member {
    /// Neighbouring bit fields are one member, as are those of an anonymous union: `kind|flags`.
    pub name: String,
    pub offset: u64,
    pub ty: Rc<Type>,
}

impl Type {
    pub fn record(&self) -> Option<&Record> {
        if let TypeKind::Record(record) = &self.kind { Some(record) } else { None }
    }

    /// The type itself, or for an array what it is made of.
    pub fn element(self: &Rc<Self>) -> &Rc<Self> {
        if let TypeKind::Array(element) = &self.kind { element.element() } else { self }
    }

    pub fn is_users_record(&self) -> bool {
        self.record().is_some_and(|record| !record.is_library)
    }

    /// Whether it is a node of a linked container, and not the container.
    pub fn is_node(&self) -> bool {
        let is_linked = self.record().is_some_and(|record| matches!(record.container, Some(Container::Linked(_))));
        is_linked && self.name.split('<').next().is_some_and(|template| template.ends_with("_node"))
    }

    /// Whether it ends in an array that runs on past its size.
    pub fn has_flexible_end(&self) -> bool {
        let last = self.record().and_then(|record| record.members.last());
        last.is_some_and(|member| member.ty.size.is_none() || member.ty.has_flexible_end())
    }

    /// Each unit has its own copy of a type. Scalars also agree if only their typedef or sign differs.
    pub fn is_same(&self, other: &Self) -> bool {
        self.size == other.size
            && match (&self.kind, &other.kind) {
                (TypeKind::Scalar(one), TypeKind::Scalar(other)) => one == other,
                (TypeKind::Pointer { .. }, TypeKind::Pointer { .. }) => true,
                (TypeKind::Array(one), TypeKind::Array(other)) => one.is_same(other),
                (TypeKind::Record(one), TypeKind::Record(two)) => {
                    self.name == other.name && one.members.len() == two.members.len()
                }
                _ => false,
            }
    }
}
