//! From the kernel's rings to the recording: in each of the `rounds` a `drainer` per node empties its rings, and the `log`
//! takes the result to the `file`.

pub mod drainer;
mod duplicates;
pub mod file;
mod first_touch;
pub mod log;
pub mod rounds;
