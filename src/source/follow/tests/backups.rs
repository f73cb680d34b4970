//! Edits that leave a second file beside the log: the old one, or the new one before its rename.

use super::replaced::{STATES, State, requests, without};
use super::*;

impl Rig {
    /// Follows `f*`, as the shipped configuration does.
    fn after_all_in(text: &str, state: State) -> Self {
        let mut rig = Self::new(&["f*"]);
        rig.options.limits.chunk_bytes = 20_000;
        rig.write("f", text);
        rig.catch_up(state);
        rig
    }

    /// As it is until a file has gone unwritten for some seconds.
    fn wait_for_writers(&mut self, copying: Duration) {
        self.delays.copying = copying;
        self.follower().delays.copying = copying;
    }

    /// Compresses and rotates what there is, and has a new reader count it all.
    #[track_caller]
    fn expect_afresh(&mut self, names: &[&str], expected: &str) {
        let counted = self.counts(0);
        for name in names {
            self.gzip(name);
        }
        self.subscribe(&[(0, &["f*"]), (1, &["f*"])]);
        self.sync();
        assert!(self.counts(0) == counted, "{names:?} {:#?}", self.notices);
        let is_right = self.counts(1) == tally(expected.lines());
        assert!(is_right, "{names:?} {:#?}", self.notices);
    }
}

/// A line a second, as an access log has them.
fn timed(lines: usize, day: usize, agent: &str) -> String {
    let line = |at| {
        format!(
            "{at}[{day:02}/May/2026:10:{:02}:{:02}]{agent}\n",
            at / 60,
            at % 60
        )
    };
    (0..lines).map(line).collect()
}

#[test]
fn a_log_that_is_renamed_and_slowly_written_anew_counts_once() {
    // Longer than the last lines that are read back, so that the first part has none of them.
    let text = requests(0..20_000);
    let edited = without(&text, |number| number % 50 == 1);
    for backup in ["f~", "f.bak", "f.1", "f.tmp"] {
        let mut rig = Rig::after_all_in(&text, State::Running);
        rig.wait_for_writers(NEVER);
        rig.rename("f", backup);
        rig.sync();
        for part in [0..0, 0..1000, 1000..200_000, 200_000..edited.len()] {
            rig.write("f", &edited[part]);
            rig.sync();
        }
        rig.delete(backup);
        rig.write("f", "last\n");
        rig.sync();
        rig.expect_in(backup, &format!("{text}last"), 0);
        assert_eq!(rig.status().rotations, 0);
    }
}

#[test]
fn a_log_that_continues_a_rotated_file_is_the_same_log() {
    let all = requests(0..3500);
    let new_files = [
        all.clone(),
        without(&all, |number| number == 5),
        without(&all, |number| number % 3 == 1 && number < 3000),
        without(&all, |number| number <= 2990),
    ];
    for (case, new) in new_files.iter().enumerate() {
        for state in STATES {
            for backup in ["f.1", "f.20261229", "f.bak"] {
                let mut rig = Rig::after_all_in(&requests(0..3000), state);
                rig.rename("f", backup);
                rig.replace("f", new);
                rig.catch_up(state);
                rig.expect_in((case, state, backup), &all, 0);
                // A new view also reads a rotated file of which little was kept.
                let is_read = case == 3 && backup != "f.bak";
                let old = requests(0..if is_read { 3000 } else { 0 });
                rig.expect_afresh(&[backup], &(old + new));
            }
        }
    }
}

#[test]
fn a_rotated_log_that_is_pulled_again_later_counts_once() {
    let all = requests(0..3500);
    for state in STATES {
        for rotate in [Rig::rotate, Rig::copy_truncate] {
            for is_in_place in [false, true] {
                let mut rig = Rig::after_all_in(&requests(0..3000), state);
                rotate(&rig);
                rig.catch_up(state);
                match is_in_place {
                    true => rig.write("f", &all),
                    false => rig.replace("f", &all),
                }
                rig.catch_up(state);
                // The empty file may have had lines while nobody looked.
                let gaps = u64::from(!is_in_place && state != State::Running);
                rig.expect_in((state, is_in_place), &all, gaps);
            }
        }
    }
}

#[test]
fn a_log_that_continues_a_compressed_file_is_the_same_log() {
    let all = requests(0..3500);
    for deleted in [0, 1, 5, 2990] {
        let new = without(&all, |number| number == deleted);
        for state in STATES {
            let mut rig = Rig::after_all_in(&requests(0..3000), state);
            rig.rotate();
            rig.gzip("f.1");
            rig.catch_up(state);
            rig.write("f", &new);
            rig.catch_up(state);
            rig.write("f", "last\n");
            rig.rotate();
            rig.catch_up(state);
            rig.expect_in(state, &format!("{all}last"), 0);
            rig.expect_afresh(&["f.1"], &format!("{new}last"));
        }
    }
}

#[test]
fn an_archive_that_is_being_unpacked_does_not_hold_up_the_next_live_file() {
    let mut rig = Rig::after_all_in(&requests(0..3000), State::Down);
    rig.rotate();
    rig.gzip("f.1");
    rig.sync();
    rig.subscribe(&[(1, &["f*"])]);
    while rig.uncommitted.is_empty() {
        if let FollowStep::Piece(piece) = rig.follower().next() {
            rig.uncommitted.push(piece);
        }
    }
    rig.write("f", requests(0..3010));
    rig.follower().discovery.request(SweepExtent::Everything);
    while rig.follower().look() {}
    rig.sync();
    rig.expect_of(1, &requests(0..3010));
}

#[test]
fn a_reader_that_skipped_the_compressed_file_gets_what_continues_it() {
    let mut rig = Rig::after_all_in(&requests(0..3000), State::Down);
    rig.rotate();
    rig.gzip("f.1");
    rig.sync();
    rig.options.from_end = true;
    rig.subscribe(&[(0, &["f*"]), (1, &["f*"])]);
    rig.sync();
    rig.write("f", requests(0..3010));
    rig.sync();
    rig.expect_of(1, &requests(3000..3010));
}

#[test]
fn two_edits_with_backups_between_readings_count_once() {
    let mut rig = Rig::after_all_in(&requests(0..3000), State::BetweenIngests);
    for (backup, deleted) in [("f.a", 1), ("f.b", 2)] {
        rig.rename("f", backup);
        rig.write("f", without(&requests(0..3100), |number| number <= deleted));
    }
    rig.sync();
    rig.expect(&requests(0..3100));
}

#[test]
fn a_rotation_is_not_taken_for_an_edit_because_some_lines_recur() {
    let mut rng = fastrand::Rng::with_seed(3);
    let banner = requests(10_000..10_020);
    let mut pairs = vec![
        [format!("{banner}{}", requests(0..3000)), banner],
        [
            requests(0..3000),
            requests(2990..2991) + &requests(3000..4000),
        ],
        ["ok\n".repeat(2000), "ok\n".repeat(1000)],
    ];
    for odds in [2, 30, 300].repeat(8) {
        let status = |rng: &mut fastrand::Rng| ["404\n", "200\n"][rng.usize(..odds).min(1)];
        pairs.push([(); 2].map(|()| (0..600).map(|_| status(&mut rng)).collect()));
    }
    for (case, [first, second]) in pairs.iter().enumerate() {
        let mut rig = Rig::after_all_in(first, State::Running);
        rig.rotate();
        rig.write("f", second);
        rig.sync();
        let gaps = u64::from(second.starts_with(first));
        rig.expect_in(case, &format!("{first}{second}"), gaps);
    }
}

/// Has `new` take the log's name after a rotation, which the follower sees or not.
fn after_rotation(old: &str, new: &str, compresses: bool, is_seen: bool, state: State) -> Rig {
    let mut rig = Rig::after_all_in(old, state);
    rig.rotate();
    if compresses {
        rig.gzip("f.1");
    }
    if is_seen {
        rig.catch_up(state);
    }
    rig.write("f", new);
    rig.catch_up(state);
    rig
}

#[test]
fn a_new_file_that_may_continue_the_rotated_one_counts_in_full_with_a_gap() {
    let periodic = |lines| {
        (0..lines)
            .map(|at| format!("key{}\n", at % 10))
            .collect::<String>()
    };
    let pairs = [
        ["ok\n".repeat(2000), "ok\n".repeat(3000)],
        ["ok\n".repeat(100), "ok\n".repeat(100)],
        [periodic(3000), periodic(3200)],
        [
            periodic(3000),
            without(&periodic(3200), |number| number == 5),
        ],
        [
            periodic(3000),
            without(&periodic(3200), |number| number == 2990),
        ],
        [requests(0..3000), requests(2999..4000)],
        [requests(0..3000), requests(2997..3000)],
    ];
    for (case, [old, new]) in pairs.iter().enumerate() {
        for state in STATES {
            for (compresses, is_seen) in
                [(false, false), (false, true), (true, false), (true, true)]
            {
                let rig = after_rotation(old, new, compresses, is_seen, state);
                rig.expect_in(
                    (case, state, compresses, is_seen),
                    &format!("{old}{new}"),
                    1,
                );
            }
        }
    }
}

#[test]
fn a_repetitive_log_that_is_seen_to_grow_after_a_rotation_leaves_no_gap() {
    let mut rig = after_rotation(&"ok\n".repeat(2000), "ok\n", false, true, State::Running);
    rig.write("f", "ok\n".repeat(2999));
    rig.sync();
    rig.expect_in((), &"ok\n".repeat(5000), 0);
}

#[test]
fn a_file_that_starts_deep_inside_the_rotated_one_is_waited_for_or_reported() {
    let wide = |lines| requests(lines).replace('\n', &format!("{:x<80}\n", ""));
    let old = wide(0..26_000);
    for compresses in [false, true] {
        let part = wide(13_000..13_010);
        let rig = after_rotation(&old, &part, compresses, true, State::Down);
        rig.expect_in(compresses, &format!("{old}{part}"), 1);
    }
    let mut rig = after_rotation(&old, "", false, true, State::Running);
    rig.wait_for_writers(NEVER);
    for lines in [13_000..13_100, 13_100..26_010] {
        rig.write("f", wide(lines));
        rig.sync();
    }
    rig.expect_in((), &wide(0..26_010), 0);

    let rig = after_rotation(&old, &wide(26_000..26_010), false, true, State::Down);
    rig.expect_in((), &wide(0..26_010), 0);
}

#[test]
fn the_timestamps_of_a_large_log_spare_its_rotation_the_search() {
    let wide = |lines, day| timed(lines, day, &"x".repeat(800));
    let old = wide(3000, 1);
    for (new, is_held_up) in [
        (wide(10, 2), false),
        (without(&wide(3010, 1), |number| number <= 3000), false),
        (without(&wide(1510, 1), |number| number <= 1500), true),
    ] {
        let mut rig = Rig::new(&["f"]);
        rig.options.limits.max_line = 1000;
        rig.options.limits.chunk_bytes = 200_000;
        rig.write("f", &old);
        rig.sync();
        rig.follower().delays.settle = NEVER;
        rig.follower().delays.patience = NEVER;
        rig.rotate();
        rig.write("f", &new);
        rig.poll();
        let lines: u64 = rig.counts(0).values().sum();
        assert_eq!(lines, if is_held_up { 3000 } else { 3010 });
    }
}

#[test]
fn an_archive_that_is_changed_throughout_counts_again_with_a_gap() {
    for state in STATES {
        for (name, is_rotated_again) in [("f.1", false), ("f.2", false), ("f.1", true)] {
            let mut rig = Rig::after_all_in(&requests(0..500), state);
            // Files that are written in one tick of the kernel's clock show no order.
            let next_tick = || std::thread::sleep(Duration::from_millis(20));
            for lines in [500..1000, 1000..1500] {
                next_tick();
                rig.rotate();
                rig.write("f", requests(lines));
                rig.catch_up(state);
            }
            next_tick();
            let changed = fs::read_to_string(rig.path(name))
                .unwrap()
                .replace('-', "+");
            rig.replace(name, &changed);
            if is_rotated_again {
                rig.rotate();
            }
            rig.catch_up(state);
            rig.expect_in(
                (state, name, is_rotated_again),
                &(requests(0..1500) + &changed),
                1,
            );
        }
    }
}

#[test]
fn a_missed_generation_that_takes_the_name_of_an_expired_one_leaves_no_gap() {
    for rotate in [Rig::rotate, Rig::copy_truncate] {
        let mut rig = Rig::after_all_in(&requests(0..500), State::Down);
        rotate(&rig);
        rig.write("f", requests(500..1000));
        rig.catch_up(State::Down);
        rotate(&rig);
        rig.write("f", requests(1000..1500));
        rotate(&rig);
        rig.delete("f.3");
        rig.sync();
        rig.expect_in((), &requests(0..1500), 0);
    }
    // With one archive, and a live file that is empty whenever it is looked at.
    let mut rig = Rig::after_all_in("", State::Down);
    for day in 0..3 {
        rig.write("f", requests(day * 500..day * 500 + 500));
        rig.copy("f", "f.1");
        rig.truncate("f");
        rig.catch_up(State::Down);
    }
    rig.expect_in((), &requests(0..1500), 0);
}

#[test]
fn an_ordinary_rotation_is_not_held_up() {
    let mut rig = Rig::after_all_in(&requests(0..3000), State::Running);
    rig.wait_for_writers(NEVER);
    rig.follower().delays.settle = NEVER;
    rig.follower().delays.patience = NEVER;
    rig.rotate();
    rig.poll();
    rig.write("f", requests(3000..3001));
    rig.poll();
    rig.expect_in((), &requests(0..3001), 0);
}

#[test]
fn an_edited_copy_is_left_out_until_it_takes_the_logs_name() {
    let text = requests(0..3000);
    let copies = [
        text.clone(),
        without(&text, |number| number == 5),
        without(&text, |number| number <= 2000),
    ];
    for (case, copy) in copies.iter().enumerate() {
        for state in STATES {
            for name in ["f.new", "f.tmp"] {
                let mut rig = Rig::after_all_in(&text, state);
                rig.write(name, copy);
                rig.catch_up(state);
                rig.expect_in((case, state, name), &text, 0);
                rig.rename(name, "f");
                rig.catch_up(state);
                rig.write("f", "last\n");
                rig.catch_up(state);
                rig.expect_in((case, state, name), &format!("{text}last"), 0);
            }
        }
    }
}

#[test]
fn an_edited_copy_is_waited_for_and_stays_a_copy() {
    let text = requests(0..20_000);
    let edited = without(&text, |number| number % 50 == 1);
    let mut rig = Rig::after_all_in(&text, State::Running);
    rig.wait_for_writers(NEVER);
    for part in [0..0, 0..1000, 1000..edited.len()] {
        rig.write("f.new", &edited[part]);
        rig.sync();
    }
    rig.wait_for_writers(Duration::ZERO);
    rig.kill();
    rig.sync();
    rig.expect_in((), &text, 0);
    rig.expect_afresh(&["f.new"], &text);
}

#[test]
fn a_second_log_that_has_lines_of_the_first_is_counted_with_a_gap() {
    let text = requests(0..3000);
    let edited = without(&text, |number| number == 5);
    let mut rig = Rig::after_all_in(&text, State::Running);
    for part in [&edited, "other\n"] {
        rig.write("f.all", part);
        rig.sync();
    }
    rig.expect_in((), &format!("{text}{edited}other"), 1);

    let mut rig = Rig::new(&["f", "g"]);
    for (name, text) in [("f", &text), ("g", &edited)] {
        rig.write(name, text);
        rig.sync();
    }
    rig.rename("g", "f");
    rig.sync();
    assert_eq!(rig.said(Level::Warn, "count twice"), 1);
}

#[test]
fn a_second_log_that_is_begun_with_the_first_counts_at_once() {
    let mut rig = Rig::after_all_in("", State::Running);
    rig.write("f", timed(1000, 1, "text"));
    rig.sync();
    rig.wait_for_writers(NEVER);
    // All is begun together within this time. With no patience, nothing waits for it.
    rig.follower().delays.settle = NEVER;
    rig.write("f.json", timed(1000, 1, "json"));
    rig.sync();
    rig.expect_in((), &(timed(1000, 1, "text") + &timed(1000, 1, "json")), 0);
}

#[test]
fn a_backup_that_is_there_at_the_first_start_is_counted_with_a_gap() {
    let text = requests(0..3000);
    let edited = without(&text, |number| number == 5);
    for backup in ["f.bak", "f.1"] {
        let mut rig = Rig::new(&[]);
        rig.write(backup, &text);
        rig.write("f", &edited);
        rig.ingest(&["f*"]);
        rig.expect_in(backup, &format!("{text}{edited}"), 1);
    }
}

#[test]
fn a_log_that_is_changed_in_every_line_goes_on_by_its_timestamps() {
    for state in STATES {
        for backup in [None, Some("f.bak"), Some("f.1")] {
            let mut rig = Rig::after_all_in(&timed(3000, 1, "Mozilla"), state);
            if let Some(backup) = backup {
                rig.rename("f", backup);
            }
            let new = timed(3100, 1, "M");
            rig.replace("f", &new);
            rig.catch_up(state);
            let expected = timed(3000, 1, "Mozilla") + &without(&new, |number| number <= 3000);
            rig.expect_in((state, backup), &expected, 0);
        }
    }
}

#[test]
fn a_changed_log_without_the_same_timestamps_counts_again_and_says_so() {
    for state in STATES {
        let text = timed(3000, 1, "Mozilla");
        let new = timed(3000, 2, "Mozilla");
        let mut rig = Rig::after_all_in(&text, state);
        rig.replace("f", &new);
        rig.catch_up(state);
        rig.expect_in(state, &format!("{text}{new}"), 1);
        let gap = &rig.status().gaps[0].description;
        assert!(gap.contains("count twice") && gap.contains("`forget`"));
    }
}

#[test]
fn a_new_reader_leaves_out_the_copies_that_the_first_release_counted() {
    let mut rig = Rig::new(&["f*"]);
    let copies = [("f.2", 1000), ("f.1", 2000), ("f.bak", 2500)];
    // Each is counted while the log cannot show it to be a copy.
    for (name, lines) in copies {
        rig.write(&format!("g{lines}"), requests(0..lines));
        rig.ingest(&[&format!("g{lines}")]);
        rig.rename(&format!("g{lines}"), name);
    }
    rig.edit_rows(|row| {
        if row.contains_key("wasLive") {
            row["wasLive"] = false.into();
            row["live"] = false.into();
        }
    });
    rig.ingest(&["f*"]);
    rig.write("f", requests(0..3000));
    rig.ingest(&["f*"]);
    assert_eq!(rig.counts(0).values().sum::<u64>(), 8500);
    rig.subscribe(&[(1, &["f*"])]);
    rig.sync();
    assert!(rig.counts(1) == tally(requests(0..3000).lines()));
}
