//! Finding files, sharing time and descriptors between them, and saying what is wrong.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use super::*;

#[test]
fn notifications_alone_bring_new_lines_files_and_rotations() {
    let mut rig = Rig::new(&["*/*.log"]);
    rig.write("one/a.log", "a\n");
    rig.sync();
    let wait_for = |rig: &mut Rig, line: &str| {
        let deadline = Instant::now() + Duration::from_secs(20);
        while !rig.counts(0).contains_key(line) {
            assert!(Instant::now() < deadline, "{line} never came");
            rig.follower().wait(Duration::from_millis(50));
            rig.read();
            rig.commit();
        }
    };
    rig.write("one/a.log", "b\n");
    wait_for(&mut rig, "b");
    rig.write("two/c.log", "c\n");
    wait_for(&mut rig, "c");
    rig.rename("one/a.log", "one/a.log.1");
    rig.write("one/a.log", "d\n");
    wait_for(&mut rig, "d");
    rig.expect_without_gaps("a b c d");
}

#[test]
fn globs_match_at_any_depth_but_not_hidden_files_or_directories() {
    let mut rig = Rig::new(&["**/*.log"]);
    rig.write("a.log", "a\n");
    rig.write("x/y/b.log", "b\n");
    rig.write("x/.c.log", "c\n");
    rig.write("d.log/other", "d\n");
    rig.link("x/loop", "..");
    rig.sync();
    rig.expect("a b");
}

#[test]
fn names_with_glob_characters_or_odd_bytes_are_followed_and_printed_safely() {
    let mut rig = Rig::new(&["f[1]", "odd*"]);
    rig.write("f[1]", "a\n");
    rig.write("f1", "b\n");
    fs::write(rig.path("").join(OsStr::from_bytes(b"odd\xFF\x1B")), "c\n").unwrap();
    rig.sync();
    rig.kill();
    rig.sync();
    rig.expect_without_gaps("a c");
    assert!(rig.status().sources[1].name.ends_with("odd\u{FFFD}\\u{1b}"));
}

#[test]
fn a_busy_file_starves_no_other() {
    let mut rig = Rig::new(&["busy", "busy2.gz", "quiet"]);
    rig.write("busy", numbered("a", 20_000));
    rig.write("busy2.gz", gzip(numbered("b", 20_000).as_bytes()));
    rig.write("quiet", "c\n");
    rig.read();
    let turn = rig
        .uncommitted
        .iter()
        .position(|piece| piece.name.ends_with("quiet"));
    assert!(turn.unwrap() < 3);
}

#[test]
fn more_files_than_descriptors_are_all_followed() {
    let mut rig = Rig::new(&["*.log"]);
    rig.follower().files.descriptors.capacity = 4;
    let mut written = String::new();
    for round in ["a", "b"] {
        for file in 0..200 {
            let line = format!("{round}{file}\n");
            rig.write(&format!("{file}.log"), &line);
            written += &line;
        }
        rig.sync();
        assert_eq!(rig.open_files(), 4);
    }
    rig.expect_without_gaps(&written);
}

#[test]
fn what_cannot_be_followed_is_reported_once_and_stops_nothing_else() {
    let mut rig = Rig::new(&["missing", "directory", "wide", "mac", "pipe", "f", "none*"]);
    rig.write("directory/file", "");
    rig.write("wide", b"\xFF\xFEa\0\n\0");
    rig.write("mac", "a\rb\r");
    rustix::fs::mkfifoat(rustix::fs::CWD, rig.path("pipe"), rustix::fs::Mode::RWXU).unwrap();
    rig.write("f", "a\n");
    rig.sync();
    rig.sync();
    for words in [
        "missing: No such file",
        "is a directory",
        "UTF-16",
        "CR alone",
        "topnd append",
    ] {
        assert_eq!(rig.said(Level::Error, words), 1, "{words}");
    }
    assert_eq!(rig.said(Level::Warn, "matches no file"), 1);
    let problems = |rig: &Rig| {
        rig.status()
            .sources
            .iter()
            .filter(|source| source.problem.is_some())
            .count()
    };
    assert_eq!(problems(&rig), 6);
    rig.write("missing", "b\n");
    rig.sync();
    rig.expect("a b");
    assert_eq!(problems(&rig), 5);
}

#[test]
fn ingest_holds_back_a_last_line_until_told_that_it_is_final() {
    let mut rig = Rig::new(&[]);
    rig.write("f", "a\nb");
    rig.ingest(&["f"]);
    rig.expect("a");
    assert_eq!(rig.said(Level::Warn, "--final"), 1);
    assert_eq!(rig.status().sources[0].lag_bytes, Some(1));
    rig.options.finish = true;
    rig.ingest(&["f"]);
    rig.ingest(&["f"]);
    rig.expect("a b");
}

#[test]
fn ingest_ends_although_the_file_keeps_growing() {
    let mut rig = Rig::new(&["f"]);
    rig.options.once = true;
    let text = numbered("a", 1000);
    rig.write("f", &text);
    assert_eq!(rig.follower().unread_bytes(), text.len() as u64);
    loop {
        rig.write("f", "later\n".repeat(500));
        match rig.follower().next() {
            FollowStep::Piece(piece) => rig.uncommitted.push(piece),
            FollowStep::Busy => {}
            FollowStep::CaughtUp => break,
        }
    }
    rig.commit();
    rig.expect(&text);
}

#[test]
fn ingest_leaves_the_records_of_other_files_alone() {
    let mut rig = Rig::new(&[]);
    rig.write("f", "a\n");
    rig.write("g", "b\n");
    rig.ingest(&["f"]);
    rig.rotate();
    rig.gzip("f.1");
    rig.ingest(&["g"]);
    rig.rename("g", "h");
    rig.ingest(&["f", "h"]);
    rig.expect_without_gaps("a b");
}

#[test]
fn files_that_come_back_are_not_counted_again() {
    let mut rig = Rig::new(&["logs/*"]);
    rig.write("logs/f", "a\n");
    rig.sync();
    rig.kill();
    rig.rename("logs", "unmounted");
    rig.sync();
    assert_eq!(rig.follower().gaps(), 1);
    rig.rename("unmounted", "logs");
    rig.write("logs/f", "b\n");
    rig.sync();
    rig.expect("a b");
}

#[test]
fn the_record_of_a_lost_file_is_forgotten_in_the_end() {
    let mut rig = Rig::after("a\n");
    rig.delete("f");
    rig.sync();
    let follower = rig.follower();
    follower.ledger.edit(GenerationId(0)).presence = ledger::Presence::Lost {
        since: 0,
        expected: false,
    };
    reconcile::expire_lost(&mut follower.ledger, clock::Now::read(DELAYS));
    assert_eq!(follower.checkpoint().forgotten, [GenerationId(0)]);
}

#[test]
fn only_the_newest_hundred_gaps_are_kept() {
    let mut rig = Rig::after("first\n");
    for round in 0..103 {
        rig.truncate("f");
        rig.write("f", format!("{round}\n"));
        rig.sync();
    }
    let status = rig.status();
    assert_eq!((status.gaps.len(), status.gap_count), (100, 103));
}

#[test]
fn pieces_carry_their_place_and_leave_out_leading_nuls() {
    let mut rig = Rig::new(&["f"]);
    rig.write("f", [&[0; 70_000][..], b"a\n\0\0b\0\n"].concat());
    rig.sync();
    rig.expect("a b\0");
    rig.kill();
    rig.write("f", "c\n");
    rig.read();
    let piece = rig.uncommitted.pop().unwrap();
    assert_eq!((piece.chunk.offset, piece.chunk.first_line), (70_007, 2));
    assert_eq!(opening(&piece).unwrap(), b"a\nb\0\nc\n");
}

#[test]
fn an_opening_is_never_that_of_a_later_generation() {
    let mut rig = Rig::new(&["f"]);
    rig.write("f", "a\n");
    rig.read();
    assert_eq!(opening(&rig.uncommitted[0]).unwrap(), b"a\n");
    rig.truncate("f");
    rig.write("f", "b\n");
    assert_eq!(opening(&rig.uncommitted[0]), None);
}

#[test]
fn nuls_at_the_end_wait_for_the_lines_that_fill_them() {
    for start in [String::new(), "a\n".to_owned(), numbered("a", 2000)] {
        let mut rig = Rig::after(&format!("{start}b\0\0\0\0"));
        rig.expect(&start);
        let file = File::options().write(true).open(rig.path("f")).unwrap();
        file.write_all_at(b"c\nd\n", start.len() as u64 + 1)
            .unwrap();
        rig.sync();
        rig.expect_without_gaps(&format!("{start} bc d"));
    }
}

#[test]
fn a_file_whose_handle_has_changed_is_known_by_its_inode_and_content() {
    let text = numbered("a", 100);
    for (changed, later) in [("born", "b\n"), ("kernel", "b\n"), ("kernel", "")] {
        let mut rig = Rig::after(&text);
        rig.change_handles(changed);
        rig.write("f", later);
        rig.sync();
        rig.expect_without_gaps(&format!("{text} {later}"));
    }
}
