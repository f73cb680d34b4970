//! `check --watch`, its commands, and the manual's recipes for them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;

use super::*;

const RECORD: &str = "cat >> events";
const MANUAL: &str = include_str!("../../docs/monitoring.md");

/// Runs `command` with its output in the files `lines` and `complaints`.
fn spawn(sandbox: &Sandbox, command: &mut Command) -> Process {
    let [out, err, _] =
        ["lines", "complaints", "events"].map(|name| File::create(sandbox.path(name)).unwrap());
    Process(command.stdout(out).stderr(err).spawn().unwrap())
}

fn watch(sandbox: &Sandbox, options: &[&str]) -> Process {
    let mut command = sandbox.command(&["check", "--watch"]);
    spawn(sandbox, command.args(options))
}

/// Waits until there are exactly `count` events, and returns the last.
#[track_caller]
fn event(sandbox: &Sandbox, count: usize) -> Value {
    eventually(count, || sandbox.read("events").matches('\n').count());
    serde_json::from_str(sandbox.read("events").lines().last().unwrap()).unwrap()
}

#[test]
fn only_a_change_of_state_or_of_any_offender_is_told() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "a\n");
    let _daemon = follow(&sandbox, &["log"]);
    let watcher = watch(&sandbox, &["--warn", "1", "--crit", "9", "--exec", RECORD]);
    let first = event(&sandbox, 1);
    assert_eq!(
        json!([first["state"], first["previous"], first["offenders"]]),
        json!(["OK", null, []])
    );

    let crowd: String = (100..250).map(|key| format!("{key}\n{key}\n")).collect();
    sandbox.append("log", &crowd);
    let warned = event(&sandbox, 2);
    assert_eq!(
        json!([warned["state"], warned["previous"], warned["offenderCount"]]),
        json!(["WARNING", "OK", 150])
    );

    // Other counts and another order are no change. A further key at the very end is one.
    sandbox.append("log", "249\n249\n");
    eventually("4\t249\n", || sandbox.ok(&["get", "249"]));
    let counted_at = now();
    eventually(true, || now() > counted_at + 2);
    let hostile = "z'\"; touch owned; $(touch owned) \x1b[2J";
    sandbox.append("log", format!("{hostile}\n{hostile}\n"));
    assert_eq!(
        event(&sandbox, 3)["offenders"][150],
        json!({"key": hostile, "count": 2})
    );

    sandbox.append("log", "a\n".repeat(9));
    assert_eq!(
        event(&sandbox, 4)["offenders"],
        json!([{"key": "a", "count": 10}])
    );
    assert!(watcher.stop().success());
    let lines = sandbox.read("lines");
    let states = lines.lines().map(|line| line.split(' ').nth(1).unwrap());
    assert_eq!(
        Vec::from_iter(states),
        ["OK", "WARNING", "WARNING", "CRITICAL"]
    );
    assert_eq!(sandbox.read("complaints"), "");
    assert!(!sandbox.path("owned").exists());
}

#[test]
fn it_outlives_its_store() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "a\na\n");
    let _watcher = watch(&sandbox, &["--crit", "1", "--exec", RECORD]);
    assert_eq!(event(&sandbox, 1)["state"], "UNKNOWN");
    let daemon = follow(&sandbox, &["log"]);
    assert_eq!(event(&sandbox, 2)["offenders"][0]["key"], "a");
    daemon.stop();
    assert!(event(&sandbox, 3)["text"].to_string().contains("no daemon"));
    sandbox.ok(&["compact"]);
    let daemon = follow(&sandbox, &["log"]);
    assert_eq!(event(&sandbox, 4)["offenders"][0]["count"], 2);
    drop(daemon);
    fs::remove_dir_all(sandbox.path("store")).unwrap();
    assert_eq!(event(&sandbox, 5)["state"], "UNKNOWN");
    sandbox.write("log", "b\nb\n");
    let _daemon = follow(&sandbox, &["log"]);
    assert_eq!(event(&sandbox, 6)["offenders"][0]["key"], "b");
}

#[test]
fn a_command_that_hangs_or_fails_is_reported_and_stops_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "a\n");
    let _daemon = follow(&sandbox, &["log"]);
    let hang = "trap '' TERM; sleep 600 & echo $! > pid; cat >> events; wait";
    let has_ended = || {
        let stat = fs::read_to_string(format!("/proc/{}/stat", sandbox.read("pid").trim()));
        stat.is_err() || stat.is_ok_and(|stat| stat.contains(") Z "))
    };
    let command = format!("[ -e pid ] && {{ {RECORD}; exit 7; }}; {hang}");
    let watcher = watch(
        &sandbox,
        &["--crit", "1", "--exec-timeout", "2s", "--exec", &command],
    );
    event(&sandbox, 1);
    sandbox.append("log", "a\n");
    assert_eq!(event(&sandbox, 2)["state"], "CRITICAL");
    eventually(true, has_ended);
    assert!(watcher.stop().success());
    let complaints = sandbox.read("complaints");
    assert!(
        complaints.contains("timed out after 2s") && complaints.contains("status: 7"),
        "{complaints}"
    );

    let watcher = watch(
        &sandbox,
        &["--crit", "1", "--exec-timeout", "1h", "--exec", hang],
    );
    event(&sandbox, 1);
    sandbox.append("log", "b\nb\n");
    eventually(true, || sandbox.read("lines").contains("b (2)"));
    assert!(watcher.stop().success());
    eventually(true, has_ended);
}

#[test]
fn a_wrong_call_ends_a_watch_at_once() {
    let sandbox = ingested(&[(now(), "a", 1)]);
    for (call, cause) in [
        ("--watch --by nope", "no such column"),
        ("--exec true", "--watch"),
    ] {
        let ran = sandbox.shell(&format!("topnd check --crit 1 {call}"));
        assert!(ran.code == Some(3) && ran.text().contains(cause), "{ran:?}");
    }
}

/// The manual's call that has `word`, over a view of the name that it gives.
fn recipe(sandbox: &Sandbox, word: &str, log: String) -> (Process, Command) {
    let calls = MANUAL
        .split("\ntopnd check ")
        .map(|rest| rest.split("\n```").next().unwrap());
    let call = calls.skip(1).find(|call| call.contains(word)).unwrap();
    sandbox.write("log", log);
    let daemon = follow(sandbox, &["--view", call.split(' ').nth(1).unwrap(), "log"]);
    let mut shell = sandbox.program("sh");
    shell.args(["-c", &format!("PATH=$PWD:$PATH exec topnd check {call}")]);
    (daemon, shell)
}

#[test]
#[ignore = "needs curl"]
fn the_webhook_recipe_posts_the_event() {
    let (sandbox, server) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let key = "@/etc/passwd' \"$(touch owned)\"";
    let (_daemon, mut call) = recipe(&sandbox, "curl", format!("{key}\n").repeat(101));
    call.env(
        "WEBHOOK_URL",
        format!("http://{}/", server.local_addr().unwrap()),
    );
    let watcher = spawn(&sandbox, &mut call);
    let mut request = BufReader::new(server.accept().unwrap().0);
    let mut lines = request.by_ref().lines().map(Result::unwrap);
    let body: Value = lines
        .find_map(|line| serde_json::from_str(&line).ok())
        .unwrap();
    request
        .get_mut()
        .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
        .unwrap();
    assert_eq!(body["offenders"], json!([{"key": key, "count": 101}]));
    assert!(watcher.stop().success());
    assert!(!sandbox.path("owned").exists());
}

#[test]
#[ignore = "needs python3"]
fn the_ban_recipe_gives_nft_nothing_but_addresses() {
    let sandbox = Sandbox::new();
    sandbox.write("ban.py", include_str!("../../docs/examples/ban.py"));
    sandbox
        .shell("printf '#!/bin/sh\\ncat >> events\\n' > nft; chmod +x nft")
        .ok();
    let keys = "192.0.2.1 }; flush ruleset\n2001:db8::1% }; flush ruleset\n203.0.113.9\n::ffff:192.0.2.7\n\
        127.0.0.1\n0.0.0.0/0\n999.0.0.1\nexample.org\n";
    let (_daemon, mut call) = recipe(&sandbox, "ban.py", keys.repeat(2001));
    let _watcher = spawn(&sandbox, &mut call);
    let rules = ["6 { 2001:db8::1 }", "4 { 203.0.113.9 }", "4 { 192.0.2.7 }"];
    let rules = rules.map(|rule| format!("add element inet topnd banned{rule}\n"));
    eventually(rules.concat(), || sandbox.read("events"));
}
