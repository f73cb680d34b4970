//! The hour that repeats each autumn, in a log that names no zone.

use jiff::Timestamp;

use super::*;
use crate::count::Scratch;
use crate::ingest::{OneOff, Places, retry_rejects};
use crate::store::Window;

/// When Berlin's clocks went back from 03:00 to 02:00, in 2026.
const CHANGE: i64 = 1_792_890_000;
const PASSES: [Window; 2] = [
    Window {
        since: CHANGE - HOUR,
        until: CHANGE,
    },
    Window {
        since: CHANGE,
        until: CHANGE + HOUR,
    },
];

fn berlin() -> TimeZone {
    TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
}

/// Its fourth field is the hour since 1970 that it truly is of.
fn line(time: i64, padding: usize) -> String {
    let local = berlin().to_datetime(Timestamp::from_second(time).unwrap());
    let padding = "-".repeat(padding);
    format!(
        "{} INFO {} {padding}\n",
        local.strftime("%F %T"),
        time / HOUR
    )
}

fn in_berlin(rng: &mut Rng, options: serde_json::Value) -> Lasting {
    let mut lasting = Lasting::new(rng, spec(options), Some(Retention::default()));
    lasting.settings.zone = berlin();
    lasting
}

fn rows_in(store: &Store, window: Window, space: &Workspace) -> Rows {
    let snapshot = store.snapshot().unwrap();
    let catalog = store.catalog();
    let counts = Counts::new(&snapshot, catalog, &catalog.views[0], window).unwrap();
    rows(top(&counts, 9, space).unwrap())
}

fn true_rows(times: &[i64], window: Window) -> Rows {
    let mut model = Model::default();
    for time in times.iter().filter(|&&time| window.holds(time)) {
        model.add((time / HOUR).to_string(), 0);
    }
    model.top(9, false)
}

/// Some megabytes of a busy log, in which a few lines are late, as those of slow requests are.
fn busy_night(rng: &mut Rng) -> (Vec<i64>, Vec<String>) {
    let written = (CHANGE - HOUR - 300..CHANGE + HOUR + 300).step_by(3);
    let times = Vec::from_iter(written.map(|time| match rng.usize(..20) {
        0 => time - rng.i64(0..600),
        1 => time - rng.i64(0..10),
        _ => time,
    }));
    let lines = times.iter().map(|&time| line(time, 1800)).collect();
    (times, lines)
}

#[test]
fn each_pass_has_its_own_lines_whatever_the_threads_chunks_and_restarts() {
    let keys = [
        serde_json::json!({"fields": 4}),
        serde_json::json!({"fields": 4, "time": 1}),
        serde_json::json!({"regex": r"INFO (\d+)", "multiline": "^2"}),
    ];
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let (times, lines) = busy_night(&mut rng);
        let options = &keys[seed as usize % keys.len()];
        let mut lasting = in_berlin(&mut rng, options.clone());
        let space = workspace(&mut rng, lasting.dir.path());
        let now = CHANGE + 2 * HOUR;
        for part in lines.chunks(rng.usize(200..2000)) {
            lasting.append(&part.concat());
            lasting.ingest(&mut lasting.open(), &mut rng, now).unwrap();
        }
        lasting.settings.finish = true;
        let mut store = lasting.open();
        lasting.ingest(&mut store, &mut rng, now).unwrap();
        for window in PASSES {
            let expected = true_rows(&times, window);
            assert_eq!(rows_in(&store, window, &space), expected, "seed {seed}");
            let one_off = OneOff {
                sources: &[lasting.log().into()],
                budget: space.budget,
                tmp_dir: &space.tmp_dir,
                zone: berlin(),
                now,
            };
            let timed = Arc::new(
                ViewSpec::clone(&spec(options.clone())).in_window(window.since..window.until),
            );
            let counted = one_off.count(&timed, Places::Text, &|_, _| {}).unwrap();
            let Scratch { store, .. } = &counted.scratch;
            assert_eq!(rows_in(store, Window::ALL, &space), expected, "seed {seed}");
        }
    }
}

#[test]
fn rejected_lines_are_retried_in_their_order() {
    let mut rng = Rng::with_seed(0);
    let (times, lines) = busy_night(&mut rng);
    let mut lasting = in_berlin(&mut rng, serde_json::json!({"fields": 4, "time": 3}));
    lasting.settings.budget.threads = 4;
    lasting.settings.budget.working = 100_000_000;
    lasting.append(&lines.concat());
    let mut store = lasting.open();
    let now = CHANGE + 2 * HOUR;
    let mut ingester = Ingester::start(&mut store, &lasting.settings).unwrap();
    while !ingester.step(now, |_| false).unwrap().caught_up {}
    let view = &store.catalog().views[0];
    assert_eq!(view.tallies.rejected, times.len() as u64);
    let corrected = [(view.id, spec(serde_json::json!({"fields": 4, "time": 1})))];
    retry_rejects(
        &mut store,
        &corrected,
        &lasting.settings.budget,
        berlin(),
        now,
    )
    .unwrap();
    let space = workspace(&mut rng, lasting.dir.path());
    for window in PASSES {
        assert_eq!(rows_in(&store, window, &space), true_rows(&times, window));
    }
}

/// A new daemon reads each of `writes`, which are the minute at which it does and those of the lines,
/// all from the change.
#[track_caller]
fn check_following(writes: &[(i64, Vec<i64>)]) {
    let mut rng = Rng::with_seed(0);
    let mut lasting = in_berlin(&mut rng, serde_json::json!({"fields": 4}));
    lasting.settings.mode = Mode::Follow;
    let mut store = lasting.open();
    let mut times = Vec::new();
    for (read_at, minutes) in writes {
        for time in minutes.iter().map(|minute| CHANGE + 60 * minute) {
            lasting.append(&line(time, 0));
            times.push(time);
        }
        let mut ingester = Ingester::start(&mut store, &lasting.settings).unwrap();
        while ingester.store.catalog().views[0].tallies.read < times.len() as u64 {
            ingester.step(CHANGE + 60 * read_at + 1, |_| false).unwrap();
        }
    }
    let space = workspace(&mut rng, lasting.dir.path());
    for window in PASSES {
        assert_eq!(rows_in(&store, window, &space), true_rows(&times, window));
    }
}

#[test]
fn the_clock_tells_the_pass_where_the_order_cannot() {
    // An hourly job, a quiet log, and a log that begins in the second pass and is then read late.
    check_following(&[(-30, vec![-30]), (30, vec![30])]);
    check_following(&[(-50, vec![-50]), (40, vec![40])]);
    check_following(&[(20, vec![20]), (200, vec![25, 50, 61])]);
}

#[test]
fn the_clock_tells_the_pass_of_an_entry_that_was_held_back() {
    let mut rng = Rng::with_seed(0);
    let mut lasting = in_berlin(&mut rng, serde_json::json!({"key": "message"}));
    lasting.settings.mode = Mode::Follow;
    let time = CHANGE + 600;
    lasting.append(&line(time, 0));
    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
    let log = OpenOptions::new().append(true).open(lasting.log()).unwrap();
    log.set_modified(long_ago).unwrap();
    let mut store = lasting.open();
    let mut ingester = Ingester::start(&mut store, &lasting.settings).unwrap();
    while ingester.store.catalog().views[0].tallies.read == 0 {
        ingester.step(time + 5, |_| false).unwrap();
    }
    let space = workspace(&mut rng, lasting.dir.path());
    assert_eq!(
        rows_in(&store, PASSES[1], &space),
        true_rows(&[time], PASSES[1])
    );
}

#[test]
fn lines_that_are_read_an_hour_late_are_not_taken_for_new() {
    check_following(&[
        (-30, Vec::from_iter(-70..=-30)),
        (31, Vec::from_iter(-29..=31)),
    ]);
    check_following(&[(0, Vec::from_iter(-70..=0)), (59, Vec::from_iter(1..=59))]);
}
