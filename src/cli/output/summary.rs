//! What is said of a ranking beside its rows.

use anyhow::Result;

use super::show_measure;
use crate::cli::time::{describe_window, local};
use crate::query::{Counts, Coverage, Measure};
use crate::store::{Amount, Tallies};

/// All of an answer but its rows.
#[derive(Clone, Debug)]
pub struct Summary {
    pub view: Option<String>,
    /// The length of a window that ends now, such as `5m`.
    pub window_name: Option<String>,
    /// Empty where keys are raw bytes.
    pub columns: Vec<String>,
    pub measure: Measure,
    /// Over all keys, printed or not.
    pub total: Amount,
    /// Present where two windows are compared.
    pub baseline_total: Option<Amount>,
    pub coverage: Coverage,
    pub tallies: Option<Tallies>,
    pub warnings: Vec<String>,
}

impl Summary {
    pub fn of(counts: &Counts, columns: &[String]) -> Result<Summary> {
        Ok(Summary {
            view: None,
            window_name: None,
            columns: columns.to_vec(),
            measure: counts.measure(),
            total: counts.total()?,
            baseline_total: counts.baseline_total()?,
            coverage: Coverage::default(),
            tallies: None,
            warnings: Vec::new(),
        })
    }

    /// `measure` as a percentage of the total, where sums of both signs leave that a meaning.
    pub fn share(&self, measure: i128) -> String {
        let share = measure as f64 / self.total.measure(self.measure.has_sum) as f64;
        if (0.0..=1.0).contains(&share) {
            format!("{:.1}%", share * 100.0)
        } else {
            "-".to_owned()
        }
    }

    pub(super) fn show(&self, measure: i128) -> String {
        show_measure(measure, self.measure.has_sum)
    }

    pub(super) fn show_amount(&self, amount: Amount) -> String {
        self.show(amount.measure(self.measure.has_sum))
    }

    pub(super) fn show_change(&self, score: i128) -> String {
        format!("{}{}", if score > 0 { "+" } else { "" }, self.show(score))
    }

    pub(super) fn compares(&self) -> bool {
        self.baseline_total.is_some()
    }
}

/// What a reader must be told where an answer covers other times than were asked for.
pub fn coverage_warnings(coverage: &Coverage) -> Vec<String> {
    let widened = coverage.window.filter(|_| coverage.widened);
    let widened = widened.map(|window| {
        format!(
            "the window was widened to the spans that are kept: {}",
            describe_window(window)
        )
    });
    let dropped = coverage
        .dropped_before
        .map(|time| format!("counts from before {} are no longer kept", local(time)));
    let uneven = coverage
        .window
        .zip(coverage.baseline)
        .filter(|&(window, baseline)| window.seconds() != baseline.seconds());
    let uneven = uneven.map(|(_, baseline)| {
        format!(
            "the earlier window is of another length: {}",
            describe_window(baseline)
        )
    });
    widened.into_iter().chain(uneven).chain(dropped).collect()
}
