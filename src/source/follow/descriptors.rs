//! The files that are kept open, so that they can be finished after they are deleted.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::mem;
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};

use super::GenerationId;
use super::flush::Flush;
use super::record::{Generation, Presence};
use crate::source::error::Cause;

const MOST_OPEN: u64 = 512;

pub(super) struct Descriptors {
    open: HashMap<GenerationId, Open>,
    capacity: usize,
    uses: u64,
    pub pending: Flush,
}

struct Open {
    file: Arc<File>,
    /// The file cannot be opened again.
    irreplaceable: bool,
    /// More of it has been read since it was last flushed.
    advanced: bool,
    last_use: u64,
}

impl Descriptors {
    /// Leaves half of the process's descriptors to the rest of it.
    pub fn new() -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self::with_capacity((limit / 2).clamp(1, MOST_OPEN) as usize)
    }

    pub fn with_capacity(capacity: usize) -> Self {
        Self {
            open: HashMap::new(),
            capacity,
            uses: 0,
            pending: Flush::default(),
        }
    }

    pub fn get(&mut self, id: GenerationId, generation: &Generation) -> Result<Arc<File>, Cause> {
        self.uses += 1;
        if let Some(open) = self.open.get_mut(&id) {
            open.last_use = self.uses;
            open.irreplaceable = generation.presence == Presence::Draining;
            return Ok(Arc::clone(&open.file));
        }
        let handle = generation.handle.ok_or(Cause::Replaced)?;
        let file = Arc::new(handle.open(&generation.path)?);
        if self.open.len() >= self.capacity {
            let idlest = self
                .open
                .iter()
                .min_by_key(|(_, open)| (open.irreplaceable, open.last_use));
            if let Some((&idlest, _)) = idlest {
                self.close(idlest);
            }
        }
        let open = Open {
            file: Arc::clone(&file),
            irreplaceable: false,
            advanced: false,
            last_use: self.uses,
        };
        self.open.insert(id, open);
        Ok(file)
    }

    /// Keeps a file open in preference to others. Returns false if it is closed already.
    pub fn hold(&mut self, id: GenerationId) -> bool {
        self.open
            .get_mut(&id)
            .map(|open| open.irreplaceable = true)
            .is_some()
    }

    pub fn close(&mut self, id: GenerationId) {
        if let Some(open) = self.open.remove(&id).filter(|open| open.advanced) {
            self.pending.add(&open.file);
        }
    }

    pub fn note_advance(&mut self, id: GenerationId) {
        self.open.entry(id).and_modify(|open| open.advanced = true);
    }

    /// Makes durable all that has been read, of open and of closed files.
    pub fn flush(&mut self) -> io::Result<()> {
        for open in self.open.values_mut() {
            if mem::take(&mut open.advanced) {
                self.pending.add(&open.file);
            }
        }
        mem::take(&mut self.pending).finish()
    }
}
