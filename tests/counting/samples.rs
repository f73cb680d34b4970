//! Real logs, against answers from awk, sort and uniq.

use crate::common::{Sandbox, sample};

#[test]
#[ignore = "needs the public sample logs"]
fn the_apache_sample_gives_its_known_answers_once_and_from_a_store() {
    let (sandbox, log) = (Sandbox::new(), sample("apache-combined.log"));
    let clients = "482\t66.249.73.135\n364\t46.105.14.53\n357\t130.237.218.86\n";
    let urls = "807\t/favicon.ico\n546\t/style2.css\n538\t/reset.css\n";
    for (keys, expected) in [
        ("-f 1", clients),
        ("-k ip", clients),
        ("-f 7", urls),
        ("-k url", urls),
        ("-k url --where 'status>=500'", "2\t/misc/Title.php.txt\n"),
        ("-k ip --sum bytes", "168132893\t99\t68.180.224.225\n"),
    ] {
        let rows = expected.lines().count();
        assert_eq!(
            sandbox
                .shell(&format!("topnd top -n {rows} {keys} {log}"))
                .ok(),
            expected
        );
        assert_eq!(
            sandbox
                .shell(&format!(
                    "topnd ingest --mode replace {keys} {log}; topnd query -n {rows}"
                ))
                .ok(),
            expected
        );
    }
    assert_eq!(
        sandbox
            .shell(&format!(
                "topnd uniq --count {log}; topnd uniq --count -k ip {log}"
            ))
            .ok(),
        "9981\n1753\n"
    );
}

#[test]
#[ignore = "needs the public sample logs"]
fn every_line_of_the_other_samples_gives_its_key() {
    let sandbox = Sandbox::new();
    for (file, key, leader) in [
        ("caddy.jsonl", "request.method", "GET"),
        ("journald.jsonl", "_HOSTNAME", "imx6ul-medusa"),
        ("bunyan.jsonl", "name", "renovate"),
        ("haproxy.log", "program", "haproxy"),
    ] {
        let answer = sandbox.json(&["top", "-o", "json", "-k", key, &sample(file)]);
        assert_eq!(
            (&answer["rows"][0]["key"], &answer["total"]),
            (&leader.into(), &answer["tallies"]["read"]),
            "{file}"
        );
    }
    let levels = format!(
        "grep -o 'level=[a-z]*' {0} | sort | uniq -c | sort -k1,1nr -k2 | sed -E 's/ *([0-9]+) level=/\\1\\t/'",
        sample("logfmt.log")
    );
    assert_eq!(
        sandbox.ok(&["top", "-k", "level", &sample("logfmt.log")]),
        sandbox.shell(&levels).ok()
    );
}
