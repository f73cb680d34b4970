//! Who is writing a store, told through byte-range locks on an empty file.
//!
//! Locks vanish with their process and cost no disk write. So they also carry the daemon's
//! heartbeat, which must go on while it is idle or the disk is full: the *position* of one lock
//! is the time when it last had nothing left to read, and its *length* is the daemon's health.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use serde::Serialize;

use super::files::create_in;
use crate::store::Result;
use crate::store::error::StoreError;

const FILE_NAME: &str = "lock";
/// Clear of the writer's own lock, which starts at byte 0 and whose length tells its role.
const HEARTBEAT_START: i64 = 16;
const BYTES_PER_SECOND: i64 = 16;
/// Beyond every heartbeat, a lock whose length is the seconds between commits.
const INTERVAL_START: i64 = 1 << 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Daemon = 1,
    Command = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    #[error("running")]
    Running = 1,
    #[error("running, but a source cannot be read")]
    SourceUnreadable = 2,
    #[error("paused: the disk is down to its floor of free space")]
    DiskLow = 3,
    #[error("paused: the store has reached maxDisk, with no span left to drop")]
    StoreFull = 4,
    #[error("paused: writing to the store failed, and will be tried again")]
    WriteFailed = 5,
}

impl Health {
    pub const ALL: [Health; 5] = {
        use Health::*;
        [Running, SourceUnreadable, DiskLow, StoreFull, WriteFailed]
    };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heartbeat {
    /// Every line written before this time, in Unix seconds, is committed. `None` until the
    /// daemon has first caught up.
    pub caught_up_at: Option<i64>,
    pub health: Health,
    /// The seconds that it leaves between commits, and so may lag while all is well.
    pub commit_every: i64,
}

pub struct WriterLock(File);

impl WriterLock {
    pub fn take(dir: &Path, role: Role) -> Result<WriterLock> {
        let file = match create_in(dir, FILE_NAME) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => OpenOptions::new()
                .read(true)
                .write(true)
                .open(dir.join(FILE_NAME))?,
            created => created?,
        };
        match fcntl(&file, libc::F_OFD_SETLK, libc::F_WRLCK, 0, role as i64) {
            Ok(_) => Ok(WriterLock(file)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                let is_daemon =
                    holder(&file, 0, 1)?.is_some_and(|(_, len)| len == Role::Daemon as i64);
                Err(if is_daemon {
                    StoreError::DaemonRunning
                } else {
                    StoreError::Busy
                })
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn beat(&self, heartbeat: Heartbeat) -> io::Result<()> {
        let start = HEARTBEAT_START + heartbeat.caught_up_at.unwrap_or(0).max(0) * BYTES_PER_SECOND;
        let len = heartbeat.health as i64;
        let lock = |kind, start, len| fcntl(&self.0, libc::F_OFD_SETLK, kind, start, len).map(drop);
        // The new locks are set before the old are cleared, so that a reader always finds them.
        lock(libc::F_WRLCK, INTERVAL_START, heartbeat.commit_every)?;
        lock(libc::F_UNLCK, INTERVAL_START + heartbeat.commit_every, 0)?;
        lock(libc::F_WRLCK, start, len)?;
        lock(libc::F_UNLCK, start + len, INTERVAL_START - start - len)?;
        lock(
            libc::F_UNLCK,
            HEARTBEAT_START - 1,
            start - HEARTBEAT_START + 1,
        )
    }
}

/// The state of the daemon that is running on the store in `dir`, if one is.
pub fn heartbeat(dir: &Path) -> Result<Option<Heartbeat>> {
    let file = match File::open(dir.join(FILE_NAME)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let commit_every = holder(&file, INTERVAL_START, 0)?.map_or(1, |(_, len)| len);
    let beat = holder(&file, HEARTBEAT_START, INTERVAL_START - HEARTBEAT_START)?;
    let health = |len| Health::ALL.into_iter().find(|&health| health as i64 == len);
    Ok(beat.map(|(start, len)| Heartbeat {
        caught_up_at: Some((start - HEARTBEAT_START) / BYTES_PER_SECOND).filter(|&time| time > 0),
        health: health(len).unwrap_or(Health::Running),
        commit_every,
    }))
}

/// The start and length of a lock that someone else holds in a range. Length 0 means to the end.
fn holder(file: &File, start: i64, len: i64) -> io::Result<Option<(i64, i64)>> {
    let lock = fcntl(file, libc::F_OFD_GETLK, libc::F_RDLCK, start, len)?;
    Ok((i32::from(lock.l_type) != libc::F_UNLCK).then_some((lock.l_start, lock.l_len)))
}

fn fcntl(file: &File, command: i32, kind: i32, start: i64, len: i64) -> io::Result<libc::flock> {
    let mut lock = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: start,
        l_len: len,
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and both lock commands take one `flock`, which outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heartbeat_reads_back_and_ends_with_its_lock() {
        let dir = tempfile::tempdir().unwrap();
        let lock = WriterLock::take(dir.path(), Role::Daemon).unwrap();
        assert!(matches!(
            WriterLock::take(dir.path(), Role::Command),
            Err(StoreError::DaemonRunning)
        ));
        for (caught_up_at, health, commit_every) in [
            (None, Health::Running, 1),
            (Some(1_800_000_000), Health::WriteFailed, 3600),
            (Some(1_800_000_000), Health::Running, 30),
            (Some(1_700_000_000), Health::DiskLow, 1),
        ] {
            let beat = Heartbeat {
                caught_up_at,
                health,
                commit_every,
            };
            lock.beat(beat).unwrap();
            assert_eq!(heartbeat(dir.path()).unwrap(), Some(beat));
        }
        drop(lock);
        assert_eq!(heartbeat(dir.path()).unwrap(), None);
    }
}
