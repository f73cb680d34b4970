//! Applies chains of transforms for one thread. It owns what they need besides the value: two buffers
//! that take turns as input and output, a calendar for each view, and the memo of costly results.

use std::{mem, sync::Arc};

use bstr::ByteSlice;
use jiff::tz::TimeZone;

use super::calendar::Calendar;
use super::chain::{Chain, Transform};
use super::geo::GeoFiles;
use super::memo::{Memo, Recall};
use super::{agents, ids, messages, numbers, sql, urls};
use crate::format::{Dialect, Label, Reason};
use crate::value::{LevelScale, NumberError, NumberMarks, Severity, TimeError};

const KEPT_BYTES: usize = 64 << 10;

pub enum TransformError {
    Number(NumberError),
    Time(TimeError),
    DamagedGeo,
}

impl TransformError {
    pub fn in_field(self, name: Label) -> Reason {
        match self {
            TransformError::Number(error) => Reason::Number(name, error),
            TransformError::Time(error) => Reason::Time(name, error),
            TransformError::DamagedGeo => Reason::DamagedGeo(name),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Rewriter {
    /// Unix seconds, which supply the year to a time that has none.
    pub now: i64,
    /// The time of the line, which tells the two passes of a repeated hour apart.
    pub line_time: Option<i64>,
    /// Whose calendar is in use.
    pub view: usize,
    /// That of the field in hand.
    pub levels: LevelScale,
    calendars: Vec<Calendar>,
    geo: Arc<GeoFiles>,
    memo: Memo,
    buffers: [Vec<u8>; 2],
    result: Vec<u8>,
}

impl Rewriter {
    pub fn new(zone: TimeZone, now: i64, geo: Arc<GeoFiles>) -> Rewriter {
        Rewriter {
            now,
            line_time: None,
            view: 0,
            levels: LevelScale::Usual,
            calendars: vec![Calendar::new(zone, None)],
            geo,
            memo: Memo::default(),
            buffers: Default::default(),
            result: Vec::new(),
        }
    }

    /// Gives each view the zone of its keys. Times that name no zone are in `source_zone`, or else stay
    /// as they are written.
    pub fn set_zones(&mut self, key_zones: &[TimeZone], source_zone: Option<&TimeZone>) {
        let calendar = |zone: &TimeZone| Calendar::new(zone.clone(), source_zone);
        self.calendars = key_zones.iter().map(calendar).collect();
    }

    /// `dialect` is how the field writes numbers and dates.
    #[inline]
    pub fn transform<'a>(
        &'a mut self,
        chain: &Chain,
        value: &'a [u8],
        dialect: Dialect,
    ) -> Result<&'a [u8], TransformError> {
        if chain.is_empty() {
            return Ok(value);
        }
        let mut result = mem::take(&mut self.result);
        result.clear();
        let outcome = self.append(chain, value, dialect, &mut result);
        self.result = result;
        outcome.map(|()| &self.result[..])
    }

    /// Appends the result of a chain that is not empty, or nothing if it fails.
    #[inline(always)]
    pub fn append(
        &mut self,
        chain: &Chain,
        value: &[u8],
        dialect: Dialect,
        out: &mut Vec<u8>,
    ) -> Result<(), TransformError> {
        let start = out.len();
        let recall = chain.memo_key.map(|key| (key, self.memo.find(key, value)));
        if let Some((_, Recall::Hit(index))) = recall {
            out.extend_from_slice(self.memo.result(index));
            return Ok(());
        }
        let outcome = self.work_out(chain, value, dialect, out);
        match recall {
            _ if outcome.is_err() => out.truncate(start),
            Some((key, Recall::Miss(vacancy))) => {
                self.memo.keep(vacancy, key, value, &out[start..])
            }
            _ => {}
        }
        outcome
    }

    /// Frees what a long value has left in its buffers.
    pub fn trim(&mut self) {
        for buffer in &mut self.buffers {
            buffer.clear();
            buffer.shrink_to(KEPT_BYTES);
        }
    }

    /// The last step appends to `result`.
    #[inline(always)]
    fn work_out(
        &mut self,
        chain: &Chain,
        first: &[u8],
        dialect: Dialect,
        result: &mut Vec<u8>,
    ) -> Result<(), TransformError> {
        match chain.steps[..] {
            [only] => self.take_step(only, first, dialect, result),
            _ => self.take_steps(&chain.steps, first, dialect, result),
        }
    }

    #[inline(never)]
    fn take_steps(
        &mut self,
        steps: &[Transform],
        first: &[u8],
        mut dialect: Dialect,
        result: &mut Vec<u8>,
    ) -> Result<(), TransformError> {
        let [mut current, mut next] = mem::take(&mut self.buffers);
        let outcome = steps.iter().enumerate().try_for_each(|(index, &step)| {
            let value = if index == 0 { first } else { &current };
            next.clear();
            let out = if index + 1 == steps.len() {
                &mut *result
            } else {
                &mut next
            };
            self.take_step(step, value, dialect, out)?;
            if step.reads_number() {
                dialect.marks = NumberMarks::Plain;
            }
            mem::swap(&mut current, &mut next);
            Ok(())
        });
        self.buffers = [current, next];
        outcome
    }

    #[inline(always)]
    fn take_step(
        &mut self,
        step: Transform,
        value: &[u8],
        Dialect { marks, dates }: Dialect,
        out: &mut Vec<u8>,
    ) -> Result<(), TransformError> {
        match step {
            Transform::Period(unit) => {
                let calendar = &mut self.calendars[self.view];
                (calendar.read(value, dates, self.now, self.line_time))
                    .and_then(|time| calendar.write(time, unit, out))
                    .map_err(TransformError::Time)?
            }
            Transform::Default(default) => out.extend_from_slice(match value {
                b"" | b"null" => default.as_bytes(),
                value => value,
            }),
            Transform::Class => numbers::class(value, out),
            Transform::Bucket(bounds) => {
                numbers::bucket(value, bounds, marks, out).map_err(TransformError::Number)?
            }
            Transform::Cidr { v4, v6 } => {
                urls::cidr(value, v4, v6, out).unwrap_or_else(|| out.extend_from_slice(value))
            }
            Transform::Lower => value.to_lowercase_into(out),
            Transform::Route => ids::route(value, out),
            Transform::Mask => ids::mask(value, out),
            Transform::Template => messages::template(value, out),
            Transform::Sql => sql::shape(value, out),
            Transform::Severity => out.extend(
                Severity::of(value, self.levels)
                    .map_or("-", Severity::name)
                    .bytes(),
            ),
            Transform::Browser => agents::browser(value, out),
            Transform::Os => agents::os(value, out),
            Transform::Bot => agents::bot(value, out),
            Transform::Geo(fact) => self
                .geo
                .look_up(fact, value, out)
                .map_err(|_| TransformError::DamagedGeo)?,
            Transform::Host => urls::host(value, out),
            Transform::Param(name) => urls::param(value, name, out),
            Transform::Seconds => {
                numbers::seconds(value, marks, out).map_err(TransformError::Number)?
            }
            Transform::Round(digits) => {
                numbers::round(value, digits, marks, out).map_err(TransformError::Number)?
            }
        }
        Ok(())
    }
}
