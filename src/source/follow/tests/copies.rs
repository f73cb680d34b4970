//! The same lines under two names.

use std::time::UNIX_EPOCH;

use super::*;

fn texts() -> [String; 2] {
    ["a\n".to_owned(), numbered("a", 20_000)]
}

#[test]
fn an_archive_that_is_unpacked_or_recompressed_counts_once_whichever_is_kept() {
    for text in texts() {
        let repacked = zstd::encode_all(text.as_bytes(), 1).unwrap();
        for (copy, bytes) in [("f.1", text.as_bytes()), ("f.1.zst", &repacked)] {
            for deleted in [copy, "f.1.gz"] {
                let mut rig = Rig::after(&text);
                rig.rotate();
                rig.gzip("f.1");
                rig.sync();
                rig.write(copy, bytes);
                rig.sync();
                rig.delete(deleted);
                rig.sync();
                rig.expect_without_gaps(&text);
            }
        }
    }
}

#[test]
fn a_slowly_unpacked_copy_stays_a_copy_when_its_archive_is_renumbered() {
    let text = numbered("a", 3000);
    let mut rig = Rig::after("b\n");
    rig.write("f.2.gz", gzip(text.as_bytes()));
    rig.sync();
    for part in ["", &text[..5000], &text[5000..]] {
        rig.write("f.2", part);
        rig.sync();
    }
    rig.kill();
    rig.rename("f.2.gz", "f.3.gz");
    rig.write("f.2.gz", gzip(b"c\n"));
    rig.sync();
    rig.expect_without_gaps(&format!("{text} b c"));
    rig.delete("f.3.gz");
    rig.sync();
    rig.expect_without_gaps(&format!("{text} b c"));
}

#[test]
fn two_compressions_of_one_archive_count_once_at_the_first_start() {
    for text in texts() {
        let mut rig = Rig::new(&[]);
        rig.write("f.1.gz", gzip(text.as_bytes()));
        rig.write("f.1.zst", zstd::encode_all(text.as_bytes(), 1).unwrap());
        rig.ingest(&["f*"]);
        rig.ingest(&["f*"]);
        rig.expect_without_gaps(&text);
    }
}

#[test]
fn a_namesake_with_other_lines_is_counted() {
    for (name, text) in [("f.1", "b\n"), ("f.1", "a\nb\n"), ("f", "a\nb\n")] {
        let mut rig = Rig::new(&[]);
        rig.write(&format!("{name}.gz"), gzip(b"a\n"));
        rig.ingest(&["f*"]);
        rig.write(name, text);
        rig.ingest(&["f*"]);
        rig.expect_without_gaps(&format!("a {text}"));
    }
}

#[test]
fn archives_that_are_unpacked_to_a_live_name_count_once() {
    for names in [["a-20261224.log", "a-20261225.log"], ["a.log.1", "a.log"]] {
        for keeps in [false, true] {
            let mut rig = Rig::new(&[]);
            let files = [(names[0], "a\n"), (names[1], "b\n")];
            for (name, text) in files {
                rig.write(&format!("{name}.gz"), gzip(text.as_bytes()));
            }
            rig.ingest(&["a*"]);
            for (name, text) in files {
                rig.write(name, text);
                if !keeps {
                    rig.delete(&format!("{name}.gz"));
                }
            }
            rig.ingest(&["a*"]);
            rig.expect_without_gaps("a b");
        }
    }
}

#[test]
fn a_directory_of_rotated_files_that_a_pattern_names_belongs_to_its_family() {
    // The name sorts after the directory's, so a second family there would be scanned first.
    for patterns in [&["web", "old/web*"][..], &["old/web*", "web"], &["**/web*"]] {
        for is_absolute in [false, true] {
            let mut rig = Rig::new(patterns);
            let absolute = format!("{}/", rig.path("old").display());
            rig.options.rotated = vec![if is_absolute { absolute } else { "old/".into() }];
            rig.write("old/web.2.gz", gzip(b"a\n"));
            rig.write("web", "b\n");
            rig.sync();
            rig.kill();
            rig.write("web", "c\n");
            rig.rename("web", "old/web.1");
            rig.gzip("old/web.1");
            rig.write("web", "d\n");
            rig.sync();
            rig.expect_without_gaps("a b c d");
        }
    }
}

#[test]
fn naming_only_the_directory_of_rotated_files_leaves_the_live_file_out() {
    let mut rig = Rig::new(&[]);
    rig.options.rotated = vec!["old/".into()];
    rig.write("old/f.1.gz", gzip(b"a\n"));
    rig.write("f", "b\n");
    rig.ingest(&["old/f*"]);
    rig.expect_without_gaps("a");
}

#[test]
fn a_number_before_the_extension_counts_once_with_its_pattern() {
    let mut rig = Rig::new(&["*.log"]);
    rig.options.rotated = vec!["{stem}.#.{ext}".into()];
    rig.write("a.log", "a\n");
    rig.sync();
    rig.copy("a.log", "a.1.log");
    rig.truncate("a.log");
    rig.sync();
    rig.expect_without_gaps("a");
}

#[test]
fn a_file_first_seen_rotated_counts_once_if_written_after_its_compression() {
    let mut rig = Rig::new(&["f*"]);
    rig.write("f", "");
    rig.write("f.1", "a\n");
    rig.set_idle(NEVER);
    rig.sync();
    let mut writer = rig.appender("f.1");
    rig.gzip("f.1");
    writer.write_all(b"b\n").unwrap();
    rig.sync();
    rig.set_idle(Duration::ZERO);
    rig.sync();
    rig.expect_without_gaps("a b");
}

#[test]
fn a_stray_name_that_sorts_newer_does_not_hide_a_copy() {
    for (stray, copy) in [
        ("f.0", "f.1"),
        ("f-20250101", "f-2026-12-25"),
        ("f-20990101", "f-20261225"),
    ] {
        let mut rig = Rig::new(&[]);
        rig.appender(stray).set_modified(UNIX_EPOCH).unwrap();
        rig.write("f", "a\n");
        rig.ingest(&["f"]);
        rig.copy("f", copy);
        rig.ingest(&["f"]);
        rig.truncate("f");
        rig.ingest(&["f"]);
        rig.expect_without_gaps("a");
    }
}

#[test]
fn a_small_archive_that_turns_up_late_is_not_counted_again() {
    let mut rig = Rig::after("a\n");
    rig.truncate("f");
    rig.sync();
    rig.write("f.1.gz", gzip(b"a\nb\n"));
    rig.sync();
    rig.expect("a b");
}

#[test]
fn overwriting_a_rotated_file_that_was_read_is_no_gap() {
    let mut rig = Rig::after("a\n");
    for line in ["b\n", "c\n"] {
        rig.copy("f", "f.1");
        rig.truncate("f");
        rig.write("f", line);
        rig.sync();
    }
    rig.expect_without_gaps("a b c");
}

#[test]
fn an_empty_archive_is_not_said_to_be_left_out() {
    let mut rig = Rig::new(&[]);
    rig.write("f", "a\n");
    rig.write("f.1.gz", gzip(b""));
    rig.ingest(&["f*"]);
    rig.expect_without_gaps("a");
    assert_eq!(rig.said(Level::Warn, ""), 0);
}

#[test]
fn a_reader_of_a_copy_alone_counts_it_once_when_the_log_moves_into_it() {
    let text = numbered("a", 500);
    let mut rig = Rig::after(&text);
    rig.copy("f", "f.1");
    rig.write("f", "b\n");
    rig.sync();
    rig.subscribe(&[(0, &["f"]), (1, &["f.1"])]);
    rig.sync();
    rig.truncate("f");
    rig.sync();
    rig.expect(&format!("{text}b"));
    rig.expect_of(1, &text);
}
