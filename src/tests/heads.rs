use super::*;
use crate::hash::KeyBatch;
use crate::store::{Effort, Window};

#[test]
fn heads_scans_and_look_ups_agree_at_every_stage_of_merging() {
    let mut proven = 0;
    let mut unproven = 0;
    let mut unfinished_merges = 0;
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let has_sum = seed % 3 > 0;
        let least_sum = -i64::from(seed % 6 == 1);
        let keys = [900, 3_000, 200_000][rng.usize(..3)];
        let skewed = seed % 4 > 0;
        let options = if has_sum {
            serde_json::json!({"fields": 2, "sum": 1})
        } else {
            serde_json::json!({"fields": 2})
        };
        let lasting = Lasting::new(&mut rng, spec(options), None);
        let mut store = lasting.open();
        let mut model = Model::default();
        for stage in 0..8 {
            let mut text = String::new();
            for _ in 0..[20, 9_000][rng.usize(..2)] {
                let key = key(&mut rng, keys, skewed);
                let sum = if has_sum { rng.i64(least_sum..3) } else { 0 };
                text += &format!("{sum} {key}\n");
                model.add(key, sum);
            }
            lasting.append(&text);
            lasting.ingest(&mut store, &mut rng, EPOCH).unwrap();
            for _ in 0..rng.usize(..3) {
                store
                    .compact_step(Effort::Everything, 100_000, &lasting.settings.budget, EPOCH)
                    .unwrap();
            }
            verify(&store);
            unfinished_merges += usize::from(runs(&store).iter().any(Run::is_merging));

            let snapshot = store.snapshot().unwrap();
            let catalog = store.catalog();
            let counts = Counts::new(&snapshot, catalog, &catalog.views[0], Window::ALL).unwrap();
            let space = workspace(&mut rng, lasting.dir.path());
            for limit in [1, 20, 1500] {
                let expected = model.top(limit, has_sum);
                let case = format!("seed {seed}, stage {stage}, top {limit}");
                assert_same(
                    &rows(highest(&counts, limit, &space).by_scan(None, None).unwrap()),
                    &expected,
                    &case,
                );
                let roomy = Workspace {
                    budget: Budget {
                        working: 50_000_000,
                        ..space.budget
                    },
                    ..space.clone()
                };
                let from_heads = highest(&counts, limit, &roomy).by_heads(None).unwrap();
                *if from_heads.is_some() {
                    &mut proven
                } else {
                    &mut unproven
                } += 1;
                from_heads
                    .into_iter()
                    .for_each(|ranking| assert_same(&rows(ranking), &expected, &case));
            }

            let asked: Vec<String> = (0..300).map(|_| key(&mut rng, 2 * keys, false)).collect();
            let mut batch = KeyBatch::default();
            asked.iter().for_each(|key| batch.push(key.as_bytes()));
            let expected: Vec<Amount> = asked
                .iter()
                .map(|key| model.0.get(key.as_bytes()).copied().unwrap_or_default())
                .collect();
            assert_eq!(
                counts.amounts(&batch, 2).unwrap(),
                expected,
                "seed {seed}, stage {stage}"
            );
        }
        while store
            .compact_step(Effort::Everything, 1 << 20, &lasting.settings.budget, EPOCH)
            .unwrap()
            > 0
        {}
        assert_eq!(
            runs(&store)
                .iter()
                .map(|run| run.records)
                .collect::<Vec<_>>(),
            [model.0.len() as u64]
        );
    }
    assert!(
        proven > 50 && unproven > 50 && unfinished_merges > 10,
        "{proven}, {unproven}, {unfinished_merges}"
    );
}
