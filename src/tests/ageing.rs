//! A store through a long life, under a wrong clock, under floods, and after keys are erased.

use super::windows::{Lines, brute_force, check_window, text_of, timed};
use super::*;
use crate::query::{Counts, Period};
use crate::store::{self, Effort, Eraser, Reject, View, ViewId, Window};

const YEAR: i64 = 365 * DAY;

fn since(time: i64) -> Period {
    Period {
        since: Some(time),
        ..Period::default()
    }
}

fn settle(store: &mut Store, lasting: &Lasting, now: i64) {
    let budget = &lasting.settings.budget;
    while store
        .compact_step(Effort::USEFUL, 1 << 20, budget, now)
        .unwrap()
        > 0
    {}
}

#[test]
fn ten_years_of_lines_in_any_order_end_up_in_a_few_dozen_runs() {
    let mut rng = Rng::with_seed(1);
    let lasting = timed(&mut rng, Retention::default());
    let mut line = |most: i64| (EPOCH - rng.i64(0..most), key(&mut rng, 500, true), 0);
    let lines: Lines = (0..60_000)
        .map(|n| line([HOUR, 2 * DAY, 10 * YEAR][n % 3]))
        .collect();
    lasting.append(&text_of(&lines));
    let mut store = lasting.open();
    let space = workspace(&mut rng, lasting.dir.path());
    lasting.ingest(&mut store, &mut rng, EPOCH).unwrap();
    for now in (0..40).map(|step| EPOCH + step * 23 * HOUR) {
        lasting.ingest(&mut store, &mut rng, now).unwrap();
        settle(&mut store, &lasting, now);
        assert!(runs(&store).len() <= 70, "{}", runs(&store).len());
        let question = since(now - [DAY, 20 * DAY, 3 * YEAR][rng.usize(..3)]);
        check_window(&store, &lines, (question, now), &space, "");
    }
    verify(&store);
    let is_by_day = |run: &Run| run.grain == Some(store::Grain::Day);
    assert!(runs(&store).iter().all(is_by_day));
}

/// A line every ten minutes for three days, which `keep` does not reach.
fn three_days(rng: &mut Rng) -> (Lasting, Store, Lines) {
    let keep = Retention {
        keep: Some(30 * DAY),
        ..Retention::default()
    };
    let lasting = timed(rng, keep);
    let lines: Lines = (1..432)
        .map(|n| (EPOCH - n * 600, key(rng, 9, true), 0))
        .collect();
    lasting.append(&text_of(&lines));
    let mut store = lasting.open();
    lasting.ingest(&mut store, rng, EPOCH).unwrap();
    (lasting, store, lines)
}

#[test]
fn a_wrong_clock_costs_nothing_until_it_has_stood_for_a_day() {
    let mut rng = Rng::with_seed(2);
    for wrong in [
        &[YEAR, YEAR + DAY - 1][..],
        &[-YEAR],
        &[YEAR, 2 * YEAR, 40 * DAY],
    ] {
        let (lasting, mut store, mut lines) = three_days(&mut rng);
        for now in wrong.iter().map(|ahead| EPOCH + ahead) {
            lasting.ingest(&mut store, &mut rng, now).unwrap();
            settle(&mut store, &lasting, now);
        }
        let now = EPOCH + DAY;
        let space = workspace(&mut rng, lasting.dir.path());
        lines.push((now - 90, "new".into(), 0));
        lasting.append(&text_of(&lines[431..].to_vec()));
        lasting.ingest(&mut store, &mut rng, now).unwrap();
        verify(&store);
        for back in [300, DAY + 1800, 9 * DAY] {
            let coverage = check_window(&store, &lines, (since(now - back), now), &space, "");
            assert_eq!(coverage.dropped_before, None, "{wrong:?}");
            assert!(!coverage.widened || back > 2 * DAY, "{wrong:?}");
        }
    }
}

#[test]
fn a_store_that_believed_a_wrong_clock_heals_when_it_comes_back() {
    let mut rng = Rng::with_seed(3);
    for keeps_all in [false, true] {
        let (mut lasting, mut store, mut lines) = three_days(&mut rng);
        if keeps_all {
            lasting.settings.views[0].retention = Some(Retention::default());
        } else {
            lines.clear();
        }
        for now in [EPOCH + YEAR, EPOCH + YEAR + DAY] {
            lasting.ingest(&mut store, &mut rng, now).unwrap();
            settle(&mut store, &lasting, now);
        }
        let now = EPOCH + 2 * DAY;
        let space = workspace(&mut rng, lasting.dir.path());
        let new: Lines = [30, 200, 400]
            .map(|ago| (now - ago, "new".into(), 0))
            .into();
        lasting.append(&text_of(&new));
        lines.extend(new);
        lasting.ingest(&mut store, &mut rng, now).unwrap();
        verify(&store);
        // What grew coarser meanwhile must not pass for minutes.
        for (back, widened) in [(240, false), (2 * DAY + 1800, keeps_all)] {
            let coverage = check_window(&store, &lines, (since(now - back), now), &space, "");
            assert_eq!(coverage.widened, widened || back > 2 * DAY);
        }
        assert_eq!(store.catalog().views[0].tallies.expired, 0);
    }
}

struct Erasing(u8);

impl Eraser for Erasing {
    fn covers(&self, _: &View) -> bool {
        true
    }

    fn erases_key(&mut self, _: ViewId, key: &[u8]) -> bool {
        key[0] == self.0
    }

    fn erases_reject(&mut self, _: u64, _: ViewId, _: &Reject) -> bool {
        false
    }
}

#[test]
fn erasing_removes_just_its_keys_at_every_stage_of_merging() {
    let mut rng = Rng::with_seed(4);
    let lasting = timed(&mut rng, Retention::default());
    let mut store = lasting.open();
    let mut lines = Lines::new();
    let mut merging = 0;
    for (step, first) in (0..).zip("123456789abc".bytes()) {
        let now = EPOCH + step * 20 * HOUR;
        let mut line = |_| (now - rng.i64(0..DAY), key(&mut rng, 3000, false), 0);
        let new: Lines = (0..3000).map(&mut line).collect();
        lasting.append(&text_of(&new));
        lines.extend(new);
        lasting.ingest(&mut store, &mut rng, now).unwrap();
        let is_merging = |store: &Store| runs(store).iter().any(Run::is_merging);
        for _ in 0..rng.usize(..100) {
            let budget = &lasting.settings.budget;
            store
                .compact_step(Effort::USEFUL, 5_000, budget, now)
                .unwrap();
            if step % 3 > 0 && is_merging(&store) {
                break;
            }
        }
        merging += usize::from(is_merging(&store));
        store::erase(&mut store, &mut Erasing(first), 1 << 20).unwrap();
        lines.retain(|line| line.1.as_bytes()[0] != first);
        verify(&store);
        let space = workspace(&mut rng, lasting.dir.path());
        for question in [Period::default(), since(now - rng.i64(0..3 * DAY))] {
            check_window(
                &store,
                &lines,
                (question, now),
                &space,
                &format!("step {step}"),
            );
        }
    }
    assert!(merging > 2, "{merging}");
}

const MAX_DISK: u64 = 4_000_000;

/// A view of the keys with a measure, one of the few sums, and one of the keys without windows.
fn limited(rng: &mut Rng) -> Lasting {
    let mut lasting = timed(rng, Retention::default());
    let keys = lasting.settings.views[0].clone();
    let view = |name: &str, options, retention| ViewSettings {
        name: name.into(),
        spec: spec(options),
        retention,
        ..keys.clone()
    };
    let measured = serde_json::json!({"fields": 2, "time": 1, "measures": ["count", "sum(3)"]});
    lasting.settings.views = vec![
        view("keys", measured, keys.retention),
        view(
            "sums",
            serde_json::json!({"fields": 3, "time": 1}),
            keys.retention,
        ),
        view("totals", serde_json::json!({"fields": 2}), None),
    ];
    lasting.settings.disk.max_disk = Some(MAX_DISK);
    lasting
}

/// Keys that occur nowhere else, about `bytes` of them.
fn new_keys(rng: &mut Rng, times: std::ops::Range<i64>, length: usize, bytes: usize) -> Lines {
    let mut line = |_| {
        let key = std::iter::repeat_with(|| rng.alphanumeric()).take(length);
        (key.collect(), rng.i64(times.clone()))
    };
    let lines = (0..bytes / length).map(&mut line);
    lines.map(|(key, time)| (time, key, 9)).collect()
}

fn all_of(store: &Store, name: &str, window: Window, space: &Workspace) -> Rows {
    let snapshot = store.snapshot().unwrap();
    let view = store.catalog().view_named(name).unwrap();
    let counts = Counts::new(&snapshot, store.catalog(), view, window).unwrap();
    let lines = counts.totals().unwrap().window.count;
    let keys = store::RunSet::new(&snapshot, view, window).unwrap();
    for table in view.table_ids().skip(1) {
        assert_eq!(keys.table(table).unwrap().total().unwrap().count, lines);
    }
    let rows = rows(top(&counts, usize::MAX, space).unwrap());
    assert_eq!(rows.iter().map(|row| row.1.count).sum::<u64>(), lines);
    rows
}

fn gaps_of(store: &Store, name: &str) -> Vec<Window> {
    let view = store.catalog().view_named(name).unwrap();
    store.catalog().gaps(view.id).windows().to_vec()
}

#[test]
fn a_flood_costs_only_its_own_spans_in_the_views_that_it_bloats() {
    let mut verified_while_trimming = 0;
    // How long ago the flood began, how long it lasts, and the length of its keys.
    let floods = [(0, 1, 4000), (1200, 600, 300), (9 * DAY, 90, 8000)];
    for (seed, (ago, seconds, length)) in (0..).zip(floods) {
        let mut rng = Rng::with_seed(seed);
        let lasting = limited(&mut rng);
        let now = EPOCH + 30;
        let mut usual = |most: i64| (now - rng.i64(0..most), key(&mut rng, 200, true), 1);
        let history: Lines = (0..1500)
            .map(|n| usual([HOUR, 60 * DAY, 60 * DAY][n % 3]))
            .collect();
        let later: Lines = (0..50).map(|_| (now + 120, "later".into(), 1)).collect();
        let times = now - ago..now - ago + seconds;
        let mut flood = new_keys(&mut rng, times.clone(), length, 3_000_000);
        flood.sort();
        let mut store = lasting.open();
        let space = workspace(&mut rng, lasting.dir.path());
        lasting.append(&text_of(&history));
        lasting.append(&text_of(&flood));
        let mut ingester = Ingester::start(&mut store, &lasting.settings).unwrap();
        loop {
            let progress = ingester.step(now, |_| rng.bool()).unwrap();
            assert_eq!(progress.pause, None, "seed {seed}");
            let budget = &lasting.settings.budget;
            (ingester
                .store
                .compact_step(Effort::USEFUL, 30_000, budget, now))
            .unwrap();
            let size = store::disk_usage(&lasting.settings.store_dir).unwrap();
            assert!(size <= MAX_DISK, "seed {seed}: {size}");
            if ingester.store.catalog().views[0].is_trimming && rng.u8(..4) == 0 {
                verify(ingester.store);
                all_of(ingester.store, "keys", Window::ALL, &space);
                verified_while_trimming += 1;
            }
            if progress.caught_up {
                break;
            }
        }
        drop(ingester);
        lasting.append(&text_of(&later));
        let lines = [history.clone(), flood, later.clone()].concat();

        // What remains stays the same as minutes become hours.
        for now in [now + 150, now + 2 * DAY, now + 3 * DAY + HOUR] {
            lasting.ingest(&mut store, &mut rng, now).unwrap();
            verify(&store);
            let flooded = store.catalog().views[0].widen(Window {
                since: times.start / 60 * 60,
                until: (times.end + 59) / 60 * 60,
            });
            let gaps = gaps_of(&store, "keys");
            assert!(!gaps.is_empty(), "seed {seed}");
            assert!(gaps.iter().all(|&gap| flooded.encloses(gap)), "{gaps:?}");
            let since = flooded.until;
            let until = flooded.since;
            for window in [
                Window {
                    until,
                    ..Window::ALL
                },
                Window {
                    since,
                    ..Window::ALL
                },
            ] {
                let mut expected = brute_force(&lines, window).top(usize::MAX, false);
                expected.iter_mut().for_each(|row| row.1.sum = 0);
                assert_same(&all_of(&store, "keys", window, &space), &expected, "keys");
            }

            let sums = all_of(&store, "sums", Window::ALL, &space);
            assert_eq!(
                sums.iter().map(|row| row.1.count).sum::<u64>(),
                lines.len() as u64
            );
            assert_eq!(gaps_of(&store, "sums"), []);

            let totals = BTreeMap::from_iter(all_of(&store, "totals", Window::ALL, &space));
            for (key, amount) in brute_force(&[&history[..], &later].concat(), Window::ALL).0 {
                assert_eq!(totals[&key].count, amount.count, "seed {seed}");
            }
            assert!(!gaps_of(&store, "totals").is_empty(), "seed {seed}");
            settle(&mut store, &lasting, now);
        }
    }
    assert!(verified_while_trimming > 3, "{verified_while_trimming}");
}

#[test]
fn a_flood_of_values_under_one_usual_key_costs_only_its_own_spans() {
    let mut rng = Rng::with_seed(7);
    let mut lasting = timed(&mut rng, Retention::default());
    let options = serde_json::json!({"fields": 3, "time": 1, "measures": ["distinct(2)"]});
    lasting.settings.views[0].spec = spec(options);
    lasting.settings.disk.max_disk = Some(MAX_DISK);
    let usual: Lines = (0..3600).map(|n| (EPOCH + n, "home".into(), 9)).collect();
    let flood = new_keys(&mut rng, EPOCH + 600..EPOCH + 660, 4000, 3_000_000);
    lasting.append(&text_of(&[usual, flood].concat()));
    let mut store = lasting.open();
    lasting.ingest(&mut store, &mut rng, EPOCH + HOUR).unwrap();
    verify(&store);
    let flooded = Window {
        since: EPOCH + 600,
        until: EPOCH + 660,
    };
    assert_eq!(gaps_of(&store, "v"), [flooded]);
    assert!(store::disk_usage(&lasting.settings.store_dir).unwrap() <= MAX_DISK);
}

#[test]
fn a_gap_outlasts_a_wrong_clock_and_goes_only_with_its_span() {
    let mut rng = Rng::with_seed(5);
    let retention = Retention {
        keep: Some(40 * DAY),
        ..Retention::default()
    };
    let mut lasting = timed(&mut rng, retention);
    lasting.settings.disk.max_disk = Some(MAX_DISK);
    let usual: Lines = (0..3600).map(|n| (EPOCH + n, "home".into(), 0)).collect();
    let flood = new_keys(&mut rng, EPOCH + 600..EPOCH + 660, 4000, 3_000_000);
    lasting.append(&text_of(&[usual, flood].concat()));
    let mut store = lasting.open();
    let days = |days: i64, hours: i64| EPOCH + days * DAY + hours * HOUR;
    let times = [
        days(0, 1),
        days(0, -4),
        days(0, 2),
        days(39, 0),
        days(39, 23),
        days(40, 12),
        days(42, 0),
    ];
    for now in times {
        lasting.ingest(&mut store, &mut rng, now).unwrap();
        let gaps = gaps_of(&store, "v");
        assert!(gaps.iter().any(|gap| gap.holds(EPOCH + 630)), "at {now}");
    }
    // The store ages by each of these jumps only at the next, and by now holds that time by the day.
    lasting.ingest(&mut store, &mut rng, days(44, 0)).unwrap();
    assert_eq!(gaps_of(&store, "v"), []);
}

#[test]
fn steady_growth_costs_the_oldest_spans_of_the_largest_view_and_a_flood_no_more_of_them() {
    let mut rng = Rng::with_seed(5);
    let mut lasting = limited(&mut rng);
    lasting.settings.views.truncate(2);
    let mut store = lasting.open();
    let mut lines = Lines::new();
    let space = workspace(&mut rng, lasting.dir.path());
    let mut now = EPOCH;
    let mut feed = |store: &mut Store, rng: &mut Rng, new: Lines, now| {
        lasting.append(&text_of(&new));
        lines.extend(new);
        lasting.ingest(store, rng, now).unwrap();
        // One more look at the size, as the daemon's next step would take.
        let mut ingester = Ingester::start(store, &lasting.settings).unwrap();
        (0..20).for_each(|_| drop(ingester.step(now, |_| false).unwrap()));
        drop(ingester);
        verify(store);
        let sums = all_of(store, "sums", Window::ALL, &space);
        assert_eq!(
            sums.iter().map(|row| row.1.count).sum::<u64>(),
            lines.len() as u64
        );
        store.catalog().views[0].kept_from()
    };
    let mut kept_from = Window::ALL.since;
    for _ in 0..36 {
        now += 4 * HOUR;
        let new = new_keys(&mut rng, now - 4 * HOUR..now, 200, 60_000);
        kept_from = feed(&mut store, &mut rng, new, now);
    }
    let oldest = Window {
        until: kept_from,
        ..Window::ALL
    };
    assert_eq!(gaps_of(&store, "keys"), [oldest]);
    assert!(
        (EPOCH + 1..now - 2 * DAY).contains(&kept_from),
        "{kept_from}"
    );

    // The store is at its limit. The first flood bloats that view, and the second the small one.
    let flood = new_keys(&mut rng, now..now + 1, 4000, 1_000_000);
    assert_eq!(feed(&mut store, &mut rng, flood, now), kept_from);
    lasting.append(&String::from_iter(
        new_keys(&mut rng, 0..1, 4000, 220_000)
            .iter()
            .map(|line| format!("{now} key 1{}\n", line.1)),
    ));
    for _ in 0..5 {
        lasting.ingest(&mut store, &mut rng, now).unwrap();
    }
    assert!(store.catalog().held_bytes() > MAX_DISK / 40 * 19);
    assert_eq!(store.catalog().views[0].kept_from(), kept_from);
    assert_eq!(gaps_of(&store, "sums"), []);
}

#[test]
fn a_flood_of_rejected_lines_keeps_the_file_within_their_limit() {
    let mut rng = Rng::with_seed(6);
    let mut lasting = timed(&mut rng, Retention::default());
    lasting.settings.rejects.bytes = 4_000_000;
    let mut store = lasting.open();
    let size = || store::disk_usage(&lasting.settings.store_dir).unwrap();
    lasting.append(&format!("{EPOCH} good\n"));
    lasting.ingest(&mut store, &mut rng, EPOCH).unwrap();
    let empty = size();
    for round in 0..4 {
        lasting.append(&format!("{}\n", round.to_string().repeat(500)).repeat(8000));
        let mut ingester = Ingester::start(&mut store, &lasting.settings).unwrap();
        while !ingester.step(EPOCH, |_| false).unwrap().caught_up {}
        assert!(
            size() - empty <= 4_000_000 + empty,
            "{} and {empty}",
            size()
        );
    }
    verify(&store);
    assert!(store.catalog().reject_bytes > 3_000_000);
    let mut newest = Vec::new();
    let note = |mut set: store::RejectSet| {
        newest = set.rejects.remove(0).text;
        Ok::<_, store::StoreError>(std::ops::ControlFlow::Continue(()))
    };
    store.snapshot().unwrap().each_reject_set(note).unwrap();
    assert_eq!(newest, [b'3'; 500]);
}

#[test]
fn the_runs_that_counting_leaves_grow_in_step_with_the_views() {
    let runs_of = |views: usize| {
        let mut rng = Rng::with_seed(7);
        let mut lasting = timed(&mut rng, Retention::default());
        lasting.settings.budget.threads = 1;
        lasting.settings.budget.working = 3_000_000;
        let measures = ["count", "sum(3)", "p50(3)", "distinct(3)"];
        let options = serde_json::json!({"fields": 2, "time": 1, "measures": measures});
        let first = lasting.settings.views[0].clone();
        let view = |number| ViewSettings {
            name: format!("v{number}"),
            spec: spec(options.clone()),
            ..first.clone()
        };
        lasting.settings.views = (0..views).map(view).collect();
        let line = |n| (EPOCH - rng.i64(1..HOUR), format!("k{n}"), 1);
        let text = text_of(&(0..1600).map(line).collect());
        lasting.append(&text);
        let mut store = lasting.open();
        let mut ingester = Ingester::start(&mut store, &lasting.settings).unwrap();
        let mut bytes = 0;
        loop {
            let progress = ingester.step(EPOCH, |_| false).unwrap();
            bytes += progress.findings.bytes();
            if progress.caught_up {
                break;
            }
        }
        assert_eq!(bytes, text.len() as u64);
        let space = workspace(&mut rng, lasting.dir.path());
        let snapshot = store.snapshot().unwrap();
        for view in store.catalog().views.iter().rev() {
            let counts = Counts::new(&snapshot, store.catalog(), view, Window::ALL).unwrap();
            assert_eq!(counts.distinct(&space, |_| true).unwrap(), 1600);
        }
        drop(snapshot);
        let left = runs(&store).len();
        // With so little memory, the planner takes a few tables at a time.
        let budget = Budget {
            working: 400_000,
            ..space.budget
        };
        while store
            .compact_step(Effort::Everything, 1 << 30, &budget, EPOCH)
            .unwrap()
            > 0
        {}
        let tables = store.catalog().views[0].layouts().count();
        assert_eq!(runs(&store).len(), tables * views);
        verify(&store);
        left
    };
    let few = runs_of(16);
    let many = runs_of(48);
    assert!(many <= 5 * few, "{few} and {many}");
}
