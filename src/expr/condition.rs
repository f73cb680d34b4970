//! `--where`: a term, an operator and a value. The value decides the test once, when it is parsed:
//! a number is compared exactly, a network holds addresses, and anything else is text. Values that
//! would pass every line or none by mistake are refused.

use std::{cmp::Ordering, net::IpAddr};

use ipnet::IpNet;
use regex_automata::{meta::Regex, util::syntax};

use super::definition::quote;
use super::error::SpecError;
use super::pattern::PatternCompiler;
use super::term::{Term, outside, unquote};
use crate::format::{Label, label};
use crate::value::{Decimal, Number, NumberError, NumberMarks, web};

const OPTION: &str = "--where";

/// Each spelling of an operator, longest first, with the usual one.
const OPERATORS: [(&str, &str); 11] = [
    ("!=", "!="),
    ("<>", "!="),
    ("<=", "<="),
    (">=", ">="),
    ("==", "="),
    ("=~", "~"),
    ("!~", "!~"),
    ("=", "="),
    ("<", "<"),
    (">", ">"),
    ("~", "~"),
];

#[derive(Clone, Debug)]
pub struct Condition {
    pub term: Term,
    /// The one spelling of this condition, which is part of a view's stored definition.
    pub label: Label,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    Pattern {
        regex: Regex,
        wanted: bool,
    },
    Number(Accepted, Number),
    Text(Accepted, String),
    /// Whether an address must be inside the network or outside it. Other values are compared with its text.
    Network(IpNet, bool, String),
}

/// The results of a comparison that satisfy an operator.
#[derive(Clone, Copy, Debug)]
struct Accepted {
    less: bool,
    equal: bool,
    greater: bool,
}

impl Accepted {
    fn by(operator: &str) -> Accepted {
        Accepted {
            less: operator.starts_with(['<', '!']),
            equal: operator.ends_with('=') && operator != "!=",
            greater: operator.starts_with(['>', '!']),
        }
    }

    #[inline(always)]
    fn includes(self, ordering: Ordering) -> bool {
        // A branch on the ordering could not be guessed.
        self.less & ordering.is_lt()
            | self.equal & ordering.is_eq()
            | self.greater & ordering.is_gt()
    }

    fn needs_order(self) -> bool {
        self.less != self.greater
    }
}

/// Such as `1MB` or `500 and method=GET`, whose order as text would look plausible and be wrong.
/// Dates, times and versions go on with other marks.
fn is_number_with_more(value: &str) -> bool {
    let rest = value.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let starts_word = rest
        .trim_start_matches([' ', ','])
        .starts_with(|c: char| c.is_alphabetic() || "%&|".contains(c));
    rest.len() < value.len()
        && starts_word
        && matches!(
            Number::read(value.as_bytes(), NumberMarks::Plain),
            Err(NumberError::NotANumber)
        )
}

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// Whether a value in double quotes is several, as `"GET","POST"` is.
pub fn is_quoted_list(written: &str) -> bool {
    let is_quoted = |item: &str| unquote(item.trim()).is_some_and(|text| !text.contains('"'));
    written.contains(',') && written.split(',').all(is_quoted)
}

/// The values in something like `GET,POST`, `200 or 304`, `(a | b)`, `["a", "b"]` or two addresses with a space between.
/// A sentence with a comma in it is no list.
fn listed_values(written: &str) -> Option<Vec<&str>> {
    if unquote(written).is_some() && !is_quoted_list(written) {
        return None;
    }
    let brackets = [('(', ')'), ('[', ']'), ('{', '}')].into_iter();
    let mut bracketed =
        brackets.filter_map(|(open, close)| written.strip_prefix(open)?.strip_suffix(close));
    let list = bracketed.next().unwrap_or(written);
    let split = |marks: &[char]| -> Vec<&str> {
        let values = list.split(marks).map(str::trim);
        (values.map(|value| value.trim_matches(['"', '\''])))
            .filter(|value| !value.is_empty())
            .collect()
    };
    let words = split(&[',', '|', ';', ' ']);
    let stands_alone = |word: &&str| word.parse::<IpAddr>().is_ok() || METHODS.contains(word);
    if words.len() > 1 && words.iter().all(stands_alone) {
        return Some(words);
    }
    let is_joining = |word: &&str| {
        ["or", "and", "&&"]
            .iter()
            .any(|known| word.eq_ignore_ascii_case(known))
    };
    let (joining, joined): (Vec<_>, Vec<_>) = words.into_iter().partition(is_joining);
    // In prose, some words have only a space between them.
    if !joining.is_empty()
        && (2..=joining.len() + list.matches(',').count() + 1).contains(&joined.len())
    {
        return Some(joined);
    }
    let values = split(&[',', '|']);
    let is_prose = list.matches([',', '|']).count() == list.matches(", ").count()
        && !list.contains('"')
        && values.iter().any(|value| value.contains(' '));
    (values.len() > 1 && !is_prose).then_some(values)
}

/// What to write instead, where a value looks like more than one plain value. Taken as text, it
/// would pass every line or none.
fn advice_on(term: &Term, operator: &str, written: &str) -> Option<String> {
    let is_like = |shape| {
        let compiled = Regex::builder()
            .syntax(syntax::Config::new().utf8(false))
            .build(shape);
        unquote(written).is_none() && compiled.is_ok_and(|shape| shape.is_match(written))
    };
    let advice = if is_like(r"(?i-u)(\s(and|or)\s|&&|\|\|)\s*[\w.@]+\s*(!?[=~]|[<>])") {
        "give one condition for each --where, all of which must hold".to_owned()
    } else if !matches!(operator, "=" | "!=") {
        return None;
    } else if written.parse::<IpNet>().is_err()
        && is_like(r"(?i-u)(^|[, |(])(\d+(\.\d+){3}|[\da-f]*::[\da-f:]*)/\d+($|[, |]+[\da-f:])")
        && (listed_values(written).is_some() || !is_like("^[^/]* "))
    {
        "write one network for each --where, with a prefix length up to 32 for IPv4 or 128 for IPv6"
            .to_owned()
    } else if is_like(r"(?i-u)^(\dxx([,| ]+\dxx)*|\d{3}( +\d{3})+|.+\*|\*\.\w+)$") {
        "there are no lists or wildcards, so use a pattern such as status~^5 or status!~^(200|304)$"
            .to_owned()
    } else {
        let values = listed_values(written)?.into_iter();
        let values: Vec<String> = values.map(regex::escape).collect();
        let operator = operator.replace('=', "~");
        let condition = format!("{term}{operator}^({})$", values.join("|"));
        format!(
            "there are no lists or wildcards, so write {}",
            quote(&condition)
        )
    };
    Some(advice)
}

impl Condition {
    pub fn parse(text: &str, patterns: &mut PatternCompiler) -> Result<Condition, SpecError> {
        Condition::parse_known(text, &|_| false, patterns)
    }

    /// A condition whose label `is_known` is one that a view has counted by. Labels have no
    /// quotes, so its value is meant as it stands.
    pub(super) fn parse_known(
        text: &str,
        is_known: &dyn Fn(&str) -> bool,
        patterns: &mut PatternCompiler,
    ) -> Result<Condition, SpecError> {
        let invalid = |problem: &str| SpecError::invalid(OPTION, text, problem);
        let (at, (spelling, operator)) = outside(text)
            .find_map(|(at, _)| Some((at, *OPERATORS.iter().find(|(op, _)| text[at..].starts_with(op))?)))
            .ok_or_else(|| {
                invalid("expected a field, one of = != < <= > >= ~ !~, and a value, in quotes to keep the shell from taking < and >")
            })?;
        let term = Term::parse(OPTION, &text[..at])?;
        let written = text[at + spelling.len()..].trim();
        if operator == "="
            && written.starts_with(['<', '>'])
            && written[1..].trim().parse::<Decimal>().is_ok()
        {
            return Err(invalid("write >= or <=, or put the value in double quotes"));
        }
        let value = unquote(written).unwrap_or(written);
        let accepted = Accepted::by(operator);
        if accepted.needs_order() && !operator.ends_with('~') && is_number_with_more(written) {
            return Err(invalid(
                "write a plain number, with no unit and one condition for each --where; \
                 to compare as text, put the value in double quotes",
            ));
        }

        if let Some(advice) = advice_on(&term, operator, written)
            && !is_known(&format!("{term}{operator}{written}"))
        {
            return Err(invalid(&format!(
                "{advice}; to mean this very text, put it in double quotes"
            )));
        }

        let number = Number::read(written.as_bytes(), NumberMarks::Plain);
        let test = match number.and_then(|number| number.summand().map(|_| number)) {
            _ if operator.ends_with('~') => Test::Pattern {
                regex: patterns.compile(OPTION, value)?,
                wanted: operator == "~",
            },
            Ok(number) => Test::Number(accepted, number),
            Err(_) if !accepted.needs_order() => match value.parse() {
                Ok(network) => Test::Network(network, accepted.equal, value.to_owned()),
                Err(_) => Test::Text(accepted, value.to_owned()),
            },
            Err(NumberError::NotANumber) if written.is_empty() => {
                return Err(invalid("the value is missing"));
            }
            Err(NumberError::NotANumber)
                if Number::read(written.as_bytes(), NumberMarks::Point).is_ok() =>
            {
                return Err(invalid(
                    "write the number with a decimal point and no thousands marks",
                ));
            }
            Err(NumberError::NotANumber) => Test::Text(accepted, value.to_owned()),
            Err(_) => {
                return Err(invalid(
                    "numbers must be under 10^20, with at most nine decimals",
                ));
            }
        };

        let is_ambiguous_bare =
            number.is_ok() || value.trim() != value || value.starts_with(['"', '=', '~', '<', '>']);
        let value = match &test {
            Test::Number(_, number) => Decimal(number.summand().unwrap_or_default()).to_string(),
            _ if is_ambiguous_bare || value.parse::<Decimal>().is_ok() => format!("\"{value}\""),
            _ => value.to_owned(),
        };
        Ok(Condition {
            label: label(&format!("{term}{operator}{value}")),
            term,
            test,
        })
    }

    /// The text that values are compared with, where it is no number, pattern or network.
    pub fn text(&self) -> Option<&str> {
        match &self.test {
            Test::Text(_, text) => Some(text),
            _ => None,
        }
    }

    /// The one text that meets it, if there is only one.
    pub fn sole_text(&self) -> Option<&str> {
        let is_equality =
            matches!(self.test, Test::Text(accepted, _) if !accepted.less && !accepted.greater);
        self.text()
            .filter(|_| is_equality && self.term.transforms.is_empty())
    }

    pub fn orders_time_as_text(&self) -> bool {
        let is_time = self.term.name == "time" && self.term.transforms.is_empty();
        is_time && matches!(self.test, Test::Text(accepted, _) if accepted.needs_order())
    }

    /// Fails if `value` must be a number to be compared, and is not.
    pub fn holds(&self, value: &[u8], marks: NumberMarks) -> Result<bool, NumberError> {
        match &self.test {
            Test::Pattern { regex, wanted } => Ok(regex.is_match(value) == *wanted),
            Test::Text(accepted, text) => Ok(accepted.includes(value.cmp(text.as_bytes()))),
            Test::Network(network, wanted, text) => {
                let is_inside = web::address(value).map_or(value == text.as_bytes(), |address| {
                    network.contains(&address)
                });
                Ok(is_inside == *wanted)
            }
            Test::Number(accepted, bound) => match Number::read(value, marks) {
                Ok(number) => Ok(accepted.includes(number.compare(*bound))),
                Err(NumberError::NotANumber) if !accepted.needs_order() => Ok(!accepted.equal),
                Err(_) if marks.is_missing(value) => Ok(false),
                Err(error) => Err(error),
            },
        }
    }
}
