//! Tests go the way a command does: flags, detection, the check, then each line.

mod formats;
mod kinds;
mod known;
mod numbers;
mod options;
mod positions;
mod properties;
mod reading;
mod samples;
mod tables;
mod times;
mod transforms;

use std::sync::Arc;

use bstr::ByteSlice;
use jiff::tz::TimeZone;

use serde_json::json;

use super::*;
use crate::format::{
    Entries, Flush, Format, FormatError, FrameState, Framer, KNOWN_FORMATS, LinePlace, Record, Role,
};
use crate::value::{Decimal, Number, NumberMarks, push_column, scan, split_columns, web};

/// 2026-03-01T00:00:00Z
const NOW: i64 = 1_772_323_200;
const ACCESS: &str = r#"10.1.2.3 - ann [17/May/2015:10:05:03 +0000] "GET /a/7?x=1 HTTP/1.1" 200 512 "http://r/" "curl/8 (x)""#;

fn options(flags: &[&str]) -> KeyOptions {
    let mut options = KeyOptions::default();
    let mut words = flags.iter().map(|&word| word.to_owned());
    while let Some(flag) = words.next() {
        match flag.as_str() {
            "-k" => options.key.extend(words.next()),
            "-f" => options.fields.extend(words.next()),
            "-p" => options.field_separator = words.next(),
            "-q" => options.quoted_fields = true,
            "-e" => options.regex = words.next(),
            "-g" => options.grep.extend(words.next()),
            "-v" => options.vgrep.extend(words.next()),
            "-s" => options.sed.extend(words.by_ref().take(2)),
            "--where" => options.conditions.extend(words.next()),
            "-m" => options.measures.extend(words.next()),
            "--sum" => options.sum = words.next(),
            "--time" => options.time = words.next(),
            "--input" => options.input = words.next(),
            "--log-format" => options.log_format = words.next(),
            "--keep-blank" => options.keep_blank = true,
            _ => panic!("no flag {flag}"),
        }
    }
    options
}

fn spec(flags: &[&str]) -> ViewSpec {
    ViewSpec::new(&options(flags)).unwrap()
}

fn format_of(spec: &ViewSpec, text: &[u8]) -> Result<Format, FormatError> {
    let format = spec.detect(text)?.unwrap();
    let stored = serde_json::to_string(&format).unwrap();
    assert_eq!(serde_json::from_str::<Format>(&stored).unwrap(), format);
    Ok(format)
}

/// What `show` makes of each line below the preamble.
fn outcomes<T>(
    spec: ViewSpec,
    text: &[u8],
    zone: TimeZone,
    show: impl Fn(Outcome<'_>) -> T,
) -> Vec<T> {
    let format = format_of(&spec, text).unwrap();
    let lines = text.lines().skip(format.preamble_lines() as usize);
    outcomes_in(&format, &spec, lines, zone, show)
}

fn outcomes_in<'l, T>(
    format: &Format,
    spec: &ViewSpec,
    lines: impl IntoIterator<Item = &'l [u8]>,
    zone: TimeZone,
    show: impl Fn(Outcome<'_>) -> T,
) -> Vec<T> {
    let input = ViewInput {
        spec,
        format: Some(format),
        wants_time: true,
    };
    let mut shown = Vec::new();
    let records = lines.into_iter().map(record);
    Pipeline::new(&[input], zone)
        .each_outcome(records, NOW, |_, outcome| shown.push(show(outcome)));
    shown
}

/// What `show` makes of each record that the framer makes of `text`, but for headers and blank lines.
fn record_outcomes<T>(spec: ViewSpec, text: &str, show: impl Fn(Outcome<'_>) -> T) -> Vec<T> {
    let mut lines = text.as_bytes();
    let format = format_of(&spec, lines).unwrap_or_else(|error| panic!("{error} in\n{text}"));
    let framing = crate::format::FramingOptions {
        names_fields: true,
        ..spec.framing()
    };
    let mut framer = Framer::new(framing, &Arc::new(format), FrameState::default(), 1 << 20);
    let mut at = LinePlace { offset: 0, line: 1 };
    let mut shown = Vec::new();
    let mut is_over = false;
    while !is_over {
        is_over = lines.is_empty();
        let records = match is_over {
            true => framer.flush(Flush::Ended),
            false => framer.frame(&mut lines, &mut at),
        };
        let input = ViewInput {
            spec: &spec,
            format: Some(framer.format()),
            wants_time: true,
        };
        Pipeline::of_one(input, "log", TimeZone::UTC).each_outcome(
            records.iter(),
            NOW,
            |_, outcome| match outcome {
                Outcome::Filtered(filter) if filter.is_header() => {}
                Outcome::Blank => {}
                outcome => shown.push(show(outcome)),
            },
        );
    }
    shown
}

fn record_keys(flags: &[&str], text: &str) -> Vec<String> {
    record_outcomes(spec(flags), text, describe)
}

fn record(line: &[u8]) -> Record<'_> {
    (line, LinePlace { offset: 0, line: 0 }, false)
}

/// Checks that each line fares in a block, beside other views, as it does by itself in one view.
fn assert_independent(
    views: &[(Arc<ViewSpec>, Format)],
    lines: &[Vec<u8>],
    rng: &mut fastrand::Rng,
) {
    let inputs: Vec<_> = (views.iter())
        .map(|(spec, format)| ViewInput {
            spec,
            format: Some(format),
            wants_time: rng.bool(),
        })
        .collect();
    let mut alone: Vec<_> = (inputs.chunks(1))
        .map(|input| Pipeline::new(input, TimeZone::UTC))
        .collect();
    let mut answered = vec![0; views.len()];
    let records = lines.iter().map(|line| record(line));
    Pipeline::new(&inputs, TimeZone::UTC).run(records, NOW, |view, outcomes| {
        let mut by_first = std::collections::HashMap::new();
        for (first, key) in outcomes.firsts.iter().zip(outcomes.keys) {
            assert_eq!(*by_first.entry(first).or_insert(key), key);
        }
        for (record, outcome) in outcomes.iter() {
            assert_eq!(record.0, lines[answered[view]]);
            alone[view].each_outcome([record].into_iter(), NOW, |_, own| {
                assert_eq!(own, outcome, "{}", record.0.as_bstr());
                answered[view] += 1;
            });
        }
    });
    assert!(answered.iter().all(|&count| count == lines.len()));
}

fn describe(outcome: Outcome<'_>) -> String {
    match outcome {
        Outcome::Key { key, sum: 0, .. } => key.to_str_lossy().into_owned(),
        Outcome::Key { key, sum, .. } => format!("{} +{}", key.as_bstr(), Decimal(sum)),
        Outcome::Blank => "(blank)".into(),
        Outcome::Filtered(filter) => format!("(filtered: {filter})"),
        Outcome::Rejected(reason) => format!("(rejected: {reason})"),
    }
}

fn keys(flags: &[&str], text: impl AsRef<[u8]>) -> Vec<String> {
    outcomes(spec(flags), text.as_ref(), TimeZone::UTC, describe)
}

fn key(flags: &[&str], line: &str) -> String {
    let [only] = keys(flags, line).try_into().unwrap();
    only
}

/// The message with which the flags or the source are refused.
fn refusal(flags: &[&str], text: &str) -> String {
    match ViewSpec::new(&options(flags)) {
        Ok(spec) => format_of(&spec, text.as_bytes()).unwrap_err().to_string(),
        Err(error) => error.to_string(),
    }
}

fn damage(rng: &mut fastrand::Rng, record: &str) -> Vec<u8> {
    const PUNCTUATION: &[u8] = b" \t\"\\[]{}<>,;:=-./?0u#|@()\n";
    let mut line = record.as_bytes().to_vec();
    for _ in 0..rng.usize(1..5) {
        let at = rng.usize(..=line.len());
        match rng.u8(..8) {
            0 => line.truncate(at),
            1 => drop(line.drain(..at)),
            2 | 3 => drop(line.drain(at..line.len().min(at + rng.usize(1..12)))),
            4 => line.insert(at, rng.u8(..)),
            _ => line.insert(at, PUNCTUATION[rng.usize(..PUNCTUATION.len())]),
        }
    }
    line
}

#[track_caller]
fn assert_mentions(message: &str, part: &str) {
    assert!(
        message.contains(part),
        "{message:?} does not mention {part:?}"
    );
}
