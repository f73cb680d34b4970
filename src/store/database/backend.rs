//! Files that redb uses without locks or syncing.

use std::fs::File;
use std::os::unix::fs::FileExt;

use redb::{BackendError, StorageBackend};

#[derive(Debug)]
pub enum BareFile {
    /// A nameless file, which dies with the process.
    Scratch(File),
    /// A file to which writes are discarded.
    Unwritten(File),
}

impl StorageBackend for BareFile {
    fn len(&self) -> Result<u64, BackendError> {
        let (BareFile::Scratch(file) | BareFile::Unwritten(file)) = self;
        Ok(file.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (BareFile::Scratch(file) | BareFile::Unwritten(file)) = self;
        Ok(file.read_exact_at(out, offset)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        match self {
            BareFile::Scratch(file) => Ok(file.set_len(len)?),
            BareFile::Unwritten(_) => Ok(()),
        }
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        match self {
            BareFile::Scratch(file) => Ok(file.write_all_at(data, offset)?),
            BareFile::Unwritten(_) => Ok(()),
        }
    }
}
