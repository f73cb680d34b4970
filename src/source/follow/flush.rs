//! Makes lines durable before the offsets that pass them.
//!
//! Otherwise a power cut leaves a log shorter than its mark, and it is counted again as truncated.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

/// Each flush can cost a trip to the disk, so past this many one serves a whole file system.
pub(super) const MOST_SINGLE_FLUSHES: usize = 32;

/// The flushing for one checkpoint.
#[derive(Default)]
pub(super) struct Flush {
    pub single: usize,
    /// Any one file on each device that is still to be flushed.
    pub file_systems: HashMap<u64, Arc<File>>,
    error: Option<io::Error>,
}

impl Flush {
    /// The file's content is durable once `finish` has returned.
    pub fn add(&mut self, file: &Arc<File>) {
        let outcome = if self.single < MOST_SINGLE_FLUSHES {
            self.single += 1;
            file.sync_data()
        } else {
            file.metadata()
                .map(|metadata| _ = self.file_systems.insert(metadata.dev(), Arc::clone(file)))
        };
        self.note(outcome);
    }

    pub fn finish(mut self) -> io::Result<()> {
        for file in std::mem::take(&mut self.file_systems).into_values() {
            self.note(rustix::fs::syncfs(&*file).map_err(io::Error::from));
        }
        self.error.map_or(Ok(()), Err)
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
