//! A log that is pulled, edited or copied, and an archive that is repaired.

use std::ops::Range;

use fastrand::Rng;

use super::*;

/// As different from each other as the lines of an access log.
pub(super) fn requests(numbers: Range<usize>) -> String {
    let line = |number: usize| format!("{number}-{:08x}\n", crc32fast::hash(&number.to_le_bytes()));
    numbers.map(line).collect()
}

/// What the follower is doing when a file changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Running,
    Down,
    BetweenIngests,
}

pub(super) const STATES: [State; 3] = [State::Running, State::Down, State::BetweenIngests];

impl Rig {
    fn overwrite(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(super) fn catch_up(&mut self, state: State) {
        self.options.once = state == State::BetweenIngests;
        self.sync();
        if state != State::Running {
            self.kill();
        }
    }

    fn after_in(text: &str, state: State) -> Self {
        let mut rig = Self::new(&["f"]);
        rig.options.limits.chunk_bytes = 20_000;
        rig.write("f", text);
        rig.catch_up(state);
        rig
    }

    #[track_caller]
    pub(super) fn expect_in(&self, case: impl std::fmt::Debug, expected: &str, gaps: u64) {
        let counts = self.counts(0);
        let truth = tally(expected.split_whitespace());
        let lines = counts.keys().chain(truth.keys());
        let wrong: Vec<_> = lines
            .filter(|&line| counts.get(line) != truth.get(line))
            .collect();
        let found = (wrong.len(), wrong.first(), self.status().gap_count);
        assert_eq!(found, (0, None, gaps), "{case:?} {:#?}", self.notices);
    }
}

/// `change` gets each line's number, from 1, and its text.
fn edit(text: &str, change: impl Fn(usize, &str) -> String) -> String {
    let lines = (1..).zip(text.split_inclusive('\n'));
    lines.map(|(number, line)| change(number, line)).collect()
}

pub(super) fn without(text: &str, is_deleted: impl Fn(usize) -> bool) -> String {
    edit(text, |number, line| {
        if is_deleted(number) { "" } else { line }.into()
    })
}

#[test]
fn a_log_that_is_pulled_again_and_again_counts_once() {
    let text = requests(0..3000);
    for state in STATES {
        let mut rig = Rig::after_in(&text[..10_003], state);
        for end in [10_003, 25_007, text.len()] {
            rig.replace("f", &text[..end]);
            rig.catch_up(state);
        }
        rig.expect_in(state, &text, 0);
        assert_eq!((rig.status().rotations, rig.status().sources.len()), (0, 1));
        assert!(rig.open_files() <= 1);
    }
}

#[test]
fn an_edited_log_goes_on_after_the_last_line_that_was_read() {
    let text = requests(0..3000);
    let later = requests(3000..3200);
    let change = |at| {
        edit(&text, |number, line| {
            format!("{}{line}", if number == at { "x" } else { "" })
        })
    };
    let insert = |at| {
        edit(&text, |number, line| {
            format!("{}{line}", if number == at { "new\n" } else { "" })
        })
    };
    let edits = [
        without(&text, |number| number == 5),
        without(&text, |number| number == 2990),
        without(&text, |number| number <= 1000),
        without(&text, |number| number <= 2990),
        without(&text, |number| number % 3 == 1),
        without(&text, |number| (2000..2998).contains(&number)),
        change(1),
        change(2999),
        insert(1),
        insert(3000),
        text.replace('\n', "\r\n"),
    ];
    for (case, edited) in edits.iter().enumerate() {
        for state in STATES {
            for is_in_place in [false, true] {
                let mut rig = Rig::after_in(&text, state);
                match is_in_place {
                    true => rig.overwrite("f", format!("{edited}{later}")),
                    false => rig.replace("f", format!("{edited}{later}")),
                }
                rig.catch_up(state);
                rig.write("f", "last\n");
                rig.rotate();
                rig.gzip("f.1");
                rig.catch_up(state);
                rig.expect_in((case, state, is_in_place), &format!("{text}{later}last"), 0);
            }
        }
    }
}

#[test]
fn an_edit_is_found_after_rotation_and_in_a_rotated_file() {
    let text = requests(0..3000);
    let later = requests(3000..3001);
    let edited = without(&text, |number| number % 100 == 50) + &later;
    for name in ["f", "f.1"] {
        let mut rig = Rig::after_in(&text, State::Running);
        if name == "f.1" {
            rig.rotate();
            rig.sync();
        }
        rig.kill();
        rig.replace(name, &edited);
        rig.rotate();
        rig.gzip(if name == "f" { "f.1" } else { "f.2" });
        rig.sync();
        rig.expect_in(name, &format!("{text}{later}"), 0);
    }
}

#[test]
fn lost_last_lines_are_a_gap_only_if_other_lines_have_taken_their_place() {
    let text = requests(0..3000);
    let later = requests(3000..3200);
    let all = format!("{text}{later}");
    for state in STATES {
        let mut rig = Rig::after_in(&text, state);
        rig.replace("f", without(&text, |number| number > 2980));
        rig.catch_up(state);
        rig.write("f", &later);
        rig.catch_up(state);
        rig.expect_in(state, &all, 0);

        let mut rig = Rig::after_in(&text, state);
        rig.replace("f", without(&all, |number| number == 3000));
        rig.catch_up(state);
        rig.expect_in(state, &all, 1);

        let mut rig = Rig::after_in(&text, state);
        rig.replace("f", without(&text, |number| number == 3000) + "changed\n");
        rig.catch_up(state);
        rig.expect_in(state, &text, 1);

        let mut rig = Rig::after_in(&text, state);
        rig.replace("f", without(&text, |number| number > 2000));
        rig.catch_up(state);
        rig.write("f", &later);
        rig.catch_up(state);
        rig.expect_in(state, &all, u64::from(state != State::Running));
    }
}

#[test]
fn edits_are_found_among_lines_that_repeat() {
    let mut rng = Rng::with_seed(1);
    let random: String = (0..3200)
        .map(|_| format!("key{}\n", rng.u8(..10)))
        .collect();
    let periodic: String = (0..3200)
        .map(|number| format!("key{}\n", number % 10))
        .collect();
    for (all, deleted, gaps) in [
        (&random, 2990..2991, 0),
        (&random, 1..500, 0),
        (&periodic, 2990..2991, 1),
    ] {
        for state in STATES {
            let mut rig = Rig::after_in(&all[..3000 * 5], state);
            rig.replace("f", without(all, |number| deleted.contains(&number)));
            rig.catch_up(state);
            rig.expect_in((&deleted, state), all, gaps);
        }
    }
}

#[test]
fn another_log_with_some_of_the_same_lines_counts_in_full() {
    let mut rng = Rng::with_seed(2);
    let banner = requests(10_000..10_400);
    let footer = requests(20_000..20_100);
    let mut pairs =
        vec![[0..3000, 3000..6000].map(|lines| format!("{banner}{}{footer}", requests(lines)))];
    for keys in [3, 50, 1000, 3000, 20_000] {
        let mut draw = || {
            (0..2000)
                .map(|_| rng.usize(..keys))
                .map(|key| requests(key..key + 1))
                .collect()
        };
        pairs.push([draw(), draw()]);
    }
    for (case, [first, second]) in pairs.iter().enumerate() {
        for state in [State::Running, State::Down] {
            let mut rig = Rig::after_in(first, state);
            rig.replace("f", second);
            rig.catch_up(state);
            rig.expect_in((case, state), &format!("{first}{second}"), 1);
        }
    }
}

#[test]
fn a_log_whose_lines_go_round_in_a_cycle_counts_in_full_after_a_rotation() {
    let cycle = requests(0..1000);
    for lines in [300, 1000, 1500, 2000] {
        for rotate in [Rig::copy_truncate, Rig::rotate] {
            let mut rig = Rig::after_in(&cycle.repeat(3), State::Down);
            rotate(&rig);
            rig.gzip("f.1");
            let later = without(&cycle.repeat(2), |number| number > lines);
            rig.write("f", &later);
            rig.sync();
            rig.expect_in(lines, &(cycle.repeat(3) + &later), 0);
        }
    }
}

#[test]
fn a_writer_that_keeps_the_old_file_after_an_edit_is_still_heard() {
    for backup in [None, Some("f.bak")] {
        let mut rig = Rig::new(&["f*"]);
        rig.write("f", requests(0..1000));
        rig.sync();
        let mut writer = rig.appender("f");
        rig.write("f", requests(1000..1100));
        if let Some(backup) = backup {
            rig.rename("f", backup);
        }
        rig.replace("f", without(&requests(0..1100), |number| number == 990));
        writer.write_all(requests(1100..1600).as_bytes()).unwrap();
        rig.write("f", requests(1600..1700));
        rig.sync();
        rig.reload();
        writer.write_all(requests(1700..1800).as_bytes()).unwrap();
        drop(writer);
        rig.sync();
        rig.expect_in(backup, &requests(0..1800), 0);
    }
}

#[test]
fn a_slow_rewrite_in_place_is_waited_for() {
    let text = requests(0..3100);
    let mut rig = Rig::after_in(&requests(0..3000), State::Running);
    rig.follower().delays.copying = NEVER;
    rig.truncate("f");
    rig.sync();
    for part in text.as_bytes().chunks(3001) {
        rig.write("f", part);
        rig.sync();
    }
    rig.expect_in((), &text, 0);
}

#[test]
fn each_reader_finds_its_own_place_in_an_edited_log() {
    let mut rig = Rig::after_in(&requests(0..1000), State::Down);
    rig.subscribe(&[(1, &["f"])]);
    rig.write("f", requests(1000..3000));
    rig.sync();
    rig.replace(
        "f",
        without(&requests(0..3100), |number| number % 7 == 1 && number < 900),
    );
    rig.subscribe(&[(0, &["f"]), (1, &["f"])]);
    rig.sync();
    rig.expect_in((), &requests(0..3100), 0);
    rig.expect_of(1, &requests(0..3100));
}

#[test]
fn a_record_without_a_trail_is_found_by_its_mark_and_gains_one() {
    let text = requests(0..3000);
    let all = requests(0..3200);
    let is_late = |number| number == 2990;
    let changed = edit(&all, |number, line| {
        format!("{}{line}", if is_late(number) { "x" } else { "" })
    });
    for (case, (is_resumed_first, new, gaps)) in [
        (false, all.clone(), 0),
        (false, without(&all, |number| number <= 100), 0),
        (false, changed, 1),
        (true, without(&all, is_late), 0),
    ]
    .into_iter()
    .enumerate()
    {
        let mut rig = Rig::after_in(&all[..text.len() + 3], State::Down);
        rig.edit_rows(|row| _ = row.remove("trails"));
        if is_resumed_first {
            rig.catch_up(State::Down);
        }
        rig.replace("f", new);
        rig.sync();
        rig.expect_in(case, &all, gaps);
    }
}

#[test]
fn the_checkpoint_of_one_line_does_not_grow_with_the_log() {
    let [small, large] = [1000, 200_000].map(|lines| {
        let mut rig = Rig::after_in(&numbered("a", lines), State::Running);
        rig.write("f", "b\n");
        rig.follower().discovery.request(SweepExtent::Everything);
        rig.read();
        let changes = rig.follower().checkpoint().changes;
        changes
            .into_iter()
            .flat_map(|(_, value)| value)
            .flatten()
            .count()
    });
    assert!(large < small + 250, "{small} {large}");
}

#[test]
fn copies_of_a_log_that_goes_on_are_left_out_whatever_becomes_of_them() {
    for state in STATES {
        for looks_every in [1, 2, 6] {
            let mut rig = Rig::after_in(&requests(0..500), state);
            for day in 1..=6 {
                rig.write("f", requests(day * 500..day * 500 + 250));
                match day {
                    4 => rig.copy_truncate(),
                    6 => rig.rotate(),
                    _ => {
                        rig.shift();
                        rig.copy("f", "f.1");
                    }
                }
                if day > 1 {
                    rig.gzip("f.2");
                }
                rig.write("f", requests(day * 500 + 250..day * 500 + 500));
                if day % looks_every == 0 {
                    rig.catch_up(state);
                }
            }
            rig.subscribe(&[(0, &["f"]), (1, &["f*"])]);
            rig.sync();
            rig.expect_in((state, looks_every), &requests(0..3500), 0);
            rig.expect_of(1, &requests(0..3500));
        }
    }
}

#[test]
fn copies_are_known_at_the_first_start_and_under_any_name() {
    let mut rig = Rig::new(&[]);
    rig.write("f", requests(0..3000));
    rig.write("f.2.gz", gzip(requests(0..1000).as_bytes()));
    rig.write("f.1", requests(0..2000));
    rig.write("f.old", requests(0..1500));
    rig.ingest(&["f*"]);
    rig.copy("f", "f.bak");
    rig.ingest(&["f*", "f.bak"]);
    rig.replace("f", without(&requests(0..3100), |number| number == 1));
    rig.gzip("f.1");
    rig.ingest(&["f*"]);
    rig.expect_in((), &requests(0..3100), 0);
}

#[test]
fn a_log_that_is_lost_long_after_its_last_copy_leaves_a_gap() {
    let mut rig = Rig::after_in(&requests(0..1000), State::Running);
    rig.copy("f", "f.1");
    rig.write("f", requests(1000..2000));
    rig.catch_up(State::Down);
    rig.delete("f");
    rig.subscribe(&[(0, &["f"]), (1, &["f"])]);
    rig.sync();
    rig.expect_in((), &requests(0..2000), 1);
    rig.expect_of(1, &requests(0..1000));
}

#[test]
fn no_line_of_a_damaged_archive_counts_until_it_is_repaired() {
    let text = requests(0..40_000);
    let good = gzip(text.as_bytes());
    let zeroed = [&good[..good.len() - 3000], &[0; 3000]].concat();
    let flipped = |at: usize| {
        let mut bytes = good.clone();
        bytes[at] ^= 0x10;
        bytes
    };
    for (case, bad) in [flipped(900), flipped(good.len() * 3 / 4), zeroed]
        .iter()
        .enumerate()
    {
        for state in [State::Running, State::BetweenIngests] {
            let mut rig = Rig::after_in("", state);
            rig.write("f.1.gz", bad);
            rig.catch_up(state);
            rig.expect("");
            assert!(rig.said(Level::Error, "f.1.gz: the gzip archive is") > 0);
            rig.replace("f.1.gz", &good);
            rig.catch_up(state);
            rig.expect_in((case, state), &text, 0);
        }
    }
}
