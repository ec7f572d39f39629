//! The column that names a sample's call stack.

use foldhash::HashMap;
use itertools::{Itertools, izip};

use super::code::CodeColumns;
use crate::model::name::Name;
use crate::model::sample::{Batch, Column};
use crate::recording::Recording;
use crate::resolve::code_ids::number_in;
use crate::resolve::spaces::Questions;
use crate::resolve::symbols::Site;

/// How many calls deep a function is taken to get between a sample and its interrupt.
const MAX_SKID_CALLS: usize = 2;

/// The stacks that one thread has named. A frame is a value of [`Column::CodeId`].
pub struct Stacks<'a> {
    recording: &'a Recording,
    /// By the instruction's number.
    sites: HashMap<usize, Site>,
    names: HashMap<Vec<u64>, Name>,
}

impl<'a> Stacks<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Self { recording, sites: HashMap::default(), names: HashMap::default() }
    }

    /// Replaces `out` with [`Column::Stack`].
    pub fn compute(&mut self, code: &mut CodeColumns, batch: &Batch, out: &mut Vec<u64>) {
        let depths = || batch[Column::StackDepth].iter().map(|&depth| depth as usize);
        let [space_ids, times] = [Column::Space, Column::Time].map(|column| {
            izip!(&batch[column], depths()).flat_map(|(&value, depth)| std::iter::repeat_n(value, depth)).collect_vec()
        });
        // A return address is just past its call.
        let calls = batch.frames.iter().map(|caller| caller.wrapping_sub(1)).collect_vec();
        let (mut callers, mut stack) = (Vec::new(), Vec::new());
        code.find(Questions { keys: [&space_ids], addresses: &calls, times: &times }, &mut callers);
        out.clear();
        let mut callers = callers.as_slice();
        let mut frames = batch.frames.as_slice();
        for (&sampled, &ip, depth) in izip!(&batch[Column::CodeId], &batch[Column::Ip], depths()) {
            let mut own_callers = callers.split_off(..depth).unwrap_or_default();
            if frames.split_off(..depth).unwrap_or_default().first() == Some(&ip) {
                own_callers = self.callers_before_interrupt(sampled, own_callers.get(1..).unwrap_or_default());
            }
            stack.clear();
            stack.extend(own_callers.iter().rev().chain([&sampled]));
            out.push(Name::to_column(Some(self.name(&stack))));
        }
    }

    fn site(&mut self, frame: u64) -> Site {
        *self.sites.entry(number_in(frame)).or_insert_with(|| {
            let location = self.recording.code_ids.get(frame).location;
            location.map(|at| self.recording.symbols().site(at)).unwrap_or_default()
        })
    }

    /// The callers of a sampled instruction, from the stack of an interrupt that came a little later. By then its
    /// function may have called others, or returned.
    fn callers_before_interrupt<'s>(&mut self, sampled: u64, interrupted: &'s [u64]) -> &'s [u64] {
        let Some(function) = self.site(sampled).function else {
            return interrupted.get(1..).unwrap_or_default();
        };
        let mut innermost = interrupted.iter().take(MAX_SKID_CALLS + 1);
        match innermost.position(|&frame| self.site(frame).function == Some(function)) {
            Some(own_frame) => &interrupted[own_frame + 1..],
            None => interrupted,
        }
    }

    fn name(&mut self, stack: &[u64]) -> Name {
        if let Some(&name) = self.names.get(stack) {
            return name;
        }
        let text = stack.iter().map(|&frame| self.frame_text(frame)).join(";");
        *self.names.entry(stack.to_vec()).or_insert(self.recording.names().intern(&text))
    }

    fn frame_text(&mut self, frame: u64) -> String {
        let names = self.recording.names();
        if let Some(functions) = self.site(frame).inlined {
            return names.text(functions).to_string();
        }
        match self.recording.code_ids.get(frame).module {
            Some(module) => format!("[{}]", names.text(module).trim_matches(['[', ']']).replace(';', ":")),
            None => "[unknown]".to_owned(),
        }
    }
}
