//! An answer says when it is incomplete or stale, in every command alike.

use super::*;

fn configure(sandbox: &Sandbox, views: Value) {
    sandbox.write(
        "conf.json",
        json!({"sources": ["log"], "views": views}).to_string(),
    );
}

/// Asserts that each command says `words` of the view `b`, and returns the exit code of `check`.
#[track_caller]
fn all_say(sandbox: &Sandbox, words: &str) -> Option<i32> {
    eventually(true, || sandbox.ok(&["status"]).contains(words));
    for call in ["query", "get x", "export --to out", "query -o prom"] {
        sandbox
            .shell(&format!("topnd {call} --view b"))
            .exits(0, &[words]);
    }
    assert!(
        !sandbox
            .ok(&["query", "--view", "b", "-o", "prom"])
            .contains("topnd_warnings{view=\"b\"} 0")
    );
    let check = sandbox.run(&["check", "--view", "b", "--critical", "99", "-t", "50"]);
    assert!(
        check.text().contains(words) || check.text().contains("no daemon"),
        "{}",
        check.text()
    );
    check.code
}

#[test]
fn a_view_that_was_removed_has_stopped_until_it_is_back() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "x y\n");
    configure(&sandbox, json!({"a": {"fields": 1}, "b": {"fields": 2}}));
    let daemon = follow(&sandbox, &["-c", "conf.json"]);
    configure(&sandbox, json!({"a": {"fields": 1}}));
    daemon.signal(common::Signal::HUP);
    assert_eq!(all_say(&sandbox, "has stopped"), Some(3));
    sandbox.ok(&["check", "--view", "a", "--warning", "99"]);

    configure(&sandbox, json!({"a": {"fields": 1}, "b": {"fields": 1}}));
    sandbox
        .run(&["config", "check", "conf.json"])
        .exits(1, &["cannot mix"]);
    configure(&sandbox, json!({"a": {"fields": 1}, "b": {"fields": 2}}));
    sandbox.ok(&["config", "check", "conf.json"]);
    daemon.signal(common::Signal::HUP);
    eventually(json!([]), || status(&sandbox, "/views/1/warnings"));
    sandbox.ok(&["check", "--view", "b", "--crit", "99"]);
}

#[test]
fn a_new_view_is_catching_up_until_it_has_read_everything() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "x y\n");
    configure(&sandbox, json!({"b": {"fields": 2}}));
    sandbox
        .run(&["ingest", "-c", "conf.json", "--min-free", "900PB"])
        .exits(1, &["minFree"]);
    all_say(&sandbox, "is catching up");
    sandbox.ok(&["ingest", "-c", "conf.json"]);
    assert_eq!(sandbox.run(&["query"]).stderr, "");
}

#[test]
fn a_source_that_has_gone_is_named_in_the_answers_of_its_views() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "x y\n");
    sandbox.write("other", "x y\n");
    configure(
        &sandbox,
        json!({"a": {"fields": 1}, "b": {"fields": 2, "sources": ["other"]}}),
    );
    sandbox.ok(&["ingest", "-c", "conf.json"]);
    std::fs::remove_file(sandbox.path("other")).unwrap();
    let _daemon = follow(&sandbox, &["-c", "conf.json"]);
    assert_eq!(all_say(&sandbox, "has nothing to read"), Some(3));
    assert_eq!(sandbox.run(&["query", "--view", "a"]).stderr, "");
}

#[test]
fn old_lines_whose_timestamp_was_not_found_are_warned_of_in_their_window() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "user=a when=2016-03-01T10:00:00Z\n");
    sandbox
        .run(&["ingest", "-k", "user", "log"])
        .exits(0, &["--time"]);
    sandbox
        .run(&["query", "--since", "5m"])
        .exits(0, &["no timestamp was found", "--time"]);
    for window in [&[][..], &["--since", "2h", "--until", "1h"]] {
        assert_eq!(sandbox.run(&[&["query"], window].concat()).stderr, "");
    }
}
