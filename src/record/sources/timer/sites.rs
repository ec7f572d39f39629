//! Keeps each sampled instruction address decoded, since decoding one takes far longer than reading a sample.

use std::fs::File;
use std::hash::BuildHasher;
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use memlat_analysis::model::ids::Nanos;
use memlat_analysis::resolve::code::sampled::{SampleSite, Turn};
use memlat_analysis::resolve::code::{CodeBytes, FAR, NEAR};

use crate::record::clock::now;

/// With more than this many, the decoded sites are forgotten, and those still in use are decoded again.
const MAX_SITES: usize = 1 << 15;
/// A batch that takes this long is ten rounds behind, and may lose the homes of all its samples when the process ends.
/// From then on a new site is decoded only once it has had several samples.
const LONGEST_BATCH: Nanos = 200_000_000;
const SAMPLES_WHEN_BEHIND: u8 = 4;

/// A file that holds code, which is the process's memory for generated code.
pub struct Code<'a> {
    pub file: &'a File,
    /// The positions in it that are code.
    pub mapped: Range<u64>,
    pub is_generated: bool,
}

impl Code<'_> {
    /// Replaces `bytes` with those within `reach` of a position.
    pub fn around<'a>(&self, position: u64, reach: u64, bytes: &'a mut Vec<u8>) -> Option<CodeBytes<'a>> {
        let start = position.saturating_sub(reach).max(self.mapped.start);
        bytes.resize((position.saturating_add(reach).min(self.mapped.end).checked_sub(start)?) as usize, 0);
        let length = self.file.read_at(bytes, start).ok().filter(|&length| start + length as u64 > position)?;
        Some(CodeBytes { start, bytes: &bytes[..length] })
    }
}

pub struct KnownSite {
    pub site: SampleSite,
    pub addressed_samples: u64,
    pub has_sought_loop: bool,
    pub turn: Option<Turn>,
}

/// A position and the hash of the bytes around it. So all processes share a library's sites, and code that was
/// rewritten is a new site.
type SiteKey = (u64, u64);

#[derive(Default)]
pub struct Sites {
    fuses: bool,
    known: HashMap<SiteKey, KnownSite>,
    /// The samples of the sites that there was no time to decode.
    put_off: HashMap<SiteKey, u8>,
    /// Saves reading a binary's bytes for each sample. No binary is closed during a batch.
    keys_in_batch: HashMap<(RawFd, u64), SiteKey>,
    batch_began: Nanos,
    hasher: RandomState,
    bytes: Vec<u8>,
}

impl Sites {
    pub fn new(fuses: bool) -> Self {
        Self { fuses, ..Self::default() }
    }

    pub fn begin_batch(&mut self, time: Nanos) {
        self.batch_began = time;
        self.keys_in_batch.clear();
    }

    pub fn find(&mut self, code: &Code, position: u64) -> Option<&mut KnownSite> {
        let key = self.key(code, position)?;
        if !self.known.contains_key(&key) {
            if self.known.len() + self.put_off.len() >= MAX_SITES {
                self.known.clear();
                self.put_off.clear();
            }
            if now().saturating_sub(self.batch_began) > LONGEST_BATCH {
                let samples = self.put_off.entry(key).or_default();
                *samples = samples.saturating_add(1);
                if *samples < SAMPLES_WHEN_BEHIND {
                    return None;
                }
            }
            // Part of a region of generated code may have been unmapped.
            let site = [FAR, NEAR].into_iter().find_map(|reach| {
                Some(SampleSite::decode(code.around(position, reach, &mut self.bytes)?, position, self.fuses))
            })?;
            self.known.insert(key, KnownSite { site, addressed_samples: 0, has_sought_loop: false, turn: None });
        }
        self.known.get_mut(&key)
    }

    fn key(&mut self, code: &Code, position: u64) -> Option<SiteKey> {
        let in_binary = (!code.is_generated).then(|| (code.file.as_raw_fd(), position));
        if let Some(&key) = in_binary.and_then(|place| self.keys_in_batch.get(&place)) {
            return Some(key);
        }
        let key = (position, self.hasher.hash_one(code.around(position, NEAR, &mut self.bytes)?.bytes));
        self.keys_in_batch.extend(in_binary.map(|place| (place, key)));
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_that_is_behind_decodes_only_the_sites_that_recur() {
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(&[0x90; 64], 0).unwrap();
        let (code, mut sites) = (Code { file: &file, mapped: 0..64, is_generated: false }, Sites::new(false));
        sites.begin_batch(Nanos::MAX);
        assert!(sites.find(&code, 1).is_some());
        sites.begin_batch(0);
        let found = [1, 2, 2, 3, 2, 2].map(|position| sites.find(&code, position).is_some());
        assert_eq!(found, [true, false, false, false, false, true]);
    }
}
