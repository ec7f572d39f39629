//! Writes the inputs that the fuzzers start from into corpus/.

use std::path::Path;
use std::{fs, io};

use memlat_fixtures::{Format, bits};
use memlat_fuzz::{STORY, perf_data};

const TEXTS: [(&str, &[&str]); 5] = [
    ("events", &["cycles:u,{r81d0,sched:wake:k}:pp", "cpu/event=0xb7,umask=1k,edge,name='a b'/P"]),
    (
        "expression",
        &["max(a, -2e-3) if #smt_on > 0 else d_ratio(page-faults, cpu@x\\,y\\=1@k)", "a,b=has_event(c) % 2"],
    ),
    ("id_list", &["0-3, 8,10-32767\n"]),
    ("quantity", &["1.5 KiB", "0x1f", "1m 30s", "18446744073709551615.999999999s 1ns"]),
    (
        "term",
        &["level=l1,unknown", "latency>=2k", "time<5s", "cpu!=0-2", "mapping=*a?,/b", "line=0x400000", "page-size=4k"],
    ),
];

fn write(target: &str, seeds: impl Iterator<Item = Vec<u8>>) -> io::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&folder)?;
    seeds.enumerate().try_for_each(|(number, seed)| fs::write(folder.join(format!("seed-{number}")), seed))
}

fn main() -> io::Result<()> {
    for (target, texts) in TEXTS {
        write(target, texts.iter().map(|text| text.as_bytes().to_vec()))?;
    }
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
    memlat_analysis::mlat::convert(&STORY, &mut converted)?;
    write("perf_data", formats.into_iter().map(|format| perf_data(format, 32)).chain([converted]))
}
