//! Directory listings, read once a round however many families share them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::handle::{Nanos, Stamp, is_absent};
use super::names::{Age, RotatedNames, without_compression};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

#[derive(Default)]
pub(super) struct Listing {
    pub entries: Vec<(OsString, FileType)>,
    /// Each live name's rotated names.
    pub rotated: HashMap<OsString, Vec<(Age, OsString)>>,
    /// When a name was last added or removed.
    pub modified: Nanos,
    pub error: Option<io::Error>,
}

impl Listing {
    pub fn read(directory: &Path, names: &RotatedNames) -> Self {
        let mut listing = Self::default();
        listing.error = listing
            .fill(directory, names)
            .err()
            .filter(|error| !is_absent(error));
        listing
    }

    fn fill(&mut self, directory: &Path, names: &RotatedNames) -> io::Result<()> {
        self.modified = Stamp::of(&fs::metadata(directory)?).modified;
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let Ok(kind) = entry.file_type() else {
                continue;
            };
            let name = entry.file_name();
            let lineage = names.lineage(&name);
            if let Some(age) = lineage.age.clone().filter(|_| kind.is_file()) {
                let family = self.rotated.entry(lineage.live_name().to_owned());
                family.or_default().push((age, name.clone()));
            }
            self.entries.push((name, kind));
        }
        Ok(())
    }

    pub fn rotated(&self, live_name: &OsStr) -> &[(Age, OsString)] {
        self.rotated.get(live_name).map_or(&[], Vec::as_slice)
    }

    /// The file being written by a program such as rotatelogs, which uses no undated name.
    pub fn newest_dated(&self, live_name: &OsStr) -> Option<&OsStr> {
        let dated = self
            .rotated(live_name)
            .iter()
            .filter(|(age, _)| matches!(age, Age::Dated(_)));
        // Among equal dates the shortest name is the original of the others.
        let (_, name) = dated.max_by_key(|(age, name)| (age, std::cmp::Reverse(name.len())))?;
        (without_compression(name) == name).then_some(name)
    }
}

#[derive(Default)]
pub(super) struct Listings {
    pub read: HashMap<PathBuf, Arc<Listing>>,
    real: HashMap<PathBuf, PathBuf>,
}

impl Listings {
    pub fn forget_if_changed(&mut self, directory: &Path) {
        let modified = fs::metadata(directory)
            .ok()
            .map(|metadata| Stamp::of(&metadata).modified);
        if self.read.get(directory).map(|listing| listing.modified) != modified {
            self.read.remove(directory);
        }
    }

    /// A directory's path without symlinks, as far as it exists.
    pub fn real_directory(&mut self, directory: &Path) -> PathBuf {
        if let Some(real) = self.real.get(directory) {
            return real.clone();
        }
        let real = match (
            directory.canonicalize(),
            directory.parent(),
            directory.file_name(),
        ) {
            (Ok(real), ..) => real,
            (_, Some(parent), Some(name)) => self.real_directory(parent).join(name),
            _ => directory.to_owned(),
        };
        self.real.insert(directory.to_owned(), real.clone());
        real
    }

    /// Where a symlink leads, even if nothing is there just now. `None` for anything else.
    pub fn link_target(&mut self, path: &Path) -> Option<PathBuf> {
        let mut target = None::<PathBuf>;
        for _ in 0..MOST_LINKS {
            let link = target.as_deref().unwrap_or(path);
            let Ok(next) = fs::read_link(link) else { break };
            let next = link.parent()?.join(next);
            target = Some(self.real_directory(next.parent()?).join(next.file_name()?));
        }
        target
    }
}
