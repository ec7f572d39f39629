//! What a sample at one address means: which instruction the core was waiting for, and how to get its data's address.

use std::ops::Range;

use crate::model::sample::{Access, LoopRemainder, Op};
use iced_x86::{Instruction, InstructionInfoFactory, Register};
use itertools::Itertools;

use super::feedback::Feedback;
use super::registers::{Memory, Registers};
use crate::resolve::code::listing::{CodeBytes, Listing};
use crate::resolve::code::step::{Operand, Step, is_taken, jump_target, repeats, slot};

/// How many earlier instructions may help to recompute an address.
const HISTORY: usize = 16;
/// Where a program's data can be. The kernel keeps the lowest pages unmapped.
const USER_ADDRESSES: Range<u64> = 1 << 16..1 << 56;
/// An unscaled register below this may be an offset, and not the pointer.
const SURELY_A_POINTER: u64 = 1 << 36;
const LARGEST_FRAME: u64 = 1 << 20;

/// What a sample was at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attribution {
    /// The instruction's position in the code.
    pub position: u64,
    /// Its operation, and how its address was found.
    pub access: Access,
    /// Its data's address.
    pub address: Option<u64>,
}

/// What is known of the sampled process beside its registers.
pub trait ProcessView {
    /// The range of the mapping that holds an address.
    fn mapping(&self, address: u64) -> Option<Range<u64>>;
    /// A number in the sample's copy of the stack.
    fn on_stack(&self, address: u64, bytes: usize) -> Option<u64>;
    /// A number in memory as it is now, some milliseconds after the sample.
    fn in_memory(&self, address: u64, bytes: usize) -> Option<u64>;
    /// The same for the variables that a leaf function keeps below the stack pointer, if it has not returned since.
    fn in_red_zone(&self, address: u64, bytes: usize) -> Option<u64>;
}

/// An instruction that touches memory or spins.
struct Suspect {
    step: Step,
    access: Access,
    /// The instructions that must have run before it, the latest first. Only for one that overwrites its address.
    history: Vec<Step>,
    /// The jumps straight to it. `history` holds only if the flags rule out all of them.
    jumps_in: Vec<Instruction>,
    feedback: Option<Feedback>,
}

/// One way to arrive at the sampled address.
struct Way {
    /// The last instruction on it.
    from: Instruction,
    candidate: Option<Box<Suspect>>,
}

/// A sampled instruction address, decoded once for all the samples that land on it.
pub struct SampleSite {
    position: u64,
    /// A `rep` instruction at the sampled address itself.
    repeating: Option<Box<Suspect>>,
    /// The way from the instruction above comes first.
    ways: Vec<Way>,
}

impl SampleSite {
    /// With `fuses`, a sample cannot fall between a comparison and its jump.
    pub fn decode(code: CodeBytes, position: u64, fuses: bool) -> Self {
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
            ways.push(Way { from, candidate: step.and_then(|step| Suspect::new(step, &listing, factory)) });
        }
        if ways.iter().all(|way| way.candidate.is_none()) {
            ways = Vec::new();
        }
        Self { position, repeating, ways }
    }

    /// Whether reading a sample takes [`Registers::thread_pointer`].
    pub fn is_thread_local(&self) -> bool {
        let places = self.ways.iter().filter_map(|way| way.candidate.as_ref()?.step.operand());
        places.map(|place| place.segment).contains(&Register::FS)
    }

    /// Attributes one sample, given its registers.
    pub fn read(&self, values: &Registers, process: &dyn ProcessView) -> Attribution {
        if let Some(candidate) = self.repeating.as_ref().filter(|_| values.get(Register::RCX) != Some(0)) {
            let address = candidate.step.operand().and_then(|place| values.address(&place));
            let element_bytes = candidate.step.instruction.memory_size().size() as u64;
            let run = values.get(Register::RCX).map(|count| LoopRemainder::of(count.saturating_mul(element_bytes)));
            return Attribution {
                access: candidate.access.with_run(run),
                address: address.filter(|address| USER_ADDRESSES.contains(address)),
                ..candidate.unaddressed()
            };
        }
        // A jump leaves the flags alone, so they show which jumps cannot have led here.
        let is_open = |way: &&Way| {
            let (jumps_here, runs_on) =
                (jump_target(&way.from) == Some(self.position), way.from.next_ip() == self.position);
            is_taken(&way.from, values.flags).is_none_or(|is_taken| if is_taken { jumps_here } else { runs_on })
        };
        let open = || self.ways.iter().filter(is_open);
        let attribution = match open().exactly_one() {
            Ok(way) => way.candidate.as_ref().map(|candidate| candidate.read(values, process)),
            // The head of a loop is reached from its end far more often than from above.
            Err(_) => match open().find(|way| way.from.is_jcc_short_or_near() && way.from.ip() >= self.position) {
                Some(way) => way.candidate.as_ref().map(|candidate| candidate.read(values, process).doubted(process)),
                None => open().find_map(|way| way.candidate.as_ref()).map(|candidate| candidate.unaddressed()),
            },
        };
        attribution.unwrap_or(Attribution { position: self.position, access: Access::new(Op::Other), address: None })
    }
}

impl Attribution {
    /// The same instruction and operation, at an unknown address.
    pub fn without_address(self) -> Self {
        Self { address: None, access: self.access.with_inferred(false).with_base_only(false), ..self }
    }

    fn doubted(self, process: &dyn ProcessView) -> Self {
        match self.address.and_then(|address| process.mapping(address)) {
            Some(_) => Self { access: self.access.with_inferred(true), ..self },
            None => self.without_address(),
        }
    }
}

impl Suspect {
    fn new(step: Step, listing: &Listing, factory: &mut InstructionInfoFactory) -> Option<Box<Self>> {
        let access = Some(step.access()).filter(|access| access.op() != Some(Op::Other))?;
        let mut candidate = Self { step, access, history: Vec::new(), jumps_in: Vec::new(), feedback: None };
        if step.operand().is_some_and(|place| place.registers().slots().any(|slot| step.written.contains(slot))) {
            let position = step.instruction.ip();
            let earlier = std::iter::successors(listing.above(position), |later| listing.only_before(later.ip()));
            candidate.jumps_in = listing.jumps_to(position).collect();
            candidate.history = earlier.take(HISTORY).map(|found| Step::new(found, factory)).collect();
            candidate.feedback = Feedback::find(&step, listing, factory);
        }
        Some(Box::new(candidate))
    }

    fn unaddressed(&self) -> Attribution {
        Attribution { position: self.step.instruction.ip(), access: self.access, address: None }
    }

    fn history(&self, before: &Registers) -> &[Step] {
        let is_ruled_out = |jump| before.has_conditions && is_taken(jump, before.flags) == Some(false);
        if self.jumps_in.iter().all(is_ruled_out) { &self.history } else { &[] }
    }

    /// `after` are the registers once it has run.
    fn read(&self, after: &Registers, process: &dyn ProcessView) -> Attribution {
        let Some(place) = self.step.operand() else { return self.unaddressed() };
        let found = |address: u64, access: Access| match USER_ADDRESSES.contains(&address) {
            true => Attribution { address: Some(address), access, ..self.unaddressed() },
            false => self.unaddressed(),
        };
        let before = after.before(&self.step);
        if let Some(address) = before.address(&place) {
            return found(address, self.access);
        }
        let inferred = self.access.with_inferred(true);
        let on_stack = |place: &Operand, address| process.on_stack(address, place.bytes);
        let before = before.completed_by(self.history(&before), &mut Memory::seen_through(&on_stack));
        if let Some(address) = before.address(&place) {
            return found(address, inferred);
        }
        let array = array_start(&place, &before);
        // The last turn of a loop loads an end marker, and the path may be one that the program does not take.
        let is_in_array = |address: &u64| {
            let mapping = array.and_then(|start| process.mapping(start));
            USER_ADDRESSES.contains(address) && mapping.is_none_or(|mapping| mapping.contains(address))
        };
        let next = self.feedback.as_ref().and_then(|feedback| feedback.address(after)).filter(is_in_array);
        match next.or_else(|| self.replayed(&before, after, process).filter(is_in_array)) {
            Some(address) => found(address, inferred),
            None => array.map_or(self.unaddressed(), |start| found(start, inferred.with_base_only(true))),
        }
    }

    /// Recomputes the address with what memory holds now, such as a table's pointer in a field. That may have changed,
    /// so the load must also give the value that it gave.
    fn replayed(&self, before: &Registers, after: &Registers, process: &dyn ProcessView) -> Option<u64> {
        let stack_pointer = after.get(Register::RSP)?;
        let peek = |place: &Operand, address: u64| {
            let is_in_frame =
                matches!(place.base, Register::RSP | Register::RBP) && address.abs_diff(stack_pointer) < LARGEST_FRAME;
            process.on_stack(address, place.bytes).or_else(|| match is_in_frame {
                // By now the frame may be another call's, with other data that holds the same values.
                true => process.in_red_zone(address, place.bytes),
                false => process.in_memory(address, place.bytes),
            })
        };
        let memory = &mut Memory::seen_through(&peek);
        let before = before.completed_by(self.history(before), memory);
        let (address, result) = (before.address(&self.step.loads?)?, slot(self.step.instruction.op0_register())?);
        (before.after(&self.step, memory).general[result]? == after.general[result]?).then_some(address)
    }
}

/// The operand's address with an index of 0, where the index is lost and the base is not.
fn array_start(place: &Operand, values: &Registers) -> Option<u64> {
    let without_index = || values.address(&Operand { index: Register::None, ..*place });
    if place.scale > 1 {
        return without_index();
    }
    // Without a scale, either register can be the pointer.
    let without_base = || values.address(&Operand { base: Register::None, ..*place });
    without_index().or_else(without_base).filter(|&start| start >= SURELY_A_POINTER && USER_ADDRESSES.contains(&start))
}
