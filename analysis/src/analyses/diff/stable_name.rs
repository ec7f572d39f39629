//! What is left of a name when a rebuild or another run has changed all that it can.

pub const FIRST_TOUCH: &str = " first touched by ";
const BY_CODE: [&str; 2] = [FIRST_TOUCH, " allocated by "];
/// A longer number in the name of a file is taken for a process id or the like.
const LONGEST_KEPT_NUMBER: usize = 3;

/// The function, or else `[module]`.
pub fn code(function: Option<&str>, module: Option<&str>) -> Option<String> {
    let unnamed = || Some(format!("[{}]", module?.trim_matches(['[', ']'])));
    function.map(str::to_owned).or_else(unnamed)
}

/// Without folders, line numbers, offsets, thread ids and inodes.
pub fn object(name: &str) -> String {
    match BY_CODE.iter().find_map(|by| Some((name.split_once(by)?, by))) {
        Some(((place, code), by)) => format!("{}{by}{}", mapping(place), caller(code)),
        None => mapping(name),
    }
}

/// `init (grid.c:12)` is `init`, and `solver+0x1a2b` is `solver`.
fn caller(code: &str) -> &str {
    let is_line =
        |rest: &str| rest.trim_end_matches(')').rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok());
    let placed = code.rsplit_once(" (").filter(|(_, rest)| is_line(rest)).or_else(|| code.rsplit_once("+0x"));
    placed.map_or(code, |(function, _)| function)
}

fn mapping(name: &str) -> String {
    if name.starts_with("[stack of thread ") {
        "[thread stack]".to_owned()
    } else if name.starts_with("[shared memory ") {
        "[shared memory]".to_owned()
    } else if name.starts_with('/') {
        let file: Vec<char> =
            name.trim_end_matches(" (deleted)").rsplit('/').next().unwrap_or_default().chars().collect();
        let runs = file.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.flat_map(|run| if run.len() > LONGEST_KEPT_NUMBER { &['#'] } else { run }).collect()
    } else {
        // The number of a function's static variable changes with the code before it.
        name.rsplit_once('.')
            .filter(|(_, number)| number.parse::<u32>().is_ok())
            .map_or(name, |(stem, _)| stem)
            .to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_changes_between_runs_is_dropped() {
        let cases = [
            ("[heap] allocated by init (grid.c:12)", "[heap] allocated by init"),
            ("[anon] first touched by fill (a.c:9)", "[anon] first touched by fill"),
            ("[anon] first touched by solver+0x1a2b", "[anon] first touched by solver"),
            ("[heap] allocated by make(void (*)(a::b))", "[heap] allocated by make(void (*)(a::b))"),
            ("[stack of thread 4711]", "[thread stack]"),
            ("[shared memory 98]", "[shared memory]"),
            ("/dev/shm/pool.2231984 (deleted)", "pool.#"),
            ("/build-2/libc.so.6", "libc.so.6"),
            ("counts.3", "counts"),
            ("table2", "table2"),
        ];
        for (name, stable) in cases {
            assert_eq!(object(name), stable);
        }
        assert_eq!(code(None, Some("libc.so.6")).unwrap(), "[libc.so.6]");
    }
}
