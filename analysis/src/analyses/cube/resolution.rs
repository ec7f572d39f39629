//! How much a cube tells apart, and the fixed order in which it gives that up.

use super::cell::{CellCode, CellScope, Detail, RANK_BITS, Rank, SCOPE_RANK_BITS};

/// A step's number has this many bits, so merging by as many leaves one step.
pub(super) const STEP_BITS: u32 = 13;

/// Each `merge` is a number of times that neighbours were merged in twos. The other fields are lengths of lists.
#[derive(Clone, Copy, Debug)]
pub(super) struct Resolution {
    pub step_merges: u32,
    pub bin_merges: u32,
    pub band_merges: u32,
    pub objects: usize,
    pub functions: usize,
    /// Also of instructions, types and fields.
    pub lines: usize,
    pub calls: usize,
    /// Also of contended lines.
    pub strips: usize,
    pub has_nodes: bool,
}

const fn resolution(merges: [u32; 3], [objects, functions, lines, calls, strips]: [usize; 5]) -> Resolution {
    let [step_merges, bin_merges, band_merges] = merges;
    Resolution { step_merges, bin_merges, band_merges, objects, functions, lines, calls, strips, has_nodes: true }
}

/// From the finest to the coarsest. No entry tells apart what the one before has merged, so cells can be folded from
/// any entry to a later one. The last has a few hundred cells at most, whatever the recording.
pub(super) const LADDER: [Resolution; 11] = [
    resolution([0, 0, 0], [200, 500, 2000, 4000, 50]),
    resolution([1, 0, 0], [200, 500, 1000, 2000, 50]),
    resolution([1, 1, 1], [100, 250, 500, 1000, 30]),
    resolution([2, 1, 1], [100, 250, 500, 1000, 30]),
    resolution([2, 1, 1], [50, 100, 200, 400, 20]),
    resolution([3, 1, 2], [50, 50, 100, 200, 20]),
    resolution([3, 2, 2], [20, 20, 40, 100, 10]),
    resolution([4, 2, 3], [10, 10, 20, 40, 10]),
    resolution([STEP_BITS, 2, 3], [10, 10, 10, 20, 5]),
    resolution([STEP_BITS, 2, 3], [3, 3, 3, 5, 3]),
    Resolution { has_nodes: false, ..resolution([STEP_BITS, 2, 3], [1, 1, 1, 1, 1]) },
];

// The calls are the longest list of a detail, and the functions that of a scope.
const _: () = assert!(LADDER[0].functions < (1 << SCOPE_RANK_BITS) - 1);
const _: () = assert!(LADDER[0].calls < (1 << RANK_BITS) - 1);

impl Resolution {
    /// The scope that holds one of a `finer` resolution.
    #[inline(always)]
    pub fn scope(&self, finer: &Self, scope: CellScope) -> CellScope {
        CellScope {
            step: scope.step.checked_sub(1).map_or(0, |step| (step >> (self.step_merges - finer.step_merges)) + 1),
            nodes: if self.has_nodes { scope.nodes } else { [0; 2] },
            object: scope.object.within(self.objects),
            function: scope.function.within(self.functions),
            ..scope
        }
    }

    /// The same for a detail, unless this resolution drops it. `callers` has the caller of each call.
    #[inline(always)]
    pub fn detail(&self, finer: &Self, detail: Detail, callers: &[Rank]) -> Option<Detail> {
        let is_listed = |rank: Rank| rank.within(self.strips) != Rank::UNLISTED;
        Some(match detail {
            Detail::Code(CellCode { line, instruction, data_type, field, pattern }) => {
                let [line, instruction, data_type, field] =
                    [line, instruction, data_type, field].map(|rank| rank.within(self.lines));
                Detail::Code(CellCode { line, instruction, data_type, field, pattern })
            }
            Detail::Latency(bin) => Detail::Latency(bin >> (self.bin_merges - finer.bin_merges)),
            Detail::Call(mut call) => {
                while let Some(index) = call.index().filter(|&index| index >= self.calls) {
                    call = callers[index];
                }
                Detail::Call(call)
            }
            Detail::Address { strip, band } if is_listed(strip) => {
                Detail::Address { strip, band: band >> (self.band_merges - finer.band_merges) }
            }
            Detail::Contention { line, .. } if is_listed(line) => detail,
            Detail::Address { .. } | Detail::Contention { .. } => return None,
            Detail::Level(_) | Detail::CpuTime { .. } => detail,
        })
    }
}
