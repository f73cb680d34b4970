//! `topnd -c conf.json` with no command: the job and the output of the Go program topN.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;

use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::output::Stdout;
use crate::cli::{one_off, usage};
use crate::key::{KeyOptions, KeySpec};

pub fn run(globals: Globals) -> Result<()> {
    let context = Context::new(globals, SystemConfig::Never)?;
    let Some(file) = context.config.source_file.clone() else {
        return Err(usage(
            "the configuration has no `sourceFile` to count; for its `sources`, use `topnd run` or `topnd ingest`",
        ));
    };
    let options = KeyOptions {
        keep_blank: true,
        ..KeyOptions::default()
    };
    let limit = context.number(None);
    let counted = one_off::count(
        &context,
        &[file],
        &Arc::new(KeySpec::new(&options)?),
        None,
        one_off::places_for(limit),
    )?;
    one_off::check(&counted)?;
    let mut ranking = context.read_scratch(&counted.scratch, false, |counts| {
        one_off::rank(&context, &counted, counts, limit)
    })?;
    Stdout::write(|out| {
        for rank in 1.. {
            let Some(row) = ranking.next_row()? else {
                break;
            };
            write!(out, "{rank}. string: ")?;
            out.write_all(&row.key)?;
            writeln!(out, " occurs: {}", row.amount.count)?;
        }
        Ok(())
    })
}
