//! Turns patterns into scans of each family's files, and decides when to look.
//!
//! A *sweep* searches for what the patterns match and then scans those families, a step at a time,
//! so that ten thousand files do not hold up the caller. inotify asks for sweeps of what has
//! changed, and a timer for sweeps of everything.

mod listing;
mod search;
mod watch;

use std::collections::HashMap;
use std::mem;
use std::time::{Duration, Instant};

use listing::Directories;
use search::Search;
use watch::Change;

use super::clock::Now;
use super::demand::Demand;
use super::evidence::Scan;
use super::handle::is_absent;
use super::interface::GenerationId;
use super::ledger::{Ledger, Presence, ProblemSubject};
use super::path::SharedPath;

/// These pace the full poll so that it takes a small fraction of one core.
const POLL_PER_FILE: Duration = Duration::from_millis(10);
const POLL_PER_NAME: Duration = Duration::from_micros(500);
/// The rest between sweeps, so that constant renames in a large directory cannot take a core.
const REST_PER_NAME: Duration = Duration::from_micros(10);
const EVENTS_EVERY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SweepExtent {
    /// Only the families that have changed.
    #[default]
    Changed,
    /// Also look for new families.
    Search,
    /// Look for new families and scan them all.
    Everything,
}

pub enum Discovered {
    /// There is nothing to do for now.
    Nothing,
    /// A step was made that has nothing to show yet.
    Progress,
    Family(Scan),
    End {
        of_everything: bool,
    },
}

struct Sweep {
    extent: SweepExtent,
    search: Option<Search>,
    /// Taken from the back.
    families: Vec<SharedPath>,
    /// Those that were asked for, each with whether it needs a fresh listing.
    changed: HashMap<SharedPath, bool>,
    files_seen: u32,
}

pub struct Discovery {
    directories: Directories,
    sweep: Option<Sweep>,
    requested: SweepExtent,
    /// Each with whether it needs a fresh listing.
    changed: HashMap<SharedPath, bool>,
    /// Since when each pattern that matches nothing has done so.
    missing: HashMap<SharedPath, Instant>,
    next_events: Instant,
    pub next_sweep: Instant,
    next_poll: Instant,
}

impl Discovery {
    pub fn new(demand: &Demand, ledger: &mut Ledger) -> Self {
        let mut directories = Directories::new(demand.names.clone());
        if !demand.once
            && let Err(error) = directories.watcher.start()
        {
            let text = format!("{error}; falling back on polling");
            ledger.warn("inotify", text);
        }
        let now = Instant::now();
        Self {
            directories,
            sweep: None,
            requested: SweepExtent::Everything,
            changed: HashMap::new(),
            missing: HashMap::new(),
            next_events: now,
            next_sweep: now,
            next_poll: now,
        }
    }

    pub fn request(&mut self, extent: SweepExtent) {
        self.requested = self.requested.max(extent);
    }

    pub fn rescan(&mut self, family: SharedPath, afresh: bool) {
        *self.changed.entry(family).or_default() |= afresh;
    }

    pub fn wants_sweep(&self) -> bool {
        self.requested > SweepExtent::Changed || !self.changed.is_empty()
    }

    pub fn is_sweeping(&self) -> bool {
        self.sweep.is_some()
    }

    pub fn step(&mut self, demand: &Demand, ledger: &mut Ledger, now: Now) -> Discovered {
        let Some(mut sweep) = self.sweep.take().or_else(|| self.start_sweep(demand)) else {
            return Discovered::Nothing;
        };
        let mut discovered = Discovered::Progress;
        if let Some(mut search) = sweep.search.take() {
            if search.step(demand, &mut self.directories, ledger) {
                sweep.search = Some(search);
            } else {
                self.report_missing(&search, demand, ledger, now);
                let scans_all = sweep.extent == SweepExtent::Everything;
                (sweep.families).extend(search.finish(scans_all, demand, ledger));
                // A log sorts before the names that extend it, since it decides whether they are its archives.
                (sweep.families)
                    .sort_unstable_by(|left, right| right.as_os_str().cmp(left.as_os_str()));
                sweep.families.dedup();
            }
        } else if let Some(key) = sweep.families.pop() {
            if ledger.families.contains_key(&key) {
                let is_fresh = sweep.changed.remove(&key) == Some(true);
                let scan = self.directories.scan(&key, is_fresh, ledger);
                sweep.files_seen += scan.files.len().max(1) as u32;
                discovered = Discovered::Family(scan);
            }
        } else {
            return self.finish_sweep(&sweep, demand, ledger, now);
        }
        self.sweep = Some(sweep);
        discovered
    }

    fn start_sweep(&mut self, demand: &Demand) -> Option<Sweep> {
        if !self.wants_sweep() || Instant::now() < self.next_sweep {
            return None;
        }
        let extent = mem::take(&mut self.requested);
        let changed = mem::take(&mut self.changed);
        Some(Sweep {
            extent,
            search: (extent >= SweepExtent::Search).then(|| Search::new(demand)),
            families: changed.keys().cloned().collect(),
            changed,
            files_seen: 0,
        })
    }

    fn finish_sweep(
        &mut self,
        sweep: &Sweep,
        demand: &Demand,
        ledger: &mut Ledger,
        now: Now,
    ) -> Discovered {
        let names = self.directories.forget();
        if !demand.once && !demand.is_starting {
            self.next_sweep = now.instant + REST_PER_NAME * names;
        }
        let of_everything = sweep.extent == SweepExtent::Everything;
        if of_everything {
            let interval = POLL_PER_FILE * sweep.files_seen + POLL_PER_NAME * names;
            self.next_poll = now.instant + interval.max(now.delays.poll);
            ledger.problems.remove_where(|subject, _| {
                matches!(
                    subject,
                    ProblemSubject::File(_) | ProblemSubject::Directory(_)
                ) && (subject.path().symlink_metadata()).is_err_and(|error| is_absent(&error))
            });
        }
        Discovered::End { of_everything }
    }

    fn report_missing(&mut self, search: &Search, demand: &Demand, ledger: &mut Ledger, now: Now) {
        for (text, pattern) in &demand.patterns {
            let subject = ProblemSubject::Pattern(text.clone());
            let Some(why) = search.unmatched.get(text) else {
                self.missing.remove(text);
                ledger.problems.remove(&subject);
                continue;
            };
            let level = match demand.once || pattern.is_literal() {
                true => log::Level::Error,
                false => log::Level::Warn,
            };
            // A live name is absent for a moment in every rotation.
            let since = *self.missing.entry(text.clone()).or_insert(now.instant);
            if demand.is_starting || now.instant - since >= now.delays.idle {
                let why = why.as_deref().unwrap_or("matches no file");
                ledger.report(level, subject, why, false);
            }
        }
    }

    /// Asks for the sweeps that the time and inotify call for. Returns the files that have grown.
    pub fn listen(&mut self, demand: &Demand, ledger: &Ledger) -> Vec<GenerationId> {
        let now = Instant::now();
        let mut written = Vec::new();
        if !demand.once && now >= self.next_poll && self.sweep.is_none() {
            self.request(SweepExtent::Everything);
        }
        if now >= self.next_events {
            for change in self.directories.watcher.changes() {
                written.extend(self.note(change, demand, ledger));
            }
            self.next_events = Instant::now() + EVENTS_EVERY;
        }
        written
    }

    fn note(&mut self, change: Change, demand: &Demand, ledger: &Ledger) -> Option<GenerationId> {
        let (path, is_written) = match change {
            Change::Written(path) => (path, true),
            Change::Named(path) => (path, false),
            Change::Unknown => {
                self.request(SweepExtent::Everything);
                return None;
            }
        };
        let lineage = demand.names.lineage(path.name());
        let key = SharedPath::new(path.with_file_name(lineage.live_name()));
        let is_wanted = demand.wants(&key, ledger);
        // The name may be new to a pattern, lead somewhere else now, or be matched again.
        if !is_written && (!is_wanted || ledger.families[&key].retired || path.is_symlink()) {
            self.request(SweepExtent::Search);
        }
        let plain = is_wanted
            .then(|| ledger.members(&key))?
            .find(|(_, member)| {
                member.path == path && member.presence == Presence::Present && !member.compressed
            });
        // A file's first lines may show that it continues another.
        let plain = plain
            .filter(|(_, member)| is_written && member.mark.length > 0)
            .map(|(id, _)| id);
        if plain.is_none() {
            self.rescan(key, false);
        }
        plain
    }

    pub fn sleep(&mut self, at_most: Duration) {
        let until = match self.wants_sweep() {
            true => self.next_poll.min(self.next_sweep),
            false => self.next_poll,
        };
        (self.directories.watcher)
            .sleep(at_most.min(until.saturating_duration_since(Instant::now())));
        self.next_events = Instant::now();
    }
}
