//! What the recorder knows about the recorded processes, and every look that it takes into them.
//!
//! `address_spaces` follows their `threads` and each `space`, and `needs` writes what samples depend on. `mapped_files` keeps
//! their binaries. `homes`, `reread` and `context` ask the kernel about them, the last two within a `budget`.
//! `memory` reads their generated code and pointers.
//! `context` takes each process's `placement` from a sample of its `pages`, and from the start of its `numa_maps`.

pub mod address_spaces;
pub mod budget;
pub mod context;
mod deferred;
pub mod existing;
pub mod homes;
mod jit_map;
mod locate;
pub mod mapped_files;
pub mod memory;
pub mod needs;
mod numa_maps;
mod pages;
mod placement;
mod reread;
mod space;
#[cfg(test)]
mod tests;
mod threads;
