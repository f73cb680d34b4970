use crate::common::Sandbox;
use crate::{access, access_log};

#[test]
fn the_lines_are_those_that_awk_would_print() {
    let (sandbox, mut rng) = (Sandbox::new(), fastrand::Rng::with_seed(5));
    let lines: Vec<String> = (0..150_000)
        .map(|_| rng.u32(..90_000).to_string().replace('1', "").repeat(3) + "\n")
        .collect();
    sandbox.write("f", lines[..70_000].concat().trim_end());
    sandbox.write("g", lines[70_000..].concat());
    let mut seen = std::collections::HashSet::new();
    let expected: String = lines
        .iter()
        .filter(|line| seen.insert(*line))
        .map(String::as_str)
        .collect();
    for script in [
        "topnd uniq f g",
        "gzip -c g | topnd uniq -w 3 f -",
        "gzip -k f; topnd uniq --memory 32MB f.gz <(cat g)",
    ] {
        assert!(sandbox.shell(script).ok() == expected, "{script}");
    }
    assert_eq!(
        sandbox.ok(&["uniq", "--count", "f", "g"]),
        format!("{}\n", seen.len())
    );
}

#[test]
fn repeated_and_single_keys_can_be_chosen() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "c\n\nb\r\na\n\nb\n");
    for (flags, expected) in [
        ("", "c\n\nb\na\n"),
        ("-d", "\nb\n"),
        ("-u", "c\na\n"),
        ("-d --count", "2\n"),
    ] {
        assert_eq!(
            sandbox.shell(&format!("topnd uniq {flags} f")).ok(),
            expected
        );
    }
}

#[test]
fn a_key_keeps_its_first_line_and_a_table_its_header() {
    let sandbox = Sandbox::new();
    sandbox.write("f", access_log());
    assert_eq!(
        sandbox.ok(&["uniq", "-k", "ip", "f"]),
        access("192.0.2.1", "/u/1", 500, 10) + &access("192.0.2.2", "/", 200, 700)
    );
    sandbox.write("t", "user,n\nx,1\ny,2\nx,3\n");
    assert_eq!(
        sandbox.ok(&["uniq", "-k", "user", "t", "t"]),
        "user,n\nx,1\ny,2\n"
    );
}

#[test]
fn lines_over_the_limit_do_not_shift_the_others() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "f",
        format!("a\n{}\nb\n{}\na\nc\n", "x".repeat(3 << 20), "y".repeat(200)),
    );
    let ran = sandbox.run(&["uniq", "--max-line", "100", "f"]);
    ran.exits(0, &["2 lines rejected"]);
    assert_eq!(ran.text(), "a\nb\nc\n");
}

#[test]
fn a_measure_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "n=1\nn=2\n");
    for measure in ["count", "first", "max(n)"] {
        let ran = sandbox.run(&["uniq", "-k", "n", "-m", measure, "f"]);
        ran.exits(2, &["have no measures"]);
    }
}
