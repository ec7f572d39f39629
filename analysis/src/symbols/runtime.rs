//! Tells the program's own code from allocators and standard libraries, which are never the place to change.

use crate::recording::{FileId, Frame};

const LIBRARIES: &[&str] = &[
    "libc",
    "ld",
    "libm",
    "libpthread",
    "libstdc++",
    "libc++",
    "libc++abi",
    "libgcc_s",
    "libgfortran",
    "libstd",
    "libjemalloc",
    "libtcmalloc",
    "libtcmalloc_minimal",
    "libmimalloc",
    "libtbbmalloc",
    "libnuma",
    "memlat_heap",
];
const SOURCES: &[&str] = &["/usr/include/", "/rustc/", "/rust/deps/"];
const SOURCE_FOLDERS: &[&str] = &["/include/c++/", "/lib/gcc/", "/lib/clang/", "/rustlib/"];
const NAMESPACES: &[&str] = &["std::", "core::", "alloc::", "hashbrown::", "__gnu_cxx::", "__rustc::"];
const PREFIXES: &[&str] = &[
    "operator new",
    "__rust_",
    "__rdl_",
    "__libc_",
    "__mem",
    "__str",
    "_int_",
    "sysmalloc",
    "je_",
    "_rjem_",
    "tc_",
    "mi_",
    "runtime.",
];
const FUNCTIONS: &[&str] = &[
    "memset",
    "memcpy",
    "memmove",
    "bzero",
    "malloc",
    "calloc",
    "realloc",
    "posix_memalign",
    "aligned_alloc",
    "memalign",
    "xmalloc",
    "xcalloc",
    "xrealloc",
    "zmalloc",
    "zcalloc",
    "zrealloc",
];

/// Whether a file is the C library, a language's standard library or an allocator.
pub fn is_runtime_library(file: &FileId) -> bool {
    let name = file.base_name().trim_start_matches("memfd:");
    name.contains(".so") && name.split(['.', '-']).next().is_some_and(|stem| LIBRARIES.contains(&stem))
}

pub(super) fn is_runtime_frame(frame: &Frame) -> bool {
    let is_runtime_source = |file: &str| {
        SOURCES.iter().any(|start| file.starts_with(start)) || SOURCE_FOLDERS.iter().any(|folder| file.contains(folder))
    };
    frame.file.as_deref().is_some_and(is_runtime_source) || frame.function.as_deref().is_some_and(is_runtime_function)
}

fn is_runtime_function(name: &str) -> bool {
    // In Rust's `<Type as Trait>::method` the type says whose it is, unless it is a primitive or a parameter.
    let owner = match name.strip_prefix('<').map(|inner| inner.split_once(" as ").unwrap_or((inner, ""))) {
        Some((of_type, of_trait)) => {
            if of_type.contains("::") {
                of_type
            } else {
                of_trait
            }
        }
        None => name,
    };
    FUNCTIONS.contains(&name) || NAMESPACES.iter().chain(PREFIXES).any(|start| owner.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trait_of_the_standard_library_does_not_make_a_method_its_own() {
        assert!(is_runtime_function("<alloc::vec::Vec<T> as core::clone::Clone>::clone"));
        assert!(is_runtime_function("<u8 as alloc::vec::spec_from_elem::SpecFromElem>::from_elem"));
        assert!(!is_runtime_function("<solver::Grid as core::clone::Clone>::clone"));
        assert!(!is_runtime_function("malloc_table"));
    }

    #[test]
    fn libraries_are_known_by_their_whole_stem() {
        let is_runtime = |path| is_runtime_library(&FileId::named(path));
        assert!(
            is_runtime("/usr/lib/libc.so.6")
                && is_runtime("/lib/ld-musl-x86_64.so.1")
                && is_runtime("/lib/libc-2.17.so")
        );
        assert!(!is_runtime("/usr/lib/libcrypto.so.3") && !is_runtime("/usr/bin/ld.gold"));
    }
}
