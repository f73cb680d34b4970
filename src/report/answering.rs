//! Has one view answer one panel, whether that view is a store's or a survey's.

use anyhow::Result;
use jiff::tz::TimeZone;

use super::asked::{Asked, Call};
use super::panels::{Panel, PanelForm, RowRule};
use crate::count::sane_times;
use crate::expr::{Resources, Statistic};
use crate::hash::KeyBatch;
use crate::query::{
    Answer, Query, Question, RowOrder, StepLength, Summary, TimeSeries, ViewShape, question_for,
    show_lacking, step_of,
};
use crate::render::{MOST_BARS, Table, show_lines};
use crate::store::Grain;

/// A key is often seen if it has so many lines, or a hundredth of all.
const OFTEN: u64 = 20;

pub enum Figures {
    Series(TimeSeries, Box<Summary>),
    Table(Box<Table>),
}

pub struct Answered {
    /// As it is listed, and the one that was answered, which may be a fallback of that.
    pub listed: &'static Panel,
    pub panel: &'static Panel,
    pub figures: Figures,
    pub call: Call,
    pub notes: Vec<String>,
    /// It is of logs that lack lines which the views have.
    pub is_partial: bool,
}

impl Answered {
    pub fn mark_partial(&mut self) {
        self.is_partial = true;
        (self.notes).push("Only of the logs that could be read.".to_owned());
    }

    pub fn summary(&self) -> &Summary {
        match &self.figures {
            Figures::Series(_, summary) => summary,
            Figures::Table(table) => &table.summary,
        }
    }

    pub fn series(&self) -> Option<&TimeSeries> {
        match &self.figures {
            Figures::Series(series, _) => Some(series),
            Figures::Table(_) => None,
        }
    }

    pub fn table(&self) -> Option<&Table> {
        match &self.figures {
            Figures::Table(table) => Some(table),
            Figures::Series(..) => None,
        }
    }
}

/// What to ask a view of this shape for `panel`, if it holds that.
pub fn translate(
    panel: &Panel,
    asked: &Asked,
    shape: &ViewShape,
    resources: &Resources,
) -> Option<Question> {
    let question = question_for(shape, &asked.options, &asked.question, resources)?;
    let has_other_keys =
        matches!(panel.form, PanelForm::Distinct) && !question.filters.by.is_empty();
    (!has_other_keys).then_some(question)
}

pub trait Holder {
    fn query(&self, question: &Question) -> Result<Query<'_>>;

    fn answer(&self, query: Query) -> Result<Answer> {
        query.answer()
    }

    /// Whether a chart shows only the time that has lines, whatever the window.
    fn is_of_files(&self) -> bool {
        false
    }

    /// The figures of `panel`, and what is to be noted of them. It settles what `question` leaves open.
    fn figures(&self, panel: &Panel, question: &mut Question) -> Result<(Figures, Vec<String>)> {
        if let Some(rows) = panel.rows() {
            return table(self, panel, rows, question);
        }
        let mut query = self.query(question)?;
        let period = question.period;
        let is_lasting = query.summary.view.is_some();
        let asked = (query.summary.coverage.window)
            .filter(|_| period.since.is_some() && (period.versus.is_some() || !self.is_of_files()));
        let span = match asked {
            Some(window) => Some(window),
            None => query.busy_span(question.now)?,
        };
        let coverage = &mut query.summary.coverage;
        coverage.window = coverage
            .window
            .filter(|it| !it.edges().contains(&None))
            .or(span);
        // A survey has only minutes. Files get bars that begin and end at round times.
        let drawn = span.map(|span| match asked {
            _ if is_lasting => span,
            Some(_) => Grain::Minute.around(span),
            None => StepLength::dividing(span, MOST_BARS).around(span, &TimeZone::system()),
        });
        let blank = query.steps(drawn, MOST_BARS);
        let series = match panel.form {
            PanelForm::Series(layering) => query.series(blank, layering)?,
            _ => query.scanned_series(blank, None)?,
        };
        Ok((Figures::Series(series, query.summary.into()), Vec::new()))
    }
}

fn table(
    holder: &(impl Holder + ?Sized),
    panel: &Panel,
    rows: RowRule,
    question: &mut Question,
) -> Result<(Figures, Vec<String>)> {
    let mut notes = Vec::new();
    if rows == RowRule::OftenSeen {
        let least = (holder.query(question)?.passed()?.window.count / 100).clamp(1, OFTEN);
        let has_value = format!("{}>=0", panel.measures[0]);
        question.having = vec![format!("count>={least}"), has_value];
        notes.push(format!("Among those with {} or more.", show_lines(least)));
    }
    let mut table = Table::of(match highest_keys(holder, question)? {
        Some(keys) => holder.query(question)?.answer_for(keys)?,
        None => holder.answer(holder.query(question)?)?,
    })?;
    // A column without values is left out, so that needs no word.
    let summary = &mut table.summary;
    let lacking = Vec::from_iter(summary.measures.iter().map(|name| show_lacking(name)));
    summary.warnings.retain(|it| !lacking.contains(it));
    table.rows.retain(|row| row.row.figures[0].is_some());
    match rows {
        RowRule::BySeverity => table
            .rows
            .sort_by(|a, b| b.values[0].bytes.cmp(&a.values[0].bytes)),
        RowRule::Times(_) => {
            let term = &panel.terms()[0];
            let step = |value: &[u8]| step_of(term, value, &TimeZone::system());
            let is_dated = |value: &[u8]| {
                step(value).is_none_or(|it| it.until > sane_times(question.now).start)
            };
            table.rows.retain(|row| is_dated(&row.values[0].bytes));
        }
        _ => {}
    }
    let is_percentile = |it: &Statistic| matches!(it, Statistic::Percentile(_));
    let percentile = table.summary.statistics.iter().position(is_percentile);
    if let Some(measure) =
        percentile.filter(|&it| table.has_values(it) && !question.filters.test_keys())
    {
        let untimed = holder.query(question)?.lines_without(measure)?;
        notes.extend((untimed > 0).then(|| {
            format!(
                "The percentiles leave out {} without a duration.",
                show_lines(untimed)
            )
        }));
    }
    Ok((Figures::Table(table.into()), notes))
}

/// Where rows rank by their count, finds them first. Percentiles are then worked out only for those, and
/// not for what may be millions.
fn highest_keys(holder: &(impl Holder + ?Sized), question: &Question) -> Result<Option<KeyBatch>> {
    let is_by_count = matches!(&question.measures[..], [first, _, ..] if first == "count")
        && question.order == RowOrder::Most
        && !question.chooses_rows()
        && question.period.versus.is_none()
        && question.filters == Default::default();
    if !is_by_count {
        return Ok(None);
    }
    let counted = Question {
        measures: vec!["count".to_owned()],
        ..question.clone()
    };
    let mut rows = holder.query(&counted)?.answer()?.rows;
    let mut keys = KeyBatch::default();
    while let Some(row) = rows.next_row()? {
        keys.push(&row.key);
    }
    Ok(Some(keys))
}
