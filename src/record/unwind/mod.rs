//! Finds the callers in a copy of the top of a stack, by the binaries' `.eh_frame`. It needs no frame pointers.
//!
//! It stops where the tables do, and says so. The `framehop` crate would go on by frame pointers without saying, and a
//! guessed caller would give memory a wrong name. It also keeps its tables by address, and so once for each process.

mod tables;

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use memlat_analysis::format::decode::VariableFields;
use memlat_analysis::model::ids::{Nanos, Pid};
use tables::{FrameBase, SavedAt, UnwindRule, UnwindTables};

use super::process::address_spaces::AddressSpaces;
use super::process::mapped_files::MappedFile;
use super::sources::{FRAME_POINTER, INSTRUCTION_POINTER, STACK_POINTER};

/// To find the program's own code. Unoptimised C++ and Rust reach the allocator through about a dozen library functions.
const MAX_CALLERS: usize = 23;
const MAX_CACHED_STEPS: usize = 1 << 18;

/// A thread at one moment.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub pid: Pid,
    pub time: Nanos,
    pub instruction: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    /// From the stack pointer up.
    pub stack: &'a [u8],
}

impl<'a> Snapshot<'a> {
    /// For a sample inside a system call it is the caller's.
    pub fn of_sample(pid: Pid, time: Nanos, variable: VariableFields<'a>) -> Option<Self> {
        Some(Self {
            pid,
            time,
            instruction: variable.register(INSTRUCTION_POINTER)?,
            stack_pointer: variable.register(STACK_POINTER)?,
            frame_pointer: variable.register(FRAME_POINTER)?,
            stack: variable.stack,
        })
    }

    /// Whether it has the same callers, as the turns of a loop do.
    pub fn is_like(&self, other: &Self) -> bool {
        let state = |it: &Self| (it.pid, it.instruction, it.stack_pointer, it.frame_pointer, it.stack);
        state(self) == state(other)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.stack_pointer)? as usize;
        self.stack.get(offset..)?.first_chunk().map(|word| u64::from_le_bytes(*word))
    }
}

/// The callers that are certain.
pub struct Unwound {
    /// Return addresses, innermost first.
    pub callers: Vec<u64>,
    pub end: End,
    /// The function where it ended uses the frame pointer, and that is still the sampled one.
    pub is_at_sampled_frame_pointer: bool,
}

/// Why a walk ended.
#[derive(Clone, Copy)]
pub enum End {
    /// At the start of the thread, or with as many callers as were asked for.
    Outermost,
    /// The tables do not say how to get out of this code, which had this frame pointer.
    NoTable { frame_pointer: Option<u64> },
    /// The copy of the stack ends here.
    OutOfStack,
}

/// The registers of one frame.
#[derive(Clone, Copy)]
struct FrameRegisters {
    stack_pointer: u64,
    frame_pointer: Option<u64>,
}

impl FrameRegisters {
    /// The caller's frame, and the return address into it.
    fn caller(self, step: &UnwindRule, return_address: SavedAt, snapshot: &Snapshot) -> Option<(Self, u64)> {
        let address = |SavedAt { base, offset }, cfa: Option<u64>| match base {
            FrameBase::StackPointer => self.stack_pointer.checked_add_signed(offset),
            FrameBase::FramePointer => self.frame_pointer?.checked_add_signed(offset),
            FrameBase::Cfa => cfa?.checked_add_signed(offset),
        };
        let cfa = address(step.cfa, None)?;
        let cfa = if step.is_cfa_in_memory { snapshot.word(cfa)? } else { cfa };
        let frame_pointer = match step.frame_pointer.map(|saved| address(saved, Some(cfa))) {
            None => self.frame_pointer,
            // The epilogue has popped it already.
            Some(Some(saved)) if saved < snapshot.stack_pointer => self.frame_pointer,
            Some(saved) => saved.and_then(|saved| snapshot.word(saved)),
        };
        let return_address = snapshot.word(address(return_address, Some(cfa))?)?;
        (cfa > self.stack_pointer).then_some((Self { stack_pointer: cfa, frame_pointer }, return_address))
    }
}

#[derive(Default)]
pub struct Unwinder {
    /// By a file's address in memlat and an offset into it.
    steps: HashMap<(usize, u64), Option<UnwindRule>>,
    /// The weak reference keeps that address from being reused, and lets the file be closed.
    tables: HashMap<usize, (Option<UnwindTables>, Weak<MappedFile>)>,
}

impl Unwinder {
    /// The innermost return addresses, among which the program's own code will be.
    pub fn callers(&mut self, snapshot: Snapshot, spaces: &AddressSpaces) -> Vec<u64> {
        self.walk(snapshot, spaces, MAX_CALLERS).callers
    }

    pub fn walk(&mut self, snapshot: Snapshot, spaces: &AddressSpaces, max_callers: usize) -> Unwound {
        let mut frame =
            FrameRegisters { stack_pointer: snapshot.stack_pointer, frame_pointer: Some(snapshot.frame_pointer) };
        let mut instruction = snapshot.instruction;
        let mut walk = Unwound { callers: Vec::new(), end: End::Outermost, is_at_sampled_frame_pointer: false };
        while walk.callers.len() < max_callers {
            let Some(step) = self.step(instruction, &snapshot, spaces) else {
                return Unwound { end: End::NoTable { frame_pointer: frame.frame_pointer }, ..walk };
            };
            let Some(saved) = step.return_address else { break };
            let Some((caller, return_address)) = frame.caller(&step, saved, &snapshot) else {
                let is_at_sampled_frame_pointer =
                    step.cfa.base == FrameBase::FramePointer && frame.frame_pointer == Some(snapshot.frame_pointer);
                return Unwound { end: End::OutOfStack, is_at_sampled_frame_pointer, ..walk };
            };
            if return_address == 0 {
                break;
            }
            // A call that never returns can be its function's last instruction. A signal returns to the instruction itself.
            instruction = if step.is_signal_frame { return_address } else { return_address - 1 };
            walk.callers.push(instruction.wrapping_add(1));
            frame = caller;
        }
        walk
    }

    fn step(&mut self, instruction: u64, snapshot: &Snapshot, spaces: &AddressSpaces) -> Option<UnwindRule> {
        let (_, region) = spaces.region(snapshot.pid, instruction, snapshot.time)?;
        let (file, offset) = (region.code.as_ref()?, instruction.wrapping_sub(region.file_start));
        let key = Arc::as_ptr(file).addr();
        if let Some(&step) = self.steps.get(&(key, offset)) {
            return step;
        }
        if self.steps.len() >= MAX_CACHED_STEPS {
            self.steps.clear();
        }
        if !self.tables.contains_key(&key) {
            self.forget_closed_files();
        }
        let (tables, _) =
            self.tables.entry(key).or_insert_with(|| (UnwindTables::read(&file.file), Arc::downgrade(file)));
        let step = tables.as_ref().and_then(|tables| tables.step(offset));
        self.steps.insert((key, offset), step);
        step
    }

    fn forget_closed_files(&mut self) {
        if self.tables.extract_if(|_, (_, file)| file.strong_count() == 0).count() > 0 {
            self.steps.retain(|(file, _), _| self.tables.contains_key(file));
        }
    }
}
