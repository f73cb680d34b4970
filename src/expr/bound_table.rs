//! Reads what the rows of a block give one measure table.

use super::columns::Columns;
use super::measure::{MeasureTable, Measured, TableKind, time_sample, verdict_sample};
use super::selection::Selection;
use super::terms::{Binder, TermId};
use super::tester::BoundCondition;
use crate::format::Reason;
use crate::value::Sample;

pub struct BoundTable {
    table: MeasureTable,
    subject: Subject,
}

enum Subject {
    Field(TermId),
    Condition(BoundCondition),
    Time,
}

impl BoundTable {
    pub fn new(table: &MeasureTable, binder: &mut Binder) -> BoundTable {
        BoundTable {
            subject: match &table.subject {
                Measured::Field(term) => Subject::Field(binder.bind(term)),
                Measured::Condition(test) => Subject::Condition(BoundCondition::new(test, binder)),
                Measured::Time => Subject::Time,
            },
            table: table.clone(),
        }
    }

    pub fn prepare(&self, columns: &mut Columns, rows: &[usize], times: &[Option<i64>]) {
        match &self.subject {
            Subject::Field(term) => columns.prepare(*term, rows, times),
            Subject::Condition(bound) => bound.prepare(columns, rows, times),
            Subject::Time => {}
        }
    }

    /// By row. It rejects the rows whose value is there and cannot be read.
    pub fn read<'c>(
        &self,
        columns: &'c Columns,
        selection: &mut Selection,
        times: &[Option<i64>],
    ) -> Vec<Sample<'c>> {
        let mut samples = vec![Sample::Missing; columns.fields.lines.len()];
        let mut note = |row: usize, sample| match sample {
            Ok(sample) => {
                samples[row] = sample;
                Ok(())
            }
            Err(reason) if Reason::is_absence(&reason) => Ok(()),
            Err(reason) => Err(reason),
        };
        match self.subject {
            Subject::Field(term) => {
                let values = columns.values(term);
                let operand = columns.terms.operand(term);
                selection.try_each(|row| {
                    if columns.lacks_value(values, term, row) {
                        return Ok(());
                    }
                    let sample = columns.present(values, term, row).and_then(|value| {
                        (self.table.sample(value, operand.marks))
                            .map_err(|error| Reason::Number(operand.name, error))
                    });
                    note(row, sample)
                });
            }
            Subject::Condition(ref bound) => {
                let needs_values = self.table.kind == TableKind::Share;
                let mut failed = Vec::new();
                bound.test_each(columns, needs_values, selection.rows(), |row, verdict| {
                    if let Err(reason) = note(row, verdict.map(verdict_sample)) {
                        failed.push((row, reason));
                    }
                });
                selection.reject(failed);
            }
            Subject::Time => {
                selection
                    .try_each(|row| note(row, Ok(time_sample(times.get(row).copied().flatten()))));
            }
        }
        samples
    }
}
