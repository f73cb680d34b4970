//! A view: what it counts, and what became of the lines that it read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::retention::Horizons;
use super::span::{Spans, Window};
use crate::store::ids::{TableId, ViewId};

/// What the runs of a view hold beside hashes, offsets and counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub sums: bool,
    /// Offsets point into the run's own text, and not into the input.
    pub text: bool,
    /// Runs of several pages carry a head and a Bloom filter.
    pub indexed: bool,
    /// With sums, they also carry a head of the records with the most lines. Only surveys ask for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lines_head: bool,
}

/// What a table has under the hash of each key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Its amount, and where its text is.
    Keys,
    /// The lines that have a field, and their sum.
    Totals,
    /// The lines that have a field, and its different values in order.
    Values,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    pub id: ViewId,
    pub name: String,
    /// The key, filters and sum. Counts under different definitions never mix.
    pub definition: String,
    /// The key options last used, as in the configuration. Those for the input may be corrected.
    pub options: serde_json::Value,
    /// The formats, names and zones that its logs were last read with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conventions: serde_json::Value,
    /// The names of the key's columns; empty where the key is raw bytes.
    pub columns: Vec<String>,
    pub layout: Layout,
    /// What it counts beside its keys in order to measure them, from table 1 on.
    #[serde(rename = "strands", default, skip_serializing_if = "is_default")]
    pub tables: Vec<StoredTable>,
    /// What it answers a question that names no measures with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub measures: Vec<String>,
    /// The zone of its keys such as `time|day`, from when it first counted any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zone: Option<String>,
    /// `None` where the view keeps only totals.
    pub horizons: Option<Horizons>,
    /// Being filled to replace the view of the same name, and invisible until then.
    pub staged: bool,
    pub tallies: Tallies,
    /// The lines rejected since the last commit in which a line was understood.
    pub rejected_lately: u64,
    /// The counted lines whose keys `forget` has removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forgotten: u64,
    /// The measured values that it has removed, once for each line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forgotten_values: u64,
    /// Runs that begin before what is kept are to be rewritten at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_trimming: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: ViewState,
}

/// A measure table, as the catalog knows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredTable {
    pub name: String,
    /// It has totals, and not values.
    pub sums: bool,
}

/// What the last writer knew of a view that its answers must tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ViewState {
    /// It is not among the views of the daemon that started last.
    pub is_stopped: bool,
    /// It is new, or was stopped, and has not yet come to the end of its sources.
    pub is_catching_up: bool,
    /// A source that cannot be read, and why.
    pub problem: Option<String>,
    /// None of its sources can be.
    pub is_cut_off: bool,
    /// A source in whose old lines no timestamp was found, and when such lines were read.
    pub untimed: Option<(String, Window)>,
    /// The followed logs whose new lines seem to be in another zone than they are read in.
    #[serde(skip_serializing_if = "is_default")]
    pub off_clock: BTreeMap<String, ClockOffset>,
    /// When it first came to the end of its sources. From then on, no counts means no lines.
    pub first_read: Option<i64>,
    /// It has read all lines that were written before this. A running daemon may know of a later time.
    pub last_read: Option<i64>,
}

impl ViewState {
    /// `None` says nothing, as from a writer that has not caught up yet.
    pub fn note_read(&mut self, until: Option<i64>) {
        self.first_read = self.first_read.into_iter().chain(until).min();
        self.last_read = until.or(self.last_read);
    }

    /// One for each log whose new lines are steadily off the clock.
    pub fn zone_warnings(&self) -> impl Iterator<Item = String> {
        (self.off_clock.iter()).filter_map(|(log, offset)| offset.warning(log))
    }

    /// Notes how far the newest line of a commit was ahead of the clock. Returns the warning if that
    /// has just become steady.
    pub fn note_offset(&mut self, log: &str, seconds_ahead: i64) -> Option<String> {
        // Zones are whole quarters of an hour apart.
        let minutes_ahead = (seconds_ahead + 450).div_euclid(900) * 15;
        let is_zone = (seconds_ahead - minutes_ahead * 60).abs() <= ZONE_SLACK_SECONDS
            && minutes_ahead.abs() <= 26 * 60;
        let held = self.off_clock.remove(log);
        if minutes_ahead.abs() < 30 {
            return None;
        }
        let offset = match held {
            // A late line does not put a log right.
            Some(held) if held.is_steady() && !is_zone => held,
            _ if !is_zone => return None,
            Some(held) if held.minutes_ahead == minutes_ahead => ClockOffset {
                minutes_ahead,
                commits: STEADY_COMMITS.min(held.commits + 1),
            },
            _ => ClockOffset {
                minutes_ahead,
                commits: 1,
            },
        };
        if self.off_clock.len() >= MOST_OFFSETS {
            // A log that was seen once may have gone since.
            let mut all = self.off_clock.iter();
            let (unsure, _) = all.rfind(|(_, offset)| offset.commits == 1)?;
            self.off_clock.remove(&unsure.clone());
        }
        self.off_clock.insert(log.to_owned(), offset);
        offset.warning(log).filter(|_| held != Some(offset))
    }
}

/// A backlog passes any one offset in fewer commits than this.
const STEADY_COMMITS: u8 = 3;
/// How far a line may be from the clock of its own zone, and be new.
const ZONE_SLACK_SECONDS: i64 = 60;
/// Each commit writes them, and each answer names them.
const MOST_OFFSETS: usize = 8;

/// How far a log's new lines are from the clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClockOffset {
    minutes_ahead: i64,
    /// How many commits in a row have found that, until it is steady.
    commits: u8,
}

impl ClockOffset {
    fn is_steady(&self) -> bool {
        self.commits >= STEADY_COMMITS
    }

    fn warning(&self, log: &str) -> Option<String> {
        let distance = jiff::SignedDuration::from_mins(self.minutes_ahead.abs());
        let side = if self.minutes_ahead > 0 {
            "ahead of"
        } else {
            "behind"
        };
        self.is_steady().then(|| {
            format!(
                "the new lines of {log} are {distance:#} {side} the clock, so windows miss them: \
                 name the zone that they are written in with --source-zone, or `sourceZones` in the configuration"
            )
        })
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl View {
    /// An empty view without a name or windows.
    pub fn new(layout: Layout) -> View {
        View {
            layout,
            ..View::default()
        }
    }

    /// That of each table, the keys' own first.
    pub fn layouts(&self) -> impl Iterator<Item = Layout> {
        let layout = |table: &StoredTable| Layout {
            sums: table.sums,
            lines_head: false,
            ..self.layout
        };
        [self.layout]
            .into_iter()
            .chain(self.tables.iter().map(layout))
    }

    pub fn content(&self, table: TableId) -> Content {
        match table.index().checked_sub(1) {
            None => Content::Keys,
            Some(index) if self.tables[index].sums => Content::Totals,
            Some(_) => Content::Values,
        }
    }

    /// Those of all its tables, the keys' own first.
    pub fn table_ids(&self) -> impl Iterator<Item = TableId> + use<> {
        (0..=self.tables.len() as u8).map(TableId)
    }

    pub fn table_names(&self) -> Vec<String> {
        self.tables.iter().map(|table| table.name.clone()).collect()
    }

    pub fn has_windows(&self) -> bool {
        self.horizons.is_some()
    }

    /// The window that answers for `asked`: whole spans, and only what is kept.
    pub fn widen(&self, asked: Window) -> Window {
        (self.horizons.as_ref()).map_or(Window::ALL, |horizons| horizons.widen(asked))
    }

    pub fn kept_from(&self) -> i64 {
        (self.horizons.as_ref()).map_or(Window::ALL.since, |horizons| horizons.kept_from)
    }
}

/// What became of the lines that a view read. `read` is always the sum of the next four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tallies {
    pub read: u64,
    pub counted: u64,
    pub filtered: u64,
    pub blank: u64,
    pub rejected: u64,
    /// Counted lines whose timestamp was wild, and which were placed at the time they were read.
    pub misdated: u64,
    /// Filtered lines that were older than the view keeps.
    pub expired: u64,
    /// Filtered lines that were titles, headers or directives.
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: u64,
}

impl Tallies {
    /// The four that add up to `read`, by name.
    pub fn fates(&self) -> [(u64, &'static str); 4] {
        [
            (self.counted, "counted"),
            (self.filtered, "filtered"),
            (self.blank, "blank"),
            (self.rejected, "rejected"),
        ]
    }

    /// The lines that were read as their format, whether or not they were wanted.
    pub fn understood(&self) -> u64 {
        self.counted + self.filtered.saturating_sub(self.headers)
    }

    pub fn add_headers(&mut self, lines: u64) {
        self.filtered += lines;
        self.headers += lines;
    }
}

impl std::ops::AddAssign for Tallies {
    fn add_assign(&mut self, other: Tallies) {
        self.read += other.read;
        self.counted += other.counted;
        self.filtered += other.filtered;
        self.blank += other.blank;
        self.rejected += other.rejected;
        self.misdated += other.misdated;
        self.expired += other.expired;
        self.headers += other.headers;
    }
}

/// How one view has read one file generation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The input choice under which `format` was decided.
    pub input: String,
    pub format: Option<serde_json::Value>,
    /// Present until the format is settled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provisional: Option<Provisional>,
    /// What the framer carries from one line to the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frame: Option<serde_json::Value>,
    /// That includes lines which are still to be counted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds: bool,
    /// What the order of its lines has shown of the hour that repeats each autumn.
    #[serde(
        rename = "repeatedHour",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub repeated_hour: Option<serde_json::Value>,
}

impl Reading {
    /// The stored format, if it was chosen under this `input`.
    pub fn format_for(self, input: &str) -> Option<serde_json::Value> {
        self.format.filter(|_| self.input == input)
    }
}

/// The first lines from which a provisional format was detected.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Provisional {
    pub bytes: usize,
    pub checksum: u32,
    /// How many of them the view passed over, with `--from end`.
    pub from_line: u64,
    /// When it first read any, in Unix seconds.
    pub since: i64,
}
