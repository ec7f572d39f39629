//! Values as sums: a constant plus multiples of unknowns.

use itertools::Itertools;
use smallvec::SmallVec;

/// An unknown, named by where it arose. Positions are indices into a function's steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unknown {
    /// Where the binary is loaded.
    Image,
    /// The stack pointer on entry, or after it was realigned at a position.
    Frame(Option<u32>),
    /// Another register on entry.
    Argument(u8),
    /// The pointer-sized value at an address. Two loads of one address need not be equal, but they have one type.
    Loaded(ValueId),
    /// What the instruction at a position left in a register, which may be a pointer.
    Result(u32, u8),
    /// One of several values, where paths meet or a conditional move chooses.
    Merged(Meeting),
    /// How far the merged value lies from the first of them, in units that divide all the distances.
    Steps(Meeting),
    /// Which of two values the merged one is: 0 or 1.
    Choice(Meeting),
    /// What the instruction at a position computed, which is not a pointer.
    Number(u32),
    /// The outcome of a comparison: 0 or 1.
    Flag(u32),
}

/// An index into a function's interned [`Linear`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub u32);

/// What holds a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holder {
    Register(u8),
    /// The stack slot with this address.
    Slot(ValueId),
}

/// Where several values become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Meeting {
    /// At the start of the block with this first position.
    Block(u32, Holder),
    ConditionalMove(u32),
}

impl Unknown {
    pub fn may_be_pointer(self) -> bool {
        !matches!(self, Self::Steps(_) | Self::Choice(_) | Self::Number(_) | Self::Flag(_))
    }

    pub fn is_zero_or_one(self) -> bool {
        matches!(self, Self::Choice(_) | Self::Flag(_))
    }
}

/// `constant + factor * symbol + ...`, in wrapping arithmetic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    pub constant: i64,
    /// By symbol. No factor is 0.
    pub terms: SmallVec<[(Unknown, i64); 3]>,
}

impl Linear {
    pub fn constant(constant: i64) -> Self {
        Self { constant, terms: SmallVec::new() }
    }

    pub fn symbol(symbol: Unknown) -> Self {
        Self { constant: 0, terms: [(symbol, 1)].into_iter().collect() }
    }

    pub fn offset(mut self, by: i64) -> Self {
        self.constant = self.constant.wrapping_add(by);
        self
    }

    /// `self + factor * other`.
    pub fn plus_times(&self, factor: i64, other: &Self) -> Self {
        let scaled = other.terms.iter().map(|&(symbol, own)| (symbol, own.wrapping_mul(factor)));
        let terms = self.terms.iter().copied().merge(scaled).coalesce(|one, next| match one.0 == next.0 {
            true => Ok((one.0, one.1.wrapping_add(next.1))),
            false => Err((one, next)),
        });
        Self {
            constant: self.constant.wrapping_add(other.constant.wrapping_mul(factor)),
            terms: terms.filter(|&(_, factor)| factor != 0).collect(),
        }
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.plus_times(1, other)
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.plus_times(-1, other)
    }

    pub fn times(&self, factor: i64) -> Self {
        Self::default().plus_times(factor, self)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn factor_of(&self, symbol: Unknown) -> i64 {
        self.terms.iter().find(|term| term.0 == symbol).map_or(0, |term| term.1)
    }

    /// The symbols that may be the pointer in this sum. Nobody multiplies a pointer.
    pub fn anchors(&self) -> impl Iterator<Item = Unknown> {
        self.terms.iter().filter(|(symbol, factor)| *factor == 1 && symbol.may_be_pointer()).map(|term| term.0)
    }

    pub fn is_in_frame(&self) -> bool {
        self.anchors().any(|anchor| matches!(anchor, Unknown::Frame(_)))
    }

    /// The largest number that divides every factor, or 0 without any.
    pub fn stride(&self) -> u64 {
        self.terms.iter().fold(0, |stride, (_, factor)| gcd(stride, factor.unsigned_abs()))
    }

    /// The largest number that is known to divide it.
    pub fn divisor(&self) -> u64 {
        gcd(self.stride(), self.constant.unsigned_abs())
    }
}

pub fn gcd(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { gcd(other, one % other) }
}
