//! Tells where an entry begins that may go on for several lines, as a stack trace does: at a timestamp,
//! or where `--multiline` says. Joining the lines is left to the caller.

use regex_automata::meta::Regex;

use crate::format::parsers::{Unwrapper, access, app, syslog};
use crate::format::slots::Slots;
use crate::format::syntax::Format;

pub struct Entries {
    unwrapper: Option<Unwrapper>,
    start: EntryStart,
}

enum EntryStart {
    Timestamp,
    SyslogHeader(Slots),
    Pattern(Regex),
}

impl Entries {
    /// `None` if every line of `format` is an entry of its own.
    pub fn of(format: &Format) -> Option<Entries> {
        let start = match format.syslog_claim() {
            Some(_) => EntryStart::SyslogHeader(syslog::slots()),
            None => (format.layout.spans_lines()).then_some(EntryStart::Timestamp)?,
        };
        let unwrapper = format.wrapper.map(Unwrapper::new);
        Some(Entries { unwrapper, start })
    }

    pub fn by_pattern(pattern: Regex, format: &Format) -> Entries {
        Entries {
            unwrapper: format.wrapper.map(Unwrapper::new),
            start: EntryStart::Pattern(pattern),
        }
    }

    /// The text that `line` adds to the entry before it, or `None` if it begins one. Inside a
    /// container's envelope that is the line's payload.
    pub fn continuation<'a>(&'a mut self, line: &'a [u8]) -> Option<&'a [u8]> {
        let payload = match &mut self.unwrapper {
            Some(unwrapper) if !line.is_empty() => unwrapper.payload(line).ok(),
            _ => Some(line),
        };
        let begins = match &mut self.start {
            EntryStart::Pattern(start) => {
                return Some(payload.unwrap_or(line)).filter(|text| !start.is_match(*text));
            }
            EntryStart::SyslogHeader(slots) => syslog::parse(payload?, slots).is_ok(),
            // A web server in a container mixes its access log with its errors.
            EntryStart::Timestamp => app::begins_entry(payload?) || access::recognises(payload?),
        };
        // The hole that a truncation leaves is part of no entry.
        payload.filter(|text| !begins && !text.starts_with(b"\0"))
    }
}
