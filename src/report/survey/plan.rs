//! The views of a survey, and the logs that they need.

use anyhow::Result;

use crate::count::Subtotals;
use crate::expr::{KeyFilter, KeyOptions, Resources, ViewSpec};
use crate::query::{Engine, LogRequest, LogViews, Logs, ViewShape, compile_view};
use crate::report::asked::Asked;
use crate::report::panels::{IS_REQUEST, Panel, Subject};
use crate::source::{Input, ReaderId};
use crate::store::{ViewId, Window};

/// What is to be counted.
pub struct SurveyPlan<'a> {
    pub engine: &'a Engine,
    pub page: Asked,
    /// The window, and any that it is set against.
    pub sides: Vec<Window>,
    /// Each is counted once for each side, and they are numbered in that order.
    pub views: Vec<&'static Panel>,
    /// For each subject, the view of the store whose logs it is about.
    pub leads: [Option<(ViewId, String)>; 2],
}

impl SurveyPlan<'_> {
    /// The logs that the engine may read, and that have lines of the sides.
    pub fn logs(&self) -> Result<Logs> {
        let request = LogRequest {
            view: self.page.question.view.as_deref(),
            windows: self.sides.clone(),
            options: &self.page.options,
            compile: &|options| self.compile(&unfiltered(options), 0),
            shows_erased: false,
        };
        Logs::find(self.engine, &request)?.kept(self.engine)
    }

    pub(super) fn compile(&self, options: &KeyOptions, side: usize) -> Result<ViewSpec> {
        let resources = Resources {
            views: self.views.len() * self.sides.len(),
            ..self.engine.resources()
        };
        let is_windowed = self.page.question.period.is_windowed();
        let window = is_windowed.then_some(self.sides[side]);
        let spec = compile_view(options, window, &resources)?;
        Ok(spec.for_logs().forgiving_absence())
    }

    /// The options of `view`, where a page has `options`.
    pub(super) fn options_of(
        &self,
        view: &Panel,
        options: &KeyOptions,
        has_other_lines: bool,
    ) -> KeyOptions {
        let page = Asked {
            options: options.clone(),
            ..Asked::default()
        };
        let mut options = page.of(view).options;
        let tells_apart = has_other_lines && view.subject == Subject::Requests;
        (options.conditions).extend(tells_apart.then(|| IS_REQUEST.to_owned()));
        options
    }

    pub(super) fn shape_of(&self, view: &Panel) -> Result<ViewShape> {
        let spec = self.compile(&self.options_of(view, &self.page.options, false), 0)?;
        Ok(ViewShape {
            has_windows: view.needs_times(),
            ..ViewShape::of_spec(&spec)
        })
    }

    /// For the first half of each view that has halves.
    pub(super) fn subtotals(&self) -> Result<Subtotals> {
        let mut subtotals = Subtotals::default();
        for (place, view) in self.views.iter().enumerate() {
            let Some([half, _]) = view.halves else {
                continue;
            };
            let shape = self.shape_of(view)?;
            let resources = self.engine.resources();
            let filter = KeyFilter::within(shape.key(), &[], &[], &[half.into()], &[], &resources)?;
            for side in self.sides_of(place) {
                subtotals.keep(side, filter.clone());
            }
        }
        Ok(subtotals)
    }

    pub(super) fn compile_all<'l>(
        &self,
        logs: &'l Logs,
        has_other_lines: bool,
    ) -> Result<LogViews<'l>> {
        logs.views(&self.page.options, |options| {
            let sides = |view: &&'static Panel| {
                let options = self.options_of(view, options, has_other_lines);
                (0..self.sides.len()).map(move |side| self.compile(&options, side))
            };
            self.views.iter().flat_map(sides).collect()
        })
    }

    pub(super) fn sides_of(&self, view: usize) -> Vec<ViewId> {
        let first = view * self.sides.len();
        (first..first + self.sides.len())
            .map(|id| ViewId(id as u32))
            .collect()
    }

    /// Whether `input` is among the logs of `subject`.
    pub(super) fn is_about(&self, subject: Subject, input: &Input) -> bool {
        match (&self.leads[subject as usize], input) {
            (Some((lead, _)), Input::Excerpt(excerpt)) if let Some(file) = excerpt.followed() => {
                file.is_read_by(ReaderId(lead.0))
            }
            _ => true,
        }
    }
}

pub(super) fn unfiltered(options: &KeyOptions) -> KeyOptions {
    KeyOptions {
        multiline: options.multiline.clone(),
        ..options.reading()
    }
}
