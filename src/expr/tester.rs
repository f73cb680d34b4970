//! Tests a condition on the rows of a block. A value that repeats is tested once.

use std::borrow::Cow;

use super::columns::{Columns, Values};
use super::condition::Condition;
use super::predicate::Predicate;
use super::repeats::Repeats;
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
        let mut testers = self.testers(columns, false);
        for &row in &*pending {
            match self.holds(&mut testers, row) {
                Ok(holds) => verdicts[row] = Some(holds),
                Err(reason) => untestable(row, reason),
            }
        }
        columns.verdicts[self.id.0] = verdicts;
        &columns.verdicts[self.id.0]
    }

    /// What its `testers` make of a row.
    #[inline(always)]
    pub fn holds(&self, testers: &mut [Tester], row: usize) -> Result<bool, Reason> {
        self.condition.holds(
            #[inline(always)]
            |test| testers[test].holds(row),
        )
    }

    pub fn prepare(&self, columns: &mut Columns, rows: &[usize], times: &[Option<i64>]) {
        (self.terms.iter()).for_each(|&term| columns.prepare(term, rows, times));
    }

    /// One for each test, in the rows that have been prepared. If they `need_values`, one that stands for none is
    /// missing, unless the test asks about that.
    pub fn testers<'c>(&'c self, columns: &'c Columns, need_values: bool) -> Vec<Tester<'c>> {
        let tester = |(&term, predicate): (&TermId, &'c Predicate)| {
            let marks = columns.terms.operand(term).marks;
            let firsts = columns.repeats(term).map_or(&[][..], Repeats::firsts);
            Tester {
                columns,
                term,
                values: columns.values(term),
                predicate,
                marks,
                needs_value: need_values && !predicate.asks_for_missing(marks),
                firsts,
                verdicts: vec![None; firsts.len()],
            }
        };
        let tests = self.terms.iter().zip(&self.condition.predicates);
        tests.map(tester).collect()
    }
}

/// One test, on one column.
pub struct Tester<'c> {
    columns: &'c Columns<'c>,
    term: TermId,
    values: Values<'c>,
    predicate: &'c Predicate,
    marks: NumberMarks,
    needs_value: bool,
    /// Empty where no repeats are known.
    firsts: &'c [u16],
    /// By first row.
    verdicts: Vec<Option<bool>>,
}

impl Tester<'_> {
    #[inline(always)]
    pub fn holds(&mut self, row: usize) -> Result<bool, Reason> {
        let Some(first) = self.firsts.get(row).copied().map(usize::from) else {
            return self.test(row);
        };
        match self.verdicts[first] {
            Some(holds) => Ok(holds),
            None => (self.test(row)).inspect(|&holds| self.verdicts[first] = Some(holds)),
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
