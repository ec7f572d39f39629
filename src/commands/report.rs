//! `memlat report`.

use anyhow::Result;
use memlat_analysis::query::{Breakdown, Key};

use super::input::{InputArgs, by_help};
use crate::output::OutputArgs;

/// Show what is slow, where its memory lives, and what to change
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', help = by_help("Show one table, grouped by any of"))]
    by: Vec<Key>,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<()> {
    args.input.with_scan(|scan| {
        let breakdown = Breakdown::new(scan, &args.by, None);
        args.output.emit(|page| page.table(breakdown.table().limit(20)), || (breakdown.table(), Vec::new()))
    })
}
