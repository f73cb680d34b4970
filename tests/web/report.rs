//! The figures of a report are those of `top` and `query`, whatever the logs are like.

use crate::common::{Sandbox, sample};
use crate::{
    DAY, HOUR, captures, charted, instant, now, panel, requests, rows, store_of_requests, tile,
};

const IN_2015: i64 = 1_431_856_800;

fn report_on(log: impl AsRef<[u8]>) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.write("log", log);
    sandbox.ok(&["report", "log", "--to", "page.html"]);
    let page = sandbox.read("page.html");
    (sandbox, page)
}

#[test]
fn each_panel_of_an_access_log_has_the_figures_of_top() {
    let (sandbox, page) = report_on(requests(3000, IN_2015, 3 * DAY));
    let top = |flags: &str| sandbox.shell(&format!("topnd top -n 30 {flags} log")).ok();
    for (title, flags) in [
        ("Routes", "-k 'path|route'"),
        ("Pages", "-k path --where status!=404"),
        ("Missing pages", "-k path --where status=404"),
        ("Clients", "-k ip"),
        ("Referring sites", "-k 'referer|host'"),
        ("Browsers", "-k 'agent|browser' --where 'agent|bot=-'"),
        ("Bots", "-k 'agent|bot' --where 'agent|bot!=-'"),
        ("Statuses", "-k status"),
    ] {
        assert_eq!(rows(&page, title, &[1, 0]), top(flags), "{title}");
    }
    let percentiles = top("-k 'path|route' -m 'count,p50(duration),p95(duration),p99(duration)'");
    assert_eq!(rows(&page, "Routes", &[1, 4, 5, 6, 0]), percentiles);
    assert_eq!(
        rows(&page, "Bandwidth by client", &[3, 0]),
        sandbox
            .shell("topnd top -n 30 -k ip --sum bytes log | cut -f2,3")
            .ok()
    );

    let errors = top("-k method --where 'status>=500'").replace("\tGET\n", "");
    assert_eq!(tile(&page, "Server errors").unwrap(), errors);
    assert_eq!(charted(&page, "Errors", "5xx").to_string(), errors);
    assert_eq!(charted(&page, "Traffic", ".xx"), 3000);
    let visitors = top("-k ip").lines().count();
    assert_eq!(tile(&page, "Visitors").unwrap(), visitors.to_string());
    let hourly = sandbox.ok(&["top", "--all", "-k", "ip,time|hour", "log"]);
    assert_eq!(
        charted(&page, "Visitors", "visitors"),
        hourly.lines().count() as u64
    );
    assert!(page.contains("2015-05-17 10:00 UTC to 2015-05-20 09:59 UTC"));
    assert!(panel(&page, "Static files").is_none() && panel(&page, "Countries").is_none());
}

/// With so many keys, rows come from the heads of runs where those prove them.
#[test]
fn pages_and_files_among_many_paths_have_the_figures_and_shares_of_top() {
    let mut rng = fastrand::Rng::with_seed(3);
    let window = format!(
        "--since {} --until {}",
        instant(IN_2015 + DAY),
        instant(IN_2015 + 2 * DAY)
    );
    // The files are few, most, or all of the highest keys; the last log has no high keys.
    for (files, skewed) in [(0..2, true), (0..9, true), (0..300, true), (0..5, false)] {
        let line = |index: i64| {
            let mut rank = || match skewed {
                true => 20_000_f64.powf(rng.f64()) as u32,
                false => rng.u32(..20_000),
            };
            let [client, path] = [rank(), rank()];
            let is_file = files.contains(&(path % 10)) && (files.end < 10 || files.contains(&path));
            let ending = if is_file { ".css" } else { ".html" };
            let time = instant(IN_2015 + index * 2 * DAY / 30_000);
            let [status, bytes] = [[200, 200, 404][rng.usize(..3)], path % 977];
            format!(
                "time={time} ip=10.0.{}.{} path=/{path}{ending} status={status} bytes={bytes}\n",
                client / 256,
                client % 256
            )
        };
        let sandbox = Sandbox::new();
        sandbox.write("log", String::from_iter((0..30_000).map(line)));
        for flags in ["-w 3", "--memory 32MB", &format!("{window} --vs 1d")] {
            let page = sandbox.shell(&format!("topnd report {flags} log")).ok();
            let [plain, compared] = [&[1, 0][..], &[1, 2, 3, 0]];
            for (title, key) in [
                ("Pages", "path --where status!=404 --where 'path!~css'"),
                (
                    "Static files",
                    "path --where status!=404 --where 'path~css'",
                ),
                ("Clients", "ip"),
            ] {
                let top = |more: &str| {
                    sandbox
                        .shell(&format!("topnd top -k {key} {flags} {more} log"))
                        .ok()
                };
                let case = format!("{title}, {files:?}, {flags}");
                if flags.contains("--vs") {
                    assert_eq!(
                        rows(&page, title, compared).replace('+', ""),
                        top("-n 30 --sort value"),
                        "{case}"
                    );
                    continue;
                }
                assert_eq!(rows(&page, title, plain), top("-n 30"), "{case}");
                let counts = captures(r"(?m)^(\d+)", &top("--all"));
                let counts = Vec::from_iter(counts.iter().map(|it| it.parse::<f64>().unwrap()));
                let share = match 100.0 * counts[0] / counts.iter().sum::<f64>() {
                    ..0.05 => "<0.1%".to_owned(),
                    share => format!("{share:.1}%"),
                };
                assert_eq!(
                    rows(&page, title, &[2]).lines().next(),
                    Some(&*share),
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn any_span_is_charted_whole_in_the_local_zone() {
    let spans = [
        (50, "minute"),
        (HOUR, "minute"),
        (60 * DAY, "day"),
        (3000 * DAY, "quarter"),
    ];
    for (seconds, step) in spans {
        let sandbox = Sandbox::new();
        sandbox.write("log", requests(500, IN_2015, seconds));
        let page = sandbox.shell("TZ=IST-5:30 topnd report log").ok();
        assert_eq!(charted(&page, "Traffic", ".xx"), 500, "{seconds}");
        assert!(page.contains(&format!("Requests per {step}")) && page.contains("Time in IST"));
    }
}

#[test]
fn a_wild_time_is_counted_and_does_not_stretch_the_chart() {
    let (_, page) = report_on(requests(100, IN_2015, HOUR) + &requests(1, 0, 1));
    assert_eq!(tile(&page, "Requests").unwrap(), "101");
    assert_eq!(charted(&page, "Traffic", ".xx"), 100);
    assert!(page.contains("The charts leave out 1 line") && page.contains("Requests per minute"));
    let in_2001 = requests(1, 1_000_000_000, 1);
    let (_, page) = report_on(in_2001 + &requests(100, IN_2015, 4 * HOUR));
    assert_eq!(charted(&page, "Traffic", ".xx"), 100);
    assert!(
        page.contains("The charts leave out 1 line") && page.contains("Requests per 5 minutes")
    );
}

#[test]
fn a_window_holds_for_every_panel() {
    let sandbox = Sandbox::new();
    sandbox.write("log", requests(600, IN_2015, 10 * HOUR));
    let window = format!(
        "--since {} --until {} log",
        instant(IN_2015 + HOUR),
        instant(IN_2015 + 3 * HOUR)
    );
    let page = sandbox.shell(&format!("topnd report {window}")).ok();
    assert_eq!(charted(&page, "Traffic", ".xx"), 120);
    for (title, key) in [("Clients", "ip"), ("Routes", "'path|route'")] {
        let top = sandbox.shell(&format!("topnd top -n 30 -k {key} {window}"));
        assert_eq!(rows(&page, title, &[1, 0]), top.ok());
    }
}

#[test]
fn pipes_archives_and_formats_mix_in_one_page() {
    let sandbox = Sandbox::new();
    let log = requests(300, IN_2015, DAY) + "no request\n";
    sandbox.write("a.zst", zstd::encode_all(log.as_bytes(), 1).unwrap());
    sandbox.write(
        "b.csv",
        "\u{feff}Title\r\n\r\nURL;Status\r\n/b;200\r\n/b;500",
    );
    sandbox.write(
        "c",
        r#"{"ts":"2015-05-17T10:00:00Z","level":"ERROR","msg":"order 1 lost"}"#,
    );
    sandbox.write(
        "d",
        r#"{"ts":"2015-05-17T10:00:00Z","level":"warn","message":"order 2 lost"}"#,
    );
    sandbox.write(
        "e",
        "2015-05-17 10:00:00 ERROR failed\n\tat a.B(B.java:1)\n",
    );
    sandbox.write("empty", "");
    let syslog = "2015-05-17T11:00:00Z web sshd[1]: order 3 lost";
    let ran = sandbox.shell(&format!(
        "echo '{syslog}' | topnd report a.zst b.csv c d e empty -"
    ));
    ran.exits(0, &["1 line rejected, at a.zst:301"]);
    let page = ran.text();
    assert_eq!(
        rows(&page, "Sources", &[0, 1, 4, 5]),
        "a.zst\tcombined\t300\t1\nb.csv\tcsv\t2\t0\nc\tjson\t1\t0\nd\tjson\t1\t0\ne\tapp\t1\t0\n\
         empty\tempty\t0\t0\nstandard input\tsyslog\t1\t0\n"
    );
    assert_eq!(tile(&page, "Requests").unwrap(), "302");
    assert!(rows(&page, "Messages", &[1, 0]).starts_with("3\torder <*> lost\n1\tfailed at"));
    assert_eq!(rows(&page, "Levels", &[1, 0]), "2\terror\n1\twarn\n");
    assert_eq!(rows(&page, "Programs", &[1, 0]), "1\tsshd\n");
    assert_eq!(charted(&page, "Levels over time", "error"), 2);
    assert_eq!(charted(&page, "Levels over time", "[a-z ]+"), 4);
}

#[test]
fn lines_in_no_format_are_grouped_and_have_no_chart() {
    let (_, page) = report_on("took 1 ms\n\ntook 2 ms\n");
    assert_eq!(rows(&page, "Lines", &[1, 0]), "2\ttook <*>\n");
    assert!(page.contains("No line has a time") && page.contains("whole lines are grouped"));
    assert!(!page.contains("<figure"));
}

#[test]
fn only_a_report_is_overwritten() {
    let (sandbox, _) = report_on(requests(5, now(), 1));
    sandbox.ok(&["report", "log", "--to", "page.html"]);
    sandbox
        .run(&["report", "--to", "log", "page.html"])
        .exits(2, &["is no report"]);
    sandbox
        .run(&["report", "--to", "new.html"])
        .exits(1, &["nothing has been counted", "name logs"]);
    assert!(!sandbox.path("new.html").exists());
}

#[test]
fn the_report_on_a_store_has_the_same_figures_from_its_views_with_or_without_its_logs() {
    let sandbox = store_of_requests();
    let since = instant((now() - 5 * HOUR) / 60 * 60);
    let top = |flags: &str| {
        sandbox
            .shell(&format!("topnd top -n 30 {flags} --since {since} kept"))
            .ok()
    };
    sandbox.shell("cp log kept").ok();
    let with_logs = sandbox.ok(&["report", "--since", &since]);
    assert_eq!(
        rows(&with_logs, "Bots", &[1, 0]),
        top("-k 'agent|bot' --where 'agent|bot!=-'")
    );
    sandbox.shell("rm log").ok();
    let without = sandbox.ok(&["report", "--since", &since]);
    assert!(panel(&without, "Bots").is_none() && without.contains("logs that are gone"));
    for page in [with_logs, without] {
        assert_eq!(rows(&page, "Routes", &[1, 0]), top("-k 'path|route'"));
        assert_eq!(rows(&page, "Clients", &[1, 0]), top("-k ip"));
        assert_eq!(tile(&page, "Requests").unwrap() + "\n", top("--total"));
        assert_eq!(
            tile(&page, "Server errors").unwrap() + "\n",
            top("--total --where 'status>=500'")
        );
        assert_eq!(
            charted(&page, "Traffic", ".xx").to_string() + "\n",
            top("--total")
        );
    }
    let alone = sandbox.ok(&["report", "--view", "bytes", "--since", &since]);
    assert_eq!(rows(&alone, "bytes", &[1, 3, 0]), top("-k ip --sum bytes"));
    assert!(alone.contains("Sum of bytes by ip") && panel(&alone, "Clients").is_none());
    assert!(
        sandbox
            .ok(&["report", "--since", "5m"])
            .contains("No line falls in this window")
    );
}

#[test]
fn a_report_has_a_title_and_sets_its_highest_rows_beside_an_earlier_window() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "log",
        requests(1000, IN_2015, DAY) + &requests(1500, IN_2015 + DAY, DAY),
    );
    let flags = format!(
        "--since {} --until {} --vs 1d log",
        instant(IN_2015 + DAY),
        instant(IN_2015 + 2 * DAY)
    );
    let page = sandbox
        .shell(&format!("topnd report --title 'May <b>' {flags}"))
        .ok();
    assert!(page.contains("<h1>May &lt;b&gt;</h1>") && page.contains("+50.0%, from 1,000"));
    let top = sandbox
        .shell(&format!("topnd top -n 30 -k ip --sort value {flags}"))
        .ok();
    assert_eq!(rows(&page, "Clients", &[1, 2, 3, 0]).replace('+', ""), top);
    let counts = captures(r"(?m)^\S+\t(\d+)", &top)
        .into_iter()
        .map(|it| it.parse::<u32>().unwrap());
    assert!(counts.rev().is_sorted());
    assert_eq!(charted(&page, "Traffic", "before"), 1000);
}

#[test]
#[ignore = "needs the public samples"]
fn the_sample_log_gives_its_known_answers() {
    let page = Sandbox::new().ok(&["report", &sample("apache-combined.log")]);
    assert_eq!(tile(&page, "Visitors").unwrap(), "1753");
    assert_eq!(charted(&page, "Traffic", ".xx"), 10_000);
    assert!(rows(&page, "Clients", &[1, 0]).starts_with("482\t66.249.73.135\n"));
    assert!(rows(&page, "Static files", &[1, 0]).starts_with("807\t/favicon.ico\n"));
    assert!(
        panel(&page, "Bandwidth by client")
            .unwrap()
            .contains("168,132,893 bytes")
    );
}

#[test]
fn conditions_hold_for_every_panel() {
    let sandbox = Sandbox::new();
    sandbox.write("log", requests(900, IN_2015, DAY));
    let flags = "--where 'ip!=192.0.2.0/30' --where 'agent|bot=-' log";
    let page = sandbox.shell(&format!("topnd report {flags}")).ok();
    for (title, key) in [
        ("Clients", "ip"),
        ("Missing pages", "path --where status=404"),
        ("Failing routes", "'path|route' --where 'status>=500'"),
    ] {
        let top = sandbox.shell(&format!("topnd top -n 30 -k {key} {flags}"));
        assert_eq!(rows(&page, title, &[1, 0]), top.ok());
    }
    assert!(page.contains("only where ip!=192.0.2.0/30") && !page.contains("Leaves out"));
    (sandbox.shell("topnd report --where colour=red log")).exits(1, &["colour"]);
    (sandbox.shell("topnd report --where status=1 log")).exits(0, &["no line was counted"]);
}

#[test]
fn percentiles_say_how_many_lines_have_no_duration() {
    let timed = requests(300, IN_2015, DAY);
    let untimed =
        "192.0.2.1 - - [17/May/2015:10:05:03 +0000] \"GET / HTTP/1.1\" 200 1 \"-\" \"-\"\n";
    assert!(!report_on(&timed).1.contains("without a duration"));
    let (_, page) = report_on(timed + &untimed.repeat(7));
    assert!(page.contains("The percentiles leave out 7 lines without a duration"));
}

#[test]
fn steady_traffic_is_level_in_any_zone_as_a_store_ages() {
    for (days, zone) in [(60, "CET-1"), (60, "EST5"), (3, "IST-5:30")] {
        let sandbox = Sandbox::new();
        sandbox.write("log", requests(days * 96, now() - days * DAY, days * DAY));
        sandbox.ok(&["ingest", "-k", "ip", "log"]);
        let page = sandbox
            .shell(&format!("TZ={zone} topnd report --view default"))
            .ok();
        let bars = captures(r"· lines: (\d+)", &page);
        let highest = bars.iter().map(|bar| bar.parse::<u32>().unwrap()).max();
        assert_eq!(highest, Some(if days == 3 { 4 } else { 96 }), "{zone}");
    }
}

#[test]
fn a_key_with_months_of_minutes_is_charted_and_regrouped_whole() {
    let sandbox = Sandbox::new();
    let (days, start) = (100, (now() / DAY - 101) * DAY);
    let line = |minute: i64| format!("time={} path=/ status=200\n", start + minute * 60);
    sandbox.write("log", String::from_iter((0..days * 1440).map(line)));
    let page = sandbox.ok(&["report", "--memory", "32MB", "log"]);
    assert_eq!(captures("· 2xx: ([0-9,]+)", &page), ["1,440"; 100]);

    let config =
        r#"{"keepMinutes": "400d", "keepHours": "400d", "views": {"s": {"key": "status"}}}"#;
    sandbox.write("conf.json", config);
    sandbox.ok(&["ingest", "-c", "conf.json", "log"]);
    let daily = sandbox.shell("topnd query --all --by 'time|day' | cut -f1 | uniq -c");
    assert_eq!(daily.ok().trim(), "100 1440");
}

#[test]
fn a_figure_from_logs_that_are_partly_gone_says_so_and_is_no_tile() {
    let sandbox = Sandbox::new();
    sandbox.write("log.1", requests(300, now() - 2 * DAY, HOUR));
    sandbox.write("log", requests(300, now() - DAY, HOUR));
    sandbox.shell("topnd ingest -k status 'log*'").ok();
    assert!(tile(&sandbox.ok(&["report"]), "From bots").is_some());
    let page = sandbox.shell("rm log.1; topnd report").ok();
    assert_eq!(tile(&page, "Requests").unwrap(), "600");
    assert_eq!(tile(&page, "From bots"), None);
    assert!(panel(&page, "Bots").unwrap().contains("Only of the logs"));
}
