//! The bounded heap: keeps the best entries seen, and spills only if they outgrow its memory.
//!
//! An *entry* is a score, a key and a payload. The highest score comes first, and among equals the
//! least key. Rather than sift on every entry it gathers twice its limit, sorts, and drops the worse half. The
//! last one kept is then the bar that later ones must beat, which nearly all fail by score alone.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, BufRead, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const BUFFER_BYTES: usize = 1 << 16;

/// Earlier entries are less.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortedEntry {
    pub score: Reverse<i128>,
    pub key: Vec<u8>,
    payload: Vec<u8>,
}

/// Most scores fit 64 bits, so a flag in the key's length says whether more follow.
const IS_WIDE: u32 = 1 << 31;

/// Appends all of an entry but its payload and key, which follow in that order.
#[inline]
fn push_header(score: i128, payload_len: usize, key_len: usize, out: &mut Vec<u8>) {
    let is_wide = i64::try_from(score).is_err();
    out.extend((key_len as u32 | if is_wide { IS_WIDE } else { 0 }).to_le_bytes());
    out.extend((payload_len as u16).to_le_bytes());
    out.extend_from_slice(&score.to_le_bytes()[..if is_wide { 16 } else { 8 }]);
}

impl SortedEntry {
    pub fn has_payload(&self) -> bool {
        !self.payload.is_empty()
    }

    /// `T` is the type that was pushed.
    pub fn payload<T: DeserializeOwned>(&self) -> T {
        postcard::from_bytes(&self.payload).expect("a sorter wrote it")
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        push_header(self.score.0, self.payload.len(), self.key.len(), out);
        out.extend_from_slice(&self.payload);
        out.extend_from_slice(&self.key);
    }

    /// Replaces this entry with the next in `input`; false at its end.
    pub fn read(&mut self, input: &mut impl BufRead) -> io::Result<bool> {
        fn take<const N: usize>(input: &mut impl BufRead) -> io::Result<[u8; N]> {
            let mut bytes = [0; N];
            input.read_exact(&mut bytes).map(|()| bytes)
        }
        if input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let [a, b, c, d, e, f, score @ ..] = take::<14>(input)?;
        let len = u32::from_le_bytes([a, b, c, d]);
        self.score.0 = match len & IS_WIDE {
            0 => i64::from_le_bytes(score).into(),
            _ => {
                i128::from(i64::from_le_bytes(take(input)?)) << 64
                    | i128::from(u64::from_le_bytes(score))
            }
        };
        self.payload.resize(u16::from_le_bytes([e, f]).into(), 0);
        self.key.resize((len & !IS_WIDE) as usize, 0);
        input.read_exact(&mut self.payload)?;
        input.read_exact(&mut self.key).map(|()| true)
    }
}

/// Sorted rows in a nameless file.
pub struct SpilledPart {
    file: Arc<File>,
    range: Range<u64>,
}

impl SpilledPart {
    /// What `write` adds to the end of `file`.
    pub fn append(
        file: &Arc<File>,
        write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> io::Result<SpilledPart> {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, &**file);
        let start = out.stream_position()?;
        write(&mut out)?;
        Ok(SpilledPart {
            file: Arc::clone(file),
            range: start..out.stream_position()?,
        })
    }
}

impl Read for SpilledPart {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer
            .len()
            .min((self.range.end - self.range.start) as usize);
        self.file
            .read_exact_at(&mut buffer[..len], self.range.start)?;
        self.range.start += len as u64;
        Ok(len)
    }
}

pub enum SortedPart {
    InMemory(Vec<u8>),
    Spilled(SpilledPart),
}

/// Where an entry is among the bytes.
struct Placed {
    score: i128,
    start: u32,
    key_start: u32,
    end: u32,
}

impl Placed {
    fn bytes(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

pub struct Sorter<'a> {
    pub limit: usize,
    /// Half of the memory: trimming copies what it keeps.
    capacity: usize,
    tmp_dir: &'a Path,
    rows: Vec<u8>,
    payload: Vec<u8>,
    entries: Vec<Placed>,
    /// The score and key of a row that `limit` rows are known to beat or equal.
    bar: Option<(i128, Vec<u8>)>,
    file: Option<Arc<File>>,
    parts: Vec<SortedPart>,
    pub longest_key: usize,
}

pub fn spill_error(dir: &Path) -> impl Fn(io::Error) -> anyhow::Error {
    move |error| {
        anyhow::Error::new(error).context(format!("cannot sort the result in {}", dir.display()))
    }
}

impl<'a> Sorter<'a> {
    pub fn new(limit: usize, memory: usize, tmp_dir: &'a Path) -> Sorter<'a> {
        Sorter {
            limit,
            capacity: (memory / 2).min(1 << 30),
            tmp_dir,
            rows: Vec::new(),
            payload: Vec::new(),
            entries: Vec::new(),
            bar: None,
            file: None,
            parts: Vec::new(),
            longest_key: 0,
        }
    }

    /// Whether a row of this score could be kept, and so is worth fetching the key of.
    #[inline]
    pub fn wants(&self, score: i128) -> bool {
        self.bar.as_ref().is_none_or(|(bar, _)| score >= *bar)
    }

    #[inline]
    pub fn push(&mut self, score: i128, key: &[u8], payload: &impl Serialize) -> Result<()> {
        let is_beaten = |bar: &(i128, Vec<u8>)| (Reverse(score), key) >= (Reverse(bar.0), &bar.1);
        if self.bar.as_ref().is_some_and(is_beaten) {
            return Ok(());
        }
        let start = self.rows.len() as u32;
        self.payload.clear();
        postcard::to_io(payload, &mut self.payload).expect("a vector takes any payload");
        push_header(score, self.payload.len(), key.len(), &mut self.rows);
        self.rows.extend_from_slice(&self.payload);
        self.rows.extend_from_slice(key);
        let end = self.rows.len() as u32;
        self.entries.push(Placed {
            score,
            start,
            key_start: end - key.len() as u32,
            end,
        });
        self.longest_key = self.longest_key.max(key.len());
        if self.used() > self.capacity {
            self.spill().map_err(spill_error(self.tmp_dir))?;
        } else if self.entries.len() > self.limit.saturating_mul(2) {
            self.trim();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<SortedPart>> {
        if self.file.is_some() {
            self.spill().map_err(spill_error(self.tmp_dir))?;
            return Ok(self.parts);
        }
        self.sort();
        let rows = self.entries.iter().map(|entry| &self.rows[entry.bytes()]);
        let mut part = Vec::with_capacity(rows.clone().map(<[u8]>::len).sum());
        rows.for_each(|row| part.extend_from_slice(row));
        Ok(vec![SortedPart::InMemory(part)])
    }

    fn used(&self) -> usize {
        self.rows.len() + self.entries.len() * size_of::<Placed>()
    }

    /// Leaves the best `limit` entries, in order.
    fn sort(&mut self) {
        let key = |entry: &Placed| &self.rows[entry.key_start as usize..entry.end as usize];
        (self.entries)
            .sort_unstable_by(|a, b| b.score.cmp(&a.score).then_with(|| key(a).cmp(key(b))));
        self.entries.truncate(self.limit);
        if self.entries.len() == self.limit
            && let Some(last) = self.entries.last()
        {
            self.bar = Some((last.score, key(last).to_vec()));
        }
    }

    fn trim(&mut self) {
        self.sort();
        let mut kept = Vec::with_capacity(self.rows.len());
        for entry in &mut self.entries {
            let start = kept.len() as u32;
            kept.extend_from_slice(&self.rows[entry.bytes()]);
            entry.key_start = start + entry.key_start - entry.start;
            entry.start = start;
            entry.end = kept.len() as u32;
        }
        self.rows = kept;
    }

    fn spill(&mut self) -> io::Result<()> {
        self.sort();
        let file = match &self.file {
            Some(file) => file,
            None => (self.file).insert(Arc::new(tempfile::tempfile_in(self.tmp_dir)?)),
        };
        let mut rows = self.entries.iter().map(|entry| &self.rows[entry.bytes()]);
        let part = SpilledPart::append(file, |out| rows.try_for_each(|row| out.write_all(row)))?;
        self.parts.push(SortedPart::Spilled(part));
        self.entries.clear();
        self.rows.clear();
        Ok(())
    }
}
