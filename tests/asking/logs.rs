//! A store's logs: found through rotation, read only where the index says, and told of when they are gone.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use super::common::eventually;
use super::*;

/// Four days, of some megabytes each but for the last, in three archives and the live log.
fn rotated(rng: &mut Rng, sandbox: &Sandbox, disorder: i64) -> Vec<Request> {
    let mut all = Vec::new();
    for (day, name) in (0..).zip(["log.3", "log.2", "log.1", "log"]) {
        let mut requests = traffic(rng, 16_000, START + day * DAY..START + (day + 1) * DAY);
        for _ in 0..disorder {
            let index = rng.usize(..requests.len());
            requests[index].time = rng.i64(START..START + 4 * DAY);
        }
        sandbox.write(name, text(&requests));
        all.extend(requests);
    }
    sandbox.sh("gzip -1 log.3 log.2; topnd ingest -k status 'log*'");
    all
}

fn check_window(sandbox: &Sandbox, requests: &[Request], times: &Range<i64>) {
    let inside = || requests.iter().filter(|it| times.contains(&it.time));
    let ran = sandbox.shell(&format!("topnd query --all -k ip {}", window(times)));
    assert_eq!(ran.ok(), ranking(inside().map(Request::ip)), "{times:?}");
    assert!(
        ran.stderr.contains("read the logs") && !ran.stderr.contains("warning"),
        "{}",
        ran.stderr
    );
    let lines = sandbox.sh(&format!("topnd lines {}", window(times)));
    assert!(lines == text(inside()), "{times:?}");
}

#[test]
fn any_window_is_exact_whatever_the_order_of_the_lines() {
    let mut rng = Rng::with_seed(3);
    let sandbox = Sandbox::new();
    let requests = rotated(&mut rng, &sandbox, 2);
    for _ in 0..6 {
        let since = rng.i64(START - HOUR..START + 4 * DAY);
        check_window(
            &sandbox,
            &requests,
            &(since..since + [60, HOUR, DAY][rng.usize(..3)]),
        );
    }
    assert_eq!(
        sandbox.sh("topnd query -k status"),
        sandbox.sh("topnd query")
    );
}

#[test]
fn only_the_blocks_of_the_window_are_read_and_a_copy_of_the_store_keeps_the_index() {
    let sandbox = Sandbox::new();
    rotated(&mut Rng::with_seed(4), &sandbox, 0);
    sandbox.sh("topnd backup --to copy; topnd compact --store copy; topnd verify --store copy");
    for (day, store) in [(1, "store"), (3, "copy")] {
        let times = START + day * DAY + HOUR..START + day * DAY + 2 * HOUR;
        let script = format!(
            "topnd query --store {store} -k ip -o json {}",
            window(&times)
        );
        let read = &sandbox.sh_json(&script)["logs"];
        assert_eq!(read["files"], 1);
        assert!(read["bytes"].as_u64().unwrap() < 1_300_000, "{read}");
    }
}

#[test]
fn logs_that_changed_since_the_last_commit_are_read_as_they_are_now() {
    let mut rng = Rng::with_seed(5);
    let sandbox = Sandbox::new();
    let mut requests = traffic(&mut rng, 20_000, START..START + DAY);
    sandbox.write("log", text(&requests));
    sandbox.sh("topnd ingest -k status log");

    // An edit moves every line to another block.
    sandbox.sh("sed -i 2,9000d log");
    requests.drain(1..9000);
    let late = START + 11 * HOUR..START + 12 * HOUR;
    check_window(&sandbox, &requests, &late);
    sandbox.sh("topnd ingest -k status log");
    check_window(&sandbox, &requests, &late);

    for rotation in [
        "mv log log.1; gzip log.1",
        "mv log.1.gz log.2.gz; cp log log.1; : >log",
    ] {
        sandbox.sh(rotation);
        let more = traffic(&mut rng, 50, late.clone());
        sandbox.append("log", text(&more));
        requests.extend(more);
        check_window(&sandbox, &requests, &late);
    }
    sandbox.append(
        "log",
        "10.0.0.1 - - [04/Mar/2024:11:30:00 +0000] \"GET /unfinish",
    );
    check_window(&sandbox, &requests, &late);
}

#[test]
fn a_log_that_is_rotated_under_the_reader_is_read_on_in_its_archive() {
    for rotation in [
        "mv log.1 log.2; gzip log.2; mv log log.1; gzip log.1; : >log",
        "cp log.1 log.2; cp log log.1.new; mv log.1.new log.1; : >log; gzip log.2",
    ] {
        let mut rng = Rng::with_seed(6);
        let days = [0, 1].map(|day| {
            text(&traffic(
                &mut rng,
                9000,
                START + day * DAY..START + (day + 1) * DAY,
            ))
        });
        // A full pipe holds it in the first file, and then in the second.
        for lines_before in [1, 9001] {
            let sandbox = Sandbox::new();
            sandbox.write("log.1", &days[0]);
            sandbox.write("log", &days[1]);
            sandbox.sh("topnd ingest -k status 'log*'");
            let mut child = sandbox
                .command(&["lines"])
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let mut out = BufReader::new(child.stdout.take().unwrap());
            let mut printed = String::new();
            for _ in 0..lines_before {
                out.read_line(&mut printed).unwrap();
            }
            sandbox.sh(rotation);
            out.read_to_string(&mut printed).unwrap();
            assert!(child.wait().unwrap().success());
            assert!(
                printed == days.concat(),
                "{rotation}, after {lines_before} lines"
            );
        }
    }
}

#[test]
fn a_window_that_reaches_a_deleted_archive_says_so_and_no_other_does() {
    let mut rng = Rng::with_seed(7);
    let sandbox = Sandbox::new();
    for (day, name) in (0..).zip(["log.2", "log.1", "log"]) {
        sandbox.write(
            name,
            text(&traffic(
                &mut rng,
                100,
                START + day * DAY..START + (day + 1) * DAY,
            )),
        );
    }
    sandbox.sh("topnd ingest -k status 'log*'; rm log.1");
    for _ in 0..2 {
        let ask = |day| sandbox.shell(&format!("topnd query -k ip {}", window(&(day..day + HOUR))));
        ask(START + DAY).exits(0, &["logs that are gone", "log.1, 2024-03-05"]);
        for day in [START, START + 2 * DAY] {
            assert!(!ask(day).stderr.contains("gone"));
        }
        sandbox
            .shell("topnd lines -n 1")
            .exits(0, &["logs that are gone"]);
        sandbox.sh("topnd ingest -k status 'log*'");
    }
}

#[test]
fn each_log_is_read_as_its_view_reads_it_and_one_without_the_field_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "own.log",
        "ann|2024-03-04T10:00:00Z|7\nbob|2024-03-04T11:00:00Z|8\n",
    );
    sandbox.write(
        "access.log",
        text(&traffic(&mut Rng::with_seed(8), 10, START..START + DAY)),
    );
    let views = json!({
        "own": {"key": "who", "sources": ["own.log"], "logFormat": "$who|$when|$n", "time": "when"},
        "site": {"key": "ip", "sources": ["access.log"]},
    });
    sandbox.write("conf", json!({ "views": views }).to_string());
    sandbox.sh("topnd -c conf ingest");
    let ran = sandbox.shell("topnd query -k n --since 2024-03-04T10:30:00Z");
    assert_eq!(ran.ok(), "1\t8\n");
    ran.exits(0, &["1 file was not read", "access.log"]);
    assert_eq!(
        sandbox.sh("topnd lines --view own | wc -l; topnd lines | wc -l"),
        "2\n12\n"
    );
    sandbox
        .shell("topnd query --view site -k n")
        .exits(1, &["no field 'n'"]);
}

#[test]
fn what_was_forgotten_is_not_counted_from_the_logs_though_lines_shows_it() {
    let requests = traffic(&mut Rng::with_seed(9), 9000, START..START + DAY);
    let sandbox = Sandbox::new();
    sandbox.write("log", text(&requests));
    sandbox.sh("topnd ingest -k path log; topnd forget --where path=/checkout");
    let late = window(&(START + 23 * HOUR..START + DAY));
    let from_logs = sandbox.sh(&format!("topnd query --all -k path {late}"));
    let others = format!("topnd top --all -k path --where path!=/checkout {late} log");
    assert_eq!(from_logs, sandbox.sh(&others));
    assert!(!from_logs.contains("checkout"));
    assert!(
        sandbox
            .sh(&format!("topnd lines {late}"))
            .contains("/checkout")
    );
}

#[test]
fn the_daemon_indexes_what_it_follows_and_leaves_out_what_it_skipped() {
    let mut rng = Rng::with_seed(10);
    let sandbox = Sandbox::new();
    sandbox.write("log.1", text(&traffic(&mut rng, 100, START - DAY..START)));
    let requests = traffic(&mut rng, 70_000, START..START + DAY);
    sandbox.write("log", text(&requests));
    let _daemon = sandbox.start(&["run", "-k", "status", "log"]);
    let script = format!(
        "topnd query -k ip -o json {}",
        window(&(START - HOUR..START + 60))
    );
    let read = || {
        let answer: Value =
            serde_json::from_slice(&sandbox.shell(&script).stdout).unwrap_or_default();
        (
            answer["total"].as_u64(),
            answer["logs"]["bytes"].as_u64() < Some(2_300_000),
        )
    };
    let in_window = requests.iter().filter(|it| it.time < START + 60);
    eventually((Some(in_window.count() as u64), true), read);
}

#[test]
fn the_entries_of_a_window_are_whole_where_a_block_ends_within_one() {
    let entry = |index: i64| {
        let trace = "\tat app.Main.run(Main.java:7)\n".repeat(index as usize % 40);
        format!("{} ERROR failed {index}\n{trace}", instant(START + index))
    };
    let sandbox = Sandbox::new();
    sandbox.write("log", String::from_iter((0..14_000).map(entry)));
    sandbox.sh("topnd ingest -k level log");
    let mut rng = Rng::with_seed(11);
    for _ in 0..4 {
        let first = rng.i64(0..12_000);
        let ran = sandbox.shell(&format!(
            "topnd lines {}",
            window(&(START + first..START + first + 2000))
        ));
        assert!(
            ran.ok() == String::from_iter((first..first + 2000).map(entry)),
            "{first}"
        );
        assert_eq!(ran.stderr, "");
    }
}

/// What the logs have of the last ten minutes of the hour from `START`.
fn ask_last_minutes(sandbox: &Sandbox, flags: &str) -> String {
    let window = window(&(START + HOUR - 600..START + HOUR));
    sandbox.sh(&format!("topnd query {flags} {window}"))
}

#[test]
fn logs_are_read_with_the_zone_and_names_of_their_view_whoever_asks() {
    let sandbox = Sandbox::new();
    let in_tokyo = instant(START + 10 * HOUR - 60).replace('Z', "");
    let line = json!({"time": in_tokyo, "ip": "10.0.0.1", "real": "192.0.2.1"});
    sandbox.write("log", format!("{line}\n"));
    sandbox.write(
        "conf.json",
        r#"{"names": {"ip": "real"}, "sources": ["log"]}"#,
    );
    for ingest in ["TZ=Asia/Tokyo topnd", "topnd --source-zone Asia/Tokyo"] {
        sandbox.sh(&format!(
            "{ingest} -c conf.json ingest -k ip --mode replace"
        ));
        assert_eq!(ask_last_minutes(&sandbox, "-k ip"), "1\t192.0.2.1\n");
    }
    assert_eq!(ask_last_minutes(&sandbox, "-k ip --source-zone UTC"), "");
}

#[test]
#[ignore = "needs faketime"]
fn a_line_without_a_year_is_found_though_the_clock_was_slow_when_it_was_indexed() {
    let sandbox = Sandbox::new();
    let time = Timestamp::now().strftime("%b %e %H:%M:%S");
    sandbox.write("log", format!("{time} web1 sshd[7]: Accepted key\n"));
    sandbox.sh("faketime -f -5d topnd ingest -k host log");
    assert_eq!(sandbox.sh("topnd query -k program --since 1h"), "1\tsshd\n");
}

#[test]
fn an_index_gives_way_to_other_names_a_higher_line_limit_and_counting_afresh() {
    let sandbox = Sandbox::new();
    let [early, late] = [START - DAY, START + HOUR - 60].map(instant);
    let line = |time: &str| json!({"time": time, "seen": late, "k": "a"}).to_string() + "\n";
    sandbox.write("log", line(&early).repeat(1000));
    sandbox.sh("topnd ingest -k k log");
    assert_eq!(ask_last_minutes(&sandbox, "-k k"), "");
    sandbox.write("conf.json", r#"{"names": {"time": "seen"}}"#);
    assert_eq!(ask_last_minutes(&sandbox, "-k k -c conf.json"), "1000\ta\n");

    let edited = line(&early).repeat(500) + &line(&late) + &line(&early).repeat(499);
    sandbox.write("edited", edited);
    sandbox.sh("dd if=edited of=log conv=notrunc; topnd ingest -k k --mode replace log");
    assert_eq!(ask_last_minutes(&sandbox, "-k k"), "1\ta\n");

    let long = json!({"pad": "x".repeat(5000), "k": "b", "time": late});
    sandbox.write("long", format!("{}{long}\n{}", line(&early), line(&early)));
    sandbox.sh("topnd ingest --view long -k k --max-line 1KiB long");
    assert_eq!(ask_last_minutes(&sandbox, "-k k --view long"), "1\tb\n");
}

#[test]
fn a_table_is_read_from_its_start_and_without_its_unfinished_row() {
    let sandbox = Sandbox::new();
    let row = |time: i64, rest: &str| instant(time).replace(['T', 'Z'], " ") + rest + "\n";
    let w3c = [
        "#Fields: date time cs-uri-stem cs(Referer)\n".to_owned(),
        row(START, "/old /").repeat(12_000),
        "#Fields: date time cs(Referer) cs-uri-stem\n".to_owned(),
        row(START, "/ /old").repeat(150_000),
        row(START + HOUR - 60, "/ /new"),
    ];
    sandbox.write("log", w3c.concat());
    sandbox.sh("topnd ingest -k path log");
    assert_eq!(ask_last_minutes(&sandbox, "-k path"), "1\t/new\n");
    let last = sandbox.sh("topnd lines -n 1 --where 'path!=/' log");
    assert_eq!(last, w3c[4]);

    let time = instant(START + HOUR - 60);
    sandbox.write("csv", format!("time,k\n{time},a\n{time},\"half\n"));
    sandbox.sh("topnd ingest --view csv -k k csv");
    assert_eq!(ask_last_minutes(&sandbox, "-k k --view csv"), "1\ta\n");
}
