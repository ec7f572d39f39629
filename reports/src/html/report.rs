//! What the parts of a page are made from.

use std::path::PathBuf;

use memlat_analysis::analyses::sharing::Sharing;
use memlat_analysis::analyses::summary::Summary;
use memlat_analysis::query::{Scan, Steps};

use crate::escape::printable;
use crate::text::shortened;

/// The nodes that are drawn; `report --by cpu-node,mem-node` has all.
pub const MAX_NODES: usize = 33;
/// In characters. A C++ name can have tens of thousands.
pub const LONGEST_TEXT: usize = 600;

pub struct Report<'a> {
    pub scan: &'a Scan<'a>,
    pub summary: Summary,
    pub sharing: Sharing,
    pub steps: Steps,
    /// Where to look for source text, if the page is to hold any.
    pub source_folders: Option<&'a [PathBuf]>,
}

/// Text from a recording, with nothing hidden in it and no longer than a page can afford.
pub fn plain(text: &str) -> String {
    shortened(&printable(text), LONGEST_TEXT)
}
