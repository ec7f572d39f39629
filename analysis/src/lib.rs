//! Reads memory samples from `.mlat` and perf.data files and answers questions about them.

pub mod chart_data;
pub mod counts;
pub mod decode;
pub mod id_list;
pub mod ids;
pub mod limits;
pub mod probe;
pub mod processor;
pub mod quantity;
pub mod table;
pub mod topology;
