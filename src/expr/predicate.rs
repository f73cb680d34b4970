//! One test in a condition: a term, an operator and a value. The value decides the test once, when it is
//! parsed: a number is compared exactly, a network holds addresses, and anything else is text. Values that
//! would pass every line or none by mistake are refused.

use std::cmp::Ordering;
use std::sync::Arc;

use ipnet::IpNet;
use regex_automata::meta::Regex;

use super::advice::{advice_on, is_number_with_more};
use super::error::SpecError;
use super::list::ValueList;
use super::pattern::{PatternCompiler, needed_mark};
use super::term::{Term, outside, unquote};
use crate::value::scan::find;
use crate::value::{
    Decimal, LevelScale, Number, NumberError, NumberMarks, Severity, printable, web,
};

pub const OPTION: &str = "--where";
/// How a pattern for one exact value begins.
pub const EXACTLY: &str = "~\"(?-u)^";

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
pub struct Predicate {
    pub term: Term,
    /// With the value, its one spelling.
    operator: &'static str,
    value: String,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    Pattern {
        regex: Regex,
        /// Seeking this in a short value is much quicker than starting a search.
        needed: Option<u8>,
        wanted: bool,
    },
    Number(Accepted, Number),
    Text(Accepted, String),
    Severity(Accepted, Severity),
    /// Whether an address must be inside the network or outside it. Other values are compared with its text.
    Network(IpNet, bool, String),
    /// Whether a value must be in the list or outside it.
    List(Arc<ValueList>, bool),
}

pub enum Wanted<'p> {
    Text(&'p str),
    /// The lowest and the highest [rank](Number::rank).
    Numbers(i128, i128),
    /// Its addresses, and its own text.
    Network(IpNet, &'p str),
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

/// Where the operator of `text` is, with its spelling there and the usual one.
pub fn find_operator(text: &str) -> Option<(usize, (&'static str, &'static str))> {
    let at_start = |rest: &str| OPERATORS.into_iter().find(|(op, _)| rest.starts_with(op));
    outside(text).find_map(|(at, _)| Some((at, at_start(&text[at..])?)))
}

/// The condition that holds for `value` and no other, also beside other conditions. Quoted text would do
/// for all, but that a network also takes its addresses, that a quote may end it, and that not every byte can
/// be typed.
pub fn equals(term: &Term, value: &[u8]) -> String {
    let is_plain = |text: &&str| {
        // A browser copies other spaces as plain ones.
        let is_awkward = |c: char| c == '"' || c.is_whitespace() && c != ' ';
        printable(value) == *text && text.parse::<IpNet>().is_err() && !text.contains(is_awkward)
    };
    if let Some(text) = str::from_utf8(value).ok().filter(is_plain) {
        return format!("{term}=\"{text}\"");
    }
    let spell = |&byte: &u8| match byte {
        b' ' | b'!' | b'#'..=b'~' => regex_syntax::escape(&char::from(byte).to_string()),
        _ => format!("\\x{byte:02x}"),
    };
    let pattern: String = value.iter().map(spell).collect();
    format!("{term}{EXACTLY}{pattern}$\"")
}

/// The opposite of [`equals`].
pub fn differs(term: &Term, value: &[u8]) -> String {
    let mut condition = equals(term, value);
    condition.insert(term.to_string().len(), '!');
    condition
}

impl Predicate {
    /// One whose label `is_known` is one that a view has counted by. Labels have no quotes, so its value is
    /// meant as it stands.
    pub fn comparing(
        text: &str,
        is_known: &dyn Fn(&str) -> bool,
        patterns: &mut PatternCompiler,
    ) -> Result<Predicate, SpecError> {
        let invalid = |problem: &str| SpecError::invalid(OPTION, text, problem);
        let (at, (spelling, operator)) = find_operator(text).ok_or_else(|| {
            invalid("expected a field, one of = != < <= > >= ~ !~, and a value, or a field and `in (a, b)`; put it in quotes to keep the shell from taking < and >")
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
                "write a plain number with no unit, and join conditions with `and` or `or`; \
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

        if term.transforms.gives_severity()
            && !operator.ends_with('~')
            && (value != "-" || accepted.needs_order())
        {
            let named = Severity::of(value.as_bytes(), LevelScale::Usual)
                .filter(|_| value.parse::<u32>().is_err());
            let bound = named
                .ok_or_else(|| invalid("a severity is trace, debug, info, warn, error or fatal"))?;
            return Ok(Predicate {
                term,
                operator,
                value: bound.name().to_owned(),
                test: Test::Severity(accepted, bound),
            });
        }

        let number = Number::read(written.as_bytes(), NumberMarks::Plain);
        let test = match number.and_then(|number| number.summand().map(|_| number)) {
            _ if operator.ends_with('~') => Test::Pattern {
                regex: patterns.compile(OPTION, value)?,
                needed: needed_mark(value),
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
        Ok(Predicate {
            term,
            operator,
            value,
            test,
        })
    }

    /// Whether `term` is among the values of `list`, which is `(a, b)` or `@FILE`, or with `wanted` false is not.
    pub fn listing(
        term: &str,
        wanted: bool,
        list: &str,
        patterns: &mut PatternCompiler,
    ) -> Result<Predicate, SpecError> {
        let term = Term::parse(OPTION, term)?;
        let values = match list.strip_prefix('@') {
            Some(path) => patterns.read_list(unquote(path).unwrap_or(path)),
            None => ValueList::parse(list, &term).map(Arc::new),
        };
        let values = values.map_err(|problem| SpecError::invalid(OPTION, list, problem))?;
        Ok(Predicate {
            term,
            operator: if wanted { " in " } else { " not in " },
            value: values.label.clone(),
            test: Test::List(values, wanted),
        })
    }

    /// Its one spelling, which is part of a view's stored definition. Beside others, a value is quoted
    /// if it could be taken for more.
    pub fn label(&self, is_alone: bool) -> String {
        let Predicate {
            term,
            operator,
            value,
            test,
        } = self;
        let is_closed = is_alone || matches!(test, Test::List(..)) || value.starts_with('"');
        match is_closed || !value.is_empty() && !value.contains([' ', '(', ')']) {
            true => format!("{term}{operator}{value}"),
            false => format!("{term}{operator}\"{value}\""),
        }
    }

    /// Whether it names a value that stands for none, as `referer!=-` does.
    pub fn asks_for_missing(&self, marks: NumberMarks) -> bool {
        match &self.test {
            Test::List(list, _) => list.has_missing(marks),
            _ => (self.text()).is_some_and(|text| marks.is_missing(text.as_bytes())),
        }
    }

    /// The text that values are compared with, where it is no number, pattern or network.
    fn text(&self) -> Option<&str> {
        match &self.test {
            Test::Text(_, text) => Some(text),
            _ => None,
        }
    }

    /// What meets it after its transforms, if it is a test for equality or a bound on numbers.
    pub fn wanted(&self) -> Option<Wanted<'_>> {
        match &self.test {
            Test::Number(accepted, number) if self.operator != "!=" => {
                let (rank, gap) = (number.rank(), i128::from(!accepted.equal));
                let lowest = if accepted.less { i128::MIN } else { rank + gap };
                let highest = if accepted.greater {
                    i128::MAX
                } else {
                    rank - gap
                };
                Some(Wanted::Numbers(lowest, highest))
            }
            _ if self.operator != "=" => None,
            Test::Text(_, text) => Some(Wanted::Text(text)),
            Test::Network(network, _, text) => Some(Wanted::Network(*network, text)),
            _ => None,
        }
    }

    /// The one text that meets it, in the field as it is.
    pub fn sole_text(&self) -> Option<&str> {
        self.text()
            .filter(|_| self.operator == "=" && self.term.transforms.is_empty())
    }

    /// A mark that every value which meets it has, in the field as it is.
    pub fn needed_mark(&self) -> Option<u8> {
        match self.test {
            Test::Pattern {
                needed,
                wanted: true,
                ..
            } if self.term.transforms.is_empty() => needed,
            _ => None,
        }
    }

    pub fn orders_time_as_text(&self) -> bool {
        let is_time = self.term.name == "time" && self.term.transforms.is_empty();
        is_time && matches!(self.test, Test::Text(accepted, _) if accepted.needs_order())
    }

    /// Fails if `value` must be a number to be compared, and is not.
    pub fn holds(&self, value: &[u8], marks: NumberMarks) -> Result<bool, NumberError> {
        match &self.test {
            Test::Pattern {
                regex,
                needed,
                wanted,
            } => {
                let may_match = needed.is_none_or(|mark| find(value, 0, [mark]).is_some());
                Ok((may_match && regex.is_match(value)) == *wanted)
            }
            Test::Text(accepted, text) if !accepted.needs_order() => {
                Ok((value == text.as_bytes()) == accepted.equal)
            }
            Test::Text(accepted, text) => Ok(accepted.includes(value.cmp(text.as_bytes()))),
            Test::Severity(accepted, bound) => Ok(match Severity::of(value, LevelScale::Usual) {
                Some(severity) => accepted.includes(severity.cmp(bound)),
                None => accepted.less && accepted.greater,
            }),
            Test::Network(network, wanted, text) => {
                let is_inside = web::address(value)
                    .map_or_else(|| value == text.as_bytes(), |it| network.contains(&it));
                Ok(is_inside == *wanted)
            }
            Test::List(list, wanted) => Ok(list.contains(value, marks)? == *wanted),
            Test::Number(accepted, bound) => match Number::read(value, marks) {
                Ok(number) => Ok(accepted.includes(number.compare(*bound))),
                Err(NumberError::NotANumber) if !accepted.needs_order() => Ok(!accepted.equal),
                Err(_) if marks.is_missing(value) => Ok(false),
                Err(error) => Err(error),
            },
        }
    }
}
