//! Narrowing and regrouping stored keys after the fact.

use anyhow::Result;

use super::context::Context;
use super::usage;
use crate::count::{Counter, Scratch};
use crate::key::Narrowing;
use crate::query::{Counts, Ranking};
use crate::store::StoreError;

/// Small enough parts that the scratch store can merge between them.
const RECORDS_PER_PART: u64 = 1 << 20;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Narrowing")]
pub struct NarrowArgs {
    /// Only keys that match (repeatable)
    #[arg(short, long, value_name = "RE", allow_hyphen_values = true)]
    grep: Vec<String>,

    /// No keys that match (repeatable)
    #[arg(short, long, value_name = "RE", allow_hyphen_values = true)]
    vgrep: Vec<String>,

    /// Only keys whose columns meet this, such as 'status>=500' (repeatable)
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<String>,

    /// Regroup by some of the key's columns
    #[arg(long, value_name = "NAME,...")]
    by: Vec<String>,
}

impl NarrowArgs {
    pub fn narrowing(&self, columns: &[String], context: &Context) -> Result<Narrowing> {
        let resources = &context.config.resources;
        Narrowing::within(
            columns,
            &self.grep,
            &self.vgrep,
            &self.conditions,
            &self.by,
            resources,
        )
        .map_err(usage)
    }
}

/// Regrouping counts the narrowed keys again, into a scratch store, so it is exact at any size.
pub fn rank(
    context: &Context,
    counts: &Counts,
    narrowing: &Narrowing,
    limit: usize,
) -> Result<Ranking> {
    if !narrowing.regroups() {
        return Ok(counts.top(limit, Some(narrowing), &context.space)?);
    }
    let mut space = context.space.clone();
    space.budget = space.budget.beside_second_store();
    let budget = space.budget.scaled(3, 4);
    let scan_memory = (space.budget.working - budget.working) / budget.threads;
    let parts = budget
        .threads
        .max((counts.records() / RECORDS_PER_PART) as usize);
    let in_scratch = |error: StoreError| context.blame_scratch(error.into());
    let mut scratch =
        Scratch::new(&context.space.tmp_dir, counts.measure().has_sum, true).map_err(in_scratch)?;
    let regroup = |counter: &mut Counter, work: crossbeam_channel::Receiver<usize>| {
        let groups = [Scratch::MAIN, Scratch::BASELINE].map(|view| counter.group(view));
        let (mut narrowing, mut buffer) = (narrowing.clone(), Vec::new());
        for part in work {
            let read = counts.each_key((part, parts), scan_memory, |key, amount, baseline| {
                let Some(key) = narrowing.apply(key, &mut buffer) else {
                    return Ok(());
                };
                let mut sides = groups
                    .into_iter()
                    .zip([amount, baseline])
                    .filter(|(_, amount)| amount.count > 0);
                sides.try_for_each(|(group, amount)| counter.add(group, key, amount, 0))
            });
            // Kept apart from the errors of the scratch store, so that the right store is named.
            if let Err(error) = read {
                return Ok(Err(error));
            }
        }
        Ok(Ok(()))
    };
    let outcomes = scratch
        .fill(&budget, (0..parts).map(Ok), regroup)
        .map_err(in_scratch)?;
    outcomes.into_iter().collect::<Result<(), StoreError>>()?;
    let compares = counts.baseline_total()?.is_some();
    context.read_scratch(&scratch, compares, |counts| {
        Ok(counts.top(limit, None, &space)?)
    })
}
