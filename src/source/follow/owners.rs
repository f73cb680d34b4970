//! Leads from a directory of rotated files back to the family that they were rotated out of.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::Follower;
use super::listing::Listings;
use super::path::SharedPath;
use super::survey::Round;

/// For each directory of rotated files, the directories that may rotate into it.
pub(super) type Owners = HashMap<PathBuf, Vec<PathBuf>>;

impl Follower {
    /// The family in another directory whose archives would otherwise make up the family `key`.
    pub(super) fn owner(&self, round: &mut Round, key: &SharedPath) -> Option<SharedPath> {
        if self.names.directories.is_empty() || key.exists() {
            return None;
        }
        let owners = round
            .owners
            .get_or_insert_with(|| self.find_owners(&mut round.listings));
        let candidates = owners.get(key.directory())?.iter();
        candidates
            .map(|directory| SharedPath::new(directory.join(key.name())))
            .find(|owner| {
                let listing = round.listings.read.get(owner.directory());
                self.ledger.families.contains_key(owner)
                    || owner.is_file()
                    || listing.is_some_and(|listing| !listing.rotated(key.name()).is_empty())
            })
    }

    fn find_owners(&self, listings: &mut Listings) -> Owners {
        let searched = listings.read.keys().map(PathBuf::as_path);
        let known = self.ledger.families.keys().map(SharedPath::directory);
        let directories: BTreeSet<_> = searched.chain(known).flat_map(Path::ancestors).collect();
        let directories: Vec<_> = directories.into_iter().map(Path::to_owned).collect();
        let mut owners = Owners::new();
        // Deepest first, since every directory leads to one that is given as an absolute path.
        for directory in directories.iter().rev() {
            for rotated in &self.names.directories {
                let rotated = listings.real_directory(&directory.join(rotated));
                if rotated != *directory {
                    owners.entry(rotated).or_default().push(directory.clone());
                }
            }
        }
        owners
    }
}
