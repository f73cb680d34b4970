//! Globs, missing files, archives, gaps, and many files.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;

use crate::common::Sandbox;
use crate::{distinct_lines, tally};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_glob_picks_up_new_files_in_new_directories() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.start(&["run", "logs/*/*.log"]);
    sandbox.awaits_status("/running", true);
    sandbox
        .shell("mkdir -p logs/x; echo a > logs/x/1.log; echo no > logs/x/1.txt")
        .ok();
    sandbox.awaits("a\n");
    sandbox
        .shell("mkdir logs/y; echo b > logs/y/1.log; echo c > logs/x/2.log")
        .ok();
    sandbox.awaits("a\nb\nc\n");
}

#[test]
fn a_missing_file_is_reported_once_and_stops_no_other() {
    let sandbox = Sandbox::new();
    sandbox.write("present", "a\n");
    let _daemon = sandbox.start(&["run", "late", "present"]);
    sandbox.awaits("a\n");
    sandbox.awaits_status("/sources/0/state", "unavailable");
    sandbox.append("present", "b\n");
    sandbox.awaits("a\nb\n");
    assert_eq!(
        sandbox.log().matches("/late").count(),
        1,
        "{}",
        sandbox.log()
    );
    sandbox.write("late", "c\n");
    sandbox.awaits("a\nb\nc\n");
    sandbox.awaits_status("/sources/0/state", "live");
}

#[test]
fn from_end_skips_only_what_was_there_at_the_first_start() {
    let sandbox = Sandbox::new();
    let args = ["run", "--from", "end", "*.log"];
    sandbox.write("1.log", "old\n");
    let daemon = sandbox.start(&args);
    sandbox.awaits_daemon();
    sandbox.append("1.log", "a\n");
    sandbox.awaits("a\n");
    drop(daemon);
    sandbox.append("1.log", "b\n");
    sandbox.append("2.log", "c\n");
    let _daemon = sandbox.start(&args);
    sandbox.awaits("a\nb\nc\n");
}

#[test]
fn a_file_deleted_while_the_daemon_was_down_is_a_gap_in_the_status_and_the_log() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "a\n");
    sandbox.ok(&["ingest", "log"]);
    assert_eq!(sandbox.status()["gapCount"], 0);
    sandbox.shell("echo lost >> log; rm log; echo b > log").ok();
    let _daemon = sandbox.start(&["run", "log"]);
    sandbox.awaits("a\nb\n");
    sandbox.awaits_status("/gapCount", 1);
    sandbox.awaits_status("/gaps/0/name", sandbox.path("log").to_str());
    sandbox.awaits_message("possible gap");
    assert!(sandbox.ok(&["status"]).contains("gap at"));
}

#[test]
fn run_and_ingest_read_gzip_members_and_zstd() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "a\n");
    sandbox.write("log.1.gz", [gzip("b\n"), gzip("c\n")].concat());
    sandbox.write(
        "log.2.zst",
        zstd::encode_all(&b"d\nunterminated"[..], 1).unwrap(),
    );
    let text = "a\nb\nc\nd\nunterminated\n";
    let daemon = sandbox.start(&["run", "log*"]);
    sandbox.awaits(text);
    drop(daemon);
    fs::remove_dir_all(sandbox.path("store")).unwrap();
    sandbox.shell("topnd ingest log*").ok();
    assert_eq!(sandbox.counts(), tally(text));
}

#[test]
fn an_archive_that_cannot_be_read_is_an_error_that_names_it() {
    let text = distinct_lines("key", 5000);
    let whole = gzip(&text);
    let sandbox = Sandbox::new();
    sandbox.write("other.lz4", b"\x04\x22\x4d\x18");
    // Old enough not to be taken for one that is still being written.
    sandbox.write("cut.gz", &whole[..whole.len() / 2]);
    sandbox.shell("touch -d '1 hour ago' other.lz4 cut.gz").ok();
    sandbox
        .run(&["ingest", "other.lz4"])
        .exits(1, &["other.lz4"]);
    sandbox.run(&["ingest", "cut.gz"]).exits(1, &["cut.gz"]);
    sandbox.append("cut.gz", &whole[whole.len() / 2..]);
    sandbox.ok(&["ingest", "cut.gz"]);
    assert!(sandbox.counts() == tally(&text));
}

#[test]
fn ingest_from_cron_never_counts_twice() {
    const ROTATE: &str = "for n in 3 2; do if [ -e access.log.$n.gz ]; then mv access.log.$n.gz access.log.$((n + 1)).gz; fi; done
        if [ -e access.log.1 ]; then gzip access.log.1; mv access.log.1.gz access.log.2.gz; fi
        mv access.log access.log.1; : > access.log; rm -f access.log.4.gz";
    let (sandbox, mut text) = (Sandbox::new(), String::new());
    for (day, rotations) in [0, 1, 2, 0, 1, 2].into_iter().enumerate() {
        for part in 0..=rotations {
            if part > 0 {
                sandbox.shell(ROTATE).ok();
            }
            let lines = format!("every day\nday {day} part {part}\n");
            sandbox.append("access.log", &lines);
            text += &lines;
        }
        sandbox
            .shell("topnd ingest access.log*; topnd ingest access.log*")
            .ok();
        assert_eq!(sandbox.counts(), tally(&text));
    }
    assert_eq!(sandbox.status()["gapCount"], 0);
}

#[test]
fn ten_thousand_files_are_followed_with_256_descriptors() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("logs")).unwrap();
    let mut text = String::new();
    let mut add_to_every = |step| {
        for index in (0..10_000).step_by(step) {
            let line = format!("file {index}\n");
            sandbox.append(&format!("logs/{index}-app.log"), &line);
            text += &line;
        }
        text.clone()
    };
    let first = add_to_every(1);
    let script = "ulimit -n 256; exec topnd run 'logs/*.log'";
    let daemon = sandbox.spawn(sandbox.program("sh").args(["-c", script]));
    sandbox.awaits(&first);
    sandbox.awaits(&add_to_every(7));
    assert!(daemon.stop().success());
    assert!(!sandbox.log().contains("open files"), "{}", sandbox.log());
}

#[test]
fn more_files_than_the_memory_limit_suits_are_counted_with_a_warning() {
    let sandbox = Sandbox::new();
    (0..2000).for_each(|number| sandbox.write(&format!("f{number}.log"), "a\n"));
    sandbox
        .run(&["ingest", "--memory", "32MB", "*.log"])
        .exits(0, &["2000 files", "raise --memory"]);
    assert_eq!(sandbox.ok(&["query"]), "2000\ta\n");
    assert_eq!(sandbox.run(&["ingest", "*.log"]).stderr, "");
}
