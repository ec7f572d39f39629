//! The generated recordings.

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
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

/// The offsets of as many instructions as the server has code addresses, drawn from those that touch memory.
fn sampled_instructions(server: &Server) -> Result<Vec<u64>> {
    let (file, code) = (fs::read(&server.binary.path)?, &server.binary.code);
    let decoder = Decoder::with_ip(64, &file[code.start as usize..code.end as usize], code.start, DecoderOptions::NONE);
    let touches_memory =
        |it: &Instruction| it.mnemonic() != Mnemonic::Lea && it.op_kinds().any(|kind| kind == OpKind::Memory);
    let mut offsets: Vec<u64> = decoder.into_iter().filter(touches_memory).map(|it| it.ip()).collect();
    fastrand::Rng::with_seed(server.seed).shuffle(&mut offsets);
    ensure!(offsets.len() as u64 >= server.code_addresses, "{} has too little code", server.binary.path);
    offsets.truncate(server.code_addresses as usize);
    Ok(offsets)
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
            let placed = Server { code_offsets: sampled_instructions(server)?, ..server.clone() };
            placed.write(BufWriter::new(File::create(self.folder.join(&data))?)).into_inner()?.sync_all()?;
            fs::write(self.folder.join(recipe), format!("{server:?}"))?;
        }
        self.once(&self.memlat, &["export", &data, "-o", &converted]).map(drop)
    }
}
