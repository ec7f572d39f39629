//! Reduces DWARF's location expressions to the arithmetic that addresses are made of.

use gimli::{Expression, Operation as Dwarf, UnitRef};

use super::sections::Reader;

/// The processor's numbers for the registers that the psABI numbers 0 to 15.
const REGISTER_SLOTS: [usize; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];
const STACK_POINTER: usize = 4;
/// The call frame address is the stack pointer before the call pushed this much.
const RETURN_ADDRESS_BYTES: i64 = 8;

/// A step of a stack machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Pushes a register, by the processor's numbering.
    Register(usize),
    /// Pushes what a register held when the function was entered.
    EntryRegister(usize),
    Constant(i64),
    /// Pushes an address within the binary.
    Address(u64),
    Add,
    Subtract,
    Multiply,
    ShiftLeft,
    Negate,
    Not,
    /// Replaces an address by the pointer stored there.
    Load,
    /// Replaces this many values by a number of which nothing is known.
    Number(usize),
}

/// Where a variable, or a part of it, is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Within the variable.
    pub offset: u64,
    /// `None` if the piece is the whole variable.
    pub bytes: Option<u64>,
    pub operations: Vec<Operation>,
    /// The operations give the piece itself, and not its address.
    pub is_value: bool,
}

/// The pieces that could be understood. `frame_base` computes the function's `DW_AT_frame_base`.
pub fn pieces<'a>(
    unit: UnitRef<Reader<'a>>,
    expression: Expression<Reader<'a>>,
    frame_base: &[Operation],
) -> Vec<Piece> {
    let empty = |offset| Piece { offset, bytes: None, operations: Vec::new(), is_value: false };
    let (mut pieces, mut piece, mut is_understood) = (Vec::new(), empty(0), true);
    for operation in expression.operations(unit.encoding()) {
        match operation {
            Ok(Dwarf::Piece { size_in_bits, bit_offset: None }) => {
                let next = empty(piece.offset.saturating_add(size_in_bits / 8));
                let ended = Piece { bytes: Some(size_in_bits / 8), ..std::mem::replace(&mut piece, next) };
                pieces.extend(is_understood.then_some(ended));
                is_understood = true;
            }
            Ok(Dwarf::Piece { .. }) | Err(_) => {
                is_understood = false;
                break;
            }
            Ok(operation) => is_understood &= translate(unit, operation, frame_base, &mut piece).is_some(),
        }
    }
    pieces.extend(is_understood.then_some(piece));
    pieces.retain(|piece| !piece.operations.is_empty());
    pieces
}

fn translate<'a>(
    unit: UnitRef<Reader<'a>>,
    operation: Dwarf<Reader<'a>>,
    frame_base: &[Operation],
    piece: &mut Piece,
) -> Option<()> {
    use Operation::*;
    let slot = |register: gimli::Register| REGISTER_SLOTS.get(usize::from(register.0)).copied();
    let out = &mut piece.operations;
    match operation {
        Dwarf::Register { register } => {
            out.push(Register(slot(register)?));
            piece.is_value = true;
        }
        Dwarf::StackValue => piece.is_value = true,
        Dwarf::RegisterOffset { register, offset, .. } => {
            out.extend([Register(slot(register)?), Constant(offset), Add])
        }
        Dwarf::FrameOffset { offset } if !frame_base.is_empty() => {
            out.extend(frame_base.iter().chain(&[Constant(offset), Add]));
        }
        Dwarf::CallFrameCFA => out.extend([EntryRegister(STACK_POINTER), Constant(RETURN_ADDRESS_BYTES), Add]),
        Dwarf::EntryValue { expression } => {
            let first = Expression(expression).operations(unit.encoding()).next().ok()??;
            let Dwarf::Register { register } = first else { return None };
            out.push(EntryRegister(slot(register)?));
        }
        Dwarf::Address { address } => out.push(Address(address)),
        Dwarf::AddressIndex { index } => out.push(Address(unit.address(index).ok()?)),
        Dwarf::UnsignedConstant { value } => out.push(Constant(value as i64)),
        Dwarf::SignedConstant { value } => out.push(Constant(value)),
        Dwarf::PlusConstant { value } => out.extend([Constant(value as i64), Add]),
        Dwarf::Plus => out.push(Add),
        Dwarf::Minus => out.push(Subtract),
        Dwarf::Mul => out.push(Multiply),
        Dwarf::Shl => out.push(ShiftLeft),
        Dwarf::Neg => out.push(Negate),
        Dwarf::Not => out.push(Not),
        Dwarf::Deref { size: 8, space: false, .. } => out.push(Load),
        Dwarf::Deref { space: false, .. } => out.push(Number(1)),
        Dwarf::And | Dwarf::Or | Dwarf::Xor | Dwarf::Shr | Dwarf::Shra | Dwarf::Div | Dwarf::Mod => out.push(Number(2)),
        Dwarf::Convert { .. } | Dwarf::Nop => {}
        _ => return None,
    }
    Some(())
}
