//! `topnd ingest`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use crate::cli::context::{
    Context, Flags, FollowArgs, Globals, SystemConfig, ViewArgs, require_sources,
};
use crate::cli::progress::with_progress;
use crate::cli::receipt;
use crate::ingest::{Mode, catch_up};
use crate::render::grouped;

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
    #[arg(long, value_name = "FILE", value_parser = receipt::destination())]
    report: Option<PathBuf>,

    #[command(flatten)]
    follow: FollowArgs,

    #[command(flatten)]
    view: ViewArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let flags = Flags {
            follow: self.follow,
            ..Flags::new(globals, self.view)
        };
        let start = Timestamp::now();
        let context = Context::of(flags, SystemConfig::ForSources)?;
        let mut settings = context.ingest_settings(match self.mode {
            IngestMode::Merge => Mode::Merge,
            IngestMode::Replace => Mode::Replace,
        })?;
        settings.finish = self.finish;
        require_sources(&settings)?;
        context.announce_store();
        let ingested = with_progress(|progress| {
            context.engine.in_store(|dir| {
                catch_up(dir, &settings, progress, |ingested| {
                    let write =
                        |path| receipt::write(path, start, &ingested.findings, &ingested.views);
                    self.report.as_deref().map_or(Ok(()), write)
                })
            })
        })?;
        for &(id, name) in ingested.views.iter().filter(|_| io::stderr().is_terminal()) {
            let tallies = ingested.findings.tallies(id);
            let label = ingested.label(name);
            let read = grouped(tallies.read);
            let counted = grouped(tallies.counted);
            anstream::eprintln!("{label}{read} new lines, {counted} counted");
        }
        Ok(())
    }
}
