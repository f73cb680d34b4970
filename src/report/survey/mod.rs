//! Counts some logs once, in all the views that some panels need, and then answers those from the scratch store.

mod inputs;
mod opening;
mod plan;

pub use plan::SurveyPlan;

use std::sync::Arc;
use std::thread;

use anyhow::Result;

use super::answering::{Answered, Holder, translate};
use super::asked::{Asked, Call, Command};
use super::panels::{IS_REQUEST, LEVELS, Panel, STATUSES, Subject};
use crate::count::{Findings, Scratch};
use crate::expr::KeyOptions;
use crate::format::Label;
use crate::ingest::ShowProgress;
use crate::query::{
    Answer, Engine, Logs, Query, Question, RecordReader, ScratchState, Totals, ViewShape,
};
use crate::render::show_lines;
use crate::store::{Tallies, ViewId};
use crate::threads::{join, spawn};
use crate::value::add_new;
use inputs::{InputPlanner, InputReading};

pub struct Survey<'a> {
    pub plan: SurveyPlan<'a>,
    pub logs: Logs,
    scratch: Scratch,
    pub findings: Findings,
    /// Beside the inputs; `None` for one that is blank.
    pub readings: Vec<Option<InputReading>>,
}

impl<'a> Survey<'a> {
    pub fn count(plan: SurveyPlan<'a>, logs: Logs, progress: ShowProgress) -> Result<Survey<'a>> {
        let planner = InputPlanner::new(&plan, &logs)?;
        let specs = planner.specs();
        let needs_times = |id: usize| plan.views[id / plan.sides.len()].needs_times();
        let mut one_off = (plan.engine).one_off(&logs.inputs, specs.iter().map(Arc::as_ref));
        one_off.now = plan.page.question.now;
        let plan_input = |input, opening: &[u8]| planner.plan(input, opening);
        let subtotals = plan.subtotals()?;
        let (scratch, findings) = (plan.engine)
            .in_scratch(|| one_off.survey(specs, needs_times, subtotals, &plan_input, progress))?;
        let readings = planner.into_readings();
        Ok(Survey {
            plan,
            logs,
            scratch,
            findings,
            readings,
        })
    }

    fn place_of(&self, view: &Panel) -> Option<usize> {
        self.plan.views.iter().position(|known| *known == view)
    }

    /// The inputs that the view at `place` has counted, each with its own place.
    fn inputs_of(&self, place: usize) -> impl Iterator<Item = (usize, &InputReading)> {
        let read = self
            .readings
            .iter()
            .enumerate()
            .filter_map(|(input, it)| Some((input, it.as_ref()?)));
        read.filter(move |(_, reading)| reading.is_counted[place])
    }

    /// The view that takes every line of an input which any does.
    fn main_view(&self, input: usize) -> Option<ViewId> {
        let reading = self.readings[input].as_ref()?;
        let mut places = [&LEVELS, &STATUSES]
            .into_iter()
            .filter_map(|view| self.place_of(view));
        let place = places.find(|&place| reading.is_counted[place])?;
        Some(self.plan.sides_of(place)[0])
    }

    pub fn tallies(&self, input: usize) -> Tallies {
        let source = self.findings.sources.get(&(input as u64));
        (source.zip(self.main_view(input)))
            .map_or_else(Tallies::default, |(it, view)| it.tallies(view))
    }

    pub fn own_hosts(&self) -> impl Iterator<Item = String> {
        self.readings
            .iter()
            .flatten()
            .filter_map(|it| it.own_host.clone())
    }

    /// Whether some lines may lack a field that others have.
    pub fn has_several_kinds(&self) -> bool {
        self.readings
            .iter()
            .flatten()
            .any(|it| !it.has_only_requests || it.lacks.contains(&"agent"))
    }

    /// What is to be said of the inputs. Fails if they have lines and none was understood.
    pub fn check(&self) -> Result<Vec<String>> {
        let mut all = Tallies::default();
        let mut rejects = Vec::new();
        let mut warnings = self.logs.warnings.clone();
        for (place, input) in self.logs.inputs.iter().enumerate() {
            let tallies = self.tallies(place);
            all += tallies;
            if tallies.rejected > 0 {
                let summary = self
                    .main_view(place)
                    .and_then(|it| self.findings.reject_summary(it));
                add_new(&mut rejects, summary);
            }
            if tallies.counted > 0
                && self.readings[place]
                    .as_ref()
                    .is_some_and(|it| it.is_unnamed)
            {
                warnings.push(format!(
                    "found no requests or messages in {}, so its whole lines are grouped; --input or --log-format names a format",
                    input.name()
                ));
            }
        }
        if all.understood() == 0 && !rejects.is_empty() {
            anyhow::bail!("no line could be read: {}", rejects.join("; "));
        }
        let mut readings = self.readings.iter().flatten();
        let unseen = readings.next().map_or(&[][..], |first| &first.unseen);
        let is_nowhere = |name: &&Label| readings.clone().all(|it| it.unseen.contains(name));
        if let Some(name) = unseen.iter().find(is_nowhere).filter(|_| all.counted == 0) {
            anyhow::bail!(
                "no line meets the conditions, and the first lines have no field `{name}`; `topnd fields` lists the fields"
            );
        }
        Ok([rejects, warnings].concat())
    }

    /// Answers `panels` while `others` are being answered, where threads and memory allow.
    pub fn answer_beside(
        &self,
        panels: Vec<(&'static Panel, Asked)>,
        others: impl FnOnce(&ScratchState) -> Result<()>,
    ) -> Result<Vec<Answered>> {
        let answer_all = |state: &ScratchState| {
            let answer = |(panel, asked)| self.answer(state, panel, asked, &|_, _| {}).transpose();
            panels.into_iter().filter_map(answer).collect()
        };
        let engine = self.plan.engine;
        let [own, rest] = [1, 3].map(|quarters| Engine {
            space: (engine.space).with_budget(engine.space.budget.scaled(quarters, 4)),
            ..engine.clone()
        });
        if own.space.budget.is_tight() || engine.space.budget.threads == 1 {
            let state = self.state()?;
            return others(&state).and_then(|()| answer_all(&state));
        }
        let state = |engine| ScratchState::of(engine, &self.scratch);
        thread::scope(|scope| {
            let beside = spawn(scope, "panels", || answer_all(&state(&own)?))?;
            let outcome = others(&state(&rest)?);
            outcome.and(join(beside))
        })
    }

    /// `None` if no input has what `panel` needs.
    pub fn answer(
        &self,
        state: &ScratchState,
        panel: &'static Panel,
        mut asked: Asked,
        progress: ShowProgress,
    ) -> Result<Option<Answered>> {
        let view = panel.counted_view();
        let Some(place) = self
            .place_of(view)
            .filter(|&it| self.inputs_of(it).next().is_some())
        else {
            return Ok(None);
        };
        let plan = &self.plan;
        let shape = plan.shape_of(view)?;
        let Some(mut question) = translate(panel, &asked, &shape, &plan.engine.resources()) else {
            return Ok(None);
        };
        let holder = SurveyView {
            survey: self,
            state,
            place,
            shape,
            progress,
        };
        plan.engine.space.budget.make_room();
        let (figures, mut notes) =
            (plan.engine).in_scratch(|| holder.figures(panel, &mut question))?;
        notes.extend(self.left_out(view, place));
        asked.question.having = question.having;
        let call = self.call(panel.subject, place, asked)?;
        Ok(Some(Answered {
            listed: panel,
            panel,
            figures,
            call,
            notes,
            is_partial: false,
        }))
    }

    pub fn state(&self) -> Result<ScratchState<'_>> {
        ScratchState::of(self.plan.engine, &self.scratch)
    }

    /// Freeing the scratch file takes about as long as drawing the page, so it goes on beside that.
    pub fn close(self) {
        let scratch = self.scratch;
        // Without a thread, it is freed here.
        drop(
            thread::Builder::new()
                .name("close".into())
                .spawn(|| drop(scratch)),
        );
    }

    fn left_out(&self, view: &Panel, place: usize) -> Option<String> {
        let main = self.place_of([&STATUSES, &LEVELS][view.subject as usize])?;
        let [all, own] = [main, place].map(|it| self.findings.tallies(self.plan.sides_of(it)[0]));
        let lines = match view.conditions {
            [] => all.counted.saturating_sub(own.counted),
            _ => own.rejected.saturating_sub(all.rejected),
        };
        (lines > 0).then(|| {
            format!(
                "Leaves out {} without the fields for this.",
                show_lines(lines)
            )
        })
    }

    /// The call that counts what the view at `place` has, in those inputs that it would not refuse.
    fn call(&self, subject: Subject, place: usize, mut asked: Asked) -> Result<Call> {
        let options = &mut asked.options;
        if let Some(field) = options.sum.take() {
            options.measures = vec![format!("sum({field})"), "count".to_owned()];
        }
        let has_other_lines = self.inputs_of(place).any(|(_, it)| !it.has_only_requests);
        let tells_apart = has_other_lines && subject == Subject::Requests;
        (options.conditions).extend(tells_apart.then(|| IS_REQUEST.to_owned()));
        let required = self.plan.compile(options, 0)?.required_names();
        let fit = (self.inputs_of(place))
            .filter(|(_, it)| !required.iter().any(|name| it.lacks.contains(name)));
        let files = fit.map(|(input, _)| self.logs.inputs[input].path().to_owned());
        asked.question.view = self.plan.leads[subject as usize]
            .clone()
            .map(|(_, name)| name);
        Ok(Call {
            command: Command::Count,
            asked,
            files: files.filter(|_| !self.logs.are_followed).collect(),
        })
    }
}

struct SurveyView<'a> {
    survey: &'a Survey<'a>,
    state: &'a ScratchState<'a>,
    place: usize,
    shape: ViewShape,
    progress: ShowProgress<'a>,
}

impl Holder for SurveyView<'_> {
    fn query(&self, question: &Question) -> Result<Query<'_>> {
        let sides = self.survey.plan.sides_of(self.place);
        let mut query = self.state.query(&self.shape, &sides, question)?;
        let halves = self.survey.plan.views[self.place].halves;
        let half = halves.and_then(|it| {
            it.iter()
                .position(|it| question.filters.conditions == [*it])
        });
        if let Some(half) = half {
            let mut first = Totals::default();
            for (side, &view) in sides.iter().enumerate().take(question.sides().len()) {
                *first.side(side) = self.survey.scratch.subtotals.of(view)?;
            }
            query.summary.passed = Some([first, query.totals()?.without(first)][half]);
        }
        Ok(query)
    }

    fn answer(&self, query: Query) -> Result<Answer> {
        let Survey { plan, findings, .. } = self.survey;
        let view = plan.sides_of(self.place)[0];
        let has_rows = |input: usize| findings.sources[&(input as u64)].tallies(view).counted > 0;
        let logs = self.survey.logs.only(has_rows);
        let compile = |options: &KeyOptions| {
            Ok(vec![plan.compile(
                &plan.options_of(plan.views[self.place], options, true),
                0,
            )?])
        };
        let reader = RecordReader::new(
            self.state.engine,
            &logs,
            plan.page.question.now,
            self.progress,
        );
        query.answer_from(&logs, || logs.views(&plan.page.options, compile), reader)
    }

    fn is_of_files(&self) -> bool {
        !self.survey.logs.are_followed
    }
}
