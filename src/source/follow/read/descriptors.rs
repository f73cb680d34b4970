//! Keeps files open, so that they can be finished after they are deleted, and makes their lines
//! durable before the offsets that pass them. Otherwise a power cut leaves a log shorter than its
//! mark, and it is counted again as truncated.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::{io, mem};

use rustix::process::{Resource, getrlimit};

use crate::source::error::Cause;
use crate::source::follow::handle::Handle;
use crate::source::follow::interface::GenerationId;
use crate::source::follow::ledger::Generation;

const MOST_OPEN: u64 = 512;
/// Each can cost a trip to the disk, so past these one flush serves a whole file system.
const MOST_SINGLE_FLUSHES: usize = 32;

#[derive(Default)]
pub struct Descriptors {
    open: HashMap<GenerationId, OpenFile>,
    pub capacity: usize,
    uses: u64,
    pub pending: Flush,
}

/// Descriptors that pass from one follower to the next.
#[derive(Default)]
pub struct OpenLogs(pub(super) Vec<Arc<File>>);

struct OpenFile {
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
        Self {
            capacity: (limit / 2).clamp(1, MOST_OPEN) as usize,
            ..Self::default()
        }
    }

    pub fn if_open(&self, id: GenerationId) -> Option<&Arc<File>> {
        self.open.get(&id).map(|open| &open.file)
    }

    /// The file of a record, opened if need be.
    pub fn of(&mut self, id: GenerationId, record: &Generation) -> Result<Arc<File>, Cause> {
        self.get(id, record.handle.ok_or(Cause::Replaced)?, &record.path)
    }

    pub fn get(
        &mut self,
        id: GenerationId,
        handle: Handle,
        path: &Path,
    ) -> Result<Arc<File>, Cause> {
        self.uses += 1;
        if let Some(open) = self.open.get_mut(&id) {
            open.last_use = self.uses;
            return Ok(Arc::clone(&open.file));
        }
        let file = handle.open(path)?;
        self.insert(id, Arc::clone(&file));
        Ok(file)
    }

    pub fn insert(&mut self, id: GenerationId, file: Arc<File>) {
        if self.open.len() >= self.capacity
            && let Some((&idlest, _)) =
                (self.open.iter()).min_by_key(|(_, open)| (open.irreplaceable, open.last_use))
        {
            self.close(idlest);
        }
        let open = OpenFile {
            file,
            irreplaceable: false,
            advanced: false,
            last_use: self.uses,
        };
        self.open.insert(id, open);
    }

    pub fn open_logs(&self) -> OpenLogs {
        let files = self.open.values().map(|open| Arc::clone(&open.file));
        OpenLogs(files.collect())
    }

    /// Keeps a file open in preference to others.
    pub fn hold(&mut self, id: GenerationId) {
        (self.open.entry(id)).and_modify(|open| open.irreplaceable = true);
    }

    pub fn close(&mut self, id: GenerationId) {
        if let Some(open) = self.open.remove(&id).filter(|open| open.advanced) {
            self.pending.add(&open.file);
        }
    }

    pub fn pass_on(&mut self, from: GenerationId, to: GenerationId) {
        if let Some(open) = self.open.remove(&from) {
            self.open.insert(to, open);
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
        for file in mem::take(&mut self.pending.file_systems).into_values() {
            (self.pending).note(rustix::fs::syncfs(&*file).map_err(io::Error::from));
        }
        mem::take(&mut self.pending).error.map_or(Ok(()), Err)
    }
}

/// The flushing for one checkpoint.
#[derive(Default)]
pub struct Flush {
    pub single: usize,
    /// Any one file on each device that is still to be flushed.
    pub file_systems: HashMap<u64, Arc<File>>,
    error: Option<io::Error>,
}

impl Flush {
    fn add(&mut self, file: &Arc<File>) {
        let outcome = if self.single < MOST_SINGLE_FLUSHES {
            self.single += 1;
            file.sync_data()
        } else {
            (file.metadata())
                .map(|metadata| _ = self.file_systems.insert(metadata.dev(), Arc::clone(file)))
        };
        self.note(outcome);
    }

    fn note(&mut self, outcome: io::Result<()>) {
        // These two mean that the file system has nothing to flush.
        if let Err(error) = outcome
            && !matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EROFS))
        {
            self.error = Some(error);
        }
    }
}
