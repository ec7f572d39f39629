//! Running totals of a recording's samples.

use memlat_analysis::model::warning::Warning;

/// So many samples without a single address or latency are not chance.
const ENOUGH_TO_JUDGE: u64 = 50;

#[derive(Clone, Copy, Debug, Default)]
pub struct RecordTally {
    /// The source's samples, before its own filter.
    pub taken: u64,
    pub kept: u64,
    /// The sum of the kept samples' periods. For the timer that is the CPU time that they stand for.
    pub weight: u64,
    /// These two are looked at only for a source with a latency threshold.
    pub any_address: bool,
    pub any_latency: bool,
}

impl RecordTally {
    pub fn add(&mut self, other: Self) {
        self.taken += other.taken;
        self.kept += other.kept;
        self.weight += other.weight;
        self.any_address |= other.any_address;
        self.any_latency |= other.any_latency;
    }

    /// Some hypervisors let the event open, and then return records with nothing in them.
    pub fn empty_samples(self) -> Option<Warning> {
        let Self { taken: samples, any_address, any_latency, .. } = self;
        if samples < ENOUGH_TO_JUDGE || any_address && any_latency {
            return None;
        }
        Some(Warning::EmptySamples { samples, any_address, any_latency })
    }
}
