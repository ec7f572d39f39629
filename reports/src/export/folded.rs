//! Call stacks in the folded format that flame-graph tools read.

use std::io::{self, Write};

use itertools::Itertools;
use memlat_analysis::name::Name;
use memlat_analysis::query::{Query, Scan};
use memlat_analysis::sample::Column;

use crate::text::printable;

/// One line for each call stack of a load, with its cost: weighted latency, or else the events that it stands for.
pub fn folded(out: &mut dyn Write, scan: &Scan) -> io::Result<()> {
    let [groups] = scan.run([scan.loads(Query::by(&[Column::Stack]))]);
    let total = groups.total();
    let stacks = groups.iter().filter_map(|(key, sums)| Some((Name::from_column(key[0])?.text(), sums.cost(&total))));
    let mut costly = stacks.filter(|(_, cost)| *cost > 0).sorted_unstable();
    costly.try_for_each(|(stack, cost)| writeln!(out, "{} {cost}", printable(&stack)))
}
