//! Remembers how far the answer of a look-up holds. Consecutive samples mostly have the same answer.

use std::ops::Range;

use crate::ids::Nanos;

/// The addresses and times for which every look-up that narrowed it gives the same answer.
#[derive(Clone, Debug)]
pub struct Window {
    addresses: Range<u64>,
    times: Range<Nanos>,
}

impl Default for Window {
    fn default() -> Self {
        Self { addresses: 0..u64::MAX, times: 0..Nanos::MAX }
    }
}

/// Narrows `range` to the stretch around `point` in which no item starts, and returns how many start up to `point`.
#[inline]
fn narrow<T>(range: &mut Range<u64>, items: &[T], start: impl Fn(&T) -> u64, point: u64) -> usize {
    let begun = items.partition_point(|item| start(item) <= point);
    range.start = range.start.max(items[..begun].last().map_or(0, &start));
    range.end = range.end.min(items.get(begun).map_or(u64::MAX, &start));
    begun
}

impl Window {
    /// How many of the ascending `bounds` are at most `address`.
    #[inline]
    pub fn bounds_up_to(&mut self, bounds: &[u64], address: u64) -> usize {
        narrow(&mut self.addresses, bounds, |&bound| bound, address)
    }

    /// The last of the ascending `changes` that had happened at `time`.
    #[inline]
    pub fn latest<T: Copy>(&mut self, changes: &[(Nanos, T)], time: Nanos) -> Option<T> {
        changes[..narrow(&mut self.times, changes, |&(since, _)| since, time)].last().map(|&(_, value)| value)
    }

    #[inline]
    pub fn is_kernel(&mut self, address: u64) -> bool {
        self.bounds_up_to(&[1 << 63], address) == 1
    }

    /// For an answer whose extent is not known.
    #[inline]
    pub fn close(&mut self) {
        self.addresses = 0..0;
    }

    /// Runs a look-up at a fixed time, such as that of a fork, which therefore narrows only the addresses.
    #[inline]
    pub fn timeless<T>(&mut self, look_up: impl FnOnce(&mut Self) -> T) -> T {
        let times = self.times.clone();
        let found = look_up(self);
        self.times = times;
        found
    }
}

/// The last answer of a look-up, kept for as long as samples stay within its window.
#[derive(Default)]
pub struct Cursor {
    key: u64,
    /// As a start and a length, so that one comparison tests each. It starts empty.
    addresses: (u64, u64),
    times: (Nanos, Nanos),
    value: u64,
}

impl Cursor {
    /// `key` is whatever else the answer depends on.
    #[inline(always)]
    pub fn get(&mut self, key: u64, address: u64, time: Nanos, look_up: impl FnOnce(&mut Window) -> u64) -> u64 {
        let holds = |(start, length): (u64, u64), point: u64| point.wrapping_sub(start) < length;
        if !((key == self.key) & holds(self.addresses, address) & holds(self.times, time)) {
            *self = Self::new(key, look_up);
        }
        self.value
    }

    #[inline(never)]
    fn new(key: u64, look_up: impl FnOnce(&mut Window) -> u64) -> Self {
        let mut window = Window::default();
        let value = look_up(&mut window);
        let extent = |range: Range<u64>| (range.start, range.end.saturating_sub(range.start));
        Self { key, addresses: extent(window.addresses), times: extent(window.times), value }
    }
}
