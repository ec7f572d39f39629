//! The inputs that the fuzzers start from.

use std::fs;
use std::path::Path;

use memlat_fixtures::{Format, bits};

use crate::story::{STORY, perf_data};

/// Adds inputs to a target's corpus, which libFuzzer reads after the target's `init`.
pub fn seed(target: &str, inputs: &[impl AsRef<[u8]>]) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&folder).unwrap();
    for (number, input) in inputs.iter().enumerate() {
        fs::write(folder.join(format!("seed-{number}")), input).unwrap();
    }
}

/// A small recording of each container and source.
pub fn recordings() -> Vec<Vec<u8>> {
    let usual = Format::default;
    let formats = [
        usual(),
        Format { is_pipe: true, ..usual() },
        Format { is_compressed: true, ..usual() },
        Format { is_pipe: true, is_compressed: true, ..usual() },
        Format { sample_type: (bits::WEIGHT_STRUCT - 1) & !(1 << 20), ..usual() },
        Format { event: ("ibs_op//", 11, 0, 0), ..usual() },
        Format { event: ("minor-faults", 1, 5, 0), ..usual() },
    ];
    let mut converted = Vec::new();
    memlat_analysis::analyses::convert::convert(&memlat_analysis::query::Scan::of(&STORY), &mut converted).unwrap();
    formats.into_iter().map(|format| perf_data(format, 32)).chain([converted]).collect()
}
