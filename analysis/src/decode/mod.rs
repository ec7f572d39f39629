//! The one decoder of the kernel's perf records. Live rings and perf.data files both pass through it.

pub mod bits;
