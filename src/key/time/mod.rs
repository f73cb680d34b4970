//! Timestamps to Unix seconds.

mod spelling;

use std::ops::Range;

use jiff::{
    Timestamp,
    civil::DateTime,
    tz::{Offset, TimeZone},
};
use serde::{Deserialize, Serialize};

use super::{
    decimal::{Number, NumberMarks},
    scan::{find, skip},
};
use spelling::Written;

/// How far a timestamp without a year may be ahead of the clock, through zones and drift.
const AHEAD_SECONDS: i64 = 2 * 86_400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    #[error("not a readable time")]
    Unreadable,
    #[error("an ambiguous date, as in 01/02/2024: save it as year-month-day")]
    Ambiguous,
}

/// How to read a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DateOrder {
    #[default]
    Unknown,
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    /// The order that `text` proves, by being a date only in that one.
    pub fn shown_by(text: &[u8]) -> Option<DateOrder> {
        let fits = |order| Written::parse(text, order).is_ok_and(|written| written.month <= 12);
        match (fits(DateOrder::DayFirst), fits(DateOrder::MonthFirst)) {
            (true, false) => Some(DateOrder::DayFirst),
            (false, true) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }
}

/// Reads the timestamps of one field. Neighbouring lines mostly share a minute, so it remembers
/// the last one and then reads only the seconds.
pub struct Clock {
    zone: TimeZone,
    order: DateOrder,
    /// The last text that had seconds, where they and their fraction are in it, and its minute.
    text: Vec<u8>,
    seconds: Range<usize>,
    minute: i64,
    /// When `text` was read, which decided its year if it had none.
    now: i64,
}

impl Clock {
    pub fn new(zone: TimeZone, order: DateOrder) -> Clock {
        Clock {
            zone,
            order,
            text: Vec::new(),
            seconds: 0..0,
            minute: 0,
            now: 0,
        }
    }

    /// Reads text that is a timestamp and nothing else.
    #[inline]
    pub fn read(&mut self, text: &[u8], now: i64) -> Result<i64, TimeError> {
        match self.recall(text) {
            Some(time) if now == self.now => Ok(time),
            _ => self.read_afresh(text.trim_ascii(), now),
        }
    }

    /// Reads the timestamp that `text` starts with.
    pub fn read_start(&self, text: &[u8], now: i64) -> Result<i64, TimeError> {
        let word = &text[..find(text, 0, [b' ', b'\t', b'"', b']']).unwrap_or(text.len())];
        match epoch(word.strip_prefix(b"[").unwrap_or(word)) {
            Some(time) => Ok(time),
            None => self.resolve(&Written::parse(text, self.order)?, now),
        }
    }

    #[inline]
    fn recall(&self, text: &[u8]) -> Option<i64> {
        let at = self.seconds.start;
        let &[tens @ b'0'..=b'5', ones @ b'0'..=b'9'] = text.get(at..)?.first_chunk()? else {
            return None;
        };
        let end = match text.get(at + 2) {
            Some(b'.' | b',') => skip(text, at + 3, u8::is_ascii_digit),
            _ => at + 2,
        };
        let same =
            at > 0 && text[..at] == self.text[..at] && text[end..] == self.text[self.seconds.end..];
        same.then(|| self.minute + i64::from((tens - b'0') * 10 + (ones - b'0')))
    }

    fn read_afresh(&mut self, text: &[u8], now: i64) -> Result<i64, TimeError> {
        if let Some(time) = epoch(text) {
            return Ok(time);
        }
        let written = Written::parse(text, self.order)?;
        if written.length != text.len() {
            return Err(TimeError::Unreadable);
        }
        let time = self.resolve(&written, now)?;
        if let Some(seconds) = written.seconds_at {
            self.text.clear();
            self.text.extend_from_slice(text);
            (self.seconds, self.minute, self.now) =
                (seconds, time - i64::from(written.second), now);
        }
        Ok(time)
    }

    fn resolve(&self, written: &Written, now: i64) -> Result<i64, TimeError> {
        let minute = match written.year {
            Some(year) => self.minute_in(year, written),
            None => self.latest_minute(written, now),
        };
        Ok(minute.ok_or(TimeError::Unreadable)? + i64::from(written.second))
    }

    /// Takes the latest year that is not in the future. 29 February may be eight years back.
    fn latest_minute(&self, written: &Written, now: i64) -> Option<i64> {
        let limit = now.checked_add(AHEAD_SECONDS)?;
        let year = Offset::UTC
            .to_datetime(Timestamp::from_second(limit).ok()?)
            .year();
        let mut minutes = (year - 8..=year)
            .rev()
            .filter_map(|year| self.minute_in(year, written));
        minutes.find(|&minute| minute <= limit)
    }

    fn minute_in(&self, year: i16, written: &Written) -> Option<i64> {
        let civil = DateTime::new(
            year,
            written.month,
            written.day,
            written.hour,
            written.minute,
            0,
            0,
        )
        .ok()?;
        let instant = match written.offset {
            Some(seconds) => Offset::from_seconds(seconds).ok()?.to_timestamp(civil),
            None => self.zone.to_timestamp(civil),
        };
        Some(instant.ok()?.as_second())
    }
}

/// Seconds, milliseconds, microseconds or nanoseconds since 1970, told apart by size. Smaller
/// numbers are more likely durations or spreadsheet day numbers, and are not guessed at.
fn epoch(text: &[u8]) -> Option<i64> {
    let (whole, rest) = text.split_at(skip(text, 0, u8::is_ascii_digit));
    let number = match rest {
        [] | [b'.', ..] if whole.len() <= 19 && skip(rest, 1, u8::is_ascii_digit) >= rest.len() => {
            whole
                .iter()
                .fold(0, |n, digit| n * 10 + u64::from(digit - b'0'))
        }
        [b'.' | b'e' | b'E', ..] => Number::read(text, NumberMarks::Plain).ok()?.whole()?,
        _ => return None,
    };
    let seconds = match number.checked_ilog10()? + 1 {
        9 | 10 => number,
        13 => number / 1_000,
        16 => number / 1_000_000,
        19 => number / 1_000_000_000,
        _ => return None,
    };
    Some(seconds as i64)
}
