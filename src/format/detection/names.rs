//! Which names a source has, for the message that says that it lacks one. Only names that have a
//! value in its first lines are listed, and they are escaped, since they may come from those lines.

use bstr::ByteSlice;

use super::trial::{sample, with_aliases};
use crate::format::common;
use crate::format::fields::Field;
use crate::format::parsers::{PairStyle, Template, Wrapper, access, app, json, syslog};
use crate::format::reader::FieldReader;
use crate::format::syntax::{Format, Syntax};

const LISTED_NAMES: usize = 100;

/// The names that have values in `opening`, or else all that the format can have.
pub fn names_seen(format: &Format, opening: &[u8]) -> Vec<String> {
    let lines: Vec<&[u8]> = sample(opening).collect();
    let mut format = format.clone();
    format.pairs = true;
    let format = with_aliases(format, &common::NAMES, &lines);
    let fixed = fixed_names(&format);
    let mut names = fixed.clone();
    let mut reader = FieldReader::new(&format);
    let texts = match format.layout {
        Syntax::Json | Syntax::Journal | Syntax::Logfmt | Syntax::Ltsv => Some(Field::Whole),
        _ => reader.free_text(),
    };
    let texts = texts.map(|field| reader.read(&lines).column(field));
    for text in texts.into_iter().flatten().flatten() {
        match format.layout {
            Syntax::Json | Syntax::Journal => json::collect_names(text, &mut names),
            Syntax::Logfmt => PairStyle::Logfmt.collect_names(text, &mut names),
            Syntax::Ltsv => PairStyle::Ltsv.collect_names(text, &mut names),
            _ => PairStyle::Prose.collect_names(text, &mut names),
        }
        names = distinct(names);
    }
    let of_envelope = format.wrapper.into_iter().flat_map(Wrapper::names);
    names.extend(common::NAMES.map(str::to_owned));
    names.extend(of_envelope.map(str::to_owned));
    let names = distinct(names);

    let fields: Vec<_> = names.iter().map(|name| reader.bind(name)).collect();
    let parsed = reader.read(&lines);
    let has_value = |field| parsed.column(field).iter().any(Option::is_some);
    let is_seen = Vec::from_iter(fields.iter().map(|field| field.is_some_and(has_value)));
    let lists_fixed = format.is_table() || !is_seen.contains(&true);
    let listed = (names.iter().zip(is_seen))
        .filter(|(name, is_seen)| *is_seen || lists_fixed && fixed.contains(name));
    listed.map(|(name, _)| excerpt(name.as_bytes())).collect()
}

fn distinct(names: Vec<String>) -> Vec<String> {
    let mut kept = Vec::new();
    for name in names {
        if kept.len() < LISTED_NAMES && !name.is_empty() && !kept.contains(&name) {
            kept.push(name);
        }
    }
    kept
}

fn fixed_names(format: &Format) -> Vec<String> {
    let mut names = Vec::new();
    if format.syslog_claim().is_some() {
        names.extend(syslog::NAMES);
    }
    if format.layout.is_access() {
        names.extend(access::NAMES.iter().filter(|name| **name != access::REST));
    }
    names.extend(
        format
            .layout
            .template()
            .into_iter()
            .flat_map(Template::names),
    );
    match &format.layout {
        Syntax::App => names.extend(app::NAMES),
        Syntax::Csv(table) => names.extend(table.columns.iter().map(|column| column.name.as_str())),
        Syntax::Listed(list) => names.extend(list.names.iter().map(String::as_str)),
        Syntax::Plain if format.wrapper.is_some() => names.push("message"),
        _ => {}
    }
    names.into_iter().map(str::to_owned).collect()
}

/// The start of `text`, safe to print in a message.
pub fn excerpt(text: &[u8]) -> String {
    let mut chars = text.chars();
    let mut shown = String::new();
    for c in chars.by_ref().take(120) {
        match c {
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown.extend(chars.next().map(|_| '…'));
    shown
}
