//! The generated recordings.

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Context, Result};
use memlat_fixtures::{Binary, Server};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ReadCache};

use crate::timing::Bench;

pub const MILLION: u64 = 1_000_000;

/// Describes a real binary, so that both tools have names to resolve.
pub fn binary(path: &Path) -> Result<Binary> {
    let file = ReadCache::new(File::open(path)?);
    let elf = ElfFile64::<Endianness, _>::parse(&file)?;
    let (start, length) =
        elf.section_by_name(".text").and_then(|text| text.file_range()).context("the binary has no code")?;
    let build_id = elf.build_id()?.context("the binary has no build id")?.to_vec();
    Ok(Binary { path: path.display().to_string(), build_id, code: start..start + length })
}

impl Bench {
    /// 32 CPUs on two nodes, 4,000 code addresses, a 4 GiB heap, 80 bytes a sample.
    pub fn usual(&self, samples: u64) -> Result<Server> {
        Ok(Server { samples, binary: binary(&std::env::current_exe()?)?, ..Server::default() })
    }

    /// Makes NAME.data and NAME.mlat, unless the same ones are there.
    pub fn generate(&self, name: &str, server: &Server) -> Result<()> {
        let [data, converted, recipe] = ["data", "mlat", "recipe"].map(|extension| format!("{name}.{extension}"));
        if fs::read_to_string(self.folder.join(&recipe)).ok() != Some(format!("{server:?}")) {
            // Writing back in the background would disturb the timings.
            server.write(BufWriter::new(File::create(self.folder.join(&data))?)).into_inner()?.sync_all()?;
            fs::write(self.folder.join(recipe), format!("{server:?}"))?;
        }
        self.once(&self.memlat, &["export", &data, "-o", &converted]).map(drop)
    }
}
