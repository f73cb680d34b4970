//! Which family gets a file whose name extends another log's.
//!
//! If a pattern matches `app.log.old`, it could start a family of its own. But it may be an archive
//! of `app.log`, so the family of `app.log` examines it first, and the other waits for the result.

use std::collections::HashMap;

use super::archives::may_be_a_member;
use super::records::Records;
use crate::source::follow::evidence::{Action, Scan, ScannedFile};
use crate::source::follow::handle::Handle;
use crate::source::follow::names::logs_extended_by;
use crate::source::follow::path::SharedPath;

/// What a log has found an unknown relative to be. Where logs differ, the later variant holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RelativeStatus {
    /// It is no part of the log.
    Free,
    /// It is, or may be, a copy of one of the log's files.
    Held,
    Pending,
}

#[derive(Default)]
pub struct Relatives {
    by_log: HashMap<SharedPath, HashMap<Handle, RelativeStatus>>,
}

/// A relative whose own family waits for this scan.
pub struct Awaited {
    handle: Handle,
    home: SharedPath,
    earlier: RelativeStatus,
}

impl Relatives {
    /// What the followed logs whose names an unknown file's name extends have found it to be.
    pub fn status_of(&self, file: &ScannedFile, records: &mut Records) -> RelativeStatus {
        let mut strictest = RelativeStatus::Free;
        if file.home() != *records.key {
            return strictest;
        }
        for log in logs_extended_by(file.path.name()) {
            let log = SharedPath::new(file.path.with_file_name(log));
            // Only shorter names are asked, so that no two families wait for each other.
            if log.name().len() < records.key.name().len() && records.is_followed(&log) {
                let status = self
                    .by_log
                    .get(&log)
                    .and_then(|all| all.get(&file.stat.handle));
                strictest = strictest.max(*status.unwrap_or(&RelativeStatus::Pending));
                records
                    .actions
                    .extend(status.is_none().then_some(Action::Scan(log)));
            }
        }
        strictest
    }

    /// Drops from a scan the unknown relatives that there is no reason to examine.
    pub fn sift(&mut self, scan: &mut Scan, records: &Records) -> Vec<Awaited> {
        let statuses = self.by_log.remove(records.key).unwrap_or_default();
        let mut awaited = Vec::new();
        scan.files.retain(|file| {
            if !file.is_relative() || file.generation.is_some() {
                return true;
            }
            let handle = file.stat.handle;
            let home = file.home();
            let earlier = *statuses.get(&handle).unwrap_or(&RelativeStatus::Pending);
            let is_wanted = records.is_followed(&home);
            awaited.extend(is_wanted.then_some(Awaited {
                handle,
                home,
                earlier,
            }));
            let is_open = is_wanted && earlier != RelativeStatus::Free;
            scan.is_whole && (is_open || may_be_a_member(&records.view(&[]), file))
        });
        awaited
    }

    /// Frees those that are no longer in the scan, and wakes each family whose answer has changed.
    pub fn decide(
        &mut self,
        awaited: Vec<Awaited>,
        scan: &Scan,
        is_settled: bool,
        records: &mut Records,
    ) {
        for relative in awaited {
            let handle = relative.handle;
            let status = match scan.files.iter().any(|file| file.stat.handle == handle) {
                false => RelativeStatus::Free,
                true if is_settled => RelativeStatus::Held,
                true => RelativeStatus::Pending,
            };
            let statuses = self.by_log.entry(records.key.clone()).or_default();
            statuses.insert(handle, status);
            if status != relative.earlier {
                records.actions.push(Action::Scan(relative.home));
            }
        }
    }

    pub fn forget(&mut self, log: &SharedPath) {
        self.by_log.remove(log);
    }
}
