//! Turns bytes into samples and side-band records: the kernel's perf records, perf.data and `.mlat`.

pub(crate) mod bytes;
pub(crate) mod compressed;
pub mod decode;
pub(crate) mod error;
pub mod mlat;
pub(crate) mod perf_data;
pub(crate) mod store;
