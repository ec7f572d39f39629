//! Events as perf users type them: `cycles:u`, `r81d0`, `sched:sched_switch`, `cpu/event=0xb7,umask=1/k`, `{a,b}`.

use std::borrow::Cow;

use memlat_analysis::model::quantity;

use super::{Cursor, SyntaxError};

/// Events that must be counted at the same time. One without braces is a group of its own.
pub type EventGroup = Vec<EventSpec>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventSpec {
    /// What the result calls it: the `name=` term, else the text as typed.
    pub label: String,
    /// An event's name, or before terms a PMU's.
    pub head: String,
    /// What stands between the slashes.
    pub terms: Option<Vec<EventTerm>>,
    pub modifiers: Modifiers,
}

/// `umask=1`. Without a value it is a flag or an event's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventTerm {
    pub name: Cow<'static, str>,
    pub value: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    pub user: bool,
    pub kernel: bool,
    pub precise: Option<Precision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// `p`, `pp` or `ppp`.
    Level(u8),
    /// `P`.
    Highest,
}

pub(super) const MODIFIERS: &str = "u (user), k (kernel), p, pp, ppp or P (precise)";

impl Modifiers {
    pub fn excludes_user(self) -> bool {
        self.kernel && !self.user
    }

    pub fn excludes_kernel(self) -> bool {
        self.user && !self.kernel
    }

    fn with(mut self, letters: &str) -> Option<Self> {
        let mut level = 0;
        for letter in letters.chars() {
            match letter {
                'u' | 'U' => self.user = true,
                'k' | 'K' => self.kernel = true,
                'p' | 'P' if level < 3 => level += 1,
                // Every counter is pinned anyway.
                'D' => {}
                _ => return None,
            }
        }
        if level > 0 {
            let is_highest = level == 1 && letters.contains('P');
            self.precise = Some(if is_highest { Precision::Highest } else { Precision::Level(level) });
        }
        Some(self)
    }
}

/// A comma-separated list of events and groups. Groups do not nest, so this does not recurse.
pub fn parse_events(text: &str) -> Result<Vec<EventGroup>, SyntaxError> {
    let mut cursor = Cursor::new(text);
    let mut groups = Vec::new();
    loop {
        groups.push(if cursor.eat('{') { group(&mut cursor)? } else { vec![event(&mut cursor)?] });
        if !cursor.rest.is_empty() {
            cursor.expect(',')?;
        }
        if cursor.rest.is_empty() {
            return Ok(groups);
        }
    }
}

/// Exactly one event.
pub fn parse_event(text: &str) -> Result<EventSpec, SyntaxError> {
    whole(text, event)
}

/// `event=0xd3,umask=1`.
pub(super) fn parse_terms(text: &str) -> Result<Vec<EventTerm>, SyntaxError> {
    whole(text, |cursor| terms(cursor, &mut None))
}

fn whole<T>(text: &str, parse: impl Fn(&mut Cursor) -> Result<T, SyntaxError>) -> Result<T, SyntaxError> {
    let mut cursor = Cursor::new(text);
    let parsed = parse(&mut cursor)?;
    if cursor.rest.is_empty() { Ok(parsed) } else { Err(cursor.error("expected the end of the event")) }
}

fn word<'a>(cursor: &mut Cursor<'a>, what: &str) -> Result<&'a str, SyntaxError> {
    let word = cursor.take_while(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-' | '*'));
    if word.is_empty() { Err(cursor.error(format!("expected {what}"))) } else { Ok(word) }
}

fn modifiers<'a>(cursor: &mut Cursor<'a>) -> Result<&'a str, SyntaxError> {
    cursor.eat(':');
    let misplaced = Cursor { ..*cursor };
    let letters = cursor.take_while(|c| c.is_ascii_alphanumeric());
    let known = Modifiers::default().with(letters).map(|_| letters);
    known.ok_or_else(|| misplaced.error(format!("expected the modifiers {MODIFIERS}")))
}

fn group(cursor: &mut Cursor) -> Result<EventGroup, SyntaxError> {
    let mut members = vec![event(cursor)?];
    while cursor.eat(',') {
        members.push(event(cursor)?);
    }
    cursor.expect('}')?;
    let letters = modifiers(cursor)?;
    for member in members.iter_mut().filter(|_| !letters.is_empty()) {
        member.modifiers = member.modifiers.with(letters).unwrap_or(member.modifiers);
        member.label += &format!(":{letters}");
    }
    Ok(members)
}

fn event(cursor: &mut Cursor) -> Result<EventSpec, SyntaxError> {
    let start = cursor.rest;
    let mut head = word(cursor, "an event")?.to_owned();
    let (mut listed, mut label, mut letters) = (None, None, "");
    if cursor.eat('/') {
        listed = Some(if cursor.rest.starts_with('/') { Vec::new() } else { terms(cursor, &mut label)? });
        cursor.expect('/')?;
        letters = modifiers(cursor)?;
    } else if cursor.eat(':') {
        letters = word(cursor, "modifiers or the name of a tracepoint")?;
        if Modifiers::default().with(letters).is_none() {
            head = format!("{head}:{letters}");
            letters = if cursor.rest.starts_with(':') { modifiers(cursor)? } else { "" };
        }
    }
    let label = label.unwrap_or(start[..start.len() - cursor.rest.len()].trim_end()).to_owned();
    Ok(EventSpec { label, head, terms: listed, modifiers: Modifiers::default().with(letters).unwrap_or_default() })
}

fn terms<'a>(cursor: &mut Cursor<'a>, label: &mut Option<&'a str>) -> Result<Vec<EventTerm>, SyntaxError> {
    let mut terms = Vec::new();
    loop {
        let name = word(cursor, "a term such as event=0xd3")?;
        if !cursor.eat('=') {
            terms.push(EventTerm { name: name.to_owned().into(), value: None });
        } else if name.eq_ignore_ascii_case("name") {
            *label = Some(if cursor.eat('\'') { quoted(cursor)? } else { word(cursor, "a name")? });
        } else {
            let misplaced = Cursor { ..*cursor };
            let value = quantity::parse_count(word(cursor, "a number")?);
            let value = value.map_err(|_| misplaced.error("expected a number of at most 64 bits"))?;
            terms.push(EventTerm { name: name.to_ascii_lowercase().into(), value: Some(value) });
        }
        if !cursor.eat(',') {
            return Ok(terms);
        }
    }
}

fn quoted<'a>(cursor: &mut Cursor<'a>) -> Result<&'a str, SyntaxError> {
    let text = cursor.take_while(|c| c != '\'');
    cursor.expect('\'').map(|()| text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_separate_events_but_not_terms() {
        let groups =
            parse_events(" cycles:u, CPU/Event=0xB7, umask=1,edge,name=ocr/k ,{a,b:k}:u,sched:wake:k,").unwrap();
        let labels: Vec<Vec<&str>> = groups.iter().map(|group| group.iter().map(|e| &*e.label).collect()).collect();
        assert_eq!(labels, [vec!["cycles:u"], vec!["ocr"], vec!["a:u", "b:k:u"], vec!["sched:wake:k"]]);
        let terms = groups[1][0].terms.iter().flatten().map(|term| (&*term.name, term.value));
        assert!(terms.eq([("event", Some(0xb7)), ("umask", Some(1)), ("edge", None)]));
        assert!(groups[0][0].modifiers.excludes_kernel() && groups[1][0].modifiers.excludes_user());
        assert!(!groups[2][1].modifiers.excludes_kernel() && !groups[2][1].modifiers.excludes_user());
        assert_eq!(groups[3][0].head, "sched:wake");
    }

    #[test]
    fn precision_is_counted() {
        let precise = |text| parse_event(text).unwrap().modifiers.precise;
        assert_eq!(precise("cpu/mem-loads/upp"), Some(Precision::Level(2)));
        assert_eq!(precise("cycles:P"), Some(Precision::Highest));
        assert_eq!(precise("cycles"), None);
    }

    #[test]
    fn an_error_says_where() {
        let cases = [("", 1), ("a,,b", 3), ("cpu/event=1", 12), ("cpu/event=x/", 11), ("{a,{b}}", 4), ("cpu//z", 6)];
        for (text, column) in cases {
            assert_eq!(parse_events(text).unwrap_err().column, column, "{text}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(text in "[a-cukp01x/=,:{}' é]{0,24}") {
            let parsed = parse_events(&text);
            proptest::prop_assert!(parsed.is_err() || parsed.is_ok_and(|groups| !groups.is_empty()));
        }
    }
}
