//! A field with its transforms, as in `ip|cidr(24,64)`. Keys, conditions, sums and times are all
//! written in terms. Commas, bars and operators separate only outside parentheses and double
//! quotes.

use std::fmt;

use super::error::SpecError;
use super::transform::Chain;
use crate::format::{Label, MAX_NAME_BYTES, label};
use crate::value::scan::all_digits;

pub const MAX_COLUMNS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub name: Label,
    /// Set when the name is a number outside quotes.
    pub number: Option<usize>,
    pub transforms: Chain,
}

impl Term {
    pub fn parse(option: &'static str, text: &str) -> Result<Term, SpecError> {
        let invalid = |problem: &str| SpecError::invalid(option, text, problem);
        let mut parts = split_outside(text, '|').into_iter().map(str::trim);
        let written = parts.next().unwrap_or_default();
        let name = unquote(written).unwrap_or(written);
        if name.is_empty() {
            return Err(invalid("a field's name is missing"));
        }
        if name.contains('"') {
            return Err(invalid("double quotes must enclose a whole name"));
        }
        SpecError::at_most(MAX_NAME_BYTES, name.len(), "bytes in a name", option)?;
        let number = all_digits(written.as_bytes()).then(|| written.parse::<u32>());
        let number = (number.transpose()).map_err(|_| invalid("no line has that many fields"))?;
        Ok(Term {
            name: label(name),
            number: number.map(|number| number as usize),
            transforms: Chain::parse(parts).map_err(|problem| invalid(&problem))?,
        })
    }

    /// The column called `name`, as it is.
    pub fn named(name: &str) -> Term {
        Term {
            name: label(name),
            number: None,
            transforms: Chain::default(),
        }
    }

    pub fn without_default(&self) -> Term {
        Term {
            transforms: self.transforms.without_default(),
            ..*self
        }
    }

    /// The terms of several comma-separated lists.
    pub fn parse_lists(option: &'static str, lists: &[String]) -> Result<Vec<Term>, SpecError> {
        let texts = list_items(lists);
        SpecError::at_most(MAX_COLUMNS, texts.len(), "fields", option)?;
        texts.iter().map(|text| Term::parse(option, text)).collect()
    }
}

/// The one spelling of this term, which is part of a view's stored definition.
impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let needs_quotes = self.name.contains(|c| ",|()=!<>~".contains(c))
            || self.name.trim() != self.name
            || all_digits(self.name.as_bytes());
        match self.number {
            Some(number) => write!(f, "{number}")?,
            None if needs_quotes => write!(f, "\"{}\"", self.name)?,
            None => f.write_str(self.name)?,
        }
        write!(f, "{}", self.transforms)
    }
}

pub fn unquote(text: &str) -> Option<&str> {
    text.strip_prefix('"')?.strip_suffix('"')
}

/// The characters of `text` that are outside parentheses and double quotes.
pub fn outside(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0usize;
    let mut quoted = false;
    text.char_indices().filter(move |&(_, c)| {
        match c {
            '"' => quoted = !quoted,
            '(' if !quoted => depth += 1,
            ')' if !quoted => depth = depth.saturating_sub(1),
            _ => return depth == 0 && !quoted,
        }
        false
    })
}

/// The items of several comma-separated lists.
pub fn list_items(lists: &[String]) -> Vec<&str> {
    let items = lists.iter().flat_map(|list| split_outside(list, ','));
    items.collect()
}

pub fn split_outside(text: &str, separator: char) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut from = 0;
    for (at, _) in outside(text).filter(|&(_, c)| c == separator) {
        parts.push(&text[from..at]);
        from = at + 1;
    }
    parts.push(&text[from..]);
    parts
}
