//! Counts the samples that were taken but never reached the file.

use super::sideband::Sideband;

/// Fed with side-band records, it knows how many samples were lost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Losses {
    exact: Option<u64>,
    overflow: u64,
    dropped: u64,
}

impl Losses {
    /// The number of lost samples. Without the events' own counts it can include other records.
    pub fn total(&self) -> u64 {
        self.exact.unwrap_or(self.overflow).saturating_add(self.dropped)
    }
}

impl<'a> Extend<&'a Sideband> for Losses {
    fn extend<I: IntoIterator<Item = &'a Sideband>>(&mut self, sideband: I) {
        for record in sideband {
            let (sum, more) = match *record {
                Sideband::LostTotal { samples } => (self.exact.get_or_insert(0), samples),
                Sideband::Lost { records } => (&mut self.overflow, records),
                Sideband::Dropped { samples } => (&mut self.dropped, samples),
                _ => continue,
            };
            *sum = sum.saturating_add(more);
        }
    }
}
