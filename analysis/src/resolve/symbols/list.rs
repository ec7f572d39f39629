//! Symbols that come as text: the kernel's, and those of a just-in-time compiler.

use std::ops::Range;

use rangemap::RangeMap;

/// A kernel function that no other follows is taken to be at most this long.
const LONGEST_KERNEL_FUNCTION: u64 = 64 << 10;

/// Functions by address.
pub struct SymbolList {
    text: String,
    /// Each function's addresses, and its name's place in `text`. Ascending and disjoint.
    functions: Vec<(Range<u64>, Range<usize>)>,
}

/// Each line with its offset in `text`.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |at, line| Some((std::mem::replace(at, *at + line.len()), line.trim_end())))
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

impl SymbolList {
    /// From lines of `START SIZE NAME`, as in `/tmp/perf-PID.map`.
    pub fn from_jit_map(text: String) -> Self {
        // The file has no times, so an address that held two functions gets no name.
        let mut names: RangeMap<u64, Option<(usize, usize)>> = RangeMap::new();
        for (at, line) in lines(&text) {
            let Some((start, (size, name))) =
                line.split_once(' ').and_then(|(start, rest)| hex(start).zip(rest.split_once(' ')))
            else {
                continue;
            };
            let Some(range) = hex(size).map(|size| start..start.saturating_add(size)).filter(|range| !range.is_empty())
            else {
                continue;
            };
            let disputed =
                names.overlapping(&range).filter(|(_, known)| known.is_none_or(|(from, to)| &text[from..to] != name));
            let disputed: Vec<_> =
                disputed.map(|(other, _)| other.start.max(range.start)..other.end.min(range.end)).collect();
            names.insert(range, Some((at + line.len() - name.len(), at + line.len())));
            names.extend(disputed.into_iter().map(|range| (range, None)));
        }
        let functions =
            names.into_iter().filter_map(|(range, name)| name.map(|(from, to)| (range, from..to))).collect();
        Self { text, functions }
    }

    /// From `/proc/kallsyms`. `recorded_text` is where the kernel's code started in the boot that was sampled, if that
    /// may be another one. Modules move with each boot, so they are then left out.
    pub fn from_kallsyms(text: String, recorded_text: Option<u64>) -> Self {
        let parse = |(at, line): (usize, &str)| {
            let (address, rest) = line.split_once(' ')?;
            let name = rest.strip_prefix(['t', 'T', 'w', 'W'])?.trim_start();
            let start = at + line.len() - name.len();
            let (name, module) = name.split_once('\t').unwrap_or((name, ""));
            // What follows a dot is the compiler's mark on a clone.
            let name = name.split('.').next()?;
            // The kernel shows zeros to those who may not see its addresses.
            Some((hex(address).filter(|&address| address != 0)?, start..start + name.len(), module.is_empty()))
        };
        let mut symbols: Vec<_> = lines(&text).filter_map(parse).collect();
        let own_text = symbols.iter().find(|(_, name, _)| &text[name.clone()] == "_text").map(|(address, ..)| *address);
        let slide = recorded_text.map_or(Some(0), |recorded| Some(recorded.wrapping_sub(own_text?)));
        symbols.retain(|&(_, _, is_core)| slide == Some(0) || is_core && slide.is_some());
        symbols.sort_by_key(|&(address, ..)| address);
        let ends = symbols.iter().skip(1).map(|&(address, ..)| address).chain([u64::MAX]);
        let functions = symbols.iter().zip(ends).map(|((start, name, _), end)| {
            let length = (end - start).min(LONGEST_KERNEL_FUNCTION);
            let start = start.wrapping_add(slide.unwrap_or(0));
            (start..start.saturating_add(length), name.clone())
        });
        Self { functions: functions.collect(), text }
    }

    pub(super) fn function_at(&self, address: u64) -> Option<&str> {
        let (range, name) =
            self.functions[..self.functions.partition_point(|(range, _)| range.start <= address)].last()?;
        range.contains(&address).then(|| &self.text[name.clone()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reused_generated_code_has_no_name() {
        let list = SymbolList::from_jit_map(
            "0x1000 0x100 int A.f(int, int)\r\n1080 100 B.g\nnoise\n2000 10 C\n2000 10 C".into(),
        );
        let names = [0x1000, 0x1090, 0x1110, 0x1180, 0x2001].map(|address| list.function_at(address));
        assert_eq!(names, [Some("int A.f(int, int)"), None, Some("B.g"), None, Some("C")]);
    }

    #[test]
    fn kernel_symbols_follow_the_slide_of_another_boot() {
        let text = "1000 T _text\n1100 t clear_page\n1200 D jiffies\n1300 T last\n900000 t probe\t[nvme]\n";
        let same_boot = SymbolList::from_kallsyms(text.into(), None);
        assert_eq!([0x1180, 0x900010].map(|at| same_boot.function_at(at)), [Some("clear_page"), Some("probe")]);
        let other_boot = SymbolList::from_kallsyms(text.into(), Some(0x5000));
        assert_eq!([0x5180, 0x904010].map(|at| other_boot.function_at(at)), [Some("clear_page"), None]);
    }
}
