//! Notes how far the answer of a look-up holds, so that one look-up serves many samples.

use std::ops::Range;

use crate::model::ids::Nanos;
use crate::model::vector::vectorized;

/// An answer is offered to this many times 64 rows. More would cost more than a look-up does.
const WORDS: usize = 4;
/// After so many answers in a row that served no other sample, the rest of these rows are looked up one by one.
const MAX_FRUITLESS: u32 = 8;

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

    /// Narrows the addresses to `offsets`, given that `address` is at `offset` among them.
    #[inline]
    pub fn keep_offsets(&mut self, offsets: Range<u64>, offset: u64, address: u64) {
        self.addresses.start = self.addresses.start.max(address.saturating_sub(offset - offsets.start));
        self.addresses.end = self.addresses.end.min(address.saturating_add(offsets.end - offset));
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

/// The columns that a look-up depends on.
#[derive(Clone, Copy)]
pub struct Questions<'a, const KEYS: usize> {
    /// An answer holds only where all of these are the same.
    pub keys: [&'a [u64]; KEYS],
    pub addresses: &'a [u64],
    pub times: &'a [Nanos],
}

impl<const KEYS: usize> Questions<'_, KEYS> {
    /// Replaces `out` with each row's answer. `look_up` is called only for a row that no earlier answer's window holds.
    #[inline]
    pub fn answer(self, out: &mut Vec<u64>, look_up: impl Fn([u64; KEYS], u64, Nanos, &mut Window) -> u64) {
        out.resize(self.times.len(), 0);
        for (start, out) in (0..).step_by(64 * WORDS).zip(out.chunks_mut(64 * WORDS)) {
            let mut open: [u64; WORDS] =
                std::array::from_fn(|word| !u64::MAX.unbounded_shl(out.len().saturating_sub(64 * word) as u32));
            let mut fruitless = 0;
            while let Some(word) = open.iter().position(|&rows| rows != 0) {
                let offset = 64 * word + open[word].trailing_zeros() as usize;
                let (row, mut window) = (start + offset, Window::default());
                let keys = self.keys.map(|column| column[row]);
                out[offset] = look_up(keys, self.addresses[row], self.times[row], &mut window);
                open[word] &= open[word] - 1;
                if fruitless < MAX_FRUITLESS {
                    let before = open;
                    self.offer(start, (keys, &window, out[offset]), out, &mut open);
                    fruitless = if open == before { fruitless + 1 } else { 0 };
                }
            }
        }
    }

    /// Gives an answer to every row of `out` that it holds for, and takes those out of `open`.
    fn offer(
        self,
        start: usize,
        (keys, window, answer): ([u64; KEYS], &Window, u64),
        out: &mut [u64],
        open: &mut [u64; WORDS],
    ) {
        // As a start and a length, so that one comparison tests each.
        let extent = |range: &Range<u64>| (range.start, range.end.saturating_sub(range.start));
        let ((first_address, bytes), (first_time, nanos)) = (extent(&window.addresses), extent(&window.times));
        vectorized(
            #[inline(always)]
            move || {
                for (word, (open, out)) in open.iter_mut().zip(out.chunks_mut(64)).enumerate() {
                    let (start, rows) = (start + 64 * word, if *open == 0 { 0 } else { out.len() });
                    let (addresses, times) = (&self.addresses[start..][..rows], &self.times[start..][..rows]);
                    let (columns, out) = (self.keys.map(|column| &column[start..][..rows]), &mut out[..rows]);
                    let mut served = 0;
                    for row in 0..rows {
                        let holds = (0..KEYS).fold(true, |holds, key| holds & (columns[key][row] == keys[key]))
                            & (addresses[row].wrapping_sub(first_address) < bytes)
                            & (times[row].wrapping_sub(first_time) < nanos);
                        out[row] = std::hint::select_unpredictable(holds, answer, out[row]);
                        served |= u64::from(holds) << (row % 64);
                    }
                    *open &= !served;
                }
            },
        );
    }
}
