//! `topnd rejects`

use std::io::{self, Seek, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use crate::cli::context::{Context, Flags, Globals, SystemConfig, ViewArgs};
use crate::cli::output::TextOrJson;
use crate::expr::KeyOptions;
use crate::ingest::retry_rejects;
use crate::query::{instant, mistake};
use crate::render::{Stdout, key_fields, on_one_line, print_line};
use crate::store::{Reject, RejectSet, View};
use crate::value::printable;

/// List the lines that gave no key, or count them after all
#[derive(clap::Args)]
#[command(after_help = "\
A listed line is VIEW, SOURCE:LINE, OFFSET, REASON and the text, separated by tabs.

Examples:
  topnd rejects --view clients
  topnd rejects --retry -c conf.json         after correcting `input` there
  topnd rejects --retry --input json         for every view")]
pub struct Args {
    /// Count those that can now be read, once; the daemon must be stopped
    #[arg(long)]
    retry: bool,

    /// json prints one object a line
    #[arg(
        short,
        long,
        value_name = "FORMAT",
        default_value = "text",
        conflicts_with = "retry"
    )]
    output: TextOrJson,

    #[command(flatten)]
    views: ViewArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let flags = Flags::new(globals, self.views.clone());
        let context = Context::of(flags, SystemConfig::ForStore)?;
        context.announce_store();
        if self.retry {
            return self.retry(&context);
        }
        if self.views.keys != KeyOptions::default() {
            return Err(mistake("key and input options go with --retry"));
        }
        // A pager may hold the output for hours, and the read transaction must not wait for it.
        let scratch = || format!("cannot write to {}", context.engine.space.tmp_dir.display());
        let mut listing = io::BufWriter::new(
            tempfile::tempfile_in(&context.engine.space.tmp_dir).with_context(scratch)?,
        );
        context.engine.read_store(|snapshot, catalog| {
            let named = |name| context.engine.view(catalog, Some(name));
            let only = self.views.view.as_deref().map(named).transpose()?;
            snapshot.each_reject_set(|set| {
                let is_wanted =
                    |view: &&View| !view.staged && only.is_none_or(|only| only.id == view.id);
                if let Some(view) = catalog.view(set.view).filter(is_wanted) {
                    (self.write(&view.name, &set, &mut listing)).with_context(scratch)?;
                }
                Ok(ControlFlow::Continue(()))
            })
        })?;
        listing.rewind().with_context(scratch)?;
        Stdout::write(|out| Ok(io::copy(listing.get_mut(), out).map(drop)?))
    }

    fn write(&self, view: &str, set: &RejectSet, out: &mut impl Write) -> io::Result<()> {
        for reject in &set.rejects {
            let Reject { offset, line, .. } = reject;
            if self.output == TextOrJson::Json {
                let text = key_fields("text", &reject.text);
                let place = json!({
                    "view": view, "source": set.source, "line": line, "offset": offset,
                    "time": instant(set.time), "reason": reject.reason, "truncated": reject.truncated,
                });
                write!(out, "{{{text},{}", &place.to_string()[1..])?;
            } else {
                let source = printable(set.source.as_bytes());
                let reason = printable(reject.reason.as_bytes());
                write!(out, "{view}\t{source}:{line}\t{offset}\t{reason}\t")?;
                out.write_all(&on_one_line(&reject.text))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn retry(self, context: &Context) -> Result<()> {
        let findings = context.engine.write_store(|store| {
            let catalog = store.catalog();
            let views = match self.views.view.is_some() || self.views.keys.defines_key() {
                true => vec![context.engine.view(catalog, Some(self.views.name()))?],
                false => catalog.visible_views().collect(),
            };
            let correct = |view: &View| Ok((view.id, Arc::new(context.corrected_spec(view)?)));
            let views = views.into_iter().map(correct).collect::<Result<Vec<_>>>()?;
            Ok(retry_rejects(
                store,
                &views,
                &context.engine.space.budget,
                TimeZone::system(),
                Timestamp::now().as_second(),
            )?)
        })?;
        let all = findings.total();
        let retried = all.read;
        let counted = all.counted;
        let rejected = all.rejected;
        let dropped = all.filtered + all.blank;
        print_line(format!(
            "{retried} retried: {counted} counted, {dropped} filtered, {rejected} still rejected"
        ))
    }
}
