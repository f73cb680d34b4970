//! The times of a block, from the format's own timestamp or from the fields that `--time` names. Either
//! may be in several fields, such as a date and a time of day, which are joined by spaces and read
//! as one.

use jiff::tz::TimeZone;

use super::columns::Columns;
use super::terms::{Locator, TermId, Terms};
use crate::format::{Field, FieldReader, Fields, Format, Reason, joined};
use crate::value::scan::are_equal;
use crate::value::{Clock, Moment};

/// What the timestamps of a block say.
pub struct Moments {
    /// By row.
    pub found: Vec<Option<Moment>>,
    pub unreadable: Vec<(usize, Reason)>,
    pub plain: Option<PlainTimes>,
}

/// The times of a block in which every row has one that the clocks show once. They are the same for all views.
pub struct PlainTimes {
    pub times: Vec<Option<i64>>,
    /// The earliest and the latest.
    pub ends: [Moment; 2],
}

impl PlainTimes {
    fn of(found: &[Option<Moment>]) -> Option<PlainTimes> {
        let mut ends = [(*found.first()?)?; 2];
        for moment in found {
            let moment = moment.filter(|it| it.repeats_after == 0)?;
            if moment.time < ends[0].time {
                ends[0] = moment;
            } else if moment.time > ends[1].time {
                ends[1] = moment;
            }
        }
        let times = found.iter().map(|it| it.map(|it| it.time)).collect();
        Some(PlainTimes { times, ends })
    }
}

impl Moments {
    fn of(rows: usize) -> Moments {
        Moments {
            found: vec![None; rows],
            unreadable: Vec::new(),
            plain: None,
        }
    }

    #[inline(always)]
    fn set(&mut self, row: usize, moment: Result<Moment, Reason>) {
        match moment {
            Ok(moment) => self.found[row] = Some(moment),
            Err(reason) => self.unreadable.push((row, reason)),
        }
    }
}

/// The format's own timestamp, read once a block for all the views that use it.
pub struct OwnTime {
    /// Set where the time is found in another format than the keys.
    reader: Option<FieldReader>,
    fields: Vec<Field>,
    clock: Clock,
}

impl OwnTime {
    /// `None` if the format has no timestamp.
    pub fn bind(format: &Format, reader: &mut FieldReader, zone: &TimeZone) -> Option<OwnTime> {
        let mut own_reader = format.time_format.as_deref().map(FieldReader::new);
        let reader = own_reader.as_mut().unwrap_or(reader);
        let fields = reader.bind_time();
        let clock = Clock::new(zone.clone(), reader.dialect(*fields.first()?).dates);
        Some(OwnTime {
            reader: own_reader,
            fields,
            clock,
        })
    }

    pub fn set_zone(&mut self, zone: &TimeZone) {
        self.clock.set_zone(zone);
    }

    pub fn read(&mut self, fields: &Fields, now: i64) -> Moments {
        let own = self.reader.as_mut().map(|reader| reader.read(fields.lines));
        let fields = own.as_ref().unwrap_or(fields);
        let parts = fields.columns(&self.fields);
        let mut moments = Moments::of(fields.lines.len());
        let mut buffer = Vec::new();
        for row in 0..fields.lines.len() {
            // Neighbouring lines mostly share their second.
            let is_as_before = row > 0
                && parts.iter().all(|part| {
                    (part[row].zip(part[row - 1]))
                        .is_some_and(|(text, before)| are_equal(text, before))
                });
            if is_as_before && moments.found[row - 1].is_some() {
                moments.found[row] = moments.found[row - 1];
                continue;
            }
            let moment = match joined(&parts, row, &mut buffer) {
                Some(text) => {
                    (self.clock.read(text, now)).map_err(|error| Reason::Time("time", error))
                }
                None => Err(fields.why_missing(self.fields[0], row, "time")),
            };
            moments.set(row, moment);
        }
        moments.plain = PlainTimes::of(&moments.found);
        moments
    }
}

/// The fields that one view takes its time from.
pub struct NamedTime {
    /// Never empty.
    parts: Vec<TermId>,
    /// It starts at a numbered field, and may go on over blanks.
    is_open_ended: bool,
    clock: Clock,
}

impl NamedTime {
    /// `None` without any `parts`.
    pub fn new(
        parts: Vec<TermId>,
        terms: &Terms,
        splits_on_blanks: bool,
        zone: &TimeZone,
    ) -> Option<NamedTime> {
        let first = *parts.first()?;
        let is_numbered = matches!(terms.locator(first), Locator::Own { .. });
        Some(NamedTime {
            is_open_ended: parts.len() == 1 && is_numbered && splits_on_blanks,
            parts,
            clock: Clock::new(zone.clone(), terms.operand(first).dialect.dates),
        })
    }

    pub fn set_zone(&mut self, zone: &TimeZone) {
        self.clock.set_zone(zone);
    }

    /// `texts` are what numbered fields are part of.
    pub fn read(
        &mut self,
        columns: &mut Columns,
        texts: &[&[u8]],
        rows: &[usize],
        now: i64,
    ) -> Moments {
        self.parts.iter().for_each(|&part| columns.load(part));
        let parts = Vec::from_iter(self.parts.iter().map(|&part| columns.input(part).clone()));
        let name = columns.terms.operand(self.parts[0]).name;
        let mut moments = Moments::of(texts.len());
        let mut buffer = Vec::new();
        for &row in rows {
            let Some(text) = joined(&parts, row, &mut buffer) else {
                let missing = parts.iter().position(|part| part[row].is_none());
                let reason = columns.why_missing(self.parts[missing.unwrap_or(0)], row);
                moments.set(row, Err(reason));
                continue;
            };
            let start = text
                .first()
                .and_then(|first| texts[row].element_offset(first));
            let moment = match start.filter(|_| self.is_open_ended) {
                Some(start) => self.clock.read_start(&texts[row][start..], now),
                None => self.clock.read(text, now),
            };
            moments.set(row, moment.map_err(|error| Reason::Time(name, error)));
        }
        moments
    }
}
