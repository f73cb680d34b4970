//! `topnd compact`

use anyhow::Result;
use jiff::Timestamp;

use crate::cli::context::{Context, Globals};
use crate::render::{print_line, show_bytes};
use crate::store::{self, Effort};

/// The merging done in one commit, and so the most extra space that it takes.
const QUOTA: u64 = 64 << 20;

/// Merge and compress the counts, and return free space to the disk
#[derive(clap::Args)]
#[command(after_help = "\
The daemon must be stopped first. It is safe to interrupt.

Example:
  systemctl stop topnd && topnd compact && systemctl start topnd")]
pub struct Args {}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let engine = Context::for_store(globals)?.engine;
        let dir = engine.store_dir()?;
        let before = engine.write_store(|store| {
            let before = store::disk_usage(dir)?;
            let now = Timestamp::now().as_second();
            let quota = (before / 8)
                .min(store::free_space(dir)?.0 / 4)
                .clamp(1 << 20, QUOTA);
            while store.compact_step(Effort::Everything, quota, &engine.space.budget, now)? > 0 {}
            // The estimate leaves out branches and offsets.
            let needed = store.catalog().held_bytes() / 8 * 9 + QUOTA;
            let is_full = store::free_space(dir)?.0 <= needed;
            let no_room = is_full.then_some("the disk has no room for a copy");
            match store::why_irreplaceable(dir)?.or(no_room) {
                None => store::shrink(store, store::disk_usage(dir)?)?,
                Some(reason) => {
                    log::warn!(
                        "{reason}, so the store is shrunk in place; \
                         if that is interrupted, its next opening reads all of it"
                    );
                    store.shrink_in_place()?;
                }
            }
            Ok(before)
        })?;
        let [before, after] = [before, store::disk_usage(dir)?].map(show_bytes);
        print_line(format!("compacted from {before} to {after}"))
    }
}
