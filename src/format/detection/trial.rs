//! Tries a format on the first lines of a source: where its time is, which of its fields hold the
//! common names that a view uses, and in how many lines the view would find all that it needs.

use std::cmp::Reverse;

use bstr::ByteSlice;
use jiff::tz::TimeZone;
use regex_automata::meta::Regex;

use crate::format::common;
use crate::format::known::{KnownFormat, Reads};
use crate::format::parsers::{Template, Wrapper};
use crate::format::reader::FieldReader;
use crate::format::reason::Label;
use crate::format::syntax::{Format, Syntax};
use crate::value::{Clock, TimeError};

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

/// What a view asks of a source.
pub struct Needs<'a> {
    /// The format that `--input` names.
    pub input: Option<&'static KnownFormat>,
    pub template: Option<&'a Template>,
    /// The user's own formats, for a source that no other serves.
    pub own_formats: &'a [Template],
    pub has_header: bool,
    /// Matches the lines that start a record.
    pub multiline: Option<&'a Regex>,
    /// Whether it names a format or a field. Otherwise only its time can depend on the format.
    pub asks_for_format: bool,
    /// The fields that it reads.
    pub names: Vec<Label>,
    /// Those without which a format is refused.
    pub required: Vec<Label>,
    /// The same for a table, in which a number may be a name too.
    pub required_in_table: Vec<Label>,
    /// Whether it needs the format's own timestamp.
    pub time: bool,
    /// Whether a condition orders `time` as text.
    pub orders_time: bool,
}

impl Needs<'_> {
    pub fn reads(&self) -> Option<Reads> {
        self.input.map(|row| row.reads)
    }
}

/// The first lines that are not blank.
pub fn sample(opening: &[u8]) -> impl Iterator<Item = &[u8]> {
    opening
        .lines()
        .filter(|line| !line.trim_ascii().is_empty())
        .take(SAMPLE_LINES)
}

/// Completes `format` for a view, and says in how many of `lines` it has all that the view needs.
pub fn try_out(mut format: Format, needs: &Needs, lines: &[&[u8]]) -> (Format, usize) {
    let time = time_fields(&format, lines);
    format.time = time.iter().map(|&name| name.to_owned()).collect();
    let plain = with_aliases(format.clone(), &needs.names, lines);
    let count = served(&plain, needs, lines);
    if count == 0 && !format.has_pairs() {
        format.pairs = true;
        let paired = with_aliases(format, &needs.names, lines);
        let count = served(&paired, needs, lines);
        let is_in_pairs = |name: &Label| !has(&plain, name, lines) && has(&paired, name, lines);
        if count > 0 || needs.names.iter().any(is_in_pairs) {
            return (paired, count);
        }
    }
    (plain, count)
}

fn served(format: &Format, needs: &Needs, lines: &[&[u8]]) -> usize {
    let mut reader = FieldReader::new(format);
    let Some(mut fields) = reader.bind_all(&needs.names) else {
        return 0;
    };
    if needs.time {
        match reader.bind_time() {
            time if time.is_empty() => return 0,
            time => fields.extend(time),
        }
    }
    let columns = reader.read(lines).columns(&fields);
    let has_all = |&row: &usize| columns.iter().all(|column| column[row].is_some());
    (0..lines.len()).filter(has_all).count()
}

/// Whether `name` has a value that passes `test` in any of `lines`.
fn has_such(format: &Format, name: &str, lines: &[&[u8]], test: fn(&[u8]) -> bool) -> bool {
    let mut reader = FieldReader::new(format);
    reader.bind(name).is_some_and(|field| {
        let values = reader.read(lines).column(field);
        values.into_iter().flatten().any(test)
    })
}

fn has(format: &Format, name: &str, lines: &[&[u8]]) -> bool {
    has_such(format, name, lines, |_| true)
}

/// For each common name among `names` that `lines` lack, notes the first usual field that gives it.
pub fn with_aliases(mut format: Format, names: &[Label], lines: &[&[u8]]) -> Format {
    if !format.layout.has_free_names() && !format.has_pairs() {
        return format;
    }
    let aliases = format.layout.aliases();
    let time = format.time.join("+");
    for name in names.iter().filter_map(|name| common::name_of(name)) {
        if has(&format, name, lines) {
            continue;
        }
        let usual = common::sources(aliases, name).chain(common::sources(common::USUAL, name));
        let usual = usual.map(|(source, _)| -> &str { source });
        let own_time = Some(time.as_str()).filter(|time| name == "time" && !time.is_empty());
        // Visitors often send none of these. A dash for any other shows that the field is not it.
        let test: fn(&[u8]) -> bool = match name {
            "forwarded" | "referer" | "user" => |_| true,
            _ => |value| value != b"-",
        };
        for source in own_time.into_iter().chain(usual) {
            format.aliases.push((name.to_owned(), source.to_owned()));
            if has_such(&format, name, lines, test) {
                break;
            }
            format.aliases.pop();
        }
    }
    format
}

/// The fields that hold a timestamp in the most lines.
fn time_fields(format: &Format, lines: &[&[u8]]) -> &'static [&'static str] {
    let readable = |names: &[&str]| {
        let mut reader = FieldReader::new(format);
        let Some(fields) = reader.bind_all(names) else {
            return 0;
        };
        let mut clock = Clock::new(TimeZone::UTC, reader.dialect(fields[0]).dates);
        let mut timed = 0;
        reader.read(lines).each_joined(&fields, |_, text| {
            timed += usize::from(clock.read(text, 0) != Err(TimeError::Unreadable));
        });
        timed
    };
    if format.wrapper.is_some_and(Wrapper::is_runtime) {
        return &[];
    }
    let has_template = matches!(
        format.layout,
        Syntax::Template { .. } | Syntax::Known { .. }
    );
    if has_template || format.layout.is_access() || format.syslog_claim().is_some() {
        return &["time"];
    }
    let scored = TIME_FIELDS.map(|names| (readable(names), names));
    let timed = scored.into_iter().filter(|(count, _)| *count > 0);
    let best = timed.min_by_key(|(count, _)| Reverse(*count));
    best.map_or(&[], |(_, names)| names)
}
