//! A store through a long life, under a wrong clock, and after keys are erased.

use super::windows::{Lines, check_window, text_of, timed};
use super::*;
use crate::query::Period;
use crate::store::{self, Effort, Eraser, Reject, View, ViewId};

const YEAR: i64 = 365 * DAY;

fn since(time: i64) -> Period {
    Period {
        since: Some(time),
        ..Period::default()
    }
}

fn settle(store: &mut Store, lasting: &Lasting, now: i64) {
    let budget = &lasting.settings.budget;
    while store.tidy(Effort::USEFUL, 1 << 20, budget, now).unwrap() > 0 {}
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
    let (mut store, space) = (lasting.open(), workspace(&mut rng, lasting.dir.path()));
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
        let (now, space) = (EPOCH + DAY, workspace(&mut rng, lasting.dir.path()));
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
        let (now, space) = (EPOCH + 2 * DAY, workspace(&mut rng, lasting.dir.path()));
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

    fn erases_key(&mut self, _: ViewId, _: u8, key: &[u8]) -> bool {
        key[0] == self.0
    }

    fn erases_reject(&mut self, _: ViewId, _: &Reject) -> bool {
        false
    }
}

#[test]
fn erasing_removes_just_its_keys_at_every_stage_of_merging() {
    let mut rng = Rng::with_seed(4);
    let lasting = timed(&mut rng, Retention::default());
    let (mut store, mut lines, mut merging) = (lasting.open(), Lines::new(), 0);
    for (step, first) in (0..).zip("123456789abc".bytes()) {
        let now = EPOCH + step * 20 * HOUR;
        let mut line = |_| (now - rng.i64(0..DAY), key(&mut rng, 3000, false), 0);
        let new: Lines = (0..3000).map(&mut line).collect();
        lasting.append(&text_of(&new));
        lines.extend(new);
        lasting.ingest(&mut store, &mut rng, now).unwrap();
        for _ in 0..rng.usize(..30) {
            let budget = &lasting.settings.budget;
            store.tidy(Effort::USEFUL, 20_000, budget, now).unwrap();
        }
        merging += usize::from(runs(&store).iter().any(Run::is_merging));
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
