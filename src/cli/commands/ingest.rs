//! `topnd ingest`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use crate::cli::context::Globals;
use crate::cli::follow::FollowArgs;
use crate::cli::output::grouped;
use crate::cli::progress::Progress;
use crate::cli::report::{self, check_rejects};
use crate::count::{Findings, IngestSettings, Ingester, Mode};
use crate::store::{Effort, Role, Store};

/// Counting waits while a commit syncs, so the time between them doubles from the first of these
/// to the second. That is also the most reading that an interruption can cost.
const COMMIT_INTERVALS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(8)];
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// Merging that is not urgent is kept to this, or to an eighth of what was read if that is more.
const LEAST_MERGING: u64 = 32 << 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum IngestMode {
    /// Add to the counts that are there
    Merge,
    /// Count afresh, and swap the result in at the end
    Replace,
}

/// Add what is new in files to the store, and exit
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  topnd ingest -k ip /var/log/nginx/access.log*    safe to repeat from cron
  topnd ingest --final old.log                     count a last line without a newline
  topnd ingest -c conf.json --view errors --mode replace")]
pub struct Args {
    /// Count a last line that has no newline: the file is complete
    #[arg(long = "final")]
    finish: bool,

    /// What becomes of the counts that the store holds
    #[arg(long, default_value = "merge")]
    mode: IngestMode,

    /// Write what was read to this file, as JSON
    #[arg(long, value_name = "FILE", value_parser = report::destination())]
    report: Option<PathBuf>,

    #[command(flatten)]
    follow: FollowArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let (start, context) = (Timestamp::now(), self.follow.context(globals)?);
        let mode = if self.mode == IngestMode::Replace {
            Mode::Replace
        } else {
            Mode::Merge
        };
        let settings = IngestSettings {
            finish: self.finish,
            ..self.follow.settings(&context, mode)?
        };
        context.announce_store();
        context.in_store(|dir| {
            let mut store = Store::open(dir, Role::Command)?;
            let mut ingester = Ingester::start(&mut store, &settings)?;
            let findings = read_all(&mut ingester)?;
            let views: Vec<_> = ingester
                .view_ids
                .iter()
                .zip(&settings.views)
                .map(|(&id, view)| (id, view.name.as_str()))
                .collect();
            if let Some(path) = &self.report {
                report::write(path, start, &findings, &views)?;
            }
            let label = |name| {
                if views.len() > 1 {
                    format!("view {name}: ")
                } else {
                    String::new()
                }
            };
            let checks: Vec<_> = views
                .iter()
                .map(|&(id, name)| check_rejects(&findings, id, &label(name)))
                .collect();
            checks.into_iter().collect::<Result<()>>()?;
            anyhow::ensure!(
                ingester.source_errors == 0,
                "not every source could be read; {}",
                if mode == Mode::Replace {
                    "the old counts stand"
                } else {
                    "the rest, if any, was counted"
                }
            );
            ingester.finish()?;
            merge_some(&mut ingester, LEAST_MERGING.max(findings.bytes() / 8))?;
            if io::stderr().is_terminal() {
                for &(id, name) in &views {
                    let tallies = findings.tallies(id);
                    anstream::eprintln!(
                        "{}{} new lines, {} counted",
                        label(name),
                        grouped(tallies.read),
                        grouped(tallies.counted)
                    );
                }
            }
            drop(ingester);
            Ok(store.close()?)
        })
    }
}

fn read_all(ingester: &mut Ingester) -> Result<Findings> {
    let (bar, mut findings, mut total) = (Progress::new(), Findings::default(), 0);
    let [mut interval, longest] = COMMIT_INTERVALS;
    loop {
        let (started, now) = (Instant::now(), Timestamp::now().as_second());
        let mut shown = started;
        let progress = ingester.step(now, |follower| {
            if total == 0 || shown.elapsed() >= PROGRESS_INTERVAL {
                let unread = follower.unread_bytes();
                (shown, total) = (Instant::now(), total.max(unread).max(1));
                bar.set(total - unread, Some(total));
            }
            started.elapsed() >= interval
        })?;
        interval = longest.min(interval * 2);
        findings.absorb(progress.findings);
        while ingester.tidy(Effort::Urgent, now)? > 0 {}
        match progress.pause {
            Some(pause) if ingester.tidy(Effort::USEFUL, now)? == 0 => {
                return Err(anyhow!("stopped, with nothing lost: {pause}"));
            }
            _ if progress.caught_up => return Ok(findings),
            _ => {}
        }
    }
}

/// Begins only merges that it can finish within `bytes`.
fn merge_some(ingester: &mut Ingester, mut bytes: u64) -> Result<()> {
    loop {
        match ingester.tidy(Effort::UpTo(bytes), Timestamp::now().as_second())? {
            0 => return Ok(()),
            done => bytes = bytes.saturating_sub(done),
        }
    }
}
