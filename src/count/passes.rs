//! Divides a job of many views into passes over its lines, each for a few of them.
//!
//! A full batch writes a run for each table and partition that it has met. If every line went to all
//! views at once, twice the views would fill twice the batches, each with twice the runs. In passes a
//! batch meets only a few views, so the runs grow in step with the views.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Result;
use super::job::{Body, Job, Source, Target};

/// A pass counts about this many keys, which the smallest batch holds.
const KEYS_PER_PASS: usize = 50_000;
/// It has at least this many tables, beside which parsing the lines again costs little.
const LEAST_TABLES: usize = 32;

pub(super) struct Passes<I> {
    jobs: I,
    job: Option<Job>,
    /// The views that the job is still to be read for.
    later: VecDeque<Arc<Source>>,
}

impl<I: Iterator<Item = Result<Job>>> Passes<I> {
    pub fn over(jobs: I) -> Self {
        Passes {
            jobs,
            job: None,
            later: VecDeque::new(),
        }
    }

    /// A job with the views of one pass, and whether its lines have been read before.
    pub fn advance(&mut self) -> Result<Option<(&Job, bool)>> {
        let is_repeat = !self.later.is_empty();
        if let Some((job, source)) = self.job.as_mut().zip(self.later.pop_front()) {
            job.source = source;
        } else {
            // Other threads may wait for its tickets while this one waits for work.
            self.job = None;
            self.job = self.jobs.next().transpose()?;
            self.later = self.job.as_mut().map(split_off_views).unwrap_or_default();
        }
        Ok(self.job.as_ref().map(|job| (job, is_repeat)))
    }
}

/// Leaves `job` the views of its first pass, and returns those of the others.
fn split_off_views(job: &mut Job) -> VecDeque<Arc<Source>> {
    let mut later = VecDeque::new();
    // Records are framed for one view at a time, and a range is read for only one.
    let (Body::Lines(chunk), Some(source)) = (&job.body, Arc::get_mut(&mut job.source)) else {
        return later;
    };
    let enough = LEAST_TABLES.max(KEYS_PER_PASS / chunk.lines.max(1) as usize);
    let tables_of = |target: &Target| 1 + target.spec.tables().len();
    let mut left: usize = source.targets.iter().map(tables_of).sum();
    let mut tables = 0;
    for view in (1..source.targets.len()).rev() {
        tables += tables_of(&source.targets[view]);
        if tables >= enough && left - tables >= enough {
            left -= std::mem::take(&mut tables);
            later.push_front(Arc::new(Source {
                id: source.id,
                name: Arc::clone(&source.name),
                log: Arc::clone(&source.log),
                targets: source.targets.split_off(view),
                tickets: source.tickets.split_off(view.min(source.tickets.len())),
            }));
        }
    }
    later
}
