//! Rounds of looking at the disk: search for what the patterns match, then scan those families.
//!
//! A round is done a step at a time, so that ten thousand files do not hold up the caller.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::Follower;
use super::handle::is_absent;
use super::listing::{Listing, Listings};
use super::names::without_compression;
use super::notice::{Severity, Subject};
use super::owners::Owners;
use super::path::SharedPath;
use super::pattern::{Interest, Part};
use super::record::Presence;
use crate::source::error::Cause;

/// These pace the full poll so that it takes a small fraction of one core.
const POLL_PER_FILE: Duration = Duration::from_millis(10);
const POLL_PER_NAME: Duration = Duration::from_micros(500);
/// The rest between rounds, so that constant renames in a large directory cannot take a core.
const REST_PER_NAME: Duration = Duration::from_micros(10);

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Scope {
    /// Only the families that have changed.
    #[default]
    Changed,
    /// Also look for new families.
    Search,
    /// Look for new families and scan them all.
    Everything,
}

#[derive(Default)]
pub(super) struct Round {
    pub number: u64,
    scope: Scope,
    search: Vec<Place>,
    /// Files wait for the end of the search, when every directory that may own them is known.
    found: Vec<Place>,
    pub owners: Option<Owners>,
    is_searching: bool,
    matched: HashSet<SharedPath>,
    families: Vec<SharedPath>,
    pub listings: Listings,
    pub files_seen: u32,
}

/// Somewhere that a pattern has led: a directory still to be matched, or a file after the last part.
struct Place {
    pattern: SharedPath,
    path: PathBuf,
    part: usize,
}

impl Follower {
    pub(super) fn request(&mut self, scope: Scope) {
        if scope > self.requested {
            self.requested = scope;
        }
    }

    pub(super) fn wants_round(&self) -> bool {
        self.requested > Scope::Changed || !self.changed_families.is_empty()
    }

    /// Does a little of the current round. Returns false if there is nothing to do.
    pub(super) fn survey(&mut self) -> bool {
        let Some(mut round) = self.round.take().or_else(|| self.start_round()) else {
            return false;
        };
        if let Some(place) = round.search.pop() {
            self.visit(&mut round, place);
        } else if let Some(place) = round.found.pop() {
            self.attach(&mut round, &place.pattern, &place.path);
        } else if mem::take(&mut round.is_searching) {
            self.finish_search(&mut round);
        } else if let Some(key) = round.families.pop() {
            self.scan(&mut round, &key);
        } else {
            self.finish_round(&round);
            return true;
        }
        self.round = Some(round);
        true
    }

    fn start_round(&mut self) -> Option<Round> {
        if !self.wants_round() || Instant::now() < self.next_round {
            return None;
        }
        self.rounds += 1;
        let mut round = Round {
            number: self.rounds,
            scope: mem::take(&mut self.requested),
            families: mem::take(&mut self.changed_families).into_iter().collect(),
            ..Round::default()
        };
        if round.scope >= Scope::Search {
            round.is_searching = true;
            round
                .search
                .extend(self.patterns.iter().map(|(text, pattern)| Place {
                    pattern: text.clone(),
                    path: pattern.base.clone(),
                    part: 0,
                }));
        }
        Some(round)
    }

    fn finish_round(&mut self, round: &Round) {
        let listings = round.listings.read.values();
        let names = listings
            .map(|listing| listing.entries.len() as u32 + 1)
            .sum::<u32>();
        if !self.options.once && !self.is_starting {
            self.next_round = Instant::now() + REST_PER_NAME * names;
        }
        if round.scope == Scope::Everything {
            let interval = POLL_PER_FILE * round.files_seen + POLL_PER_NAME * names;
            self.next_poll = Instant::now() + interval.max(self.timing.poll);
            self.ledger.resolve_where(|subject| match subject {
                Subject::File(path) | Subject::Directory(path) => path
                    .symlink_metadata()
                    .is_err_and(|error| is_absent(&error)),
                _ => false,
            });
            self.expire_lost();
        }
        self.finish_starting();
    }

    /// Lists a directory, and watches it from just before.
    pub(super) fn listing(&mut self, round: &mut Round, directory: &Path) -> Arc<Listing> {
        if let Some(listing) = round.listings.read.get(directory) {
            return Arc::clone(listing);
        }
        let path = SharedPath::new(directory);
        if self.watcher.watch(directory) == Err(Errno::NOSPC)
            && !mem::replace(&mut self.warned_of_watches, true)
        {
            let text = "out of inotify watches, so new lines are seen later; raise fs.inotify.max_user_watches";
            self.ledger.notify(Severity::Warning, &path, text);
        }
        let listing = Arc::new(Listing::read(directory, &self.names));
        match &listing.error {
            Some(error) => {
                let text = format!("cannot look for logs and rotated files here: {error}");
                self.ledger
                    .report(Severity::Warning, Subject::Directory(path), text, false);
            }
            None => self.ledger.resolve(Subject::Directory(path)),
        }
        round
            .listings
            .read
            .insert(directory.to_owned(), Arc::clone(&listing));
        listing
    }

    fn visit(&mut self, round: &mut Round, place: Place) {
        if place.part == self.patterns[&place.pattern].parts.len() {
            return round.found.push(place);
        }
        let directory = round.listings.real_directory(&place.path);
        let listing = self.listing(round, &directory);
        let parts = &self.patterns[&place.pattern].parts;
        let is_last = place.part + 1 == parts.len();
        let mut descend = |name: &OsStr, part: usize| {
            round.search.push(Place {
                pattern: place.pattern.clone(),
                path: directory.join(name),
                part,
            });
        };
        match &parts[place.part] {
            Part::Literal(name) => descend(name, place.part + 1),
            // Symlinks are not followed here, since they can form a loop.
            part @ Part::AnyDepth => {
                descend(OsStr::new(""), place.part + 1);
                let below = listing
                    .entries
                    .iter()
                    .filter(|(name, kind)| kind.is_dir() && part.matches(name));
                below.for_each(|(name, _)| descend(name, place.part));
            }
            part @ Part::Glob(_) => {
                for (name, kind) in &listing.entries {
                    let fits = kind.is_symlink()
                        || if is_last {
                            kind.is_file()
                        } else {
                            kind.is_dir()
                        };
                    if fits && part.matches(name) {
                        descend(name, place.part + 1);
                    }
                }
                // A family can be all archives by now.
                for (live_name, rotated) in listing.rotated.iter().filter(|_| is_last) {
                    if part.matches(live_name) {
                        descend(live_name, parts.len());
                        continue;
                    }
                    let stems = rotated.iter().map(|(_, name)| without_compression(name));
                    stems
                        .filter(|stem| part.matches(stem))
                        .take(1)
                        .for_each(|stem| descend(stem, parts.len()));
                }
            }
        }
    }

    /// Notes that `pattern` leads to the family of `path`.
    fn attach(&mut self, round: &mut Round, pattern: &SharedPath, path: &Path) {
        let link_target = round.listings.link_target(path);
        let real = SharedPath::new(link_target.as_deref().unwrap_or(path));
        if self.patterns[pattern].is_literal() {
            self.check_named_file(pattern, &real);
        } else if real.exists() {
            round.matched.insert(pattern.clone());
        }

        let lineage = self.names.lineage(real.name());
        let key = SharedPath::new(real.with_file_name(lineage.live_name()));
        let owner = self.owner(round, &key);
        let elsewhere = owner.is_some();
        let key = owner.unwrap_or(key);
        let follows = !elsewhere
            && (lineage.age.is_none()
                || link_target.is_some()
                    && !key.exists()
                    && self
                        .listing(round, real.directory())
                        .newest_dated(key.name())
                        == Some(real.name()));
        let interest = Interest {
            pattern: pattern.clone(),
            follows,
            target: link_target.map(|_| SharedPath::new(real.name())),
            elsewhere,
        };
        if !self.ledger.families.contains_key(&key)
            && !real.is_file()
            && self
                .listing(round, key.directory())
                .rotated(key.name())
                .is_empty()
        {
            return;
        }
        let family = self.ledger.family_mut(&key);
        family.run.found_in = round.number;
        if !family.interests.contains(&interest) {
            let interests = &mut self.ledger.edit_family(&key).interests;
            interests.retain(|old| !(follows && old.follows && old.pattern == *pattern));
            interests.reserve_exact(1);
            interests.push(interest);
            round.families.push(key);
        }
    }

    fn check_named_file(&mut self, pattern: &SharedPath, path: &Path) {
        let cause = match path.metadata() {
            Ok(metadata) if metadata.is_file() => return self.set_missing(pattern, None),
            Ok(metadata) if metadata.is_dir() => Cause::Directory,
            Ok(_) => Cause::NotRegular,
            Err(error) => error.into(),
        };
        self.set_missing(pattern, Some((Severity::Error, cause.to_string())));
    }

    fn set_missing(&mut self, text: &SharedPath, problem: Option<(Severity, String)>) {
        let subject = Subject::Pattern(text.clone());
        let Some(pattern) = self.patterns.get_mut(text) else {
            return;
        };
        let Some((severity, description)) = problem else {
            pattern.missing_since = None;
            return self.ledger.resolve(subject);
        };
        // A live name is absent for a moment in every rotation.
        let since = pattern.missing_since.get_or_insert_with(Instant::now);
        if self.is_starting || since.elapsed() >= self.timing.idle {
            self.ledger.report(severity, subject, description, false);
        }
    }

    fn finish_search(&mut self, round: &mut Round) {
        let globs = self
            .patterns
            .iter()
            .filter(|(_, pattern)| !pattern.is_literal());
        let severity = if self.options.once {
            Severity::Error
        } else {
            Severity::Warning
        };
        for text in globs.map(|(text, _)| text.clone()).collect::<Vec<_>>() {
            let is_missing = !round.matched.contains(&text);
            self.set_missing(
                &text,
                is_missing.then(|| (severity, "matches no file".into())),
            );
        }
        for (key, family) in &mut self.ledger.families {
            let is_wanted = family
                .interests
                .iter()
                .any(|interest| self.patterns.contains_key(&interest.pattern));
            let retired = family.run.found_in != round.number;
            let has_changed = mem::replace(&mut family.run.retired, retired) != retired;
            let is_lost =
                |id| matches!(self.ledger.generations[id].presence, Presence::Lost { .. });
            let members = &family.run.generations;
            let is_over = retired && !members.is_empty() && members.iter().all(is_lost);
            if is_wanted && !is_over && (has_changed || round.scope == Scope::Everything) {
                round.families.push(key.clone());
            }
        }
        round
            .families
            .sort_unstable_by(|left, right| right.as_os_str().cmp(left.as_os_str()));
        round.families.dedup();
    }
}
