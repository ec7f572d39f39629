//! Reads as much of `/proc/PID/numa_maps` as can be had without stalling the process. Nothing else tells its memory policies.
//!
//! To write a mapping's line the kernel walks all its pages, and holds the process's mapping lock meanwhile: about 12 ms for
//! each GiB of base pages. Lines cannot be skipped, so the reading has to stop before the first heavy mapping. The kernel
//! writes a line as soon as the one before has been read to its end. Reads are therefore shorter than any line, and the line
//! just before a heavy mapping is left unread.

use std::collections::BTreeMap;
use std::io::Read;

use memlat_analysis::model::ids::NodeId;
use memlat_analysis::model::policy::MemoryPolicy;

/// The shortest line is `00400000 local` and its end.
const READ_BYTES: usize = 14;

pub struct NumaMapsLine {
    pub policy: MemoryPolicy,
    pub resident_bytes: BTreeMap<NodeId, u64>,
    /// It is in hugetlbfs.
    pub is_huge: bool,
}

/// The lines by their mappings' starts. `starts` are those of the process's first mappings, as far as they are light, and
/// `is_all` says that no other follows them.
pub fn read(
    mut file: impl Read,
    starts: &[u64],
    is_all: bool,
    mut has_time: impl FnMut() -> bool,
) -> BTreeMap<u64, NumaMapsLine> {
    let mut lines = BTreeMap::new();
    let (mut text, mut chunk) = (Vec::new(), [0; READ_BYTES]);
    // The light mappings whose lines have not been read.
    let mut ahead = starts;
    while is_all || ahead.len() >= 2 {
        let Ok(length @ 1..) = file.read(&mut chunk) else { break };
        text.extend(&chunk[..length]);
        let Some(end) = text.iter().position(|&byte| byte == b'\n') else { continue };
        let Some((start, line)) = parse(&String::from_utf8_lossy(&text[..end])) else { break };
        text.drain(..=end);
        ahead = &ahead[ahead.partition_point(|&other| other <= start)..];
        // Some kernels repeat a mapping that keeps growing, without end.
        if lines.insert(start, line).is_some() || !has_time() {
            break;
        }
    }
    lines
}

fn parse(line: &str) -> Option<(u64, NumaMapsLine)> {
    let (start, rest) = line.split_once(' ')?;
    let words = || rest.split(' ');
    let page_kib = words().find_map(|word| word.strip_prefix("kernelpagesize_kB=")?.parse::<u64>().ok()).unwrap_or(0);
    let pages = words().filter_map(|word| word.strip_prefix('N')?.split_once('='));
    let resident = pages
        .filter_map(|(node, pages)| Some((NodeId(node.parse().ok()?), pages.parse::<u64>().ok()? * page_kib * 1024)));
    // Two policies have a space in their names: `prefer (many):0-1` and `weighted interleave:0-1`.
    let policy_words = if rest.starts_with("prefer (") || rest.starts_with("weighted ") { 2 } else { 1 };
    let policy = words().take(policy_words).collect::<Vec<_>>().join(" ").parse().ok()?;
    let line = NumaMapsLine { policy, resident_bytes: resident.collect(), is_huge: words().any(|word| word == "huge") };
    Some((u64::from_str_radix(start, 16).ok()?, line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn residency_counts_in_the_mappings_own_page_size() {
        let line = "7f00 weighted interleave:0,8 file=/N9\\0751 huge dirty=3 N0=1 N8=2 kernelpagesize_kB=2048";
        let (_, found) = parse(line).unwrap();
        assert_eq!(found.policy.to_string(), "weighted interleave:0,8");
        assert_eq!(found.resident_bytes, BTreeMap::from([(NodeId(0), 2 << 20), (NodeId(8), 4 << 20)]));
    }

    #[test]
    fn the_line_before_a_heavy_mapping_is_never_finished() {
        let starts = [0x40_0000, 0x50_0000, 0x60_0000, 0x70_0000];
        for padding in 0..READ_BYTES {
            let text: String =
                starts.iter().map(|start| format!("{start:08x} local{}\n", " ".repeat(padding))).collect();
            for light in 1..=starts.len() {
                let mut unread = text.as_bytes();
                let lines = read(&mut unread, &starts[..light], false, || true);
                let finished = (text.len() - unread.len()) / (text.len() / starts.len());
                assert!(finished < light && lines.len() == light - 1, "{padding} {light}");
            }
        }
    }

    #[test]
    fn a_mapping_that_is_repeated_ends_the_reading() {
        let text = "00400000 default\n".repeat(1000);
        let mut unread = text.as_bytes();
        assert_eq!(read(&mut unread, &[0x40_0000], true, || true).len(), 1);
        assert!(text.len() - unread.len() < 100);
    }
}
