use super::*;
use crate::count::CountError;
use crate::ingest::{Counted, OneOff, Places};
use crate::query::Marks;
use crate::store::Window;

fn count(paths: &[PathBuf], spec: &Arc<ViewSpec>, places: Places, space: &Workspace) -> Counted {
    let one_off = OneOff {
        sources: &Vec::from_iter(paths.iter().cloned().map(Into::into)),
        budget: space.budget,
        tmp_dir: &space.tmp_dir,
        zone: TimeZone::UTC,
        now: EPOCH,
    };
    one_off.count(spec, places, &|_, _| {}).unwrap()
}

fn read<T>(counted: &Counted, read: impl FnOnce(&Counts) -> T) -> T {
    let snapshot = counted.scratch.store.snapshot().unwrap();
    let catalog = counted.scratch.store.catalog();
    read(&Counts::new(&snapshot, catalog, &catalog.views[0], Window::ALL).unwrap())
}

#[test]
fn the_top_equals_a_plain_map_whatever_the_threads_memory_and_files() {
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let dir = tempfile::tempdir().unwrap();
        let space = workspace(&mut rng, dir.path());
        let has_sum = seed % 3 == 0;
        let keys = [5, 8_000, 1_000_000][rng.usize(..3)];
        let skewed = rng.bool();
        let mut model = Model::default();
        let mut write = |index: usize| {
            let mut text = String::new();
            let ending = ["\n", "\r\n"][rng.usize(..2)];
            for _ in 0..[0, 3, 60_000][rng.usize(..3)] {
                let key = key(&mut rng, keys, skewed);
                let sum = if has_sum { rng.i64(-2..4) } else { 0 };
                text += &if has_sum {
                    format!("{sum} {key}{ending}")
                } else {
                    format!("{key}{ending}")
                };
                model.add(key, sum);
            }
            let path = dir.path().join(index.to_string());
            std::fs::write(&path, if rng.bool() { text.trim_end() } else { &text }).unwrap();
            path
        };
        let paths: Vec<PathBuf> = (0..4).map(&mut write).collect();
        let spec = spec(if has_sum {
            serde_json::json!({"fields": 2, "sum": 1})
        } else {
            serde_json::json!({})
        });

        let located = count(&paths, &spec, Places::Input, &space);
        for limit in [1, 100, 3000] {
            let found = read(&located, |counts| {
                highest(counts, limit, &space).by_input(located.reread.as_ref().unwrap())
            });
            assert_same(
                &rows(found.unwrap()),
                &model.top(limit, has_sum),
                &format!("seed {seed}, {limit} from the input"),
            );
        }
        let with_text = count(&paths, &spec, Places::Text, &space);
        for limit in [7, usize::MAX] {
            let found = read(&with_text, |counts| top(counts, limit, &space));
            assert_same(
                &rows(found.unwrap()),
                &model.top(limit, has_sum),
                &format!("seed {seed}, {limit} from text"),
            );
        }
    }
}

#[test]
fn a_file_that_changed_before_its_keys_were_fetched_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let space = workspace(&mut Rng::with_seed(0), dir.path());
    let path = [dir.path().join("log")];
    // Few lines are fetched one by one, and a mass of ties in a pass over the file.
    for lines in [10, 30_000] {
        let text = |letter| {
            (0..lines)
                .map(|line| format!("{letter}{line}\n"))
                .collect::<String>()
        };
        for changed in [text("b"), text("bb")] {
            std::fs::write(&path[0], text("a")).unwrap();
            let counted = count(&path, &spec(serde_json::json!({})), Places::Input, &space);
            std::fs::write(&path[0], changed).unwrap();
            let outcome = read(&counted, |counts| {
                highest(counts, 3, &space).by_input(counted.reread.as_ref().unwrap())
            });
            let error = outcome.err().unwrap().downcast().unwrap();
            assert!(matches!(error, CountError::Changed(name) if name.ends_with("log")));
        }
    }
}

#[test]
fn marks_that_outgrow_memory_come_in_ranges_and_miss_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let path = [dir.path().join("log")];
    // Enough bytes for several sections of positions.
    let line = |number: u64| format!("{:999}\n", number % 36_000);
    std::fs::write(&path[0], (0..40_000).map(line).collect::<String>()).unwrap();
    let space = Workspace {
        budget: Budget {
            threads: 2,
            max_line: 1000,
            working: 100_000,
            ample_batch: None,
        },
        tmp_dir: dir.path().into(),
        records_per_thread: 2_000,
    };
    let counted = count(&path, &spec(serde_json::json!({})), Places::Input, &space);
    let mut positions = Vec::new();
    let mut ranges = 0;
    let mut from = Some(0);
    while let Some(start) = from {
        let marks = read(&counted, |counts| {
            Marks::of(counts, start, &space, |_| true)
        })
        .unwrap();
        (from, ranges) = (marks.end, ranges + 1);
        positions.extend(marks.into_positions());
    }
    assert!(ranges > 1);
    assert!(
        positions
            .into_iter()
            .eq((0..36_000).map(|number| number * 1000))
    );
}
