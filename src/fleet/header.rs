//! What a file says of itself, in the key-value metadata of its footer.

use std::collections::BTreeSet;
use std::fmt;
use std::num::NonZeroU64;

use parquet::file::metadata::KeyValue;
use serde::{Deserialize, Serialize};

use super::Fault;
use super::layout::Day;
use crate::expr::TableKind;
use crate::store::{Entry, TableId, View, ViewId, Window};

/// Raised whenever an older reader could misread a newer file. Added members do not raise it.
pub const FORMAT: u32 = 2;
const HEADER_KEY: &str = "topnd";
const CHECKSUM_KEY: &str = "topnd.crc32";

/// Counts can be added up only where all of this is equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    pub flags: String,
    /// Empty where the key is raw bytes.
    pub columns: Vec<String>,
    pub has_sum: bool,
    pub has_windows: bool,
    /// The names of the view's measure tables.
    #[serde(rename = "strands", default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<String>,
}

impl Definition {
    pub(super) fn of(view: &View) -> Definition {
        Definition {
            flags: view.definition.clone(),
            columns: view.columns.clone(),
            has_sum: view.layout.sums,
            has_windows: view.has_windows(),
            tables: view.table_names(),
        }
    }

    pub(super) fn has_tables(&self) -> bool {
        !self.tables.is_empty()
    }

    /// Files without tables have the columns of format 1.
    pub(super) fn format(&self) -> u32 {
        if self.has_tables() { FORMAT } else { 1 }
    }

    pub(super) fn has_sums(&self) -> bool {
        self.has_sum || self.has_tables()
    }

    /// What the column of tables calls each, the keys' own first.
    pub(super) fn table_names(&self) -> impl Iterator<Item = &str> {
        ["count"]
            .into_iter()
            .chain(self.tables.iter().map(String::as_str))
    }

    /// Whether each table has values.
    pub(super) fn value_tables(&self) -> Vec<bool> {
        let has_values = |name| TableKind::of(name).is_some_and(|(kind, _)| kind.has_values());
        self.table_names().map(has_values).collect()
    }
}

impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let windows = if self.has_windows {
            ""
        } else {
            " --no-windows"
        };
        write!(f, "{}{windows}", self.flags)
    }
}

/// Whose counts a file holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub view: String,
    pub definition: Definition,
    /// The key options, as a store keeps them. Older files have none.
    #[serde(default)]
    pub options: serde_json::Value,
    pub host: String,
    /// Tells stores apart. A backup has that of its original.
    pub store: String,
    /// Rises when the store's view is replaced.
    pub generation: ViewId,
    /// What the view answers a question that names no measures with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<String>,
    /// Rises when `forget` removes measured values, which may leave the number of lines as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forgotten_values: Option<NonZeroU64>,
    /// The view had read every line that was written before this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_read: Option<i64>,
}

/// What `row` adds to [`Contents::lines`].
pub fn lines_of(row: Entry) -> u64 {
    match row.table {
        TableId::KEYS => row.amount.count,
        _ => 0,
    }
}

/// What the writer learns from the rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    /// The total of `count` over the keys' own rows. Within one generation of one store, it only grows.
    pub lines: u64,
    pub longest_key: usize,
    /// The start of the first span and the end of the last.
    pub extent: Option<(i64, i64)>,
    /// The start and end of each span that is longer than a minute.
    pub coarse_spans: BTreeSet<(i64, i64)>,
    /// The bytes before the footer, and their checksum.
    pub data_bytes: u64,
    pub data_crc32: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub origin: Origin,
    pub day: Day,
    pub contents: Contents,
    /// The start and end of each time of which `maxDisk` dropped counts before they were exported.
    /// One that has no start reaches back over the days that have no file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<(Option<i64>, i64)>,
}

impl Header {
    pub fn new(origin: Origin, day: Day, gaps: &[Window]) -> Header {
        Header {
            format: origin.definition.format(),
            origin,
            day,
            contents: Contents::default(),
            gaps: gaps.iter().map(|gap| (gap.edges()[0], gap.until)).collect(),
        }
    }

    pub fn gaps(&self) -> impl Iterator<Item = Window> {
        self.gaps.iter().map(|&(since, until)| Window {
            since: since.unwrap_or(Window::ALL.since),
            until,
        })
    }

    pub fn to_metadata(&self) -> [KeyValue; 2] {
        let json = serde_json::json!(self).to_string();
        [
            KeyValue::new(CHECKSUM_KEY.to_owned(), checksum(&json)),
            KeyValue::new(HEADER_KEY.to_owned(), json),
        ]
    }

    pub fn from_metadata(metadata: &[KeyValue]) -> Result<Header, Fault> {
        #[derive(Deserialize)]
        struct AnyFormat {
            format: u32,
        }
        let get = |key| metadata.iter().find(|pair| pair.key == key)?.value.as_ref();
        let damaged = |error: serde_json::Error| Fault::Damaged(error.to_string());
        let json = get(HEADER_KEY).ok_or(Fault::Foreign)?;
        if get(CHECKSUM_KEY) != Some(&checksum(json)) {
            return Err(Fault::Damaged("its metadata fails its checksum".into()));
        }
        let AnyFormat { format } = serde_json::from_str(json).map_err(damaged)?;
        if format > FORMAT {
            return Err(Fault::Newer(format));
        }
        serde_json::from_str(json).map_err(damaged)
    }
}

fn checksum(json: &str) -> String {
    crc32fast::hash(json.as_bytes()).to_string()
}
