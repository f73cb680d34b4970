//! A ranking in the Prometheus text format.

use std::io::Write;

use anyhow::Result;

use super::{Stdout, Summary};
use crate::cli::usage;
use crate::daemon::metrics::{Page, Subject};
use crate::query::Ranking;

/// Each key is a series that a Prometheus server must keep, and the page is built in memory.
const MOST_KEYS: usize = 1000;

pub fn write(summary: &Summary, ranking: &mut Ranking, out: &mut Stdout) -> Result<()> {
    let subject = Subject {
        view: summary.view.as_deref(),
        window_name: summary.window_name.as_deref(),
        has_sum: summary.measure.has_sum,
        compares: summary.compares(),
        total: summary.total,
        window: summary.coverage.window,
    };
    let mut page = Page::default();
    if !page.add_ranking(&subject, ranking, MOST_KEYS)? {
        return Err(usage(format!(
            "-o prom gives {MOST_KEYS} keys at most, since each is a series: lower -n"
        )));
    }
    Ok(out.write_all(page.into_text().as_bytes())?)
}
