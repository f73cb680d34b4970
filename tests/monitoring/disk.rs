//! Retention, and the limits on disk space.

use std::os::unix::fs::MetadataExt;

use super::*;

const MAX_DISK: u64 = 4_000_000;

fn disk_usage(sandbox: &Sandbox) -> u64 {
    std::fs::metadata(sandbox.path("store/counts.redb"))
        .unwrap()
        .blocks()
        * 512
}

/// About 170 KB of keys that occur nowhere else.
fn unique_lines(time: i64, random: &mut fastrand::Rng) -> String {
    (0..2000)
        .map(|_| format!("{time} {:032x}{:032x}\n", random.u128(..), random.u128(..)))
        .collect()
}

#[test]
fn keep_drops_old_spans_and_turns_old_lines_away() {
    let recent = start_of(MINUTE, HOUR);
    let sandbox = ingested(&[(now() - 10 * DAY, "old", 3), (recent, "recent", 1)]);
    assert_eq!(sandbox.ok(&["query"]), "3\told\n1\trecent\n");
    sandbox.append("log", timed(&[(now() - 9 * DAY, "late", 2)]));
    ingest(&sandbox, &["--keep", "7d"]);
    assert_eq!(sandbox.ok(&["query"]), "1\trecent\n");
    assert_eq!(status(&sandbox, "/views/0/held"), span(recent, recent + 60));
    assert_eq!(status(&sandbox, "/views/0/tallies/expired"), 2);
    sandbox
        .run(&["query", "--since", "30d"])
        .exits(0, &["no longer kept"]);
}

#[test]
fn under_a_steady_load_the_file_stops_growing() {
    let (sandbox, start, mut random) = (
        Sandbox::new(),
        start_of(MINUTE, 3 * HOUR),
        fastrand::Rng::with_seed(1),
    );
    let mut sizes = Vec::new();
    for minute in 0..80 {
        sandbox.append("log", unique_lines(start + minute * 60, &mut random));
        ingest(&sandbox, &["--max-disk", "4MB"]);
        sizes.push(disk_usage(&sandbox));
    }
    assert!(sizes.iter().all(|&size| size <= MAX_DISK), "{sizes:?}");
    assert_eq!(status(&sandbox, "/views/0/tallies/counted"), 160_000);
    assert_eq!(
        sandbox.json(&["query", "--since", &instant(start + 77 * 60), "-o", "json"])["total"],
        6000
    );
    assert_eq!(sandbox.ok(&["query", "--until", &instant(start + 600)]), "");
}

#[test]
fn a_daemon_reads_a_backlog_larger_than_max_disk_within_it() {
    let (sandbox, start, mut random) = (
        Sandbox::new(),
        start_of(MINUTE, 3 * HOUR),
        fastrand::Rng::with_seed(2),
    );
    (0..80)
        .for_each(|minute| sandbox.append("log", unique_lines(start + minute * 60, &mut random)));
    // A reader would hold pages back, so the end is told by the warning about this line.
    sandbox.append("log", "timeless key\n");
    let daemon = sandbox.start(&[&["run", "--max-disk", "4MB"], &TIMED[..]].concat());
    eventually(true, || sandbox.read("stderr").contains("rejected"));
    assert!(daemon.stop().success());
    assert!(disk_usage(&sandbox) <= MAX_DISK, "{}", disk_usage(&sandbox));
    assert_eq!(status(&sandbox, "/views/0/tallies/counted"), 160_000);
    assert!(sandbox.read("stderr").contains("to stay within maxDisk"));
}

#[test]
fn with_no_span_to_drop_it_pauses_and_loses_nothing() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(3));
    (0..40).for_each(|_| sandbox.append("log", unique_lines(0, &mut random)));
    let configure = |size| {
        sandbox.write(
            "conf.json",
            json!({"sources": ["log"], "windows": false, "maxDisk": size}).to_string(),
        )
    };
    configure("4MB");
    sandbox
        .run(&["ingest", "-c", "conf.json"])
        .exits(1, &["maxDisk", "nothing lost"]);
    let daemon = sandbox.start(&["run", "-c", "conf.json"]);
    eventually("storeFull", || status(&sandbox, "/health"));
    assert!(sandbox.read("stderr").contains("no span left to drop"));
    assert!(disk_usage(&sandbox) <= MAX_DISK, "{}", disk_usage(&sandbox));
    sandbox.run(&["query"]).exits(0, &["behind", "maxDisk"]);

    configure("100MB");
    daemon.signal(common::Signal::HUP);
    eventually(80_000, || status(&sandbox, "/views/0/tallies/counted"));
    eventually("running", || status(&sandbox, "/health"));
}

#[test]
fn at_the_floor_of_free_space_it_pauses_and_loses_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "a\n");
    sandbox
        .run(&["ingest", "--min-free", "900PB", "log"])
        .exits(1, &["minFree"]);
    let daemon = sandbox.start(&["run", "--min-free", "900PB", "log"]);
    eventually("diskLow", || status(&sandbox, "/health"));
    assert!(sandbox.read("stderr").contains("minFree"));
    assert_eq!(sandbox.ok(&["query"]), "");
    let check = sandbox.run(&["check", "--crit", "5"]);
    assert!(
        check.code == Some(3) && check.text().contains("floor of free space"),
        "{}",
        check.text()
    );
    assert!(daemon.stop().success());
    sandbox.ok(&["ingest", "log"]);
    assert_eq!(sandbox.ok(&["query"]), "1\ta\n");
}
