//! A line's time, from the format's own timestamp or from the fields that `--time` names. Either
//! may be in several fields, such as a date and a time of day, which are joined by spaces and read
//! as one.

use jiff::tz::TimeZone;

use super::{
    format::{Field, FieldReader, Parsed},
    operand::{Locator, Operand, Values},
    outcome::Reason,
    time::Clock,
};

/// The format's own timestamp, read once a line for all the views that use it.
pub struct OwnTime {
    fields: Vec<Field>,
    clock: Clock,
    joined: Vec<u8>,
}

impl OwnTime {
    /// `None` if the format has no timestamp.
    pub fn bind(reader: &mut FieldReader, zone: &TimeZone) -> Option<OwnTime> {
        let fields = reader.bind_time();
        let clock = Clock::new(zone.clone(), reader.dialect(*fields.first()?).dates);
        Some(OwnTime {
            fields,
            clock,
            joined: Vec::new(),
        })
    }

    #[inline]
    pub fn read(&mut self, parsed: &Parsed<'_>, now: i64) -> Result<i64, Reason> {
        match parsed.joined(&self.fields, &mut self.joined) {
            Some(text) => self
                .clock
                .read(text, now)
                .map_err(|error| Reason::Time("time", error)),
            None => Err(parsed.why_missing(self.fields[0], "time")),
        }
    }
}

/// The fields that one view takes its time from.
pub struct NamedTime {
    /// Never empty.
    parts: Vec<Operand>,
    clock: Clock,
    joined: Vec<u8>,
}

impl NamedTime {
    /// `None` without any `parts`.
    pub fn new(parts: Vec<Operand>, zone: &TimeZone) -> Option<NamedTime> {
        let order = parts.first()?.dialect.dates;
        Some(NamedTime {
            parts,
            clock: Clock::new(zone.clone(), order),
            joined: Vec::new(),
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
            self.clock.read_start(&values.text[field.start..], now)
        } else if let [only] = &self.parts[..] {
            self.clock.read(values.get(only)?, now)
        } else {
            self.joined.clear();
            for part in &self.parts {
                self.joined.extend_from_slice(values.get(part)?);
                self.joined.push(b' ');
            }
            self.clock.read(self.joined.trim_ascii_end(), now)
        };
        time.map_err(|error| Reason::Time(self.parts[0].name, error))
    }
}
