//! The language of perf's `MetricExpr`.

use memlat_analysis::model::limits;

use super::{Cursor, SyntaxError, generic};

/// An expression whose operands are `T`: first names, later counters.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr<T> {
    Number(f64),
    Operand(T),
    /// Applied from left to right. A list keeps a long sum from making a deep tree.
    Chain(Box<Self>, Vec<(Operator, Self)>),
    /// The value if true, the condition, the value if false.
    Choice(Box<[Self; 3]>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    /// An event in the syntax of `-e`, or another metric.
    Plain(String),
    /// `#smt_on`, in lower case and without its sign.
    Constant(String),
    HasEvent(String),
    /// How many PMUs an event is summed over.
    SourceCount(String),
    /// `strcmp_cpuid_str`.
    IsProcessor(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    Xor,
    And,
    Less,
    Greater,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
}

/// Each with its level: a higher one binds tighter.
const INFIX: [(char, Operator, u8); 10] = [
    ('|', Operator::Or, 0),
    ('^', Operator::Xor, 1),
    ('&', Operator::And, 2),
    ('<', Operator::Less, 3),
    ('>', Operator::Greater, 3),
    ('+', Operator::Add, 4),
    ('-', Operator::Subtract, 4),
    ('*', Operator::Multiply, 5),
    ('/', Operator::Divide, 5),
    ('%', Operator::Remainder, 5),
];
const TIGHTEST: u8 = 6;

impl Operator {
    fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Or => (left != 0.0 || right != 0.0).into(),
            Self::Xor => ((left != 0.0) != (right != 0.0)).into(),
            Self::And => (left != 0.0 && right != 0.0).into(),
            Self::Less => (left < right).into(),
            Self::Greater => (left > right).into(),
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        }
    }
}

impl<T> Expr<T> {
    /// The value, or `None` if it needs an unknown operand or divides by zero.
    pub fn evaluate(&self, operand: &impl Fn(&T) -> Option<f64>) -> Option<f64> {
        let value = match self {
            Self::Number(number) => *number,
            Self::Operand(name) => operand(name)?,
            Self::Chain(first, rest) => rest.iter().try_fold(first.evaluate(operand)?, |left, (operator, right)| {
                Some(operator.apply(left, right.evaluate(operand)?)).filter(|value| value.is_finite())
            })?,
            Self::Choice(parts) => parts[if parts[1].evaluate(operand)? != 0.0 { 0 } else { 2 }].evaluate(operand)?,
        };
        value.is_finite().then_some(value)
    }

    pub fn visit(&self, visitor: &mut impl FnMut(&T)) {
        match self {
            Self::Number(_) => {}
            Self::Operand(name) => visitor(name),
            Self::Chain(first, rest) => {
                first.visit(visitor);
                rest.iter().for_each(|(_, part)| part.visit(visitor));
            }
            Self::Choice(parts) => parts.iter().for_each(|part| part.visit(visitor)),
        }
    }
}

/// Parses an expression that nests at most [`limits::EXPRESSION_DEPTH`] deep.
pub fn parse_expression(text: &str) -> Result<Expr<Reference>, SyntaxError> {
    let mut cursor = Cursor::new(text);
    let expression = choice(&mut cursor, 0)?;
    if cursor.rest.is_empty() { Ok(expression) } else { Err(cursor.error("expected an operator")) }
}

/// Splits `numa,peak=max(a,b)` at the commas that belong to no expression.
pub fn split_metrics(text: &str) -> impl Iterator<Item = &str> {
    let (mut brackets, mut in_terms, mut previous) = (0_usize, false, ' ');
    let separates = move |c| {
        match c {
            '(' => brackets += 1,
            ')' => brackets = brackets.saturating_sub(1),
            '@' => in_terms = !in_terms,
            _ => {}
        }
        std::mem::replace(&mut previous, c) != '\\' && c == ',' && brackets == 0 && !in_terms
    };
    text.split(separates).map(str::trim).filter(|part| !part.is_empty())
}

fn choice(cursor: &mut Cursor, depth: usize) -> Result<Expr<Reference>, SyntaxError> {
    let value = chain(cursor, 0, depth)?;
    if !keyword(cursor, "if") {
        return Ok(value);
    }
    let condition = chain(cursor, 0, depth + 1)?;
    if !keyword(cursor, "else") {
        return Err(cursor.error("expected 'else'"));
    }
    Ok(Expr::Choice(Box::new([value, condition, choice(cursor, depth + 1)?])))
}

fn keyword(cursor: &mut Cursor, word: &str) -> bool {
    let found = cursor.rest[..name_length(cursor.rest)].eq_ignore_ascii_case(word);
    found && !cursor.advance(word.len()).is_empty()
}

/// Operands joined by operators of `lowest` level or higher.
fn chain(cursor: &mut Cursor, lowest: u8, depth: usize) -> Result<Expr<Reference>, SyntaxError> {
    if depth > limits::EXPRESSION_DEPTH {
        return Err(cursor.error(format!("more than {} levels of nesting", limits::EXPRESSION_DEPTH)));
    }
    let first = operand(cursor, depth)?;
    let mut rest = Vec::new();
    while let Some(&(_, operator, level)) = INFIX.iter().find(|infix| infix.2 >= lowest && cursor.eat(infix.0)) {
        rest.push((operator, chain(cursor, level + 1, depth + 1)?));
    }
    Ok(if rest.is_empty() { first } else { Expr::Chain(Box::new(first), rest) })
}

fn operand(cursor: &mut Cursor, depth: usize) -> Result<Expr<Reference>, SyntaxError> {
    if cursor.eat('-') {
        let negated = chain(cursor, TIGHTEST, depth + 1)?;
        return Ok(Expr::Chain(Box::new(Expr::Number(0.0)), vec![(Operator::Subtract, negated)]));
    }
    if cursor.eat('(') {
        let inner = choice(cursor, depth + 1)?;
        return cursor.expect(')').map(|()| inner);
    }
    if cursor.eat('#') {
        return Ok(Expr::Operand(Reference::Constant(name(cursor)?.to_ascii_lowercase())));
    }
    if let Some(number) = number(cursor) {
        return Ok(Expr::Number(number));
    }
    let start = Cursor { ..*cursor };
    let word = name(cursor)?;
    if !cursor.eat('(') {
        return Ok(if word == "NaN" { Expr::Number(f64::NAN) } else { Expr::Operand(Reference::Plain(word)) });
    }
    let call = match &*word.to_ascii_lowercase() {
        "min" => pair(cursor, Operator::Min, depth)?,
        "max" => pair(cursor, Operator::Max, depth)?,
        // perf gives 0 for a zero divisor, which would pass for a measurement.
        "d_ratio" => pair(cursor, Operator::Divide, depth)?,
        "has_event" => Expr::Operand(Reference::HasEvent(name(cursor)?)),
        "source_count" => Expr::Operand(Reference::SourceCount(name(cursor)?)),
        "strcmp_cpuid_str" => Expr::Operand(Reference::IsProcessor(name(cursor)?)),
        _ => return Err(start.error("expected min, max, d_ratio, has_event or source_count")),
    };
    cursor.expect(')').map(|()| call)
}

fn pair(cursor: &mut Cursor, operator: Operator, depth: usize) -> Result<Expr<Reference>, SyntaxError> {
    let left = choice(cursor, depth + 1)?;
    cursor.expect(',')?;
    Ok(Expr::Chain(Box::new(left), vec![(operator, choice(cursor, depth + 1)?)]))
}

fn number(cursor: &mut Cursor) -> Option<f64> {
    let text = Some(cursor.rest).filter(|text| text.starts_with(|c: char| c.is_ascii_digit() || c == '.'))?;
    let mut length = name_length(text);
    if text[..length].ends_with(['e', 'E']) && text[length..].starts_with(['-', '+']) {
        length += 1 + name_length(&text[length + 1..]);
    }
    let number = text[..length].parse().ok()?;
    cursor.advance(length);
    Some(number)
}

/// A name, turned from `cpu@a\,b\=1@` into `cpu/a,b=1/`.
fn name(cursor: &mut Cursor) -> Result<String, SyntaxError> {
    match name_length(cursor.rest) {
        0 => Err(cursor.error("expected a number, an event or '('")),
        length => Ok(cursor.advance(length).replace('\\', "").replace('@', "/")),
    }
}

fn name_length(text: &str) -> usize {
    // perf wants `page\-faults`. The hyphens of the names that everyone knows need no backslash here.
    let known = generic::hyphenated_length(text);
    let (mut escaped, mut in_terms) = (false, false);
    let ends = |c: char| {
        in_terms ^= c == '@';
        let is_plain = c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | ':' | '@' | '\\');
        let belongs = is_plain || (escaped || in_terms) && matches!(c, '-' | ',' | '=');
        escaped = c == '\\';
        !belongs
    };
    text[known..].find(ends).map_or(text.len(), |end| known + end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Option<f64> {
        parse_expression(text).unwrap().evaluate(&|_| None)
    }

    #[test]
    fn operators_bind_as_in_perf() {
        let cases = [
            ("1 + 2 * 3 - 4 / 2", 5.0),
            ("10 - 3 - 2", 5.0),
            ("-2 * -3 + 7 % 4", 9.0),
            ("1 if 2 > 3 else 2 if 0 else 3", 3.0),
            ("1 > 0 & 2 < 1 | 1", 1.0),
            ("max(1, min(5, 4)) * 1e3 * 2.5e-1", 1000.0),
            ("1 if 1 else missing", 1.0),
        ];
        for (text, expected) in cases {
            assert_eq!(value(text), Some(expected), "{text}");
        }
    }

    #[test]
    fn division_by_zero_is_unknown_and_stays_so() {
        for text in ["1 / 0", "0 / 0", "d_ratio(1, 0)", "min(1 / 0, 2)", "1 % 0", "1 / (1 / 0)", "1 if 0 / 0 else 2"] {
            assert_eq!(value(text), None, "{text}");
        }
    }

    #[test]
    fn names_take_the_syntax_of_events() {
        let text = r"page-faults-cycles:u + cpu@X.Y\,cmask\=1@k / cpu@event=1,edge@ - a\-b * A.1_B-topdown-fe-bound";
        let mut names = Vec::new();
        parse_expression(text).unwrap().visit(&mut |name| names.push(name.clone()));
        let expected =
            ["page-faults", "cycles:u", "cpu/X.Y,cmask=1/k", "cpu/event=1,edge/", "a-b", "A.1_B", "topdown-fe-bound"];
        assert_eq!(names, expected.map(|name| Reference::Plain(name.to_owned())));
        assert!(split_metrics("numa, x=max(a,b),y=cpu@a,b@").eq(["numa", "x=max(a,b)", "y=cpu@a,b@"]));
    }

    #[test]
    fn an_error_says_where() {
        for (text, column) in [("1 +", 4), ("(a", 3), ("a b", 3), ("2 * sqrt(4)", 5), ("a if b", 7), ("a $ b", 3)] {
            assert_eq!(parse_expression(text).unwrap_err().column, column, "{text}");
        }
    }

    #[test]
    fn nesting_is_limited_and_length_is_not() {
        for opening in ["(", "-", "1 if 1 else ", "min(1,", "1|1^1&1<1+1*("] {
            assert!(parse_expression(&opening.repeat(100_000)).unwrap_err().complaint.contains("nesting"));
        }
        assert_eq!(value(&format!("{}1", "1+".repeat(99_999))), Some(100_000.0));
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics_or_gives_infinity(text in r"([-+*/%(),@#\\ é.e019a]|if|else|min|page-faults){0,16}") {
            let value = parse_expression(&text).ok().and_then(|parsed| parsed.evaluate(&|_| Some(0.0)));
            proptest::prop_assert!(value.is_none_or(f64::is_finite));
        }
    }
}
