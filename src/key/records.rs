//! What the framer makes and keeps: a batch of finished records, and those that are still open.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

/// A batch is full at about the size of a chunk.
const BATCH_BYTES: usize = 256 << 10;
/// How much is kept of a record that is too long.
const SAMPLE_BYTES: usize = 256;

/// Where a line or a record starts in its source.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinePlace {
    /// In decompressed bytes.
    pub offset: u64,
    /// From 1.
    pub line: u64,
}

/// Records end to end. They have no line endings, and the lines within one are joined by LF.
#[derive(Debug, Default)]
pub struct Records {
    text: Vec<u8>,
    /// Where each ends in the text and starts in the source, and whether it was too long to keep.
    ends: Vec<(usize, LinePlace, bool)>,
    /// How much of the source was taken to make them.
    pub source_bytes: u64,
}

impl Records {
    pub fn push(&mut self, text: &[u8], at: LinePlace, is_overlong: bool) {
        self.text.extend_from_slice(text);
        self.ends.push((self.text.len(), at, is_overlong));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], LinePlace, bool)> {
        let mut start = 0;
        (self.ends.iter()).map(move |&(end, at, is_overlong)| {
            (
                &self.text[std::mem::replace(&mut start, end)..end],
                at,
                is_overlong,
            )
        })
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.text.len() + size_of_val(&self.ends[..]) >= BATCH_BYTES
    }
}

/// What a source's next lines may add to. Stores keep it as JSON. The pairs are stdout and stderr.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FrameState {
    /// A row with an open quote, or a container's partial line.
    pub(super) split: [Option<OpenRecord>; 2],
    pub(super) entries: [Option<OpenRecord>; 2],
    /// An entry has been counted by its first line, and the rest of it is passed over.
    pub(super) has_begun: [bool; 2],
    /// The last `#Fields` line that changed the columns.
    pub(super) directive: Option<StoredBytes>,
}

impl FrameState {
    /// Whether lines have been read that are in no finished record yet.
    pub fn holds(&self) -> bool {
        self.split.iter().chain(&self.entries).any(Option::is_some)
    }

    /// The line at which a row or a partial line starts that is too long and has not ended yet.
    pub fn runaway_line(&self) -> Option<u64> {
        let overlong = self
            .split
            .iter()
            .flatten()
            .find(|record| record.is_overlong);
        overlong.map(|record| record.at.line)
    }

    pub fn bytes(&self) -> usize {
        let open = self.split.iter().chain(&self.entries).flatten();
        (open.map(|record| &record.text).chain(&self.directive))
            .map(|text| text.0.capacity())
            .sum()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenRecord {
    pub text: StoredBytes,
    pub at: LinePlace,
    /// Then `text` is only its start.
    pub is_overlong: bool,
}

impl OpenRecord {
    pub fn new(line: &[u8], at: LinePlace, is_overlong: bool) -> OpenRecord {
        OpenRecord {
            text: line.to_vec().into(),
            at,
            is_overlong,
        }
    }

    /// As much of an overlong line as is known however it was cut into chunks.
    pub fn sample(line: &[u8], max_line: usize) -> &[u8] {
        &line[..line.len().min(SAMPLE_BYTES).min(max_line)]
    }

    pub fn extend(&mut self, parts: &[&[u8]], is_overlong: bool, max_line: usize) {
        let text = &mut self.text.0;
        if !self.is_overlong {
            parts.iter().for_each(|part| text.extend_from_slice(part));
            if is_overlong || text.len() > max_line {
                let first_line = memchr::memchr(b'\n', text).unwrap_or(SAMPLE_BYTES.min(max_line));
                text.truncate(first_line);
                text.shrink_to_fit();
                self.is_overlong = true;
            }
        }
    }

    /// Empty lines at its end are no part of it.
    pub fn release(self, records: &mut Records) {
        let end = self.text.0.iter().rposition(|&byte| byte != b'\n');
        records.push(
            &self.text.0[..end.map_or(0, |last| last + 1)],
            self.at,
            self.is_overlong,
        );
    }

    /// It was no record after all, and each of its lines is one.
    pub fn release_apart(mut self, records: &mut Records) {
        if self.is_overlong {
            return self.release(records);
        }
        for line in self.text.0.split(|&byte| byte == b'\n') {
            records.push(line, self.at, false);
            (self.at.offset, self.at.line) =
                (self.at.offset + line.len() as u64 + 1, self.at.line + 1);
        }
    }
}

/// Bytes that are stored in base64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct StoredBytes(pub Vec<u8>);

impl From<Vec<u8>> for StoredBytes {
    fn from(bytes: Vec<u8>) -> StoredBytes {
        StoredBytes(bytes)
    }
}

impl From<StoredBytes> for String {
    fn from(bytes: StoredBytes) -> String {
        BASE64_STANDARD.encode(bytes.0)
    }
}

impl TryFrom<String> for StoredBytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<StoredBytes, Self::Error> {
        BASE64_STANDARD.decode(text).map(StoredBytes)
    }
}
