//! Lists a type's fields as reports show them.

use std::rc::Rc;

use super::dwarf::{Type, TypeKind};
use crate::model::layout::{FieldLayout, Layout};

/// Once a layout has this many fields, those that follow are not opened.
const MAX_FIELDS: usize = 2048;

pub fn layout_of(ty: &Rc<Type>) -> Layout {
    let is_library = ty.record().is_some_and(|record| record.is_library);
    let mut layout = Layout { name: ty.name.clone(), size: ty.size.unwrap_or(0), is_library, fields: Vec::new() };
    add_fields(&mut layout, ty, &FieldLayout::default());
    layout
}

/// `first` has the start of the fields' paths, their depth, and the offset of `ty`.
fn add_fields(layout: &mut Layout, ty: &Type, first: &FieldLayout) {
    for member in ty.record().into_iter().flat_map(|record| &record.members) {
        // Rust numbers the fields of a tuple `__0`, `__1`, and its source writes `0`, `1`.
        let number = member.name.strip_prefix("__").filter(|rest| rest.parse::<u32>().is_ok());
        let field = FieldLayout {
            path: format!("{}{}", first.path, number.unwrap_or(&member.name)),
            type_name: member.ty.name.clone(),
            offset: first.offset.saturating_add(member.offset),
            size: member.ty.size,
            depth: first.depth,
        };
        let separator = if matches!(member.ty.kind, TypeKind::Array(_)) { "[]." } else { "." };
        let inner = FieldLayout { path: format!("{}{separator}", field.path), depth: field.depth + 1, ..field.clone() };
        layout.fields.push(field);
        // To the user, an atomic or a string in their own record is one field.
        let is_opened = member.ty.element().record().is_some_and(|record| {
            !record.is_union && (!record.is_library || layout.is_library && record.members.len() > 1)
        });
        if is_opened && layout.fields.len() < MAX_FIELDS {
            add_fields(layout, member.ty.element(), &inner);
        }
    }
}
