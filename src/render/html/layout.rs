//! The frame of every page, and the parts that several pages have.

use anyhow::Result;
use maud::{Markup, PreEscaped, Render, html};

use crate::query::local;
use crate::render::legible::{grouped, show_bytes, text};
use crate::value::Decimal;

/// A page is made in memory, and for people.
pub const MOST_ROWS: usize = 1000;

/// How every page begins.
pub const OPENING: &str = r#"<!DOCTYPE html><html lang="en" class="topnd">"#;

pub const STYLE: &str = include_str!("style.css");
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E\
    %3Cpath fill='%232f6fed' d='M1 2h14v3H1zM1 6.500h9v3H1zM1 11h5v3H1z'/%3E%3C/svg%3E";

/// What a figure is of.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Number,
    Bytes,
}

impl Unit {
    pub fn show(self, figure: Decimal) -> String {
        match (self, u64::try_from(figure.0 / 1_000_000_000)) {
            (Unit::Bytes, Ok(bytes)) => show_bytes(bytes),
            _ => grouped(figure),
        }
    }
}

/// A whole page.
pub fn document(title: &str, head: Markup, body: Markup) -> String {
    let page = html! {
        (PreEscaped(OPENING))
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            (head)
            title { (title) }
            link rel="icon" href=(ICON);
        }
        body { (body) }
        (PreEscaped("</html>\n"))
    };
    page.into_string()
}

/// A page that holds all that it needs, and may load or run nothing.
pub fn report(subject: &str, span: &str, now: i64, main: Markup) -> Result<String> {
    let nonce = random_token()?;
    let policy = format!(
        "default-src 'none'; style-src 'nonce-{nonce}'; img-src data:; base-uri 'none'; form-action 'none'"
    );
    let head = html! {
        meta http-equiv="Content-Security-Policy" content=(policy);
        style nonce=(nonce) { (PreEscaped(STYLE)) }
    };
    let body = html! {
        header.cover {
            p.brand { "topnd report" }
            h1 { (text(subject)) }
            p.span { (span) }
        }
        main { (main) }
        footer { "Made by topnd " (env!("CARGO_PKG_VERSION")) " at " (local(now)) ". No figure is sampled or estimated." }
    };
    Ok(document(&format!("{} · topnd", text(subject)), head, body))
}

/// Each once, and folded away if they are many.
pub fn warnings(all: &[String]) -> Markup {
    const OPEN: usize = 5;
    let mut seen = foldhash::HashSet::default();
    let distinct = Vec::from_iter(all.iter().filter(|warning| seen.insert(*warning)));
    let (first, rest) = distinct.split_at(distinct.len().min(OPEN));
    html! {
        @if !first.is_empty() {
            div.warnings role="status" {
                @for warning in first { p { (text(warning)) } }
                @if !rest.is_empty() {
                    details {
                        summary { (rest.len()) " more" }
                        @for warning in rest { p { (text(warning)) } }
                    }
                }
            }
        }
    }
}

/// A headline figure.
pub fn tile(label: &str, figure: &str, remark: &str) -> Markup {
    html! { div.tile { dt { (label) } dd { b { (figure) } small { (remark) } } } }
}

/// How much of a row a panel takes on a wide screen.
#[derive(Clone, Copy)]
pub enum Breadth {
    Third,
    Half,
    Full,
}

/// A titled box.
pub fn panel(breadth: Breadth, title: impl Render, remark: &str, body: Markup) -> Markup {
    let class = ["third", "half", "full"][breadth as usize];
    html! {
        section class={ "panel " (class) } {
            header { h2 { (title) } p { (text(remark)) } }
            (body)
        }
    }
}

/// The panel of a page's sources: `headers`, and the cells that `row` gives for each of the first.
pub fn sources<S>(remark: &str, headers: Markup, all: &[S], row: impl Fn(&S) -> Markup) -> Markup {
    const LISTED: usize = 100;
    let body = html! {
        div.rows { table {
            thead { tr { th.key { "source" } (headers) } }
            tbody { @for source in all.iter().take(LISTED) { tr { (row(source)) } } }
        } }
        @if all.len() > LISTED { p.note { "And " (grouped(all.len() - LISTED)) " more." } }
    };
    panel(Breadth::Full, "Sources", remark, body)
}

/// 128 random bits, in hex.
pub fn random_token() -> std::io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(std::io::Error::other)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
