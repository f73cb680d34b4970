//! Tests a condition on the rows of a block. A value that repeats is tested once.

use std::borrow::Cow;

use super::columns::{Columns, Values};
use super::condition::Condition;
use super::predicate::Predicate;
use super::repeats::{MOST_ROWS, Repeats};
use super::terms::{Binder, ConditionId, TermId};
use crate::format::Reason;
use crate::value::{NumberMarks, intern};

/// A condition with the term of each of its tests.
pub struct BoundCondition {
    pub condition: Condition,
    pub terms: Vec<TermId>,
    id: ConditionId,
}

impl BoundCondition {
    pub fn new(condition: &Condition, binder: &mut Binder) -> BoundCondition {
        let terms = Vec::from_iter(condition.terms().map(|term| binder.bind(term)));
        let known = (condition.label, terms.clone());
        BoundCondition {
            id: ConditionId(intern(&mut binder.terms.conditions, known)),
            terms,
            condition: condition.clone(),
        }
    }

    /// The verdicts by row, in which those of `rows` are filled in unless another view has done so.
    /// `untestable` is told of the rows that have none.
    pub fn test<'c>(
        &self,
        columns: &'c mut Columns,
        rows: &[usize],
        times: &[Option<i64>],
        mut untestable: impl FnMut(usize, Reason),
    ) -> &'c [Option<bool>] {
        let mut verdicts = std::mem::take(&mut columns.verdicts[self.id.0]);
        let pending = match verdicts.is_empty() {
            true => Cow::Borrowed(rows),
            false => (rows.iter().copied())
                .filter(|&row| verdicts[row].is_none())
                .collect(),
        };
        verdicts.resize(columns.fields.lines.len(), None);
        self.prepare(columns, &pending, times);
        let by_row = &mut verdicts[..];
        self.test_each(columns, false, &pending, |row, verdict| match verdict {
            Ok(holds) => by_row[row] = Some(holds),
            Err(reason) => untestable(row, reason),
        });
        columns.verdicts[self.id.0] = verdicts;
        &columns.verdicts[self.id.0]
    }

    /// Visits the verdict of each of `rows`, which have been prepared. If the tests `need_values`, one that stands
    /// for none is missing, unless the test asks about that.
    #[inline(always)]
    pub fn test_each(
        &self,
        columns: &Columns,
        need_values: bool,
        rows: &[usize],
        mut visit: impl FnMut(usize, Result<bool, Reason>),
    ) {
        let testers = self.testers(columns, need_values);
        // Apart, so that the usual loop keeps all that it needs in registers.
        if self.condition.sole_predicate().is_some() {
            let mut only = testers[0].remembering();
            return rows.iter().for_each(|&row| visit(row, only(row)));
        }
        let mut tests = Vec::from_iter(testers.iter().map(Tester::remembering));
        for &row in rows {
            visit(row, self.condition.holds(|test| tests[test](row)));
        }
    }

    pub fn prepare(&self, columns: &mut Columns, rows: &[usize], times: &[Option<i64>]) {
        (self.terms.iter()).for_each(|&term| columns.prepare(term, rows, times));
    }

    fn testers<'c>(&'c self, columns: &'c Columns, need_values: bool) -> Vec<Tester<'c>> {
        let tester = |(&term, predicate): (&TermId, &'c Predicate)| {
            let marks = columns.terms.operand(term).marks;
            Tester {
                columns,
                term,
                values: columns.values(term),
                predicate,
                marks,
                needs_value: need_values && !predicate.asks_for_missing(marks),
            }
        };
        let tests = self.terms.iter().zip(&self.condition.predicates);
        tests.map(tester).collect()
    }
}

/// One test, on one column.
struct Tester<'c> {
    columns: &'c Columns<'c>,
    term: TermId,
    values: Values<'c>,
    predicate: &'c Predicate,
    marks: NumberMarks,
    needs_value: bool,
}

impl Tester<'_> {
    /// Its test of a row, which is made once for a value that repeats.
    #[inline(always)]
    fn remembering(&self) -> impl FnMut(usize) -> Result<bool, Reason> {
        let firsts = self
            .columns
            .repeats(self.term)
            .map_or(&[][..], Repeats::firsts);
        let mut by_first = [None; MOST_ROWS];
        move |row| {
            let Some(&first) = firsts.get(row) else {
                return self.test(row);
            };
            let known = &mut by_first[usize::from(first) % MOST_ROWS];
            known.map_or_else(|| self.test(row).inspect(|&holds| *known = Some(holds)), Ok)
        }
    }

    #[inline]
    fn test(&self, row: usize) -> Result<bool, Reason> {
        let name = || self.columns.terms.operand(self.term).name;
        if self.needs_value && self.columns.lacks_value(self.values, self.term, row) {
            return Err(Reason::NoField(name()));
        }
        let value = self.columns.present(self.values, self.term, row)?;
        (self.predicate.holds(value, self.marks)).map_err(|error| Reason::Number(name(), error))
    }
}
