//! What threads do side by side, and the ways that usual lines take, change no answer.

use std::collections::{BTreeMap, BTreeSet};

use crate::access;
use crate::common::Sandbox;

/// Six archives of several chunks each, and `all`, which is their text.
fn with_archives() -> Sandbox {
    let (sandbox, mut rng) = (Sandbox::new(), fastrand::Rng::with_seed(2));
    for part in 0..6 {
        let line = |_| format!("key-{:020}\n", rng.u32(..90_000));
        let text: String = (0..30_000 + 9000 * part).map(line).collect();
        sandbox.append("all", &text);
        match part % 3 {
            0 => sandbox.write(
                &format!("{part}.log.zst"),
                zstd::encode_all(text.as_bytes(), 1).unwrap(),
            ),
            _ => sandbox.write(&format!("{part}.log"), text),
        }
    }
    sandbox.shell("gzip -1 ?.log").ok();
    sandbox
}

#[test]
fn archives_that_are_unpacked_at_once_count_as_their_text_does() {
    let sandbox = with_archives();
    let expected = sandbox.ok(&["top", "--all", "-w", "1", "all"]);
    for limits in ["-w 5", "-w 5 --memory 32MB"] {
        for script in [
            format!("topnd top --all {limits} ?.log.*"),
            format!("rm -rf s b; topnd ingest --store s {limits} ?.log.* && topnd query --store s --all"),
            "topnd backup --store s --to b >&2 && topnd verify --store b >&2 && topnd query --store b --all".into(),
            "topnd compact --store s >&2 && topnd verify --store s >&2 && topnd query --store s --all".into(),
        ] {
            assert!(sandbox.shell(&script).ok() == expected, "{script}");
        }
    }
}

#[test]
fn keys_that_turn_from_skewed_to_unique_to_alike_and_back_count_exactly() {
    let start = jiff::Timestamp::now().as_second() - 900;
    let sandbox = Sandbox::new();
    let mut rng = fastrand::Rng::with_seed(3);
    let mut log = String::new();
    let mut early = BTreeMap::<u32, Vec<u32>>::new();
    for line in 0..400_000 {
        let key = match line / 50_000 {
            3 | 4 => line,
            5 => 1,
            _ => 100_000_f64.powf(rng.f64()) as u32,
        };
        let seconds = rng.i64(0..600);
        let size = rng.u32(..50);
        log += &format!("{} {key:060} {size}\n", start + seconds);
        if seconds < 300 {
            early.entry(key).or_default().push(size);
        }
    }
    sandbox.write("log", log);
    let sum: fn(&[u32]) -> usize = |sizes| sizes.iter().sum::<u32>() as usize;
    let distinct: fn(&[u32]) -> usize = |sizes| BTreeSet::from_iter(sizes).len();
    let until = jiff::Timestamp::from_second(start + 300).unwrap();
    let window = format!("--all --until {until}");
    for (figures, figure) in [("--sum 3", sum), ("-m 'distinct(3),count'", distinct)] {
        let row =
            |(key, sizes): (_, &Vec<_>)| format!("{}\t{}\t{key:060}", figure(sizes), sizes.len());
        let expected = BTreeSet::from_iter(early.iter().map(row));
        let options = format!("-w 1 --memory 64MB -f 2 --time 1 {figures} log");
        for script in [
            format!("topnd top {window} {options}"),
            format!("rm -rf s; topnd ingest --store s {options} && topnd query --store s {window}"),
        ] {
            let rows = sandbox.shell(&script).ok();
            assert!(
                BTreeSet::from_iter(rows.lines().map(String::from)) == expected,
                "{script}"
            );
        }
    }
}

#[test]
fn a_damaged_archive_counts_nothing_until_it_is_repaired() {
    let sandbox = Sandbox::new();
    let pack = "seq 1000000 | gzip -1 > a.log.gz";
    let damage = "printf Z | dd of=a.log.gz bs=1 seek=1500000 conv=notrunc status=none";
    let damaged = sandbox.shell(&format!("{pack} && {damage} && topnd ingest a.log.gz"));
    damaged.exits(1, &["is damaged", "none of its lines is counted"]);
    let repaired = sandbox.shell(&format!("{pack} && topnd ingest a.log.gz"));
    repaired.exits(0, &[]);
    let counts = sandbox.shell("topnd query --all | cut -f1 | uniq -c").ok();
    assert_eq!(counts.trim(), "1000000 1");
}

#[test]
fn one_truncated_archive_among_several_is_named_and_loses_nothing() {
    let sandbox = with_archives();
    sandbox
        .shell("cp 4.log.gz whole; truncate -s -999 4.log.gz")
        .ok();
    let ingest = "topnd ingest --store s -w 4 ?.log.*";
    for script in ["topnd top -w 4 ?.log.*", ingest] {
        sandbox.shell(script).exits(1, &["4.log.gz", "truncated"]);
    }
    let mended = format!("tail -c 999 whole >> 4.log.gz; {ingest} && topnd query --store s --all");
    assert!(sandbox.shell(&mended).ok() == sandbox.ok(&["top", "--all", "all"]));
}

#[test]
fn pipes_are_read_in_the_order_of_their_writer() {
    let script = "mkfifo a b; (seq 200000 > a; seq 3 > b) & timeout 60 topnd top -w 4 -n 4 a b";
    assert_eq!(
        Sandbox::new().shell(script).ok(),
        "2\t1\n2\t2\n2\t3\n1\t10\n"
    );
}

#[test]
fn a_key_that_stands_in_its_line_counts_as_any_other() {
    let sandbox = Sandbox::new();
    let paths = [
        "/a",
        r"/\x61",
        r"/b\\",
        "/é",
        "/a?q",
        "/1?q=%09",
        "http://h/a",
        "/\tb",
    ];
    let odd = "\n \n\u{c}\nno request\n";
    let log = paths.map(|path| access("192.0.2.1", path, 200, 1)).concat() + odd;
    sandbox.write("log", log.repeat(40));
    let rows =
        "1,/a,x\n2,\"/a\",\"y,z\"\n3, /a ,\n4,\"/\"\"b\",x\n5,/a\n6,/a,x,y\n,,\nid,path,note\n";
    sandbox.write("csv", format!("id,path,note\n{}", rows.repeat(9000)));
    for arguments in [
        "-k path log",
        "-f 7 log",
        "-q -f 6 log",
        r#"-e '"GET (\S+)' log"#,
        "-k path csv",
        "-k 'path|route' log",
        "-k 'url|param(q)' log",
        "-k 'time|day' log",
        "-k '7|lower' log",
        "-k 'note|mask' csv",
        "-k 'id|round(1)' csv",
    ] {
        for command in ["top", "uniq"] {
            // A substitution, even one that changes nothing, has each key copied.
            let [uncopied, copied] = ["", "-s ^ ''"].map(|sed| {
                sandbox
                    .shell(&format!("topnd {command} {sed} {arguments} 2>&1"))
                    .ok()
            });
            assert_eq!(uncopied, copied, "{command} {arguments}");
        }
    }
}

#[test]
fn seconds_at_the_end_of_an_access_line_are_its_duration_and_other_numbers_are_not_guessed() {
    let sandbox = Sandbox::new();
    let top = |ending: &str| {
        sandbox.write(
            "log",
            access("192.0.2.1", "/", 200, 1)
                .replace('\n', ending)
                .repeat(3),
        );
        sandbox.run(&["top", "-k", "path", "--sum", "duration", "log"])
    };
    for ending in [" 0.250\n", " 0.250\r\n", " \"-\" 0.250\n"] {
        assert_eq!(top(ending).ok(), "0.75\t3\t/\n", "{ending:?}");
    }
    for ending in [" 250\n", " 0.250 0.100\n", " 2.50\n"] {
        top(ending).exits(1, &["duration"]);
    }
}
