//! What the recorder knows about the recorded processes, and every look that it takes into them.

pub mod address_spaces;
pub mod context;
pub mod existing;
pub mod homes;
pub mod mapped_files;
