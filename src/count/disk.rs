//! Keeps a lasting store within its disk limits.

use std::path::Path;

use bytesize::ByteSize;

use crate::store::{self, Health, Result, Store};

/// The default floor of free space: a twentieth of the file system, and no more than this.
const LARGEST_DEFAULT_FLOOR: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DiskLimits {
    pub max_disk: Option<u64>,
    pub min_free: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Pause {
    #[error("the store's disk has no more than {} free, its floor (minFree); free some space", ByteSize(*.0).display().si())]
    DiskLow(u64),
    #[error("the store has reached maxDisk ({}) and has no span left to drop; raise maxDisk or drop a view", ByteSize(*.0).display().si())]
    StoreFull(u64),
}

impl Pause {
    pub fn health(self) -> Health {
        match self {
            Pause::DiskLow(_) => Health::DiskLow,
            Pause::StoreFull(_) => Health::StoreFull,
        }
    }
}

impl DiskLimits {
    /// How much the runs may hold. The rest of `max_disk` is for the next commit, for merges, and
    /// for freed pages that wait to be reused.
    pub fn most_held(&self) -> Option<u64> {
        self.max_disk.map(|bytes| bytes / 2)
    }

    /// A commit takes at least one chunk of lines, in each of `strands`, and that must fit too.
    pub fn largest_chunk(&self, strands: usize) -> usize {
        let room = self.max_disk.map_or(u64::MAX, |bytes| bytes / 16);
        usize::try_from(room / strands.max(1) as u64).unwrap_or(usize::MAX)
    }

    /// The bytes that the next transaction may add to the store in `dir`.
    pub fn room(&self, store: &Store, dir: &Path) -> Result<std::result::Result<u64, Pause>> {
        let (free, total) = store::free_space(dir)?;
        let floor = self
            .min_free
            .unwrap_or((total / 20).min(LARGEST_DEFAULT_FLOOR));
        if free <= floor {
            return Ok(Err(Pause::DiskLow(floor)));
        }
        let room = (free - floor) / 2;
        Ok(match self.max_disk.zip(self.most_held()) {
            Some((max, most_held)) if store.catalog().held_bytes() > most_held => {
                Err(Pause::StoreFull(max))
            }
            Some((max, _)) => Ok(room.min(max / 8)),
            None => Ok(room),
        })
    }
}
