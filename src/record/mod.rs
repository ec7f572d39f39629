//! The recorder. In the order in which things happen:
//!
//! 1. `sources` says which events a source needs, and `plan` fits them to what this kernel and user allow.
//! 2. `events` opens the plan on the target, with one `ring` per CPU.
//! 3. `session` runs the `rounds` in which each `drainer` empties its rings, and the `log` takes the blocks to the `file`.
//! 4. `address_spaces` and `mapped_files` keep up with the processes, for `homes`, `first_touch` and the final names.
//! 5. `heap` follows the command's allocations. It and `first_touch` find their callers with `unwind`.

mod address_spaces;
mod context;
mod drainer;
mod duplicates;
mod events;
mod existing;
mod file;
mod first_touch;
mod heap;
mod homes;
mod log;
mod mapped_files;
pub mod plan;
mod ring;
mod rounds;
mod session;
mod setup;
pub mod sources;
mod unwind;

pub use file::output_path;
use memlat_analysis::model::ids::Nanos;
use memlat_analysis::model::sideband::Sideband;
use nix::time::ClockId;
pub use session::{Outcome, record};
pub use setup::Config;

/// The time on the clock that stamps every record.
fn now() -> Nanos {
    ClockId::CLOCK_MONOTONIC.now().map_or(0, |time| std::time::Duration::from(time).as_nanos() as Nanos)
}

/// Tells the user now, and the report's reader later.
fn remark(text: String) -> Sideband {
    crate::output::say(format_args!("memlat: {text}"));
    Sideband::Remark { text }
}
