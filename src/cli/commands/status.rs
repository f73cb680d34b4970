//! `topnd status`

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use bytesize::ByteSize;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::output::{Stdout, TextOrJson, grouped, printable};
use crate::count::spool_dir;
use crate::engine::Freshness;
use crate::engine::{describe_window, instant, local};
use crate::source::{self, SourcesStatus};
use crate::store::{self, Catalog, RunSet, Snapshot, Tallies, View, Window};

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
        let holdings = |view: &View| {
            (
                view.id,
                (view.widen(Window::ALL), Holdings::default(), Vec::new()),
            )
        };
        let mut views: HashMap<_, _> = catalog.visible_views().map(holdings).collect();
        snapshot.each_run(None, |run| {
            if let Some((kept, holdings, key_runs)) = views.get_mut(&run.view)
                && run.extent.overlaps(*kept)
            {
                holdings.runs += 1;
                holdings.bytes += run.held_bytes();
                key_runs.extend((run.strand == 0).then_some(run));
            }
            Ok(())
        })?;
        let finish = |view: &View| {
            let (_, mut holdings, key_runs) =
                views.remove(&view.id).expect("each view is there once");
            if let Some(horizons) = &view.horizons {
                holdings.held = RunSet::of(snapshot, view, key_runs).held(horizons)?;
            }
            Ok(holdings)
        };
        catalog.visible_views().map(finish).collect()
    }
}

struct Status<'a> {
    dir: &'a Path,
    format: u32,
    catalog: Catalog,
    /// Beside the visible views.
    holdings: Vec<Holdings>,
    sources: SourcesStatus,
    freshness: Freshness,
    disk_bytes: u64,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::new(globals, SystemConfig::ForStore)?;
        let dir = context.engine.store_dir()?;
        let status = context.engine.read_store(|snapshot, catalog| {
            Ok(Status {
                dir,
                format: snapshot.format,
                catalog: catalog.clone(),
                holdings: Holdings::of(snapshot, catalog)?,
                sources: source::describe(snapshot.sources()?, &spool_dir(dir))?,
                freshness: Freshness::of(dir, Timestamp::now().as_second())?,
                disk_bytes: store::disk_usage(dir)?,
            })
        })?;
        Stdout::write(|out| match self.output {
            TextOrJson::Json => status.write_json(out),
            TextOrJson::Text => status.write_text(out),
        })
    }
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

impl Status<'_> {
    /// Queues that `append` has made and no view reads, as a mistyped name leaves.
    fn unread_spools(&self) -> Vec<String> {
        source::spools_in(&spool_dir(self.dir))
            .filter(|name| {
                self.sources
                    .sources
                    .iter()
                    .all(|source| source.name != *name)
            })
            .collect()
    }

    fn write_json(&self, out: &mut Stdout) -> Result<()> {
        let views = self.catalog.visible_views().zip(&self.holdings).map(|(view, holdings)| {
            json!({
                "name": view.name,
                "definition": view.definition,
                "columns": view.columns,
                "tallies": view.tallies,
                "windows": view.has_windows(),
                "held": holdings.held.map(|held| json!({"since": instant(held.since), "until": instant(held.until)})),
                "runs": holdings.runs,
                "bytes": holdings.bytes,
                "warnings": self.freshness.view_warnings(view),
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
        serde_json::to_writer_pretty(
            &mut *out,
            &Whole {
                store,
                sources: &self.sources,
            },
        )
        .map_err(std::io::Error::from)?;
        Ok(writeln!(out)?)
    }

    fn write_text(&self, out: &mut Stdout) -> Result<()> {
        let daemon = match (self.freshness.heartbeat, self.freshness.daemon_warning()) {
            (None, _) => "not running".to_owned(),
            (Some(_), None) => "running, up to date".to_owned(),
            (Some(_), Some(warning)) => format!("running; {warning}"),
        };
        writeln!(
            out,
            "store        {} ({})",
            printable(self.dir.as_os_str().as_encoded_bytes()),
            size(self.disk_bytes)
        )?;
        writeln!(out, "daemon       {daemon}")?;
        writeln!(
            out,
            "last commit  {}",
            self.catalog.last_commit.map_or("none".to_owned(), local)
        )?;
        writeln!(
            out,
            "rotations    {}\ngaps         {}",
            self.sources.rotations, self.sources.gap_count
        )?;
        for (view, holdings) in self.catalog.visible_views().zip(&self.holdings) {
            Status::write_view(view, holdings, out)?;
            for warning in self.freshness.view_warnings(view) {
                writeln!(out, "  warning  {}", printable(warning.as_bytes()))?;
            }
        }
        if !self.sources.sources.is_empty() {
            writeln!(
                out,
                "\n{:>15} {:>15}  {:<10} source",
                "offset", "lag (bytes)", "state"
            )?;
        }
        for source in &self.sources.sources {
            let (lag, state) = (
                source.lag_bytes.map_or("-".to_owned(), grouped),
                source.state.to_string(),
            );
            let problem = source
                .problem
                .as_ref()
                .map_or(String::new(), |problem| format!(": {problem}"));
            let name = format!("{}{problem}", source.name);
            writeln!(
                out,
                "{:>15} {lag:>15}  {state:<10} {}",
                grouped(source.offset),
                printable(name.as_bytes())
            )?;
        }
        for name in self.unread_spools() {
            writeln!(out, "\nno view reads {}", printable(name.as_bytes()))?;
        }
        for (index, gap) in self.sources.gaps.iter().enumerate() {
            let text = format!(
                "gap at {}: {}: {}",
                local(gap.time.as_second()),
                gap.name,
                gap.description
            );
            writeln!(
                out,
                "{}{}",
                if index == 0 { "\n" } else { "" },
                printable(text.as_bytes())
            )?;
        }
        Ok(())
    }

    fn write_view(view: &View, holdings: &Holdings, out: &mut Stdout) -> Result<()> {
        let Tallies {
            read,
            counted,
            filtered,
            blank,
            rejected,
            misdated,
            expired,
        } = view.tallies;
        let usual = [
            (read, "read"),
            (counted, "counted"),
            (filtered, "filtered"),
            (blank, "blank"),
            (rejected, "rejected"),
        ];
        let rare = [
            (misdated, "counted at the time read, for a wild timestamp"),
            (expired, "filtered as older than is kept"),
            (view.forgotten, "counted and since forgotten"),
        ];
        let tallies = usual
            .into_iter()
            .chain(rare.into_iter().filter(|(lines, _)| *lines > 0));
        let tallies: Vec<String> = tallies
            .map(|(lines, fate)| format!("{} {fate}", grouped(lines)))
            .collect();
        let held = match view.horizons {
            Some(_) => holdings.held.map_or("nothing".to_owned(), describe_window),
            None => "totals only".to_owned(),
        };
        writeln!(
            out,
            "\nview {}: {}",
            view.name,
            printable(view.definition.as_bytes())
        )?;
        writeln!(out, "  lines  {}", tallies.join(", "))?;
        Ok(writeln!(out, "  holds  {held}, {}", size(holdings.bytes))?)
    }
}
