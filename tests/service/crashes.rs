//! SIGKILL at seeded random moments, and readers that race the writer.

use std::fs;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::common::Sandbox;
use crate::{side_by_side, tally};

const SEEDS: [(&str, u64); 2] = [("seed 1", 1), ("seed 2", 2)];

/// A few frequent keys among many rare ones.
fn random_lines(rng: &mut Rng, count: usize) -> String {
    let mut line = |_| {
        let keys = if rng.bool() { 10 } else { 50_000 };
        format!("/page/{}\n", rng.u32(..keys))
    };
    (0..count).map(&mut line).collect()
}

/// Checks that a store holds the counts of some whole first part of `text`.
#[track_caller]
fn assert_holds_a_start_of(sandbox: &Sandbox, text: &str) {
    let counts = sandbox.counts();
    let lines = text
        .split_inclusive('\n')
        .take(counts.values().sum::<u64>() as usize);
    assert!(counts == tally(&lines.collect::<String>()));
}

#[test]
fn ingest_killed_at_random_moments_ends_with_exact_totals() {
    side_by_side(&SEEDS, |&seed| {
        let (sandbox, mut rng, mut text) = (Sandbox::new(), Rng::with_seed(seed), String::new());
        for _ in 0..20 {
            let lines = random_lines(&mut rng, 10_000);
            sandbox.append("log", &lines);
            text += &lines;
            let _killed = sandbox.start(&["ingest", "--memory", "32MB", "log"]);
            // Spread over magnitudes, to strike every phase on a fast machine and on a slow one.
            thread::sleep(Duration::from_millis(1).mul_f64(400f64.powf(rng.f64())));
        }
        sandbox.ok(&["ingest", "log"]);
        assert!(sandbox.counts() == tally(&text));
        sandbox.ok(&["verify"]);
    });
}

#[test]
fn a_daemon_killed_at_random_moments_ends_with_exact_totals() {
    side_by_side(&SEEDS, |&seed| {
        let (sandbox, mut rng) = (Sandbox::new(), Rng::with_seed(seed));
        let text = random_lines(&mut rng, 120_000);
        sandbox.write("log", "");
        sandbox.ok(&["ingest", "log"]);
        // Writes end in the middle of lines.
        let mut writes = text.as_bytes().chunks(text.len() / 200);
        while writes.len() > 0 {
            let daemon = sandbox.start(&["run", "--memory", "32MB", "log"]);
            for bytes in writes.by_ref().take(rng.usize(1..30)) {
                sandbox.append("log", bytes);
                thread::sleep(Duration::from_millis(rng.u64(..40)));
            }
            drop(daemon);
            if rng.bool() {
                assert_holds_a_start_of(&sandbox, &text);
            }
        }
        let _daemon = sandbox.start(&["run", "log"]);
        sandbox.awaits(&text);
        sandbox.ok(&["verify"]);
    });
}

#[test]
fn queries_that_race_the_writer_see_whole_commits() {
    let sandbox = Sandbox::new();
    let text = random_lines(&mut Rng::with_seed(3), 30_000);
    sandbox.write("log", "");
    let _daemon = sandbox.start(&["run", "log"]);
    sandbox.awaits_daemon();
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for bytes in text.as_bytes().chunks(text.len() / 200) {
                sandbox.append("log", bytes);
                thread::sleep(Duration::from_millis(20));
            }
        });
        while !writer.is_finished() {
            assert_holds_a_start_of(&sandbox, &text);
        }
    });
    sandbox.awaits(&text);
}

#[test]
fn queries_answer_after_a_kill_and_after_the_logs_are_deleted() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "a\nb\na\n");
    let daemon = sandbox.start(&["run", "log"]);
    sandbox.awaits("a\nb\na\n");
    drop(daemon);
    fs::remove_file(sandbox.path("log")).unwrap();
    // All of them find the store in need of recovery.
    side_by_side(&[("query", ()); 4], |()| {
        assert_eq!(sandbox.ok(&["query"]), "2\ta\n1\tb\n")
    });
    assert_eq!(sandbox.status()["running"], false);
}
