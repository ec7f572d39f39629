//! `memlat scenario`: runs one built-in workload, for `demo` and the self-test to record.

use std::time::Duration;

use memlat_analysis::model::quantity;

use crate::scenarios::{Scenario, Variant};

/// Run a built-in workload
#[derive(clap::Args)]
pub struct Args {
    #[arg(ignore_case = true)]
    name: Scenario,
    /// How long to run after setting up [default: as long as that took, and at least 1.5]
    #[arg(long, value_name = "S", value_parser = quantity::parse_time)]
    seconds: Option<Duration>,
    /// The size of the data [default: 256MiB, more beside large caches, less where memory is short]
    #[arg(long, value_name = "BYTES", value_parser = quantity::parse_size)]
    size: Option<u64>,
    /// Do the same work with the fault fixed
    #[arg(long)]
    fixed: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let variant = if args.fixed { Variant::Fixed } else { Variant::Faulty };
    args.name.run(variant, args.seconds, args.size).map(drop)
}
