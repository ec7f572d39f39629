//! The instructions around a sampled address, and the jumps that lead to them. It needs no symbols.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};

use super::step::{falls_through, jump_target};

/// How many bytes are decoded on each side of the sampled address. Short jumps reach a quarter as far.
pub const NEAR: u64 = 512;
/// How many bytes are searched on each side for long jumps into the decoded part.
pub const FAR: u64 = 32 << 10;

/// Some code, and the position of its first byte.
#[derive(Clone, Copy)]
pub struct CodeBytes<'a> {
    /// An address or a file offset. Decoded instructions count their positions from it.
    pub start: u64,
    /// x86-64 machine code.
    pub bytes: &'a [u8],
}

impl<'a> CodeBytes<'a> {
    pub(super) fn decode_from(self, position: u64) -> impl Iterator<Item = Instruction> + 'a {
        let bytes = self.bytes.get(position.wrapping_sub(self.start) as usize..).unwrap_or_default();
        Decoder::with_ip(64, bytes, position, DecoderOptions::NONE).into_iter()
    }

    /// The instructions within `reach` bytes of `known`, at which one is known to begin.
    pub(super) fn decode_around(self, known: u64, reach: u64) -> Vec<Instruction> {
        // A decoder that starts inside an instruction falls into step within a few more. Only data between functions
        // makes it miss the known one, so then it starts nearer.
        // Each try starts a quarter closer, so a position that no decoding reaches costs little.
        let closer = |&start: &u64| start.checked_add((known.saturating_sub(start) / 4).max(13));
        let mut instructions = std::iter::successors(Some(known.saturating_sub(reach).max(self.start)), closer)
            .take_while(|&start| start < known)
            .map(|start| self.decode_from(start).take_while(|found| found.ip() < known).collect::<Vec<_>>())
            .find(|before| before.last().is_some_and(|last| last.next_ip() == known))
            .unwrap_or_default();
        instructions.extend(self.decode_from(known).take_while(|found| found.ip() < known.saturating_add(reach)));
        instructions
    }
}

pub struct Listing {
    /// In the order of their positions.
    instructions: Vec<Instruction>,
    jumps: Vec<Instruction>,
}

impl Listing {
    /// `sampled` is the one position at which an instruction is known to begin.
    pub fn around(code: CodeBytes, sampled: u64) -> Self {
        let instructions = code.decode_around(sampled, NEAR);
        let decoded = instructions.first().map_or(sampled, Instruction::ip)..sampled + NEAR;
        let mut jumps: Vec<_> = instructions.iter().copied().filter(|found| jump_target(found).is_some()).collect();
        // Bytes that only look like a jump cost an address at worst, and never make a wrong one.
        for offset in memchr::memchr2_iter(0xe9, 0x0f, code.bytes) {
            let (length, displacement) = match code.bytes[offset..] {
                [0xe9, a, b, c, d, ..] => (5, [a, b, c, d]),
                [0x0f, 0x80..=0x8f, a, b, c, d, ..] => (6, [a, b, c, d]),
                _ => continue,
            };
            let start = code.start + offset as u64;
            if decoded.contains(&(start + length).wrapping_add_signed(i32::from_le_bytes(displacement).into())) {
                jumps.extend(code.decode_from(start).next().filter(|_| !decoded.contains(&start)));
            }
        }
        Self { instructions, jumps }
    }

    pub fn at(&self, position: u64) -> Option<Instruction> {
        let index = self.instructions.binary_search_by_key(&position, Instruction::ip).ok()?;
        Some(self.instructions[index]).filter(|found| !found.is_invalid())
    }

    /// The instruction that runs on into `position`. Padding that nothing reaches does not.
    pub fn above(&self, position: u64) -> Option<Instruction> {
        let index = self.instructions.binary_search_by_key(&position, Instruction::next_ip).ok()?;
        let found = self.instructions[index];
        let is_unreached = || self.jumps_to(found.ip()).next().is_none() && self.above(found.ip()).is_none();
        Some(found).filter(|found| falls_through(found) && !(found.mnemonic() == Mnemonic::Nop && is_unreached()))
    }

    pub fn jumps_to(&self, position: u64) -> impl Iterator<Item = Instruction> {
        self.jumps.iter().copied().filter(move |jump| jump_target(jump) == Some(position))
    }

    /// The instruction that must have run just before the one at `position`.
    pub fn only_before(&self, position: u64) -> Option<Instruction> {
        // A jump table leaves no trace in the code, so an instruction that only jumps reach may have other ways in.
        self.above(position).filter(|_| self.jumps_to(position).next().is_none())
    }
}
