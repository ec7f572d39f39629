//! How sentences name code and data, and how to get the names that are missing.

use memlat_analysis::analyses::findings::{Code, Data};
use memlat_analysis::analyses::runtime::Platform;
use memlat_analysis::analyses::summary::{About, NamingGap, Unnamed};
use memlat_analysis::model::quantity::size;

use super::about::was_given;

/// A name of up to this many characters is left as it is.
const SHORT_ENOUGH: usize = 40;
const DUMP_PERF_MAP: &str = "-XX:+DumpPerfMapAtExit";

/// A long C++ or Rust name without its template arguments and parameters: `std::map<…>::find`. Words around the name stay.
pub fn short(name: &str) -> String {
    if name.chars().count() <= SHORT_ENOUGH {
        return name.to_owned();
    }
    // Python's extension modules all end with their interpreter and platform.
    let name = match name.split_once(".cpython-").and_then(|(stem, rest)| Some((stem, rest.split_once(".so")?.1))) {
        Some((stem, rest)) => format!("{stem}.so{rest}"),
        None => name.to_owned(),
    };
    let name = name.replace("(anonymous namespace)::", "").replace("std::__cxx11::", "std::");
    let (mut kept, mut rest) = (String::new(), name.as_str());
    while let Some(first) = rest.chars().next() {
        let follows_name = kept.ends_with(|last: char| last.is_alphanumeric() || "_>)]".contains(last));
        let follows_operator = kept.trim_end_matches('<').ends_with("operator");
        // The brackets of `operator()` and `operator<<` are part of the name.
        let is_operator = follows_operator && (first == '<' || kept.ends_with("operator"));
        let group = if (follows_name || follows_operator) && !is_operator { bracketed(rest) } else { None };
        match group {
            Some(_) if first == '<' => kept.push_str("<…>"),
            Some(_) => {}
            None => kept.push(first),
        }
        rest = &rest[group.unwrap_or(first.len_utf8())..];
        if group.is_some() && first == '(' {
            rest = rest.strip_prefix(" const").unwrap_or(rest);
        }
    }
    kept
}

/// The length of the `<…>` or `(…)` that the text starts with.
fn bracketed(text: &str) -> Option<usize> {
    let (open, close) = [('<', '>'), ('(', ')')].into_iter().find(|&(open, _)| text.starts_with(open))?;
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        depth += i32::from(character == open) - i32::from(character == close && !text[..at].ends_with('-'));
        if depth == 0 {
            return Some(at + 1);
        }
    }
    None
}

/// `grid.c:12`, from a path and its line.
pub fn short_line(source_line: &str) -> &str {
    source_line.rsplit('/').next().unwrap_or_default()
}

/// `` `step` (grid.c:12) ``, or the binary where the function has no name.
pub fn code(code: &Code) -> String {
    let line = code.source_line.as_ref().map(|line| format!(" ({})", short_line(line))).unwrap_or_default();
    match (&code.function, &code.module) {
        (Some(function), _) => format!("`{}`{line}", short(function)),
        (None, Some(module)) => format!("unnamed code of `{}`{line}", short(module)),
        (None, None) => format!("unnamed code{line}"),
    }
}

/// ` in ` and the code, if it is known.
pub(super) fn in_code(place: Option<&Code>) -> String {
    place.map(|place| format!(" in {}", code(place))).unwrap_or_default()
}

/// `` `grid` (128 MiB) ``.
pub fn data(data: Option<&Data>) -> String {
    match data {
        Some(Data { name, bytes: Some(bytes), .. }) => format!("`{}` ({})", short(name), size(*bytes)),
        Some(Data { name, .. }) => format!("`{}`", short(name)),
        None => "unnamed data".to_owned(),
    }
}

/// How to get names for a module. It asks only for what can work on this recording.
pub fn hint(Unnamed { module, gap }: &Unnamed, about: &About) -> String {
    let remedy = match gap {
        NamingGap::PerfMap(Platform::Jvm) if was_given(about, DUMP_PERF_MAP) => {
            "let the JVM exit normally before the recording ends, since it writes its map only then".to_owned()
        }
        NamingGap::PerfMap(Platform::Jvm) => format!(
            "run jcmd PID Compiler.perfmap while that JVM is still running, which needs no restart, and add \
             --symbols /tmp/perf-PID.map; or start it with -XX:+UnlockDiagnosticVMOptions {DUMP_PERF_MAP}"
        ),
        NamingGap::PerfMap(_) if about.from_perf => {
            "add --symbols with the perf-PID.map that its runtime wrote".to_owned()
        }
        NamingGap::PerfMap(_) => {
            "its runtime must write /tmp/perf-PID.map, as Node.js does with --perf-basic-prof".to_owned()
        }
        NamingGap::KernelSymbols if about.from_perf => {
            "make the report under the recorded kernel, as a user who may read the addresses in /proc/kallsyms"
                .to_owned()
        }
        NamingGap::KernelSymbols => "record as a user who may read the addresses in /proc/kallsyms".to_owned(),
        NamingGap::BuildId if about.from_perf => {
            "record again with perf record --buildid-mmap: this file has no build id to find the binary by".to_owned()
        }
        NamingGap::BuildId => {
            "record a build that is not stripped: this one has no build id to find symbols by".to_owned()
        }
        NamingGap::Symbols(build_id) => format!(
            "memlat needs its symbols (build id {}), which are neither installed nor in a folder of --symbols",
            build_id.get(..12).unwrap_or(build_id)
        ),
    };
    format!("To name the code of `{module}`, {remedy}.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_lose_their_arguments_and_keep_the_rest() {
        let cases = [
            ("push(int)", "push(int)"),
            ("_multiarray_umath.cpython-311-x86_64-linux-gnu.so+0x1a", "_multiarray_umath.so+0x1a"),
            ("std::_Rb_tree<int, std::pair<int const, long> >::find(int const&) const", "std::_Rb_tree<…>::find"),
            ("(anonymous namespace)::Solver<double>::operator()(Grid&)", "Solver<…>::operator()"),
            ("geometry::Point::operator<<(std::basic_ostream<char>&)", "geometry::Point::operator<<"),
            (
                "[heap] first touched by Graph<int, int>::Build(bool) (graph.h:12)",
                "[heap] first touched by Graph<…>::Build (graph.h:12)",
            ),
            (
                "<alloc::vec::Vec<T, fn() -> u8> as core::ops::Drop>::drop",
                "<alloc::vec::Vec<…> as core::ops::Drop>::drop",
            ),
            ("a_long_name_with_a_bracket_that_never_closes<語", "a_long_name_with_a_bracket_that_never_closes<語"),
        ];
        for (name, expected) in cases {
            assert_eq!(short(name), expected);
        }
    }
}
