//! What a packager and a newcomer meet first: help, the manual page, completions, and terminals of any width.

use std::fs;

use crate::support::{MEMLAT, Sandbox, stderr, stdout, succeeded};

fn subcommands(sandbox: &Sandbox) -> Vec<String> {
    let help = sandbox.text(&["--help"]);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<String> = names.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect();
    assert!(names.contains(&"record".to_owned()), "{help}");
    names
}

/// Runs a shell command on a terminal of 60 columns, with memlat as `$MEMLAT`.
fn on_terminal(sandbox: &Sandbox, command: &str) -> String {
    let mut script = sandbox.command("script");
    script.args(["-qec", &format!("stty cols 60 rows 50; {command}"), "/dev/null"]);
    script.env("MEMLAT", MEMLAT).env("TERM", "xterm").env("SHELL", "/bin/sh").env_remove("NO_COLOR");
    stdout(&succeeded(script.output().unwrap()))
}

#[test]
fn every_subcommand_has_examples_and_is_in_the_manual() {
    let sandbox = Sandbox::new();
    let manual = sandbox.text(&["man"]);
    for name in subcommands(&sandbox) {
        let help = sandbox.text(&[&name, "--help"]);
        let examples = help.split_once("\nExample").map(|(_, examples)| examples);
        assert!(examples.is_some_and(|examples| examples.contains(&format!("memlat {name}"))), "{help}");
        assert!(!help.contains('\x1b'), "a pipe gets colour: {help}");
        assert!(manual.contains(&format!(".SH \"MEMLAT {}\"", name.to_uppercase())), "{name}");
    }
}

#[test]
#[ignore = "needs man"]
fn the_manual_renders_without_warnings() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("memlat.1"), sandbox.text(&["man"])).unwrap();
    let output = succeeded(sandbox.command("man").args(["--warnings", "-l", "memlat.1"]).output().unwrap());
    assert_eq!(stderr(&output), "");
    assert!(stdout(&output).contains("--ldlat"));
}

#[test]
#[ignore = "needs bash, zsh and fish"]
fn the_shells_load_their_completions() {
    let sandbox = Sandbox::new();
    let cases = [
        (
            "bash",
            ". ./script; COMP_WORDS=(memlat record --ld) COMP_CWORD=2; _memlat memlat --ld record; echo $COMPREPLY",
            "--ldlat",
        ),
        ("zsh", "autoload compinit; compinit -uD; . ./script; echo $_comps[memlat]", "_memlat"),
        ("fish", "source script; complete -C 'memlat record --ld'", "--ldlat"),
    ];
    for (shell, command, expected) in cases {
        fs::write(sandbox.path("script"), sandbox.text(&["completions", shell])).unwrap();
        let output =
            succeeded(sandbox.command(shell).args(["-c", command]).env("HOME", sandbox.path("")).output().unwrap());
        assert!(stdout(&output).starts_with(expected), "{shell}: {}{}", stdout(&output), stderr(&output));
    }
}

#[test]
#[ignore = "needs script, from util-linux"]
fn a_narrow_terminal_and_no_color_are_respected() {
    let sandbox = Sandbox::new();
    memlat_fixtures::Solver { samples: 5000, ..Default::default() }.write(sandbox.create("perf.data"));
    assert!(on_terminal(&sandbox, "$MEMLAT --help").contains('\x1b'));
    let help = subcommands(&sandbox).into_iter().map(|name| format!("{name} --help"));
    for arguments in help.chain(["--help", "doctor", "report perf.data"].map(str::to_owned)) {
        let text = on_terminal(&sandbox, &format!("NO_COLOR=1 $MEMLAT {arguments}"));
        assert!(!text.contains('\x1b'), "{text}");
        let too_wide: Vec<&str> =
            text.lines().filter(|line| line.chars().count() > 60 && !line.starts_with("Usage:")).collect();
        assert!(too_wide.is_empty(), "{arguments}: {too_wide:#?}");
    }
}

#[test]
#[ignore = "needs jq, dpkg-deb and rpmbuild"]
fn each_package_holds_the_binary_its_manual_and_the_licences() {
    let sandbox = Sandbox::new();
    succeeded(sandbox.command(crate::support::project("packaging/package.sh")).args([MEMLAT, "."]).output().unwrap());
    let shell = |script: &str| stdout(&succeeded(sandbox.command("sh").args(["-ec", script]).output().unwrap()));
    assert_eq!(shell("sha256sum --check SHA256SUMS").lines().count(), 3);
    for listing in ["tar -tf *.tar.gz", "dpkg-deb --contents *.deb", "rpm -qlp *.rpm"].map(shell) {
        for file in ["bin/memlat", "man1/memlat.1.gz", "/_memlat", "memlat.fish", "LICENSE-MIT", "THIRD-PARTY-LICENSES"]
        {
            assert!(listing.contains(file), "{file} is not in {listing}");
        }
    }
    let unpacked = shell("dpkg-deb -x *.deb root; root/usr/bin/memlat --version; cat root/usr/share/doc/memlat/THIRD*");
    assert!(unpacked.starts_with(concat!("memlat ", env!("CARGO_PKG_VERSION"))) && unpacked.contains("== clap "));
}
