//! Raw configs of Intel's core PMU that the kernel's driver treats specially.

/// The term `any`, which counts both threads of a core.
pub const ANY_THREAD: u64 = 1 << 21;
pub const CYCLES: u64 = 0x003c;
/// From Ice Lake on, the TopDown shares are read through this event, which must lead their group.
pub const SLOTS: u64 = 0x0400;

const EVENT_CODE: u64 = 0xff;
/// Their masks go to one of two registers. Sapphire Rapids has the second pair of codes.
const OFFCORE_RESPONSE_CODES: [u64; 4] = [0xb7, 0xbb, 0x2a, 0x2b];
/// `topdown-retiring` and `topdown-mem-bound`. The shares have no event code.
const FIRST_TOPDOWN_SHARE: u64 = 0x8000;
const LAST_TOPDOWN_SHARE: u64 = 0x8700;

pub fn is_topdown_share(config: u64) -> bool {
    (FIRST_TOPDOWN_SHARE..=LAST_TOPDOWN_SHARE).contains(&config) && config & EVENT_CODE == 0
}

pub fn is_offcore_response(config: u64) -> bool {
    OFFCORE_RESPONSE_CODES.contains(&(config & EVENT_CODE))
}
