//! Tells the program's own code from allocators and standard libraries, which are never the place to change.

use super::fortran;
use super::frame::Frame;
use crate::model::sideband::FileId;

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
const NAMESPACES: &[&str] =
    &["std::", "core::", "alloc::", "hashbrown::", "__gnu_cxx::", "__rustc::", "tcmalloc::", "operator new"];
/// The starts of the names that the C library, allocators and runtimes have when they are linked into the program.
const PREFIXES: &str = "__rust_ __rdl_ __libc_ __GI_ __mem __wmem __str __stp __read __pread __recv __getdelim __fread \
    __uflow __underflow __posix_memalign __calloc __cxa_ _IO_ _dl_ _int_ _mid_memalign sysmalloc tcache_ je_ _rjem_ mi_ \
    _mi_ tc_malloc tc_calloc tc_realloc tc_new _gfortran_ runtime.";
/// The C library's functions that allocate or fill memory, and the usual names of wrappers around them.
const FUNCTIONS: &str = "memset memcpy memmove mempcpy wmemset bzero explicit_bzero strcpy strncpy strdup read pread \
    pread64 readv preadv preadv64 recv recvfrom recvmsg getrandom fread fread_unlocked fgets getline getdelim malloc \
    calloc realloc reallocarray posix_memalign aligned_alloc memalign valloc xmalloc xcalloc xrealloc zmalloc zcalloc \
    zrealloc zmalloc_usable zcalloc_usable zrealloc_usable ztrymalloc_usable ztrycalloc_usable ztryrealloc_usable \
    _start";
const JVM_FUNCTIONS: &[&str] = &["os::malloc", "os::realloc"];

/// Whether a file is the C library, a language's standard library or an allocator.
pub fn is_runtime_library(file: &FileId) -> bool {
    let name = file.base_name().trim_start_matches("memfd:");
    name.contains(".so") && name.split(['.', '-']).next().is_some_and(|stem| LIBRARIES.contains(&stem))
}

pub(super) fn is_runtime_frame(frame: &Frame) -> bool {
    // A Fortran module may be called `core` or `alloc`.
    if frame.file.as_deref().is_some_and(fortran::is_source) {
        return false;
    }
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
    let is_of_c_library = || {
        FUNCTIONS.split(' ').any(|function| function == name)
            || PREFIXES.split(' ').any(|start| name.starts_with(start))
    };
    NAMESPACES.iter().any(|start| owner.starts_with(start))
        || JVM_FUNCTIONS.contains(&name)
        || !name.contains("::") && is_of_c_library()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trait_of_the_standard_library_does_not_make_a_method_its_own() {
        assert!(is_runtime_function("<alloc::vec::Vec<T> as core::clone::Clone>::clone"));
        assert!(is_runtime_function("<u8 as alloc::vec::spec_from_elem::SpecFromElem>::from_elem"));
        assert!(!is_runtime_function("<solver::Grid as core::clone::Clone>::clone"));
        assert!(!is_runtime_function("malloc_table") && !is_runtime_function("mi_grid::fill"));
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
