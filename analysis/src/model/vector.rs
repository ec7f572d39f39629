//! Lets a loop over a column use the widest vectors that the processor has.

/// Runs `work`, compiled once for each of a few instruction sets. Baseline x86-64 cannot compare or widen 64-bit lanes.
///
/// Mark the closure `#[inline(always)]`, or it may be compiled only for the baseline.
#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512vl+avx512dq+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"
))]
pub(crate) fn vectorized<R, F: FnOnce() -> R>(work: F) -> R {
    work()
}

/// Replaces the content of `out` with a function of each value.
#[inline]
pub(crate) fn map_into<A: Copy, B: Copy + Default>(values: &[A], out: &mut Vec<B>, function: impl Fn(A) -> B) {
    out.resize(values.len(), B::default());
    vectorized(
        #[inline(always)]
        || {
            for (slot, &value) in out.iter_mut().zip(values) {
                *slot = function(value);
            }
        },
    );
}

/// Changes each value.
#[inline]
pub(crate) fn update<A: Copy>(values: &mut [A], function: impl Fn(A) -> A) {
    vectorized(
        #[inline(always)]
        || {
            for value in values {
                *value = function(*value);
            }
        },
    );
}

/// Changes each value by the one in the same row of `others`.
#[inline]
pub(crate) fn combine<A: Copy, B: Copy>(values: &mut [A], others: &[B], function: impl Fn(A, B) -> A) {
    vectorized(
        #[inline(always)]
        || {
            for (value, &other) in values.iter_mut().zip(others) {
                *value = function(*value, other);
            }
        },
    );
}

/// Folds the values with an operation whose order does not matter.
#[inline]
pub(crate) fn fold<T>(values: &[u64], mut start: T, function: impl Fn(T, u64) -> T) -> T {
    vectorized(
        #[inline(always)]
        || {
            for &value in values {
                start = function(start, value);
            }
            start
        },
    )
}

/// The bits in which any value differs from `base`.
#[inline]
pub(crate) fn differing_bits(values: &[u64], base: u64) -> u64 {
    fold(values, 0, move |bits, value| bits | (value ^ base))
}
