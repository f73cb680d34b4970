use super::*;
use crate::query::{Coverage, Period, TimeSeries, trace_keys};
use crate::store::{Effort, Grain, Horizons, Spans, StoreClock, View, Window};

/// The time, key and sum of each line.
pub type Lines = Vec<(i64, String, i64)>;

pub fn brute_force(lines: &Lines, window: Window) -> Model {
    let mut model = Model::default();
    let inside = lines.iter().filter(|(time, ..)| window.holds(*time));
    inside.for_each(|(_, key, sum)| model.add(key, *sum));
    model
}

pub fn text_of(lines: &Lines) -> String {
    (lines.iter())
        .map(|(time, key, sum)| format!("{time} {key} {sum}\n"))
        .collect()
}

fn up_to_one_of(rng: &mut Rng, bounds: &[i64]) -> i64 {
    let bound = bounds[rng.usize(..bounds.len())];
    rng.i64(1..bound)
}

pub fn timed(rng: &mut Rng, retention: Retention) -> Lasting {
    let options = serde_json::json!({"fields": 2, "time": 1});
    Lasting::new(rng, spec(options), Some(retention))
}

/// Compares the ranking, the total and one key's history with a count of the span reported.
#[track_caller]
pub fn check_window(
    store: &Store,
    lines: &Lines,
    (question, now): (Period, i64),
    space: &Workspace,
    case: &str,
) -> Coverage {
    let snapshot = store.snapshot().unwrap();
    let catalog = store.catalog();
    let view = &catalog.views[0];
    let (counts, coverage) = question
        .counts(&snapshot, catalog, view, None, now)
        .unwrap();
    let case = format!("{case}, {question:?}, {coverage:?}");
    let span = coverage.window.unwrap_or(Window { since: 0, until: 0 });
    let expected = brute_force(lines, span);
    for limit in [3, usize::MAX] {
        let found = rows(top(&counts, limit, space).unwrap());
        assert_same(&found, &expected.top(limit, view.layout.sums), &case);
    }
    let mut total = Amount::default();
    (expected.0.values()).for_each(|&amount| total.add(amount).unwrap());
    assert_eq!(counts.totals().unwrap().window, total, "{case}");
    let asked = question.window(now);
    let is_left_out = |time| time >= view.kept_from() && asked.holds(time) && !span.holds(time);
    assert!(!lines.iter().any(|line| is_left_out(line.0)), "{case}");

    if let Some((key, _)) = expected.top(1, false).pop() {
        let hashes = [catalog.hasher().hash(&key); 2];
        let mut history = TimeSeries::dividing(span, 8, view.horizons.as_ref().unwrap(), None);
        trace_keys(&counts, &hashes, &mut history).unwrap();
        assert_eq!(history.window(), Some(span), "{case}");
        let in_step = |&step| {
            brute_force(lines, step)
                .0
                .get(&key)
                .copied()
                .unwrap_or_default()
        };
        let amounts: Vec<Amount> = history.steps.iter().map(in_step).collect();
        assert_eq!(history.layers, [amounts.clone(), amounts], "{case}");
    }
    coverage
}

#[test]
fn any_window_equals_a_brute_force_count_of_the_span_that_it_reports() {
    let mut merging = 0;
    let mut series = 0;
    let mut days = 0;
    let mut widened = 0;
    let mut jumps = 0;
    let mut seconds = 0;
    for seed in 0..15 {
        let mut rng = Rng::with_seed(seed);
        let keep = [
            None,
            None,
            Some(2 * HOUR + 600),
            Some(3 * HOUR + 600),
            Some(3 * DAY),
        ];
        let keep = keep[seed as usize % 5];
        let has_sum = seed % 3 == 0;
        let retention = Retention {
            minutes: 3 * HOUR,
            hours: 2 * DAY,
            keep,
        };
        let mut lasting = timed(&mut rng, retention);
        if has_sum {
            let options = serde_json::json!({"fields": 2, "time": 1, "sum": 3});
            lasting.settings.views[0].spec = spec(options);
        }
        let mut store = lasting.open();
        let mut now = EPOCH;
        let mut lines = Lines::new();
        let mut was_shed = false;
        let mut latest = EPOCH;
        let mut has_jumped = false;
        for step in 0..40 {
            now += up_to_one_of(&mut rng, &[120, HOUR, HOUR, DAY]);
            latest = latest.max(now);
            // Now and then the clock is wrong for one call, or is set back by some hours.
            match rng.usize(..12) {
                0 => {
                    let wrong = now + [3 * DAY, 400 * DAY, -400 * DAY][rng.usize(..3)];
                    lasting.ingest(&mut store, &mut rng, wrong).unwrap();
                    jumps += 1;
                    has_jumped = true;
                }
                1 => {
                    now -= rng.i64(0..9 * HOUR);
                    has_jumped = true;
                }
                _ => {}
            }
            let spread = [90, HOUR, 9 * HOUR, 5 * DAY, 300 * DAY][rng.usize(..5)];
            let many = rng.usize(..12) == 0;
            let least = -i64::from(seed == 3);
            let line = |_| {
                let time = now - rng.i64(-30..spread);
                let sum = if has_sum { rng.i64(least..5) } else { 0 };
                (
                    time,
                    key(&mut rng, if many { 4000 } else { 40 }, !many),
                    sum,
                )
            };
            let new: Lines = (0..if many { 1500 } else { step % 7 * 6 })
                .map(line)
                .collect();
            lasting.append(&text_of(&new));
            if rng.usize(..8) == 0 {
                drop(store);
                store = lasting.open();
            }
            // Now and then the disk limit bites, or the configuration keeps minutes for longer.
            let sheds = seed % 5 == 1 && rng.usize(..10) == 0;
            lasting.settings.disk.max_disk = sheds.then(|| store.catalog().held_bytes() + 400_000);
            lasting.settings.views[0].retention = Some(Retention {
                minutes: rng.i64(3..5) * HOUR,
                ..retention
            });
            was_shed |= sheds;
            let kept_before = store.catalog().views.first().map(View::kept_from);
            lasting.ingest(&mut store, &mut rng, now).unwrap();
            for _ in 0..rng.usize(..4) {
                let quota = [300, 9000, 1 << 30][rng.usize(..3)];
                let budget = &lasting.settings.budget;
                store
                    .compact_step(Effort::USEFUL, quota, budget, now)
                    .unwrap();
            }
            verify(&store);

            // What was once dropped stays so, even if the clock goes back.
            let kept_from = store.catalog().views[0].kept_from();
            lines.retain(|line| kept_before.is_none_or(|kept| line.0 >= kept));
            lines.extend(new);
            lines.retain(|line| line.0 >= kept_from);
            assert!(
                was_shed || kept_from <= keep.map_or(Window::ALL.since, |keep| latest - keep),
                "dropped too early"
            );
            for run in runs(&store) {
                merging += usize::from(run.is_merging());
                series += usize::from(run.series_grain().is_some());
                seconds += usize::from(run.series_grain() == Some(Grain::Second));
                days += usize::from(run.grain == Some(Grain::Day));
            }
            let space = workspace(&mut rng, lasting.dir.path());
            for _ in 0..4 {
                let since = now - up_to_one_of(&mut rng, &[HOUR, DAY, 9 * DAY, 300 * DAY]);
                let question = Period {
                    since: (rng.usize(..5) > 0).then_some(since),
                    until: rng.bool().then(|| rng.i64(since + 1..now + 60)),
                    ..Period::default()
                };
                let case = format!("seed {seed}, step {step}");
                let coverage = check_window(&store, &lines, (question, now), &space, &case);
                let asked = question.window(now);
                let unit = match latest - asked.since {
                    ..=7200 if !has_jumped => 1,
                    ..=10_800 => 60,
                    _ => DAY,
                };
                assert!(
                    (coverage.window).is_none_or(|window| asked.since - window.since < unit),
                    "spans that are kept were not used: {case}"
                );
                widened += usize::from(coverage.widened);
            }
        }
    }
    let seen = [merging, series, seconds, days, widened, jumps];
    assert!(seen.iter().all(|&cases| cases > 30), "{seen:?}");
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
    let lines: Lines = (0..5000)
        .map(|_| (EPOCH - rng.i64(0..8 * HOUR), key(&mut rng, 300, true), 0))
        .collect();
    lasting.append(&text_of(&lines));
    let mut store = lasting.open();
    lasting.ingest(&mut store, &mut rng, EPOCH).unwrap();
    let snapshot = store.snapshot().unwrap();
    let catalog = store.catalog();
    for (length, back) in [(300, HOUR), (2 * HOUR, 600), (300, 5 * HOUR)] {
        let question = Period {
            since: Some(EPOCH - length),
            until: Some(EPOCH),
            versus: Some(back),
            ..Period::default()
        };
        let (counts, coverage) = question
            .counts(&snapshot, catalog, &catalog.views[0], None, EPOCH)
            .unwrap();
        let window = coverage.window.unwrap();
        let baseline = coverage.baseline.unwrap();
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
        let ranking = top(
            &counts,
            usize::MAX,
            &workspace(&mut rng, lasting.dir.path()),
        )
        .unwrap();
        let found: Vec<_> = query::Rows::from(ranking)
            .into_vec()
            .unwrap()
            .into_iter()
            .map(|row| {
                (
                    row.key,
                    row.change.unwrap().increase.unwrap().0 / 1_000_000_000,
                )
            })
            .collect();
        assert_eq!(found, expected);
    }
}

#[test]
fn a_comparison_takes_finished_spans_of_equal_length_at_any_moment_and_distance() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..20_000 {
        let now = EPOCH + rng.i64(0..2 * DAY);
        let mut horizons = Horizons::default();
        horizons.keep_seconds([].into_iter(), now);
        horizons.age(&Retention::default(), StoreClock::at(now));
        let length = up_to_one_of(&mut rng, &[120, HOUR, 3 * DAY, 90 * DAY]);
        let minutes = up_to_one_of(&mut rng, &[30, 3000, 100_000]);
        let back = [60 * minutes, DAY, 7 * DAY, 364 * DAY][rng.usize(..4)];
        let mut period = Period::last(length, now);
        if rng.bool() {
            let until = now - up_to_one_of(&mut rng, &[120, HOUR, 60 * DAY]);
            let since = until - length;
            period = Period::from(Window { since, until });
        }
        period.versus = Some(back);
        let counted = Window {
            until: now - rng.i64(0..3),
            ..Window::ALL
        };

        let coverage = period.cover(&horizons, counted, now);
        let case = format!("{period:?} at {now}: {coverage:?}");
        let window = coverage.window.unwrap();
        let baseline = coverage.baseline.unwrap();
        assert_eq!(baseline, window.shifted(-coverage.shift.unwrap()), "{case}");
        assert!(window.until <= counted.until, "{case}");
        assert!(window.since <= period.since.unwrap(), "{case}");
        assert!(window.since < window.until, "{case}");
        for taken in [window, baseline] {
            assert_eq!(horizons.widen(taken), taken, "{case}");
        }
        let is_as_asked = window.seconds() - length <= length / 100 && coverage.shift == Some(back);
        assert!(coverage.widened || is_as_asked, "{case}");
        if period.is_rolling && length + back < 2 * HOUR - 3 {
            assert_eq!((window.seconds(), window.until), (length, counted.until));
        }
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
    let snapshot = store.snapshot().unwrap();
    let catalog = store.catalog();
    let view = &catalog.views[0];
    assert_eq!((runs(&store).len(), view.tallies.misdated), (2, 1000));
    let total = |since, until| {
        Counts::new(&snapshot, catalog, view, Window { since, until })
            .unwrap()
            .totals()
            .unwrap()
            .window
            .count
    };
    assert_eq!(
        (total(EPOCH - DAY, EPOCH), total(EPOCH, EPOCH + 60)),
        (1, 1000)
    );
}
