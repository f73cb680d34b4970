//! The wrappers that container runtimes put around each line.

use serde::{Deserialize, Serialize};

use super::{
    json,
    slots::{LineFault, Slots},
};
use crate::key::scan::{find, word_end};

pub const NAMES: [&str; 3] = ["log", "stream", "time"];
pub const LOG: usize = 0;
const STREAM: usize = 1;
pub const TIME: usize = 2;

const NOT_CRI: LineFault = LineFault::Not("a CRI log line");
const NOT_DOCKER: LineFault = LineFault::Not("a Docker log line");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Wrapper {
    /// `2024-01-31T12:00:00.5Z stdout F payload`
    Cri,
    /// `{"log":"payload\n","stream":"stdout","time":"2024-01-31T12:00:00.5Z"}`
    Docker,
}

pub fn slot(name: &str) -> Option<usize> {
    NAMES
        .iter()
        .position(|&known| known == name)
        .or((name == "message").then_some(LOG))
}

/// Whether a payload that can have this name has the first claim on it.
pub fn yields_to_payload(name: &str) -> bool {
    matches!(name, "time" | "message")
}

pub struct Unwrapper {
    wrapper: Wrapper,
    json: json::JsonParser,
    record: Slots,
}

impl Unwrapper {
    pub fn new(wrapper: Wrapper) -> Unwrapper {
        let (mut json, mut record) = (json::JsonParser::default(), Slots::default());
        for (slot, name) in NAMES.into_iter().enumerate() {
            record.reserve(json.bind(name, slot));
        }
        Unwrapper {
            wrapper,
            json,
            record,
        }
    }

    /// The payload of `line`, and the wrapper's own fields.
    pub fn unwrap<'a>(&'a mut self, line: &'a [u8]) -> (Result<&'a [u8], LineFault>, &'a Slots) {
        self.record.clear();
        let payload = match self.wrapper {
            Wrapper::Cri => unwrap_cri(line, &mut self.record),
            Wrapper::Docker => match self.json.parse(line, &mut self.record, NAMES.len()) {
                Ok(()) => docker_payload(line, &self.record),
                Err(LineFault::Not(_)) => Err(NOT_DOCKER),
                Err(fault) => Err(fault),
            },
        };
        (payload, &self.record)
    }
}

fn unwrap_cri<'a>(line: &'a [u8], record: &mut Slots) -> Result<&'a [u8], LineFault> {
    let time_end = word_end(line, 0);
    let rest = &line[time_end..];
    if !(rest.starts_with(b" stdout ") || rest.starts_with(b" stderr "))
        || !line[0].is_ascii_digit()
    {
        return Err(NOT_CRI);
    }
    let tags = time_end + " stdout ".len();
    record.set(TIME, 0..time_end);
    record.set(STREAM, time_end + 1..tags - 1);
    let tags_end = word_end(line, tags);
    match line[tags..tags_end] {
        [b'F'] | [b'F', b':', ..] => Ok(line.get(tags_end + 1..).map_or(&[], without_return)),
        [b'P'] | [b'P', b':', ..] => Err(LineFault::Partial),
        _ => Err(NOT_CRI),
    }
}

fn docker_payload<'a>(line: &'a [u8], record: &'a Slots) -> Result<&'a [u8], LineFault> {
    let log = record
        .get(line, LOG)
        .filter(|_| record.has(STREAM) && record.has(TIME))
        .ok_or(NOT_DOCKER)?;
    match find(log, 0, [b'\n']) {
        None => Err(LineFault::Partial),
        Some(end) if end + 1 == log.len() => Ok(without_return(&log[..end])),
        // Docker writes one line at a time, and a newline in a raw key would forge a row.
        Some(_) => Err(NOT_DOCKER),
    }
}

/// A container with a terminal ends its lines with CRLF.
fn without_return(payload: &[u8]) -> &[u8] {
    payload.strip_suffix(b"\r").unwrap_or(payload)
}
