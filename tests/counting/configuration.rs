use crate::common::Sandbox;

#[test]
fn the_go_programs_file_gives_the_go_programs_output() {
    let sandbox = Sandbox::new();
    sandbox.write("urls.txt", "b\n\na\n\nb\nb\nc\n");
    let file = r#"{"sourceFile": "urls.txt", "tmpFileDir": "./", "splitNum": 1024, "concurrents": 32, "N": 3}"#;
    for saved in [
        file.to_owned(),
        file.replace("./", "job1-")
            .replace("sourceFile", "SourceFile")
            .replace("splitNum", "comment"),
        format!("\u{feff}{}", file.replace(", ", ",\r\n")),
    ] {
        sandbox.write("conf.json", saved);
        assert_eq!(
            sandbox.ok(&["-c", "conf.json"]),
            "1. string: b occurs: 3\n2. string:  occurs: 2\n3. string: a occurs: 1\n"
        );
    }
}

#[test]
fn a_mistake_in_the_file_is_an_error_with_its_place() {
    let sandbox = Sandbox::new();
    for (text, words) in [
        ("{\n\"sourcez\": []}", ["sourcez", "line 2"]),
        ("{\n\n\"N\": \"many\"}", ["N: invalid type", "line 3"]),
        (
            "{\"views\": {\"a\": {\n\"wher\": 1,\n\"key\": \"ip\"}}}",
            ["views.a", "wher"],
        ),
        (
            "{\"views\": {\"a\": {}, \"a\": {}}}",
            ["two views `a`", "line 1"],
        ),
        ("{\"views\": {\"../a\": {}}}", ["view name", "line 1"]),
        (
            "{\"views\": {\"a\": {\"grep\": \"(\"}}}",
            ["views.a", "--grep"],
        ),
        ("{\"keep\": \"30\"}", ["keep", "35d"]),
        ("{\"defaultView\": \"b\"}", ["defaultView", "`b`"]),
        ("{\"memory\": \"1MB\"}", ["memory", "32MB"]),
        ("{} {}", ["trailing", "line 1"]),
    ] {
        sandbox.write("conf.json", text);
        sandbox
            .run(&["config", "check", "conf.json"])
            .exits(1, &["conf.json", words[0], words[1]]);
    }
}

#[test]
fn flags_beat_variables_which_beat_the_file_which_beats_the_default_store() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "a\n");
    std::fs::create_dir(sandbox.path("etc")).unwrap();
    sandbox.write("etc/conf.json", r#"{"store": "by-file"}"#);
    for (call, store) in [
        (
            "TOPND_STORE=by-variable topnd -c etc/conf.json --store by-flag",
            "by-flag",
        ),
        (
            "TOPND_STORE=by-variable topnd -c etc/conf.json",
            "by-variable",
        ),
        ("TOPND_CONFIG=etc/conf.json topnd", "etc/by-file"),
        ("XDG_STATE_HOME=$PWD/state topnd", "state/topnd"),
        ("topnd", ".local/state/topnd"),
    ] {
        assert!(!sandbox.path(store).exists());
        assert_eq!(
            sandbox
                .shell(&format!("unset TOPND_STORE; {call} ingest f; {call} query"))
                .ok(),
            "1\ta\n"
        );
        assert!(sandbox.path(store).join("counts.redb").exists(), "{call}");
    }
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn the_system_configuration_answers_only_until_the_user_has_a_store() {
    let sandbox = Sandbox::new();
    sandbox.write("service.log", "service\n");
    sandbox.write("own.log", "own\n");
    let script = r#"
        unset TOPND_STORE
        mount -t tmpfs none /etc; mkdir /etc/topnd
        echo "{\"store\": \"$PWD/system\", \"sources\": [\"$PWD/service.log\"]}" > /etc/topnd/conf.json
        topnd ingest; topnd query
        echo broken > /etc/topnd/conf.json
        topnd ingest own.log; topnd query"#;
    sandbox.write("script", script);
    assert_eq!(
        sandbox.shell("unshare -Urm bash -e script").ok(),
        "1\tservice\n1\town\n"
    );
}

#[test]
fn a_flag_beats_the_view_which_beats_the_top_level() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "1700000000 1700000060 1700000120\n");
    let views = r#"{"own": {"fields": 1, "time": 2}, "heir": {"fields": 1}}"#;
    sandbox.write("conf.json", format!(r#"{{"time": "1", "views": {views}}}"#));
    for (options, minute) in [
        ("-f 1", "22:13"),
        ("--view heir", "22:13"),
        ("--view own", "22:14"),
        ("--view own --time 3", "22:15"),
    ] {
        let sample = sandbox
            .shell(&format!("topnd top -c conf.json --sample {options} log"))
            .ok();
        assert!(
            sample.contains(&format!("time: 2023-11-14T{minute}")),
            "{options}: {sample}"
        );
    }
}
