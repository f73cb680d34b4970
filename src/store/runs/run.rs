//! What is known of a run without reading its pages: its row in the table of runs.

use serde::{Deserialize, Serialize};

use super::amount::Amount;
use crate::hash::Hash;
use crate::store::Result;
use crate::store::error::StoreError;
use crate::store::ids::{RunId, TableId, ViewId};
use crate::store::span::{Grain, Window};
use crate::store::view::Content;

const ROW_BYTES: u64 = 160;

/// Rows are in order of their end, so a commit appends to the table whatever its views are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunKey {
    pub until: i64,
    pub id: RunId,
}

impl RunKey {
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from((self.until ^ i64::MIN) as u64) << 64 | u128::from(self.id.0)).to_be_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<RunKey> {
        let number = u128::from_be_bytes(bytes.try_into().map_err(StoreError::damaged)?);
        Ok(RunKey {
            until: (number >> 64) as i64 ^ i64::MIN,
            id: RunId(number as u64),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    Format1,
    Plain,
    /// Its text is compressed.
    Packed,
}

/// The order of the fields is part of the store's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub view: ViewId,
    pub table: TableId,
    pub id: RunId,
    /// Whole spans that enclose its counts; in a view without windows, [`Window::ALL`] or
    /// when its [overflow](crate::store::retention::Overflow) was read.
    pub extent: Window,
    /// The length of its steps; `None` in a view without windows.
    pub grain: Option<Grain>,
    pub encoding: Encoding,
    /// It has a head, a Bloom filter and a timeline. A run of one page needs none of them.
    pub is_indexed: bool,
    pub records: u64,
    /// The steps in all its series, those of its values included.
    pub steps: u64,
    pub disk_bytes: u64,
    pub total: Amount,
    pub has_negative: bool,
    /// The highest measure among the records left out of the head; `None` if there are none.
    pub cut: Option<i128>,
    /// Records below this hash have moved into a merge's output.
    pub floor: Hash,
    /// The last hash that an unfinished merge has put into it.
    pub ceiling: Option<Hash>,
    /// Not empty while it is the output of an unfinished merge.
    pub inputs: Vec<RunKey>,
}

impl Run {
    pub fn new(
        id: RunId,
        view: ViewId,
        table: TableId,
        extent: Window,
        grain: Option<Grain>,
    ) -> Run {
        Run {
            view,
            table,
            id,
            extent,
            grain,
            encoding: Encoding::Plain,
            is_indexed: false,
            records: 0,
            steps: 0,
            disk_bytes: 0,
            total: Amount::default(),
            has_negative: false,
            cut: None,
            floor: 0,
            ceiling: None,
            inputs: Vec::new(),
        }
    }

    /// A run without records, for the same view, table and time.
    pub fn blank(&self, id: RunId) -> Run {
        Run::new(id, self.view, self.table, self.extent, self.grain)
    }

    /// A [blank](Self::blank) that takes its place, and is compressed if it is.
    pub fn successor(&self, id: RunId) -> Run {
        let mut run = self.blank(id);
        if self.encoding == Encoding::Packed {
            run.encoding = Encoding::Packed;
        }
        run
    }

    /// Those that it adds to its view. Until a merge ends, its inputs have them and its output none.
    pub fn lines(&self) -> u64 {
        match self.table == TableId::KEYS && self.inputs.is_empty() {
            true => self.total.count,
            false => 0,
        }
    }

    /// About how many keys it has, or in a table of values how many of those.
    pub fn entries(&self, content: Content) -> u64 {
        match content {
            Content::Keys | Content::Totals => self.records,
            Content::Values => self.steps,
        }
    }

    pub fn key(&self) -> RunKey {
        RunKey {
            until: self.extent.until,
            id: self.id,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a run has no failing fields")
    }

    pub fn decode(payload: &[u8]) -> Result<Run> {
        postcard::from_bytes(payload).map_err(StoreError::damaged)
    }

    /// The view and table of an encoded run, which are quicker to learn than the rest.
    pub fn table_in(payload: &[u8]) -> Result<(ViewId, TableId)> {
        postcard::from_bytes(payload).map_err(StoreError::damaged)
    }

    /// The grain of its records' series, which they have only if it covers several spans.
    #[inline]
    pub fn series_grain(&self) -> Option<Grain> {
        self.grain
            .filter(|grain| self.extent.seconds() > grain.seconds())
    }

    /// It is the input or output of an unfinished merge.
    pub fn is_merging(&self) -> bool {
        self.floor > 0 || self.ceiling.is_some()
    }

    /// An unfinished merge is reading it.
    pub fn is_merge_input(&self) -> bool {
        self.is_merging() && self.inputs.is_empty()
    }

    /// About the space that its row and its pages still take.
    pub fn held_bytes(&self) -> u64 {
        ROW_BYTES + self.page_bytes_left()
    }

    /// Its pages from the floor up, which take their part of `disk_bytes`.
    pub fn page_bytes_left(&self) -> u64 {
        ((u128::from(self.disk_bytes) * self.hashes_left()) >> 64) as u64
    }

    /// Scales `disk_bytes` so that this much is left.
    pub fn set_page_bytes_left(&mut self, bytes: u64) {
        const MOST: u128 = 1 << 50;
        self.disk_bytes = ((u128::from(bytes) << 64) / self.hashes_left()).min(MOST) as u64;
    }

    /// In parts of 2⁶⁴.
    fn hashes_left(&self) -> u128 {
        u128::from(!(self.floor >> 64) as u64) + 1
    }

    /// What it took before any merge began to read it.
    pub fn row_and_page_bytes(&self) -> u64 {
        ROW_BYTES + self.disk_bytes
    }
}
