//! From the kernel's rings to the recording. In each of the `rounds` a `drainer` per node empties its rings and hands the
//! samples to a `sink`. The usual sink is the `file`.

mod call_stacks;
pub mod destination;
mod drainer;
mod duplicates;
pub mod file;
mod first_touch;
mod generated_code;
mod heap_growth;
mod newcomers;
pub mod periodic;
pub mod rounds;
pub mod short_threads;
pub mod sink;
pub mod tally;
mod touch_quota;
