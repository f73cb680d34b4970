//! Measures, such as `p99(duration)`, and the tables that a view counts in order to give them.
//!
//! Beside its keys a view has a *measure table* for each field that is measured. It holds each key's
//! total, or its different values in order, which give the distinct count and any percentile. Tables
//! add up across batches, spans and hosts.

use std::fmt;

use super::condition::Condition;
use super::error::SpecError;
use super::pattern::PatternCompiler;
use super::resources::Resources;
use super::term::{Term, list_items, outside};
use super::tester::Tester;
use crate::value::{
    Decimal, Number, NumberError, NumberMarks, Sample, name_in, split_call, value_named,
};

const OPTION: &str = "--measure";
const MOST_MEASURES: usize = 16;
const KNOWN: &str = "expected count, sum(F), min(F), max(F), avg(F), a percentile such as p99(F), \
                     distinct(F) or share(CONDITION)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    Count,
    Sum,
    Min,
    Max,
    Avg,
    /// From 0 to 100.
    Percentile(Decimal),
    Distinct,
    Share,
}

const NAMES: [(&str, Statistic); 7] = [
    ("count", Statistic::Count),
    ("sum", Statistic::Sum),
    ("min", Statistic::Min),
    ("max", Statistic::Max),
    ("avg", Statistic::Avg),
    ("distinct", Statistic::Distinct),
    ("share", Statistic::Share),
];

/// What a table counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableKind {
    /// Each key with the sum of a field, in the lines that have it.
    Sum,
    /// Each key's different values.
    Values,
    /// The same for numbers. A line with other text is rejected.
    Numbers,
    /// Each key with a sum of 1 for each line that meets a condition, in the lines that can.
    Share,
}

/// Each kind is spelt as a measure that needs it. Stores keep these, so they must never change.
const TABLE_NAMES: [(&str, TableKind); 4] = [
    ("sum", TableKind::Sum),
    ("distinct", TableKind::Values),
    ("p50", TableKind::Numbers),
    ("share", TableKind::Share),
];

impl TableKind {
    pub fn has_values(self) -> bool {
        matches!(self, TableKind::Values | TableKind::Numbers)
    }

    /// The kind of the table with this name, and the field or condition that it is of.
    pub fn of(name: &str) -> Option<(TableKind, &str)> {
        let (word, subject) = split_call(name);
        value_named(&TABLE_NAMES, word).zip(subject)
    }
}

/// The field or condition that is measured.
#[derive(Clone, Debug)]
pub struct Measured {
    pub term: Term,
    condition: Option<Condition>,
}

impl fmt::Display for Measured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.condition {
            Some(condition) => f.write_str(condition.label),
            None => self.term.fmt(f),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Measure {
    pub statistic: Statistic,
    /// `None` for the count.
    pub subject: Option<Measured>,
}

impl Measure {
    /// The measures of several comma-separated lists, for a view that already has these `tables`.
    pub(super) fn parse_lists(
        lists: &[String],
        tables: &[String],
        patterns: &mut PatternCompiler,
    ) -> Result<Vec<Measure>, SpecError> {
        let texts = list_items(lists);
        SpecError::at_most(MOST_MEASURES, texts.len(), "measures", OPTION)?;
        let parse = |text: &str| Measure::parse(text.trim(), tables, patterns);
        texts.into_iter().map(parse).collect()
    }

    fn parse(
        text: &str,
        tables: &[String],
        patterns: &mut PatternCompiler,
    ) -> Result<Measure, SpecError> {
        let invalid = |problem: &str| SpecError::invalid(OPTION, text, problem);
        let (word, argument) = split_call(text);
        let word = word.trim().to_ascii_lowercase();
        let named = value_named(&NAMES, &word);
        let statistic = match (named, word.strip_prefix('p').map(str::parse)) {
            (Some(statistic), _) => statistic,
            (_, Some(Ok(Decimal(percent @ 0..=100_000_000_000)))) => {
                Statistic::Percentile(Decimal(percent))
            }
            (_, Some(Ok(_))) => {
                return Err(invalid("a percentile is from p0 to p100, as in p99.9"));
            }
            _ => return Err(invalid(KNOWN)),
        };
        let subject = match (statistic, argument) {
            (Statistic::Count, None) => None,
            (Statistic::Count, _) | (_, None) => return Err(invalid(KNOWN)),
            (Statistic::Share, Some(condition)) => {
                let is_kept = |label: &str| tables.contains(&format!("share({label})"));
                let condition = Condition::parse_known(condition, &is_kept, patterns)?;
                Some((condition.term.clone(), Some(condition)))
            }
            (_, Some(term)) => Some((Term::parse(OPTION, term)?, None)),
        };
        let subject = subject.map(|(term, condition)| Measured { term, condition });
        Ok(Measure { statistic, subject })
    }

    /// Splits a condition such as `p99(duration)>=1` into the measure and the rest.
    pub fn split_from_test(text: &str) -> (&str, &str) {
        let operator = outside(text).find(|(_, c)| "<>=!".contains(*c));
        text.split_at(operator.map_or(text.len(), |(at, _)| at))
    }

    /// Whether a table of `kind` over the same subject gives this measure.
    pub fn follows_from(&self, kind: TableKind) -> bool {
        match self.statistic {
            Statistic::Count => false,
            Statistic::Share => kind == TableKind::Share,
            Statistic::Sum | Statistic::Avg => kind != TableKind::Share,
            _ => kind.has_values(),
        }
    }
}

/// The one spelling of this measure, which names it in the output.
impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Statistic::Percentile(percent) = self.statistic {
            write!(f, "p{percent}")?;
        }
        f.write_str(name_in(&NAMES, self.statistic))?;
        (self.subject.iter()).try_for_each(|subject| write!(f, "({subject})"))
    }
}

/// The measures of a question to a view with these `tables`. Their patterns draw on `resources`.
pub fn measures_of(
    lists: &[String],
    tables: &[String],
    resources: &Resources,
) -> Result<Vec<Measure>, SpecError> {
    let patterns = &mut PatternCompiler::new(resources, MOST_MEASURES);
    Measure::parse_lists(lists, tables, patterns)
}

#[derive(Clone, Debug)]
pub struct MeasureTable {
    pub kind: TableKind,
    pub subject: Measured,
}

impl MeasureTable {
    /// The fewest tables that give `measures`, in an order that does not depend on theirs.
    pub fn for_all(measures: &[Measure]) -> Vec<MeasureTable> {
        let mut tables = std::collections::BTreeMap::new();
        for Measure { statistic, subject } in measures {
            let Some(subject) = subject.clone() else {
                continue;
            };
            let kind = match statistic {
                Statistic::Sum | Statistic::Avg => TableKind::Sum,
                Statistic::Distinct => TableKind::Values,
                Statistic::Share => TableKind::Share,
                _ => TableKind::Numbers,
            };
            let name = (kind == TableKind::Share, subject.to_string());
            let table = tables.entry(name).or_insert(MeasureTable { kind, subject });
            if table.kind != kind {
                table.kind = TableKind::Numbers;
            }
        }
        tables.into_values().collect()
    }

    /// Whether `value` stands for none. It is a value like any other to `share(referer!=-)`.
    #[inline]
    pub(super) fn leaves_out(&self, value: &[u8], marks: NumberMarks) -> bool {
        let asked = || self.subject.condition.as_ref()?.text();
        marks.is_missing(value) && !asked().is_some_and(|text| marks.is_missing(text.as_bytes()))
    }

    pub(super) fn sampler(&self, marks: NumberMarks) -> TableSampler<'_> {
        let condition = self.subject.condition.as_ref();
        TableSampler {
            table: self,
            marks,
            tester: condition.map(|condition| Tester::new(condition, marks)),
        }
    }
}

/// Reads the values of one column for a table.
pub(super) struct TableSampler<'t> {
    table: &'t MeasureTable,
    marks: NumberMarks,
    tester: Option<Tester<'t>>,
}

impl TableSampler<'_> {
    /// What a line with `value` counts as.
    #[inline(always)]
    pub fn sample<'v>(&mut self, value: &'v [u8]) -> Result<Sample<'v>, NumberError> {
        let marks = self.marks;
        Ok(match (self.table.kind, &mut self.tester) {
            _ if self.table.leaves_out(value, marks) => Sample::Missing,
            (_, Some(tester)) => Sample::Total(i128::from(tester.holds(value)?) * 1_000_000_000),
            (TableKind::Sum, _) => Sample::Total(Number::read(value, marks)?.nearest()?),
            // A number is kept as it was written, unless only its file's marks can read it.
            (TableKind::Numbers, _) => Sample::Number(
                Number::read(value, marks)?.nearest()?,
                (marks == NumberMarks::Plain).then_some(value),
            ),
            _ => Sample::Text(value),
        })
    }
}

impl fmt::Display for MeasureTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", name_in(&TABLE_NAMES, self.kind), self.subject)
    }
}
