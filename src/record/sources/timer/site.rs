//! What a sample at one address means: which instruction the core was waiting for, and how to get its data's address.

use std::ops::Range;

use iced_x86::{Instruction, InstructionInfoFactory, Register};
use itertools::Itertools;
use memlat_analysis::sample::{Access, Op};

use super::feedback::Feedback;
use super::instruction::{Place, Step, is_taken, jump_target, repeats};
use super::listing::{Code, Listing};
use super::values::{Stored, Values};

/// How many earlier instructions may help to recompute an address.
const HISTORY: usize = 16;
/// Where a program's data can be. The kernel keeps the lowest pages unmapped.
const USER_ADDRESSES: Range<u64> = 1 << 16..1 << 56;
/// An unscaled register below this may be an offset, and not the pointer.
const SURELY_A_POINTER: u64 = 1 << 36;

/// What a sample was at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// The instruction's position in the code.
    pub position: u64,
    pub access: Access,
    pub address: Option<u64>,
}

/// The range of the mapping that holds an address.
pub type Mappings<'a> = &'a dyn Fn(u64) -> Option<Range<u64>>;

/// An instruction that touches memory or spins.
struct Suspect {
    step: Step,
    access: Access,
    /// The instructions that must have run before it, the latest first. Only for one that overwrites its address.
    history: Vec<Step>,
    feedback: Option<Feedback>,
}

/// One way to arrive at the sampled address.
struct Way {
    /// The last instruction on it.
    from: Instruction,
    suspect: Option<Box<Suspect>>,
}

pub struct Site {
    position: u64,
    /// A `rep` instruction at the sampled address itself.
    repeating: Option<Box<Suspect>>,
    /// The way from the instruction above comes first.
    ways: Vec<Way>,
}

impl Site {
    /// With `fuses`, a sample cannot fall between a comparison and its jump.
    pub fn decode(code: Code, position: u64, fuses: bool) -> Self {
        let listing = Listing::around(code, position);
        let factory = &mut InstructionInfoFactory::new();
        let repeating = listing.at(position).filter(repeats).map(|found| Step::new(found, factory));
        let repeating = repeating.and_then(|step| Suspect::new(step, &listing, factory));
        let mut ways = Vec::new();
        for from in listing.above(position).into_iter().chain(listing.jumps_to(position)) {
            let step = if fuses && from.is_jcc_short_or_near() {
                listing.only_before(from.ip()).map(|found| Step::new(found, factory)).filter(Step::fuses_with_a_jump)
            } else {
                Some(Step::new(from, factory))
            };
            ways.push(Way { from, suspect: step.and_then(|step| Suspect::new(step, &listing, factory)) });
        }
        if ways.iter().all(|way| way.suspect.is_none()) {
            ways = Vec::new();
        }
        Self { position, repeating, ways }
    }

    /// Whether reading a sample takes [`Values::thread_pointer`].
    pub fn is_thread_local(&self) -> bool {
        let places = self.ways.iter().filter_map(|way| way.suspect.as_ref()?.step.place());
        places.map(|place| place.segment).contains(&Register::FS)
    }

    pub fn read(&self, values: &Values, mappings: Mappings) -> Reading {
        if let Some(suspect) = self.repeating.as_ref().filter(|_| values.get(Register::RCX) != Some(0)) {
            let address = suspect.step.place().and_then(|place| values.address(&place));
            return Reading {
                address: address.filter(|address| USER_ADDRESSES.contains(address)),
                ..suspect.unaddressed()
            };
        }
        // A jump leaves the flags alone, so they show which jumps cannot have led here.
        let is_open = |way: &&Way| {
            let (jumps_here, runs_on) =
                (jump_target(&way.from) == Some(self.position), way.from.next_ip() == self.position);
            is_taken(&way.from, values.flags).is_none_or(|is_taken| if is_taken { jumps_here } else { runs_on })
        };
        let open = || self.ways.iter().filter(is_open);
        let reading = match open().exactly_one() {
            Ok(way) => way.suspect.as_ref().map(|suspect| suspect.read(values, mappings)),
            // The head of a loop is reached from its end far more often than from above.
            Err(_) => match open().find(|way| way.from.is_jcc_short_or_near() && way.from.ip() >= self.position) {
                Some(way) => way.suspect.as_ref().map(|suspect| suspect.read(values, mappings).doubted(mappings)),
                None => open().find_map(|way| way.suspect.as_ref()).map(|suspect| suspect.unaddressed()),
            },
        };
        reading.unwrap_or(Reading { position: self.position, access: Access::new(Op::Other), address: None })
    }
}

impl Reading {
    pub fn without_address(self) -> Self {
        Self { address: None, access: self.access.with_inferred(false).with_base_only(false), ..self }
    }

    fn doubted(self, mappings: Mappings) -> Self {
        match self.address.and_then(mappings) {
            Some(_) => Self { access: self.access.with_inferred(true), ..self },
            None => self.without_address(),
        }
    }
}

impl Suspect {
    fn new(step: Step, listing: &Listing, factory: &mut InstructionInfoFactory) -> Option<Box<Self>> {
        let access = Some(step.access()).filter(|access| access.op() != Some(Op::Other))?;
        let mut suspect = Self { step, access, history: Vec::new(), feedback: None };
        if step.place().is_some_and(|place| place.registers().slots().any(|slot| step.written.contains(slot))) {
            let earlier = std::iter::successors(Some(step.instruction), |later| listing.only_before(later.ip()));
            suspect.history = earlier.skip(1).take(HISTORY).map(|found| Step::new(found, factory)).collect();
            suspect.feedback = Feedback::find(&step, listing, factory);
        }
        Some(Box::new(suspect))
    }

    fn unaddressed(&self) -> Reading {
        Reading { position: self.step.instruction.ip(), access: self.access, address: None }
    }

    /// `after` are the registers once it has run.
    fn read(&self, after: &Values, mappings: Mappings) -> Reading {
        let Some(place) = self.step.place() else { return self.unaddressed() };
        let found = |address: u64, access: Access| match USER_ADDRESSES.contains(&address) {
            true => Reading { address: Some(address), access, ..self.unaddressed() },
            false => self.unaddressed(),
        };
        let before = after.before(&self.step);
        if let Some(address) = before.address(&place) {
            return found(address, self.access);
        }
        let inferred = self.access.with_inferred(true);
        let before = before.completed_by(&self.history, &mut Stored::new());
        if let Some(address) = before.address(&place) {
            return found(address, inferred);
        }
        let array = array_start(&place, &before);
        // The last turn of a loop loads an end marker, and the path may be one that the program does not take.
        let is_in_array = |next: &u64| array.and_then(mappings).is_none_or(|mapping| mapping.contains(next));
        let next = self.feedback.as_ref().and_then(|feedback| feedback.address(after));
        match next.filter(|next| USER_ADDRESSES.contains(next) && is_in_array(next)) {
            Some(next) => found(next, inferred),
            None => array.map_or(self.unaddressed(), |start| found(start, inferred.with_base_only(true))),
        }
    }
}

/// The operand's address with an index of 0, where the index is lost and the base is not.
fn array_start(place: &Place, values: &Values) -> Option<u64> {
    let without_index = || values.address(&Place { index: Register::None, ..*place });
    if place.scale > 1 {
        return without_index();
    }
    // Without a scale, either register can be the pointer.
    let without_base = || values.address(&Place { base: Register::None, ..*place });
    without_index().or_else(without_base).filter(|&start| start >= SURELY_A_POINTER && USER_ADDRESSES.contains(&start))
}
