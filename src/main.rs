use std::process::ExitCode;

fn main() -> ExitCode {
    memlat::cli::main()
}
