//! Real rsync, sed, cp and logrotate's `copy` on a log, with the daemon running, down, or absent.

use std::fs::File;
use std::io::Write;
use std::thread;
use std::time::Duration;

use crate::common::{Sandbox, Signal};
use crate::{NOBODY, distinct_lines, side_by_side, tally};

#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Daemon,
    RestartedDaemon,
    Ingest,
}

const READERS: [(&str, Reader); 3] = [
    ("daemon", Reader::Daemon),
    ("restarted daemon", Reader::RestartedDaemon),
    ("ingest", Reader::Ingest),
];

/// Three times adds lines to `written_to`, runs `script` with the round in `$n`, and counts `f`.
fn three_rounds(reader: Reader, written_to: &str, script: &str) {
    let sandbox = Sandbox::new();
    let mut text = distinct_lines("first", 1000);
    sandbox.write("f", &text);
    sandbox.write(written_to, &text);
    let run = || sandbox.start(&["run", "--no-windows", "f*"]);
    let _daemon = (reader == Reader::Daemon).then(run);
    let count = |text: &str| match reader {
        Reader::Daemon => sandbox.awaits(text),
        Reader::RestartedDaemon => {
            let _daemon = run();
            sandbox.awaits(text);
        }
        Reader::Ingest => _ = sandbox.shell("topnd ingest --no-windows f*").ok(),
    };
    count(&text);
    for round in 1..=3 {
        let mut add = |name: &str| {
            let lines = distinct_lines(&format!("{name}{round}"), 500);
            sandbox.append(written_to, &lines);
            text += &lines;
        };
        add("before");
        if written_to == "f" {
            sandbox.shell(&format!("n={round}; {script}")).ok();
            add("after");
        } else {
            sandbox.shell(script).ok();
        }
        count(&text);
    }
    drop(_daemon);
    sandbox.shell("topnd ingest --no-windows f*").ok();
    assert!(sandbox.counts() == tally(&text), "{script}");
    let status = sandbox.status();
    assert_eq!(status["gapCount"], 0, "{script}: {}", status["gaps"]);
}

#[test]
fn a_new_view_gets_the_lines_of_a_replaced_file_or_is_told_of_a_gap() {
    // What is done to a thousand lines that were read, a new view's total, and whether there is a gap.
    let cases = [
        ("sed -i.bak 5d f; $ingest; mv f.bak f", 1000, None),
        ("mv f f.1; cat f.1 more > f", 1040, Some(false)),
        (
            "mv f f.1; tail -n 300 f.1 | cat - more > f",
            1340,
            Some(true),
        ),
        (
            "mv f f.1; tail -n 900 f.1 | cat - more > f",
            940,
            Some(true),
        ),
        (
            "cat more >> f; mv f f.1; (tail -n 30 f.1; seq 40) > f",
            1110,
            Some(true),
        ),
    ];
    for (steps, total, has_gap) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("f", distinct_lines("first", 1000));
        sandbox.write("more", distinct_lines("more", 40));
        let script = format!("set -e; $ingest; {steps}; $ingest; $ingest --mode replace");
        let script = script.replace("$ingest", "topnd ingest --no-windows 'f*'");
        sandbox.shell(&script).ok();
        assert_eq!(
            sandbox.json(&["query", "-o", "json"])["total"],
            total,
            "{steps}"
        );
        let gaps = &sandbox.status()["gapCount"];
        assert!(
            has_gap.is_none_or(|has_gap| has_gap == (gaps != 0)),
            "{steps}"
        );
    }
}

fn with_every_reader(written_to: &str, scripts: &[&str]) {
    let cases = scripts
        .iter()
        .flat_map(|&script| READERS.map(|(name, reader)| (name, (reader, script))));
    side_by_side(&cases.collect::<Vec<_>>(), |&(reader, script)| {
        three_rounds(reader, written_to, script);
    });
}

#[test]
#[ignore = "needs rsync"]
fn a_log_that_is_pulled_with_rsync_counts_once() {
    with_every_reader(
        "remote",
        &[
            "rsync -a remote f",
            "rsync --inplace remote f",
            "cp remote f",
        ],
    );
}

#[test]
#[ignore = "needs GNU sed"]
fn a_log_that_is_edited_with_sed_counts_once() {
    with_every_reader(
        "f",
        &[
            "sed -i $((990 - n))d f",
            "sed -i 1,100d f",
            "sed -i -e '5s/^/changed/' -e '990i inserted' f",
            "sed -i.bak 7d f",
            "sed 990d f > new; cat new > f",
        ],
    );
}

#[test]
#[ignore = "needs GNU sed"]
fn a_log_that_is_edited_by_way_of_a_second_file_counts_once() {
    with_every_reader(
        "f",
        &[
            "mv f f~; sleep 1; sed 5d f~ > f; rm f~",
            "mv f f.bak; sed \"1,900{/$n$n/d}\" f.bak > f",
            "sed 5d f > f.new; sleep 2; mv f.new f",
            "sed 5d f > f.tmp; sleep 2; mv f.tmp f",
            "sed -i.2026010$n 5d f",
        ],
    );
}

#[test]
#[ignore = "needs logrotate"]
fn copies_of_a_log_are_not_counted() {
    let rotate = |options: &str| {
        format!(
            "printf '%s {{\\nrotate 9\\ncopy\\n{options}\\n}}\\n' $PWD/f > conf; logrotate -f -s state conf"
        )
    };
    let scripts = [
        &rotate(""),
        &rotate("compress"),
        &rotate("compress\\ndelaycompress"),
        "cp f f.2026-01-0$n",
    ];
    with_every_reader("f", &scripts);
}

/// `user` runs the daemon; only the log's owner can ask the kernel whether it has a writer.
fn write_to_a_deleted_log(user: Option<u32>) {
    let sandbox = Sandbox::new();
    let mut writer = File::create(sandbox.path("log")).unwrap();
    sandbox.chmod("log", 0o644);
    let daemon = match user {
        Some(user) => sandbox.spawn(&mut sandbox.command_as(user, user, &["run", "log"])),
        None => sandbox.start(&["run", "log"]),
    };
    let mut text = String::new();
    let mut write = |line: &str| {
        writer.write_all(line.as_bytes()).unwrap();
        text += line;
        sandbox.awaits(&text);
    };
    write("a\n");
    sandbox.shell("rm log").ok();
    write("b\n");
    // Longer than a rotated file is given to fall idle.
    thread::sleep(Duration::from_secs(7));
    write("c\n");
    daemon.signal(Signal::HUP);
    crate::common::eventually(2, || sandbox.log().matches("counting into").count());
    write("d\n");
    assert_eq!(sandbox.status()["gapCount"], 0);
}

#[test]
fn a_deleted_log_is_read_on_after_a_pause_and_a_reload() {
    write_to_a_deleted_log(None);
}

#[test]
#[ignore = "needs root"]
fn a_deleted_log_of_another_user_is_read_on_too() {
    write_to_a_deleted_log(Some(NOBODY));
}
