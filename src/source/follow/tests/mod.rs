//! A follower on real files, with a map in place of the store.

mod archives;
mod backups;
mod copies;
mod files;
mod flush;
mod model;
mod names;
mod readers;
mod relatives;
mod replaced;
mod scenarios;
mod spool;
mod upgrade;

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use log::Level;
use tempfile::TempDir;

use super::clock::{DELAYS, Delays};
use super::discovery::SweepExtent;
use super::ledger::Notice;
use super::*;
use crate::source::lines;
use crate::source::tests::gzip;
use crate::source::{Limits, SourceError};

type Counts = BTreeMap<String, u64>;

const OVERLONG: &str = "<overlong>";
const NEVER: Duration = Duration::from_secs(3600);

struct Rig {
    directory: TempDir,
    options: FollowOptions,
    delays: Delays,
    subscriptions: Vec<Subscription>,
    follower: Option<Follower>,
    /// What the next follower inherits.
    open_logs: OpenLogs,
    saved: BTreeMap<Vec<u8>, Vec<u8>>,
    committed: BTreeMap<u32, Counts>,
    uncommitted: Vec<Piece>,
    notices: Vec<Notice>,
}

impl Rig {
    /// Reader 0 asks for `patterns`. Nothing runs until the first `sync`.
    fn new(patterns: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        let mut rig = Self {
            options: FollowOptions {
                limits: Limits {
                    chunk_bytes: 1000,
                    max_line: 100,
                    window_bytes: 8 << 20,
                    max_line_beside_window: usize::MAX,
                },
                from_end: false,
                finish: false,
                once: false,
                spool_dir: directory.path().join("spool"),
                rotated: Vec::new(),
            },
            directory,
            delays: Delays {
                settle: Duration::ZERO,
                patience: Duration::ZERO,
                idle: Duration::ZERO,
                deleted: Duration::ZERO,
                copying: Duration::ZERO,
                poll: NEVER,
                tick: Duration::from_millis(1),
            },
            subscriptions: Vec::new(),
            follower: None,
            open_logs: OpenLogs::default(),
            saved: BTreeMap::new(),
            committed: BTreeMap::new(),
            uncommitted: Vec::new(),
            notices: Vec::new(),
        };
        rig.subscribe(&[(0, patterns)]);
        rig
    }

    /// Follows `f`, which starts with `text`, and has counted it.
    fn after(text: &str) -> Self {
        let mut rig = Self::new(&["f"]);
        rig.write("f", text);
        rig.sync();
        rig
    }

    /// Stops, so that the next run has these readers.
    fn subscribe(&mut self, readers: &[(u32, &[&str])]) {
        self.kill();
        let absolute = |pattern: &&str| {
            if pattern.starts_with("spool:") {
                pattern.into()
            } else {
                self.path(pattern)
            }
        };
        let subscription = |&(reader, patterns): &(u32, &[&str])| Subscription {
            reader: ReaderId(reader),
            patterns: patterns.iter().map(absolute).collect(),
        };
        self.subscriptions = readers.iter().map(subscription).collect();
    }

    fn follower(&mut self) -> &mut Follower {
        self.follower.get_or_insert_with(|| {
            let saved = self.saved.clone().into_iter().collect();
            let mut follower =
                Follower::with_delays(&self.options, &self.subscriptions, saved, self.delays)
                    .unwrap();
            follower.start(&std::mem::take(&mut self.open_logs));
            follower
        })
    }

    fn kill(&mut self) {
        self.follower = None;
        self.uncommitted.clear();
    }

    /// As after SIGHUP or a failed write.
    fn reload(&mut self) {
        self.open_logs = self.follower().open_logs();
        self.kill();
    }

    /// Stops, and makes every stored handle differ from its file's in `born` or `kernel` alone.
    fn change_handles(&mut self, member: &str) {
        self.edit_rows(|row| {
            if let Some(handle) = row.get_mut("handle").filter(|handle| handle.is_object()) {
                (handle["born"], handle["kernel"]) = Default::default();
                handle[member] = 1.into();
            }
        });
    }

    /// Stops, and changes the stored rows that are objects.
    fn edit_rows(&mut self, edit: impl Fn(&mut serde_json::Map<String, serde_json::Value>)) {
        self.kill();
        for value in self.saved.values_mut() {
            if let Ok(mut row) = serde_json::from_slice(value) {
                edit(&mut row);
                *value = serde_json::to_vec(&row).unwrap();
            }
        }
    }

    fn set_idle(&mut self, idle: Duration) {
        self.delays.idle = idle;
        self.follower().delays.idle = idle;
    }

    /// Reads until the follower has nothing to do without waiting.
    fn read(&mut self) {
        loop {
            match self.follower().next() {
                FollowStep::Piece(piece) => self.uncommitted.push(piece),
                FollowStep::Busy => {}
                FollowStep::CaughtUp => return,
            }
        }
    }

    /// Polls once, reads and commits.
    fn poll(&mut self) {
        let follower = self.follower();
        follower.discovery.request(SweepExtent::Everything);
        follower.tick();
        self.read();
        self.commit();
    }

    /// Polls until every family is sorted out.
    fn sync(&mut self) {
        for _ in 0..1000 {
            self.poll();
            if self.follower().reconciler.unsettled.is_empty() {
                return;
            }
        }
        panic!("a family never settled: {:#?}", self.notices);
    }

    /// One run of `ingest` for reader 0.
    fn ingest(&mut self, patterns: &[&str]) {
        self.subscribe(&[(0, patterns)]);
        self.options.once = true;
        self.read();
        self.commit();
        self.kill();
    }

    /// Returns how many pairs changed.
    fn commit(&mut self) -> usize {
        let changes = self.follower().checkpoint().changes;
        for (key, value) in &changes {
            match value {
                Some(value) => self.saved.insert(key.clone(), value.clone()),
                None => self.saved.remove(key),
            };
        }
        for piece in self.uncommitted.drain(..) {
            for (_, line) in lines(&piece.chunk.bytes) {
                let is_overlong = piece.chunk.overlong || line.len() > self.options.limits.max_line;
                let key = if is_overlong {
                    OVERLONG.into()
                } else {
                    line.to_str_lossy()
                };
                for &reader in piece.readers.iter() {
                    *self
                        .committed
                        .entry(reader.0)
                        .or_default()
                        .entry(key.to_string())
                        .or_default() += 1;
                }
            }
        }
        self.follower().committed();
        let notices = self.follower().notices();
        self.notices.extend(notices);
        changes.len()
    }

    fn counts(&self, reader: u32) -> Counts {
        self.committed.get(&reader).cloned().unwrap_or_default()
    }

    /// `expected` lists each line as often as it should have been counted.
    #[track_caller]
    fn expect_of(&self, reader: u32, expected: &str) {
        assert_eq!(
            self.counts(reader),
            tally(expected.split_whitespace()),
            "{:#?}",
            self.notices
        );
    }

    #[track_caller]
    fn expect(&self, expected: &str) {
        self.expect_of(0, expected);
    }

    #[track_caller]
    fn expect_without_gaps(&self, expected: &str) {
        self.expect(expected);
        assert_eq!(self.status().gap_count, 0, "{:#?}", self.notices);
    }

    fn said(&self, level: Level, words: &str) -> usize {
        let notices = self.notices.iter().filter(|notice| notice.level == level);
        notices.filter(|notice| notice.text.contains(words)).count()
    }

    fn status(&self) -> SourcesStatus {
        describe(
            self.saved.clone().into_iter().collect(),
            &self.options.spool_dir,
        )
        .unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn appender(&self, name: &str) -> File {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.path(name))
            .unwrap()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.appender(name).write_all(bytes.as_ref()).unwrap();
    }

    fn truncate(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }

    fn delete(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn copy(&self, from: &str, to: &str) {
        fs::copy(self.path(from), self.path(to)).unwrap();
    }

    /// As rsync and `sed -i` do.
    fn replace(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.write(".new", bytes);
        self.rename(".new", name);
    }

    fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path("new link")).unwrap();
        self.rename("new link", name);
    }

    fn shift(&self) {
        let has = |number, suffix| self.path(&format!("f.{number}{suffix}")).exists();
        let suffixes = ["", ".gz", ".zst"];
        let count = (1..)
            .take_while(|&number| suffixes.iter().any(|suffix| has(number, suffix)))
            .count();
        for number in (1..=count).rev() {
            for suffix in suffixes.iter().filter(|suffix| has(number, suffix)) {
                self.rename(
                    &format!("f.{number}{suffix}"),
                    &format!("f.{}{suffix}", number + 1),
                );
            }
        }
    }

    fn rotate(&self) {
        self.shift();
        self.rename("f", "f.1");
        self.truncate("f");
    }

    fn copy_truncate(&self) {
        self.shift();
        self.copy("f", "f.1");
        self.truncate("f");
    }

    fn gzip(&self, name: &str) {
        self.write(
            &format!("{name}.gz"),
            gzip(&fs::read(self.path(name)).unwrap()),
        );
        self.delete(name);
    }

    /// How many of this process's descriptors are on this rig's files.
    fn open_files(&self) -> usize {
        let targets = fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
        let directory = self.directory.path().canonicalize().unwrap();
        targets
            .filter(|target| target.starts_with(&directory))
            .count()
    }
}

fn opening(piece: &Piece) -> Option<Vec<u8>> {
    Some(piece.opening.first_lines()?.bytes.clone())
}

fn tally<'a>(lines: impl IntoIterator<Item = &'a str>) -> Counts {
    let mut counts = Counts::new();
    for line in lines {
        *counts.entry(line.to_owned()).or_default() += 1;
    }
    counts
}

fn numbered(prefix: &str, count: usize) -> String {
    (0..count)
        .map(|number| format!("{prefix}{number}\n"))
        .collect()
}
