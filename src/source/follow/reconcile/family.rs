//! What the rules may know of a family. Nothing can be changed through it.

use std::time::Duration;

use crate::source::follow::clock::Now;
use crate::source::follow::demand::{Demand, FamilyOptions};
use crate::source::follow::evidence::ScannedFile;
use crate::source::follow::handle::Nanos;
use crate::source::follow::interface::GenerationId;
use crate::source::follow::ledger::{Generation, Ledger};

/// The longest that a copy takes to make, or an archive to turn up.
pub const RECENTLY: Duration = Duration::from_secs(600);

pub struct FamilyView<'a> {
    pub ledger: &'a Ledger,
    pub options: &'a FamilyOptions<'a>,
    pub demand: &'a Demand,
    pub files: &'a [ScannedFile],
    /// The generation that an unknown live file may continue.
    pub predecessor: Option<GenerationId>,
    pub now: Now,
}

impl<'a> FamilyView<'a> {
    pub fn members(&self) -> impl Iterator<Item = (GenerationId, &'a Generation)> + use<'a> {
        self.ledger.members(&self.options.family)
    }

    pub fn file_of(&self, id: GenerationId) -> Option<&'a ScannedFile> {
        self.files.iter().find(|file| file.generation == Some(id))
    }

    pub fn live_file(&self) -> Option<&'a ScannedFile> {
        self.files.iter().find(|file| file.is_live())
    }

    /// Whether any reader has counted the file, or is going to.
    pub fn is_counted(&self, file: &ScannedFile) -> bool {
        self.options.is_counted(file, self.ledger)
    }
}

/// The earliest that a copy of all that a record has seen can have been begun.
pub fn earliest_copy(record: &Generation) -> Nanos {
    (record.stamp.modified).saturating_sub(RECENTLY.as_nanos() as Nanos)
}
