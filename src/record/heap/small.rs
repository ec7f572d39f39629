//! Small blocks are sampled. This decides how densely, and sums up which instructions used the sampled ones.

use foldhash::{HashMap, HashSet};
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sideband::{Sideband, SmallBlockStack, SmallBlocks};

use super::blocks::{Frames, LiveBlock};
use super::channel::{SIZE_CLASSES, size_class};

/// A block's two reports cost the program about 0.3 µs, so a class that churns at this rate costs it 0.3% of one CPU.
const MAX_FREES_PER_SECOND: u64 = 10_000;
/// Each time a class has this many more live blocks, it is sampled half as densely. That bounds the recorder's memory.
const LIVE_PER_HALVING: u64 = 1 << 16;
const ADJUST_INTERVAL: Nanos = 10_000_000;
const MAX_HALVINGS: u32 = 20;
/// More of an instruction's blocks would not make its name more certain.
const MAX_COUNTED_BLOCKS: usize = 256;
/// An instruction with blocks from more call stacks than this gets no name.
const MAX_STACKS: usize = 64;

/// Thins the size classes whose blocks die young, and so teach little. Long-lived blocks of other sizes stay well sampled.
#[derive(Default)]
pub struct Thinning {
    classes: Vec<SizeClass>,
    adjusted: Nanos,
}

#[derive(Clone, Default)]
struct SizeClass {
    live: u64,
    /// Since the last adjustment.
    frees: u64,
    halvings: u32,
}

impl Thinning {
    fn class(&mut self, block: &LiveBlock) -> &mut SizeClass {
        self.classes.resize(SIZE_CLASSES, SizeClass::default());
        &mut self.classes[size_class(block.bytes())]
    }

    pub fn allocated(&mut self, block: &LiveBlock) {
        self.class(block).live += 1;
    }

    pub fn freed(&mut self, block: &LiveBlock) {
        self.class(block).frees += 1;
        self.forgotten(block);
    }

    /// The block went with its process.
    pub fn forgotten(&mut self, block: &LiveBlock) {
        self.class(block).live -= 1;
    }

    /// How many times to halve each class's density, if it is time to say.
    pub fn adjust(&mut self, now: Nanos) -> Option<impl Iterator<Item = u8>> {
        let elapsed = now.checked_sub(self.adjusted).filter(|&elapsed| elapsed >= ADJUST_INTERVAL)?;
        self.adjusted = now;
        Some(self.classes.iter_mut().map(move |class| {
            let rate = std::mem::take(&mut class.frees) * 1_000_000_000 / elapsed;
            let for_churn = match rate / MAX_FREES_PER_SECOND {
                0 if rate < MAX_FREES_PER_SECOND / 4 => class.halvings.saturating_sub(1),
                0 => class.halvings,
                excess => class.halvings + excess.ilog2() + 1,
            };
            class.halvings = for_churn.max((class.live / LIVE_PER_HALVING) as u32).min(MAX_HALVINGS);
            class.halvings as u8
        }))
    }
}

/// What each instruction of one process was seen to use.
#[derive(Default)]
pub struct Uses(HashMap<u64, SmallUse>);

#[derive(Default)]
struct SmallUse {
    samples: u64,
    last_in_block: Nanos,
    stacks: HashMap<Frames, SmallBlockStack>,
    /// Each block's address and time.
    counted: HashSet<(u64, Nanos)>,
}

impl Uses {
    /// Takes a sample that fell in no large block. If it fell in a small one, that comes with its stack and what that holds.
    pub fn add(&mut self, time: Nanos, instruction: u64, found: Option<(&LiveBlock, Frames, u64)>) {
        let used = self.0.entry(instruction).or_default();
        used.samples += 1;
        let Some((block, frames, held)) = found.filter(|_| used.stacks.len() <= MAX_STACKS) else { return };
        used.last_in_block = time;
        let stack = used.stacks.entry(frames).or_default();
        stack.estimated_samples += u64::from(block.weight);
        stack.estimated_bytes = stack.estimated_bytes.max(held);
        if used.counted.len() < MAX_COUNTED_BLOCKS && used.counted.insert((block.addresses.start, block.since)) {
            stack.blocks += 1;
        }
    }

    pub fn into_sideband(self, pid: Pid) -> impl Iterator<Item = Sideband> {
        let telling = self.0.into_iter().filter(|(_, used)| used.counted.len() > 1 && used.stacks.len() <= MAX_STACKS);
        telling.map(move |(instruction, SmallUse { samples, last_in_block, stacks, .. })| {
            let stacks = stacks.into_iter().map(|(frames, stack)| SmallBlockStack { frames: frames.to_vec(), ..stack });
            Sideband::SmallBlocks(SmallBlocks {
                time: last_in_block,
                pid,
                instruction,
                samples,
                stacks: stacks.collect(),
            })
        })
    }
}
