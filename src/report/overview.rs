//! A store at a glance: each view with its series and its first rows, and the state of the daemon
//! and its sources. This is the report on a store, and the first page of `serve`.

use anyhow::Result;
use maud::{Markup, Render, html};

use crate::ingest::spool_dir;
use crate::query::{
    Question, StoreState, Summary, TimeSeries, Totals, ViewShape, describe_window, local,
};
use crate::render::html::layout::{self, Breadth, Unit, panel};
use crate::render::{Chart, Layer, MOST_BARS, Table, counted, grouped, show_lines, text};
use crate::source::{self, SourcesStatus};
use crate::store::{Amount, View, Window};

/// What one view answers, as a page shows it.
pub struct Glance<'a> {
    pub view: &'a View,
    pub shape: ViewShape,
    pub question: Question,
    pub summary: Summary,
    /// Of the keys that pass.
    pub passed: Totals,
    pub series: TimeSeries,
    /// Values of `--by`, and beside them their rows.
    pub groupings: Vec<Vec<String>>,
    pub tables: Vec<Table>,
}

impl<'a> Glance<'a> {
    /// With a table for each of `groupings`, and a series that has steps only if it `is_drawn`. A view
    /// without windows answers for all time.
    pub fn of(
        state: &'a StoreState,
        view: &'a View,
        question: &Question,
        groupings: Vec<Vec<String>>,
        is_drawn: bool,
    ) -> Result<Glance<'a>> {
        let mut question = Question {
            view: Some(view.name.clone()),
            ..question.clone()
        };
        let lacks_window =
            !view.has_windows() && std::mem::take(&mut question.period).is_windowed();
        let mut query = state.query(&question)?;
        let drawn = query.summary.coverage.window.filter(|_| is_drawn);
        let grouped = |by: &Vec<String>| state.query(&question.grouped_by(by));
        let grouped = groupings.iter().map(grouped).collect::<Result<_>>()?;
        let (series, answers) = query.series_with(query.steps(drawn, MOST_BARS), grouped)?;
        let mut summary = query.summary;
        if lacks_window {
            (summary.warnings).push(format!(
                "the view `{}` keeps only totals, so it shows all that it has counted",
                view.name
            ));
        }
        let mut tables = answers
            .into_iter()
            .map(Table::of)
            .collect::<Result<Vec<_>>>()?;
        for table in &mut tables {
            summary.warnings.append(&mut table.summary.warnings);
        }
        Ok(Glance {
            view,
            question,
            shape: ViewShape::of_view(view),
            passed: summary.passed.unwrap_or_default(),
            summary,
            series,
            groupings,
            tables,
        })
    }

    /// Of every view, or only of the one that the question names.
    pub fn of_each(state: &'a StoreState, question: &Question) -> Result<Vec<Glance<'a>>> {
        state
            .views(question.view.as_deref())?
            .into_iter()
            .map(|view| Glance::of(state, view, question, vec![Vec::new()], true))
            .collect()
    }

    /// The field that the view adds up, if that is what ranks it.
    pub fn summed(&self) -> Option<String> {
        let field = self.shape.options.sum.as_deref();
        field.filter(|_| self.summary.has_sum).map(text)
    }

    pub fn chart(&self) -> Markup {
        let figure = |amount: Amount| self.summary.figure(amount);
        let label = if self.summary.has_sum { "sum" } else { "lines" };
        let chart = Chart {
            series: &self.series,
            subject: &self
                .summed()
                .map_or("Lines".into(), |field| format!("Sum of {field}")),
            unit: Unit::Number,
            layers: vec![Layer::of(label, "plain", self.series.layer(0), figure)],
            line: (self.summary.compares())
                .then(|| Layer::of("before", "earlier", &self.series.baseline, figure)),
        };
        chart.render().unwrap_or_default()
    }

    /// One of its tables, or why that has no rows.
    pub fn rows(&self, table: &Table) -> Markup {
        if !table.rows.is_empty() {
            return table.render();
        }
        html! { p.empty {
            @if self.view.tallies.counted == 0 {
                "This view has counted nothing yet. It has read " (show_lines(self.view.tallies.read)) "."
            } @else if self.summary.total.count == 0 {
                "No line falls in this window. Try a longer one."
            } @else if self.question.filters.test_keys() && self.passed.window.count == 0 {
                "No key in this window passes the search and conditions."
            } @else {
                "No row has such figures."
            }
        } }
    }

    /// Of its first table, with `more` below.
    pub fn panel(&self, title: impl Render, more: Markup) -> Markup {
        let tallies = self.view.tallies;
        let body = html! {
            (self.chart())
            (self.rows(&self.tables[0]))
            p.note {
                (show_lines(self.passed.window.count)) " here. Of " (grouped(tallies.read)) " ever read, "
                (grouped(tallies.filtered)) " were filtered and " (grouped(tallies.rejected)) " rejected."
            }
            (more)
        };
        panel(Breadth::Half, title, &self.shape.caption(), body)
    }
}

/// What the follower has recorded.
pub struct Followed {
    /// Its count of gaps includes those of the views.
    pub status: SourcesStatus,
}

impl Followed {
    pub fn of(state: &StoreState) -> Result<Followed> {
        let spools = spool_dir(state.engine.store_dir()?);
        let mut status = source::describe(state.snapshot.sources()?, &spools)?;
        status.gap_count += state.catalog.gap_count();
        Ok(Followed { status })
    }

    /// A line about each gap in the sources, the oldest first.
    pub fn gaps(&self) -> impl DoubleEndedIterator<Item = String> {
        self.status.gaps.iter().map(|gap| {
            let time = local(gap.time.as_second());
            format!("gap at {time}: {}: {}", gap.name, gap.description)
        })
    }

    /// All that `glances` warn of, and then the gaps, the newest first.
    pub fn warnings(&self, glances: &[Glance]) -> Markup {
        let gaps = self.gaps().rev();
        let warnings = glances
            .iter()
            .flat_map(|glance| glance.summary.warnings.iter().cloned());
        html! { (layout::warnings(&Vec::from_iter(warnings))) (layout::warnings(&Vec::from_iter(gaps))) }
    }

    /// Whether the daemon runs, how far behind it is, and how many gaps there have been.
    pub fn state(&self, state: &StoreState) -> String {
        let committed = state.catalog.last_commit.map_or("none".into(), local);
        let daemon = match (state.freshness.heartbeat, state.freshness.lag()) {
            (None, _) => format!("No daemon is running; last commit {committed}"),
            (Some(_), None) => "Following, and still catching up".into(),
            (Some(_), Some(lag)) => format!("Following, lag {lag} s"),
        };
        match self.status.gap_count {
            0 => format!("{daemon} · no gaps"),
            gaps => format!("{daemon} · {}", counted(gaps, "gap")),
        }
    }

    pub fn panel(&self, state: &StoreState) -> Markup {
        let headers = html! { th { "state" } th.extra { "bytes read" } th { "unread" } };
        layout::sources(
            &self.state(state),
            headers,
            &self.status.sources,
            |source| {
                html! {
                    td.key { span.text {
                        (text(&source.name)) @if let Some(problem) = &source.problem { ": " (text(problem)) }
                    } }
                    td { (source.state) }
                    td.extra { (grouped(source.offset)) }
                    td { (source.lag_bytes.map_or("-".into(), grouped)) }
                }
            },
        )
    }
}

/// The time that `glances` cover between them.
pub fn span(glances: &[Glance]) -> String {
    let windows = glances
        .iter()
        .filter_map(|glance| glance.summary.coverage.window);
    windows
        .reduce(Window::hull)
        .map_or("All that has been counted".into(), describe_window)
}

pub fn store_report(state: &StoreState, question: &Question) -> Result<String> {
    let mut glances = Glance::of_each(state, question)?;
    let followed = Followed::of(state)?;
    glances
        .iter_mut()
        .for_each(|glance| glance.tables[0].folds = true);
    let (shown, empty): (Vec<_>, Vec<_>) = glances
        .iter()
        .partition(|glance| !glance.tables[0].rows.is_empty());
    let names = Vec::from_iter(empty.iter().map(|glance| &glance.view.name[..])).join(", ");
    let main = html! {
        (followed.warnings(&glances))
        @if !empty.is_empty() { p.note { "Nothing was counted in this time by: " (names) "." } }
        div.panels {
            @for glance in shown { (glance.panel(&glance.view.name, html! {})) }
            (followed.panel(state))
        }
    };
    let store = state.engine.store_dir()?.display();
    layout::report(
        &format!("The store {store}"),
        &span(&glances),
        question.now,
        main,
    )
}
