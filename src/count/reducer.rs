//! A reduce thread. It takes jobs one after another, and runs their records through a pipeline into a
//! sink. The pipeline is kept for as long as the views and formats stay.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use jiff::tz::TimeZone;

use super::Result;
use super::counter::Counter;
use super::findings::Findings;
use super::job::{Body, Job, Target, chunk_records, line_records};
use super::passes::Passes;
use super::sink::Sink;
use crate::expr::Pipeline;
use crate::format::{FrameState, Framer, LinePlace, Record};
use crate::source::PlainFile;
use crate::store::RejectSet;

/// Small enough to leave the combiner in the cache.
const RANGE_READ_BYTES: usize = 128 << 10;
/// Many views outgrow the cache anyway, and each pays for the short block that ends a read.
const MOST_READ_FACTOR: usize = 4;

pub struct Reducer {
    pub zone: TimeZone,
    pub max_line: usize,
    /// A lasting store keeps rejected lines, and notes logs that are off the clock.
    pub is_lasting: bool,
}

impl Reducer {
    pub fn reduce(
        &self,
        counter: &mut Counter,
        jobs: impl IntoIterator<Item = Result<Job>>,
    ) -> Result<Findings> {
        let mut findings = Findings::default();
        let mut buffer = Vec::new();
        let mut kept: Option<(Vec<Target>, Pipeline)> = None;
        let mut passes = Passes::over(jobs.into_iter());
        while let Some((job, is_repeat)) = passes.advance()? {
            let started = Instant::now();
            let targets = &job.source.targets;
            kept.take_if(|(served, _)| !read_alike(served, targets));
            let (_, pipeline) = kept.get_or_insert_with(|| {
                let inputs: Vec<_> = targets.iter().map(Target::input).collect();
                (targets.clone(), Pipeline::new(&inputs, self.zone.clone()))
            });
            pipeline.set_source(&job.source.log);
            pipeline.set_tickets(&job.source.tickets);
            let mut reader = JobReader {
                job,
                pipeline,
                sink: Sink::new(counter, job, &mut findings, self.is_lasting),
                max_line: self.max_line,
            };
            let bytes = reader.read(&mut buffer)?;
            (reader.sink).finish(if is_repeat { 0 } else { bytes }, started.elapsed())?;
            for (view, line) in pipeline.newest_lines(job.now).filter(|_| self.is_lasting) {
                findings.note_newest(targets[view].view, &job.source.log, line);
            }
        }
        Ok(findings)
    }
}

fn read_alike(some: &[Target], others: &[Target]) -> bool {
    let alike = |(a, b): (&Target, &Target)| {
        Arc::ptr_eq(&a.spec, &b.spec)
            && a.format == b.format
            && a.input().wants_time == b.input().wants_time
    };
    some.len() == others.len() && some.iter().zip(others).all(alike)
}

/// Finds the records of one job, and counts them.
struct JobReader<'a, 'c> {
    job: &'a Job,
    pipeline: &'a mut Pipeline,
    sink: Sink<'a, 'c>,
    max_line: usize,
}

impl JobReader<'_, '_> {
    /// Returns how many bytes of its source the job stands for.
    fn read(&mut self, buffer: &mut Vec<u8>) -> Result<u64> {
        Ok(match &self.job.body {
            Body::Lines(chunk) => {
                self.count(chunk_records(chunk, self.max_line));
                if chunk.overlong {
                    0
                } else {
                    chunk.bytes.len() as u64
                }
            }
            Body::Records(records) => {
                self.count(records.iter());
                records.source_bytes
            }
            Body::Range(file, range, wrong_guess) => {
                self.read_range(file, range.clone(), wrong_guess.as_deref(), buffer)?;
                range.end - range.start
            }
            Body::Rejects(set) => {
                self.retry(set);
                0
            }
        })
    }

    fn count<'r>(&mut self, records: impl Iterator<Item = Record<'r>>) {
        (self.pipeline).run(records, self.job.now, |view, outcomes| {
            self.sink.take(view, outcomes)
        });
    }

    /// Stops as soon as it has set `wrong_guess`.
    fn read_range(
        &mut self,
        file: &PlainFile,
        range: Range<u64>,
        wrong_guess: Option<&AtomicBool>,
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        // A survey may have no view for a file.
        let Some(target) = self.job.source.targets.first() else {
            return Ok(());
        };
        let framer = |format| {
            Framer::new(
                target.spec.framing(),
                format,
                FrameState::default(),
                self.max_line,
            )
        };
        let mut framer =
            (wrong_guess.and(target.format.as_ref().ok()).map(framer)).filter(Framer::has_work);
        let bytes = RANGE_READ_BYTES * self.job.source.targets.len().min(MOST_READ_FACTOR);
        for start in range.clone().step_by(bytes) {
            let read = file.read_lines(start..range.end.min(start + bytes as u64), buffer)?;
            let lines = &buffer[read.skip..];
            let first = LinePlace {
                offset: read.offset,
                line: u64::from(start == 0),
            };
            let before = self.sink.tallies(0);
            self.count(line_records(lines, first, self.max_line));
            let after = self.sink.tallies(0);
            let has_rejected = after.rejected > before.rejected;
            let has_filtered = after.filtered > before.filtered;
            if let Some((framer, wrong_guess)) = framer.as_mut().zip(wrong_guess) {
                // A title or a header is not parsed, so the first lines are always looked at.
                let is_suspect =
                    start == 0 || framer.may_have_work(lines, has_rejected, has_filtered);
                if read.overlong.is_some() || is_suspect && framer.has_work_in(lines) {
                    wrong_guess.store(true, Ordering::Relaxed);
                    break;
                }
            }
            if let Some(offset) = read.overlong {
                self.count([(&[][..], LinePlace { offset, line: 0 }, true)].into_iter());
            }
        }
        Ok(())
    }

    /// A line of which only the start was kept stays rejected, for the same reason.
    fn retry(&mut self, set: &RejectSet) {
        for rejects in set.rejects.chunk_by(|a, b| a.truncated == b.truncated) {
            let records = rejects.iter().map(|reject| {
                let place = LinePlace {
                    offset: reject.offset,
                    line: reject.line,
                };
                (&reject.text[..], place, reject.truncated)
            });
            if !rejects[0].truncated {
                self.count(records);
                continue;
            }
            for (record, reject) in records.zip(rejects) {
                for view in 0..self.job.source.targets.len() {
                    self.sink.reject(view, record, &reject.reason, false);
                }
            }
        }
    }
}
