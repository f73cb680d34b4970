use std::io::Write;
use std::process::Stdio;

use crate::common::{Process, Sandbox, eventually};

const CLEAN: &str = "b\nü\na\nb\n";
const COUNTS: &str = "2\tb\n1\ta\n1\tü\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(bytes)
        .collect()
}

#[test]
fn a_file_counts_the_same_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let forms = [
        CLEAN.into(),
        CLEAN.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{}", CLEAN.trim_end()).into_bytes(),
        CLEAN.replace('\n', "\n\r\n\n").into_bytes(),
        utf16(&CLEAN.replace('\n', "\r\n"), u16::to_le_bytes),
        utf16(CLEAN, u16::to_be_bytes),
        gzip.finish().unwrap(),
        zstd::encode_all(CLEAN.as_bytes(), 1).unwrap(),
    ];
    for (index, form) in forms.iter().enumerate() {
        sandbox.write("f", form);
        assert_eq!(sandbox.ok(&["top", "f"]), COUNTS, "form {index}");
        assert_eq!(
            sandbox.shell("cat f | topnd top").ok(),
            COUNTS,
            "form {index} through a pipe"
        );
    }
}

#[test]
fn the_rows_are_those_of_sort_and_uniq_also_at_the_cut() {
    let (sandbox, mut rng) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let line = |_| {
        (0..rng.usize(1..7))
            .map(|_| b"ab\x80\xffZ~0"[rng.usize(..7)])
            .chain([b'\n'])
            .collect::<Vec<_>>()
    };
    sandbox.write("f", (0..50_000).flat_map(line).collect::<Vec<_>>());
    for (flags, rows) in [
        ("-n 700", 700),
        ("-n 9000 -w 3", 9000),
        ("-n 15000 --memory 32MB", 15_000),
        ("--all", 50_000),
    ] {
        let sorted = "export LC_ALL=C; sort f | uniq -c | sort -k1,1nr -k2 | sed -E 's/^ *([0-9]+) /\\1\\t/'";
        sandbox
            .shell(&format!(
                "{sorted} | sed -n 1,{rows}p > expected; topnd top {flags} f | cmp - expected"
            ))
            .ok();
    }
}

#[test]
fn files_and_standard_input_add_up_without_joining_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "a\nb");
    sandbox.write("empty", "");
    assert_eq!(
        sandbox.shell("printf a | topnd top f empty - f").ok(),
        "3\ta\n2\tb\n"
    );
    assert_eq!(sandbox.ok(&["top", "f", "empty", "f"]), "2\ta\n2\tb\n");
    assert_eq!(sandbox.ok(&["top", "empty"]), "");
}

#[test]
fn more_files_than_descriptors_can_be_counted() {
    let sandbox = Sandbox::new();
    (0..400).for_each(|file| sandbox.write(&format!("f{file}"), format!("{}\n", file / 3)));
    assert_eq!(
        sandbox.shell("ulimit -n 128; topnd top -n 2 f*").ok(),
        "3\t0\n3\t1\n"
    );
}

#[test]
fn blank_lines_are_tallied_and_counted_only_on_request() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "\na\n\r\n");
    let answer = sandbox.json(&["top", "-o", "json", "f"]);
    assert_eq!(
        (&answer["total"], &answer["tallies"]["blank"]),
        (&1.into(), &2.into())
    );
    assert_eq!(sandbox.ok(&["top", "--keep-blank", "f"]), "2\t\n1\ta\n");
}

#[test]
fn two_lines_with_one_plain_md5_stay_two_keys() {
    let sandbox = Sandbox::new();
    let [a, b] = ["A", "E"].map(|letter| {
        format!("TEXTCOLLBYfGiJUETHQ4h{letter}cKSMd5zYpgqf1YRDhkmxHkhPWptrkoyz28wnI9V0aHeAuaKnak\n")
    });
    sandbox.write("f", format!("{a}{b}{b}"));
    sandbox.ok(&["ingest", "f"]);
    for call in [&["top", "f"][..], &["query"]] {
        assert_eq!(sandbox.ok(call), format!("2\t{b}1\t{a}"));
    }
}

#[test]
fn a_line_over_the_limit_is_reported_and_the_rest_is_counted() {
    let sandbox = Sandbox::new();
    let longest = "x".repeat(1 << 20);
    sandbox.write(
        "f",
        format!("a\n{longest}y\n{longest}\r\n{}\na\n", "z".repeat(5 << 20)),
    );
    for script in [
        "topnd top f",
        "topnd top < f",
        "topnd ingest f && topnd query",
    ] {
        let ran = sandbox.shell(script);
        ran.exits(0, &["2 lines rejected", ":2:", "--max-line"]);
        assert!(ran.text() == format!("2\ta\n1\t{longest}\n"), "{script}");
    }
}

#[test]
fn ingest_holds_back_an_unfinished_line_and_counts_nothing_twice() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "a\nb");
    sandbox.run(&["ingest", "f"]).exits(0, &["--final"]);
    sandbox.append("f", "c\nd");
    sandbox.ok(&["ingest", "f"]);
    assert_eq!(sandbox.ok(&["query"]), "1\ta\n1\tbc\n");
    for _ in 0..2 {
        sandbox.ok(&["ingest", "--final", "f"]);
        assert_eq!(sandbox.ok(&["query"]), "1\ta\n1\tbc\n1\td\n");
    }
}

#[test]
fn what_cannot_be_read_fails_by_name_and_prints_no_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("good", CLEAN);
    sandbox.write("wide", utf16(CLEAN, u16::to_le_bytes));
    sandbox.shell("mkdir dir; seq 50000 | gzip > whole; head -c 9000 whole > cut.gz; printf '\\xfd7zXZ\\0\\0' > f.xz").ok();
    for (file, cause) in [
        ("absent", "No such file"),
        ("dir", "directory"),
        ("cut.gz", ""),
        ("f.xz", "xz"),
    ] {
        let ran = sandbox.run(&["top", "good", file]);
        ran.exits(1, &[file, cause]);
        assert_eq!(ran.text(), "");
    }
    sandbox
        .run(&["ingest", "wide"])
        .exits(1, &["wide", "UTF-16"]);
    sandbox
        .run(&["top", "--tmp-dir", "nowhere", "good"])
        .exits(1, &["nowhere", "No such file"]);
    sandbox
        .shell("trap '' XFSZ; ulimit -f 2000; seq 300000 | topnd top")
        .exits(1, &["scratch store", "File too large"]);
}

#[test]
fn a_killed_count_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("tmp")).unwrap();
    let top = Process(
        sandbox
            .command(&["top", "--tmp-dir", "tmp"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    eventually(true, || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", top.0.id()))
            .unwrap()
            .flatten();
        open.filter_map(|file| std::fs::read_link(file.path()).ok())
            .any(|file| file.starts_with(sandbox.path("tmp")))
    });
    drop(top);
    assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn a_quoted_glob_is_expanded_unless_a_file_has_that_name() {
    let sandbox = Sandbox::new();
    for name in ["a1.log", "a2.log", ".a3.log", "a[12].log"] {
        sandbox.write(name, "x\n");
    }
    assert_eq!(sandbox.ok(&["top", "*.log"]), "3\tx\n");
    assert_eq!(sandbox.ok(&["top", "a[12].log"]), "1\tx\n");
    sandbox
        .run(&["top", "b*.log"])
        .exits(1, &["b*.log", "No such file"]);
}
