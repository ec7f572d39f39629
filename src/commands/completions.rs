//! `memlat completions` and `memlat man`, both made from the definition of the command line.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::cli::Cli;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  memlat completions bash > ~/.local/share/bash-completion/completions/memlat")]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    // The generator panics on a failed write, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "memlat", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// One page that holds every subcommand, so that one file installs it.
pub fn man() -> anyhow::Result<()> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let out = &mut io::stdout().lock();
    Man::new(command.clone()).render(out)?;
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        let mut section = Vec::new();
        let man = Man::new(subcommand.clone());
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        if subcommand.get_after_help().is_some() {
            man.render_extra_section(&mut section)?;
        }
        writeln!(out, ".SH \"MEMLAT {}\"", subcommand.get_name().to_uppercase())?;
        out.write_all(String::from_utf8_lossy(&section).replace("\n.SH ", "\n.SS ").as_bytes())?;
    }
    Ok(())
}
