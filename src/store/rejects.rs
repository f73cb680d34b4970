//! Rejected lines, kept so that they can be inspected and counted after all.

use std::ops::ControlFlow;

use redb::ReadableTable;
use serde::{Deserialize, Serialize};

use super::tables::{CHECKSUM_LEN, Table, from_json, to_json};
use super::{Result, Snapshot, StoreError, Transaction, ViewId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RejectLimits {
    pub bytes: u64,
    pub seconds: i64,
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

/// Lines that one view rejected from one stretch of a source: one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RejectSet {
    pub view: ViewId,
    pub generation: u64,
    pub source: String,
    /// When they were read, in Unix seconds.
    pub time: i64,
    pub rejects: Vec<Reject>,
}

impl RejectSet {
    /// A line of JSON, then each rejected line.
    fn encode(&self) -> Vec<u8> {
        let mut payload = to_json(self);
        for reject in &self.rejects {
            payload.push(b'\n');
            payload.extend_from_slice(&reject.text);
        }
        payload
    }

    fn decode(payload: &[u8]) -> Result<RejectSet> {
        let mut lines = payload.split(|&byte| byte == b'\n');
        let mut set: RejectSet = from_json(lines.next().unwrap_or_default())?;
        for (reject, text) in set.rejects.iter_mut().zip(lines) {
            reject.text = text.to_vec();
        }
        Ok(set)
    }
}

/// Keys sort by age, and tell the time and the view without the row being read.
fn key(id: u64, set: &RejectSet) -> Vec<u8> {
    [
        &id.to_be_bytes()[..],
        &set.time.to_be_bytes(),
        &set.view.to_be_bytes(),
    ]
    .concat()
}

fn time_in(key: &[u8]) -> i64 {
    key.get(8..)
        .and_then(|rest| rest.first_chunk())
        .map_or(i64::MIN, |time| i64::from_be_bytes(*time))
}

fn disk_bytes(value_len: usize) -> u64 {
    (value_len + 32).next_power_of_two() as u64
}

impl Snapshot {
    /// Oldest first.
    pub fn each_reject_set<E: From<StoreError>>(
        &self,
        mut visit: impl FnMut(RejectSet) -> std::result::Result<ControlFlow<()>, E>,
    ) -> std::result::Result<(), E> {
        self.rows(Table::Rejects, |_, payload| {
            visit(RejectSet::decode(payload)?)
        })
    }

    pub fn oldest_reject(&self) -> Result<Option<i64>> {
        let mut oldest = None;
        self.rows(Table::Rejects, |key, _| {
            oldest = Some(time_in(key));
            Ok::<_, StoreError>(ControlFlow::Break(()))
        })?;
        Ok(oldest)
    }
}

impl Transaction<'_> {
    pub fn add_rejects(&mut self, set: &RejectSet) -> Result<()> {
        self.catalog.next_reject += 1;
        let payload = set.encode();
        self.catalog.reject_bytes += disk_bytes(payload.len() + CHECKSUM_LEN);
        self.put(Table::Rejects, &key(self.catalog.next_reject, set), payload)
    }

    /// Drops the oldest sets until the rest are within `limits`.
    pub fn trim_rejects(&mut self, limits: &RejectLimits, now: i64) -> Result<()> {
        let held = self.catalog.reject_bytes;
        let freed = self.edit(Table::Rejects, |rows| {
            let mut freed = 0;
            loop {
                let oldest = rows.first()?.map(|(key, _)| time_in(key.value()));
                let is_over = held.saturating_sub(freed) > limits.bytes;
                if !oldest.is_some_and(|time| is_over || time < now - limits.seconds) {
                    break;
                }
                freed += rows
                    .pop_first()?
                    .map_or(0, |(_, value)| disk_bytes(value.value().len()));
            }
            Ok(freed)
        })?;
        self.release_reject_bytes(freed);
        Ok(())
    }

    pub fn drop_rejects_of(&mut self, view: ViewId) -> Result<()> {
        let mut freed = 0;
        self.edit(Table::Rejects, |rows| {
            rows.retain(|key, value| {
                let doomed = key.ends_with(&view.to_be_bytes());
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
