//! `memlat completions` and `memlat man`, both made from the definition of the command line.

use std::io::{self, Write};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

const EXAMPLES: &str = "\
Examples:
  # In ~/.bashrc, or with zsh in ~/.zshrc after compinit
  source <(memlat completions bash)
  # In fish's config.fish
  memlat completions fish | source";

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: &Args, mut command: Command) -> anyhow::Result<()> {
    // The generator panics on a failed write, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "memlat", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// One page that holds every subcommand, so that one file installs it.
pub fn man(command: Command) -> anyhow::Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let out = &mut io::stdout().lock();
    let man = Man::new(command.clone()).source(concat!("memlat ", env!("CARGO_PKG_VERSION")));
    man.render_title(out)?;
    man.render_name_section(out)?;
    out.write_all(sections(&command)?.as_bytes())?;
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        writeln!(out, ".SH \"MEMLAT {}\"", subcommand.get_name().to_uppercase())?;
        out.write_all(sections(subcommand)?.replace("\n.SH ", "\n.SS ").as_bytes())?;
    }
    Ok(())
}

fn sections(command: &Command) -> io::Result<String> {
    let (man, mut out) = (Man::new(command.clone()), Vec::new());
    man.render_synopsis_section(&mut out)?;
    man.render_description_section(&mut out)?;
    man.render_options_section(&mut out)?;
    // Unfilled, so that a command is neither justified nor hyphenated.
    let mut examples = Roff::new();
    examples.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in command.get_after_help().map(ToString::to_string).unwrap_or_default().lines().skip(1) {
        examples.text([roman(line.trim_start())]);
    }
    examples.control("fi", []).to_writer(&mut out)?;
    Ok(String::from_utf8_lossy(&out).into_owned())
}
