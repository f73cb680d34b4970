//! A line's time, from the format's own timestamp or from the fields that `--time` names.

use jiff::tz::TimeZone;

use super::{
    format::{Field, FieldReader, Parsed},
    operand::{Locator, Operand, Values},
    outcome::Reason,
    time::{Clock, TimeError},
};

/// The format's own timestamp, read once a line for all the views that use it.
pub struct OwnTime {
    fields: Vec<Field>,
    stamp: JoinedTime,
}

impl OwnTime {
    /// `None` if the format has no timestamp.
    pub fn bind(reader: &mut FieldReader, zone: &TimeZone) -> Option<OwnTime> {
        let fields = reader.bind_time();
        let order = reader.dialect(*fields.first()?).dates;
        Some(OwnTime {
            fields,
            stamp: JoinedTime::new(Clock::new(zone.clone(), order)),
        })
    }

    #[inline]
    pub fn read(&mut self, parsed: &Parsed<'_>, now: i64) -> Result<i64, Reason> {
        let get = |&field: &Field| {
            parsed
                .get(field)
                .ok_or_else(|| parsed.why_missing(field, "time"))
        };
        self.stamp
            .read(&self.fields, get, now)?
            .map_err(|error| Reason::Time("time", error))
    }
}

/// The fields that one view takes its time from.
pub struct NamedTime {
    /// Never empty.
    parts: Vec<Operand>,
    stamp: JoinedTime,
}

impl NamedTime {
    /// `None` without any `parts`.
    pub fn new(parts: Vec<Operand>, zone: &TimeZone) -> Option<NamedTime> {
        let order = parts.first()?.dialect.dates;
        Some(NamedTime {
            parts,
            stamp: JoinedTime::new(Clock::new(zone.clone(), order)),
        })
    }

    pub fn read(&mut self, values: &Values<'_>, now: i64) -> Result<i64, Reason> {
        let splitter = &values.finder.splitter;
        let time = if let [
            Operand {
                place: Locator::Position(number),
                ..
            },
        ] = self.parts[..]
            && splitter.splits_on_blanks()
            && let Some(field) = splitter.get(number)
        {
            self.stamp
                .clock
                .read_start(&values.text[field.start..], now)
        } else {
            self.stamp.read(&self.parts, |part| values.get(part), now)?
        };
        time.map_err(|error| Reason::Time(self.parts[0].name, error))
    }
}

/// Reads a timestamp that may be in several fields, such as a date and a time of day.
struct JoinedTime {
    clock: Clock,
    joined: Vec<u8>,
}

impl JoinedTime {
    fn new(clock: Clock) -> JoinedTime {
        JoinedTime {
            clock,
            joined: Vec::new(),
        }
    }

    /// The outer error is a missing part.
    #[inline]
    fn read<'a, Part>(
        &mut self,
        parts: &[Part],
        get: impl Fn(&Part) -> Result<&'a [u8], Reason>,
        now: i64,
    ) -> Result<Result<i64, TimeError>, Reason> {
        if let [only] = parts {
            return Ok(self.clock.read(get(only)?, now));
        }
        self.joined.clear();
        for part in parts {
            self.joined.extend_from_slice(get(part)?);
            self.joined.push(b' ');
        }
        Ok(self.clock.read(self.joined.trim_ascii_end(), now))
    }
}
