//! The members of the JSON documents, as types. Scripts rely on their fields: add new ones, and change none.

pub mod diff;
mod recording;
mod summary;

pub use recording::RecordingJson;
pub use summary::{FindingJson, summary_members};
