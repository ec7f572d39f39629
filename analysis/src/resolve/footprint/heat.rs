//! Estimates each sampled page's heat: how many samples a page like it gets, on average, in a recording this long.
//!
//! A page's own count says little, since most pages of large data get one sample or none. The first estimate comes from
//! how far apart the sampled pages lie around it. That is too cold for a few pages that are scattered over a large heap,
//! and those give themselves away by being sampled again. So repeats overrule it wherever there are too many for chance:
//! among one instruction's pages, among all the other pages as far apart, or on the page itself.

use std::f64::consts::LN_2;

use itertools::Itertools;

/// How many sampled pages on each side are a page's neighbours.
const NEIGHBOURS: usize = 16;

pub struct PageSamples {
    pub owner: u64,
    pub number: u64,
    /// The instruction that it was mostly sampled at.
    pub ip: u64,
    pub mapping_pages: u64,
    pub samples: u64,
}

/// `pages` are in the order of their owners and numbers.
pub fn estimate(pages: &[PageSamples]) -> Vec<f64> {
    let mut heats = (0..pages.len()).map(|index| by_neighbours(pages, index)).collect_vec();
    // Steps of a factor of four keep enough pages together to count their repeats.
    let band = |index: usize| (heats[index].log2() / 2.0).floor() as i32;
    let order = (0..pages.len()).map(|index| (band(index), pages[index].ip, index)).sorted_unstable().collect_vec();
    for of_band in order.chunk_by(|a, b| a.0 == b.0) {
        let mut rest = Vec::new();
        for of_instruction in of_band.chunk_by(|a, b| a.1 == b.1) {
            let group = of_instruction.iter().map(|&(.., index)| index).collect_vec();
            if !warm_by_repeats(pages, &group, &mut heats) {
                rest.extend(group);
            }
        }
        warm_by_repeats(pages, &rest, &mut heats);
    }
    for (heat, page) in heats.iter_mut().zip(pages) {
        let repeats = page.samples - 1;
        if is_beyond_chance(repeats, *heat) {
            *heat = repeats as f64;
        }
    }
    heats
}

/// Medians, so that neither the gap to another mapping nor one hot page counts.
fn by_neighbours(pages: &[PageSamples], index: usize) -> f64 {
    fn median(mut values: Vec<u64>) -> Option<u64> {
        let middle = values.len().checked_sub(1)? / 2;
        Some(*values.select_nth_unstable(middle).1)
    }
    let around = &pages[index.saturating_sub(NEIGHBOURS)..pages.len().min(index + NEIGHBOURS + 1)];
    let gaps = around.array_windows().filter(|[a, b]| a.owner == b.owner).map(|[a, b]| b.number - a.number);
    match median(gaps.collect()).unwrap_or(u64::MAX).min(pages[index].mapping_pages) {
        ..=1 => median(around.iter().map(|page| page.samples).collect()).unwrap_or(1) as f64,
        // A run of n pages has no sample with probability e^(-n × heat), which is a half at the median.
        gap => LN_2 / (gap as f64 - 0.5),
    }
}

/// Raises a group's heat to what its repeats show, if they are too many for the heat that it has.
///
/// Pages seen twice are to those seen once as the heat is to 2. The Chao1 estimate of a population rests on the same.
fn warm_by_repeats(pages: &[PageSamples], group: &[usize], heats: &mut [f64]) -> bool {
    let seen = |times| group.iter().filter(move |&&index| pages[index].samples == times);
    let (once, twice) = (seen(1).count(), seen(2).count());
    let expected: f64 = seen(1).map(|&index| heats[index] / 2.0).sum();
    let is_warmer = is_beyond_chance(twice as u64, expected);
    if is_warmer {
        // Beyond this, the pages' own counts know better.
        let heat = (2.0 * twice as f64 / once.max(1) as f64).min(2.0);
        group.iter().for_each(|&index| heats[index] = heats[index].max(heat));
    }
    is_warmer
}

/// Whether a Poisson count is more than three standard deviations high. One event never is.
fn is_beyond_chance(count: u64, expected: f64) -> bool {
    count as f64 > expected + 3.0 * expected.sqrt() + 1.0
}
