//! The objects of one recording, by id.

use super::label::{Base, Label, ObjectKind};
use crate::model::name::{Name, Names};
use crate::resolve::spaces::{Mapping, SpaceId};

/// A piece of data that a report can name. Several can have one name.
#[derive(Clone, Copy, Debug)]
pub struct Object {
    /// The text of its label.
    pub name: Name,
    /// What it is called, and why.
    pub label: Label,
    /// The kind of its label.
    pub kind: ObjectKind,
    /// What it occupies, which can be less than it reserves. For a heap site, the most that was allocated at once.
    pub bytes: Option<u64>,
    /// Where its mapping starts. A buffer that is mapped again and again is many objects at one place.
    pub(crate) place: Option<(SpaceId, u64)>,
}

impl Object {
    pub(super) fn new(label: Label, bytes: Option<u64>, names: &Names) -> Self {
        let name = match label {
            // There can be millions of these, and their text is interned already.
            Label { base: Base::Anonymous(name), creator: None } => name,
            _ => names.intern(&label.text(names)),
        };
        Self { name, label, kind: label.kind(), bytes, place: None }
    }
}

/// The value of [`Column::Object`](crate::model::sample::Column::Object): 1 + an index into the list, or for a variable, which
/// is looked up only when a sample needs it, its module in the high half and its index in the low half.
pub(crate) type ObjectId = u64;

pub(super) struct ObjectList {
    objects: Vec<Object>,
    names: Names,
}

impl ObjectList {
    pub fn new(names: &Names) -> Self {
        Self { objects: Vec::new(), names: names.clone() }
    }

    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.objects.get(id.checked_sub(1)? as usize)
    }

    pub fn add(&mut self, label: impl Into<Label>, bytes: Option<u64>) -> ObjectId {
        self.objects.push(Object::new(label.into(), bytes, &self.names));
        self.objects.len() as ObjectId
    }

    /// Adds an object that is all or part of a mapping.
    pub fn add_in(&mut self, mapping: &Mapping, label: impl Into<Label>, bytes: Option<u64>) -> ObjectId {
        let id = self.add(label, bytes);
        self.objects[id as usize - 1].place = Some((mapping.space, mapping.range.start));
        id
    }

    pub fn set_bytes(&mut self, id: ObjectId, bytes: u64) {
        self.objects[id as usize - 1].bytes = Some(bytes);
    }

    pub fn grow_to(&mut self, id: ObjectId, bytes: u64) {
        let known = &mut self.objects[id as usize - 1].bytes;
        *known = Some(bytes).max(*known);
    }

    pub fn grow_by(&mut self, id: ObjectId, bytes: u64) {
        let known = &mut self.objects[id as usize - 1].bytes;
        *known = Some(known.unwrap_or(0).saturating_add(bytes));
    }
}
