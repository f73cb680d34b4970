//! Syslog: `Feb 25 16:19:38 host program[pid]: message`, the same with an RFC 3339 time, and RFC 5424.

use std::ops::Range;

use super::slots::{LineFault, Slots};
use crate::key::scan::{closing_quote, find, skip, word_end};

pub const NAMES: [&str; 5] = ["time", "host", "program", "pid", "message"];
const TIME: usize = 0;
const HOST: usize = 1;
const PROGRAM: usize = 2;
const PID: usize = 3;
const MESSAGE: usize = 4;

const NOT_SYSLOG: LineFault = LineFault::Not("a syslog line");

pub fn slot(name: &str) -> Option<usize> {
    NAMES
        .iter()
        .position(|known| known.eq_ignore_ascii_case(name))
}

pub fn recognises(line: &[u8]) -> bool {
    let mut record = Slots::default();
    record.reserve(MESSAGE);
    // Many logs start with an RFC 3339 time and a level. A program tells syslog from them.
    let is_level = |word: &[u8]| {
        [
            &b"TRACE"[..],
            b"DEBUG",
            b"INFO",
            b"WARN",
            b"WARNING",
            b"ERROR",
        ]
        .contains(&word)
    };
    parse(line, &mut record).is_ok()
        && !record.get(line, HOST).is_some_and(is_level)
        && (!line[0].is_ascii_digit() || record.get(line, PROGRAM) != Some(b"-"))
}

pub fn parse(line: &[u8], record: &mut Slots) -> Result<(), LineFault> {
    let line = line.trim_ascii_end();
    let mut at = 0;
    if line.starts_with(b"<") {
        at = skip(line, 1, u8::is_ascii_digit);
        if !(2..=4).contains(&at) || line.get(at) != Some(&b'>') {
            return Err(NOT_SYSLOG);
        }
        at += 1;
        if line[at..].starts_with(b"1 ") {
            return parse_rfc5424(line, at + 1, record);
        }
    }
    let time_end = time_end(line, at).ok_or(NOT_SYSLOG)?;
    record.set(TIME, at..time_end);

    let host = word_after(line, time_end)?;
    // Messages from the local socket, and BusyBox's, have no host.
    let tag_start = if line[host.clone()].ends_with(b":") && !line[host.clone()].ends_with(b"::") {
        record.set_dash(HOST);
        host.start
    } else {
        record.set(HOST, host.clone());
        line.len().min(host.end + 1)
    };
    let tag_end = word_end(line, tag_start);
    let (name_end, pid) = match (
        &line[tag_start..tag_end],
        find(&line[..tag_end], tag_start, [b'[']),
    ) {
        ([.., b']', b':'], Some(open)) => (open, Some(open + 1..tag_end - 2)),
        ([.., b']'], Some(open)) if open > tag_start => (open, Some(open + 1..tag_end - 1)),
        ([_, .., b':'], _) => (tag_end - 1, None),
        _ => {
            record.set_dash(PROGRAM);
            record.set_dash(PID);
            record.set(MESSAGE, tag_start..line.len());
            return Ok(());
        }
    };
    record.set(PROGRAM, tag_start..name_end);
    match pid {
        Some(pid) => record.set(PID, pid),
        None => record.set_dash(PID),
    }
    record.set(MESSAGE, line.len().min(tag_end + 1)..line.len());
    Ok(())
}

/// Where the timestamp at `start` ends, judging only by its shape.
fn time_end(line: &[u8], start: usize) -> Option<usize> {
    let clock = match line[start..] {
        [
            b'0'..=b'9',
            _,
            _,
            _,
            b'-',
            _,
            _,
            b'-',
            _,
            _,
            b'T' | b' ',
            ..,
        ] => start + 11,
        [b'A'..=b'Z', b'a'..=b'z', b'a'..=b'z', b' ', ..] => {
            let day = skip(line, start + 4, |&byte| byte == b' ');
            skip(line, day, u8::is_ascii_digit) + 1
        }
        _ => return None,
    };
    let end = word_end(line, clock);
    let is_clock = |rest: &[u8]| {
        rest.iter()
            .all(|byte| byte.is_ascii_digit() || b":.+-Z".contains(byte))
    };
    matches!(line.get(clock..end)?, [b'0'..=b'9', _, b':', _, _, b':', rest @ ..] if is_clock(rest))
        .then_some(end)
}

/// The word after the space at `at`.
fn word_after(line: &[u8], at: usize) -> Result<Range<usize>, LineFault> {
    let start = skip(line, at, |&byte| byte == b' ');
    Some(start..word_end(line, start))
        .filter(|word| !word.is_empty())
        .ok_or(LineFault::CutOff)
}

/// Reads ` time host program pid msgid [structured data] message`.
fn parse_rfc5424(line: &[u8], mut at: usize, record: &mut Slots) -> Result<(), LineFault> {
    for slot in [TIME, HOST, PROGRAM, PID] {
        let word = word_after(line, at)?;
        at = word.end;
        record.set(slot, word);
    }
    let message_id = word_after(line, at)?;
    at = word_after(line, message_id.end)?.start;
    match line[at] {
        b'-' => at += 1,
        b'[' => {
            while line.get(at) == Some(&b'[') {
                at = element_end(line, at).ok_or(LineFault::CutOff)?;
            }
        }
        _ => return Err(NOT_SYSLOG),
    }
    let rest = line[at..].strip_prefix(b" ").unwrap_or(&line[at..]);
    let message = rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest);
    record.set(MESSAGE, line.len() - message.len()..line.len());
    Ok(())
}

fn element_end(line: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = find(line, at, [b'"', b']'])?;
        if line[at] == b']' {
            return Some(at + 1);
        }
        at = closing_quote(line, at + 1)?.0 + 1;
    }
}
