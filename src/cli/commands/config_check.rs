//! `topnd config check`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow};

use crate::cli::config::SYSTEM_CONFIG;
use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::follow::FollowArgs;
use crate::cli::output::{Stdout, printable};
use crate::count::Mode;

const EXAMPLES: &str = "\
Examples:
  topnd config check                 the service's file
  topnd config check new.json && systemctl reload topnd";

/// Validate the configuration file, with `config check`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Validate a file, and list its views
    #[command(after_help = EXAMPLES)]
    Check {
        /// The file to check [default: that of -c, else /etc/topnd/conf.json]
        file: Option<PathBuf>,
    },
}

impl Args {
    pub fn run(self, mut globals: Globals) -> Result<()> {
        let Action::Check { file } = self.action;
        let file = file
            .or(globals.config.take())
            .unwrap_or(SYSTEM_CONFIG.into());
        globals.config = Some(file.clone());
        // Whatever is wrong here is wrong in the file, and no mistake in the call.
        let in_file = |error: anyhow::Error| anyhow!("{}: {error:#}", file.display());
        let context =
            Context::new(globals, SystemConfig::Never).map_err(|error| match error
                .is::<crate::engine::Mistake>(
            ) {
                true => in_file(error),
                false => error,
            })?;
        let settings = FollowArgs::default()
            .settings_without_sources(&context, Mode::Follow)
            .map_err(in_file)?;
        settings
            .check_sources()
            .map_err(|error| in_file(error.into()))?;
        context.config.commit_interval(None).map_err(in_file)?;
        // A store that is not there yet, or that this user may not read, has nothing to say.
        let redefined = context.engine.read_store(|_, catalog| {
            Ok((settings.views.iter()).find_map(|view| view.held_in(catalog).err()))
        });
        if let Ok(Some(error)) = redefined {
            return Err(in_file(error.into()));
        }
        Stdout::write(|out| {
            writeln!(out, "{}: ok", file.display())?;
            for view in &settings.views {
                let sources: Vec<_> = view
                    .sources
                    .iter()
                    .map(|source| source.to_string_lossy())
                    .collect();
                let sources = if sources.is_empty() {
                    "the files given to `run` or `ingest`".to_owned()
                } else {
                    sources.join(", ")
                };
                let line = format!(
                    "view {}: {}, from {sources}",
                    view.name,
                    view.spec.definition()
                );
                writeln!(out, "{}", printable(line.as_bytes()))?;
            }
            Ok(())
        })
    }
}
