//! `memlat top`. The layout and the keys are tested without a terminal, in src/top.

use std::fs;
use std::time::{Duration, Instant};

use crate::support::{MEMLAT, Sandbox, may_sample, stdout, succeeded};

/// A tmux server of the test's own, with one window of 80 by 24.
struct Tmux<'a>(&'a Sandbox);

impl Tmux<'_> {
    fn run(&self, arguments: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        stdout(&succeeded(tmux.args(["-f", "/dev/null", "-S", "socket"]).args(arguments).output().unwrap()))
    }

    #[track_caller]
    fn wait_for(&self, is_there: impl Fn(&str) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let screen = self.run(&["capture-pane", "-p"]);
            if is_there(&screen) {
                return;
            }
            assert!(Instant::now() < deadline, "{screen}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.0.command("tmux").args(["-S", "socket", "kill-server"]).output();
    }
}

#[test]
fn it_follows_two_phases_and_a_resize_and_leaves_the_terminal_whole() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("two_phases.c", &["-O2", "-g"]);
    let script = r#"trap : INT; stty -g > before; "$0" top --source timer --interval 0.3 --window 1 -- "$1"
        status=$?; stty -g > after; echo "ended with $status"; read -r line"#;
    let tmux = Tmux(&sandbox);
    tmux.run(&["new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", script, MEMLAT, &program]);
    let has_row = |screen: &str, name: &str| screen.lines().any(|line| line.contains('%') && line.ends_with(name));
    tmux.wait_for(|screen| has_row(screen, " first"));
    fs::write(sandbox.path("next"), "").unwrap();
    tmux.wait_for(|screen| has_row(screen, " second") && !has_row(screen, " first"));

    tmux.run(&["send-keys", "Enter"]);
    tmux.wait_for(|screen| screen.contains("Only object second") && has_row(screen, " chase"));
    tmux.run(&["resize-window", "-x", "100", "-y", "30"]);
    tmux.wait_for(|screen| screen.lines().nth(29).is_some_and(|line| line.contains("q quit")));
    tmux.run(&["send-keys", "w"]);
    tmux.wait_for(|screen| screen.contains("memlat report memlat-top-1.mlat"));

    tmux.run(&["send-keys", "C-c"]);
    tmux.wait_for(|screen| screen.contains("ended with 130"));
    assert_eq!(fs::read(sandbox.path("before")).unwrap(), fs::read(sandbox.path("after")).unwrap());
    assert_eq!(tmux.run(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
    assert!(sandbox.text(&["report", "memlat-top-1.mlat", "--by", "object"]).contains("second"));
}

#[test]
fn without_a_terminal_it_prints_plain_screens_and_passes_the_status_on() {
    if !may_sample() {
        return;
    }
    let sandbox = Sandbox::new();
    let output = sandbox.run(&["top", "--source", "faults", "--", "sh", "-c", "echo own output; exit 3"]);
    let text = stdout(&output);
    assert!(text.contains("own output\n") && text.contains("(faults, last") && !text.contains('\x1b'), "{text}");
    assert_eq!(output.status.code(), Some(3));

    let mut sleeper = sandbox.command("sleep").arg("100").spawn().unwrap();
    let output = sandbox.run(&["top", "--batch", "-n", "2", "--interval", "0.1", "-p", &sleeper.id().to_string()]);
    sleeper.kill().and_then(|()| sleeper.wait()).unwrap();
    assert_eq!(stdout(&succeeded(output)).matches(", last ").count(), 2);
}
