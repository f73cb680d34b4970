//! Counts files and streams once, into a scratch store: one view for `top` and `uniq`, or several for
//! pages, `fields` and `explain`. Nothing here is needed by a lasting store.
//!
//! Most files have a record a line, so threads read ranges of them at once. If one of them finds a
//! record of several lines, the count starts again and frames the files in order. Afterwards
//! [`Reread`] fetches keys from the files, and [`Replay`] goes through all the records again.

mod attempt;
mod feeder;
mod inputs;
mod pool;
mod replay;
mod reread;

pub use inputs::{Places, ShowProgress};
pub use replay::Replay;
pub use reread::Reread;

use std::path::Path;
use std::sync::Arc;

use jiff::tz::TimeZone;

use attempt::Attempt;
use inputs::Inputs;

use super::rejects::{Tolerance, check_framing, check_rejects};
use super::stream::{Planned, SourcePlan};
use super::views::ViewSettings;
use crate::budget::Budget;
use crate::count::{CountError, Findings, Result, Scratch, Subtotals, Target, Timing, limits};
use crate::expr::ViewSpec;
use crate::format::Format;
use crate::source::Input;
use crate::store::{Retention, Store, ViewId};

/// What is kept of each input for each view, in its findings.
const BYTES_PER_INPUT_AND_VIEW: usize = 120;
/// And for all views, beside copies of its name.
const BYTES_PER_INPUT: usize = 330;
const NAME_COPIES: usize = 6;

/// What is to be counted once, and with what.
pub struct OneOff<'a> {
    pub sources: &'a [Input],
    pub budget: Budget,
    pub tmp_dir: &'a Path,
    pub zone: TimeZone,
    pub now: i64,
}

/// The counts of one view.
pub struct Counted {
    pub scratch: Scratch,
    pub findings: Findings,
    /// Present where offsets point into the input.
    pub reread: Option<Reread>,
    /// Empty unless [`Places::Records`] was asked for.
    pub replay: Replay,
    tolerance: Tolerance,
}

impl Counted {
    /// Reports rejected lines, and fails where they leave no answer to trust.
    pub fn check(&self) -> anyhow::Result<()> {
        check_framing(&self.findings)?;
        check_rejects(&self.findings, Scratch::MAIN, "", self.tolerance)
    }
}

impl OneOff<'_> {
    pub fn count(
        &self,
        spec: &Arc<ViewSpec>,
        places: Places,
        progress: ShowProgress,
    ) -> Result<Counted> {
        let plan = |_, first: &[u8]| SourcePlan::for_key(spec, first);
        self.count_sides(std::slice::from_ref(spec), &plan, places, progress)
    }

    /// Counts a view and any that it is compared with, which differs only in its window. `plan` is shown the
    /// place of each input and its first lines.
    pub fn count_sides(
        &self,
        sides: &[Arc<ViewSpec>],
        plan: &(dyn Fn(usize, &[u8]) -> Planned + Sync),
        places: Places,
        progress: ShowProgress,
    ) -> Result<Counted> {
        let spec = &sides[0];
        let targets =
            (Scratch::SIDES.into_iter().zip(sides)).map(|(id, spec)| self.target(id, spec));
        let inputs = self.inputs(plan, targets.collect())?;
        // Where the order of lines matters, one that is read again by itself would not give its key.
        let can_reread = inputs.are_plain && !spec.has_ordered_keys() && sides.len() == 1;
        // A pipe can be read only once, so there must be no need to start again.
        let mut frames_files = self.sources.iter().any(Input::is_pipe);
        loop {
            let places = match places {
                Places::Input if frames_files || !can_reread => Places::Text,
                places => places,
            };
            let keeps_text = places == Places::Text;
            let sums = spec.tables().iter().map(|table| !table.kind.has_values());
            let mut scratch =
                Scratch::new(self.tmp_dir, spec.has_sum(), keeps_text, sums.collect())?;
            let attempt = Attempt::run(&inputs, &mut scratch, places, frames_files, progress)?;
            if !attempt.has_guessed_wrong {
                return Ok(Counted {
                    scratch,
                    findings: attempt.findings,
                    reread: (places == Places::Input)
                        .then(|| Reread::new(attempt.files, spec, &inputs)),
                    replay: attempt.replay,
                    // A line outside the window has given a key.
                    tolerance: match spec.has_window() {
                        true => Tolerance::AmongFiltered,
                        false => Tolerance::None,
                    },
                });
            }
            frames_files = true;
        }
    }

    /// Counts several views. Those whose place `needs_times` keep every minute, however old. Which of them suit
    /// an input depends on what it holds, so `plan` is shown each one's place and first lines.
    pub fn survey(
        &self,
        specs: &[Arc<ViewSpec>],
        needs_times: impl Fn(usize) -> bool,
        subtotals: Subtotals,
        plan: &(dyn Fn(usize, &[u8]) -> Planned + Sync),
        progress: ShowProgress,
    ) -> anyhow::Result<(Scratch, Findings)> {
        let mut store = Store::scratch(self.tmp_dir)?;
        let mut transaction = store.begin()?;
        let mut targets = Vec::new();
        for (place, spec) in specs.iter().enumerate() {
            let settings = ViewSettings {
                name: String::new(),
                spec: Arc::clone(spec),
                sources: Vec::new(),
                retention: needs_times(place).then(Retention::default),
            };
            let mut view = settings.to_view();
            view.layout.indexed = view.has_windows() || spec.has_sum();
            view.layout.lines_head = view.layout.sums;
            let mut target = self.target(transaction.catalog.add_view(view), spec);
            if settings.retention.is_some() {
                target.timing = Timing::Minutes;
            }
            targets.push(target);
        }
        transaction.commit()?;
        let mut inputs = self.inputs(plan, targets)?;
        if let Some(bytes) = inputs.total_bytes().filter(|_| inputs.are_plain) {
            inputs.budget = inputs.budget.for_lines(bytes);
        }
        let mut scratch = Scratch { store, subtotals };
        // Logs of messages mostly have entries of several lines, so there is no use in guessing.
        let attempt = Attempt::run(&inputs, &mut scratch, Places::Text, true, progress)?;
        check_framing(&attempt.findings)?;
        scratch.thin_out(&attempt.budget, self.now)?;
        Ok((scratch, attempt.findings))
    }

    fn target(&self, view: ViewId, spec: &Arc<ViewSpec>) -> Target {
        Target {
            view,
            spec: Arc::clone(spec),
            format: Ok(Arc::new(Format::plain())),
            timing: Timing::Ignored,
        }
    }

    fn inputs<'a>(
        &'a self,
        plan: &'a (dyn Fn(usize, &[u8]) -> Planned + Sync),
        targets: Vec<Target>,
    ) -> Result<Inputs<'a>> {
        let files = self.sources.len();
        let names: usize = self
            .sources
            .iter()
            .map(|it| it.path().as_os_str().len())
            .sum();
        let fixed = BYTES_PER_INPUT + targets.len() * BYTES_PER_INPUT_AND_VIEW;
        let budget = (self.budget).beside_inputs(files * fixed + NAME_COPIES * names);
        let budget = budget.map_err(|needed| CountError::TooManyFiles { files, needed })?;
        let mut are_plain = true;
        for source in self.sources {
            are_plain &= source.open_plain(limits(&budget))?.is_some();
        }
        Ok(Inputs {
            sources: self.sources,
            plan,
            targets,
            are_plain,
            budget,
            tmp_dir: self.tmp_dir,
            zone: self.zone.clone(),
            now: self.now,
        })
    }
}
