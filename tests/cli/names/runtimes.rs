//! The names that users of Fortran, OpenMP and Go expect.

use serde_json::{Value, json};

use super::{only_object, record, shell};
use crate::support::{Sandbox, may_sample, project};

/// The function that faulted most on an object.
#[track_caller]
fn user_of(sandbox: &Sandbox, object: &str) -> Value {
    let rows = sandbox.rows(&["report", "--by", "function", "--where", &format!("object={object}")]);
    rows.first().map_or(Value::Null, |row| row["function"].clone())
}

#[test]
#[ignore = "needs gfortran"]
fn fortran_has_the_names_of_its_source() {
    let source = project("fixtures/programs/regions.f90");
    let cases =
        [("-g", "winds::west", "mesh::relax [OpenMP region at line 11]"), ("", "winds", "mesh::relax [OpenMP region]")];
    for (flag, common, region) in cases {
        let sandbox = Sandbox::new();
        shell(&sandbox, &format!("gfortran -O1 -fno-inline -fopenmp {flag} '{}' -o regions", source.display()));
        record(&sandbox, &["./regions"]);
        assert_eq!([user_of(&sandbox, "mesh::density"), user_of(&sandbox, common)], ["seed", region]);
    }
}

#[test]
fn an_openmp_region_is_named_by_its_function_and_line() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    record(&sandbox, &[&sandbox.compile("regions.c", &["-O2", "-g", "-fopenmp"])]);
    assert_eq!(user_of(&sandbox, "table"), "relax [OpenMP region at line 5]");
}

#[test]
#[ignore = "needs go"]
fn a_stripped_go_program_has_its_functions_lines_and_heap() {
    let sandbox = Sandbox::new();
    let source = project("fixtures/programs/pages.go");
    shell(&sandbox, &format!("GOCACHE=$PWD/cache go build -ldflags='-s -w' -o pages '{}'", source.display()));
    record(&sandbox, &["./pages"]);
    assert_eq!(only_object(&sandbox, "main.fill"), "[Go heap]");
    let lines = sandbox.rows(&["report", "--by", "source-line", "--where", "function=main.fill"]);
    assert_eq!(lines[0]["source_line"], json!(format!("{}:7", source.display())));
}
