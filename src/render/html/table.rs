//! The rows of an answer as a table, with a bar behind each key.

use anyhow::Result;
use maud::{Markup, html};

use super::layout::{MOST_ROWS, Unit};
use crate::query::{Answer, Row, Summary};
use crate::render::figures::Figure;
use crate::render::legible::{HeldRow, grouped, key_names, text};
use crate::value::Decimal;

/// A longer key is shown in part, and fits in no address.
const LONGEST_KEPT_KEY: usize = 2048;
/// A folded table shows this many rows until it is opened.
const UNFOLDED_ROWS: usize = 10;

const SERVER_ERRORS: &str = "share(status>=500)";
const ALARMING_SHARE: Decimal = Decimal(50_000_000);

/// An answer, held for a page to add its headers and links.
pub struct Table {
    pub summary: Summary,
    pub rows: Vec<HeldRow>,
    /// Beside `rows`, on a page whose rows lead somewhere.
    pub links: Vec<Option<String>>,
    pub key_headers: Vec<String>,
    /// Beside the summary's measures.
    pub figure_headers: Vec<String>,
    /// That of the first measure.
    pub unit: Unit,
    pub folds: bool,
}

impl Table {
    pub fn of(mut answer: Answer) -> Result<Table> {
        let mut summary = answer.summary;
        let mut rows = Vec::new();
        while let Some(row) = answer.rows.next_row()? {
            // `--per` gives its rows for each of any number of values.
            if rows.len() == MOST_ROWS {
                (summary.warnings).push(format!(
                    "a table shows its first {MOST_ROWS} rows; its CSV has them all"
                ));
                break;
            }
            rows.push(HeldRow::new(row, &summary.columns, LONGEST_KEPT_KEY));
        }
        Ok(Table {
            key_headers: key_names(&summary.columns),
            figure_headers: summary.measures.iter().map(|name| text(name)).collect(),
            unit: Unit::Number,
            folds: false,
            links: Vec::new(),
            summary,
            rows,
        })
    }

    pub fn render(&self) -> Markup {
        let mut figures = Figure::columns(&self.summary);
        figures.retain(|&figure| match figure {
            Figure::Measure(index @ 1..) => {
                self.rows.iter().any(|row| row.row.figures[index].is_some())
            }
            _ => true,
        });
        // The share stands beside the figure that it is of.
        if figures.last() == Some(&Figure::Share) {
            figures[1..].rotate_right(1);
        }
        let highest = self.rows.iter().map(|row| row.row.score()).max();
        let folds = self.folds && self.rows.len() > UNFOLDED_ROWS;
        let bar = |row: &HeldRow| {
            (row.row.score() as f64 / highest.unwrap_or(0).max(1) as f64).max(0.0) * 100.0
        };
        let is_brief = |index: usize| {
            let mut cells = self.rows.iter().filter_map(|row| row.cells.get(index));
            index > 0 && cells.all(|cell| cell.len() <= 8)
        };
        let briefs = Vec::from_iter((0..self.key_headers.len()).map(is_brief));
        let cells = Vec::from_iter(figures.iter().map(|&figure| self.column(figure)));
        html! {
            div.rows.folded[folds] { table {
                thead { tr {
                    @for (header, &is_brief) in self.key_headers.iter().zip(&briefs) { th.key.brief[is_brief] scope="col" { (header) } }
                    @for &figure in &figures { th.extra[is_extra(figure)] scope="col" { (self.header(figure)) } }
                } }
                tbody { @for (line, row) in self.rows.iter().enumerate() { tr {
                    @for (index, (cell, &is_brief)) in row.cells.iter().zip(&briefs).enumerate() {
                        td.key.brief[is_brief] {
                            @if index == 0 {
                                svg.bar aria-hidden="true" { rect width={ (format!("{:.1}", bar(row))) "%" } height="100%" rx="3" {} }
                            }
                            @match self.links.get(line).and_then(Option::as_ref).filter(|_| index == 0) {
                                Some(link) => a.text href=(link) title=[long(cell)] { (cell) },
                                None => span.text title=[long(cell)] { (cell) },
                            }
                        }
                    }
                    @for (&figure, cells) in figures.iter().zip(&cells) {
                        @let is_first = figure == Figure::Measure(0);
                        td.first[is_first].extra[is_extra(figure)].rose[self.is_alarming(figure, &row.row)]
                            title=[self.exact(row).filter(|_| is_first)] { (cells[line]) }
                    }
                } } }
            } }
            @if folds { label.unfold { input type="checkbox"; "Show the top " (self.rows.len()) } }
        }
    }

    fn header(&self, figure: Figure) -> String {
        match figure {
            Figure::Measure(index) => self.figure_headers[index].clone(),
            _ => figure.header(&self.summary).to_owned(),
        }
    }

    /// The cells of one column. Those of a measure are padded with spaces as wide as digits, so that
    /// their points line up.
    fn column(&self, figure: Figure) -> Vec<String> {
        let show = |HeldRow { row, .. }: &HeldRow| match (figure, row.figures[0]) {
            (Figure::Measure(0), Some(bytes)) if self.unit == Unit::Bytes => self.unit.show(bytes),
            _ => figure.readable(&self.summary, row),
        };
        let mut shown = Vec::from_iter(self.rows.iter().map(show));
        if !matches!(figure, Figure::Measure(_)) {
            return shown;
        }
        let decimals = |figure: &str| figure.split_once('.').map_or(0, |(_, rest)| rest.len());
        let most = shown
            .iter()
            .map(|figure| decimals(figure))
            .fold(0, usize::max);
        let is_number = |figure: &&mut String| figure.ends_with(|c: char| c.is_ascii_digit());
        for figure in shown.iter_mut().filter(is_number) {
            let own = decimals(figure);
            figure.extend((own == 0 && most > 0).then_some('\u{2008}'));
            figure.extend(std::iter::repeat_n('\u{2007}', most - own));
        }
        shown
    }

    fn is_alarming(&self, figure: Figure, row: &Row) -> bool {
        match figure {
            Figure::Change => row.score() > 0,
            Figure::Measure(index @ 1..) if self.summary.measures[index] == SERVER_ERRORS => {
                row.figures[index].is_some_and(|share| share.0 >= ALARMING_SHARE.0)
            }
            _ => false,
        }
    }

    /// The first figure in full, where it is shown rounded.
    fn exact(&self, row: &HeldRow) -> Option<String> {
        let bytes = row.row.figures[0].filter(|_| self.unit == Unit::Bytes)?;
        Some(format!("{} bytes", grouped(bytes)))
    }
}

/// Whether a narrow screen does without it.
fn is_extra(figure: Figure) -> bool {
    matches!(figure, Figure::Before | Figure::Share)
}

/// Text that a cell may have no room for.
fn long(cell: &str) -> Option<&str> {
    (cell.len() > 80).then_some(cell)
}
