//! Tells apart the copies of memlat that an MPI launcher starts.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::output;

/// Where MPI libraries and Slurm put a process's rank.
const RANK_VARIABLES: [&str; 5] =
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"];

pub fn rank() -> Option<u32> {
    RANK_VARIABLES.into_iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

pub fn host() -> Option<String> {
    nix::unistd::gethostname().ok()?.into_string().ok()
}

/// The file that this copy of memlat writes. In `pattern`, `%h`, `%r` and `%p` stand for the host, the rank and memlat's
/// process id. Where the pattern would give all ranks one name, each but rank 0 adds its number: `run.mlat`, `run-1.mlat`.
pub fn output_path(pattern: &Path) -> Result<PathBuf> {
    expand(pattern, rank())
}

fn expand(pattern: &Path, rank: Option<u32>) -> Result<PathBuf> {
    let mut path = Vec::new();
    let mut is_own = false;
    let mut bytes = pattern.as_os_str().as_bytes().iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        let code = bytes.next_if(|next| byte == b'%' && b"hrp%".contains(next));
        is_own |= matches!(code, Some(b'r' | b'p'));
        match code {
            Some(b'h') => path.extend(host().context("%h needs a host name, and this machine has none")?.bytes()),
            Some(b'r') => {
                let missing = || format!("%r needs a rank, but none of {} is set", RANK_VARIABLES.join(", "));
                path.extend(rank.with_context(missing)?.to_string().bytes());
            }
            Some(b'p') => path.extend(std::process::id().to_string().bytes()),
            _ => path.push(byte),
        }
    }
    let path = PathBuf::from(OsString::from_vec(path));
    let is_stream = path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_file());
    match rank {
        Some(rank @ 1..) if !is_own && !is_stream && !output::is_system_link(&path) => Ok(with_rank(&path, rank)),
        _ => Ok(path),
    }
}

fn with_rank(path: &Path, rank: u32) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{rank}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_ranks_get_one_file() {
        let name = |pattern: &str, rank| expand(Path::new(pattern), rank).unwrap().display().to_string();
        assert_eq!(
            [None, Some(0), Some(2)].map(|rank| name("a/run2.mlat", rank)),
            ["a/run2.mlat", "a/run2.mlat", "a/run2-2.mlat"]
        );
        assert_eq!(name("%r/run.mlat", Some(2)), "2/run.mlat");
        assert_eq!(name("100%%r", Some(2)), "100%r-2");
        assert_eq!(name("/dev/null", Some(2)), "/dev/null");
    }
}
