//! Sets some lines beside a baseline, and ranks what stands out among them.
//!
//! It follows the DIFF operator of MacroBase (Abuzaid et al., PVLDB 2019): count each attribute on both sides,
//! keep those with enough support and ratio, combine them, and report only what a simpler row does not say.
//!
//! 1. Every [form](forms) of every field is counted on both sides, as a view each.
//! 2. The most promising values become [candidates](candidates), each a condition. So do the places of an error that
//!    has risen, which takes one more count.
//! 3. The lines are counted again by which of those they meet. That gives the exact count of any pair, also
//!    without the lines of other rows.
//! 4. The best row is [chosen](rows) and its lines are taken out, until nothing stands out any more.

mod candidates;
mod contrast;
mod forms;
mod rows;

use anyhow::Result;

use super::compile::compile_view;
use super::counts::Counts;
use super::engine::Engine;
use super::error::mistake;
use super::logs::Logs;
use super::question::Question;
use super::schema::{Schema, logs_with_fields};
use super::wording::{describe_window, local};
use crate::count::Scratch;
use crate::expr::{KeyOptions, Resources, ViewSpec};
use crate::ingest::{ShowProgress, Tolerance, check_rejects};
use crate::store::{ViewId, Window};
use candidates::{Candidate, Shortlist};
use contrast::{Baseline, Lines};
use forms::{Form, forms_of};
pub use rows::Standout;

/// A log starts late if it misses more than one part in so many of the baseline.
const LATE_START: i64 = 10;
const MOST_NAMED: usize = 3;

pub struct Explanation {
    pub rows: Vec<Standout>,
    /// The lines that are explained, and those that they are set beside.
    pub lines: u64,
    pub baseline_lines: u64,
    pub window: Option<Window>,
    /// `None` where the baseline is the window's other lines.
    pub baseline_window: Option<Window>,
    pub warnings: Vec<String>,
}

pub struct ExplainQuestion<'a> {
    engine: &'a Engine,
    options: &'a KeyOptions,
    question: &'a Question,
    baseline: Baseline,
    /// Of the lines and of their baseline.
    windows: [Option<Window>; 2],
}

impl<'a> ExplainQuestion<'a> {
    /// `options` have the filters, and say how to read the logs.
    pub fn new(
        engine: &'a Engine,
        options: &'a KeyOptions,
        question: &'a Question,
    ) -> Result<Self> {
        let window = question.window();
        let period = question.period;
        let has_patterns = !(options.grep.is_empty() && options.vgrep.is_empty());
        let selects = !options.conditions.is_empty() || has_patterns && period.since.is_none();
        let (baseline, earlier) = match window.filter(|_| period.since.is_some()) {
            _ if selects && period.versus.is_none() => (Baseline::OtherLines, window),
            Some(window) => {
                let back = period.versus.unwrap_or(window.seconds());
                (Baseline::Earlier, Some(window.shifted(-back)))
            }
            None => {
                return Err(mistake(
                    "say which lines to explain: those of --since 30m beside the half hour before, \
                     or those of --where 'status>=500' beside the others",
                ));
            }
        };
        Ok(ExplainQuestion {
            engine,
            options,
            question,
            baseline,
            windows: [window, earlier],
        })
    }

    /// The logs that the engine may read.
    pub fn logs(&self) -> Result<Logs> {
        let windows = self.windows.map(|window| window.unwrap_or(Window::ALL));
        logs_with_fields(self.engine, self.options, self.question, windows.to_vec())
    }

    /// `None` where the baseline is the window's other lines.
    fn earlier_window(&self) -> Option<Window> {
        self.windows[1].filter(|_| self.baseline == Baseline::Earlier)
    }

    /// A view of the lines and one of their baseline, by `key`.
    fn sides(&self, options: &KeyOptions, key: &[String], views: usize) -> Result<[ViewSpec; 2]> {
        let mut options = KeyOptions {
            key: key.to_vec(),
            ..options.clone()
        };
        let resources = Resources {
            views,
            ..self.engine.resources()
        };
        let lines = compile_view(&options, self.windows[0], &resources)?;
        // The other lines are all less those that are explained. Patterns beside a condition narrow both.
        if self.baseline == Baseline::OtherLines
            && std::mem::take(&mut options.conditions).is_empty()
        {
            options.grep.clear();
            options.vgrep.clear();
        }
        Ok([lines, compile_view(&options, self.windows[1], &resources)?])
    }

    fn sides_by_verdicts(
        &self,
        options: &KeyOptions,
        conditions: &[String],
    ) -> Result<Vec<ViewSpec>> {
        let keyed =
            |side: ViewSpec| Ok(side.keyed_by_verdicts(conditions, &self.engine.resources())?);
        self.sides(options, &[], 2)?
            .into_iter()
            .map(keyed)
            .collect()
    }

    pub fn answer(&self, logs: Logs, progress: ShowProgress) -> Result<Explanation> {
        let schema = Schema::of(self.engine, logs, self.options, self.question, progress)?;
        let asked = compile_view(self.options, None, &self.engine.resources())?;
        let tested = asked
            .tested_names()
            .filter(|_| self.baseline == Baseline::OtherLines);
        let forms = forms_of(&schema, &Vec::from_iter(tested), self.engine)?;
        let (all, candidates) = self.shortlist(&schema, &forms, progress)?;
        let mut explanation = Explanation {
            rows: Vec::new(),
            lines: all.explained,
            baseline_lines: all.baseline,
            window: self.windows[0],
            baseline_window: self.earlier_window(),
            warnings: schema.warnings.clone(),
        };
        if all.baseline == 0 && all.explained > 0 {
            let lacking = match explanation.baseline_window {
                Some(window) => format!(
                    "the logs have no such line from {}",
                    describe_window(window)
                ),
                None => "every line is among them".to_owned(),
            };
            let warnings = explanation
                .warnings
                .iter()
                .map(|warning| format!("; {warning}"));
            anyhow::bail!(
                "there is nothing to set these lines beside: {lacking}{}",
                String::from_iter(warnings)
            );
        }
        explanation.warnings.extend(self.lacks(&schema, all));
        if !candidates.is_empty() {
            let conditions = Vec::from_iter(candidates.iter().map(|it| it.condition.clone()));
            let views = |options: &KeyOptions| self.sides_by_verdicts(options, &conditions);
            let (scratch, _) = schema.count(views, progress)?;
            explanation.rows =
                self.engine
                    .read_scratch(&scratch, &Scratch::sides(0), |counts| {
                        let chooser = rows::Chooser {
                            counts: &counts,
                            space: &self.engine.space,
                            baseline: self.baseline,
                            candidates: &candidates,
                        };
                        chooser.choose(self.question.limit)
                    })?;
        }
        Ok(explanation)
    }

    /// Where the logs do not reach back through the baseline, what they have would pass for new.
    fn lacks(&self, schema: &Schema, all: Lines) -> Vec<String> {
        let Some(baseline) = self.earlier_window() else {
            return Vec::new();
        };
        if all == Lines::default() {
            return vec!["the logs have no such line in the window, or in its baseline".to_owned()];
        }
        let late = baseline.since + baseline.seconds() / LATE_START;
        let starts = schema.starts.iter().filter(|(_, start)| **start > late);
        let warn = |(log, start): (&String, &i64)| {
            let start = local(*start);
            format!(
                "the baseline lacks the lines of {log} before {start}, so its usual ones may stand out"
            )
        };
        starts.take(MOST_NAMED).map(warn).collect()
    }

    /// Counts every form. Returns all lines, and the values that may stand out among them.
    fn shortlist<'f>(
        &self,
        schema: &Schema,
        forms: &'f [Form],
        progress: ShowProgress,
    ) -> Result<(Lines, Vec<Candidate<'f>>)> {
        let views = |options: &KeyOptions| {
            let mut views = self.sides_by_verdicts(options, &[])?;
            for form in forms {
                views.extend(self.sides(options, &[form.term.to_string()], 2 * forms.len())?);
            }
            Ok(views)
        };
        let (scratch, findings) = schema.count(views, progress)?;
        check_rejects(&findings, ViewId(0), "", Tolerance::AmongFiltered)?;
        let engine = self.engine;
        let totals = engine.read_scratch(&scratch, &Scratch::sides(0), |counts| counts.totals())?;
        let all = self.baseline.lines(totals);
        let mut shortlist = Shortlist::new(self.baseline, all, forms.len());
        for (index, form) in forms.iter().enumerate().filter(|_| all.are_on_both_sides()) {
            let add = |counts: Counts| shortlist.add(form, &counts, &engine.space);
            engine.read_scratch(&scratch, &Scratch::sides(1 + index), add)?;
        }
        drop(scratch);
        if let Some(events) = shortlist.events() {
            self.add_places(schema, forms, events, &mut shortlist, progress)?;
        }
        Ok((all, shortlist.finish()))
    }

    /// Counts the forms once more, in the explained lines that meet the condition of some `events`.
    fn add_places<'f>(
        &self,
        schema: &Schema,
        forms: &'f [Form],
        events: String,
        shortlist: &mut Shortlist<'f>,
        progress: ShowProgress,
    ) -> Result<()> {
        let places = Vec::from_iter(forms.iter().filter(|form| !form.is_event()));
        if places.is_empty() {
            return Ok(());
        }
        let views = |options: &KeyOptions| {
            let mut options = options.clone();
            options.conditions.push(events.clone());
            let view = |form: &&Form| {
                let [lines, _] = self.sides(&options, &[form.term.to_string()], places.len())?;
                Ok(lines)
            };
            places.iter().map(view).collect()
        };
        let (scratch, _) = schema.count(views, progress)?;
        for (view, form) in (0..).map(ViewId).zip(&places) {
            let add = |counts: Counts| shortlist.add_places(form, &counts, &self.engine.space);
            self.engine.read_scratch(&scratch, &[view], add)?;
        }
        Ok(())
    }
}
