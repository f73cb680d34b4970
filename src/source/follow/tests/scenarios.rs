//! Situations in which log shippers have been reported to lose or repeat lines.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn a_new_file_on_a_reused_inode_is_read_from_its_start() {
    let mut rig = Rig::after("a\n");
    rig.kill();
    rig.delete("f");
    rig.write("f", "a\nb\n");
    rig.sync();
    rig.expect("a a b");
    assert_eq!(rig.said(Level::Warn, "same start"), 1);
}

#[test]
fn two_live_files_with_the_same_start_stay_two() {
    let mut rig = Rig::new(&["f", "g"]);
    rig.write("f", "h\na\n");
    rig.write("g", "h\nb\n");
    rig.sync();
    rig.expect("h h a b");
}

#[test]
fn a_file_of_one_short_line_is_counted() {
    Rig::after("a\n").expect_without_gaps("a");
}

#[test]
fn an_emptied_file_is_read_again_and_the_gap_is_reported() {
    let mut rig = Rig::after("a\na\na\n");
    rig.truncate("f");
    rig.write("f", "a\n");
    rig.sync();
    rig.expect("a a a a");
    assert_eq!(rig.follower().gaps(), 1);
    assert!(rig.status().gaps[0].description.contains("truncated"));
}

#[test]
fn a_truncation_while_down_is_counted_once_over_two_restarts() {
    let mut rig = Rig::after(&"a\n".repeat(9));
    rig.kill();
    rig.truncate("f");
    rig.write("f", "b\n");
    rig.sync();
    rig.kill();
    rig.sync();
    rig.expect("a a a a a a a a a b");
}

#[test]
fn a_truncated_file_that_outgrew_the_offset_is_noticed() {
    let mut rig = Rig::after("a\na\n");
    rig.truncate("f");
    rig.write("f", "bbbbb\nc\n");
    rig.sync();
    rig.expect("a a bbbbb c");
}

#[test]
fn the_tail_of_a_copytruncate_is_finished_from_the_copy() {
    let mut rig = Rig::after("a\n");
    rig.write("f", "b\n");
    rig.copy_truncate();
    rig.write("f", "c\n");
    rig.sync();
    rig.expect_without_gaps("a b c");
}

#[test]
fn the_hole_left_by_a_writer_without_append_mode_is_skipped() {
    let mut rig = Rig::new(&["f"]);
    let mut writer = File::create(rig.path("f")).unwrap();
    let mut written = String::new();
    for round in ["a", "b", "c"] {
        let text = numbered(round, 2000);
        writer.write_all(text.as_bytes()).unwrap();
        written += &text;
        rig.sync();
        rig.copy_truncate();
    }
    rig.sync();
    rig.expect_without_gaps(&written);
}

#[test]
fn a_glob_that_matches_rotated_names_counts_nothing_twice() {
    let mut rig = Rig::new(&["f*"]);
    rig.write("f", "a\n");
    rig.sync();
    rig.rotate();
    rig.write("f", "b\n");
    rig.sync();
    rig.expect_without_gaps("a b");
    assert_eq!(rig.follower().rotations(), 1);
}

#[test]
fn several_rotations_while_down_lose_nothing() {
    let mut rig = Rig::after("a\n");
    rig.kill();
    for line in ["b\n", "c\n"] {
        rig.write("f", line);
        rig.rotate();
    }
    rig.write("f", "d\n");
    rig.sync();
    rig.expect_without_gaps("a b c d");
    assert_eq!(rig.status().rotations, 2);
}

#[test]
fn the_unread_tail_is_finished_from_a_compressed_archive() {
    let mut rig = Rig::after("a\n");
    rig.kill();
    rig.write("f", "b\n");
    rig.rotate();
    rig.gzip("f.1");
    rig.sync();
    rig.kill();
    rig.sync();
    rig.expect_without_gaps("a b");
}

#[test]
fn the_old_target_of_a_swapped_symlink_is_still_read() {
    let mut rig = Rig::new(&["cur"]);
    rig.write("v1", "a\n");
    rig.link("cur", "v1");
    rig.sync();
    rig.write("v2", "b\n");
    rig.link("cur", "v2");
    rig.write("v1", "c\n");
    rig.sync();
    rig.kill();
    rig.write("v1", "d");
    rig.sync();
    rig.expect_without_gaps("a b c d");
}

#[test]
fn a_file_followed_under_three_names_is_counted_once() {
    let mut rig = Rig::new(&["f", "g", "h"]);
    rig.write("f", "a\n");
    rig.link("g", "f");
    fs::hard_link(rig.path("f"), rig.path("h")).unwrap();
    rig.sync();
    rig.write("h", "b\n");
    rig.sync();
    rig.expect_without_gaps("a b");
    assert_eq!(rig.commit(), 0);
}

#[test]
fn a_hundred_equal_generations_behind_a_symlink_all_count() {
    let mut rig = Rig::new(&["link"]);
    rig.write("logs/f", "");
    rig.link("link", "logs/f");
    rig.sync();
    for second in 0..100 {
        rig.write("logs/f", "a\n");
        if second % 7 == 0 {
            rig.sync();
        }
        rig.rename("logs/f", &format!("logs/f.20260101-1200{second:02}"));
        rig.truncate("logs/f");
    }
    rig.sync();
    rig.expect_without_gaps(&"a ".repeat(100));
}

#[test]
fn a_line_written_in_two_parts_around_a_kill_is_one_line() {
    let mut rig = Rig::after("a\nb");
    rig.kill();
    rig.write("f", "c\n");
    rig.sync();
    rig.expect("a bc");
}

#[test]
fn an_overlong_line_is_rejected_once() {
    let mut rig = Rig::after(&format!("a\n{}", "x".repeat(5000)));
    rig.kill();
    rig.sync();
    rig.write("f", "xx\nb\n");
    rig.sync();
    rig.kill();
    rig.sync();
    rig.expect(&format!("a b {OVERLONG}"));
}

#[test]
fn mixed_line_endings_and_a_bom_do_not_shift_the_offset() {
    let mut rig = Rig::after("\u{feff}a\r\nb\n");
    rig.kill();
    rig.sync();
    rig.expect("a b");
}

#[test]
fn a_deleted_file_is_drained_and_then_closed() {
    let mut rig = Rig::after("a\n");
    rig.set_idle(NEVER);
    let mut writer = rig.appender("f");
    rig.write("f", "b\n");
    rig.delete("f");
    rig.sync();
    writer.write_all(b"c\nd").unwrap();
    drop(writer);
    rig.sync();
    rig.expect("a b c");
    assert_eq!(rig.open_files(), 1);
    rig.set_idle(Duration::ZERO);
    rig.sync();
    rig.expect_without_gaps("a b c d");
    assert_eq!(rig.open_files(), 0);
}

#[test]
fn a_deleted_file_is_read_for_as_long_as_it_has_a_writer_even_over_reloads() {
    for is_rotated_first in [false, true] {
        let mut rig = Rig::after("a\n");
        let mut writer = rig.appender("f");
        if is_rotated_first {
            rig.rotate();
            rig.sync();
        }
        rig.reload();
        rig.delete(if is_rotated_first { "f.1" } else { "f" });
        for line in ["b\n", "c\n"] {
            rig.sync();
            writer.write_all(line.as_bytes()).unwrap();
            rig.reload();
        }
        rig.sync();
        writer.write_all(b"d\n").unwrap();
        drop(writer);
        rig.sync();
        rig.expect_without_gaps("a b c d");
        assert_eq!(rig.open_files(), usize::from(is_rotated_first));
    }
}

#[test]
fn an_unreadable_file_is_reported_once_and_read_when_it_can_be() {
    // Changes only this thread, and only if it is root, whom no mode keeps out.
    // SAFETY: setfsuid takes no pointers.
    unsafe { libc::setfsuid(65534) };
    let mut rig = Rig::new(&["f", "g"]);
    rig.write("f", "a\n");
    rig.write("g", "");
    rig.sync();
    rig.rotate();
    rig.write("f", "b\n");
    fs::set_permissions(rig.path("f"), fs::Permissions::from_mode(0o0)).unwrap();
    rig.write("g", "c\n");
    rig.sync();
    rig.sync();
    rig.expect("a c");
    assert!(rig.follower().is_blocked());
    assert_eq!(rig.said(Level::Error, "f: Permission denied"), 1);
    assert!(rig.status().sources[0].problem.is_some());

    fs::set_permissions(rig.path("f"), fs::Permissions::from_mode(0o600)).unwrap();
    rig.sync();
    rig.expect_without_gaps("a b c");
    assert!(!rig.follower().is_blocked());
}

#[test]
fn a_file_idle_past_every_timeout_is_read_on_and_costs_no_writes() {
    let mut rig = Rig::after("a\n");
    let saved = rig.saved.clone();
    for _ in 0..3 {
        rig.follower().discovery.request(SweepExtent::Everything);
        rig.read();
        assert_eq!(rig.commit(), 0);
        rig.kill();
    }
    assert_eq!(rig.saved, saved);
    rig.write("f", "b\n");
    rig.sync();
    rig.expect("a b");
}

#[test]
fn damaged_or_newer_records_are_refused_rather_than_recounted() {
    let rig = Rig::after("a\n");
    let resume = |edit: &dyn Fn(&[u8]) -> Vec<u8>| {
        let saved = rig
            .saved
            .iter()
            .map(|(key, value)| (key.clone(), edit(value)))
            .collect();
        let outcome = Follower::resume(&rig.options, &rig.subscriptions, saved);
        outcome.err().unwrap().to_string()
    };
    assert!(resume(&|value| vec![0; value.len()]).contains("damaged"));
    assert!(resume(&|value| value.replace("\"version\":1", "\"version\":2")).contains("version 2"));
}

#[test]
fn pieces_that_were_never_committed_come_again() {
    let mut rig = Rig::after("a\n");
    rig.write("f", "b\n");
    rig.follower().discovery.request(SweepExtent::Everything);
    rig.read();
    assert_eq!(rig.uncommitted.len(), 1);
    rig.follower().checkpoint();
    rig.kill();
    rig.sync();
    rig.expect("a b");
}
