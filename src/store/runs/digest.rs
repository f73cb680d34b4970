//! What a run says of itself as a whole: its totals, its head and its timeline.
//!
//! The *head* is its heaviest records, from which most rankings can be proved. The *timeline* is
//! its total in each step. Threads that write parts of one run each gather a digest, and those
//! add up.

use std::cmp::Reverse;

use super::amount::{Amount, Step, push_varint};
use super::page::{Kind, Page};
use super::record::{Codec, Record};
use super::run::Run;
use crate::store::Result;
use crate::store::view::Layout;

/// How many of its heaviest records a run keeps in its head.
pub const HEAD_LEN: usize = 1024;
/// The position of a second head, by lines. Its page begins with its cut, or with 0 if it has all records.
pub const LINES_HEAD: u128 = 1;

/// The heaviest records of those pushed.
#[derive(Clone)]
pub struct RunHead {
    pub records: Vec<Record>,
    /// No record that was left out has a higher measure; `None` if none was.
    pub cut: Option<i128>,
    depth: usize,
    has_sum: bool,
}

impl RunHead {
    pub fn new(depth: usize, has_sum: bool) -> RunHead {
        RunHead {
            records: Vec::new(),
            cut: None,
            depth,
            has_sum,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, record: Record) {
        let measure = record.amount.measure(self.has_sum);
        if self.cut.is_none_or(|cut| measure > cut) {
            self.records.push(record);
            if self.records.len() == 2 * self.depth {
                self.trim();
            }
        }
    }

    pub fn absorb(&mut self, other: RunHead) {
        self.cut = self.cut.max(other.cut);
        other
            .records
            .into_iter()
            .for_each(|record| self.push(record));
    }

    /// Leaves exactly the records above the cut.
    #[inline(never)]
    pub fn trim(&mut self) {
        let measure = |record: &Record| record.amount.measure(self.has_sum);
        if self.records.len() > self.depth {
            let (_, first_out, _) = (self.records)
                .select_nth_unstable_by_key(self.depth, |record| Reverse(measure(record)));
            self.cut = self.cut.max(Some(measure(first_out)));
        }
        self.records
            .retain(|record| self.cut.is_none_or(|cut| measure(record) > cut));
    }

    /// Appends its records, the heaviest first.
    fn encode(&mut self, codec: &Codec, out: &mut Vec<u8>) {
        let records = &mut self.records;
        records.sort_unstable_by_key(|record| Reverse(record.amount.measure(self.has_sum)));
        (records.iter()).for_each(|record| codec.push_alone(record, out));
    }
}

pub struct Digest {
    /// Its totals are those of the records added so far.
    pub run: Run,
    layout: Layout,
    pub head: RunHead,
    pub lines_head: Option<RunHead>,
    /// By step number, as far as the last step with an amount.
    timeline: Vec<Amount>,
}

impl Digest {
    /// For more records of `run`, whose totals start at nothing.
    pub fn new(run: &Run, layout: Layout) -> Digest {
        Digest {
            run: Run {
                encoding: run.encoding,
                ..run.blank(run.id)
            },
            layout,
            head: RunHead::new(HEAD_LEN, layout.sums),
            lines_head: layout.lines_head.then(|| RunHead::new(HEAD_LEN, false)),
            timeline: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, record: Record, steps: &[Step]) -> Result<()> {
        self.run.records += 1;
        self.run.total.add(record.amount)?;
        if self.layout.indexed {
            self.run.has_negative |= record.amount.sum < 0;
            self.head.push(record);
            if let Some(head) = &mut self.lines_head {
                head.push(record);
            }
            self.run.steps += steps.len().max(1) as u64;
            self.add_steps(steps)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn add_steps(&mut self, steps: &[Step]) -> Result<()> {
        let Some(grain) = self.run.series_grain() else {
            return Ok(());
        };
        for step in steps {
            let number = grain.spans_in(step.time - self.run.extent.since) as usize;
            self.run.has_negative |= step.amount.sum < 0;
            self.step(number).add(step.amount)?;
        }
        Ok(())
    }

    pub fn absorb(&mut self, other: Digest) -> Result<()> {
        self.run.records += other.run.records;
        self.run.steps += other.run.steps;
        self.run.disk_bytes += other.run.disk_bytes;
        self.run.total.add(other.run.total)?;
        self.run.has_negative |= other.run.has_negative;
        self.run.is_indexed |= other.run.is_indexed;
        self.head.absorb(other.head);
        if let Some((head, other)) = self.lines_head.as_mut().zip(other.lines_head) {
            head.absorb(other);
        }
        let mut steps = other.timeline.into_iter().enumerate();
        steps.try_for_each(|(number, amount)| self.step(number).add(amount))
    }

    pub fn timeline(&self) -> Vec<Step> {
        let unit = self.run.grain.map_or(0, |grain| grain.seconds());
        let times = (0..).map(|number| self.run.extent.since + number * unit);
        let steps = times.zip(&self.timeline);
        steps
            .filter(|(_, amount)| amount.count > 0)
            .map(|(time, &amount)| Step { time, amount })
            .collect()
    }

    /// The run, and the pages of its head and timeline.
    pub fn close(mut self) -> (Run, Vec<Page>) {
        let mut pages = Vec::new();
        if self.run.is_indexed {
            let codec = Codec::of(&self.run, self.layout);
            let mut head = Vec::new();
            self.head.trim();
            self.run.cut = self.head.cut;
            self.head.encode(&codec, &mut head);
            pages.push(Page::new(self.run.id, Kind::Head, 0, head));
            if let Some(head) = &mut self.lines_head {
                head.trim();
                let mut payload = Vec::new();
                push_varint(head.cut.unwrap_or(0) as u128, &mut payload);
                head.encode(&codec, &mut payload);
                pages.push(Page::new(self.run.id, Kind::Head, LINES_HEAD, payload));
            }
            if self.run.series_grain().is_some() {
                let mut timeline = Vec::new();
                codec.push_steps(&self.timeline(), &mut timeline);
                pages.push(Page::new(self.run.id, Kind::Timeline, 0, timeline));
            }
        }
        // Each slice of a merge overwrites these, so only the last ones take space.
        if self.run.ceiling.is_none() {
            self.run.disk_bytes += pages.iter().map(Page::disk_bytes).sum::<u64>();
        }
        (self.run, pages)
    }

    #[inline(always)]
    fn step(&mut self, number: usize) -> &mut Amount {
        if number >= self.timeline.len() {
            self.timeline.resize(number + 1, Amount::default());
        }
        &mut self.timeline[number]
    }
}
