//! What the crate's tests share.

use proptest::test_runner::{Config, RngSeed};

/// The same few cases on every run, so that CI is quick and cannot flake.
pub fn seeded() -> Config {
    Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
