//! Wake-ups from inotify. They only say where to look: polling finds whatever they miss.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::source::follow::path::SharedPath;

/// Gathers a busy writer's lines, rather than waking for each.
const SHORTEST_SLEEP: Duration = Duration::from_millis(20);
const MOST_EVENTS_AT_ONCE: usize = 16_384;

#[derive(PartialEq, Eq, Hash)]
pub enum Change {
    Written(SharedPath),
    /// Created, deleted, renamed or given other permissions.
    Named(SharedPath),
    /// Events were lost, or a watched directory is gone.
    Unknown,
}

#[derive(Default)]
pub struct Watcher {
    inotify: Option<OwnedFd>,
    directories: HashMap<i32, SharedPath>,
}

impl Watcher {
    pub fn start(&mut self) -> rustix::io::Result<()> {
        self.inotify = Some(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        Ok(())
    }

    pub fn watch(&mut self, directory: &Path) -> rustix::io::Result<()> {
        let Some(inotify) = &self.inotify else {
            return Ok(());
        };
        let flags = WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            | WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::MOVE_SELF
            | WatchFlags::ONLYDIR;
        let watch = inotify::add_watch(inotify, directory, flags)?;
        self.directories.insert(watch, SharedPath::new(directory));
        Ok(())
    }

    pub fn changes(&mut self) -> HashSet<Change> {
        let mut events = HashSet::new();
        let Some(inotify) = &self.inotify else {
            return events;
        };
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        let mut taken = 0;
        while taken < MOST_EVENTS_AT_ONCE || !reader.is_buffer_empty() {
            let Ok(event) = reader.next() else { break };
            taken += 1;
            if event.events().contains(ReadFlags::IGNORED) {
                self.directories.remove(&event.wd());
            }
            let path = self.directories.get(&event.wd()).zip(event.file_name());
            let path = path.map(|(directory, name)| {
                SharedPath::new(directory.join(OsStr::from_bytes(name.to_bytes())))
            });
            events.insert(match path {
                Some(path) if event.events() == ReadFlags::MODIFY => Change::Written(path),
                Some(path) => Change::Named(path),
                None => Change::Unknown,
            });
        }
        events
    }

    pub fn sleep(&self, at_most: Duration) {
        let Some(inotify) = &self.inotify else {
            return thread::sleep(at_most);
        };
        let started = Instant::now();
        let timeout = Timespec::try_from(at_most).unwrap_or_default();
        // A signal ends the sleep early, which is what the caller wants.
        if rustix::event::poll(&mut [PollFd::new(inotify, PollFlags::IN)], Some(&timeout)).is_ok() {
            thread::sleep(
                SHORTEST_SLEEP
                    .min(at_most)
                    .saturating_sub(started.elapsed()),
            );
        }
    }
}
