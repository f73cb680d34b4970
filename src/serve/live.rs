//! The live pages. The first has every view. A view's own page has its history and its rows, and each row
//! links to the same page with that row's values as conditions. There each column that is still open
//! gets a table, also from another view that has those values and more: so a client shows its routes.

use anyhow::Result;
use maud::{Markup, html};

use super::address::{PAUSE, PageAddress};
use super::controls::{Controls, SHARED};
use super::wider::wider_view;
use crate::query::{Engine, Question, StoreState, describe_window, instant};
use crate::render::html::layout::{Breadth, MOST_ROWS, panel, tile};
use crate::render::{HeldRow, Table, grouped, show_share, text};
use crate::report::{Followed, Glance, span};
use crate::store::View;
use crate::value::Decimal;

/// For a view's own table. Where a page has several, each has the rows that `query` would print.
const ROWS_ALONE: usize = 25;

/// One request for a page.
pub struct LivePage<'a> {
    pub engine: &'a Engine,
    pub address: &'a PageAddress,
    /// `topnd query`, with the options that lead it to this store.
    pub command: &'a str,
}

impl LivePage<'_> {
    /// `question` is that of the address.
    pub fn render(&self, question: &Question) -> Result<String> {
        StoreState::read(self.engine, question.now, |state| {
            let followed = Followed::of(state)?;
            let views = Vec::from_iter(state.catalog.visible_views());
            let mut question = Question {
                limit: question.limit.min(MOST_ROWS),
                ..question.clone()
            };
            let particular = self.address.without(&SHARED).without(&["grep", "number"]);
            let view = state.view(&question)?;
            let is_overview = particular.0.is_empty() && views.len() > 1;
            let mut address = self.address.clone();
            let content = if is_overview {
                self.overview(state, &followed, &question)?
            } else {
                if question.filters.conditions.is_empty() && self.address.get("number").is_none() {
                    question.limit = question.limit.max(ROWS_ALONE);
                }
                address = address.with("view", [&view.name]);
                let page = LivePage {
                    address: &address,
                    ..*self
                };
                page.of_view(state, &followed, view, &question)?
            };
            let controls = Controls {
                address: &address,
                views,
                asked: (!is_overview).then_some((view, &question)),
                state: followed.state(state),
            };
            Ok(controls.around(content))
        })
    }

    /// Says why there is no answer, with the controls that may lead to one.
    pub fn explain(&self, title: &str, error: &anyhow::Error) -> String {
        let catalog = self.engine.read_store(|_, catalog| Ok(catalog.clone()));
        let views = catalog
            .iter()
            .flat_map(|catalog| catalog.visible_views())
            .collect();
        let body = html! {
            pre.problem { @for line in format!("{error:#}").lines() { (text(line)) "\n" } }
            p.note { "This page refreshes by itself. " a href="./" { "Go to the first page" } }
        };
        let controls = Controls {
            address: self.address,
            views,
            asked: None,
            state: String::new(),
        };
        controls.around(html! { div.panels { (panel(Breadth::Full, title, "", body)) } })
    }

    fn overview(
        &self,
        state: &StoreState,
        followed: &Followed,
        question: &Question,
    ) -> Result<Markup> {
        let mut glances = Glance::of_each(state, question)?;
        glances.iter_mut().for_each(|glance| self.link_rows(glance));
        Ok(html! {
            (followed.warnings(&glances))
            p.span { (span(&glances)) }
            div.panels {
                @for glance in &glances {
                    @let address = self.address_of(glance, &[]);
                    @let title = html! { a href=(address.without(&["number"]).link("")) { (glance.view.name) } };
                    (glance.panel(title, self.exits(&address, &glance.tables[0], question.limit)))
                }
                (followed.panel(state))
            }
        })
    }

    fn of_view(
        &self,
        state: &StoreState,
        followed: &Followed,
        view: &View,
        question: &Question,
    ) -> Result<Markup> {
        let is_drilled = question.filters.by.is_empty()
            && !question.filters.conditions.is_empty()
            && question.per.is_none();
        let own = match question.open_columns(view) {
            open if is_drilled && !open.is_empty() && view.columns.len() > 1 => {
                open.into_iter().map(|column| vec![column]).collect()
            }
            _ => vec![question.filters.by.clone()],
        };
        let mut glances = vec![Glance::of(state, view, question, own, true)?];
        if let Some(wider) = wider_view(state, view, question).filter(|_| is_drilled) {
            let mut plain = Question {
                period: question.period,
                limit: question.limit,
                now: question.now,
                ..Question::default()
            };
            plain.filters.conditions = wider.conditions;
            glances.push(Glance::of(state, wider.view, &plain, wider.further, false)?);
        }
        glances.iter_mut().for_each(|glance| self.link_rows(glance));
        let glance = &glances[0];
        // The one row of a key that is given whole says no more than the tiles do.
        let is_redundant = glances.len() > 1
            && !glance.summary.is_measured
            && question.open_columns(view).is_empty();
        Ok(html! {
            (followed.warnings(&glances))
            (tiles(glance))
            div.panels {
                @if let Some(window) = glance.series.window().filter(|_| glance.passed.window.count + glance.passed.baseline.count > 0) {
                    @let earlier = glance.summary.coverage.baseline.map_or(String::new(), |earlier| format!(", against {}", describe_window(earlier)));
                    (panel(Breadth::Full, "History", &format!("{}{earlier}. Drag to zoom.", describe_window(window)), glance.chart()))
                }
                @for glance in &glances[usize::from(is_redundant)..] {
                    @for (table, by) in glance.tables.iter().zip(&glance.groupings) {
                        @let title = html! { @if by.is_empty() { (glance.view.name) } @else { "By " (text(&by.join(", "))) } };
                        @let body = html! {
                            (glance.rows(table))
                            (self.exits(&self.address_of(glance, by), table, question.limit))
                        };
                        (panel(Breadth::Half, title, &format!("view {}: {}", glance.view.name, glance.shape.caption()), body))
                    }
                }
            }
        })
    }

    /// The address that asks for exactly one table of `glance`.
    fn address_of(&self, glance: &Glance, by: &[String]) -> PageAddress {
        let view = glance.view;
        let question = &glance.question;
        let address = match self
            .address
            .get("view")
            .is_none_or(|name| name == view.name)
        {
            true => self.address.without(&["all"]),
            false => (self.address.only(&SHARED)).with("where", &question.filters.conditions),
        };
        let address = address.without(if view.has_windows() {
            &[]
        } else {
            &["since", "until", "vs"]
        });
        (address.with("view", [&view.name]).with("by", by)).with("number", [question.limit])
    }

    fn link_rows(&self, glance: &mut Glance) {
        let from = self
            .address_of(glance, &[])
            .only(&[&SHARED[..], &["view", "grep", "vgrep"]].concat());
        for (table, by) in glance.tables.iter_mut().zip(&glance.groupings) {
            let question = glance.question.grouped_by(by);
            // Those of the key's own columns mean little once that is divided otherwise.
            let is_stored = |_: &&String| !glance.view.tables.is_empty() || glance.view.layout.sums;
            let from = from.with("measure", question.measures.iter().filter(is_stored));
            let link = |held: &HeldRow| {
                let key = held.has_key.then_some(&held.row.key)?;
                let drilled = question.drill(glance.view, key).ok()?;
                let mut to = from.with("where", &drilled.filters.conditions);
                if drilled.period != question.period {
                    to = to
                        .with("since", drilled.period.since.map(instant))
                        .with("until", drilled.period.until.map(instant));
                }
                let is_new = drilled.period != question.period
                    || drilled.filters.conditions != question.filters.conditions;
                is_new.then(|| to.link(""))
            };
            table.links = table.rows.iter().map(link).collect();
        }
    }

    /// The ways from a table to more of it, and to its figures elsewhere.
    fn exits(&self, address: &PageAddress, table: &Table, limit: usize) -> Markup {
        let call = address.without(&[PAUSE]);
        html! { div.exits {
            code { (text(self.command)) @for option in address.typed() { " " span { (text(&option)) } } }
            @if table.rows.len() >= limit && limit < MOST_ROWS {
                a href=(address.with("number", [(limit * 4).min(MOST_ROWS)]).link("")) { "More rows" }
            }
            a href=(call.with("output", ["csv"]).link("api/query")) { "CSV" }
            a href=(call.link("api/query")) { "JSON" }
        } }
    }
}

fn tiles(glance: &Glance) -> Markup {
    let summary = &glance.summary;
    let now = glance.passed.window;
    let figure = summary.figure(now);
    let earlier = summary.figure(glance.passed.baseline);
    let part = match now == summary.total {
        true => "in this window".to_owned(),
        false => format!(
            "{} of the view's",
            show_share(Some(figure), summary.figure(summary.total))
        ),
    };
    let steps = glance
        .series
        .layer(0)
        .iter()
        .map(|&amount| summary.figure(amount).0);
    let tallies = glance.view.tallies;
    html! { dl.tiles {
        @if let Some(field) = glance.summed() {
            (tile(&format!("Sum of {field}"), &grouped(figure), &part))
            (tile("Lines", &grouped(now.count), "in this window"))
        } @else {
            (tile("Lines", &grouped(now.count), &part))
        }
        @if summary.compares() {
            @let sign = if figure.0 > earlier.0 { "+" } else { "" };
            (tile("Change", &format!("{sign}{}", grouped(Decimal(figure.0 - earlier.0))), &format!("from {}", grouped(earlier))))
        }
        @if let Some(peak) = steps.max() { (tile("Peak", &grouped(Decimal(peak)), &format!("per {}", glance.series.length.name))) }
        (tile("Rejected", &grouped(tallies.rejected), &format!("of {} lines ever read", grouped(tallies.read))))
    } }
}
