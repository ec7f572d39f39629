//! What the parsers of events and of expressions have in common.

use crate::error::Problem;

/// Text that does not follow the syntax of events or of expressions.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{complaint} at character {column} of {excerpt:?}")]
pub struct SyntaxError {
    pub(super) complaint: String,
    pub(super) column: usize,
    excerpt: String,
}

/// A position in text that is being parsed.
pub struct Cursor<'a> {
    pub text: &'a str,
    pub rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text.trim_start() }
    }

    /// Moves past so many bytes, and the spaces after them.
    pub fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start();
        taken
    }

    pub fn take_while(&mut self, accepts: impl Fn(char) -> bool) -> &'a str {
        self.advance(self.rest.find(|c| !accepts(c)).unwrap_or(self.rest.len()))
    }

    pub fn eat(&mut self, sign: char) -> bool {
        self.rest.starts_with(sign) && !self.advance(sign.len_utf8()).is_empty()
    }

    pub fn expect(&mut self, sign: char) -> Result<(), SyntaxError> {
        if self.eat(sign) { Ok(()) } else { Err(self.error(format!("expected '{sign}'"))) }
    }

    pub fn error(&self, complaint: impl Into<String>) -> SyntaxError {
        const SHOWN: usize = 120;
        let before = self.text[..self.text.len() - self.rest.len()].chars().count();
        let skipped = before.saturating_sub(SHOWN);
        let excerpt = (skipped > 0).then_some('…').into_iter().chain(self.text.chars().skip(skipped).take(2 * SHOWN));
        SyntaxError { complaint: complaint.into(), column: before + 1, excerpt: excerpt.collect() }
    }
}

impl From<SyntaxError> for Problem {
    fn from(error: SyntaxError) -> Self {
        Self::new(error.to_string())
    }
}
