//! The rows of a block that a view may still count, and why the others are out.

use std::borrow::Cow;
use std::sync::LazyLock;

use super::outcome::Outcome;
use super::repeats::MOST_ROWS;
use crate::format::Reason;

/// Stands for a row that is selected.
const NO_CAUSE: u16 = u16::MAX;

/// Copying them is quicker than counting, for each view and block.
static ALL_ROWS: LazyLock<Vec<usize>> = LazyLock::new(|| (0..MOST_ROWS).collect());

pub struct Selection {
    /// In order.
    rows: Vec<usize>,
    /// For each row of the block, an index into `causes`.
    cause_of: Vec<u16>,
    /// Each with the number of its rows.
    causes: Vec<(Outcome<'static>, usize)>,
}

impl Selection {
    pub fn all(rows: usize) -> Selection {
        Selection {
            rows: ALL_ROWS[..rows].to_vec(),
            cause_of: vec![NO_CAUSE; rows],
            causes: Vec::new(),
        }
    }

    pub fn rows(&self) -> &[usize] {
        &self.rows
    }

    /// What became of a row that is not selected.
    #[inline]
    pub fn cause(&self, row: usize) -> Option<&Outcome<'static>> {
        let (cause, _) = self.causes.get(usize::from(self.cause_of[row]))?;
        Some(cause)
    }

    pub fn causes(&self) -> &[(Outcome<'static>, usize)] {
        &self.causes
    }

    /// Leaves out the rows that do not pass, all for one cause.
    #[inline(always)]
    pub fn filter(&mut self, cause: Outcome<'static>, mut passes: impl FnMut(usize) -> bool) {
        let next_cause = self.causes.len() as u16;
        let mut kept = 0;
        // Without a branch, since a condition may hold for any share of the rows.
        for index in 0..self.rows.len() {
            let row = self.rows[index];
            let is_kept = passes(row);
            self.cause_of[row] = if is_kept { NO_CAUSE } else { next_cause };
            self.rows[kept] = row;
            kept += usize::from(is_kept);
        }
        if kept < self.rows.len() {
            self.add_cause(cause, self.rows.len() - kept);
        }
        self.rows.truncate(kept);
    }

    /// Leaves out all that are left.
    pub fn clear(&mut self, cause: Outcome<'static>) {
        if !self.rows.is_empty() {
            let cause = self.add_cause(cause, self.rows.len());
            // Other causes are lower, and this needs no branch.
            (self.cause_of.iter_mut()).for_each(|own| *own = cause.min(*own));
            self.rows.clear();
        }
    }

    /// Leaves out these rows, each for the first of its causes, unless it is out already.
    pub fn remove(&mut self, rows: impl IntoIterator<Item = (usize, Outcome<'static>)>) {
        let causes = self.causes.len();
        for (row, cause) in rows {
            if self.cause_of[row] == NO_CAUSE {
                self.cause_of[row] = self.add_cause(cause, 1);
            }
        }
        if self.causes.len() > causes {
            self.rows.retain(|&row| self.cause_of[row] == NO_CAUSE);
        }
    }

    pub fn reject(&mut self, rows: impl IntoIterator<Item = (usize, Reason)>) {
        self.remove((rows.into_iter()).map(|(row, reason)| (row, Outcome::Rejected(reason))));
    }

    /// Visits each row, and rejects those that fail.
    #[inline(always)]
    pub fn try_each(&mut self, mut visit: impl FnMut(usize) -> Result<(), Reason>) {
        let mut failed = Vec::new();
        for &row in &self.rows {
            if let Err(reason) = visit(row) {
                failed.push((row, reason));
            }
        }
        self.reject(failed);
    }

    fn add_cause(&mut self, cause: Outcome<'static>, rows: usize) -> u16 {
        debug_assert!(self.causes.len() < usize::from(NO_CAUSE));
        self.causes.push((cause, rows));
        self.causes.len() as u16 - 1
    }
}

/// The values of `rows`, which are in order. An empty column stays empty.
pub fn gather<'c, T: Copy>(column: &'c [T], rows: &[usize]) -> Cow<'c, [T]> {
    match *rows {
        _ if column.is_empty() => Cow::Borrowed(column),
        [first, .., last] if last - first + 1 == rows.len() => Cow::Borrowed(&column[first..=last]),
        _ => rows.iter().map(|&row| column[row]).collect(),
    }
}
