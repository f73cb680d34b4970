//! Settles the hour that repeats when clocks go back, in a log that names no zone. In Berlin, the
//! lines `02:58`, `02:59`, `02:00`, `02:01` of that night are four minutes in a row: the step back
//! shows where the second pass begins.
//!
//! That takes the lines in order, while threads count a source's chunks side by side. So each chunk
//! has a [`Ticket`]. A thread that meets a repeated time waits until the chunks before its own are
//! done, and at any other time nobody waits.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::clock::Moment;

/// A followed line that is this close to the clock has just been written.
const LIVE_SECONDS: i64 = 120;

/// What a source's lines have shown of the last repeated hour in it. Stores keep it as JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RepeatedHour {
    /// The latest time in the first pass.
    first: Option<i64>,
    /// The latest time in the second, once that has begun.
    second: Option<i64>,
    /// Only the clock says that it has.
    is_by_clock: bool,
    /// A bit for each minute that has had a line.
    minutes: u64,
    lines: u64,
}

impl RepeatedHour {
    /// `now` is given for a line that may have just been written.
    fn place(&mut self, moment: Moment, now: Option<i64>) -> i64 {
        let earlier = moment.time;
        let later = earlier + moment.repeats_after;
        let is_other_year = |latest: i64| (latest - earlier).abs() > 2 * moment.repeats_after;
        if self.latest().is_some_and(is_other_year) {
            *self = RepeatedHour::default();
        }
        // What looked new was an hour old, as in a log that is fetched once an hour.
        if self.is_by_clock && now.is_some_and(|now| later > now + LIVE_SECONDS) {
            self.second = None;
        }
        let steps_back = self
            .latest()
            .is_some_and(|latest| latest - earlier > self.most_lateness(moment));
        let is_live = now.is_some_and(|now| (later - now).abs() <= LIVE_SECONDS);
        let is_second = steps_back || is_live && !self.goes_on_with(earlier);
        self.minutes |= 1 << earlier.div_euclid(60).rem_euclid(64);
        self.lines += 1;
        if is_second {
            if self.second.is_none() {
                self.is_by_clock = !steps_back;
            }
            self.second = self.second.max(Some(later));
            return later;
        }
        // The first pass goes on, so what stepped back was only late.
        if self.first.is_some_and(|first| first < earlier) && !self.is_by_clock {
            self.second = None;
        }
        self.first = self.first.max(Some(earlier));
        earlier
    }

    fn latest(&self) -> Option<i64> {
        self.second.or(self.first)
    }

    /// How far a line may step back and be merely late. Otherwise the log was silent for the rest of
    /// an hour, which is the less likely the more minutes have had lines.
    fn most_lateness(&self, moment: Moment) -> i64 {
        (60 * i64::from(self.minutes.count_ones())).min(moment.repeats_after / 2)
    }

    /// Whether a time carries on where a busy first pass stands.
    fn goes_on_with(&self, earlier: i64) -> bool {
        let is_near = |first: i64| (earlier - first).abs() <= LIVE_SECONDS;
        self.lines > 1 && self.first.is_some_and(is_near)
    }
}

/// The order of one source's lines, as one view reads them.
#[derive(Clone, Default)]
pub struct LineOrder(Arc<(Mutex<Queue>, Condvar)>);

#[derive(Default)]
struct Queue {
    issued: u64,
    unfinished: BTreeSet<u64>,
    /// Waking nobody would still take a system call, for each view and chunk.
    is_awaited: bool,
    hour: Option<RepeatedHour>,
}

impl LineOrder {
    /// Goes on after lines that have shown `hour`.
    pub fn after(hour: Option<RepeatedHour>) -> LineOrder {
        let order = LineOrder::default();
        order.queue().hour = hour;
        order
    }

    pub fn hour(&self) -> Option<RepeatedHour> {
        self.queue().hour
    }

    /// For the next chunk. Threads must take chunks in the order of their tickets. `now` is given
    /// where the source is being followed.
    pub fn ticket(&self, now: Option<i64>) -> Ticket {
        let mut queue = self.queue();
        let number = queue.issued;
        queue.issued += 1;
        queue.unfinished.insert(number);
        Ticket(Turn {
            order: self.clone(),
            number,
            now,
            ..Turn::default()
        })
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A chunk's place in the order. Dropping it says that the chunk is done.
pub struct Ticket(Turn);

impl Ticket {
    pub fn turn(&self) -> Turn {
        self.0.clone()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let Turn { order, number, .. } = &self.0;
        let mut queue = order.queue();
        queue.unfinished.remove(number);
        if std::mem::take(&mut queue.is_awaited) {
            order.0.1.notify_all();
        }
    }
}

/// Gives the lines of one chunk their times. The default is for a source that one thread reads.
#[derive(Clone, Default)]
pub struct Turn {
    order: LineOrder,
    number: u64,
    now: Option<i64>,
    /// The chunk has had an old line, so the clock says nothing about the next.
    has_backlog: bool,
    /// The latest time in the chunk, and whether it was written without a zone.
    newest: Option<(i64, bool)>,
}

impl Turn {
    #[inline]
    pub fn place(&mut self, moment: Moment) -> i64 {
        let time = match moment.repeats_after {
            0 => moment.time,
            _ => self.place_repeated(moment),
        };
        if let Some(now) = self.now {
            self.has_backlog |= time < now - LIVE_SECONDS;
        }
        if self.newest.is_none_or(|(newest, _)| newest < time) {
            self.newest = Some((time, moment.is_local));
        }
        time
    }

    #[cold]
    fn place_repeated(&self, moment: Moment) -> i64 {
        let is_behind_another = |queue: &mut Queue| {
            let waits = queue.unfinished.range(..self.number).next().is_some();
            queue.is_awaited |= waits;
            waits
        };
        let mut queue = (self.order.0.1)
            .wait_while(self.order.queue(), is_behind_another)
            .unwrap_or_else(PoisonError::into_inner);
        let hour = queue.hour.get_or_insert_default();
        hour.place(moment, self.now.filter(|_| !self.has_backlog))
    }

    /// `None` unless the chunk has had a timestamp.
    pub fn newest_line(&self, now: i64) -> Option<NewestLine> {
        let (time, is_local) = self.newest?;
        Some(NewestLine {
            seconds_ahead: time - now,
            is_local,
        })
    }
}

/// The latest of some lines, against the clock when they were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NewestLine {
    pub seconds_ahead: i64,
    /// Its timestamp names no zone.
    pub is_local: bool,
}
