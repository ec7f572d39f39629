//! Types the loads in libstdc++'s own code for `std::map` and `std::set`, which has no debug information.
//!
//! Iterating over a map spends its time there. Those functions touch nothing but the nodes' base class, and its layout
//! is part of the library's ABI.

use iced_x86::Register;

use crate::model::layout::{FieldLayout, Layout, ModuleTypes, TypedAccess};
use crate::resolve::code::text::Text;

const FUNCTIONS: [&str; 4] = [
    "std::_Rb_tree_increment",
    "std::_Rb_tree_decrement",
    "std::_Rb_tree_insert_and_rebalance",
    "std::_Rb_tree_rebalance_for_erase",
];
const NODE_BYTES: u64 = 32;
/// Each field's name, type, offset and size.
const FIELDS: [(&str, &str, u64, u64); 4] = [
    ("_M_color", "std::_Rb_tree_color", 0, 4),
    ("_M_parent", "std::_Rb_tree_node_base *", 8, 8),
    ("_M_left", "std::_Rb_tree_node_base *", 16, 8),
    ("_M_right", "std::_Rb_tree_node_base *", 24, 8),
];

/// Whether [`add_tree_links`] knows the function with this name.
pub(crate) fn is_tree_function(name: &str) -> bool {
    FUNCTIONS.contains(&name)
}

/// Adds the types of some instructions of those functions, which are given by their offsets in the file.
pub(crate) fn add_tree_links(types: &mut ModuleTypes, text: &Text, instructions: &[u64]) {
    let layout = types.layouts.len();
    let typed = instructions.iter().filter_map(|&instruction| {
        let address = text.address_of(instruction)?;
        let function = text.function_at(address)?;
        let operand = function.steps[function.index_of(address)?].operand()?;
        let is_in_node = operand.base.is_gpr64() && operand.base != Register::RSP && operand.index == Register::None;
        let is_field =
            |&(.., offset, size): &(_, _, u64, u64)| (operand.displacement, operand.bytes as u64) == (offset, size);
        let field = FIELDS.iter().position(is_field).filter(|_| is_in_node)?;
        Some(TypedAccess { instruction, layout, field: Some(field) })
    });
    types.accesses.extend(typed);
    let fields = FIELDS.map(|(path, type_name, offset, size)| FieldLayout {
        path: path.to_owned(),
        type_name: type_name.to_owned(),
        offset,
        size: Some(size),
        depth: 0,
    });
    let name = "std::_Rb_tree_node_base".to_owned();
    types.layouts.push(Layout { name, size: NODE_BYTES, is_library: true, fields: fields.to_vec() });
}
