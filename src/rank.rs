//! Tells apart the copies of memlat that an MPI launcher starts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

/// Where MPI libraries and Slurm put a process's rank.
const RANK_VARIABLES: [&str; 5] =
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"];

pub fn rank() -> Option<u32> {
    RANK_VARIABLES.into_iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

pub fn host() -> Option<String> {
    nix::unistd::gethostname().ok()?.into_string().ok()
}

/// `pattern` with `%h`, `%r` and `%p` replaced by the host, the rank and memlat's process id.
pub fn output_path(pattern: &Path) -> Result<PathBuf> {
    let Some(pattern) = pattern.to_str() else { return Ok(pattern.to_owned()) };
    if pattern == "-" {
        bail!("a recording cannot go to standard output, which belongs to the workload");
    }
    let (mut path, mut characters) = (String::new(), pattern.chars().peekable());
    while let Some(character) = characters.next() {
        path += &match characters.next_if(|next| character == '%' && "hrp%".contains(*next)) {
            Some('h') => host().context("%h needs a host name, and this machine has none")?,
            Some('r') => rank()
                .with_context(|| format!("%r needs a rank, but none of {} is set", RANK_VARIABLES.join(", ")))?
                .to_string(),
            Some('p') => std::process::id().to_string(),
            _ => character.to_string(),
        };
    }
    Ok(path.into())
}
