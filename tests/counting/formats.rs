//! Stores written by each released format keep opening, whole. Never regenerate a fixture.

use crate::common::Sandbox;

const FORMAT_1: &[u8] = include_bytes!("../data/store-1.redb.zst");

fn unpacked(fixture: &[u8]) -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("store")).unwrap();
    sandbox.write("store/counts.redb", zstd::decode_all(fixture).unwrap());
    sandbox
}

#[test]
fn a_store_of_format_1_answers_verifies_and_takes_more() {
    let sandbox = unpacked(FORMAT_1);
    let answers = || {
        sandbox.ok(&["verify"]);
        assert_eq!(
            sandbox.ok(&["query", "--view", "paths", "-n", "2"]),
            "1500\t/\n1\t/p/1\n"
        );
        assert_eq!(
            sandbox.ok(&["get", "--view", "paths", "/p/2999", "/p/3000"]),
            "1\t/p/2999\n0\t/p/3000\n"
        );
        assert_eq!(
            sandbox.ok(&["query", "--view", "bytes", "-n", "1"]),
            "2250000\t1500\t192.0.2.1\t200\n"
        );
        assert_eq!(
            sandbox.ok(&[
                "query",
                "--view",
                "paths",
                "-n",
                "1",
                "--until",
                "2026-03-02"
            ]),
            "750\t/\n"
        );
    };
    answers();
    assert!(
        sandbox
            .ok(&["rejects", "--view", "paths"])
            .ends_with("\tjunk\n")
    );
    assert_eq!(
        sandbox.json(&["status", "-o", "json"])["sources"][0]["offset"],
        330_240
    );
    sandbox.write("f", "a\n");
    sandbox.ok(&["ingest", "f"]);
    sandbox.ok(&["compact"]);
    answers();
    // The stored definition still matches the same flags.
    sandbox.write("more", crate::access("192.0.2.1", "/", 200, 1));
    sandbox.ok(&["ingest", "--view", "paths", "-k", "path", "more"]);
    assert_eq!(sandbox.ok(&["get", "--view", "paths", "/"]), "1501\t/\n");
}

fn edit(sandbox: &Sandbox, table: &str, key: &[u8], payload: &[u8]) {
    let database = redb::Database::create(sandbox.path("store/counts.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    let value = [
        payload,
        &crc32fast::hash(&[key, payload].concat()).to_le_bytes(),
    ]
    .concat();
    transaction
        .open_table(redb::TableDefinition::<&[u8], &[u8]>::new(table))
        .unwrap()
        .insert(key, &value[..])
        .unwrap();
    transaction.commit().unwrap();
}

#[test]
fn a_newer_or_foreign_file_is_refused_and_left_as_it_is() {
    let sandbox = unpacked(FORMAT_1);
    sandbox.write("f", "a\n");
    let refused = |cause: &str| {
        let before = std::fs::read(sandbox.path("store/counts.redb")).unwrap();
        for call in [
            &["query"][..],
            &["ingest", "f"],
            &["run", "f"],
            &["compact"],
        ] {
            sandbox.run(call).exits(1, &["store", cause]);
        }
        assert!(
            std::fs::read(sandbox.path("store/counts.redb")).unwrap() == before,
            "{cause}"
        );
    };
    edit(&sandbox, "topnd", b"format", b"999");
    refused("format 999");
    for content in [&b""[..], b"some other file", &[0; 100_000]] {
        sandbox.write("store/counts.redb", content);
        refused("not a topnd store");
    }
    sandbox.write("store/counts.redb", "");
    edit(&sandbox, "of another program", b"key", b"value");
    refused("not a topnd store");
}

#[test]
fn a_quote_in_a_request_that_nginx_does_not_escape_is_part_of_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "log",
        "2026/03/01 10:00:00 [error] 31#31: *40 failed, client: 203.0.113.7, server: _, \
         request: \"GET /q?a=\"b\" HTTP/1.1\", host: \"example.com\"\n",
    );
    let rows = sandbox.ok(&["top", "-k", "url,vhost", "log"]);
    assert_eq!(rows, "1\t/q?a=\"b\"\texample.com\n");
}
