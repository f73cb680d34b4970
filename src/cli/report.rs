//! The `--report` file: what one call read, as JSON.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::count::Findings;
use crate::store::{Tallies, ViewId};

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
        let tallies = |id| source.tallies.get(&id).copied().unwrap_or_default();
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
    fs::write(path, format!("{report:#}\n"))
        .with_context(|| format!("cannot write the report {}", path.display()))
}
