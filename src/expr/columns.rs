//! The values of the terms in one block. A column is made when a view first asks for it, and a row is
//! transformed only once a view has selected it. Later views find both done. A value that [repeats](Repeats)
//! is transformed in its first row alone.

use std::borrow::Cow;

use super::provenance::Provenance;
use super::repeats::Repeats;
use super::selection::Selection;
use super::terms::{InputId, Locator, Operand, TermId, Terms};
use super::transform::Rewriter;
use crate::format::{Column, Fields, LineKind, Reason};
use crate::value::NumberMarks;

/// Transformed values of more bytes than this in all are freed between two steps.
pub const TRANSFORMED_BYTES: usize = 512 << 10;

/// Of a transformed value.
const USUAL_BYTES: usize = 32;
/// Repeats are sought in a column once a view has selected one row in so many.
const SELECTED_FOR_REPEATS: usize = 4;

#[derive(Clone, Default)]
struct Input<'a> {
    /// Empty until it is asked for.
    column: Column<'a>,
    is_complete: bool,
    /// `None` until they are sought.
    repeats: Option<Option<Repeats>>,
}

impl Input<'_> {
    fn repeats_for(&self, operand: &Operand) -> Option<&Repeats> {
        // What a time becomes may depend on its line.
        (self.repeats.as_ref()?.as_ref()).filter(|_| operand.view.is_none())
    }
}

#[derive(Clone, Copy)]
enum Cell {
    Pending,
    /// An index into the failures.
    Failed(u32),
    /// Where it starts and ends in the text.
    Text(u32, u32),
}

#[derive(Clone, Default)]
pub struct Transformed {
    cells: Vec<Cell>,
    text: Vec<u8>,
    failures: Vec<Reason>,
}

/// One term's values, by row.
#[derive(Clone, Copy)]
pub enum Values<'c> {
    AsWritten(&'c [Option<&'c [u8]>]),
    Transformed(&'c Transformed),
}

impl<'c> Values<'c> {
    #[inline(always)]
    pub fn get(self, row: usize) -> Option<&'c [u8]> {
        match self {
            Values::AsWritten(column) => column[row],
            Values::Transformed(column) => match column.cells[row] {
                Cell::Text(start, end) => Some(&column.text[start as usize..end as usize]),
                Cell::Pending | Cell::Failed(_) => None,
            },
        }
    }

    /// Those of `rows`, which all have one.
    pub fn of_rows(self, rows: &[usize]) -> Vec<&'c [u8]> {
        let rows = rows.iter();
        // Apart, so that neither loop asks which it is.
        match self {
            Values::AsWritten(column) => rows.map(|&row| column[row].unwrap_or_default()).collect(),
            Values::Transformed(_) => rows.map(|&row| self.get(row).unwrap_or_default()).collect(),
        }
    }

    /// All end to end, where they lie so.
    pub fn joined(self) -> Option<&'c [u8]> {
        match self {
            Values::AsWritten(_) => None,
            Values::Transformed(column) => Some(&column.text),
        }
    }
}

pub struct Columns<'a> {
    pub fields: &'a Fields<'a>,
    pub terms: &'a Terms,
    provenance: &'a Provenance,
    rewriter: &'a mut Rewriter,
    /// Beside the inputs of `terms`.
    inputs: Vec<Input<'a>>,
    /// Beside the operands of `terms`.
    transformed: Vec<Transformed>,
    transformed_bytes: usize,
    /// Beside the conditions of `terms`: by row, what a view has found. Empty until one has tested it.
    pub verdicts: Vec<Vec<Option<bool>>>,
    /// Beside the sums of `terms`, in the same way.
    pub summands: Vec<Vec<i128>>,
    /// A blank line that a view keeps has every field, empty.
    blank_rows: Vec<usize>,
}

impl<'a> Columns<'a> {
    pub fn new(
        fields: &'a Fields<'a>,
        terms: &'a Terms,
        provenance: &'a Provenance,
        rewriter: &'a mut Rewriter,
    ) -> Columns<'a> {
        let blank = (fields.not_data.iter()).filter(|(_, kind)| *kind == LineKind::Blank);
        Columns {
            fields,
            terms,
            provenance,
            rewriter,
            inputs: vec![Input::default(); terms.inputs.len()],
            transformed: vec![Transformed::default(); terms.operands.len()],
            transformed_bytes: 0,
            verdicts: vec![Vec::new(); terms.conditions.len()],
            summands: vec![Vec::new(); terms.sums.len()],
            blank_rows: blank.map(|&(row, _)| row).collect(),
        }
    }

    pub fn is_blank(&self, row: usize) -> bool {
        self.blank_rows.binary_search(&row).is_ok()
    }

    /// Supplies the values that a view finds for itself.
    pub fn set_input(&mut self, input: InputId, mut column: Column<'a>) {
        for &row in &self.blank_rows {
            column[row].get_or_insert(b"");
        }
        self.inputs[input.0] = Input {
            is_complete: column.iter().flatten().count() == column.len(),
            // A blank line fares otherwise than an empty value.
            repeats: (!self.blank_rows.is_empty()).then_some(None),
            column,
        };
    }

    /// Makes the column of `term` before its transforms.
    pub fn load(&mut self, term: TermId) {
        let input = self.terms.operand(term).input;
        if !self.inputs[input.0].column.is_empty() {
            return;
        }
        let nothing = || vec![None; self.fields.lines.len()];
        let column = match self.terms.locator(term) {
            Locator::Field(field) => self.fields.column(field),
            Locator::Provenance(index, own) => {
                let own = own.map_or_else(nothing, |field| self.fields.column(field));
                let provenance = self.provenance;
                own.into_iter()
                    .map(|own| provenance.get(index, own))
                    .collect()
            }
            Locator::Line => self.fields.lines.iter().copied().map(Some).collect(),
            Locator::Own { .. } | Locator::Nowhere => nothing(),
        };
        self.set_input(input, column);
    }

    /// Works `term` out for `rows`. `times` are those of the view that asks, or empty.
    pub fn prepare(&mut self, term: TermId, rows: &[usize], times: &[Option<i64>]) {
        self.load(term);
        let operand = self.terms.operand(term);
        let input = &mut self.inputs[operand.input.0];
        if rows.len() * SELECTED_FOR_REPEATS >= input.column.len() {
            (input.repeats).get_or_insert_with(|| Repeats::in_column(&input.column));
        }
        if operand.transforms.is_empty() {
            return;
        }
        let repeats = input.repeats_for(operand);
        let firsts = repeats.map_or(Cow::Borrowed(rows), |it| it.firsts_of(rows));
        let input = &input.column;
        let Transformed {
            cells,
            text,
            failures,
        } = &mut self.transformed[term.0];
        cells.resize(input.len(), Cell::Pending);
        text.reserve(USUAL_BYTES * firsts.len());
        let bytes_before = text.len();
        let default = operand.transforms.default_value();
        let is_absent = |row| match self.terms.locator(term) {
            Locator::Field(field) => {
                (self.fields.why_missing(field, row, operand.name)).is_absence()
            }
            _ => true,
        };
        self.rewriter.view = operand.view.unwrap_or_default();
        self.rewriter.levels = operand.levels;
        for &row in &*firsts {
            let start = text.len();
            let value = match (cells[row], input[row], default) {
                (Cell::Pending, Some(value), _) => value,
                (Cell::Pending, None, Some(default)) if is_absent(row) => {
                    text.extend_from_slice(default.as_bytes());
                    cells[row] = Cell::Text(start as u32, text.len() as u32);
                    continue;
                }
                _ => continue,
            };
            if operand.view.is_some() {
                self.rewriter.line_time = times.get(row).copied().flatten();
            }
            match (self.rewriter).append(&operand.transforms, value, operand.dialect, text) {
                Ok(()) => {}
                Err(_) if self.blank_rows.binary_search(&row).is_ok() => {}
                Err(error) => {
                    cells[row] = Cell::Failed(failures.len() as u32);
                    failures.push(error.in_field(operand.name));
                    continue;
                }
            }
            cells[row] = Cell::Text(start as u32, text.len() as u32);
        }
        if let Some(firsts) = repeats.map(Repeats::firsts) {
            (rows.iter()).for_each(|&row| cells[row] = cells[usize::from(firsts[row])]);
        }
        self.rewriter.trim();
        self.transformed_bytes += text.len() - bytes_before;
    }

    /// Like [`prepare`](Self::prepare), and rejects the rows that have no value.
    pub fn require(&mut self, term: TermId, selection: &mut Selection, times: &[Option<i64>]) {
        self.prepare(term, selection.rows(), times);
        let input = &self.inputs[self.terms.operand(term).input.0];
        if !(input.is_complete && self.transformed[term.0].failures.is_empty()) {
            let values = self.values(term);
            selection.try_each(|row| self.present(values, term, row).map(drop));
        }
    }

    /// Those of a term that has been prepared, where they are known.
    pub fn repeats(&self, term: TermId) -> Option<&Repeats> {
        let operand = self.terms.operand(term);
        self.inputs[operand.input.0].repeats_for(operand)
    }

    /// The values of a term that has been loaded, before its transforms.
    pub fn input(&self, term: TermId) -> &Column<'a> {
        &self.inputs[self.terms.operand(term).input.0].column
    }

    /// The values of a term, in the rows for which it has been prepared.
    pub fn values(&self, term: TermId) -> Values<'_> {
        match self.terms.operand(term).transforms.is_empty() {
            true => Values::AsWritten(self.input(term)),
            false => Values::Transformed(&self.transformed[term.0]),
        }
    }

    /// The value of a row in the `values` of `term`, or why there is none.
    #[inline(always)]
    pub fn present<'c>(
        &self,
        values: Values<'c>,
        term: TermId,
        row: usize,
    ) -> Result<&'c [u8], Reason> {
        values.get(row).ok_or_else(|| self.why_missing(term, row))
    }

    /// Whether a row has what stands for no value, before the transforms of `term` or after them.
    #[inline(always)]
    pub fn lacks_value(&self, values: Values, term: TermId, row: usize) -> bool {
        let operand = self.terms.operand(term);
        let is_missing = |value: Option<&[u8]>, marks: NumberMarks| {
            value.is_some_and(|value| marks.is_missing(value))
        };
        is_missing(values.get(row), operand.marks)
            || matches!(values, Values::Transformed(_))
                && is_missing(self.input(term)[row], operand.dialect.marks)
    }

    #[cold]
    pub fn why_missing(&self, term: TermId, row: usize) -> Reason {
        let Operand { name, .. } = *self.terms.operand(term);
        let column = &self.transformed[term.0];
        match (column.cells.get(row), self.terms.locator(term)) {
            (Some(&Cell::Failed(index)), _) => column.failures[index as usize].clone(),
            (_, Locator::Field(field)) => self.fields.why_missing(field, row, name),
            _ => Reason::NoField(name),
        }
    }

    pub fn transformed_bytes(&self) -> usize {
        self.transformed_bytes
    }

    /// Frees the transformed values if long lines have made them large.
    pub fn trim(&mut self) {
        if self.transformed_bytes > TRANSFORMED_BYTES {
            self.transformed.fill_with(Transformed::default);
            self.transformed_bytes = 0;
        }
    }
}
