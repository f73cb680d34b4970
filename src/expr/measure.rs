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
use crate::value::{
    BILLION, Decimal, Number, NumberError, NumberMarks, Sample, name_in, split_call, value_named,
};

const OPTION: &str = "--measure";
const MOST_MEASURES: usize = 16;
const KNOWN: &str = "expected count, sum(F), min(F), max(F), avg(F), a percentile such as p99(F), \
                     distinct(F), share(CONDITION), count(CONDITION), first, last or example";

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
    /// The lines that meet a condition.
    CountIf,
    /// The time of the earliest line, in Unix seconds.
    First,
    Last,
    /// The first record, which is text and no figure.
    Example,
}

const NAMES: [(&str, Statistic); 11] = [
    ("count", Statistic::Count),
    ("count", Statistic::CountIf),
    ("first", Statistic::First),
    ("last", Statistic::Last),
    ("example", Statistic::Example),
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
    /// The same for the lines that `--where` would take.
    Count,
    /// Each key's different seconds. A view has no such table, since its series tell.
    Times,
}

/// Each kind is spelt as a measure that needs it. Stores keep these, so they must never change.
const TABLE_NAMES: [(&str, TableKind); 6] = [
    ("sum", TableKind::Sum),
    ("distinct", TableKind::Values),
    ("p50", TableKind::Numbers),
    ("share", TableKind::Share),
    ("count", TableKind::Count),
    ("first", TableKind::Times),
];

impl TableKind {
    pub fn has_values(self) -> bool {
        matches!(
            self,
            TableKind::Values | TableKind::Numbers | TableKind::Times
        )
    }

    /// The kind of the table with this name, and the field or condition that it is of.
    pub fn of(name: &str) -> Option<(TableKind, &str)> {
        let (word, subject) = split_call(name);
        value_named(&TABLE_NAMES, word).zip(subject)
    }
}

/// What is measured.
#[derive(Clone, Debug)]
pub enum Measured {
    Field(Term),
    Condition(Condition),
    /// That of the line.
    Time,
}

impl Measured {
    pub fn terms(&self) -> Vec<&Term> {
        match self {
            Measured::Field(term) => vec![term],
            Measured::Condition(condition) => condition.terms().collect(),
            Measured::Time => Vec::new(),
        }
    }

    pub(super) fn terms_mut(&mut self) -> Vec<&mut Term> {
        match self {
            Measured::Field(term) => vec![term],
            Measured::Condition(it) => it.predicates.iter_mut().map(|it| &mut it.term).collect(),
            Measured::Time => Vec::new(),
        }
    }
}

/// Its one spelling, which is part of a table's name.
impl fmt::Display for Measured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Measured::Field(term) => term.fmt(f),
            Measured::Condition(condition) => f.write_str(condition.label),
            Measured::Time => f.write_str("time"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Measure {
    pub statistic: Statistic,
    /// `None` for the count and the example.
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
            (Some(Statistic::Count), _) if argument.is_some() => Statistic::CountIf,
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
            (Statistic::Count | Statistic::Example, None) => None,
            (Statistic::First | Statistic::Last, None) => Some(Measured::Time),
            (Statistic::First | Statistic::Last | Statistic::Example, _) | (_, None) => {
                return Err(invalid(KNOWN));
            }
            (Statistic::Share | Statistic::CountIf, Some(condition)) => {
                let is_kept = |label: &str| tables.contains(&format!("{word}({label})"));
                let condition = Condition::parse(condition, &is_kept, patterns)?;
                Some(Measured::Condition(condition))
            }
            (_, Some(term)) => Some(Measured::Field(Term::parse(OPTION, term)?)),
        };
        Ok(Measure { statistic, subject })
    }

    /// Splits a condition such as `p99(duration)>=1` into the measure and the rest.
    pub fn split_from_test(text: &str) -> (&str, &str) {
        let operator = outside(text).find(|(_, c)| "<>=!".contains(*c));
        text.split_at(operator.map_or(text.len(), |(at, _)| at))
    }

    /// Whether a table of `kind` over the same subject gives this measure.
    pub fn follows_from(&self, kind: TableKind) -> bool {
        let has_values = matches!(kind, TableKind::Values | TableKind::Numbers);
        match self.table_kind() {
            None => false,
            Some(TableKind::Sum) => kind == TableKind::Sum || has_values,
            Some(TableKind::Values | TableKind::Numbers) => has_values,
            Some(own) => own == kind,
        }
    }

    /// The kind of table that it needs, if any.
    fn table_kind(&self) -> Option<TableKind> {
        Some(match self.statistic {
            Statistic::Count | Statistic::Example => return None,
            Statistic::Sum | Statistic::Avg => TableKind::Sum,
            Statistic::Distinct => TableKind::Values,
            Statistic::Min | Statistic::Max | Statistic::Percentile(_) => TableKind::Numbers,
            Statistic::Share => TableKind::Share,
            Statistic::CountIf => TableKind::Count,
            Statistic::First | Statistic::Last => TableKind::Times,
        })
    }
}

/// The one spelling of this measure, which names it in the output.
impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Statistic::Percentile(percent) = self.statistic {
            write!(f, "p{percent}")?;
        }
        f.write_str(name_in(&NAMES, self.statistic))?;
        match &self.subject {
            Some(Measured::Field(term)) => write!(f, "({term})"),
            Some(Measured::Condition(condition)) => write!(f, "({condition})"),
            Some(Measured::Time) | None => Ok(()),
        }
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
        for measure in measures {
            let Some((kind, subject)) = measure.table_kind().zip(measure.subject.clone()) else {
                continue;
            };
            // The measures of one field share a table.
            let name = (kind.max(TableKind::Numbers), subject.to_string());
            let table = tables.entry(name).or_insert(MeasureTable { kind, subject });
            if table.kind != kind {
                table.kind = TableKind::Numbers;
            }
        }
        tables.into_values().collect()
    }

    /// What a line counts as whose field has `value`, which is not one that stands for none.
    #[inline(always)]
    pub(super) fn sample<'v>(
        &self,
        value: &'v [u8],
        marks: NumberMarks,
    ) -> Result<Sample<'v>, NumberError> {
        Ok(match self.kind {
            TableKind::Sum => Sample::Total(Number::read(value, marks)?.nearest()?),
            // A number is kept as it was written, unless only its file's marks can read it.
            TableKind::Numbers => Sample::Number(
                Number::read(value, marks)?.nearest()?,
                (marks == NumberMarks::Plain).then_some(value),
            ),
            _ => Sample::Text(value),
        })
    }
}

/// What a line counts as in the table of a condition.
#[inline(always)]
pub(super) fn verdict_sample(holds: bool) -> Sample<'static> {
    Sample::Total(i128::from(holds) * BILLION)
}

pub(super) fn time_sample(time: Option<i64>) -> Sample<'static> {
    time.map_or(Sample::Missing, |time| {
        Sample::Number(i128::from(time) * BILLION, None)
    })
}

impl fmt::Display for MeasureTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", name_in(&TABLE_NAMES, self.kind), self.subject)
    }
}
