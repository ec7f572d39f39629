//! Call stacks in the folded format that flame-graph tools read.

use std::io::{self, Write};
use std::sync::Arc;

use crate::escape::printable;

/// One line for each call stack and its cost.
pub fn folded(out: &mut dyn Write, stacks: &[(Arc<str>, u128)]) -> io::Result<()> {
    stacks.iter().try_for_each(|(stack, cost)| writeln!(out, "{} {cost}", printable(stack)))
}
