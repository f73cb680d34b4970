//! Filtering and regrouping keys that have already been counted, for `query -g`, `--where` and
//! `--by`. The stored key's columns take the place of a line's fields, and the same conditions and
//! transforms apply to them.

use std::borrow::Cow;

use jiff::{Timestamp, tz::TimeZone};
use memchr::memmem::Finder;

use super::condition::Condition;
use super::error::SpecError;
use super::measure::{Measure, MeasureTable, Measured, TableKind, time_sample, verdict_sample};
use super::pattern::{Greps, PatternCompiler};
use super::resources::Resources;
use super::term::Term;
use super::transform::Rewriter;
use crate::format::Dialect;
use crate::value::{
    DateOrder, NumberMarks, Sample, may_need_escaping, position_of, push_column, split_columns,
    unique_names,
};

/// The name of the only column of a raw key.
const RAW_COLUMN: &str = "key";

/// What a view's keys consist of.
#[derive(Clone, Copy, Default)]
pub struct StoredKey<'a> {
    /// Empty for raw keys.
    pub columns: &'a [String],
    /// Beside them, the terms that they were made by, where those are known.
    pub terms: &'a [Term],
}

impl<'a> From<&'a [String]> for StoredKey<'a> {
    fn from(columns: &'a [String]) -> StoredKey<'a> {
        StoredKey {
            columns,
            terms: &[],
        }
    }
}

/// Where a term finds its value in a stored key.
#[derive(Clone, Copy, Debug)]
struct KeyColumn {
    index: usize,
    /// The term gives here what it would on the lines. `path` does not, on a column of routes.
    is_as_in_lines: bool,
    /// The key is one column, which is not escaped.
    is_raw: bool,
    dialect: Dialect,
}

impl KeyColumn {
    /// Takes from `term` the transforms that the column has been through, so that `path|route` is the
    /// column that it has made.
    fn of(option: &'static str, term: &mut Term, key: StoredKey) -> Result<KeyColumn, SpecError> {
        let columns = key.columns;
        let names = Vec::from_iter(column_names(columns));
        let exact = names.iter().position(|&name| name == term.name);
        let Some(index) = exact.or_else(|| position_of(&names, term.name)) else {
            let names = names.join(", ");
            let problem = format!("the view has no such column; its columns are: {names}");
            return Err(SpecError::invalid(option, term.name, problem));
        };
        let made_by = key.terms.get(index).filter(|it| it.name == names[index]);
        let rest = made_by.and_then(|it| term.transforms.after(&it.transforms));
        let is_as_in_lines = rest.map(|rest| term.transforms = rest).is_some();
        Ok(KeyColumn {
            index,
            is_as_in_lines,
            is_raw: columns.is_empty(),
            dialect: Dialect {
                marks: NumberMarks::Plain.or_list_for(term.name),
                dates: DateOrder::Unknown,
            },
        })
    }

    #[inline(always)]
    fn value(self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        match self.is_raw || self.index == 0 && !may_need_escaping(key) {
            true => Some(key.into()),
            false => split_columns(key).nth(self.index),
        }
    }

    /// What `term` makes of a value. Unless the measure `takes_none`, one that stands for none is missing.
    fn measured<'v>(
        self,
        value: &'v [u8],
        term: &Term,
        takes_none: bool,
        rewriter: &'v mut Rewriter,
    ) -> Result<&'v [u8], Lack> {
        let present = |value| match takes_none || !self.dialect.marks.is_missing(value) {
            true => Ok(value),
            false => Err(Lack::Missing),
        };
        let value = rewriter.transform(&term.transforms, present(value)?, self.dialect);
        present(value.map_err(|_| Lack::Unreadable)?)
    }
}

/// The names of a key's `columns`. A raw key has one, called `key`.
pub fn column_names(columns: &[String]) -> impl Iterator<Item = &str> {
    let raw = columns.is_empty().then_some(RAW_COLUMN);
    columns.iter().map(String::as_str).chain(raw)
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
    /// Each with the column of each of its tests.
    conditions: Vec<(Vec<KeyColumn>, Condition)>,
    by: Vec<(KeyColumn, Term)>,
    /// All keys count toward one, which is empty.
    is_total: bool,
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
        KeyFilter::within(
            columns.into(),
            grep,
            vgrep,
            conditions,
            by,
            &Resources::default(),
        )
    }

    /// Its patterns and transforms draw on `resources`.
    pub fn within(
        key: StoredKey,
        grep: &[String],
        vgrep: &[String],
        conditions: &[String],
        by: &[String],
        resources: &Resources,
    ) -> Result<KeyFilter, SpecError> {
        let patterns =
            &mut PatternCompiler::new(resources, grep.len() + vgrep.len() + conditions.len());
        let greps = Greps::new(grep, vgrep, patterns)?;
        let columns = key.columns;
        let names = Vec::from_iter(column_names(columns));
        let by: Vec<_> = (Term::parse_lists("--by", by)?.into_iter())
            .map(|mut term| Ok((KeyColumn::of("--by", &mut term, key)?, term)))
            .collect::<Result<_, SpecError>>()?;
        let conditions = Condition::parse_all(conditions, patterns)?
            .into_iter()
            .map(|mut test| {
                let tested = (test.predicates.iter_mut())
                    .map(|it| KeyColumn::of("--where", &mut it.term, key));
                Ok((tested.collect::<Result<_, _>>()?, test))
            });
        let conditions: Vec<_> = conditions.collect::<Result<_, SpecError>>()?;
        let pinned = (0..names.len()).filter_map(|column| pinned(&conditions, column));
        let marks = (conditions.iter())
            .filter_map(|(_, test)| Some(vec![test.sole_predicate()?.needed_mark()?]));
        let filter = KeyFilter {
            needle: (marks.chain(pinned).max_by_key(Vec::len))
                .map(|text| Finder::new(&text).into_owned()),
            stored_columns: names.len(),
            is_total: false,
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

    /// The same, grouped by nothing.
    pub fn totalled(self) -> KeyFilter {
        KeyFilter {
            by: Vec::new(),
            is_total: true,
            columns: Vec::new(),
            ..self
        }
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
        let tested = (self.conditions.iter()).flat_map(|(columns, test)| {
            columns.iter().map(|column| column.index).zip(test.terms())
        });
        let grouped = self.by.iter().map(|(column, term)| (column.index, term));
        grouped.chain(tested)
    }

    /// Whether it does to keys what its terms would do to their lines.
    pub fn is_as_on_lines(&self) -> bool {
        let tested = self.conditions.iter().flat_map(|(columns, _)| columns);
        (tested.chain(self.by.iter().map(|(column, _)| column))).all(|it| it.is_as_in_lines)
    }

    /// The only key that can pass, where the conditions spell out each of its columns.
    pub fn sole_key(&self) -> Option<Vec<u8>> {
        let column = |index| pinned(&self.conditions, index);
        let columns: Option<Vec<_>> = (0..self.stored_columns).map(column).collect();
        Some(columns?.join(&b'\t'))
    }

    /// Whether different stored keys can give the same result.
    pub fn regroups(&self) -> bool {
        !self.by.is_empty() || self.is_total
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
        self.conditions.iter().all(|(columns, condition)| {
            let holds = condition.holds(|test| {
                let predicate = &condition.predicates[test];
                let Dialect { marks, .. } = columns[test].dialect;
                let value = columns[test].value(key).unwrap_or_default();
                let chain = &predicate.term.transforms;
                let value = self
                    .rewriter
                    .transform(chain, &value, columns[test].dialect);
                // What `--by` shows as a dash can be asked for as one.
                let dash = || predicate.asks_for_missing(marks).then_some(&b"-"[..]);
                let value = value.ok().or_else(dash).ok_or(())?;
                predicate.holds(value, marks).map_err(drop)
            });
            holds == Ok(true)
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
fn pinned(conditions: &[(Vec<KeyColumn>, Condition)], index: usize) -> Option<Vec<u8>> {
    let mut on_column = (conditions.iter()).filter(|(columns, _)| columns[0].index == index);
    let (column, text) = on_column
        .find_map(|(columns, test)| Some((columns[0], test.sole_predicate()?.sole_text()?)))?;
    let mut stored = Vec::new();
    match column.is_raw {
        true => stored.extend(text.bytes()),
        false => push_column(&mut stored, text.as_bytes()),
    }
    Some(stored)
}

/// Measures counted keys by their own columns, and by the time of their spans.
#[derive(Clone, Debug)]
pub struct ColumnSampler {
    tables: Vec<MeasureTable>,
    /// Beside `tables`, what each measures, as it was asked for.
    subjects: Vec<String>,
    /// Beside `tables`, the column of each term.
    columns: Vec<Vec<KeyColumn>>,
    rewriter: Rewriter,
}

impl ColumnSampler {
    /// Fails with the first of `tables` that is of no column.
    pub fn new(
        key: StoredKey,
        mut tables: Vec<MeasureTable>,
        resources: &Resources,
    ) -> Result<ColumnSampler, Box<MeasureTable>> {
        let subjects = Vec::from_iter(tables.iter().map(|table| table.subject.to_string()));
        let find = |term: &mut Term| {
            let column = KeyColumn::of("--measure", term, key).ok();
            column.filter(|column| !column.is_raw || term.name == RAW_COLUMN)
        };
        let column = |table: &mut MeasureTable| {
            let asked = table.clone();
            let found: Option<_> = table.subject.terms_mut().into_iter().map(find).collect();
            found.ok_or_else(|| Box::new(asked))
        };
        Ok(ColumnSampler {
            columns: tables.iter_mut().map(column).collect::<Result<_, _>>()?,
            subjects,
            tables,
            rewriter: local_rewriter(resources),
        })
    }

    /// Whether it finds in keys what its terms would in their lines.
    pub fn is_as_on_lines(&self) -> bool {
        self.columns.iter().flatten().all(|it| it.is_as_in_lines)
    }

    /// Has the files of `--geo` loaded, if a measure looks addresses up.
    pub fn load_geo(&self, resources: &Resources) -> Result<(), SpecError> {
        resources.load_geo(self.terms().map(|(_, term)| term))
    }

    /// The terms that it reads, each with the index of its column.
    pub fn terms(&self) -> impl Iterator<Item = (usize, &Term)> {
        let terms = self.tables.iter().flat_map(|table| table.subject.terms());
        (self.columns.iter().flatten().map(|column| column.index)).zip(terms)
    }

    /// Whether it needs to be told when a key occurred.
    pub fn measures_times(&self) -> bool {
        (self.tables.iter()).any(|table| table.kind == TableKind::Times)
    }

    pub fn tables(&self) -> &[MeasureTable] {
        &self.tables
    }

    /// The index of the table that gives `measure`, which must be one of those that it is for.
    pub fn index_for(&self, measure: &Measure) -> usize {
        let subject = measure.subject.as_ref().map(ToString::to_string);
        let gives = |(table, of): (&MeasureTable, &String)| {
            measure.follows_from(table.kind) && Some(of) == subject.as_ref()
        };
        (self.tables.iter().zip(&self.subjects))
            .position(gives)
            .expect("there is a table for each measure")
    }

    /// Visits what the key `stored` at `time` counts as in each table, with the table's index. Returns
    /// whether a value was left out for being no number.
    pub fn sample<E>(
        &mut self,
        stored: &[u8],
        time: Option<i64>,
        mut visit: impl FnMut(usize, Sample) -> Result<(), E>,
    ) -> Result<bool, E> {
        let mut is_unreadable = false;
        for (index, (table, columns)) in self.tables.iter().zip(&self.columns).enumerate() {
            let held;
            let sample = match &table.subject {
                Measured::Time => Ok(time_sample(time)),
                Measured::Field(term) => {
                    held = columns[0].value(stored).unwrap_or(stored.into());
                    let marks = columns[0].dialect.marks;
                    (columns[0].measured(&held, term, false, &mut self.rewriter))
                        .and_then(|value| table.sample(value, marks).map_err(|_| Lack::Unreadable))
                }
                Measured::Condition(condition) => (condition.holds(|test| {
                    let predicate = &condition.predicates[test];
                    let column = columns[test];
                    let marks = column.dialect.marks;
                    let held = column.value(stored).unwrap_or(stored.into());
                    let takes_none =
                        table.kind == TableKind::Count || predicate.asks_for_missing(marks);
                    let value =
                        column.measured(&held, &predicate.term, takes_none, &mut self.rewriter)?;
                    predicate.holds(value, marks).map_err(|_| Lack::Unreadable)
                }))
                .map(verdict_sample),
            };
            match sample {
                Ok(sample) => visit(index, sample)?,
                Err(lack) => is_unreadable |= lack == Lack::Unreadable,
            }
        }
        Ok(is_unreadable)
    }
}

/// Why a column gives a measure nothing.
#[derive(PartialEq)]
enum Lack {
    Missing,
    Unreadable,
}
