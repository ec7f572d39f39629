//! A command with the environment variables that are set for it.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use memlat_reports::escape::shell_quoted;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommandLine {
    /// Set on top of memlat's own environment.
    pub variables: BTreeMap<String, String>,
    /// The program and its arguments. A prefix may have none.
    pub words: Vec<String>,
}

impl CommandLine {
    /// Reads `NAME=VALUE` words at the start, with or without `env` before them, as variables.
    pub fn new(words: &[String]) -> Self {
        let mut rest = match words {
            [env, first, ..] if env == "env" && assignment(first).is_some() => &words[1..],
            _ => words,
        };
        let mut variables = BTreeMap::new();
        while let Some((name, value)) = rest.first().and_then(|word| assignment(word)) {
            variables.insert(name.to_owned(), value.to_owned());
            rest = &rest[1..];
        }
        Self { variables, words: rest.to_vec() }
    }

    /// Splits a prefix as a shell would, but expands nothing.
    pub fn parse(text: &str) -> Result<Self, String> {
        let words = shell_words::split(text).map_err(|error| error.to_string())?;
        if words.is_empty() {
            return Err(
                "it is empty; give variables such as 'OMP_NUM_THREADS=4', or a wrapper such as 'taskset -c 0'".into()
            );
        }
        Ok(Self::new(&words))
    }

    /// The value that the command will see.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned().or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.to_owned(), value.to_owned());
    }

    /// Adds to a variable that holds a list, so that the user's own settings stay.
    pub fn append(&mut self, name: &str, separator: &str, item: &str) {
        let list = self.variable(name).into_iter().chain([item.to_owned()]).join(separator);
        self.set(name, &list);
    }

    /// Runs the command under a program such as numactl.
    pub fn wrap(&mut self, wrapper: impl IntoIterator<Item = String>) {
        self.words.splice(..0, wrapper);
    }

    /// The words that run it with no help from a shell.
    pub fn arguments(&self) -> Vec<String> {
        let env = (!self.variables.is_empty()).then(|| "env".to_owned());
        let variables = self.variables.iter().map(|(name, value)| format!("{name}={value}"));
        env.into_iter().chain(variables).chain(self.words.iter().cloned()).collect()
    }
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_once('=')?;
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    is_name.then_some((name, value))
}

/// The line to paste into a shell.
impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.arguments().iter().map(|word| shell_quoted(word)).format(" ").fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_printed_line_reads_back_as_it_was() {
        let line = CommandLine::parse(r#"A=1 B='x y' ./solver C=2 "it's" '' '{a,b}' '$HOME'"#).unwrap();
        assert_eq!(line.variables.keys().collect_vec(), ["A", "B"]);
        assert_eq!(line.to_string(), r"env A=1 'B=x y' ./solver C=2 'it'\''s' '' '{a,b}' '$HOME'");
        assert_eq!(CommandLine::parse(&line.to_string()).unwrap(), line);
    }

    #[test]
    fn env_with_options_is_an_ordinary_program() {
        assert_eq!(CommandLine::parse("env -i A=1 ./solver").unwrap().words.len(), 4);
    }
}
