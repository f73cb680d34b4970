//! Checks everything that a store holds against everything else that it says.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use redb::{Builder, DatabaseError};

use super::Result;
use super::database::{BareFile, Catalog, FILE_NAME, Snapshot, Table};
use super::error::{StoreError, ensure, guarded};
use super::runs::{
    Amount, Digest, HEAD_LEN, OrderedScan, Run, RunSet, Scanner, Step, add_up_steps,
};
use super::span::Window;
use super::view::{Content, Tallies, View};
use crate::hash::{Hash, Hasher, KeyBatch};
use crate::store::ids::TableId;
use crate::value::Value;

const SCAN_BYTES: usize = 1 << 20;

/// Returns the number of runs and of records checked.
pub fn verify(snapshot: &Snapshot, catalog: &Catalog) -> Result<(u64, u64)> {
    // The runs are read below, from the table that the store's format has them in.
    for table in Table::ALL.into_iter().filter(|&table| table != Table::Runs) {
        snapshot.each_row(table, |_, _| Ok(()))?;
    }
    snapshot.each_reading(|_, _, _| Ok(()))?;
    snapshot.each_time_row(|_, _| Ok(()))?;
    let hasher = catalog.hasher();
    let mut held_lines = foldhash::HashMap::default();
    let mut runs = 0;
    let mut records = 0;
    let mut bytes = 0;
    snapshot.each_run(None, |run| {
        bytes += run.held_bytes();
        let Some(view) = catalog.owner(&run) else {
            return Ok(());
        };
        let set = RunSet::of(snapshot, view, vec![run]);
        if set.runs[0].table == TableId::KEYS {
            *held_lines.entry(view.id).or_insert(0) += set.total()?.count;
        }
        let set = set.unfiltered();
        records += verify_run(&set, &set.runs[0], view, &hasher)?;
        runs += 1;
        Ok(())
    })?;
    ensure(snapshot.format == 1 || bytes == catalog.run_bytes, || {
        "the runs do not have the size that the catalog says".into()
    })?;
    for view in &catalog.views {
        let held = held_lines.get(&view.id).copied().unwrap_or(0);
        verify_tallies(view, held + catalog.gaps(view.id).lines)?;
    }
    Ok((runs, records))
}

fn verify_run(set: &RunSet, run: &Run, view: &View, hasher: &Hasher) -> Result<u64> {
    let check = |holds, what: &str| {
        ensure(holds, || {
            format!("run {} of the view `{}`: {what}", run.id, view.name)
        })
    };
    let mut head = set.head(run, set.layout.sums, HEAD_LEN, 0..=Hash::MAX)?;
    head.records.sort_unstable_by_key(|record| record.hash);
    let mut heavy = head.records.iter();
    let mut lookup = set.lookup(run);
    let mut texts = set.text(run);
    let mut buffer = Vec::new();
    let mut keys = KeyBatch::default();
    let mut stored = Vec::new();
    let mut computed = Vec::new();
    let mut rehash = |keys: &mut KeyBatch, stored: &mut Vec<Hash>| {
        hasher.hash_all(keys, &mut computed);
        let agree = computed == *stored;
        keys.clear();
        stored.clear();
        check(agree, "a key does not have its hash")
    };
    let mut digest = Digest::new(run, set.layout);
    let mut steps = Vec::new();
    let mut previous = None;
    let scan = || Scanner::with_steps(set, 0..=Hash::MAX, SCAN_BYTES, Some(|time| time));
    let mut lists = (set.content == Content::Values).then(|| OrderedScan::new(scan()));
    set.cursor(run).each_through(Hash::MAX, |record, series| {
        let is_in_order = previous.replace(record.hash) < Some(record.hash);
        check(is_in_order, "records are out of order")?;
        let passes = lookup.passes_filter(record.hash)?;
        check(passes, "the Bloom filter lacks a key")?;
        if (head.cut).is_none_or(|cut| record.amount.measure(set.layout.sums) > cut) {
            check(heavy.next() == Some(&record), "the head lacks a key")?;
        }
        let mut amount = Amount::default();
        steps.clear();
        series.each(|step| {
            check(run.extent.holds(step.time), "a step is outside the run")?;
            steps.push(step);
            amount.add(step.amount)
        })?;
        check(amount == record.amount, "a series misses its total")?;
        digest.add(record, &steps)?;
        if let Some(lists) = &mut lists {
            let is_there = lists.seek(record.hash)?.is_some();
            return check(
                is_there && are_sound(lists, &steps)?,
                "a key's values are wrong",
            );
        }
        if set.content == Content::Totals {
            return Ok(());
        }
        keys.push(texts.read(record.offset, record.len, &mut buffer)?);
        stored.push(record.hash);
        match keys.bytes() > 1 << 20 {
            true => rehash(&mut keys, &mut stored),
            false => Ok(()),
        }
    })?;
    rehash(&mut keys, &mut stored)?;
    check(
        heavy.next().is_none(),
        "the head has a key that the run lacks",
    )?;
    let found = &digest.run;
    check(run.has_negative || !found.has_negative, "a sum is negative")?;
    if !run.is_merge_input() {
        let agree = (found.records, found.total) == (run.records, run.total);
        check(agree, "the records miss their total")?;
        let agree = run.series_grain().is_none() || digest.timeline() == set.timeline_of(run)?;
        check(agree, "the series miss the timeline")?;
    }
    Ok(found.records)
}

/// Whether the values of the key that `lists` stands at are in order, and add up to `steps`.
fn are_sound(lists: &mut OrderedScan, steps: &[Step]) -> Result<bool> {
    let mut are_sound = true;
    let mut rank_before = None;
    let mut text_before = Vec::new();
    let mut found: Vec<Step> = Vec::new();
    lists.each_value(|value, _, value_steps| {
        let before = rank_before.replace(value.rank).map(|rank| Value {
            rank,
            text: &text_before,
        });
        are_sound &= before < Some(value);
        value.text.clone_into(&mut text_before);
        are_sound &= !value.rank.needs_text() || Value::of_text(value.text) == value;
        found.append(value_steps);
        match found.len() > 4 * steps.len() {
            true => add_up_steps(&mut found),
            false => Ok(()),
        }
    })?;
    add_up_steps(&mut found)?;
    Ok(are_sound && found == steps)
}

fn verify_tallies(view: &View, held: u64) -> Result<()> {
    let Tallies { read, counted, .. } = view.tallies;
    let fates = view.tallies.fates().map(|(lines, _)| lines);
    let fault = |what: &str| format!("the view `{}`: {what}", view.name);
    ensure(read == fates.iter().sum::<u64>(), || {
        fault("the tallies do not add up")
    })?;
    let known = held + view.forgotten;
    let has_dropped = view.kept_from() > Window::ALL.since;
    ensure(known == counted || has_dropped && known < counted, || {
        fault("the runs do not hold the lines counted")
    })
}

/// Checks the pages in which redb keeps track of free space, which only a writer reads.
///
/// redb checks them only for a process that has the file to itself. So it is shown the file through
/// a backend that takes no locks and writes nothing, and is stopped once it has verified the checksums.
pub(super) fn verify_system_pages(dir: &Path, cache_bytes: usize) -> Result<()> {
    /// A repair that reports more progress than this has found the last commit whole.
    const VERIFIED: f64 = 0.5;
    let file = File::open(dir.join(FILE_NAME))?;
    let header = || {
        let mut page = [0; 4096];
        file.read_exact_at(&mut page, 0).map(|()| page)
    };
    let before = header()?;
    let backend = BareFile::Unwritten(file.try_clone()?);
    let is_whole = Arc::new(AtomicBool::new(false));
    let verdict = Arc::clone(&is_whole);
    let mut builder = Builder::new();
    builder
        .set_cache_size(cache_bytes)
        .set_check_integrity_on_open(true)
        .set_repair_callback(move |repair| {
            if repair.progress() > 0.0 {
                verdict.store(repair.progress() > VERIFIED, Ordering::Relaxed);
                repair.abort();
            }
        });
    let opened = guarded(|| match builder.create_with_backend(backend) {
        Ok(_) | Err(DatabaseError::RepairAborted) => Ok(()),
        Err(error) => Err(error.into()),
    });
    // A writer that has committed meanwhile has reused pages, and has written these anew.
    if header()? != before {
        return Ok(());
    }
    match opened {
        Ok(()) | Err(StoreError::Damaged(_)) => ensure(is_whole.load(Ordering::Relaxed), || {
            "a page that tracks free space is wrong".into()
        }),
        Err(error) => Err(error),
    }
}
