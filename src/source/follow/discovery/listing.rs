//! Lists directories, once a sweep however many families share them, and finds a family's files in
//! the listings: its live name, its rotated names and its relatives.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, FileType};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, mem};

use rustix::io::Errno;

use super::watch::Watcher;
use crate::source::follow::evidence::{FileRole, Scan, ScannedFile};
use crate::source::follow::handle::{Nanos, Stamp, Stat, is_absent};
use crate::source::follow::ledger::{Ledger, ProblemSubject};
use crate::source::follow::names::{
    Age, RotatedNames, extends, logs_extended_by, without_compression,
};
use crate::source::follow::path::SharedPath;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

#[derive(Default)]
pub struct DirectoryListing {
    /// In order of name.
    pub entries: Vec<(OsString, FileType)>,
    /// Each live name's rotated names.
    pub rotated: HashMap<OsString, Vec<(Age, OsString)>>,
    /// When a name was last added or removed.
    modified: Nanos,
    is_unreadable: bool,
}

impl DirectoryListing {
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
        (self.entries).sort_unstable_by(|left, right| left.0.cmp(&right.0));
        Ok(())
    }

    pub fn rotated(&self, live_name: &OsStr) -> &[(Age, OsString)] {
        self.rotated.get(live_name).map_or(&[], Vec::as_slice)
    }

    /// The files whose names extend this one, rotated or not.
    fn extending<'a>(&'a self, live_name: &'a OsStr) -> impl Iterator<Item = &'a OsString> {
        let stem = Path::new(live_name).file_stem().unwrap_or(live_name);
        let first = (self.entries).partition_point(|(name, _)| name.as_os_str() < stem);
        (self.entries[first..].iter())
            .take_while(move |(name, _)| {
                name.as_encoded_bytes().starts_with(stem.as_encoded_bytes())
            })
            .filter(move |(name, kind)| kind.is_file() && extends(name, live_name))
            .map(|(name, _)| name)
    }

    /// The file being written by a program such as rotatelogs, which uses no undated name.
    pub fn newest_dated(&self, live_name: &OsStr) -> Option<&OsStr> {
        let dated =
            (self.rotated(live_name).iter()).filter(|(age, _)| matches!(age, Age::Dated(_)));
        // Among equal dates the shortest name is the original of the others.
        let (_, name) = dated.max_by_key(|(age, name)| (age, Reverse(name.len())))?;
        (without_compression(name) == name).then_some(name)
    }
}

#[derive(Default)]
pub struct Directories {
    pub names: RotatedNames,
    pub watcher: Watcher,
    has_warned_of_watches: bool,
    pub listings: HashMap<PathBuf, Arc<DirectoryListing>>,
    real: HashMap<PathBuf, PathBuf>,
}

impl Directories {
    pub fn new(names: RotatedNames) -> Self {
        Self {
            names,
            ..Self::default()
        }
    }

    /// Ends a sweep, and returns how many names it has listed.
    pub fn forget(&mut self) -> u32 {
        self.real = HashMap::new();
        let listings = mem::take(&mut self.listings).into_values();
        listings
            .map(|listing| listing.entries.len() as u32 + 1)
            .sum()
    }

    /// Lists a directory, and watches it from just before.
    pub fn list(&mut self, directory: &Path, ledger: &mut Ledger) -> Arc<DirectoryListing> {
        if let Some(listing) = self.listings.get(directory) {
            return Arc::clone(listing);
        }
        let subject = ProblemSubject::Directory(SharedPath::new(directory));
        if self.watcher.watch(directory) == Err(Errno::NOSPC)
            && !mem::replace(&mut self.has_warned_of_watches, true)
        {
            let text = "out of inotify watches, so new lines are seen later; raise fs.inotify.max_user_watches";
            ledger.warn(subject.path(), text);
        }
        let mut listing = DirectoryListing::default();
        match listing.fill(directory, &self.names) {
            Err(error) if !is_absent(&error) => {
                let text = format!("cannot look for logs and rotated files here: {error}");
                ledger.report(log::Level::Warn, subject, text, false);
                listing.is_unreadable = true;
            }
            _ => ledger.problems.remove(&subject),
        }
        let listing = Arc::new(listing);
        (self.listings).insert(directory.to_owned(), Arc::clone(&listing));
        listing
    }

    /// A directory's path without symlinks, as far as it exists.
    pub fn real(&mut self, directory: &Path) -> PathBuf {
        if let Some(real) = self.real.get(directory) {
            return real.clone();
        }
        let real = directory.canonicalize().unwrap_or_else(|_| {
            let parts = directory.parent().zip(directory.file_name());
            parts.map_or(directory.to_owned(), |(parent, name)| {
                self.real(parent).join(name)
            })
        });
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
            target = Some(self.real(next.parent()?).join(next.file_name()?));
        }
        target
    }

    /// The other directories into which the logs in `directory` may be rotated.
    pub fn of_rotated_files(&mut self, directory: &Path) -> Vec<PathBuf> {
        let others = self.names.directories.clone().into_iter();
        let others = others.map(|other| self.real(&directory.join(other)));
        others.filter(|other| other != directory).collect()
    }

    /// Looks at each of a family's files, the live one first.
    pub fn scan(&mut self, key: &SharedPath, is_fresh: bool, ledger: &mut Ledger) -> Scan {
        let modified = || Some(Stamp::of(&fs::metadata(key.directory()).ok()?).modified);
        if is_fresh && self.listings.get(key.directory()).map(|old| old.modified) != modified() {
            self.listings.remove(key.directory());
        }
        let mut scan = Scan {
            family: key.clone(),
            files: Vec::new(),
            renamed: 0,
            is_listed: true,
            is_whole: true,
            is_fresh,
        };
        let mut paths = vec![key.to_path_buf()];
        let mut extending = Vec::new();
        let others = self.of_rotated_files(key.directory());
        for directory in [key.directory().to_owned()].into_iter().chain(others) {
            let listing = self.list(&directory, ledger);
            paths
                .extend((listing.rotated(key.name()).iter()).map(|(_, name)| directory.join(name)));
            extending.extend(
                listing
                    .extending(key.name())
                    .map(|name| directory.join(name)),
            );
            scan.renamed = scan.renamed.max(listing.modified);
            scan.is_listed &= !listing.is_unreadable;
        }
        paths.append(&mut extending);
        if !scan.is_listed {
            let interests = ledger.families[key].interests.iter();
            let named =
                interests.map(|interest| interest.target.as_ref().unwrap_or(&interest.pattern));
            paths.extend(named.map(|path| key.with_file_name(path.name())));
            paths.extend(
                ledger
                    .members(key)
                    .map(|(_, member)| member.path.to_path_buf()),
            );
        }

        let mut seen = HashSet::new();
        let mut inodes = HashSet::new();
        for path in paths.iter().filter(|&path| seen.insert(path)) {
            let path = if *path == **key {
                key.clone()
            } else {
                SharedPath::new(path)
            };
            match self.scan_file(key, path.clone()) {
                // A rotation between two of these looks shows one file under two names.
                Ok(file) => (scan.files).extend(
                    file.filter(|file| inodes.insert((file.stat.device, file.stat.handle.inode))),
                ),
                Err(error) => {
                    ledger.report_file(&path, error, path == *key);
                    scan.is_whole = false;
                }
            }
        }
        if !ledger.families[key].undated
            && !scan.files.iter().any(ScannedFile::is_live)
            && let Some(newest) = self.list(key.directory(), ledger).newest_dated(key.name())
            && let Some(file) = (scan.files.iter_mut()).find(|file| file.path.name() == newest)
        {
            file.role = FileRole::Live;
        }
        scan
    }

    fn scan_file(&self, key: &SharedPath, path: SharedPath) -> io::Result<Option<ScannedFile>> {
        let mut lineage = self.names.lineage(path.name());
        let role = if path == *key {
            FileRole::Live
        } else if lineage.live_name() == key.name() {
            FileRole::Rotated
        } else {
            let is_archive = |log: &OsString| {
                log != key.name() && self.names.lineage(log).live_name() == key.name()
            };
            lineage.age = Some(Age::Unknown);
            let extends_archive = logs_extended_by(path.name()).iter().any(is_archive);
            FileRole::Relative { extends_archive }
        };
        let stat = match Stat::at(&path) {
            // It is most likely another log, whose trouble is not this family's.
            Err(_) if matches!(role, FileRole::Relative { .. }) => None,
            stat => stat?,
        };
        Ok(stat.map(|stat| ScannedFile {
            path,
            lineage: Arc::new(lineage),
            stat,
            role,
            generation: None,
        }))
    }
}
