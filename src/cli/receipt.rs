//! The receipt that `--report` writes: what one call read, as JSON.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::{PathBufValueParser, TypedValueParser};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::file::{check_destination, write_report};
use crate::count::Findings;
use crate::store::{Tallies, ViewId};

/// How every report begins.
const OPENING: &[u8] = b"{\n  \"version\":";

/// Parses `--report`. In `--report access.log*` the shell has made a log of its value.
pub fn destination() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        anyhow::ensure!(path != Path::new("-"), "name a file, or /dev/stderr");
        check_destination(&path, OPENING).map(|()| path)
    })
}

/// `views` names the views of `findings`; the first one's tallies also stand as `tallies`.
pub fn write(
    path: &Path,
    start: Timestamp,
    findings: &Findings,
    views: &[(ViewId, &str)],
) -> Result<()> {
    let by_view = |tallies: &dyn Fn(ViewId) -> Tallies| -> Value {
        views
            .iter()
            .map(|&(id, name)| (name, json!(tallies(id))))
            .collect()
    };
    let files = findings.sources.values().map(|source| {
        let tallies = |id| source.tallies(id);
        json!({
            "path": source.name,
            "bytes": source.bytes,
            "seconds": source.time.as_secs_f64(),
            "tallies": tallies(views[0].0),
            "views": by_view(&tallies),
        })
    });
    let report = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "start": start,
        "end": Timestamp::now(),
        "bytes": findings.bytes(),
        "tallies": findings.tallies(views[0].0),
        "views": by_view(&|id| findings.tallies(id)),
        "files": files.collect::<Value>(),
    });
    write_report(path, &format!("{report:#}\n"))
}
