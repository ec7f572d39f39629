//! Which loads the home of a page matters for, and how many of those are remote.

use crate::model::sample::{Column, Reach};
use crate::model::topology::Locality;
use crate::query::{Condition, Sums};

/// Which loads a figure about nodes counts. A cache hit on a remote page pays nothing for the distance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counted {
    /// Those that left the local caches.
    PastCaches,
    /// All, because no sample says how far it went.
    All,
}

impl Counted {
    /// The choice for samples with these values of [`Column::Reach`].
    pub fn among(mut reaches: impl Iterator<Item = u64>) -> Self {
        if reaches.any(|reach| reach != 0) { Self::PastCaches } else { Self::All }
    }

    /// Whether a sample with this value of [`Column::Reach`] counts.
    pub fn includes(self, reach: u64) -> bool {
        self == Self::All || reach == Reach::Memory as u64
    }

    /// The same test, for a query.
    pub fn condition(self) -> Condition {
        Condition::one_of(Column::Reach, (0..=Reach::Memory as u64).filter(|&reach| self.includes(reach)))
    }
}

/// The [counted](Counted) loads, by where their page lived.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// On any node but the CPU's own.
    pub remote: Sums,
    /// On a known node, local or not.
    pub placed: Sums,
    unknown: Sums,
}

impl Traffic {
    /// Adds loads that count.
    pub fn add(&mut self, locality: Option<Locality>, sums: &Sums) {
        let Some(locality) = locality else { return self.unknown += sums };
        self.placed += sums;
        if locality.is_remote() {
            self.remote += sums;
        }
    }

    /// All of them, placed or not.
    pub fn total(&self) -> Sums {
        [self.placed, self.unknown].iter().sum()
    }

    /// `remote_share`: the weighted share of the placed loads that are remote. It is unknown if most are not placed.
    pub fn remote_share(&self) -> Option<f64> {
        self.remote.share(&self.placed).filter(|_| self.placed.weight >= self.unknown.weight)
    }
}
