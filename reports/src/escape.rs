//! Keeps text from the profiled program harmless in a terminal and in a shell.

use std::borrow::Cow;

/// Whether a terminal would act on a character instead of showing it.
pub(crate) fn is_hidden(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders_text || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// The text with its control characters spelled out, so that a name cannot drive the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return text.into();
    }
    text.chars().map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A word as a shell reads it back.
///
/// `shell_words::quote` would quote every `NAME=VALUE`, and leave braces and control characters bare.
pub fn shell_quoted(word: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-+=:,./@%".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
