//! Runs a [`Plan`] on the counts of a store: filter, group, measure, rank.

use anyhow::Result;
use foldhash::HashMap;

use super::answer::{Answer, Rows, Summary};
use super::counts::Counts;
use super::engine::Engine;
use super::error::NoWindows;
use super::examples::ExampleFinder;
use super::logs::{LogViews, Logs};
use super::plan::Plan;
use super::rank::{GivenKeys, Ranker};
use super::records::RecordReader;
use super::regroup::Regrouping;
use super::row::{ByAmount, Row, Totals};
use super::series::TimeSeries;
use super::trace::{Layering, SeriesScan, trace_all, trace_keys};
use crate::count::sane_times;
use crate::expr::Statistic;
use crate::hash::{Hash, KeyBatch};
use crate::store::{Detail, Entries, Horizons, TableId, Window};

/// A plan with the counts that it reads.
pub struct Query<'a> {
    engine: &'a Engine,
    plan: Plan,
    counts: Counts<'a>,
    /// `None` where the counts have no times.
    horizons: Option<&'a Horizons>,
    /// What is known of the answer so far. The source of the counts adds its span and its warnings.
    pub summary: Summary,
}

impl<'a> Query<'a> {
    pub(super) fn new(
        engine: &'a Engine,
        plan: Plan,
        counts: Counts<'a>,
        horizons: Option<&'a Horizons>,
    ) -> Result<Query<'a>> {
        Ok(Query {
            summary: plan.summarise(counts.totals()?, counts.compares()),
            engine,
            plan,
            counts,
            horizons,
        })
    }

    pub fn answer(self) -> Result<Answer> {
        self.answer_among(None)
    }

    /// A row for each of `keys`, in their order, also for those never seen.
    pub fn answer_for(mut self, keys: KeyBatch) -> Result<Answer> {
        debug_assert!(self.plan.filter.is_empty() && !self.summary.compares());
        if self.plan.is_plain {
            let has_sum = self.summary.has_sum;
            let amounts = (self.counts).amounts(&keys, self.engine.space.budget.threads)?;
            let rows = amounts.into_iter().enumerate().map(move |(index, amount)| {
                Ok(Row::of_amount(keys.get(index).to_vec(), amount, has_sum))
            });
            return Ok(Answer {
                summary: self.summary,
                rows: Rows::listed(rows),
            });
        }
        self.plan.choice.limit = usize::MAX;
        let only = (0..keys.len()).map(|index| keys.get(index)).collect();
        let Answer { summary, rows } = self.answer_among(Some(&only))?;
        let found: HashMap<_, _> = (rows.into_vec()?.into_iter())
            .map(|mut row| (std::mem::take(&mut row.key), row))
            .collect();
        let unseen = summary.unseen_row();
        drop(only);
        let rows = (0..keys.len()).map(move |index| {
            Ok(Row {
                key: keys.get(index).to_vec(),
                ..found.get(keys.get(index)).unwrap_or(&unseen).clone()
            })
        });
        Ok(Answer {
            summary,
            rows: Rows::listed(rows),
        })
    }

    fn answer_among(self, only: GivenKeys) -> Result<Answer> {
        let plan = &self.plan;
        let summary = &self.summary;
        if let Some(totals) = summary.passed.filter(|_| summary.is_total && plan.is_plain) {
            let by = ByAmount {
                has_sum: summary.has_sum,
                compares: summary.compares(),
            };
            let rows = Rows::listed([Ok(Row::of_totals(totals, by))].into_iter());
            let summary = self.summary;
            return Ok(Answer { summary, rows });
        }
        if !plan.regroups() {
            let ranker = Ranker {
                plan,
                counts: &self.counts,
                slots: &plan.slots,
                filter: Some(&plan.filter).filter(|filter| filter.tests_keys()),
                only,
                space: &self.engine.space,
            };
            return ranker.answer(self.summary);
        }
        let regrouping = Regrouping {
            engine: self.engine,
            plan,
        };
        let regrouped = regrouping.run_on(&self.counts, |(hashes, memory), into| {
            for (side, keys) in self.counts.sides.iter().enumerate() {
                for &table in &plan.slots {
                    let entries = Entries {
                        keys,
                        table,
                        hashes: hashes.clone(),
                        memory,
                        detail: match self.horizons {
                            Some(horizons) if plan.by_time.is_some() => Detail::Spans(horizons),
                            Some(horizons)
                                if table == TableId::KEYS && plan.sampler.measures_times() =>
                            {
                                Detail::Ends(horizons)
                            }
                            _ => Detail::None,
                        },
                    };
                    entries.each(|entry| into.add(side, entry))?;
                }
            }
            Ok(())
        })?;
        regrouped.answer(only, self.summary)
    }

    /// Also finds the first record of each row in `logs`, which `views` have counted.
    pub fn answer_from<'l>(
        self,
        logs: &'l Logs,
        views: impl FnOnce() -> Result<LogViews<'l>>,
        reader: RecordReader<'l>,
    ) -> Result<Answer> {
        if !self.plan.shows(Statistic::Example) {
            return self.answer();
        }
        let finder = ExampleFinder {
            logs,
            views: views()?,
            filter: self.plan.filter.clone(),
            reader,
            room: self.engine.space.budget.working / 2,
        };
        finder.add_to(self.answer()?)
    }

    /// Of all keys, whether they pass or not.
    pub fn totals(&self) -> Result<Totals> {
        self.counts.totals()
    }

    /// Adds up the keys that pass the filters.
    pub fn passed(&mut self) -> Result<Totals> {
        match self.summary.passed {
            Some(passed) => Ok(passed),
            None => Ok(self.series(TimeSeries::default(), None)?.total()),
        }
    }

    /// Empty steps over `window`, about `parts` of them at most. There are none without times.
    pub fn steps(&self, window: Option<Window>, parts: usize) -> TimeSeries {
        let shift = self.summary.coverage.shift;
        let divide = |(window, horizons)| TimeSeries::dividing(window, parts, horizons, shift);
        window.zip(self.horizons).map(divide).unwrap_or_default()
    }

    /// Fills `blank` with the lines that pass, in the layers that `layering` gives their rows' keys.
    pub fn series(
        &mut self,
        mut blank: TimeSeries,
        layering: Option<Layering>,
    ) -> Result<TimeSeries> {
        if layering.is_none() && !self.plan.filter.tests_keys() {
            trace_all(&self.counts, &mut blank)?;
            return Ok(blank);
        }
        self.scanned_series(blank, layering)
    }

    /// The same by a scan, which also finds how many keys each step has.
    pub fn scanned_series(
        &mut self,
        mut blank: TimeSeries,
        layering: Option<Layering>,
    ) -> Result<TimeSeries> {
        let scan = SeriesScan {
            counts: &self.counts,
            filter: &self.plan.filter,
            blank: &blank,
            layering,
        };
        let hashes = self.counts.hashes_for(Some(&self.plan.filter));
        let needed = self.counts.memory_for_a_side();
        let read = |hashes, memory| scan.read(hashes, memory);
        let parts = (self.engine.space).scan(hashes, self.counts.records(), needed, read)?;
        parts.into_iter().try_for_each(|part| blank.absorb(part))?;
        self.summary.passed = Some(blank.total());
        Ok(blank)
    }

    /// The lines and sums of the stored keys with these hashes, a layer each, in up to `steps` steps.
    pub fn history(&self, hashes: &[Hash], steps: usize) -> Result<TimeSeries> {
        let view = || self.summary.view.clone().unwrap_or_default();
        anyhow::ensure!(self.horizons.is_some(), NoWindows(view()));
        // The first and the last step may both be parts of one.
        let mut series = self.steps(self.summary.coverage.window, steps.max(2) - 1);
        trace_keys(&self.counts, hashes, &mut series)?;
        Ok(series)
    }

    /// From the first span with lines to the last, but for a few that lie far from all others.
    pub fn busy_span(&self, now: i64) -> Result<Option<Window>> {
        const STEPS: usize = 500;
        let held = self.horizons.map(|it| self.counts.runs().held(it));
        let earliest = sane_times(now).start;
        let held = held.transpose()?.flatten().filter(|it| it.until > earliest);
        let Some(Window { since, until }) = held else {
            return Ok(None);
        };
        let since = since.max(earliest);
        let mut span = Window { since, until };
        let mut is_narrowed = since == earliest;
        loop {
            let mut series = self.steps(Some(span), STEPS);
            trace_all(&self.counts, &mut series)?;
            match series.core() {
                Some(core) if core.seconds() * 4 < span.seconds() => span = core,
                core if is_narrowed => return Ok(core),
                _ => return Ok(Some(span)),
            }
            is_narrowed = true;
        }
    }

    /// How many of the window's lines have no value for the kept measure with this index.
    pub fn lines_without(&self, measure: usize) -> Result<u64> {
        let table = self.plan.slots[self.plan.choice.formulas[measure].slot];
        Ok(self.summary.total.count - self.counts.runs().table(table)?.total()?.count)
    }
}
