//! Exporting again replaces, never doubles, and loses nothing unasked.

use super::common::{Sandbox, eventually};
use super::*;

fn merged(sandbox: &Sandbox) -> String {
    sandbox.call("merge --all out").ok()
}

#[test]
fn files_are_partitioned_by_view_day_and_escaped_host() {
    let sandbox = Sandbox::new();
    let text = "time=2020-03-01T23:59:59Z k=x\ntime=2020-03-02T00:00:00Z k=x\n";
    sandbox.ingest("a", text, "-k k");
    sandbox.ingest("a", "", "--view totals --no-windows");
    let export = |host| sandbox.run(&["export", "--store", "a", "--to", "out", "--host", host]);
    export("../é =").ok();
    let host = "host=..%2F%C3%A9%20%3D/counts.parquet";
    assert_eq!(
        sandbox.files("out"),
        [
            format!("out/view=default/day=2020-03-01/{host}"),
            format!("out/view=default/day=2020-03-02/{host}"),
            format!("out/view=totals/day=all/{host}"),
        ]
    );
    export("").exits(2, &["host name"]);
    sandbox
        .export("a", "--since 1d")
        .exits(1, &["`totals` keeps only totals"]);
    sandbox
        .export("a", "--view nope")
        .exits(1, &["no view `nope`"]);

    sandbox.call("export --store a --to own --view totals").ok();
    let own = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    assert_eq!(
        sandbox.files("own"),
        [format!("own/view=totals/day=all/host={own}/counts.parquet")]
    );
}

#[test]
fn late_lines_and_roll_ups_never_double_a_count() {
    let (sandbox, start) = (Sandbox::new(), midnight(1));
    let text: String = (0..90)
        .map(|minute| lines(start + minute * 60, "x", 1))
        .collect();
    sandbox.ingest("a", text, "-k k");
    sandbox.export("a", "").ok();
    sandbox.call("compact --store a").ok();
    sandbox.ingest("a", lines(start, "late", 2), "-k k");
    sandbox.export("a", "").ok();
    assert_eq!(merged(&sandbox), "90\tx\n2\tlate\n");

    // The store forgets its minutes, and the export keeps them until the day's counts change.
    sandbox.write("coarse.json", r#"{"keepMinutes": "1m", "keepHours": "1m"}"#);
    let first_minutes = format!("merge out --until {}", instant(start + 600));
    sandbox.ingest("a", "", "-k k -c coarse.json");
    sandbox.export("a", "").ok();
    assert_eq!(sandbox.call(&first_minutes).ok(), "10\tx\n2\tlate\n");
    sandbox.ingest("a", lines(start, "late", 1), "-k k -c coarse.json");
    sandbox.export("a", "").ok();
    assert_eq!(merged(&sandbox), "90\tx\n3\tlate\n");
    sandbox.call(&first_minutes).exits(0, &["widened"]);
}

#[test]
fn since_in_the_middle_of_a_day_exports_all_of_that_day() {
    let (sandbox, start) = (Sandbox::new(), midnight(3));
    let text = [(-HOUR, "before"), (HOUR, "morning"), (20 * HOUR, "evening")];
    sandbox.ingest(
        "a",
        text.map(|(at, key)| lines(start + at, key, 1)).concat(),
        "-k k",
    );
    sandbox
        .export("a", &format!("--since {}", instant(start + 12 * HOUR)))
        .ok();
    assert_eq!(merged(&sandbox), "1\tevening\n1\tmorning\n");
}

#[test]
fn counts_that_the_store_has_dropped_stay_in_the_export() {
    let (sandbox, start) = (Sandbox::new(), midnight(5));
    let text = [(-HOUR, "before"), (HOUR, "morning"), (20 * HOUR, "evening")];
    sandbox.ingest(
        "a",
        text.map(|(at, key)| lines(start + at, key, 1)).concat(),
        "-k k",
    );
    sandbox.export("a", "").ok();
    let keep = format!("-k k --keep {}s", now() - start - 12 * HOUR);
    for (evenings, options) in [(2, ""), (3, "--replace")] {
        sandbox.ingest("a", lines(start + 20 * HOUR, "evening", 1), &keep);
        assert_eq!(
            sandbox.call("query --store a").ok(),
            format!("{evenings}\tevening\n")
        );
        sandbox.export("a", options).ok();
        assert_eq!(
            merged(&sandbox),
            format!("{evenings}\tevening\n1\tbefore\n1\tmorning\n")
        );
    }
}

#[test]
fn a_replaced_view_is_exported_unless_counts_would_be_lost() {
    let sandbox = Sandbox::new();
    let recount = |text: String, options: &str| {
        sandbox.write("a.log", text);
        sandbox.ingest("a", "", &format!("--mode replace {options}"));
    };
    sandbox.ingest("a", lines(midnight(3), "x", 2), "-k k");
    sandbox.export("a", "").ok();
    recount(lines(midnight(3), "y", 2), "-k k");
    sandbox.export("a", "").ok();
    assert_eq!(merged(&sandbox), "2\ty\n");

    // The lines move to another day, as after a correction of `--time`.
    recount(lines(midnight(4), "y", 2), "-k k");
    sandbox
        .export("a", "")
        .exits(1, &["2 lines where the store has only 0", "--replace"]);
    assert_eq!(merged(&sandbox), "2\ty\n");
    sandbox.export("a", "--replace").ok();
    assert_eq!(merged(&sandbox), "2\ty\n");

    recount(lines(midnight(4), "y", 3), "-k k --no-windows");
    sandbox
        .export("a", "")
        .exits(1, &["`-k k`", "`-k k --no-windows`"]);
    sandbox.export("a", "--replace").ok();
    assert_eq!(merged(&sandbox), "3\ty\n");
}

#[test]
fn another_store_does_not_overwrite_a_host() {
    let sandbox = Sandbox::new();
    sandbox.ingest("a", lines(midnight(3), "x", 1), "-k k");
    sandbox.ingest("b", lines(midnight(3), "y", 5), "-k k");
    sandbox.export("a", "").ok();
    sandbox
        .call("export --store b --host a --to out")
        .exits(1, &["another store"]);
    assert_eq!(merged(&sandbox), "1\tx\n");
}

#[test]
fn an_export_that_dies_in_a_file_leaves_the_old_one() {
    let sandbox = Sandbox::new();
    sandbox.ingest("a", "x\n", "--no-windows");
    sandbox.export("a", "").ok();
    sandbox.ingest("a", "x\n", "--no-windows");
    // The kernel kills it as the file passes 1 KiB.
    let died = sandbox.shell("ulimit -c 0 -f 1; topnd export --store a --host a --to out");
    assert_ne!(died.code, Some(0));
    assert!(sandbox.path("out/.topnd/a.tmp").exists());
    assert_eq!(merged(&sandbox), "1\tx\n");
    sandbox.export("a", "").ok();
    assert_eq!(merged(&sandbox), "2\tx\n");
    assert!(!sandbox.path("out/.topnd/a.tmp").exists());
}

#[test]
fn exports_at_once_beside_the_daemon_take_turns() {
    let sandbox = Sandbox::new();
    let text: String = (2..12).map(|days| lines(midnight(days), "x", 1)).collect();
    sandbox.write("a.log", &text);
    let daemon = sandbox.start(&["run", "--store", "a", "-k", "k", "a.log"]);
    for total in [10, 20] {
        let expected = format!("{total}\tx\n");
        eventually(&*expected, || sandbox.call("query --store a").text());
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| sandbox.export("a", "--replace").ok());
            }
        });
        assert_eq!(merged(&sandbox), expected);
        sandbox.append("a.log", &text);
    }
    assert!(daemon.stop().success());
}

#[test]
fn the_longest_keys_cross_row_groups_in_the_least_memory() {
    let sandbox = Sandbox::new();
    let long = |index: u8| [&[b'0' + index][..], &vec![0xff; (1 << 20) - 2], b"\n"].concat();
    let text: Vec<u8> = (0..70).flat_map(long).chain(*b"short\nshort\n").collect();
    sandbox.ingest("a", text, "--no-windows");
    sandbox.export("a", "--memory 32MB").ok();
    let merge = sandbox.call("merge --all --memory 32MB out");
    merge.exits(0, &[]);
    assert!(merge.stdout == sandbox.call("top --all a.log").stdout);
    sandbox
        .call("merge --max-line 1KB out")
        .exits(1, &["--max-line"]);
}
