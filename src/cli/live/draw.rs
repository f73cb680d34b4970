//! Lays the screen out: a title, the span, the table, any warning and a line of help.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Row, Table, TableState, Wrap};
use unicode_width::UnicodeWidthStr;

use super::controls::Controls;
use super::poll::Shown;
use crate::query::describe_window;
use crate::render::{
    Figure, HeldRow, fit, grouped, key_names, rate, show_passed, sparkline, text, widest_that_fits,
};

const GAP: usize = 2;
/// The title, the span, the table's header and the help.
const OTHER_LINES: u16 = 4;
/// Other columns give way until the keys have this much room, or all that they need.
const KEY_ROOM: usize = 24;
const HELP: &str = "b by  v view  w window  / filter  space pause  q quit";

struct ScreenColumn {
    /// The header, then a cell for each key.
    cells: Vec<String>,
    width: usize,
    is_number: bool,
    style: Style,
}

impl ScreenColumn {
    fn new(name: &str, cells: impl Iterator<Item = String>) -> ScreenColumn {
        let cells: Vec<String> = [name.to_owned()].into_iter().chain(cells).collect();
        let width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
        ScreenColumn {
            cells,
            width,
            is_number: false,
            style: Style::new(),
        }
    }

    fn numbers(name: &str, cells: impl Iterator<Item = String>) -> ScreenColumn {
        ScreenColumn {
            is_number: true,
            ..ScreenColumn::new(name, cells)
        }
    }

    fn cell(&self, row: usize) -> Line<'static> {
        let line = Line::from(fit(&self.cells[row], self.width));
        let line = if row == 0 {
            line
        } else {
            line.style(self.style)
        };
        if self.is_number {
            line.right_aligned()
        } else {
            line
        }
    }
}

/// How many rows of an answer fit.
pub fn rows_in(area: Rect) -> usize {
    area.height.saturating_sub(OTHER_LINES).max(1).into()
}

pub fn draw(frame: &mut Frame, controls: &Controls) {
    let outcome = controls.answer().map(|answer| &answer.reading);
    let reading = controls.shown();
    let warning = reading.and_then(|reading| reading.summary.warnings.last());
    let warning = controls.notice.as_ref().or(warning);
    let line = Constraint::Length(1);
    let rest = Constraint::Fill(1);
    let if_any = Constraint::Length(warning.is_some().into());
    let [title, span, body, remark, help] =
        Layout::vertical([line, line, rest, if_any, line]).areas(frame.area());
    draw_title(frame, title, controls, reading);
    draw_help(frame, help, controls);
    if let Some(warning) = warning {
        frame.render_widget(fit(&text(warning), remark.width.into()).yellow(), remark);
    }
    match outcome {
        None => frame.render_widget("reading…".dim(), span),
        Some(Err(error)) => {
            let error = text(&format!("{error:#}"));
            frame.render_widget(Paragraph::new(error).red().wrap(Wrap { trim: true }), body);
        }
        Some(Ok(reading)) => {
            let lines = reading.summary.total.count;
            let mut parts = vec![show_passed(&reading.summary)];
            parts.extend(reading.summary.coverage.window.map(describe_window));
            frame.render_widget(fit(&parts.join(", "), span.width.into()).dim(), span);
            match reading.entries.is_empty() {
                true if lines > 0 && controls.subject.filter.is_empty() => {
                    frame.render_widget("no key matches in this window", body)
                }
                true if lines > 0 => {
                    frame.render_widget("no key matches the filter; Esc clears it", body)
                }
                true => frame.render_widget("no lines in this window", body),
                false => {
                    let mut state = TableState::new().with_selected(controls.selected());
                    frame.render_stateful_widget(
                        table(reading, body.width.into()),
                        body,
                        &mut state,
                    )
                }
            }
        }
    }
}

fn draw_title(frame: &mut Frame, area: Rect, controls: &Controls, reading: Option<&Shown>) {
    let subject = &controls.subject;
    let window = match subject.window {
        _ if reading.is_some_and(|reading| !reading.view.has_windows()) => "totals only".to_owned(),
        _ if subject.step.is_some() => "fixed time".to_owned(),
        Some(length) => format!("last {length}"),
        None => "all time".to_owned(),
    };
    let filters = &subject.base.filters;
    let mut parts = vec![subject.base.view.clone().unwrap_or_default(), window];
    parts.extend(filters.conditions.iter().cloned());
    parts.extend(
        filters
            .vgrep
            .iter()
            .map(|pattern| format!("not /{pattern}")),
    );
    let patterns = filters.grep.iter().chain([&subject.filter]);
    parts.extend(
        patterns
            .filter(|text| !text.is_empty())
            .map(|text| format!("/{text}")),
    );
    parts.extend((!filters.by.is_empty()).then(|| format!("by {}", filters.by.join(","))));
    let title = text(&parts.join("  "));
    let state = match reading.map(|reading| &reading.freshness) {
        _ if controls.is_paused => "paused".yellow(),
        None => Span::default(),
        Some(freshness) => match (freshness.lag(), freshness.daemon_warning()) {
            (Some(lag), None) => format!("lag {lag} s").green(),
            (Some(lag), Some(_)) => format!("lag {lag} s").red(),
            (None, Some(_)) => "catching up".red(),
            (None, None) => "no daemon".red(),
        },
    };
    let room = usize::from(area.width).saturating_sub(state.width() + 1);
    frame.render_widget(fit(&title, room).bold(), area);
    frame.render_widget(Line::from(state).right_aligned(), area);
}

fn draw_help(frame: &mut Frame, area: Rect, controls: &Controls) {
    if let Some(draft) = &controls.draft {
        let prompt = if draft.is_refused {
            "not a regular expression: ".red()
        } else {
            "filter: ".bold()
        };
        let line = Line::from(vec![prompt, text(&draft.text).into()]);
        let end = u16::try_from(line.width()).unwrap_or(u16::MAX);
        let hidden = end.saturating_sub(area.width.saturating_sub(1));
        frame.render_widget(Paragraph::new(line).scroll((0, hidden)), area);
        frame.set_cursor_position((end - hidden, area.y));
        return;
    }
    let back = if controls.can_go_back() {
        "Esc back  "
    } else {
        ""
    };
    frame.render_widget(format!("Enter open  {back}{HELP}").dim(), area);
}

fn table(reading: &Shown, width: usize) -> Table<'static> {
    let summary = &reading.summary;
    let entries = &reading.entries;
    let rows = || entries.iter().map(|entry| &entry.held);
    // In the order in which they stay. The count beside a sum gives way to the rate.
    let mut figures = Figure::columns(summary);
    figures.retain(|&figure| summary.is_measured || figure != Figure::Measure(1));
    let column = |figure: &Figure| {
        let cells = rows().map(|held| figure.readable(summary, &held.row));
        ScreenColumn::numbers(&text(figure.header(summary)), cells)
    };
    let mut columns = Vec::from_iter(figures.iter().map(column));
    if let Some(seconds) = reading.seconds {
        let amount = |held: &HeldRow| match summary.has_sum {
            true => held.row.figures[0].unwrap_or_default().0 as f64 / 1e9,
            false => held.row.count as f64,
        };
        let rates = rows().map(|held| short_rate(amount(held) / seconds as f64));
        columns.push(ScreenColumn::numbers("rate", rates));
    }
    if let Some(step) = reading.step {
        let lines = entries.iter().map(|entry| sparkline(&entry.history));
        columns.push(ScreenColumn {
            style: Style::new().cyan(),
            ..ScreenColumn::new(&format!("per {}", step.abbreviation), lines)
        });
    }
    let names = key_names(&summary.columns);
    let key = |(index, name): (usize, &String)| {
        let cells = rows().map(|held| held.cells.get(index).cloned().unwrap_or_default());
        ScreenColumn::new(name, cells)
    };
    let mut keys: Vec<ScreenColumn> = names.iter().enumerate().map(key).collect();

    let taken = |columns: &[ScreenColumn]| {
        columns
            .iter()
            .map(|column| column.width + GAP)
            .sum::<usize>()
    };
    while columns.len() > 1 && taken(&columns) + KEY_ROOM.min(taken(&keys) - GAP) > width {
        columns.pop();
    }
    let widths: Vec<usize> = keys.iter().map(|key| key.width).collect();
    let cap = widest_that_fits(
        &widths,
        width.saturating_sub(taken(&columns) + GAP * (keys.len() - 1)),
    );
    keys.iter_mut()
        .for_each(|key| key.width = key.width.min(cap));
    columns.append(&mut keys);
    // A squeezed table would cut digits off a number.
    while columns.len() > 1 && taken(&columns) - GAP > width {
        columns.pop();
    }
    columns[0].width = columns[0].width.min(width);

    let row = |index| Row::new(columns.iter().map(|column| column.cell(index)));
    let widths = columns
        .iter()
        .map(|column| Constraint::Length(column.width as u16));
    Table::new((1..=entries.len()).map(row), widths)
        .header(row(0).bold().underlined())
        .row_highlight_style(Style::new().reversed())
        .column_spacing(GAP as u16)
}

/// Such as `2.5/s`.
fn short_rate(per_second: f64) -> String {
    let (rate, unit) = rate(per_second);
    let decimals = usize::from(rate.abs() < 100.0);
    format!("{}/{}", grouped(format!("{rate:.decimals$}")), &unit[..1])
}

#[cfg(test)]
mod tests {
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;
    use ratatui::crossterm::event::KeyCode;

    use super::*;
    use crate::cli::live::poll::{Polled, ScreenRow, Watched};
    use crate::expr::Statistic;
    use crate::query::{self, Freshness, Question, StepLength, Summary};
    use crate::store::{Layout, View};

    #[test]
    fn a_count_is_whole_or_visibly_cut_at_any_size() {
        let columns = vec!["path".to_owned(), "status".to_owned()];
        let key = format!("\x1b[2J{}\t500", "日本".repeat(400));
        let row = query::Row {
            example: None,
            key: key.into_bytes(),
            count: 1_234_567,
            figures: vec!["1234567".parse().ok()],
            change: None,
        };
        let reading = Shown {
            entries: vec![ScreenRow {
                held: HeldRow::new(&row, &columns, 0),
                history: vec![1; 16],
                ..ScreenRow::default()
            }],
            summary: Summary {
                columns,
                measures: vec!["count".to_owned()],
                statistics: vec![Statistic::Count],
                ..Summary::default()
            },
            freshness: Freshness::of(tempfile::tempdir().unwrap().path(), 0).unwrap(),
            question: Question::default(),
            view: View::new(Layout {
                sums: false,
                text: true,
                indexed: true,
                lines_head: false,
            }),
            seconds: Some(900),
            step: Some(StepLength::at_least(60)),
        };
        let subject = Watched {
            filter: "日本".repeat(30),
            ..Watched::default()
        };
        let mut controls = Controls::new(subject.clone());
        controls.take(Polled {
            subject,
            views: Vec::new(),
            reading: Ok(reading),
        });
        assert!(controls.press(KeyCode::Char('/').into()).is_continue());
        for (width, height) in (0..100).flat_map(|width| [0, 1, 3, 5].map(|height| (width, height)))
        {
            let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
            let cells = terminal
                .draw(|frame| draw(frame, &controls))
                .unwrap()
                .buffer
                .content
                .clone();
            if width > 0 && height == 5 {
                let row: String = cells
                    .chunks(width.into())
                    .nth(3)
                    .unwrap()
                    .iter()
                    .map(|cell| cell.symbol())
                    .collect();
                assert!(
                    if width < 9 {
                        row.ends_with('…')
                    } else {
                        row.starts_with("1,234,567")
                    },
                    "{row}"
                );
                assert!(!row.contains('\x1b'));
            }
        }
    }

    #[test]
    fn a_rate_takes_the_unit_that_suits_it() {
        assert_eq!(
            [1234.5, 2.0, 0.5, 0.001, 0.0].map(short_rate),
            ["1,234/s", "2.0/s", "30.0/m", "3.6/h", "0.0/d"]
        );
    }
}
