//! Reads what the rows of a block add to a view's sum. Views that sum the same field read it once.

use super::columns::Columns;
use super::selection::Selection;
use super::term::Term;
use super::terms::{Binder, TermId};
use crate::format::Reason;
use crate::value::{Number, intern};

/// No summand is so low.
const UNREAD: i128 = i128::MIN;

pub struct BoundSum {
    term: TermId,
    forgives_absence: bool,
    /// An index into the sums of the terms.
    id: usize,
}

impl BoundSum {
    pub fn new(term: &Term, binder: &mut Binder) -> BoundSum {
        let term = binder.bind(term);
        let forgives_absence = binder.spec.forgives_absence;
        BoundSum {
            term,
            forgives_absence,
            id: intern(&mut binder.terms.sums, (term, forgives_absence)),
        }
    }

    /// Rejects the rows that have no number.
    pub fn read(&self, columns: &mut Columns, selection: &mut Selection, times: &[Option<i64>]) {
        columns.prepare(self.term, selection.rows(), times);
        let mut summands = std::mem::take(&mut columns.summands[self.id]);
        summands.resize(columns.fields.lines.len(), UNREAD);
        let values = columns.values(self.term);
        let operand = columns.terms.operand(self.term);
        selection.try_each(|row| {
            if summands[row] != UNREAD {
                return Ok(());
            }
            summands[row] = match columns.present(values, self.term, row) {
                Err(reason) if self.forgives_absence && reason.is_absence() => 0,
                Err(reason) => return Err(reason),
                Ok(value) => match Number::read(value, operand.marks).and_then(Number::summand) {
                    Ok(summand) => summand,
                    Err(_) if self.forgives_absence && operand.marks.is_missing(value) => 0,
                    Err(_) if operand.marks.is_dash(value) || columns.is_blank(row) => 0,
                    Err(error) => return Err(Reason::Number(operand.name, error)),
                },
            };
            Ok(())
        });
        columns.summands[self.id] = summands;
    }

    /// By row, in those that have been read.
    pub fn summands<'c>(&self, columns: &'c Columns) -> &'c [i128] {
        &columns.summands[self.id]
    }
}
