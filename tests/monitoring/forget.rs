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
                paths: removed 0 keys of 0 lines, and 1 rejected line\n";
    let dry_run = sandbox.ok(&[&call[..], &["--dry-run"]].concat());
    assert_eq!(dry_run, said.replace("removed", "would remove"));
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
