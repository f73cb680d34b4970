//! How far a store is behind its logs.

use std::path::Path;

use anyhow::Result;

use crate::store::{self, Health, Heartbeat};

/// A daemon that keeps up is never further behind than this, in seconds.
const USUAL_LAG: i64 = 5;

pub struct Freshness {
    /// `None` without a daemon.
    pub heartbeat: Option<Heartbeat>,
    now: i64,
}

impl Freshness {
    pub fn of(store_dir: &Path, now: i64) -> Result<Freshness> {
        Ok(Freshness {
            heartbeat: store::heartbeat(store_dir)?,
            now,
        })
    }

    /// The seconds since the daemon last had nothing left to read. A quiet log has no lag.
    pub fn lag(&self) -> Option<i64> {
        Some((self.now - self.heartbeat?.caught_up_at?).max(0))
    }

    /// Says so if a daemon is running and is behind.
    pub fn warning(&self) -> Option<String> {
        let health = self.heartbeat?.health;
        let state = if health == Health::Running {
            String::new()
        } else {
            format!(" ({health})")
        };
        match self.lag() {
            None => Some(format!(
                "the daemon is behind: it has not caught up since it started{state}"
            )),
            Some(lag) if lag > USUAL_LAG || health != Health::Running => {
                Some(format!("the daemon is {lag} s behind{state}"))
            }
            Some(_) => None,
        }
    }
}
