//! The report on files: headline figures, charts and rankings of the views that a survey has counted.
//! A [panel](super::panels) that has nothing to show is left out.

use std::collections::HashMap;
use std::iter::{once, repeat};

use anyhow::Result;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use super::panels::{
    Figures, IS_BOT, KeyTest, LEVEL_LAYERS, LEVELS, MESSAGE_PANELS, REQUEST_PANELS, ROUTE_MEASURES,
    Ranked, STATUS_LAYERS, level_layer, status_layer,
};
use super::survey::Surveyed;
use super::views::LogKind;
use crate::hash::KeyBatch;
use crate::query::{
    Layering, Question, StepLength, StoreState, TimeSeries, Totals, describe_window, whole,
};
use crate::render::html::layout::{self, Breadth, Unit, panel, tile};
use crate::render::{
    Chart, Layer, MOST_BARS, Table, grouped, rate, show_bytes, show_lines, show_share, text,
};
use crate::store::{Amount, Grain, Window};
use crate::value::Decimal;

/// Its place among the [`ROUTE_MEASURES`].
const MEDIAN: usize = 2;

/// `rows` is the most that a panel has.
pub fn files_report(state: &StoreState, survey: &Surveyed, rows: usize) -> Result<String> {
    let mut report = FilesReport {
        state,
        survey,
        rows,
        span: None,
        passed: HashMap::new(),
        warnings: survey.warnings.clone(),
    };
    let mut sections = Vec::new();
    if report.lines_of(LogKind::Access) > 0 {
        sections.push(("Requests", report.requests()?));
    }
    if report.lines_of(LogKind::Messages) > 0 {
        sections.push(("Other logs", report.messages()?));
    }
    let subject = match &survey.inputs[..] {
        [only] => only.name.to_string(),
        [first, rest @ ..] => format!("{} and {} more", first.name, rest.len()),
        [] => String::new(),
    };
    let mut span = report
        .span
        .map_or("No line has a time".into(), describe_window);
    if sections.is_empty() {
        span = "No line was counted".into();
    }
    if let Some(window) = survey.window {
        span += &format!("; asked for {}", describe_window(window));
    }
    if !survey.conditions.is_empty() {
        span += &format!("; only where {}", text(&survey.conditions.join(" and ")));
    }
    let main = html! {
        (layout::warnings(&report.warnings))
        @for (title, section) in &sections {
            @if sections.len() > 1 { h2.part { (title) } }
            (section)
        }
        div.panels { (report.sources()) }
    };
    layout::report(&subject, &span, survey.now, main)
}

struct FilesReport<'a> {
    state: &'a StoreState<'a>,
    survey: &'a Surveyed,
    rows: usize,
    /// Of all lines that have a time.
    span: Option<Window>,
    warnings: Vec<String>,
    /// The lines of a view that pass a test, where an earlier panel has shown that.
    passed: HashMap<(&'static str, KeyTest<'static>), Totals>,
}

impl FilesReport<'_> {
    fn lines_of(&self, kind: LogKind) -> u64 {
        let inputs = self.survey.inputs.iter();
        let of_kind =
            inputs.filter(|input| input.reading.as_ref().is_some_and(|read| read.kind == kind));
        of_kind.map(|input| input.tallies.counted).sum()
    }

    fn question(&self, view: &str) -> Question {
        Question {
            view: Some(view.to_owned()),
            now: self.survey.now,
            limit: self.rows,
            ..Question::default()
        }
    }

    /// The series of a view that needs times, in whole steps, and the time from its first line to its last.
    fn series(&mut self, view: &str, layering: Layering) -> Result<(TimeSeries, Option<Window>)> {
        let mut query = self.state.query(&self.dated_question(view, view)?)?;
        let held = query.held()?;
        let undated = self.undated(view)?;
        self.span = self.span.into_iter().chain(held).reduce(Window::hull);
        if held.is_some() && undated > 0 {
            (self.warnings).push(format!(
                "the charts leave out {} without a usable time, size or level",
                show_lines(undated)
            ));
        }
        let around = |held| StepLength::dividing(held, MOST_BARS).around(held, &TimeZone::system());
        let blank = query.steps(held.map(around), MOST_BARS);
        Ok((query.series(blank, Some(layering))?, held))
    }

    /// How many lines a view that needs times has not counted at their own.
    fn undated(&self, view: &str) -> Result<u64> {
        let view = self.state.engine.view(self.state.catalog, Some(view))?;
        Ok(self.survey.left_out_of(view) + self.survey.misdated_in(view))
    }

    /// Lines without a usable time stand at the present. This leaves them out if `timed` knows of any.
    fn dated_question(&self, view: &str, timed: &str) -> Result<Question> {
        let mut question = self.question(view);
        if self.undated(timed)? > 0 {
            question.period.until = Some(Grain::Minute.at(question.now).start);
        }
        Ok(question)
    }

    /// How many different keys `view` has.
    fn keys_in(&self, view: &str) -> Result<u64> {
        self.state.query(&self.question(view))?.distinct_keys()
    }

    /// How many lines of `view` pass `test`.
    fn lines_where(&self, view: &str, test: KeyTest) -> Result<u64> {
        let question = Question {
            filters: test.filters(),
            ..self.question(view)
        };
        Ok(self.state.query(&question)?.passed()?.window.count)
    }

    fn requests(&mut self) -> Result<Markup> {
        let requests = self.lines_of(LogKind::Access);
        let (traffic, span) = self.series("traffic", status_layer)?;
        let dated = self.dated_question("clients", "traffic")?;
        let visits = (self.state.query(&dated)?).series(traffic.emptied(), Some(|_| 0))?;
        let addresses = match dated.period.is_windowed() {
            true => self.keys_in("clients")?,
            false => visits.keys_in_all,
        };
        let sent = Decimal(self.state.query(&self.question("paths"))?.summary.total.sum);
        let shares = [
            (
                "Server errors",
                self.lines_where("statuses", KeyTest::Matching("^5..$"))?,
            ),
            ("Not found", self.lines_where("missing", KeyTest::All)?),
            ("From bots", self.lines_where("agents", IS_BOT)?),
        ];
        let has_agents = self.lines_where("agents", KeyTest::All)? > 0;
        let per_request = Unit::Bytes.show(Decimal(sent.0 / i128::from(requests)));

        let classes = |from| layers(&traffic, &STATUS_LAYERS).split_off(from);
        let sizes = |step: usize| Decimal(traffic.layers.iter().map(|layer| layer[step].sum).sum());
        let one = |label, values| {
            vec![Layer {
                label,
                colour: "plain",
                values,
            }]
        };
        let visitors = one("visitors", visits.keys.iter().copied().map(whole).collect());
        let bytes = one("sent", (0..traffic.steps.len()).map(sizes).collect());
        let chart = |subject, unit, layers| Chart {
            series: &traffic,
            subject,
            unit,
            layers,
            line: None,
        };
        let main = chart("Requests", Unit::Number, classes(0));
        let others = [
            (
                "Visitors",
                chart("Different addresses", Unit::Number, visitors),
            ),
            ("Errors", chart("Requests", Unit::Number, classes(3))),
            ("Bandwidth", chart("Bytes", Unit::Bytes, bytes)),
        ];
        Ok(html! {
            dl.tiles {
                (tile("Requests", &grouped(requests), &pace(requests, span)))
                @if addresses > 0 { (tile("Visitors", &grouped(addresses), "different addresses")) }
                @if sent.0 > 0 { (tile("Bandwidth", &Unit::Bytes.show(sent), &format!("{per_request} a request"))) }
                @for (label, lines) in &shares[..if has_agents { 3 } else { 2 }] {
                    (tile(label, &grouped(lines), &format!("{} of requests", show_share(Some(whole(*lines)), whole(requests)))))
                }
            }
            div.panels {
                (chart_panel(Breadth::Full, "Traffic", main))
                @for (title, chart) in others { (chart_panel(Breadth::Third, title, chart)) }
            }
            (self.rankings(&REQUEST_PANELS)?)
        })
    }

    fn messages(&mut self) -> Result<Markup> {
        let lines = self.lines_of(LogKind::Messages);
        let (series, span) = self.series("activity", level_layer)?;
        let has_levels = self.lines_where("levels", KeyTest::All)? > 0;
        let (title, layers) = match has_levels {
            true => ("Levels over time", layers(&series, &LEVEL_LAYERS)),
            false => (
                "Lines over time",
                layers(&series, &[("lines", "plain"); 3]).split_off(2),
            ),
        };
        let templates = self.keys_in("messages")?;
        let programs = self.keys_in("programs")?;
        Ok(html! {
            dl.tiles {
                (tile("Lines", &grouped(lines), &pace(lines, span)))
                @for (label, layer) in [("Errors", 4), ("Warnings", 3)].into_iter().filter(|_| has_levels) {
                    @let names = format!("^({})$", LEVELS[layer].replace(' ', "|"));
                    @let found = self.lines_where("levels", KeyTest::Matching(&names))?;
                    (tile(label, &grouped(found), &format!("{} of lines", show_share(Some(whole(found)), whole(lines)))))
                }
                (tile("Messages", &grouped(templates), "different templates"))
                @if programs > 0 { (tile("Programs", &grouped(programs), "different names")) }
            }
            @if let Some(chart) = (Chart { series: &series, subject: "Lines", unit: Unit::Number, layers, line: None }).render() {
                div.panels { (panel(Breadth::Full, title, "", chart)) }
            }
            (self.rankings(&MESSAGE_PANELS)?)
        })
    }

    /// The first takes the whole width.
    fn rankings(&mut self, panels: &[Ranked]) -> Result<Markup> {
        let breadths = once(Breadth::Full).chain(repeat(Breadth::Half));
        Ok(html! {
            div.panels { @for (ranked, breadth) in panels.iter().zip(breadths) { (self.ranking(ranked, breadth)?) } }
        })
    }

    fn ranking(&mut self, ranked: &Ranked, breadth: Breadth) -> Result<Markup> {
        let question = ranked.narrow(self.question(ranked.view));
        if ranked.needs_geo && !self.state.engine.key_resources.geo.are_given() {
            return Ok(html! {});
        }
        let mut query = self.state.query(&question)?;
        let summary = &mut query.summary;
        // What an earlier panel has left out need not be added up again.
        let known = self.passed.get(&(ranked.view, ranked.test));
        summary.passed = summary.passed.or(known.copied());
        let is_empty = |passed: Totals| passed.window.count == 0;
        if summary.passed.is_some_and(is_empty)
            || ranked.figures == Figures::Sizes && summary.total.sum == 0
        {
            return Ok(html! {});
        }
        let mut table = Table::of(query.answer()?)?;
        if let (KeyTest::NotMatching(pattern), Some(rest)) = (ranked.test, table.summary.failed()) {
            self.passed
                .insert((ranked.view, KeyTest::Matching(pattern)), rest);
        }
        if table.rows.is_empty() {
            return Ok(html! {});
        }
        let mut remark = ranked.remark.to_owned();
        let mut untimed = 0;
        if ranked.figures == Figures::Routes {
            let measured = Question {
                measures: ROUTE_MEASURES.map(String::from).into(),
                ..question.clone()
            };
            table = self.measure_rows(&table, &measured)?;
            let mut medians = table.rows.iter().map(|held| held.row.figures[MEDIAN]);
            if medians.any(|median| median.is_some()) {
                remark += "; durations in seconds, or as logged in a field called duration";
                untimed = self.state.query(&measured)?.lines_without(MEDIAN)?;
            }
        }
        table.key_headers = vec![ranked.key_header.to_owned()];
        table.figure_headers =
            Vec::from_iter(ranked.figures.headers().iter().map(ToString::to_string));
        table.folds = true;
        table.unit = ranked.figures.unit();
        let left_out = self.survey.left_out_of(self.state.view(&question)?);
        let body = html! {
            (table.render())
            @if left_out > 0 { p.note { "Leaves out " (show_lines(left_out)) " without the fields for this." } }
            @if untimed > 0 { p.note { "The percentiles leave out " (show_lines(untimed)) " without a duration." } }
        };
        Ok(panel(breadth, ranked.title, &remark, body))
    }

    /// Percentiles are worked out only for the routes that are shown, of which there may be millions.
    fn measure_rows(&self, shown: &Table, question: &Question) -> Result<Table> {
        let query = self.state.query(question)?;
        if !shown.rows.iter().all(|row| row.has_key) {
            return Table::of(query.answer()?);
        }
        let mut keys = KeyBatch::default();
        shown.rows.iter().for_each(|row| keys.push(&row.row.key));
        Table::of(query.answer_for(keys)?)
    }

    fn sources(&self) -> Markup {
        let inputs = &self.survey.inputs;
        let rejected = inputs.iter().map(|input| input.tallies.rejected).sum();
        let remark = format!("{} rejected", show_lines(rejected));
        let headers = html! { th { "format" } th.extra { "size" } th.extra { "lines" } th { "counted" } th { "rejected" } };
        layout::sources(&remark, headers, inputs, |input| {
            html! {
                td.key { span.text { (text(&input.name)) } }
                td { (input.reading.as_ref().map_or("empty", |read| &read.format)) }
                td.extra { (show_bytes(input.bytes)) }
                td.extra { (grouped(input.tallies.read)) }
                td { (grouped(input.tallies.counted)) }
                td { (grouped(input.tallies.rejected)) }
            }
        })
    }
}

/// Nothing where there is nothing to draw.
fn chart_panel(breadth: Breadth, title: &str, chart: Chart) -> Markup {
    html! { @if let Some(chart) = chart.render() { (panel(breadth, title, "", chart)) } }
}

/// One for each of `names`, also where the series has no such layer.
fn layers(series: &TimeSeries, names: &[(&'static str, &'static str)]) -> Vec<Layer> {
    let count = |amount: Amount| whole(amount.count);
    let layer = |(index, &(label, colour))| Layer::of(label, colour, series.layer(index), count);
    names.iter().enumerate().map(layer).collect()
}

/// Such as `5.8 a second`.
fn pace(lines: u64, span: Option<Window>) -> String {
    match span.map(|span| rate(lines as f64 / span.seconds() as f64)) {
        Some((rate @ 1.0.., unit)) => {
            let article = if unit == "hour" { "an" } else { "a" };
            format!("{} {article} {unit}", grouped(format!("{rate:.1}")))
        }
        _ => "in all".into(),
    }
}
