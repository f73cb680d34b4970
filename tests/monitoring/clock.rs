//! A clock that jumps, and the time between commits.

use super::*;

#[test]
#[ignore = "needs faketime"]
fn a_clock_a_year_ahead_loses_nothing_and_is_logged() {
    let sandbox = ingested(&[(now() - 10 * DAY, "old", 3), (now() - HOUR, "recent", 2)]);
    let ingest_at = |offset: &str| {
        let call = format!(
            "faketime -f {offset} topnd ingest --keep 30d {}",
            TIMED.join(" ")
        );
        sandbox.shell(&call)
    };
    ingest_at("+365d").exits(0, &["the clock has jumped", "stood for a day"]);
    sandbox.append("log", timed(&[(now(), "new", 1)]));
    ingest_at("+0").exits(0, &["the clock has jumped"]);
    assert_eq!(sandbox.ok(&["query"]), "3\told\n2\trecent\n1\tnew\n");
    let ran = sandbox.run(&["query", "--since", "5m"]);
    assert_eq!((&ran.ok()[..], &ran.stderr[..]), ("1\tnew\n", ""));

    // Once it has stood for a day it is believed, and the store heals when the clock comes back.
    ingest_at("+365d").ok();
    ingest_at("+8785h").exits(0, &["dropped the counts of 6 lines"]);
    sandbox.append("log", timed(&[(now() - 120, "later", 1)]));
    ingest_at("+0").exits(0, &["a clock that was ahead"]);
    assert_eq!(sandbox.ok(&["query", "--since", "5m"]), "1\tlater\n");
    sandbox.ok(&["verify"]);
}

#[test]
fn lines_wait_for_commit_every_or_for_a_signal_and_the_lag_is_no_fault() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "a\n");
    sandbox
        .run(&["run", "--commit-every", "2h", "log"])
        .exits(2, &["1h at most"]);
    let daemon = sandbox.start(&["run", "--commit-every", "1h", "log"]);
    eventually("1\ta\n", || sandbox.run(&["query"]).text());
    sandbox.append("log", "a\n");
    eventually(true, || status(&sandbox, "/lagSeconds").as_i64() > Some(2));
    assert_eq!(sandbox.ok(&["query"]), "1\ta\n");
    sandbox.ok(&["check", "--crit", "5", "--max-lag", "1s"]);
    daemon.signal(common::Signal::HUP);
    eventually("2\ta\n", || sandbox.run(&["query"]).text());
    sandbox.append("log", "a\n");
    assert!(daemon.stop().success());
    assert_eq!(sandbox.ok(&["query"]), "3\ta\n");
}
