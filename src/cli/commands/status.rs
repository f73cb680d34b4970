//! `topnd status`

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::output::TextOrJson;
use crate::ingest::spool_dir;
use crate::query::{Freshness, StoreState, describe_window, gap_warning, instant, local};
use crate::render::{Stdout, grouped, json_span, show_bytes};
use crate::report::Followed;
use crate::source::SourcesStatus;
use crate::store::{Catalog, Gaps, Run, RunSet, Snapshot, TableId, View, Window};
use crate::value::printable;
use crate::{source, store};

/// Show the daemon's state, each source's progress, gaps and what the store holds
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topnd status
  topnd status -o json | jq .lagSeconds")]
pub struct Args {
    /// json prints one object
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: TextOrJson,
}

/// What the runs of one view come to.
#[derive(Default)]
struct Holdings {
    held: Option<Window>,
    runs: usize,
    bytes: u64,
}

impl Holdings {
    /// Those of each visible view, from one pass over the runs of all.
    fn of(snapshot: &Snapshot, catalog: &Catalog) -> Result<Vec<Holdings>> {
        let mut all = Vec::from_iter(catalog.visible_views().map(|_| Holdings::default()));
        let mut key_runs: Vec<Vec<Run>> = vec![Vec::new(); all.len()];
        let kept = |(index, view): (usize, &View)| (view.id, (index, view.widen(Window::ALL)));
        let kept: HashMap<_, _> = catalog.visible_views().enumerate().map(kept).collect();
        snapshot.each_run(None, |run| {
            if let Some(&(index, kept)) = kept.get(&run.view)
                && run.extent.overlaps(kept)
            {
                all[index].runs += 1;
                all[index].bytes += run.held_bytes();
                key_runs[index].extend((run.table == TableId::KEYS).then_some(run));
            }
            Ok(())
        })?;
        for ((view, holdings), runs) in catalog.visible_views().zip(&mut all).zip(key_runs) {
            if let Some(horizons) = &view.horizons {
                holdings.held = RunSet::of(snapshot, view, runs).held(horizons)?;
            }
        }
        Ok(all)
    }
}

struct Status<'a> {
    dir: &'a Path,
    format: u32,
    catalog: Catalog,
    /// Beside the visible views.
    holdings: Vec<Holdings>,
    followed: Followed,
    freshness: Freshness,
    disk_bytes: u64,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::new(globals, SystemConfig::ForStore)?;
        let dir = context.engine.store_dir()?;
        let status = StoreState::read(&context.engine, Timestamp::now().as_second(), |state| {
            Ok(Status {
                dir,
                format: state.snapshot.format,
                catalog: state.catalog.clone(),
                holdings: Holdings::of(state.snapshot, state.catalog)?,
                followed: Followed::of(state)?,
                freshness: state.freshness,
                disk_bytes: store::disk_usage(dir)?,
            })
        })?;
        Stdout::write(|out| match self.output {
            TextOrJson::Json => status.write_json(out),
            TextOrJson::Text => (status.lines().iter())
                .try_for_each(|line| Ok(writeln!(out, "{}", printable(line.as_bytes()))?)),
        })
    }
}

impl Status<'_> {
    /// Queues that `append` has made and no view reads, as a mistyped name leaves.
    fn unread_spools(&self) -> Vec<String> {
        let sources = &self.followed.status.sources;
        let is_unread = |name: &String| sources.iter().all(|source| source.name != *name);
        source::spools_in(&spool_dir(self.dir))
            .filter(is_unread)
            .collect()
    }

    fn warnings(&self, view: &View) -> Vec<String> {
        let mut warnings = self.freshness.view_warnings(view);
        warnings.extend(gap_warning(view, self.catalog.gaps(view.id).windows()));
        warnings
    }

    fn write_json(&self, out: &mut Stdout) -> Result<()> {
        let views = self.catalog.visible_views().zip(&self.holdings);
        let views = views.map(|(view, holdings)| {
            let gaps = self.catalog.gaps(view.id);
            json!({
                "name": view.name,
                "definition": view.definition,
                "columns": view.columns,
                "tallies": view.tallies,
                "windows": view.has_windows(),
                "held": holdings.held.map(json_span),
                "runs": holdings.runs,
                "bytes": holdings.bytes,
                "gaps": gaps.windows().iter().copied().map(json_span).collect::<Value>(),
                "droppedLines": gaps.lines,
                "warnings": self.warnings(view),
            })
        });
        #[derive(serde::Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            store: Value,
            #[serde(flatten)]
            sources: &'a SourcesStatus,
        }
        let store = json!({
            "store": self.dir.to_string_lossy(),
            "format": self.format,
            "running": self.freshness.heartbeat.is_some(),
            "health": self.freshness.heartbeat.map(|heartbeat| heartbeat.health),
            "lagSeconds": self.freshness.lag(),
            "lastCommit": self.catalog.last_commit.map(instant),
            "storeBytes": self.disk_bytes,
            "rejectBytes": self.catalog.reject_bytes,
            "unreadSpools": self.unread_spools(),
            "views": views.collect::<Value>(),
        });
        let sources = &self.followed.status;
        let whole = Whole { store, sources };
        serde_json::to_writer_pretty(&mut *out, &whole).map_err(std::io::Error::from)?;
        Ok(writeln!(out)?)
    }

    fn lines(&self) -> Vec<String> {
        let daemon = match (self.freshness.heartbeat, self.freshness.daemon_warning()) {
            (None, _) => "not running".to_owned(),
            (Some(_), None) => "running, up to date".to_owned(),
            (Some(_), Some(warning)) => format!("running; {warning}"),
        };
        let dir = printable(self.dir.as_os_str().as_encoded_bytes());
        let last_commit = self.catalog.last_commit.map_or("none".to_owned(), local);
        let mut lines = vec![
            format!("store        {dir} ({})", show_bytes(self.disk_bytes)),
            format!("daemon       {daemon}"),
            format!("last commit  {last_commit}"),
            format!("rotations    {}", self.followed.status.rotations),
            format!("gaps         {}", self.followed.status.gap_count),
        ];
        for (view, holdings) in self.catalog.visible_views().zip(&self.holdings) {
            let held = match view.horizons {
                Some(_) => holdings.held.map_or("nothing".to_owned(), describe_window),
                None => "totals only".to_owned(),
            };
            lines.extend([
                String::new(),
                format!("view {}: {}", view.name, view.definition),
                format!("  lines  {}", fates(view, self.catalog.gaps(view.id))),
                format!("  holds  {held}, {}", show_bytes(holdings.bytes)),
            ]);
            let warnings = self.warnings(view).into_iter();
            lines.extend(warnings.map(|warning| format!("  warning  {warning}")));
        }
        if !self.followed.status.sources.is_empty() {
            let header = "         offset     lag (bytes)  state      source";
            lines.extend([String::new(), header.to_owned()]);
        }
        for source in &self.followed.status.sources {
            let offset = grouped(source.offset);
            let lag = source.lag_bytes.map(grouped);
            let lag = lag.unwrap_or("-".into());
            let state = source.state;
            let name = &source.name;
            let problem = source.problem.iter().map(|problem| format!(": {problem}"));
            let problem = String::from_iter(problem);
            lines.push(format!(
                "{offset:>15} {lag:>15}  {state:<10} {name}{problem}"
            ));
        }
        for name in self.unread_spools() {
            lines.extend([String::new(), format!("no view reads {name}")]);
        }
        lines.extend((!self.followed.status.gaps.is_empty()).then(String::new));
        lines.extend(self.followed.gaps());
        lines
    }
}

/// What became of a view's lines.
fn fates(view: &View, gaps: &Gaps) -> String {
    let tallies = view.tallies;
    let usual = [(tallies.read, "read")].into_iter().chain(tallies.fates());
    let rare = [
        (
            tallies.misdated,
            "counted at the time read, for a wild timestamp",
        ),
        (tallies.expired, "filtered as older than is kept"),
        (view.forgotten, "counted and since forgotten"),
        (gaps.lines, "counted and since dropped for maxDisk"),
    ];
    let rare = rare.into_iter().filter(|(lines, _)| *lines > 0);
    let fates = usual.chain(rare);
    Vec::from_iter(fates.map(|(lines, fate)| format!("{} {fate}", grouped(lines)))).join(", ")
}
