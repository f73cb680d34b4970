//! Formats and their limits, as a user meets them.

use crate::common::Sandbox;

#[test]
fn one_view_counts_a_mixed_estate_alike_in_top_and_in_a_store() {
    let sandbox = Sandbox::new();
    sandbox.write("a.log", crate::access("192.0.2.1", "/x?y", 502, 1));
    sandbox.write(
        "b.log",
        "Mar  1 10:00:00 lb haproxy[9]: 192.0.2.1:40 [01/Mar/2026:10:00:00.123] web app/s 0/0/1/6/7 502 1 - - ---- 2/2/1/1/0 0/0 \"GET /x HTTP/1.1\"\n",
    );
    sandbox.write(
        "c.log",
        "#Fields: date time c-ip cs-uri-stem sc-status\r\n2026-03-01 10:00:00 192.0.2.1 /x 502\r\n",
    );
    sandbox.write(
        "d.log",
        "web-1  | {\"remote_addr\":\"192.0.2.1\",\"request\":\"GET /x HTTP/2\",\"status\":502}\n",
    );
    let (view, expected) = (["-k", "ip,path,status", "*.log"], "4\t192.0.2.1\t/x\t502\n");
    assert_eq!(sandbox.ok(&[&["top"], &view[..]].concat()), expected);
    sandbox.ok(&[&["ingest"], &view[..]].concat());
    assert_eq!(sandbox.ok(&["query"]), expected);
}

#[test]
fn the_configuration_names_formats_that_are_also_detected() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "192.0.2.1:40 bought lamp in 12ms\n");
    sandbox.write(
        "conf.json",
        r#"{"formats": {"shop": "${client_ip:address} bought $item in ${duration_ms:number}ms"},
            "views": {"items": {"input": "shop", "key": "item,ip", "sum": "duration"}}}"#,
    );
    let expected = "0.012\t1\tlamp\t192.0.2.1\n";
    assert_eq!(
        sandbox.ok(&[
            "top",
            "-c",
            "conf.json",
            "-k",
            "item,ip",
            "--sum",
            "duration",
            "f"
        ]),
        expected
    );
    sandbox.ok(&["ingest", "-c", "conf.json", "f"]);
    assert_eq!(sandbox.ok(&["query"]), expected);
    sandbox
        .run(&["top", "-c", "conf.json", "--input", "shops", "f"])
        .exits(2, &["no such format", "shop, auto, json"]);

    sandbox.write("conf.json", r#"{"formats": {"shop": "$( $a"}}"#);
    sandbox
        .run(&["config", "check", "conf.json"])
        .exits(1, &["formats", "shop", "has no $)"]);
}

#[test]
fn a_field_that_an_access_log_lacks_is_not_listed_and_log_format_is_suggested() {
    let sandbox = Sandbox::new();
    sandbox.write("f", crate::access("192.0.2.1", "/", 200, 1));
    for name in ["vhost", "request_time"] {
        let ran = sandbox.run(&["top", "-k", name, "f"]);
        ran.exits(
            1,
            &[
                &format!("no field '{name}'"),
                "--log-format",
                "are: time, ip, user,",
            ],
        );
        assert!(!ran.stderr.split_once("are: ").unwrap().1.contains("vhost"));
    }
}

#[test]
fn patterns_past_the_memory_limit_are_refused_in_one_view_or_over_many() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "a1\n");
    let patterns =
        |shape: &str| -> String { (0..200).map(|n| format!(" -v '{shape}z{n}'")).collect() };
    let top = |shape| sandbox.shell(&format!("topnd top --memory 32MB {} f", patterns(shape)));
    top(r"\w{20}").exits(2, &["--vgrep", "memory limit", "--memory"]);
    assert_eq!(top("[a-c]+").ok(), "1\ta1\n");

    let views: serde_json::Map<_, _> = (0..20)
        .map(|n| (format!("v{n}"), serde_json::json!({"grep": r"\w{20}"})))
        .collect();
    sandbox.write(
        "conf.json",
        serde_json::json!({"memory": "32MB", "views": views}).to_string(),
    );
    sandbox
        .run(&["ingest", "-c", "conf.json", "f"])
        .exits(1, &["views.v", "memory limit"]);
}

#[test]
fn a_key_that_substitutions_grow_past_the_line_limit_is_rejected() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "a\nb\n");
    let ran = sandbox.shell(&format!(
        "topnd top --max-line 1KB {} f",
        "-s a aaaaaaaa ".repeat(12)
    ));
    ran.exits(0, &["longer than --max-line (1000 bytes)"]);
    assert_eq!(ran.text(), "1\tb\n");
}
