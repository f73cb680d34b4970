use super::*;
use crate::query::{Counts, Question};
use crate::store::{Grain, Scope, Window};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

fn brute_force(lines: &[(i64, String)], window: Window) -> Model {
    let mut model = Model::default();
    lines
        .iter()
        .filter(|(time, _)| (window.since..window.until).contains(time))
        .for_each(|(_, key)| model.add(key, 0));
    model
}

fn up_to_one_of(rng: &mut Rng, bounds: &[i64]) -> i64 {
    let bound = bounds[rng.usize(..bounds.len())];
    rng.i64(1..bound)
}

fn timed(rng: &mut Rng, retention: Retention) -> Lasting {
    Lasting::new(
        rng,
        spec(serde_json::json!({"fields": 2, "time": 1})),
        Some(retention),
    )
}

#[test]
fn any_window_equals_a_brute_force_count_of_the_span_that_it_reports() {
    let (mut roll_ups, mut days, mut widened) = (0, 0, 0);
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let keep = [
            None,
            None,
            Some(2 * HOUR + 600),
            Some(3 * HOUR + 600),
            Some(3 * DAY),
        ][seed as usize % 5];
        let retention = Retention {
            minutes: 3 * HOUR,
            hours: 2 * DAY,
            keep,
        };
        let mut lasting = timed(&mut rng, retention);
        let (mut store, mut now, mut lines, mut was_shed) =
            (lasting.open(), EPOCH, Vec::new(), false);
        for step in 0..40 {
            now += up_to_one_of(&mut rng, &[120, HOUR, HOUR, DAY]);
            let spread = [90, HOUR, 9 * HOUR, 5 * DAY][rng.usize(..4)];
            let new: Vec<_> = (0..rng.usize(..40))
                .map(|_| (now - rng.i64(-30..spread), key(&mut rng, 40, true)))
                .collect();
            lasting.append(
                &new.iter()
                    .map(|(time, key)| format!("{time} {key}\n"))
                    .collect::<String>(),
            );
            lines.extend(new);
            if rng.usize(..8) == 0 {
                drop(store);
                store = lasting.open();
            }
            // Now and then the disk limit bites, or the configuration keeps minutes for longer.
            let sheds = seed % 5 == 1 && rng.usize(..10) == 0;
            lasting.settings.disk.max_disk = sheds.then(|| store.catalog().held_bytes() + 50_000);
            lasting.settings.views[0].retention = Some(Retention {
                minutes: rng.i64(3..5) * HOUR,
                ..retention
            });
            was_shed |= sheds;
            lasting.ingest(&mut store, &mut rng, now).unwrap();
            for _ in 0..rng.usize(..4) {
                let quota = [300, 1 << 30][rng.usize(..2)];
                store
                    .tidy(Scope::UpTo(u64::MAX), quota, &lasting.settings.budget, now)
                    .unwrap();
            }
            verify(&store);

            let (snapshot, catalog) = (store.snapshot().unwrap(), store.catalog());
            let (view, space) = (&catalog.views[0], workspace(&mut rng, lasting.dir.path()));
            roll_ups += catalog.runs.values().filter(|run| run.rolled_up).count();
            days += catalog
                .runs
                .values()
                .filter(|run| run.span.unwrap().grain == Grain::Day)
                .count();
            let kept_from = view.widen(Window::ALL).since;
            assert!(
                was_shed || kept_from <= keep.map_or(Window::ALL.since, |keep| now - keep),
                "dropped too early"
            );
            for _ in 0..6 {
                let since = now - up_to_one_of(&mut rng, &[HOUR, DAY, 9 * DAY]);
                let until = rng.bool().then(|| rng.i64(since + 1..now + 60));
                let question = Question {
                    since: (rng.usize(..5) > 0).then_some(since),
                    until,
                    versus: None,
                };
                let (counts, coverage) = question.counts(&snapshot, catalog, view, now).unwrap();
                let (asked, case) = (
                    question.window(now),
                    format!("seed {seed}, step {step}, {question:?}, {coverage:?}"),
                );
                let span = coverage.window.unwrap_or(Window { since: 0, until: 0 });
                let expected = brute_force(&lines, span);
                assert_same(
                    &rows(counts.top(usize::MAX, None, &space).unwrap()),
                    &expected.top(usize::MAX, false),
                    &case,
                );
                assert_eq!(
                    counts.total().unwrap().count,
                    expected.0.values().map(|amount| amount.count).sum::<u64>(),
                    "{case}"
                );
                let kept = asked.since.max(kept_from)..asked.until;
                assert!(
                    lines
                        .iter()
                        .all(|(time, _)| !kept.contains(time)
                            || (span.since..span.until).contains(time)),
                    "{case}"
                );
                assert!(
                    !coverage.widened || asked.since < now - 3 * HOUR,
                    "minutes that are kept were not used: {case}"
                );
                widened += usize::from(coverage.widened);
            }
        }
    }
    assert!(
        roll_ups > 100 && days > 100 && widened > 100,
        "{roll_ups}, {days}, {widened}"
    );
}

#[test]
fn a_comparison_ranks_every_key_of_both_windows_by_its_increase() {
    let mut rng = Rng::with_seed(1);
    let lasting = timed(
        &mut rng,
        Retention {
            minutes: 3 * HOUR,
            ..Retention::default()
        },
    );
    let lines: Vec<_> = (0..5000)
        .map(|_| (EPOCH - rng.i64(0..8 * HOUR), key(&mut rng, 300, true)))
        .collect();
    lasting.append(
        &lines
            .iter()
            .map(|(time, key)| format!("{time} {key}\n"))
            .collect::<String>(),
    );
    let mut store = lasting.open();
    lasting.ingest(&mut store, &mut rng, EPOCH).unwrap();
    let (snapshot, catalog) = (store.snapshot().unwrap(), store.catalog());
    for (length, back) in [(300, HOUR), (2 * HOUR, 600), (300, 5 * HOUR)] {
        let question = Question {
            since: Some(EPOCH - length),
            until: Some(EPOCH),
            versus: Some(back),
        };
        let (counts, coverage) = question
            .counts(&snapshot, catalog, &catalog.views[0], EPOCH)
            .unwrap();
        let (window, baseline) = (coverage.window.unwrap(), coverage.baseline.unwrap());
        assert_eq!(
            (baseline, coverage.widened),
            (window.shifted(-back), back > 3 * HOUR)
        );
        let mut changes: BTreeMap<Vec<u8>, i128> = BTreeMap::new();
        for (sign, window) in [(1, window), (-1, baseline)] {
            for (key, amount) in brute_force(&lines, window).0 {
                *changes.entry(key).or_default() += sign * i128::from(amount.count);
            }
        }
        let mut expected: Vec<_> = changes.into_iter().collect();
        expected.sort_by_key(|(_, change)| -change);
        let ranking = counts
            .top(usize::MAX, None, &workspace(&mut rng, lasting.dir.path()))
            .unwrap();
        let found: Vec<_> = ranking
            .into_rows(usize::MAX)
            .unwrap()
            .into_iter()
            .map(|row| (row.key, row.score))
            .collect();
        assert_eq!(found, expected);
    }
}

#[test]
fn wild_timestamps_share_the_present_minute_and_expire_nothing() {
    let mut rng = Rng::with_seed(2);
    let lasting = timed(
        &mut rng,
        Retention {
            keep: Some(DAY),
            ..Retention::default()
        },
    );
    let wild: String = (2100..2600)
        .flat_map(|year| [year, year - 700])
        .map(|year| format!("{year}-01-01T00:00:00Z wild\n"))
        .collect();
    lasting.append(&format!("{} good\n{wild}", EPOCH - HOUR));
    let mut store = lasting.open();
    lasting.ingest(&mut store, &mut rng, EPOCH).unwrap();
    lasting.ingest(&mut store, &mut rng, EPOCH + 60).unwrap();
    let (snapshot, catalog) = (store.snapshot().unwrap(), store.catalog());
    let view = &catalog.views[0];
    assert_eq!((catalog.runs.len(), view.tallies.misdated), (2, 1000));
    let total = |since, until| {
        Counts::new(&snapshot, catalog, view, Window { since, until })
            .total()
            .unwrap()
            .count
    };
    assert_eq!(
        (total(EPOCH - DAY, EPOCH), total(EPOCH, EPOCH + 60)),
        (1, 1000)
    );
}
