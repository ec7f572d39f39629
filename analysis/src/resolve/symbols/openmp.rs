//! Compilers move the body of an OpenMP region into a function of its own. It is named after the function that it came from.

const REGION: &str = " [OpenMP region";

/// The symbol of the function that a region came from, if `symbol` is a region's. Before version 17 clang leaves it empty.
pub(super) fn parent_of(symbol: &str) -> Option<&str> {
    ["._omp_fn.", ".omp_outlined"].iter().find_map(|mark| Some(symbol.split_once(mark)?.0))
}

/// `sweep [OpenMP region at line 16]`. It has no comma, so that `--where` takes it.
pub(super) fn region_name(parent: &str, line: Option<u32>) -> String {
    match line {
        Some(line) => format!("{parent}{REGION} at line {line}]"),
        None => format!("{parent}{REGION}]"),
    }
}

/// A function's name without what an edit of its file can change, which is the line of an OpenMP region.
pub fn stable_function_name(name: &str) -> String {
    name.split_once(REGION).map_or_else(|| name.to_owned(), |(parent, _)| region_name(parent, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_regions_are_known() {
        let symbols = ["main._omp_fn.6", "_Z1fv.omp_outlined_debug__", ".omp_outlined..3", "omp_get_wtime"];
        assert_eq!(symbols.map(parent_of), [Some("main"), Some("_Z1fv"), Some(""), None]);
        assert_eq!(stable_function_name(&region_name("sweep", Some(16))), "sweep [OpenMP region]");
    }
}
