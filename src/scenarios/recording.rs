//! Records a scenario by running `memlat record`, exactly as a user would.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::Scenario;

impl Scenario {
    /// Returns what the recorder said. `options` are the recorder's, and `own_options` the scenario's.
    pub fn record(self, sysroot: &Path, output: &Path, options: &[&str], own_options: &[&str]) -> Result<String> {
        let memlat = std::env::current_exe().context("cannot find memlat's own binary")?;
        let mut command = Command::new(&memlat);
        command.arg("--sysroot").arg(sysroot).args(["record", "-o"]).arg(output).args(options);
        command.arg("--").arg(&memlat).args(["scenario", &self.to_string()]).args(own_options);
        let finished = command.output().context("cannot run memlat record")?;
        let said = String::from_utf8_lossy(&finished.stderr).trim().to_owned();
        if !finished.status.success() {
            bail!(
                "cannot record the workload {self}: {}",
                said.split_once("error: ").map_or(said.as_str(), |(_, cause)| cause)
            );
        }
        Ok(said)
    }
}
