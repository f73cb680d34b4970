//! Erasing keys from a store.

use super::*;

const SECRET: &str = "203.0.113.9";

/// Ten days of two clients in three views, with a rejected line about each.
fn store_of_clients() -> Sandbox {
    let sandbox = Sandbox::new();
    let views = json!({
        "clients": {"key": "ip"},
        "pairs": {"key": "ip,path", "sum": "bytes"},
        "paths": {"key": "path"},
    });
    sandbox.write(
        "conf.json",
        json!({"sources": ["log"], "views": views}).to_string(),
    );
    for (ago, ip) in [
        (10 * DAY, SECRET),
        (3 * DAY, "192.0.2.1"),
        (HOUR, SECRET),
        (0, SECRET),
    ] {
        let time = Timestamp::from_second(now() - ago).unwrap();
        let time = time.strftime("%d/%b/%Y:%H:%M:%S +0000");
        sandbox.append(
            "log",
            format!("{ip} - - [{time}] \"GET /{ago} HTTP/1.1\" 200 5\n").repeat(9),
        );
        sandbox.append(
            "log",
            format!("junk from {ip}\n").repeat(usize::from(ago > HOUR)),
        );
        sandbox.ok(&["ingest", "-c", "conf.json"]);
    }
    sandbox
}

fn file_holds(sandbox: &Sandbox, text: &str) -> bool {
    sandbox.read("store/counts.redb").contains(text)
}

#[test]
fn a_forgotten_address_is_nowhere_in_the_file_and_is_not_counted_again() {
    let sandbox = store_of_clients();
    let call = ["forget", "--grep", r"203\.0\.113\.9\b"];
    let said = "clients: removed 1 key of 27 lines, and 1 rejected line\n\
                pairs: removed 3 keys of 27 lines, and 1 rejected line\n\
                paths: removed 0 keys of 0 lines, and 1 rejected line\n\
                a new view will leave out 28 lines of the logs\n";
    let dry_run = sandbox.ok(&[&call[..], &["--dry-run"]].concat());
    let would = said.replace("removed", "would remove");
    assert_eq!(dry_run, would.replace("will", "would"));
    assert!(file_holds(&sandbox, SECRET));

    assert_eq!(sandbox.ok(&call), said);
    sandbox.ok(&["ingest", "-c", "conf.json"]);
    assert!(!file_holds(&sandbox, SECRET));
    sandbox.ok(&["verify"]);
    assert_eq!(sandbox.ok(&["query"]), "9\t192.0.2.1\n");
    assert_eq!(sandbox.json(&["query", "-o", "json"])["total"], 9);
    assert_eq!(sandbox.ok(&["query", "--view", "paths"]).lines().count(), 4);
    assert_eq!(sandbox.ok(&["rejects"]).matches("192.0.2.1\n").count(), 3);
}

#[test]
fn a_linked_file_is_refused_by_forget_and_compacted_in_place() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "secret\n");
    let call = |call: &str| sandbox.shell(&format!("topnd {call} --store s"));
    call("ingest log").ok();
    sandbox
        .shell("mv s/counts.redb far && ln -s ../far s/counts.redb")
        .ok();
    call("forget -g secret").exits(1, &["nothing was erased", "is a link"]);
    call("compact").exits(0, &["shrunk in place"]);
    sandbox.shell("test -L s/counts.redb").ok();
    assert_eq!(call("query").ok(), "1\tsecret\n");
}

#[test]
fn where_a_rejected_line_cannot_tell_it_goes() {
    for test in [
        ["--where", "ip=203.0.113.9"],
        ["--grep", r"^203\.0\.113\.9\b"],
    ] {
        let sandbox = store_of_clients();
        let ran = sandbox.run(&["forget", test[0], test[1]]);
        assert_eq!(ran.ok().matches("2 rejected lines (all").count(), 3);
        assert_eq!(ran.stderr.contains("view paths"), test[0] == "--where");
        assert!(!file_holds(&sandbox, SECRET));
        assert_eq!(sandbox.ok(&["rejects"]), "");
    }
}

#[test]
fn forget_keeps_to_its_view_and_refuses_what_would_erase_too_much_or_nothing() {
    let sandbox = store_of_clients();
    sandbox.run(&["forget"]).exits(2, &["--grep"]);
    sandbox.run(&["forget", "-g", ""]).exits(2, &["every key"]);
    sandbox
        .run(&["forget", "--where", "user=a"])
        .exits(2, &["no such column"]);
    let daemon = sandbox.start(&["run", "-c", "conf.json"]);
    eventually(true, || status(&sandbox, "/running"));
    sandbox.run(&["forget", "-g", "9"]).exits(1, &["daemon"]);
    assert!(daemon.stop().success());

    sandbox.ok(&["forget", "--view", "pairs", "-g", "203"]);
    assert_eq!(
        sandbox.ok(&["get", "--view", "clients", SECRET]),
        format!("27\t{SECRET}\n")
    );
    assert_eq!(sandbox.ok(&["query", "--view", "pairs", "-g", "203"]), "");
    assert_eq!(sandbox.ok(&["rejects"]).matches(SECRET).count(), 2);
}

#[test]
fn a_kill_leaves_the_old_state_or_the_new() {
    let sandbox = Sandbox::new();
    let lines: String = (0..60_000).map(|n| format!("{}-{n}\n", n % 2)).collect();
    sandbox.write("log", lines);
    sandbox.ok(&["ingest", "log"]);
    let mut totals = Vec::new();
    for (wait, command) in (0..)
        .map(|step| step * 15)
        .zip([&["compact"][..], &["forget", "-g", "^1"]].iter().cycle())
    {
        let process = sandbox.start(command);
        std::thread::sleep(std::time::Duration::from_millis(wait));
        drop(process);
        sandbox.ok(&["verify"]);
        totals.push(sandbox.json(&["query", "-o", "json"])["total"].clone());
        if totals.last() != Some(&json!(60_000)) {
            break;
        }
    }
    assert_eq!(totals.last(), Some(&json!(30_000)));
}

fn cri(text: &str) -> String {
    format!("2026-03-01T10:00:00.5Z stdout F {text}\n")
}

#[test]
fn a_change_of_format_brings_nothing_back_and_takes_nothing_from_other_logs() {
    // In the second the log is not there to be looked at.
    for (forget, other_line) in [
        ("topnd forget -g secret", ""),
        (
            "mv a away; topnd forget -g secret; mv away a",
            "1\tstarting\n",
        ),
        ("topnd forget --where message=secret", ""),
    ] {
        for added in [0, 3] {
            let sandbox = Sandbox::new();
            let ingest = || sandbox.ok(&["ingest", "--no-windows", "-k", "message", "a", "b"]);
            sandbox.write("a", cri("starting") + &cri("secret"));
            sandbox.write("b", "");
            ingest();
            sandbox.shell(forget).ok();
            sandbox.write("b", cri("secret").repeat(added));
            ingest();
            sandbox.append("a", cri(r#"{"message":"ready"}"#).repeat(4));
            ingest();
            let again = "3\tsecret\n".repeat(added / 3);
            assert_eq!(
                sandbox.ok(&["query"]),
                format!("4\tready\n{again}{other_line}"),
                "{forget}"
            );
            let rejects = sandbox.ok(&["rejects"]);
            assert_eq!(
                rejects.lines().count(),
                usize::from(other_line.is_empty()),
                "{rejects}"
            );
            assert_eq!(file_holds(&sandbox, "secret"), added > 0, "{forget}");
            sandbox.ok(&["verify"]);
        }
    }
}

#[test]
fn an_unfinished_record_goes_with_the_lines_that_follow() {
    for test in ["-g secret", "-g ^at.1"] {
        let sandbox = Sandbox::new();
        let ingest = "topnd ingest --multiline ^at --no-windows a b";
        sandbox.write("a", "at 1\nsecret\n");
        sandbox.write("b", "at 2\n");
        let said = sandbox.shell(&format!(
            "touch -d tomorrow a b; {ingest}; topnd forget {test}"
        ));
        assert!(
            said.ok().contains("0 lines, 1 waiting line, and"),
            "{said:?}"
        );
        // The text is stored in base64.
        assert!(!file_holds(&sandbox, "YXQgMQpzZWNyZXQ") && file_holds(&sandbox, "YXQgMg"));
        sandbox.append("a", "more\nat 3\n");
        sandbox
            .shell(&format!("{ingest} --final; topnd verify"))
            .ok();
        assert_eq!(sandbox.ok(&["query"]), "1\tat 2\n1\tat 3\n");
    }
}

#[test]
fn an_unfinished_record_that_stays_is_counted_once_after_a_change_of_format() {
    let sandbox = Sandbox::new();
    let ingest = "topnd ingest --no-windows -k message a";
    let part = "2026-03-01T10:00:00.5Z stdout P {\"message\":\n";
    sandbox.write("a", cri("secret") + part);
    sandbox
        .shell(&format!(
            "{ingest}; mv a away; topnd forget -g secret; mv away a"
        ))
        .ok();
    sandbox.append(
        "a",
        cri("\"ready\"}") + &cri(r#"{"message":"ready"}"#).repeat(3),
    );
    sandbox.shell(ingest).ok();
    assert_eq!(sandbox.ok(&["query"]), "4\tready\n");
}

#[test]
fn lines_that_wait_in_a_spool_count_only_in_the_views_whose_keys_stay() {
    for test in ["-g 203.0.113.9", "--where ip=203.0.113.9"] {
        let sandbox = Sandbox::new();
        let views = json!({"clients": {"key": "ip"}, "paths": {"key": "path"}});
        sandbox.write(
            "conf.json",
            json!({"sources": ["spool:q"], "views": views}).to_string(),
        );
        let append = |ip: &str| {
            sandbox.write("line", format!("{}\n", json!({"ip": ip, "path": "/"})));
            sandbox.shell("topnd append q < line").ok();
        };
        append(SECRET);
        sandbox.ok(&["ingest", "-c", "conf.json"]);
        [SECRET, "192.0.2.1", SECRET].into_iter().for_each(append);
        let said = sandbox.shell(&format!("topnd forget {test}")).ok();
        assert!(
            said.starts_with("clients: removed 1 key of 1 line, 2 waiting lines, and"),
            "{said}"
        );
        sandbox.ok(&["ingest", "-c", "conf.json"]);
        assert!(!file_holds(&sandbox, SECRET));
        assert_eq!(sandbox.ok(&["query"]), "1\t192.0.2.1\n");
        assert_eq!(sandbox.ok(&["query", "--view", "paths"]), "4\t/\n");

        append(SECRET);
        sandbox.ok(&["ingest", "-c", "conf.json"]);
        assert_eq!(sandbox.ok(&["get", SECRET]), format!("1\t{SECRET}\n"));
    }
}

#[test]
fn whole_lines_that_wait_in_a_spool_are_not_counted() {
    let sandbox = Sandbox::new();
    let ingest = "topnd ingest --no-windows spool:q";
    let script = format!(
        r"echo a | topnd append q; {ingest}; printf 'secret\nb\n' | topnd append q
          topnd forget -g secret > /dev/null; {ingest}; topnd query"
    );
    assert_eq!(sandbox.shell(&script).ok(), "1\ta\n1\tb\n");
}

#[test]
fn a_rejected_line_that_spells_the_key_otherwise_is_not_retried() {
    for (key, spelt) in [("user|lower", "ANN"), ("user", r"\u0061nn")] {
        let sandbox = Sandbox::new();
        let line = |user| format!("{{\"user\":\"{user}\",\"at\":1772359200}}\n");
        sandbox.write(
            "log",
            line(spelt) + "{\"user\":\"ann\",\"t\":1772359200}\n" + &line("bob"),
        );
        sandbox.ok(&["ingest", "-k", key, "--time", "t", "log"]);
        sandbox.ok(&["forget", "-g", "ann"]);
        sandbox.ok(&["rejects", "--retry", "--time", "at"]);
        assert_eq!(
            sandbox.ok(&["query"]),
            if key == "user" { "1\tbob\n" } else { "" }
        );
    }
}

#[test]
fn a_rejected_line_goes_if_another_view_has_lost_its_key() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "log",
        "{\"user\":\"bob\",\"t\":1772359200}\n{\"user\":\"ANN\",\"at\":1772359200}\n",
    );
    let script = "topnd ingest --view all -k 'user|lower' --no-windows log
        topnd ingest --view timed -k 'user|lower' --time t log
        topnd forget -g ann > /dev/null; topnd rejects --view timed";
    assert_eq!(sandbox.shell(script).ok(), "");
    assert_eq!(sandbox.ok(&["query", "--view", "timed"]), "1\tbob\n");
}

#[test]
fn a_view_that_understood_nothing_starts_over_without_the_erased_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "secret waves\nbob waves\n");
    let daemon = sandbox.start(&["run", "-k", "user", "log"]);
    let rejected = || sandbox.run(&["rejects"]).text().lines().count();
    eventually(2, rejected);
    assert!(daemon.stop().success());
    sandbox.ok(&["forget", "-g", "secret"]);
    sandbox.append("log", "carl waves\n");
    let daemon = sandbox.start(&["run", "-k", "user", "log"]);
    eventually(2, rejected);
    assert!(daemon.stop().success());
    for mode in ["merge", "replace"] {
        let ingest = format!("topnd ingest -k user --log-format '$user waves' --mode {mode} log");
        sandbox.shell(&ingest).ok();
        assert_eq!(sandbox.ok(&["query"]), "1\tbob\n1\tcarl\n");
        assert!(!file_holds(&sandbox, "secret"));
    }
}

/// Every hundredth line is from `SECRET`, and the others from a few more clients.
fn requests(numbers: std::ops::Range<usize>) -> String {
    let line = |number: usize| {
        let ip = match number % 100 {
            50 => SECRET.to_owned(),
            _ => format!("192.0.2.{}", number % 3),
        };
        let id = crc32fast::hash(&number.to_le_bytes());
        let time = format!("2026-03-01T10:{:02}:{:02}Z", number / 60, number % 60);
        let status = 200 + number % 200 / 100;
        format!(
            "{}\n",
            json!({"time": time, "ip": ip, "status": status, "id": id})
        )
    };
    numbers.map(line).collect()
}

/// What a view holds, and how many gaps the store has.
#[track_caller]
fn total_and_gaps(sandbox: &Sandbox, view: &str, script: &str) -> (u64, u64) {
    assert!(!file_holds(sandbox, SECRET), "{script}");
    sandbox.ok(&["verify"]);
    let answer = sandbox.json(&["query", "--view", view, "-o", "json"]);
    let gaps = status(sandbox, "/gapCount");
    (answer["total"].as_u64().unwrap(), gaps.as_u64().unwrap())
}

const FORGETS: [&str; 2] = [r"-g '203\.0\.113\.9'", "--where ip=203.0.113.9"];

#[test]
fn no_later_reading_of_a_log_brings_a_key_back() {
    // What happens before and after `forget`, what a new view then reads, and its total.
    let cases = [
        ("true", "true", "f", 990),
        ("true", "true", "'f*'", 1980),
        ("true", "topnd compact", "'f*'", 1980),
        (
            "true",
            "topnd backup --to b; rm -r store; mv b store",
            "f",
            990,
        ),
        ("true", "mv f f.1; gzip f.1; : > f", "'f*'", 1980),
        ("mv f f.1; gzip f.1; : > f", "true", "'f*'", 1980),
        ("cp f f.1; : > f", "true", "'f*'", 1980),
        ("true", "cp f new; mv new f", "f", 990),
        ("true", "cp f f.1", "f.1", 990),
        ("cp f f.1", "true", "f.1", 990),
        ("true", "gunzip -k f.5.gz", "f.5", 990),
        ("true", "cp f g", "g", 990),
        ("true", "gzip < f > g.gz", "g.gz", 990),
        ("true", "sed -i 5d f", "f", 989),
        ("sed -i 5d f", "true", "f", 989),
        (
            "true",
            "sed -i -e 5d -e '900i {\"ip\":\"::1\"}' f",
            "f",
            990,
        ),
        ("true", "sed -i /203.0.113.9/d f", "f", 990),
        (
            "true",
            "cp f whole; sed -i /203.0.113.9/d f; topnd ingest f; mv whole f",
            "f",
            990,
        ),
        (
            "true",
            "zcat f.5.gz | sed 5d | gzip > g; mv g f.5.gz",
            "'f*'",
            1979,
        ),
        ("true", "sed -i 1,30d f", "f", 960),
        ("true", "sed -i s/status/state/ f", "f", 990),
        ("true", "sed -i 5d f; topnd ingest f; sed -i 7d f", "f", 988),
        (
            "true",
            "sed 5d f > f.new; touch -d -1min f.new; topnd ingest f f.new; mv f.new f",
            "f",
            989,
        ),
    ];
    for (case, (before, after, source, total)) in cases.into_iter().enumerate() {
        let sandbox = Sandbox::new();
        sandbox.write("f.5", requests(0..1000));
        sandbox.write("f", requests(1000..2000));
        let forget = FORGETS[case % 2];
        let after = after.replace("ingest", "ingest -k ip --no-windows");
        let script = format!(
            "gzip f.5; topnd ingest -k ip --no-windows f; {before}; topnd forget {forget}; {after}
             topnd ingest -k ip --no-windows --view new {source}"
        );
        sandbox.shell(&format!("set -e; {script}")).ok();
        assert_eq!(
            total_and_gaps(&sandbox, "new", &script),
            (total, 0),
            "{script}"
        );
    }
}

#[test]
fn erased_lines_stay_out_of_an_unread_log_a_spool_and_a_log_with_two_erasures() {
    let cases = [
        (
            "mv f f.1; cp more f; $forget; sed -i 5d f; $ingest f",
            1979,
            0,
        ),
        (
            "$forget; topnd forget -g 10:00:51; sed -i 5d f; $ingest --mode replace f",
            988,
            1,
        ),
        (
            "topnd append q < more; $ingest spool:q; topnd backup --to b; $forget --store b
             cp b/counts.redb store; $ingest --mode replace spool:q",
            0,
            1,
        ),
    ];
    for (steps, total, gaps) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("f", requests(0..1000));
        sandbox.write("more", requests(1000..2000));
        let script = format!("set -e; $ingest f; {steps}")
            .replace("$ingest", "topnd ingest --view v -k ip,time --no-windows")
            .replace("$forget", "topnd forget --where ip=203.0.113.9");
        sandbox.shell(&script).ok();
        assert_eq!(
            total_and_gaps(&sandbox, "v", &script),
            (total, gaps),
            "{script}"
        );
    }
}

#[test]
fn a_view_loses_only_its_own_lines_whether_it_goes_on_or_counts_afresh() {
    for forget in FORGETS {
        let sandbox = Sandbox::new();
        let views = json!({
            "clients": {"key": "ip", "where": "status=200"},
            "statuses": {"key": "status"},
        });
        let config = json!({"sources": ["f*"], "views": views});
        sandbox.write("conf.json", config.to_string());
        sandbox.write("f", requests(0..1000));
        sandbox.ok(&["ingest", "-c", "conf.json"]);
        sandbox.append("f", requests(1000..2000));
        let said = sandbox.shell(&format!("topnd forget {forget}")).ok();
        assert!(said.contains("1 key of 5 lines, 5 waiting lines"), "{said}");
        for mode in ["merge", "replace"] {
            sandbox.ok(&["ingest", "-c", "conf.json", "--mode", mode]);
            assert_eq!(total_and_gaps(&sandbox, "clients", mode), (990, 0));
            assert_eq!(total_and_gaps(&sandbox, "statuses", mode), (2000, 0));
        }
        // A second `forget` adds to the first, and a new view also loses what `clients` filters.
        sandbox.ok(&["forget", "--where", "ip=192.0.2.1"]);
        sandbox.ok(&["ingest", "--view", "new", "-k", "ip", "f"]);
        assert_eq!(total_and_gaps(&sandbox, "new", forget), (1319, 0));
    }
}

#[test]
fn lines_that_cannot_be_told_from_erased_ones_are_left_out_with_a_gap() {
    // The second deletes the line before an erased one, so those up to the line after it go.
    for (script, source, total) in [
        (
            "mv f away; topnd forget -g 203.0.113.9; mv away f; head -1 f >> f",
            "f",
            1,
        ),
        ("topnd forget -g 203.0.113.9; sed -i 50d f", "f", 940),
        (
            "cp f.1.gz good; truncate -s 100 f.1.gz; topnd forget -g 203.0.113.9; cat good > f.1.gz",
            "'f*'",
            990,
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("f.1", requests(0..1000));
        sandbox.write("f", requests(1000..2000));
        sandbox
            .shell(&format!("gzip f.1; topnd ingest -k ip f; {script}"))
            .ok();
        let afresh = sandbox.shell(&format!("topnd ingest -k ip --view new {source}"));
        afresh.exits(
            0,
            &["lines that may hold what `forget` erased were left out"],
        );
        assert_eq!(total_and_gaps(&sandbox, "new", script).0, total, "{script}");
    }
}

#[test]
fn an_archive_in_another_directory_is_searched_and_is_known_when_it_is_restored() {
    let sandbox = Sandbox::new();
    sandbox.write("f", requests(0..1000));
    let script = "set -e; mkdir old; topnd ingest -k ip --rotated old/ f
        gzip < f > old/f.1.gz; rm f; : > f; topnd forget --where ip=203.0.113.9
        zcat old/f.1.gz > restored; topnd ingest -k ip --view new restored";
    sandbox.shell(script).ok();
    assert_eq!(total_and_gaps(&sandbox, "new", script), (990, 0));
}

#[test]
fn every_line_of_an_erased_record_stays_out_of_a_view_of_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "at 1\nsecret\nat 2\nother\n");
    let script = "topnd ingest --multiline ^at --final f; topnd forget -g ^at.1 > /dev/null
        topnd ingest --view new f; topnd query --view new";
    assert_eq!(sandbox.shell(script).ok(), "1\tat 2\n1\tother\n");
}

#[test]
fn a_spool_is_counted_afresh_without_what_was_erased_and_a_new_one_in_full() {
    let sandbox = Sandbox::new();
    let script = r"printf 'a\nsecret\nb\n' | topnd append q; topnd ingest spool:q
        topnd forget -g secret > /dev/null; topnd ingest --mode replace spool:q; topnd query";
    assert_eq!(sandbox.shell(script).ok(), "1\ta\n1\tb\n");
    let script = r"rm -r store/spool; printf 'c\nd\n' | topnd append q; topnd ingest spool:q
        topnd query";
    assert_eq!(sandbox.shell(script).ok(), "1\ta\n1\tb\n1\tc\n1\td\n");
}

#[test]
fn an_overlong_first_line_stays_out_although_no_format_is_known_yet() {
    let sandbox = Sandbox::new();
    let filler = "x".repeat(3 << 20);
    sandbox.write("log", format!("secret {filler}\n{{\"a\":\"kept\"}}\n"));
    sandbox.ok(&["ingest", "-k", "a", "log"]);
    assert!(sandbox.ok(&["rejects"]).contains("secret"));
    sandbox.ok(&["forget", "-g", "secret"]);
    sandbox.ok(&["ingest", "-k", "a", "--mode", "replace", "log"]);
    assert_eq!(sandbox.ok(&["query"]), "1\tkept\n");
    assert_eq!(sandbox.ok(&["rejects"]), "");
    assert!(!file_holds(&sandbox, "secret"));
}

#[test]
fn the_lines_after_an_overlong_first_line_are_judged_in_their_format() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "x".repeat(3 << 20));
    sandbox.append("log", "\n{\"a\":\"secret\"}\n{\"a\":\"kept\"}\n");
    sandbox.ok(&["ingest", "-k", "a", "log"]);
    sandbox.ok(&["forget", "--where", "a=secret"]);
    sandbox.ok(&["ingest", "--view", "new", "-k", "a", "log"]);
    assert_eq!(sandbox.ok(&["query", "--view", "new"]), "1\tkept\n");
}
