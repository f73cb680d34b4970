//! Rejected lines, kept so that they can be inspected and counted after all.

use std::ops::{Bound, ControlFlow, Range};

use redb::ReadableTable;
use serde::{Deserialize, Serialize};

use super::Result;
use super::database::{CHECKSUM_LEN, Snapshot, Table, Transaction, from_json, to_json};
use super::error::StoreError;
use super::span::DAY;
use crate::store::ids::ViewId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RejectLimits {
    /// What they may take of the file.
    pub bytes: u64,
    pub seconds: i64,
}

impl RejectLimits {
    /// The pages that a commit frees wait for two more before they are reused, and count too.
    pub fn most_held(&self) -> u64 {
        self.bytes - 3 * self.most_freed()
    }

    /// How much of the earlier commits' lines one transaction replaces.
    fn most_freed(&self) -> u64 {
        self.bytes / 20
    }
}

impl Default for RejectLimits {
    fn default() -> RejectLimits {
        RejectLimits {
            bytes: 100_000_000,
            seconds: 7 * 86_400,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reject {
    pub offset: u64,
    /// From 1.
    pub line: u64,
    pub reason: String,
    /// Only the start of the line was kept, so it can never be counted.
    pub truncated: bool,
    #[serde(skip)]
    pub text: Vec<u8>,
}

/// Lines that one view rejected from one part of a source: one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RejectSet {
    pub view: ViewId,
    pub generation: u64,
    pub source: String,
    /// When they were read, in Unix seconds.
    pub time: i64,
    pub rejects: Vec<Reject>,
}

/// The line of JSON that a row starts with.
#[derive(Serialize, Deserialize)]
struct RejectHeader<S> {
    #[serde(flatten)]
    set: S,
    /// Of each text. Left out unless one of them has a newline.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lengths: Vec<usize>,
}

impl RejectSet {
    /// A line of JSON, then each rejected record after a newline.
    fn encode(&self) -> Vec<u8> {
        let texts = self.rejects.iter().map(|reject| &reject.text);
        let has_newlines = texts.clone().any(|text| text.contains(&b'\n'));
        let lengths = texts.filter(|_| has_newlines).map(Vec::len).collect();
        let mut payload = to_json(&RejectHeader { set: self, lengths });
        for reject in &self.rejects {
            payload.push(b'\n');
            payload.extend_from_slice(&reject.text);
        }
        payload
    }

    fn decode(payload: &[u8]) -> Result<RejectSet> {
        let line_length = |text: &[u8]| memchr::memchr(b'\n', text).unwrap_or(text.len());
        let (header, mut rest) = payload.split_at(line_length(payload));
        let RejectHeader::<RejectSet> { mut set, lengths } = from_json(header)?;
        for (index, reject) in set.rejects.iter_mut().enumerate() {
            rest = rest.get(1..).unwrap_or_default();
            let length = lengths
                .get(index)
                .map_or_else(|| line_length(rest), |&length| length.min(rest.len()));
            (reject.text, rest) = (rest[..length].to_vec(), &rest[length..]);
        }
        Ok(set)
    }
}

/// Keys sort by age, and tell the time and the view without the row being read.
fn key(id: u64, set: &RejectSet) -> Vec<u8> {
    [
        &id.to_be_bytes()[..],
        &set.time.to_be_bytes(),
        &set.view.0.to_be_bytes(),
    ]
    .concat()
}

fn time_in(key: &[u8]) -> i64 {
    key.get(8..)
        .and_then(|rest| rest.first_chunk())
        .map_or(i64::MIN, |time| i64::from_be_bytes(*time))
}

/// A set that a wrong clock dated must not keep those after it from expiring.
fn is_ahead(time: i64, now: i64) -> bool {
    time > now + DAY
}

fn disk_bytes(value_len: usize) -> u64 {
    (value_len + 32).next_power_of_two() as u64
}

impl Snapshot {
    /// Oldest first.
    pub fn each_reject_set<E: From<StoreError>>(
        &self,
        mut visit: impl FnMut(RejectSet) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        for row in self.rows(Table::Rejects, Bound::Unbounded)? {
            if visit(RejectSet::decode(&row?.1)?)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Whether [`Transaction::trim_rejects`] would find a set that is too old.
    pub fn has_old_rejects(&self, limits: &RejectLimits, now: i64) -> Result<bool> {
        for row in self.rows(Table::Rejects, Bound::Unbounded)? {
            let time = time_in(&row?.0);
            if !is_ahead(time, now) {
                return Ok(time < now - limits.seconds);
            }
        }
        Ok(false)
    }
}

impl Transaction<'_> {
    pub fn add_rejects(&mut self, set: &RejectSet) -> Result<()> {
        self.catalog.next_reject += 1;
        let payload = set.encode();
        self.catalog.reject_bytes += disk_bytes(payload.len() + CHECKSUM_LEN);
        self.put(Table::Rejects, &key(self.catalog.next_reject, set), payload)
    }

    /// Drops the oldest sets until the rest are within `limits`. In a flood, a transaction soon turns
    /// to the oldest of its own, whose pages are free again at once.
    pub fn trim_rejects(&mut self, limits: &RejectLimits, now: i64) -> Result<()> {
        let keys_from = |id: u64| id.to_be_bytes().to_vec();
        if self.freed_reject_bytes >= limits.most_freed() {
            let first_own = self.committed.catalog.next_reject + 1;
            let own = keys_from(first_own)..keys_from(self.catalog.next_reject);
            self.trim_rejects_in(own, limits, now)?;
        }
        let all = Vec::new()..keys_from(u64::MAX);
        self.freed_reject_bytes += self.trim_rejects_in(all, limits, now)?;
        Ok(())
    }

    /// Returns the bytes freed.
    fn trim_rejects_in(
        &mut self,
        keys: Range<Vec<u8>>,
        limits: &RejectLimits,
        now: i64,
    ) -> Result<u64> {
        let held = self.catalog.reject_bytes;
        let freed = self.tables.edit(Table::Rejects, |rows| {
            let mut freed = 0;
            let mut passed = keys.start;
            loop {
                let mut rest = rows.range((Bound::Excluded(&passed[..]), Bound::Unbounded))?;
                let next = rest.next().transpose()?.map(|row| row.0.value().to_vec());
                let Some(key) = next.filter(|key| *key < keys.end) else {
                    break;
                };
                drop(rest);
                let time = time_in(&key);
                let is_over = held.saturating_sub(freed) > limits.most_held();
                if is_over || time < now - limits.seconds {
                    let set = rows.remove(&key[..])?;
                    freed += set.map_or(0, |value| disk_bytes(value.value().len()));
                } else if !is_ahead(time, now) {
                    break;
                }
                passed = key;
            }
            Ok(freed)
        })?;
        self.release_reject_bytes(freed);
        Ok(freed)
    }

    pub fn drop_rejects_of(&mut self, view: ViewId) -> Result<()> {
        self.drop_reject_rows(view, |_| true)
    }

    /// Drops what a view has rejected of one generation, up to this line.
    pub fn drop_early_rejects(&mut self, view: ViewId, generation: u64, line: u64) -> Result<()> {
        let is_early = |set: RejectSet| {
            set.generation == generation && set.rejects.iter().all(|reject| reject.line <= line)
        };
        self.drop_reject_rows(view, |value| {
            RejectSet::decode(&value[..value.len().saturating_sub(CHECKSUM_LEN)])
                .is_ok_and(is_early)
        })
    }

    fn drop_reject_rows(&mut self, view: ViewId, is_doomed: impl Fn(&[u8]) -> bool) -> Result<()> {
        let mut freed = 0;
        self.tables.edit(Table::Rejects, |rows| {
            rows.retain(|key, value| {
                let doomed = key.ends_with(&view.0.to_be_bytes()) && is_doomed(value);
                freed += if doomed { disk_bytes(value.len()) } else { 0 };
                !doomed
            })
        })?;
        self.release_reject_bytes(freed);
        Ok(())
    }

    fn release_reject_bytes(&mut self, bytes: u64) {
        self.catalog.reject_bytes = self.catalog.reject_bytes.saturating_sub(bytes);
    }
}
