//! Filtering and regrouping keys that have already been counted, for `query -g`, `--where` and
//! `--by`. The stored key's columns take the place of a line's fields, and the same conditions and
//! transforms apply to them.

use std::borrow::Cow;

use jiff::{Timestamp, tz::TimeZone};
use memchr::memmem::Finder;

use super::condition::Condition;
use super::error::SpecError;
use super::measure::{Measure, MeasureTable};
use super::pattern::{Greps, PatternCompiler};
use super::resources::Resources;
use super::term::Term;
use super::transform::Rewriter;
use crate::format::Dialect;
use crate::value::{
    DateOrder, NumberMarks, Sample, position_of, push_column, split_columns, unique_names,
};

/// The name of the only column of a raw key.
const RAW_COLUMN: &str = "key";

/// Where a term finds its value in a stored key.
#[derive(Clone, Copy, Debug)]
struct KeyColumn {
    index: usize,
    /// The key is one column, which is not escaped.
    is_raw: bool,
    dialect: Dialect,
}

impl KeyColumn {
    /// `columns` are those of the stored keys, and empty for raw keys.
    fn of(option: &'static str, term: &Term, columns: &[String]) -> Result<KeyColumn, SpecError> {
        let names = column_names(columns);
        let exact = names.iter().position(|&name| name == term.name);
        let Some(index) = exact.or_else(|| position_of(&names, term.name)) else {
            let names = names.join(", ");
            let problem = format!("the view has no such column; its columns are: {names}");
            return Err(SpecError::invalid(option, term.name, problem));
        };
        Ok(KeyColumn {
            index,
            is_raw: columns.is_empty(),
            dialect: Dialect {
                marks: NumberMarks::Plain.or_list_for(term.name),
                dates: DateOrder::Unknown,
            },
        })
    }

    fn value(self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        match self.is_raw {
            true => Some(key.into()),
            false => split_columns(key).nth(self.index),
        }
    }
}

fn column_names(columns: &[String]) -> Vec<&str> {
    match columns {
        [] => vec![RAW_COLUMN],
        _ => columns.iter().map(String::as_str).collect(),
    }
}

fn local_rewriter(resources: &Resources) -> Rewriter {
    let now = Timestamp::now().as_second();
    Rewriter::new(TimeZone::system(), now, resources.geo.clone())
}

/// Which stored keys a question wants, and what it groups them by.
#[derive(Clone, Debug)]
pub struct KeyFilter {
    /// Text that every key which passes has. Finding none is much quicker than the tests.
    needle: Option<Finder<'static>>,
    greps: Greps,
    conditions: Vec<(KeyColumn, Condition)>,
    by: Vec<(KeyColumn, Term)>,
    stored_columns: usize,
    columns: Vec<String>,
    rewriter: Rewriter,
}

impl KeyFilter {
    /// `columns` are those of the stored keys, and empty for raw keys.
    pub fn new(
        columns: &[String],
        grep: &[String],
        vgrep: &[String],
        conditions: &[String],
        by: &[String],
    ) -> Result<KeyFilter, SpecError> {
        KeyFilter::within(columns, grep, vgrep, conditions, by, &Resources::default())
    }

    /// As [`new`](Self::new), with patterns and transforms that draw on `resources`.
    pub fn within(
        columns: &[String],
        grep: &[String],
        vgrep: &[String],
        conditions: &[String],
        by: &[String],
        resources: &Resources,
    ) -> Result<KeyFilter, SpecError> {
        let patterns =
            &mut PatternCompiler::new(resources, grep.len() + vgrep.len() + conditions.len());
        let greps = Greps::new(grep, vgrep, patterns)?;
        let names = column_names(columns);
        let by: Vec<_> = (Term::parse_lists("--by", by)?.into_iter())
            .map(|term| Ok((KeyColumn::of("--by", &term, columns)?, term)))
            .collect::<Result<_, SpecError>>()?;
        let conditions = conditions.iter().map(|text| {
            let test = Condition::parse(text, patterns)?;
            Ok((KeyColumn::of("--where", &test.term, columns)?, test))
        });
        let conditions: Vec<_> = conditions.collect::<Result<_, SpecError>>()?;
        let pinned = (0..names.len()).filter_map(|column| pinned(&conditions, column));
        let filter = KeyFilter {
            needle: (pinned.max_by_key(Vec::len)).map(|text| Finder::new(&text).into_owned()),
            stored_columns: names.len(),
            greps,
            conditions,
            columns: match by.len() {
                0 => columns.to_vec(),
                1 if columns.is_empty() => Vec::new(),
                _ => unique_names(by.iter().map(|(column, _)| names[column.index])),
            },
            by,
            rewriter: local_rewriter(resources),
        };
        resources.load_geo(filter.terms().map(|(_, term)| term))?;
        Ok(filter)
    }

    pub fn is_empty(&self) -> bool {
        !self.tests_keys() && !self.regroups()
    }

    /// Whether any key can fail.
    pub fn tests_keys(&self) -> bool {
        !(self.greps.is_empty() && self.conditions.is_empty())
    }

    /// The terms that it reads, each with the index of its column in the stored key.
    pub fn terms(&self) -> impl Iterator<Item = (usize, &Term)> {
        let tested = (self.conditions.iter()).map(|(column, test)| (column.index, &test.term));
        let grouped = self.by.iter().map(|(column, term)| (column.index, term));
        grouped.chain(tested)
    }

    /// The only key that can pass, where the conditions spell out each of its columns.
    pub fn sole_key(&self) -> Option<Vec<u8>> {
        let column = |index| pinned(&self.conditions, index);
        let columns: Option<Vec<_>> = (0..self.stored_columns).map(column).collect();
        Some(columns?.join(&b'\t'))
    }

    /// Whether different stored keys can give the same result.
    pub fn regroups(&self) -> bool {
        !self.by.is_empty()
    }

    /// The columns of the result; empty if it is raw.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// What `key` counts toward, if anything.
    pub fn apply<'a>(&mut self, key: &'a [u8], buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        self.passes(key).then(|| self.regroup(key, buffer))
    }

    #[inline]
    pub fn passes(&mut self, key: &[u8]) -> bool {
        (self.needle.as_ref()).is_none_or(|needle| needle.find(key).is_some())
            && self.greps.pass(key)
            && self.meets_conditions(key)
    }

    fn meets_conditions(&mut self, key: &[u8]) -> bool {
        self.conditions.iter().all(|(column, condition)| {
            let value = column.value(key).unwrap_or_default();
            let chain = &condition.term.transforms;
            let value = self.rewriter.transform(chain, &value, column.dialect).ok();
            // What `--by` shows as a dash can be asked for as one.
            let value = value.or((condition.text() == Some("-")).then_some(b"-"));
            value.is_some_and(|value| condition.holds(value, column.dialect.marks) == Ok(true))
        })
    }

    /// What `key` counts toward, if it passes.
    pub fn regroup<'a>(&mut self, key: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        if !self.regroups() {
            return key;
        }
        buffer.clear();
        for (place, (column, term)) in self.by.iter().enumerate() {
            if place > 0 {
                buffer.push(b'\t');
            }
            let value = column.value(key).unwrap_or_default();
            let value = (self.rewriter).transform(&term.transforms, &value, column.dialect);
            // The counts are in the store, so a value that cannot be read is still shown.
            let value = value.unwrap_or(b"-");
            if self.columns.is_empty() {
                buffer.extend_from_slice(value);
            } else {
                push_column(buffer, value);
            }
        }
        buffer
    }
}

/// What every key that meets `conditions` has in the column with this `index`, as it is stored.
fn pinned(conditions: &[(KeyColumn, Condition)], index: usize) -> Option<Vec<u8>> {
    let mut on_column = (conditions.iter()).filter(|(column, _)| column.index == index);
    let (column, text) = on_column.find_map(|(column, test)| Some((column, test.sole_text()?)))?;
    let mut stored = Vec::new();
    match column.is_raw {
        true => stored.extend(text.bytes()),
        false => push_column(&mut stored, text.as_bytes()),
    }
    Some(stored)
}

/// Measures counted keys by their own columns.
#[derive(Clone, Debug)]
pub struct ColumnSampler {
    tables: Vec<MeasureTable>,
    /// Beside `tables`.
    columns: Vec<KeyColumn>,
    rewriter: Rewriter,
}

impl ColumnSampler {
    /// Fails with the first of `tables` that is of no column.
    pub fn new(
        columns: &[String],
        tables: Vec<MeasureTable>,
        resources: &Resources,
    ) -> Result<ColumnSampler, Box<MeasureTable>> {
        let column = |table: &MeasureTable| {
            let term = &table.subject.term;
            let column = KeyColumn::of("--measure", term, columns).ok();
            (column.filter(|column| !column.is_raw || term.name == RAW_COLUMN))
                .ok_or_else(|| Box::new(table.clone()))
        };
        Ok(ColumnSampler {
            columns: tables.iter().map(column).collect::<Result<_, _>>()?,
            tables,
            rewriter: local_rewriter(resources),
        })
    }

    /// Has the files of `--geo` loaded, if a measure looks addresses up.
    pub fn load_geo(&self, resources: &Resources) -> Result<(), SpecError> {
        resources.load_geo(self.tables.iter().map(|table| &table.subject.term))
    }

    /// The terms that it reads, each with the index of its column.
    pub fn terms(&self) -> impl Iterator<Item = (usize, &Term)> {
        let terms = self.tables.iter().map(|table| &table.subject.term);
        self.columns.iter().map(|column| column.index).zip(terms)
    }

    pub fn tables(&self) -> &[MeasureTable] {
        &self.tables
    }

    /// The index of the table that gives `measure`, which must be one of those that it is for.
    pub fn index_for(&self, measure: &Measure) -> usize {
        let subject = measure.subject.as_ref().map(ToString::to_string);
        let gives = |table: &MeasureTable| {
            measure.follows_from(table.kind) && Some(table.subject.to_string()) == subject
        };
        self.tables
            .iter()
            .position(gives)
            .expect("there is a table for each measure")
    }

    /// Visits what the key `stored` counts as in each table, with the table's index. Returns whether a
    /// value was left out for being no number.
    pub fn sample<E>(
        &mut self,
        stored: &[u8],
        mut visit: impl FnMut(usize, Sample) -> Result<(), E>,
    ) -> Result<bool, E> {
        let mut is_unreadable = false;
        for (index, (table, column)) in self.tables.iter().zip(&self.columns).enumerate() {
            let term = &table.subject.term;
            let dialect = column.dialect;
            let value = column.value(stored);
            let value = value.as_deref().unwrap_or(stored);
            let value = match table.leaves_out(value, NumberMarks::Plain) {
                true => Ok(value),
                false => self.rewriter.transform(&term.transforms, value, dialect),
            };
            match value.map(|value| table.sampler(dialect.marks).sample(value)) {
                Ok(Ok(sample)) => visit(index, sample)?,
                _ => is_unreadable = true,
            }
        }
        Ok(is_unreadable)
    }
}
