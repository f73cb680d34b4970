use std::os::unix::fs::FileExt;

use super::*;
use crate::count::CountError;
use crate::store::{Effort, Faults, Reader, StoreError, Window};

fn everything(dir: &Path, space: &Workspace) -> anyhow::Result<Rows> {
    let snapshot = Reader::open(dir)?.snapshot(dir)?;
    let catalog = snapshot.catalog()?;
    let Some(view) = catalog.views.first() else {
        return Ok(Vec::new());
    };
    top(
        &Counts::new(&snapshot, &catalog, view, Window::ALL)?,
        usize::MAX,
        space,
    )
    .map(rows)
}

fn write_lines(lasting: &Lasting, model: &mut Model, rng: &mut Rng, lines: usize) {
    let keys: Vec<String> = (0..lines).map(|_| key(rng, 3000, true)).collect();
    keys.iter().for_each(|key| model.add(key, 0));
    lasting.append(&(keys.join("\n") + "\n"));
}

#[test]
fn a_write_or_sync_that_fails_at_any_point_loses_and_doubles_nothing() {
    let mut rng = Rng::with_seed(3);
    let lasting = Lasting::new(&mut rng, spec(serde_json::json!({})), None);
    let mut store = lasting.open();
    let mut model = Model::default();
    let mut failures = 0;
    let space = workspace(&mut rng, lasting.dir.path());
    for operations in 0..120 {
        write_lines(&lasting, &mut model, &mut rng, 400);
        let faults = Faults::after(operations);
        let outcome = store
            .inject(faults.clone())
            .map_err(CountError::from)
            .and_then(|()| {
                lasting.ingest(&mut store, &mut rng, EPOCH)?;
                while store.compact_step(Effort::Everything, 50_000, &space.budget, EPOCH)? > 0 {}
                Ok(())
            });
        assert_eq!(
            outcome.is_err(),
            faults.struck(),
            "after {operations} operations"
        );
        if let Err(error) = outcome {
            assert!(
                matches!(error, CountError::Store(StoreError::Io(_))),
                "{error}"
            );
            failures += 1;
            // A query beside the failed writer sees one whole commit or the next.
            let seen: u64 = everything(&lasting.settings.store_dir, &space)
                .unwrap()
                .iter()
                .map(|row| row.1.count)
                .sum();
            assert_eq!(seen % 400, 0, "after {operations} operations");
        }
        store.reopen().unwrap();
        lasting.ingest(&mut store, &mut rng, EPOCH).unwrap();
        verify(&store);
        let found = everything(&lasting.settings.store_dir, &space).unwrap();
        assert_same(
            &found,
            &model.top(usize::MAX, false),
            &format!("after {operations} operations"),
        );
    }
    assert!(failures > 60, "{failures}");
}

#[test]
fn damage_anywhere_is_an_error_or_harmless_and_never_a_wrong_count() {
    let mut rng = Rng::with_seed(4);
    let lasting = Lasting::new(&mut rng, spec(serde_json::json!({})), None);
    let mut store = lasting.open();
    let mut model = Model::default();
    for _ in 0..3 {
        write_lines(&lasting, &mut model, &mut rng, 5000);
        lasting.ingest(&mut store, &mut rng, EPOCH).unwrap();
    }
    crate::store::shrink(&mut store, u64::MAX).unwrap();
    store.close().unwrap();
    let dir = &lasting.settings.store_dir;
    let space = workspace(&mut rng, lasting.dir.path());
    let path = dir.join("counts.redb");
    let expected = model.top(usize::MAX, false);
    let whole = std::fs::read(&path).unwrap();
    let mut noticed = 0;
    for page in (0..whole.len()).step_by(4096) {
        for (at, bytes) in [
            (page, vec![0; 4096]),
            (page + rng.usize(..64), vec![rng.u8(..)]),
            (page + rng.usize(..4096), vec![0xff]),
        ] {
            std::fs::write(&path, &whole).unwrap();
            OpenOptions::new()
                .write(true)
                .open(&path)
                .unwrap()
                .write_all_at(&bytes, at as u64)
                .unwrap();
            let verified = Reader::open_checked(dir)
                .and_then(|reader| reader.snapshot(dir))
                .and_then(|snapshot| crate::store::verify(&snapshot, &snapshot.catalog()?));
            match everything(dir, &space) {
                Ok(found) => assert_same(&found, &expected, &format!("damage at {at}")),
                Err(error) => {
                    assert!(verified.is_err(), "verify missed damage at {at}: {error}");
                    noticed += 1;
                }
            }
        }
    }
    assert!(noticed > 100, "{noticed}");
}
