//! Where exports lie: `view=VIEW/day=DAY/host=HOST/counts.parquet`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Result;
use jiff::civil::{Date, Time};
use jiff::{Timestamp, tz::Offset};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::at;
use crate::store::{Grain, Window};

const FILE_NAME: &str = "counts.parquet";
/// Stands for the day in a view without windows.
const ALL_DAYS: &str = "all";
/// Leaves room for a prefix in a file name of 255 bytes.
const LONGEST_HOST: usize = 240;

/// The start of a UTC day; `None` in a view without windows.
pub type Day = Option<i64>;

pub fn window_of(day: Day) -> Window {
    day.map_or(Window::ALL, |day| Grain::Day.at(day).window())
}

/// A host's name in the fleet.
#[derive(Clone, Debug)]
pub struct Host(String);

impl FromStr for Host {
    type Err = String;

    fn from_str(name: &str) -> Result<Host, String> {
        let host = Host(name.to_owned());
        if (1..=LONGEST_HOST).contains(&host.escaped().len()) {
            return Ok(host);
        }
        Err(format!(
            "a host name takes 1 to {LONGEST_HOST} bytes once it is percent-encoded"
        ))
    }
}

impl Host {
    pub(super) fn name(&self) -> &str {
        &self.0
    }

    /// Percent-encoded, as Hive partitions are.
    pub(super) fn escaped(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        utf8_percent_encode(&self.0, ESCAPED).to_string()
    }
}

pub fn view_dir(root: &Path, view: &str) -> PathBuf {
    root.join(format!("view={view}"))
}

pub fn file_path(view_dir: &Path, day: Day, host: &Host) -> PathBuf {
    let date = |start| Offset::UTC.to_datetime(Timestamp::from_second(start).unwrap_or_default());
    let day = day.map_or(ALL_DAYS.to_owned(), |start| date(start).date().to_string());
    view_dir.join(format!("day={day}/host={}/{FILE_NAME}", host.escaped()))
}

/// The days that any host has exported.
pub fn days_in(view_dir: &Path) -> Result<Vec<Day>> {
    let parse = |name: &str| match name.strip_prefix("day=")? {
        ALL_DAYS => Some(None),
        date => {
            let midnight = date.parse::<Date>().ok()?.to_datetime(Time::midnight());
            Some(Some(Offset::UTC.to_timestamp(midnight).ok()?.as_second()))
        }
    };
    let mut days = Vec::new();
    if view_dir.try_exists().map_err(at(view_dir))? {
        for entry in fs::read_dir(view_dir).map_err(at(view_dir))? {
            let name = entry.map_err(at(view_dir))?.file_name();
            days.extend(name.to_str().and_then(parse));
        }
    }
    Ok(days)
}

/// Visits `path` if it is a file, or else every Parquet file below it that is neither hidden nor
/// in the directory of another view. `above` holds the directories being walked, which a
/// symbolic link can lead back to. Returns whether there was any export.
pub fn walk(
    path: &Path,
    view: Option<&str>,
    above: &[(u64, u64)],
    visit: &mut impl FnMut(&Path) -> Result<()>,
) -> Result<bool> {
    let metadata = path.metadata().map_err(at(path))?;
    let inode = (metadata.dev(), metadata.ino());
    if !metadata.is_dir() {
        return visit(path).map(|()| true);
    }
    if above.contains(&inode) {
        return Ok(false);
    }
    let above = [above, &[inode]].concat();
    let mut found = false;
    for entry in fs::read_dir(path).map_err(at(path))? {
        let entry = entry.map_err(at(path))?;
        let path = entry.path();
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let names = name.strip_prefix("view=").zip(view);
        if names.is_some_and(|(held, wanted)| held != wanted) {
            found = true;
        } else if !name.starts_with('.') && (name.ends_with(".parquet") || !path.is_file()) {
            found |= walk(&path, view, &above, visit)?;
        }
    }
    Ok(found)
}
