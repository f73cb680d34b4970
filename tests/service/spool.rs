//! `topnd append`, and the daemon that empties its queue.

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use crate::common::{Sandbox, Signal, eventually};
use crate::{distinct_lines, tally};

#[test]
fn lines_wait_for_the_daemon_and_their_segments_are_deleted_once_counted() {
    let sandbox = Sandbox::new();
    let text = distinct_lines("key", 12_000);
    sandbox.write("input", &text);
    let script = "exec topnd append --max-spool 64KB app < input";
    let mut appender = sandbox.spawn(sandbox.program("sh").args(["-c", script]));
    sandbox.awaits_message("the spool is full");
    let _daemon = sandbox.start(&["run", "spool:app"]);
    sandbox.awaits(&text);
    assert!(appender.0.wait().unwrap().success());
    // The lock, the last line, and the last segment.
    eventually(3, || {
        fs::read_dir(sandbox.path("store/spool/app"))
            .unwrap()
            .count()
    });
}

#[test]
fn a_full_spool_can_fail_instead_and_keeps_what_fitted() {
    let sandbox = Sandbox::new();
    sandbox.write("input", "123456789\n".repeat(500));
    let ran = sandbox.shell("topnd append --max-spool 1KB --when-full fail app < input");
    ran.exits(1, &["spool:app", "cap", "after line 100"]);
    sandbox.ok(&["ingest", "spool:app"]);
    assert_eq!(sandbox.ok(&["query"]), "100\t123456789\n");
}

#[test]
fn sigterm_lets_the_pipe_run_empty_and_fails_if_it_never_ends() {
    for ends in [true, false] {
        let sandbox = Sandbox::new();
        let _daemon = sandbox.start(&["run", "spool:app"]);
        let mut appender = sandbox.spawn(
            sandbox
                .command(&["append", "spool:app"])
                .stdin(Stdio::piped()),
        );
        let mut pipe = appender.0.stdin.take().unwrap();
        pipe.write_all(b"before\n").unwrap();
        sandbox.awaits("before\n");
        appender.signal(Signal::TERM);
        pipe.write_all(b"after\nunfinished").unwrap();
        let _held = (!ends).then_some(pipe);
        assert_eq!(appender.0.wait().unwrap().success(), ends);
        if ends {
            sandbox.awaits("before\nafter\nunfinished\n");
        } else {
            sandbox.awaits_message("nothing after line 2");
            sandbox.awaits("before\nafter\n");
        }
    }
}

#[test]
fn killed_appenders_leave_no_torn_or_mixed_lines() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.start(&["run", "spool:app"]);
    let line = |writer: u64, number: usize| format!("{writer} {number} {}", "x".repeat(500));
    thread::scope(|scope| {
        for seed in 0..3 {
            let sandbox = &sandbox;
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(seed);
                for writer in seed * 5..seed * 5 + 5 {
                    let mut appender =
                        sandbox.spawn(sandbox.command(&["append", "app"]).stdin(Stdio::piped()));
                    let text: String = (0..1000)
                        .map(|number| line(writer, number) + "\n")
                        .collect();
                    // More than a pipe holds, so that some of it is surely appended.
                    let sent = &text.as_bytes()[..rng.usize(text.len() / 2..text.len())];
                    appender.0.stdin.as_mut().unwrap().write_all(sent).unwrap();
                    thread::sleep(Duration::from_micros(rng.u64(..500)));
                }
            });
        }
    });
    // A kill seldom tears a write, so one is torn here.
    let segments = fs::read_dir(sandbox.path("store/spool/app")).unwrap();
    let last = segments.map(|entry| entry.unwrap().path()).max().unwrap();
    sandbox.append(last.to_str().unwrap(), "torn");
    sandbox.shell("echo last | topnd append app").ok();
    eventually(true, || {
        sandbox
            .run(&["query", "--all"])
            .text()
            .contains("1\tlast\n")
    });

    let counts = sandbox.counts();
    let mut expected = "last\n".to_owned();
    for writer in 0..15 {
        let kept = counts
            .keys()
            .filter(|key| key.starts_with(&format!("{writer} ")))
            .count();
        assert!(kept > 0);
        expected.extend((0..kept).map(|number| line(writer, number) + "\n"));
    }
    assert!(counts == tally(&expected));
}
