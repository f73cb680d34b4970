use super::*;
use crate::expr::KeyFilter;
use crate::hash::KeyBatch;
use crate::store::{Effort, Window};

#[test]
fn heads_scans_and_look_ups_agree_at_every_stage_of_merging() {
    let without_a = KeyFilter::new(&[], &[], &["a".into()], &[], &[]).unwrap();
    // Without and with the filter; from the view's own head and from that by lines.
    let mut proven = [[0; 2]; 2];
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
        if has_sum {
            lasting.ingest(&mut store, &mut rng, EPOCH).unwrap();
            let mut transaction = store.begin().unwrap();
            transaction.catalog.views[0].layout.lines_head = true;
            transaction.commit().unwrap();
        }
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
            let roomy = space.with_budget(Budget {
                working: 50_000_000,
                ..space.budget
            });
            for limit in [1, 20, 1500] {
                let by_sum = has_sum && rng.bool();
                let filter = rng.bool().then_some(&without_a);
                let mut expected = model.top(usize::MAX, by_sum);
                expected.retain(|(key, _)| filter.is_none() || !key.contains(&b'a'));
                expected.truncate(limit);
                for (_, amount) in expected.iter_mut().filter(|_| !by_sum) {
                    amount.sum = 0;
                }
                let case = format!("seed {seed}, stage {stage}, top {limit}");
                let top = |space| Top::new(&counts, by_sum, limit, space);
                assert_same(
                    &rows(top(&space).by_scan(filter, None).unwrap()),
                    &expected,
                    &case,
                );
                let Some(from_heads) = top(&roomy)
                    .by_heads(filter, limit * rng.usize(1..5))
                    .unwrap()
                else {
                    unproven += 1;
                    continue;
                };
                proven[usize::from(filter.is_some())][usize::from(by_sum != has_sum)] += 1;
                assert_same(&rows(from_heads), &expected, &case);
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
        proven.as_flattened().iter().all(|&it| it > 5) && unproven > 50 && unfinished_merges > 10,
        "{proven:?}, {unproven}, {unfinished_merges}"
    );
}
