//! Seeded properties of the whole pipeline, from files to rows, against a plain map.

mod ageing;
mod faults;
mod heads;
mod measures;
mod one_off;
mod records;
mod windows;
mod zones;

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use jiff::tz::TimeZone;
use tempfile::TempDir;

use crate::budget::Budget;
use crate::expr::ViewSpec;
use crate::ingest::{DiskLimits, IngestSettings, Ingester, Mode, ViewSettings};
use crate::query::{self, Counts, Ranking, Top, Workspace};
use crate::store::{Amount, DAY, RejectLimits, Retention, Role, Run, Store};

/// A Monday at midnight, in 2027.
const EPOCH: i64 = 1_799_020_800;

const HOUR: i64 = 3600;

type Rows = Vec<(Vec<u8>, Amount)>;

#[derive(Default)]
struct Model(BTreeMap<Vec<u8>, Amount>);

impl Model {
    fn add(&mut self, key: impl AsRef<[u8]>, whole_sum: i64) {
        let amount = Amount {
            count: 1,
            sum: i128::from(whole_sum) * 1_000_000_000,
        };
        self.0
            .entry(key.as_ref().to_vec())
            .or_default()
            .add(amount)
            .unwrap();
    }

    fn top(&self, limit: usize, has_sum: bool) -> Rows {
        let mut rows: Rows = self.0.clone().into_iter().collect();
        rows.sort_by_key(|(_, amount)| std::cmp::Reverse(amount.measure(has_sum)));
        rows.truncate(limit);
        rows
    }
}

/// The `limit` highest counts, or sums where there are any.
fn highest<'a>(counts: &'a Counts, limit: usize, space: &'a Workspace) -> Top<'a> {
    Top::new(counts, counts.has_sum(), limit, space)
}

fn top(counts: &Counts, limit: usize, space: &Workspace) -> anyhow::Result<Ranking> {
    highest(counts, limit, space).rank()
}

fn rows(ranking: Ranking) -> Rows {
    query::Rows::from(ranking)
        .into_vec()
        .unwrap()
        .into_iter()
        .map(|row| {
            let sum = if let [Some(sum), _] = row.figures[..] {
                sum.0
            } else {
                0
            };
            (
                row.key,
                Amount {
                    count: row.count,
                    sum,
                },
            )
        })
        .collect()
}

#[track_caller]
fn assert_same(found: &Rows, expected: &Rows, case: &str) {
    let difference = found.iter().zip(expected).position(|(a, b)| a != b);
    assert_eq!(
        difference.map(|at| (at, &found[at], &expected[at])),
        None,
        "{case}"
    );
    assert_eq!(found.len(), expected.len(), "{case}");
}

/// Often far below what users may ask for, so that small inputs fill every buffer.
fn workspace(rng: &mut Rng, dir: &Path) -> Workspace {
    let working = [200_000, 1_000_000, 20_000_000][rng.usize(..3)];
    Workspace {
        budget: Budget {
            threads: rng.usize(1..5),
            max_line: 100_000,
            working,
            ample_batch: None,
        },
        tmp_dir: dir.to_owned(),
        records_per_thread: 2_000,
    }
}

fn spec(options: serde_json::Value) -> Arc<ViewSpec> {
    Arc::new(ViewSpec::new(&serde_json::from_value(options).unwrap()).unwrap())
}

/// A key from a skewed distribution, or from a flat one with many ties.
fn key(rng: &mut Rng, keys: u32, skewed: bool) -> String {
    let rank = if skewed {
        f64::from(keys).powf(rng.f64()) as u32
    } else {
        rng.u32(..keys)
    };
    let padding = if rank % 4001 == 4000 {
        70_000
    } else {
        rank as usize % 70
    };
    format!(
        "{:x}{}",
        rank.wrapping_mul(0x9e37_79b9),
        "-".repeat(padding)
    )
}

/// One log and the lasting store that follows it.
struct Lasting {
    dir: TempDir,
    settings: IngestSettings,
}

impl Lasting {
    fn new(rng: &mut Rng, spec: Arc<ViewSpec>, retention: Option<Retention>) -> Lasting {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("log"), "").unwrap();
        let settings = IngestSettings {
            store_dir: dir.path().join("store"),
            views: vec![ViewSettings {
                name: "v".into(),
                spec,
                sources: vec![dir.path().join("log")],
                retention,
            }],
            default_view: None,
            mode: Mode::Merge,
            from_end: false,
            finish: false,
            rotated: Vec::new(),
            disk: DiskLimits {
                max_disk: None,
                min_free: Some(0),
            },
            rejects: RejectLimits::default(),
            budget: workspace(rng, dir.path()).budget,
            zone: TimeZone::UTC,
        };
        Lasting { dir, settings }
    }

    fn log(&self) -> PathBuf {
        self.dir.path().join("log")
    }

    fn append(&self, text: &str) {
        OpenOptions::new()
            .append(true)
            .open(self.log())
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    fn open(&self) -> Store {
        Store::open(&self.settings.store_dir, Role::Command).unwrap()
    }

    /// Commits after a random number of chunks each time.
    fn ingest(&self, store: &mut Store, rng: &mut Rng, now: i64) -> crate::count::Result<()> {
        let mut ingester = Ingester::start(store, &self.settings)?;
        while !ingester.step(now, |_| rng.bool())?.caught_up {}
        Ok(())
    }
}

#[track_caller]
fn verify(store: &Store) {
    let snapshot = store.snapshot().unwrap();
    let catalog = snapshot.catalog().unwrap();
    assert_eq!(&catalog, store.catalog());
    crate::store::verify(&snapshot, &catalog).unwrap();
}

fn runs(store: &Store) -> Vec<Run> {
    let mut runs = Vec::new();
    let collect = |run| {
        runs.push(run);
        Ok(())
    };
    store.snapshot().unwrap().each_run(None, collect).unwrap();
    runs
}
