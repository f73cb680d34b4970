//! Decides on a source's format: its first lines vote.

use std::cmp::Reverse;

use bstr::ByteSlice;
use jiff::tz::TimeZone;

use super::{
    FieldReader, Format, Syntax, Template, access,
    choice::InputChoice,
    container::{Unwrapper, Wrapper},
    excerpt,
    header::find_table,
    json, logfmt,
    slots::LineFault,
    syslog,
};
use crate::key::{
    error::FormatError,
    time::{Clock, TimeError},
};

const SAMPLE_LINES: usize = 200;

/// The usual names of a timestamp, best first. Two names are a date and a time of day.
const TIME_FIELDS: [&[&str]; 21] = [
    &["__REALTIME_TIMESTAMP"],
    &["@timestamp"],
    &["timestamp"],
    &["ts"],
    &["time"],
    &["Timestamp"],
    &["Time"],
    &["@t"],
    &["t"],
    &["t.$date"],
    &["datetime"],
    &["time_iso8601"],
    &["time_local"],
    &["msec"],
    &["asctime"],
    &["eventTime"],
    &["StartUTC"],
    &["EdgeStartTimestamp"],
    &["created_at"],
    &["date", "time"],
    &["date"],
];

/// The first lines that are not blank.
pub fn sample(opening: &[u8]) -> impl Iterator<Item = &[u8]> {
    opening
        .lines()
        .filter(|line| !line.trim_ascii().is_empty())
        .take(SAMPLE_LINES)
}

pub fn detect(
    opening: &[u8],
    input: InputChoice,
    template: Option<&Template>,
) -> Result<Option<Format>, FormatError> {
    let lines: Vec<&[u8]> = sample(opening).collect();
    let Some(first) = lines.first() else {
        return Ok(None);
    };
    if lines.len() == 1 && first.trim_ascii().contains(&b'\r') {
        return Err(FormatError::CarriageReturns);
    }
    let wrapper = match input {
        InputChoice::Cri => Some(Wrapper::Cri),
        InputChoice::Docker => Some(Wrapper::Docker),
        InputChoice::Auto => [Wrapper::Cri, Wrapper::Docker]
            .into_iter()
            .find(|&wrapper| wraps_most(wrapper, &lines)),
        _ => None,
    };
    let layout = match (template, wrapper, input) {
        (Some(template), ..) => Syntax::Template {
            template: template.clone(),
        },
        (_, Some(wrapper), _) => payload_layout(wrapper, &lines),
        (_, _, InputChoice::Auto | InputChoice::Json) if is_json_document(&lines) => {
            return Err(FormatError::JsonDocument);
        }
        (_, _, InputChoice::Combined) => Syntax::Access,
        (_, _, InputChoice::Json) => json_layout(&lines),
        (_, _, InputChoice::Logfmt) => Syntax::Logfmt,
        (_, _, InputChoice::Syslog) => Syntax::Syslog,
        (_, _, InputChoice::Csv) => Syntax::Csv(
            find_table(opening, true).ok_or_else(|| FormatError::NoHeader(excerpt(first)))?,
        ),
        _ => guess(opening, &lines).ok_or_else(|| FormatError::Unrecognised(excerpt(first)))?,
    };
    let mut format = Format {
        wrapper,
        layout,
        time: Vec::new(),
    };
    format.time = time_fields(&format, &lines)
        .iter()
        .map(|&name| name.to_owned())
        .collect();
    Ok(Some(format))
}

/// A majority decides. Failing that and a table, a tenth will do, as among stack traces.
fn guess(opening: &[u8], lines: &[&[u8]]) -> Option<Syntax> {
    let (layout, votes) = vote(lines);
    if votes * 2 > lines.len() {
        return Some(layout);
    }
    find_table(opening, false)
        .map(Syntax::Csv)
        .or((votes * 10 >= lines.len()).then_some(layout))
}

/// The layout that most lines have, and how many. Each line votes for the first that it fits.
fn vote(lines: &[&[u8]]) -> (Syntax, usize) {
    let tests: [fn(&[u8]) -> bool; 4] = [
        json::recognises,
        syslog::recognises,
        access::recognises,
        logfmt::recognises,
    ];
    let mut votes = [
        json_layout(lines),
        Syntax::Syslog,
        Syntax::Access,
        Syntax::Logfmt,
    ]
    .map(|layout| (layout, 0));
    for choice in lines
        .iter()
        .filter_map(|line| tests.iter().position(|recognises| recognises(line)))
    {
        votes[choice].1 += 1;
    }
    votes.sort_by_key(|(_, count)| Reverse(*count));
    let [winner, ..] = votes;
    winner
}

fn json_layout(lines: &[&[u8]]) -> Syntax {
    let is_journal = lines
        .iter()
        .any(|line| line.contains_str("\"__REALTIME_TIMESTAMP\""));
    if is_journal {
        Syntax::Journal
    } else {
        Syntax::Json
    }
}

/// An array, or an object spread over several lines.
fn is_json_document(lines: &[&[u8]]) -> bool {
    let first = lines[0].trim_ascii();
    let opens_objects = first
        .strip_prefix(b"[")
        .is_some_and(|rest| rest.trim_ascii().starts_with(b"{"));
    matches!(first, b"{" | b"[") || opens_objects
}

fn wraps_most(wrapper: Wrapper, lines: &[&[u8]]) -> bool {
    let mut unwrapper = Unwrapper::new(wrapper);
    let wrapped = lines
        .iter()
        .filter(|line| matches!(unwrapper.unwrap(line).0, Ok(_) | Err(LineFault::Partial)));
    wrapped.count() * 2 > lines.len()
}

fn payload_layout(wrapper: Wrapper, lines: &[&[u8]]) -> Syntax {
    let mut unwrapper = Unwrapper::new(wrapper);
    let payloads: Vec<Vec<u8>> = lines
        .iter()
        .filter_map(|line| Some(unwrapper.unwrap(line).0.ok()?.to_vec()))
        .collect();
    match vote(&payloads.iter().map(Vec::as_slice).collect::<Vec<_>>()) {
        (layout, votes) if votes > 0 && votes * 10 >= payloads.len() => layout,
        _ => Syntax::Plain,
    }
}

/// The fields that hold a timestamp in the most lines.
fn time_fields(format: &Format, lines: &[&[u8]]) -> &'static [&'static str] {
    let readable = |names: &[&str]| {
        let mut reader = FieldReader::new(format);
        let Some(fields) = names
            .iter()
            .map(|name| reader.bind(name))
            .collect::<Option<Vec<_>>>()
        else {
            return 0;
        };
        let mut clock = Clock::new(TimeZone::UTC, reader.dialect(fields[0]).dates);
        let has_time = |line: &&&[u8]| {
            let parsed = reader.read(line, true);
            let parts: Option<Vec<_>> = fields.iter().map(|&field| parsed.get(field)).collect();
            parts.is_some_and(|parts| {
                clock.read(&parts.join(&b' '), 0) != Err(TimeError::Unreadable)
            })
        };
        lines.iter().filter(has_time).count()
    };
    match format.layout {
        _ if format.wrapper.is_some() => &[],
        Syntax::Access | Syntax::Syslog | Syntax::Template { .. } => &["time"],
        _ => {
            let scored = TIME_FIELDS
                .into_iter()
                .map(|names| (readable(names), names));
            let best = scored
                .filter(|(count, _)| *count > 0)
                .min_by_key(|(count, _)| Reverse(*count));
            best.map_or(&[], |(_, names)| names)
        }
    }
}
