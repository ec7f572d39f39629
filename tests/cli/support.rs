//! What the tests of the binary share.

use std::ffi::OsStr;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use memlat_fixtures::platform::Platform;
use memlat_fixtures::{Format, Machine, PerfData, guest};
use serde_json::Value;
use tempfile::TempDir;

pub const MEMLAT: &str = env!("CARGO_BIN_EXE_memlat");

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A file of the shared material beside the checkout. A test that uses it must be ignored by default.
pub fn shared(path: &str) -> String {
    project("../shared").join(path).to_str().unwrap().to_owned()
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[track_caller]
pub fn succeeded(output: Output) -> Output {
    assert!(output.status.success(), "{}\n{}{}", output.status, stdout(&output), stderr(&output));
    output
}

/// Says that the calling test is skipped, because this user may not do what it needs. In CI that is a failure.
#[track_caller]
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI must be able to run this test, but {reason}");
    eprintln!("skipped: {reason}");
}

/// Whether this user may sample at all. If not, the calling test is [skipped](skip).
#[track_caller]
pub fn may_sample() -> bool {
    let output = Sandbox::new().run(&["record", "--source", "faults", "--", "true"]);
    let is_forbidden =
        ["perf_event_paranoid", "seccomp", "no perf_event_open"].iter().any(|cause| stderr(&output).contains(cause));
    if is_forbidden {
        skip(&stderr(&output));
    }
    !is_forbidden
}

/// The sum of a column over the rows that `keep` accepts.
pub fn sum(rows: &[Value], column: &str, keep: impl Fn(&Value) -> bool) -> f64 {
    rows.iter().filter(|row| keep(row)).map(|row| row[column].as_f64().unwrap()).sum()
}

/// An empty folder in which commands run.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path());
        command
    }

    /// Runs memlat.
    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(MEMLAT).args(arguments).output().unwrap()
    }

    /// Runs memlat, which must succeed, and returns its standard output.
    #[track_caller]
    pub fn text(&self, arguments: &[&str]) -> String {
        stdout(&succeeded(self.run(arguments)))
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[arguments, &["--format", "json"]].concat())).unwrap()
    }

    #[track_caller]
    pub fn rows(&self, arguments: &[&str]) -> Vec<Value> {
        self.json(arguments)["rows"].as_array().unwrap().clone()
    }

    /// Runs memlat, which must fail with this status and say `cause`.
    #[track_caller]
    pub fn refuses(&self, arguments: &[&str], status: i32, cause: &str) {
        let output = self.run(arguments);
        assert!(stderr(&output).contains(cause), "{arguments:?} said: {}", stderr(&output));
        assert_eq!(output.status.code(), Some(status), "{arguments:?} said: {}", stderr(&output));
    }

    /// Builds a C or C++ program of fixtures/programs, and returns the path of the binary.
    #[track_caller]
    pub fn compile(&self, source: &str, flags: &[&str]) -> String {
        let (name, language) = source.split_once('.').unwrap();
        let mut compiler = self.command(if language == "c" { "cc" } else { "c++" });
        succeeded(
            compiler
                .arg(project("fixtures/programs").join(source))
                .args(["-pthread", "-o", name])
                .args(flags)
                .output()
                .unwrap(),
        );
        self.path(name).to_str().unwrap().to_owned()
    }

    /// Writes the description of a model machine into the folder `model`, for `--sysroot`.
    #[track_caller]
    pub fn model_machine(&self, model: &str) {
        Platform::named(model).write_sysroot(&self.path("model")).unwrap();
    }

    /// Starts a generated perf.data file here.
    pub fn perf_data(&self, name: &str, machine: Machine, format: Format) -> PerfData<BufWriter<File>> {
        PerfData::new(self.create(name), machine, format)
    }

    pub fn create(&self, name: &str) -> BufWriter<File> {
        BufWriter::new(File::create(self.path(name)).unwrap())
    }

    /// Runs a script in the three-node guest, with memlat and these programs. What it leaves in /out lands here.
    #[track_caller]
    pub fn in_guest(&self, programs: &[&str], script: &str) -> String {
        let programs = [&[MEMLAT], programs].concat();
        let finished = guest::run(&format!("set -e\n{script}"), &programs, self.0.path());
        let finished = finished.unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(finished.status, 0, "{}", finished.output);
        finished.output
    }
}
