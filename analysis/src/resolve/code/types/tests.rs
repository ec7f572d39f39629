//! Compiles programs whose true fields are known, and types every instruction of theirs. Nothing is run or sampled.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use iced_x86::Register;
use itertools::Itertools;
use object::{Object, ObjectSymbol};
use wildmatch::WildMatch;

use super::{DebugFiles, SampledAddresses, infer};
use crate::resolve::code::text::Text;

/// Each function that has an `accesses` line above it, with that line's entries.
fn expectations(source: &str) -> Vec<(&str, Vec<&str>)> {
    let mut lines = source.lines();
    let next = || {
        let (_, entries) = lines.find_map(|line| line.split_once(" accesses: "))?;
        let head = lines.find(|line| !line.starts_with('#'))?;
        let mut before_parentheses = head.split('(').filter_map(|part| part.rsplit([' ', '*']).next());
        Some((before_parentheses.find(|&word| word != "real")?, entries.split(' ').collect()))
    };
    std::iter::from_fn(next).collect()
}

/// What is wrong with the types in a binary, and what is missing.
fn faults(binary: &Path, source: &str) -> Vec<String> {
    let (bytes, file) = (fs::read(binary).unwrap(), File::open(binary).unwrap());
    let (object, text) = (object::File::parse(&*bytes).unwrap(), Text::new(file.try_clone().unwrap()).unwrap());
    let mut faults = Vec::new();
    for (name, entries) in expectations(source) {
        let is_it = |symbol: &str| symbol == name || symbol.ends_with(&format!("_MOD_{name}"));
        let start = object.symbols().find(|symbol| symbol.name().is_ok_and(is_it)).expect(name).address();
        let function = text.function_at(start).unwrap();
        let has_frame_pointer = function.steps.iter().take(3).any(|step| step.disassembly() == "mov %rsp,%rbp");
        let is_in_frame = |base| base == Register::RSP || base == Register::RBP && has_frame_pointer;
        let steps =
            function.steps.iter().filter(|step| step.operand().is_some_and(|operand| !is_in_frame(operand.base)));
        let steps: BTreeMap<u64, _> =
            steps.map(|step| (text.offset_of(step.instruction.ip()).unwrap(), step)).collect();
        let instructions = steps.keys().map(|&offset| (offset, SampledAddresses::default())).collect();
        let types = infer(&DebugFiles { text: &text, debug: &file, supplement: None }, &instructions).unwrap();
        let mut unseen: BTreeSet<_> = entries.iter().filter(|entry| !entry.ends_with('?')).collect();
        for access in &types.accesses {
            let layout = &types.layouts[access.layout];
            let field = access.field.map(|field| &layout.fields[field].path);
            let found = std::iter::once(&layout.name).chain(field).join(".").replace(' ', "");
            // In C, `*` is a pointer's own.
            let matches =
                |entry: &str| entry == found || !source.contains("<stdlib.h>") && WildMatch::new(entry).matches(&found);
            unseen.retain(|entry| !matches(entry));
            if !entries.iter().any(|entry| matches(entry.trim_end_matches('?'))) {
                faults.push(format!("{name}: `{}` is not {found}", steps[&access.instruction].disassembly()));
            }
        }
        faults.extend(unseen.iter().map(|entry| format!("{name}: nothing is {entry}")));
    }
    faults
}

fn check(program: &str, builds: &[&str]) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(program);
    let (source, folder) = (fs::read_to_string(&path).unwrap(), tempfile::tempdir().unwrap());
    let mut all_faults = Vec::new();
    for build in builds {
        let (compiler, flags) = build.split_once(' ').unwrap();
        let mut command = Command::new(compiler);
        command.current_dir(&folder).arg("-g").args(flags.split(' ')).arg(&path).args(["-o", "program"]);
        assert!(command.status().expect(compiler).success(), "{build}");
        let source = source.replace("(gcc)", if compiler == "gcc" { "" } else { "?" });
        let faults = faults(&folder.path().join("program"), &source);
        all_faults.extend(faults.into_iter().map(|fault| format!("{build}: {fault}")));
    }
    assert!(all_faults.is_empty(), "\n{}", all_faults.join("\n"));
}

#[test]
fn c() {
    let builds = [
        "gcc -O2",
        "gcc -O0",
        "gcc -O3 -mavx2 -gdwarf-4 -fno-pie -no-pie",
        "gcc -O2 -gz",
        "clang -O2",
        "clang -O3 -mavx2",
    ];
    check("shapes.c", &builds);
}

#[test]
fn cpp() {
    check("containers.cpp", &["g++ -O2", "clang++ -O2"]);
}

#[test]
fn rust() {
    check("maps.rs", &["rustc -O --edition=2024"]);
}

#[test]
fn fortran() {
    check("particles.f90", &["gfortran -O2"]);
}
