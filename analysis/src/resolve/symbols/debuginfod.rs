//! Gets files from the servers in `DEBUGINFOD_URLS`. elfutils' client does it, so the cache and settings are those that gdb
//! and perf use.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

const DEBUGINFOD_CLIENT: &str = "debuginfod-find";
/// The client would wait 90 s, three times over, for each file from a server that cannot be reached.
const DEFAULTS: [(&str, &str); 2] = [("DEBUGINFOD_TIMEOUT", "10"), ("DEBUGINFOD_RETRY_LIMIT", "0")];

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Artifact {
    DebugInfo,
    Executable,
}

/// Whether the user has named a server.
pub(super) fn has_debuginfod_servers() -> bool {
    env::var_os("DEBUGINFOD_URLS").is_some_and(|urls| !urls.is_empty())
}

/// The file's path in the client's cache.
pub(super) fn fetch(artifact: Artifact, build_id: &str) -> Option<PathBuf> {
    // The id comes from the recording, and the client would take any other word for a path or an option.
    if !build_id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    let output = Command::new(DEBUGINFOD_CLIENT)
        .args([artifact.into(), build_id])
        .envs(DEFAULTS.into_iter().filter(|(name, _)| env::var_os(name).is_none()))
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then(|| OsStr::from_bytes(output.stdout.trim_ascii_end()).into())
}
