//! A progress bar on a terminal, which appears only once the work has turned out to be long.

use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressStyle};

use crate::ingest::ShowProgress;

const SHOWN_AFTER: Duration = Duration::from_millis(700);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Keeps a message from being written across the bar.
pub fn suspend<T>(write: impl FnOnce() -> T) -> T {
    BARS.suspend(write)
}

pub struct ProgressBar(indicatif::ProgressBar);

impl ProgressBar {
    /// Runs `work`, which tells the function that it is given how far it has come.
    pub fn during<T>(work: impl FnOnce(ShowProgress) -> T) -> T {
        let bar = ProgressBar(indicatif::ProgressBar::hidden());
        work(&|bytes, total| bar.set(bytes, total))
    }

    /// `total` is unknown for a pipe.
    fn set(&self, bytes: u64, total: Option<u64>) {
        if let Some(total) = total {
            self.0.set_length(total.max(bytes));
        }
        self.0.set_position(bytes);
        if self.0.is_hidden() && !BARS.is_hidden() && self.0.elapsed() >= SHOWN_AFTER {
            let template = match total {
                Some(_) => "{wide_bar} {percent:>3}%  {decimal_bytes_per_sec}  {eta} left",
                None => "{spinner} {decimal_bytes}  {decimal_bytes_per_sec}",
            };
            self.0.set_style(
                ProgressStyle::with_template(template).expect("the templates are valid"),
            );
            BARS.add(self.0.clone());
        }
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
