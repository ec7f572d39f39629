//! The result of `memlat try`.

use memlat_analysis::model::quantity::{counted, size};

use super::Page;
use crate::escape::{is_hidden, printable};
use crate::trial::{Ratio, Trial, TrialRow, TrialVerdict};

/// The ranked changes, then the line to paste.
pub fn write(page: &mut Page, trial: &Trial) {
    if let Some(usage) = trial.unchanged {
        page.heading(&format!(
            "Unchanged: {:.3} s, with {:.3} s of CPU time and a peak of {} (mean of {})",
            usage.wall_seconds,
            usage.cpu_seconds,
            size(usage.peak_bytes),
            counted(trial.runs as u64, "run")
        ));
    }
    if !trial.rows.is_empty() {
        page.blank();
        let mut lines =
            vec![["change", "verdict", "runs", "speedup", "CPU time", "peak memory"].map(String::from).into()];
        lines.extend(trial.rows.iter().map(cells));
        page.grid(&lines, |column| column < 2);
        page.blank();
        page.paragraph("The speedup is in wall time. The 95% intervals allow for having tried several changes.");
    }
    for row in &trial.rows {
        if let Some(failure) = &row.outcome.failure {
            page.labelled("failed:", &format!("with {}, the command {failure}", row.change));
        }
    }
    for (change, reason) in &trial.skipped {
        page.labelled("not tried:", &format!("{change}, because {reason}"));
    }
    conclude(page, trial);
}

fn conclude(page: &mut Page, trial: &Trial) {
    if let Some((row, effect)) = trial.winner().and_then(|row| Some((row, row.outcome.effect?))) {
        page.heading(&format!("With {} it is {:.2} times as fast. Run it as:", row.change, effect.speedup.value));
        page.blank();
        page.line(&on_one_line(&row.command));
    } else if trial.rows.is_empty() {
        page.heading("There is no change to try here. Name one of your own with --with.");
    } else if trial.rows.iter().any(|row| row.outcome.verdict == TrialVerdict::Unclear) {
        page.heading("Nothing helped clearly. The runs vary too much to rule out a gain from the unclear changes.");
        page.paragraph("More --runs, a larger --budget or a quieter machine would settle it.");
    } else {
        page.heading("Nothing helped.");
    }
}

fn cells(row: &TrialRow) -> Vec<String> {
    let outcome = &row.outcome;
    let mut cells =
        vec![printable(&row.change).into_owned(), outcome.verdict.name().replace('-', " "), outcome.runs.to_string()];
    match outcome.effect {
        Some(effect) => cells.extend([effect.speedup, effect.cpu, effect.peak].map(times)),
        None => cells.extend(["-"; 3].map(String::from)),
    }
    cells
}

fn times(ratio: Ratio) -> String {
    format!("{:.2}x ({:.2}-{:.2})", ratio.value, ratio.low, ratio.high)
}

/// A control character can stand only between single quotes. This closes them, and spells it as `$'\x0a'`.
fn on_one_line(command: &str) -> String {
    let mut line = String::new();
    for character in command.chars() {
        if is_hidden(character) {
            let bytes: Vec<String> = character.to_string().bytes().map(|byte| format!("\\x{byte:02x}")).collect();
            line += &format!("'$'{}''", bytes.concat());
        } else {
            line.push(character);
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_of_several_lines_can_be_pasted() {
        assert_eq!(on_one_line("python3 -c 'a\nb'"), r"python3 -c 'a'$'\x0a''b'");
    }
}
