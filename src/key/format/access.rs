//! Access logs: `[vhost] ip ident user [time] "request" status bytes ["referer" "agent"] ...`.
//!
//! Visitors choose the user name and the request, and either may hold spaces and brackets. Neither
//! may hold a bare quote, so the parser takes its bearings from the quotes around the request.

use std::ops::Range;

use super::slots::{LineFault, Slots};
use crate::key::scan::{all_digits, closing_quote, find, skip, word_end};

/// In the order in which the parser reaches them.
pub const NAMES: [&str; 14] = [
    "time", "vhost", "ip", "user", "request", "method", "url", "path", "query", "protocol",
    "status", "bytes", "referer", "agent",
];
pub const TIME: usize = 0;
pub const VHOST: usize = 1;
pub const IP: usize = 2;
pub const USER: usize = 3;
pub const REQUEST: usize = 4;
pub const METHOD: usize = 5;
pub const URL: usize = 6;
pub const PATH: usize = 7;
pub const QUERY: usize = 8;
pub const PROTOCOL: usize = 9;
pub const STATUS: usize = 10;
pub const BYTES: usize = 11;
pub const REFERER: usize = 12;
pub const AGENT: usize = 13;

const NOT_ACCESS: LineFault = LineFault::Not("an access-log line");
/// The length of `17/May/2015:10:05:03 +0000`.
const USUAL_TIME_BYTES: usize = 26;

/// The index in [`NAMES`] of a name.
pub fn field(name: &str) -> Option<usize> {
    let name = if name.eq_ignore_ascii_case("referrer") {
        "referer"
    } else {
        name
    };
    NAMES
        .iter()
        .position(|known| known.eq_ignore_ascii_case(name))
}

pub fn recognises(line: &[u8]) -> bool {
    let (mut parser, mut record) = (AccessParser::default(), Slots::default());
    record.reserve(parser.want(STATUS, 0));
    let is_plain_start =
        |start: usize| !line[..start].contains(&b'=') && !line[..start].contains(&b'\t');
    parser.parse(line, &mut record).is_ok() && is_plain_start(word_end(line, 0))
}

/// Fills the slots of the fields that were asked for, and skips the work for the rest.
#[derive(Default)]
pub struct AccessParser {
    /// A bit for each of [`NAMES`].
    wanted: u16,
    slots: [usize; NAMES.len()],
}

impl AccessParser {
    pub fn bind(&mut self, name: &str, next_slot: usize) -> Option<usize> {
        Some(self.want(field(name)?, next_slot))
    }

    /// The slot of `field`, which is `next_slot` unless it has one.
    pub fn want(&mut self, field: usize, next_slot: usize) -> usize {
        if !self.wants(field, field) {
            self.wanted |= 1 << field;
            self.slots[field] = next_slot;
        }
        self.slots[field]
    }

    #[inline(always)]
    fn wants(&self, first: usize, last: usize) -> bool {
        self.wanted & ((2 << last) - (1 << first)) != 0
    }

    #[inline(always)]
    pub fn set(
        &self,
        record: &mut Slots,
        field: usize,
        line: &[u8],
        range: Range<usize>,
        escaped: bool,
    ) {
        if self.wants(field, field) {
            record.set_escaped(self.slots[field], line, range, escaped);
        }
    }

    fn set_dashes(&self, record: &mut Slots, first: usize, last: usize) {
        for field in (first..=last).filter(|&field| self.wants(field, field)) {
            record.set_dash(self.slots[field]);
        }
    }

    pub fn parse(&self, line: &[u8], record: &mut Slots) -> Result<(), LineFault> {
        let time = find_time(line).ok_or(NOT_ACCESS)?;
        if self.wants(VHOST, USER) {
            self.client(line, time.start - 2, record);
        }
        self.set(record, TIME, line, time.clone(), false);
        if !self.wants(REQUEST, AGENT) {
            return Ok(());
        }

        let start = time.end + 3;
        let (end, escaped) = request_end(line, start)?;
        if self.wants(REQUEST, PROTOCOL) {
            self.request(line, start..end, escaped, record);
        }
        if !self.wants(STATUS, AGENT) {
            return Ok(());
        }

        let status = end + 2..end + 2 + status_length(&line[end + 1..]).ok_or(LineFault::CutOff)?;
        self.set(record, STATUS, line, status.clone(), false);
        if !self.wants(BYTES, AGENT) {
            return Ok(());
        }
        let bytes = status.end + 1..word_end(line, status.end + 1);
        if bytes.is_empty() {
            return Err(LineFault::CutOff);
        }
        self.set(record, BYTES, line, bytes.clone(), false);

        let mut at = bytes.end;
        for field in [REFERER, AGENT] {
            if !self.wants(field, AGENT) || !line[at..].starts_with(b" \"") {
                break;
            }
            let (end, escaped) = quoted_end(line, at + 2).ok_or(LineFault::CutOff)?;
            self.set(record, field, line, at + 2..end, escaped);
            at = end + 1;
        }
        Ok(())
    }

    /// Reads `[vhost] ip[, proxy...] ident user`, which ends at `end`.
    #[inline]
    fn client(&self, line: &[u8], end: usize, record: &mut Slots) {
        let next_word = |from: usize| from.min(end)..word_end(line, from).min(end);
        let mut ip = next_word(0);
        let mut last = ip.clone();
        if self.wants(VHOST, VHOST) {
            record.set_absent(self.slots[VHOST]);
        }
        // The ident is nearly always a dash. Anything else with two more words behind it is the client.
        if !line[ip.end..].starts_with(b" - ") && !line[ip.clone()].ends_with(b",") {
            let second = next_word(ip.end + 1);
            if next_word(second.end + 1).end < end {
                self.set(record, VHOST, line, 0..without_port(&line[ip]).len(), false);
                (ip, last) = (second.clone(), second);
            }
        }
        if let Some(comma) = find(line, ip.start, [b',', b' ']).filter(|&at| at < ip.end) {
            ip.end = comma;
        }
        self.set(record, IP, line, ip, false);
        if self.wants(USER, USER) {
            while line[last.clone()].ends_with(b",") {
                last = next_word(last.end + 1);
            }
            let ident = next_word(last.end + 1);
            let user = if ident.end < end {
                ident.end + 1..end
            } else {
                ident
            };
            self.set(record, USER, line, user, true);
        }
    }

    /// Splits `METHOD url [protocol]`. The parts of any other request are dashes.
    #[inline]
    pub fn request(&self, line: &[u8], range: Range<usize>, escaped: bool, record: &mut Slots) {
        self.set(record, REQUEST, line, range.clone(), escaped);
        let request = &line[range.clone()];
        let method_end = skip(request, 0, |byte| {
            byte.is_ascii_alphabetic() || matches!(byte, b'-' | b'_')
        });
        if method_end == 0 || request.len() < method_end + 2 || request[method_end] != b' ' {
            return self.set_dashes(record, METHOD, PROTOCOL);
        }
        let url_start = range.start + method_end + 1;
        self.set(record, METHOD, line, range.start..url_start - 1, false);
        let url_end = match protocol_length(&request[method_end..]) {
            Some(length) => {
                self.set(record, PROTOCOL, line, range.end - length..range.end, false);
                url_start.max(range.end - length - 1)
            }
            None => {
                self.set_dashes(record, PROTOCOL, PROTOCOL);
                range.end
            }
        };
        self.url(line, url_start..url_end, escaped, record);
    }

    #[inline]
    pub fn url(&self, line: &[u8], url: Range<usize>, escaped: bool, record: &mut Slots) {
        self.set(record, URL, line, url.clone(), escaped);
        if self.wants(PATH, QUERY) {
            let path_end = find(&line[..url.end], url.start, [b'?']).unwrap_or(url.end);
            self.set(record, PATH, line, url.start..path_end, escaped);
            self.set(
                record,
                QUERY,
                line,
                url.end.min(path_end + 1)..url.end,
                escaped,
            );
        }
    }
}

/// The text in the brackets before the request.
#[inline]
fn find_time(line: &[u8]) -> Option<Range<usize>> {
    let mut quote = find(line, 0, [b'"']);
    // Apache writes an empty user name as two quotes, and a quote in one with a backslash.
    while let Some(at) = quote.filter(|&at| !line[..at].ends_with(b"] ")) {
        let is_in_user = line[..at].ends_with(b"\\")
            || line[at.saturating_sub(1)..].starts_with(b" \"\" [")
            || line[at..].starts_with(b"\" [");
        quote = find(line, is_in_user.then_some(at + 1)?, [b'"']);
    }
    let close = match quote {
        Some(at) => at - 2,
        None => line.trim_ascii_end().strip_suffix(b"]")?.len(),
    };
    let open = match close.checked_sub(USUAL_TIME_BYTES + 1) {
        Some(open) if line[open] == b'[' && line[open + 3] == b'/' => open,
        // Without a request, only the usual timestamp shows that this is an access log.
        _ => memchr::memrchr(b'[', &line[..quote.and(Some(close))?])?,
    };
    (open >= 2 && line[open - 1] == b' ' && line[0] != b' ').then_some(open + 1..close)
}

/// The quote that closes the request, and whether the request has escapes.
#[inline]
fn request_end(line: &[u8], start: usize) -> Result<(usize, bool), LineFault> {
    let first = closing_quote(line, start);
    if let Some((end, escaped)) = first
        && status_length(&line[end + 1..]).is_some()
    {
        return Ok((end, escaped));
    }
    // Some servers escape nothing. Then the request ends at the first quote before a status.
    let rest = line.get(start..).unwrap_or_default();
    let mut quotes = memchr::memchr_iter(b'"', rest).map(|at| start + at);
    match first {
        Some(found) if line.len() - found.0 <= " 20".len() + 1 => Ok(found),
        _ => match quotes.find(|at| status_length(&line[at + 1..]).is_some()) {
            Some(end) => Ok((end, false)),
            None if first.is_some() => Err(NOT_ACCESS),
            None => Err(LineFault::CutOff),
        },
    }
}

/// The length of the status that follows a space at the start of `text`.
#[inline(always)]
fn status_length(text: &[u8]) -> Option<usize> {
    match text {
        [b' ', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9']
        | [b' ', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b' ', ..] => Some(3),
        [b' ', b'-' | b'0', b' ', ..] => Some(1),
        _ => None,
    }
}

/// The length of the `HTTP/1.1` or `HTTP/2` that follows a space at the end of `text`.
#[inline(always)]
fn protocol_length(text: &[u8]) -> Option<usize> {
    match text {
        [.., b' ', b'H', b'T', b'T', b'P', b'/', _, b'.', _] => Some(8),
        [.., b' ', b'H', b'T', b'T', b'P', b'/', _] => Some(6),
        _ => None,
    }
}

/// The next unescaped quote that ends a word.
#[inline]
fn quoted_end(line: &[u8], mut from: usize) -> Option<(usize, bool)> {
    let mut any_escaped = false;
    loop {
        let (end, escaped) = closing_quote(line, from)?;
        any_escaped |= escaped;
        if line.get(end + 1).is_none_or(u8::is_ascii_whitespace) {
            return Some((end, any_escaped));
        }
        from = end + 1;
    }
}

fn without_port(host: &[u8]) -> &[u8] {
    match memchr::memrchr(b':', host) {
        Some(colon) if all_digits(&host[colon + 1..]) => &host[..colon],
        _ => host,
    }
}
