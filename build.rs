//! Compiles the library that `record --heap` preloads. It is no crate of its own, because `cargo package` leaves those out.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/record/heap/shim");
    println!("cargo::rerun-if-changed=src/record/heap/channel.rs");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let (library, target) = (PathBuf::from(variable("OUT_DIR")).join("memlat_heap.so"), variable("TARGET"));
    if target != "x86_64-unknown-linux-gnu" {
        return std::fs::write(library, []).expect("the build folder is writable");
    }
    // Under `cargo clippy` the wrapper lints the library too.
    let mut words = env::var("RUSTC_WORKSPACE_WRAPPER")
        .into_iter()
        .filter(|wrapper| !wrapper.is_empty())
        .chain([variable("RUSTC")]);
    let status = Command::new(words.next().expect("there is a compiler"))
        .args(words)
        .args(["src/record/heap/shim/mod.rs", "--crate-name=memlat_heap", "--crate-type=cdylib", "--edition=2024"])
        .args(["-Copt-level=3", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "--target", &target])
        // The recorder unwinds through it.
        .arg("-Cforce-unwind-tables")
        // Linked with this machine's C library it would need that library's symbol versions. libdl brings in the program's
        // own, and has dlsym before glibc 2.34.
        .arg("-Clink-arg=-nostartfiles")
        .arg("-Clink-arg=-Wl,-Bsymbolic,-z,now,--no-as-needed,-l:libdl.so.2")
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .arg("-o")
        .arg(library)
        .status();
    assert!(status.expect("the compiler runs").success(), "the heap library does not compile");
}
