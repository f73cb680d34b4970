//! Linking archives to the generations that they came from.

use super::*;

#[test]
fn a_copy_waits_for_its_truncation() {
    let mut rig = Rig::after("a\n");
    rig.copy("f", "f.1");
    rig.sync();
    rig.expect("a");
    rig.truncate("f");
    rig.sync();
    rig.expect_without_gaps("a");
}

#[test]
fn lines_seen_between_the_copy_and_the_truncation_count_once() {
    for before in ["a\n".to_owned(), numbered("a", 3000)] {
        let mut rig = Rig::after(&before);
        rig.copy("f", "f.1");
        rig.write("f", "b\n");
        rig.sync();
        rig.truncate("f");
        rig.write("f", "c\n");
        rig.sync();
        rig.expect_without_gaps(&format!("{before} b c"));
    }
}

#[test]
fn a_half_written_archive_is_ignored_while_its_original_exists() {
    for archive in ["f.1.gz", "f.1.tmp"] {
        let text = numbered("a", 500);
        let mut rig = Rig::after(&text);
        rig.rotate();
        let packed = gzip(text.as_bytes());
        rig.write(archive, &packed[..100]);
        rig.sync();
        rig.write(archive, &packed[100..]);
        rig.rename(archive, "f.1.gz");
        rig.delete("f.1");
        rig.sync();
        rig.expect_without_gaps(&text);
        assert_eq!(rig.said(Level::Error, ""), 0);
    }
}

#[test]
fn renamecopy_counts_once_however_slow_the_copy() {
    let mut rig = Rig::after("a\n");
    rig.write("f", "b\n");
    rig.rename("f", "f.tmp");
    rig.write("f", "c\n");
    for part in ["a\n", "b\n"] {
        rig.write("f.1", part);
        rig.sync();
    }
    rig.delete("f.tmp");
    rig.sync();
    rig.expect_without_gaps("a b c");
}

#[test]
fn nothing_is_linked_before_the_family_has_settled() {
    let mut rig = Rig::new(&["f"]);
    rig.delays.settle = NEVER;
    rig.delays.patience = NEVER;
    rig.write("f", "a\n");
    rig.sync();
    rig.write("f", "b\n");
    rig.copy_truncate();
    rig.write("f", "c\n");
    rig.poll();
    rig.poll();
    rig.expect("a c");
    rig.follower().delays.settle = Duration::ZERO;
    rig.sync();
    rig.expect_without_gaps("a b c");
}

#[test]
fn a_writer_on_a_compressed_and_deleted_file_is_still_heard() {
    let mut rig = Rig::after("a\n");
    rig.set_idle(NEVER);
    let mut writer = rig.appender("f");
    rig.rotate();
    rig.gzip("f.1");
    writer.write_all(b"b\n").unwrap();
    rig.sync();
    rig.set_idle(Duration::ZERO);
    rig.sync();
    rig.expect_without_gaps("a b");
}

#[test]
fn a_last_line_counts_once_its_rotated_file_is_idle_or_compressed() {
    let mut rig = Rig::after("a\nb");
    rig.set_idle(NEVER);
    rig.rotate();
    rig.write("f", "c");
    rig.sync();
    rig.expect("a");
    rig.set_idle(Duration::ZERO);
    rig.sync();
    rig.expect("a b");
    rig.kill();
    rig.rotate();
    rig.gzip("f.1");
    rig.set_idle(NEVER);
    rig.sync();
    rig.expect_without_gaps("a b c");
}

#[test]
fn archives_at_the_first_start_count_only_once_they_are_named() {
    let mut rig = Rig::new(&["f"]);
    let older = numbered("b", 20_000);
    rig.write("f.2.gz", gzip(b"a\n"));
    rig.write("f.1", &older);
    rig.write("f.3.lz4", b"\x04\x22\x4D\x18");
    rig.write("f", "c\n");
    rig.sync();
    rig.rename("f.3.lz4", "other");
    rig.rotate();
    rig.gzip("f.2");
    rig.sync();
    rig.expect_without_gaps("c");
    assert_eq!(rig.said(Level::Error, ""), 0);
    let states: Vec<_> = rig
        .status()
        .sources
        .iter()
        .map(|source| source.state.to_string())
        .collect();
    assert_eq!(states, ["live", "rotated", "skipped", "skipped"]);

    rig.subscribe(&[(0, &["f*"])]);
    rig.sync();
    rig.expect_without_gaps(&format!("a {older} c"));
}

#[test]
fn a_family_that_came_and_was_rotated_while_down_counts_in_full() {
    for pattern in ["f", "?"] {
        let mut rig = Rig::new(&[pattern]);
        rig.sync();
        rig.kill();
        rig.write("f.1.gz", gzip(b"a\n"));
        rig.sync();
        rig.expect("a");
    }
}

#[test]
fn an_expired_archive_does_not_claim_a_missed_generation_that_looks_alike() {
    let mut rig = Rig::after("a\n");
    rig.rotate();
    rig.gzip("f.1");
    rig.write("f", "b\n");
    rig.rotate();
    rig.write("f", "c\n");
    rig.sync();
    rig.kill();
    rig.rotate();
    rig.write("f", "a\n");
    rig.rotate();
    rig.appender("f.1")
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    rig.delete("f.4.gz");
    rig.sync();
    rig.expect_without_gaps("a b c a");
}

#[test]
fn a_bad_archive_is_an_error_until_it_is_whole() {
    let mut rig = Rig::after("a\n");
    rig.kill();
    let packed = gzip(b"a\nb\n");
    rig.delete("f");
    rig.write("f", "c\n");
    rig.write("f.1.gz", &packed[..15]);
    rig.write("f.2.lz4", b"\x04\x22\x4D\x18");
    rig.sync();
    rig.sync();
    rig.expect("a c");
    assert_eq!(
        rig.said(Level::Error, "f.1.gz: the gzip archive is truncated"),
        1
    );
    assert_eq!(rig.said(Level::Error, "f.2.lz4: is compressed with lz4"), 1);
    rig.write("f.1.gz", &packed[15..]);
    rig.sync();
    rig.expect("a b c");
}

#[test]
fn an_archive_that_gains_a_member_is_read_on() {
    for name in ["dump", "dump.gz"] {
        let mut rig = Rig::new(&[]);
        for line in ["a\n", "b\n"] {
            rig.write(name, gzip(line.as_bytes()));
            rig.ingest(&[name]);
        }
        rig.expect_without_gaps("a b");
    }
}

#[test]
fn a_kill_in_the_middle_of_an_archive_resumes_there() {
    let mut rig = Rig::new(&["f.1.zst"]);
    let text = numbered("a", 30_000);
    rig.write("f.1.zst", zstd::encode_all(text.as_bytes(), 1).unwrap());
    while rig.uncommitted.len() < 100 {
        if let FollowStep::Piece(piece) = rig.follower().next() {
            assert!(opening(&piece).unwrap().starts_with(b"a0\na1\n"));
            rig.uncommitted.push(piece);
        }
    }
    rig.commit();
    rig.kill();
    rig.sync();
    rig.expect_without_gaps(&text);
}

#[test]
fn ingest_of_every_name_from_cron_never_counts_twice() {
    let mut rig = Rig::new(&[]);
    let mut written = String::new();
    for day in 1..=6 {
        let text = numbered(&format!("day{day}-"), 3);
        rig.write("f", &text);
        written += &text;
        if day % 3 != 0 {
            let entries = fs::read_dir(rig.path("")).unwrap();
            let names: Vec<_> = entries
                .map(|entry| entry.unwrap().file_name().into_string().unwrap())
                .collect();
            rig.ingest(&names.iter().map(String::as_str).collect::<Vec<_>>());
        }
        rig.rename("f", &format!("f-2026010{day}"));
        if day > 1 {
            rig.gzip(&format!("f-2026010{}", day - 1));
        }
    }
    rig.write("f", "");
    rig.ingest(&["f*"]);
    rig.expect_without_gaps(&written);
}

#[test]
fn ingest_of_one_archive_reads_that_one_alone() {
    let mut rig = Rig::new(&[]);
    rig.delays = DELAYS;
    rig.write("old.log", "a\n");
    rig.write("old.log.gz", gzip(b"a\n"));
    rig.write("old.log.1", "b\n");
    rig.write("app-2026-01-01.log", "c\n");
    rig.write("app-2026-01-02.log", "d\n");
    rig.ingest(&["old.log.gz"]);
    rig.ingest(&["app-2026-01-01.log"]);
    rig.ingest(&["old.log.gz"]);
    rig.expect_without_gaps("a c");
    assert_eq!(rig.said(Level::Warn, "") + rig.said(Level::Error, ""), 0);
}

#[test]
fn the_newest_dated_file_is_live_when_there_is_no_undated_one() {
    let mut rig = Rig::new(&["app-*.log"]);
    rig.write("app-2026-01-09.log", "a\nb");
    rig.sync();
    rig.expect("a");
    rig.kill();
    rig.write("app-2026-01-10.log", "c\n");
    rig.write("app-2026-01-11.log", "d\ne");
    rig.gzip("app-2026-01-09.log");
    rig.gzip("app-2026-01-10.log");
    rig.sync();
    rig.expect_without_gaps("a b c d");
}

#[test]
fn a_symlink_to_dated_files_misses_no_day() {
    let mut rig = Rig::new(&["cur"]);
    for (day, line) in [(1, "a\n"), (2, "b\n"), (3, "c\n"), (4, "d\n")] {
        rig.write(&format!("f.2026010{day}"), line);
        rig.link("cur", &format!("f.2026010{day}"));
        if day % 2 == 0 {
            rig.ingest(&["cur"]);
        }
    }
    rig.expect_without_gaps("b c d");
}

#[test]
fn the_users_own_names_and_directories_are_searched() {
    let mut rig = Rig::new(&["f"]);
    rig.options.rotated = vec!["{name}.old".into(), "archive/".into()];
    rig.write("f", "a\n");
    rig.sync();
    rig.kill();
    rig.write("archive/f.1.gz", gzip(b"a\nb\n"));
    rig.write("f.old", "c\n");
    rig.truncate("f");
    rig.sync();
    rig.expect_without_gaps("a b c");
}
