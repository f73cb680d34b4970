//! Looking keys up.

use super::*;

#[test]
fn keys_are_answered_in_order_with_zero_for_the_unseen() {
    let sandbox = ingested(&[(now() - 2 * HOUR, "a", 3), (now(), "a", 2), (now(), "b", 1)]);
    assert_eq!(
        sandbox.ok(&["get", "b", "never", "a", "b"]),
        "1\tb\n0\tnever\n5\ta\n1\tb\n"
    );
    assert_eq!(sandbox.ok(&["get", "--since", "1h", "a"]), "2\ta\n");
    assert_eq!(
        sandbox.ok(&["get", "--until", "1h", "a", "b"]),
        "3\ta\n0\tb\n"
    );
}

#[test]
fn every_format_of_query_is_there_too() {
    let start = start_of(MINUTE, HOUR);
    let sandbox = ingested(&[(start, "=a", 2), (start + 60, "=a", 1), (start, "b", 1)]);
    for format in ["table", "tsv", "csv", "json", "prom"] {
        assert_eq!(
            sandbox.ok(&["get", "-o", format, "=a", "b"]),
            sandbox.ok(&["query", "-o", format])
        );
    }
    assert_eq!(
        sandbox.ok(&["get", "-o", "prom", "b", "b"]),
        sandbox.ok(&["get", "-o", "prom", "b"])
    );
    let [first, second, end] = [0, 60, 120].map(|seconds| instant(start + seconds));
    assert_eq!(
        sandbox.ok(&["get", "-o", "csv", "--history", "=a"]),
        format!("count,since,until,key\n2,{first},{second},'=a\n1,{second},{end},'=a\n")
    );
    let history = sandbox.json(&["get", "-o", "json", "--history", "=a", "b"]);
    assert_eq!(
        history["rows"][3]["fields"],
        json!({"since": second, "until": end, "key": "b"})
    );
    assert_eq!(history["rows"][3]["count"], 0);
}

#[test]
fn a_column_called_since_does_not_hide_the_time_of_a_step() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "{\"since\": \"2019\"}\n");
    sandbox.ok(&["ingest", "-k", "since", "log"]);
    let history = sandbox.json(&["get", "-o", "json", "--history", "2019"]);
    assert_eq!(history["columns"], json!(["since", "until", "since_2"]));
    let fields = &history["rows"][0]["fields"];
    assert_eq!(fields["since"], history["span"]["since"]);
    assert_eq!(fields["since_2"], "2019");
}

#[test]
fn standard_input_may_be_saved_any_way() {
    let sandbox = ingested(&[(now(), "a", 2), (now(), "b", 1)]);
    for keys in ["a\nb\n", "a\r\nb", "\u{feff}a\nb\n"] {
        sandbox.write("keys", keys);
        assert_eq!(
            sandbox.shell("topnd get - c < keys").ok(),
            "2\ta\n1\tb\n0\tc\n",
            "{keys:?}"
        );
    }
}

#[test]
fn more_keys_than_one_batch_holds_are_all_answered() {
    let sandbox = Sandbox::new();
    let script = "seq 1 2 100000 > log; topnd ingest log; seq 100000 | topnd get --memory 32MB -";
    let expected: String = (1..=100_000)
        .map(|key| format!("{}\t{key}\n", key % 2))
        .collect();
    assert!(sandbox.shell(script).ok() == expected);
}

#[test]
fn history_gives_every_step_of_the_window() {
    let start = start_of(MINUTE, HOUR);
    let sandbox = ingested(&[
        (start - 1, "a", 9),
        (start, "a", 2),
        (start + 130, "a", 4),
        (start + 60, "b", 1),
    ]);
    let history = sandbox.ok(&[
        "get",
        "--history",
        "--since",
        &instant(start),
        "--until",
        &instant(start + 180),
        "a",
    ]);
    let step = |(minute, count): (i64, u64)| {
        format!(
            "{}\t{}\t{count}\ta\n",
            instant(start + minute * 60),
            instant(start + minute * 60 + 60)
        )
    };
    assert_eq!(history, [(0, 2), (1, 0), (2, 4)].map(step).concat());
}

#[test]
fn history_across_minutes_hours_and_days_adds_up_to_the_count() {
    let sandbox = ingested(&[
        (now() - 60 * DAY, "a", 1),
        (now() - 5 * DAY, "a", 20),
        (now(), "a", 300),
    ]);
    let history = sandbox.ok(&["get", "--history", "a"]);
    let counts = history.lines().map(|line| line.split('\t').nth(2).unwrap());
    assert_eq!(
        counts.filter(|&count| count != "0").collect::<Vec<_>>(),
        ["1", "20", "300"]
    );
}

#[test]
fn an_empty_view_has_no_history() {
    assert_eq!(ingested(&[]).ok(&["get", "--history", "a"]), "");
}
