//! Real logrotate over its naming options, and a real journal through the manual's pipe.

use crate::common::Sandbox;
use crate::{distinct_lines, side_by_side, tally};

/// logrotate refuses to use a dated name twice, so `rotate` moves the clock with faketime.
const NAMING_OPTIONS: [&str; 20] = [
    "",
    "start 0",
    "compress",
    "compress\ndelaycompress",
    "copytruncate",
    "renamecopy",
    "compress\ncompressext .gzip",
    "compress\ncompresscmd /usr/bin/xz\ncompressext .xz",
    "compress\ncompresscmd /usr/bin/bzip2\ncompressext .bz2",
    "dateext\ndateyesterday\ncompress",
    "dateext\ndatehourago\ndateformat -%Y%m%d%H",
    "dateext\ndateformat -%s\ncopytruncate",
    "dateext\ndateformat -%Y-%V\ncompress",
    "dateext\ndateformat -%Y%V\ncopytruncate",
    "dateext\ndateformat -%Y\ncompress\ndelaycompress",
    "dateext\ndateformat %Y%m%d\ncompress",
    "addextension .old\ncompress",
    "addextension .log\ncopytruncate",
    "extension .log\ncompress",
    "extension .log\ndateext\ndateformat -%Y-%V",
];

fn rotate(sandbox: &Sandbox, options: &str, source: &str) {
    let log = sandbox.path("logs/app.log");
    let config = format!("{} {{\nrotate 9\ncreate\n{options}\n}}\n", log.display());
    sandbox.write("logrotate.conf", config);
    let (mut text, ingest) = (String::new(), format!("topnd ingest {source}"));
    sandbox.shell("mkdir logs").ok();
    // Each generation is read in part, except the third, which comes and goes between two runs.
    for year in 2031..2036 {
        for half in ["early", "late"] {
            let lines = distinct_lines(&format!("{year}-{half}"), 50);
            sandbox.append("logs/app.log", &lines);
            text += &lines;
            if half == "early" && year != 2033 {
                sandbox.shell(&ingest).ok();
            }
        }
        let rotate =
            format!("NO_FAKE_STAT=1 faketime {year}-11-20 logrotate -f -s state logrotate.conf");
        sandbox.shell(&rotate).ok();
    }
    sandbox.shell(&ingest).ok();
    let files = sandbox.shell("ls logs").ok();
    assert_eq!(files.lines().count(), 6, "{files}");
    assert!(sandbox.counts() == tally(&text), "{source}: {files}");
    assert_eq!(sandbox.status()["gapCount"], 0, "{source}: {files}");
}

#[test]
#[ignore = "needs logrotate, faketime, xz and bzip2"]
fn every_naming_option_of_logrotate_counts_each_line_once() {
    side_by_side(
        &NAMING_OPTIONS.map(|options| (options, options)),
        |options| {
            for source in ["logs/app.log", "'logs/app*'", "logs/app*"] {
                rotate(&Sandbox::new(), options, source);
            }
        },
    );
}

#[test]
#[ignore = "needs journalctl and systemd-journal-remote"]
fn the_manuals_journal_pipe_loses_and_repeats_nothing_over_restarts() {
    let manual = include_str!("../../docs/following.md");
    let recipe = &manual[manual.find("cursor=$(").unwrap()..];
    let recipe = &recipe[..recipe.find("```").unwrap()];
    let recipe = recipe.replace("journalctl ", "journalctl --directory journal ");
    let (sandbox, mut text) = (Sandbox::new(), String::new());
    let mut log = |entries: usize| {
        let mut export = String::new();
        for _ in 0..entries {
            let number = text.lines().count() + 1;
            // Without --all, a field of over 4,096 bytes is null.
            let message = format!("{number}-{}", "x".repeat(number % 7 * 1000));
            let (time, boot) = (1_700_000_000_000_000 + number, "1".repeat(32));
            export += &format!(
                "__REALTIME_TIMESTAMP={time}\n__MONOTONIC_TIMESTAMP={number}\n_BOOT_ID={boot}\nMESSAGE={message}\n\n"
            );
            text += &format!("{message}\n");
        }
        sandbox.write("export", export);
        let remote = "/usr/lib/systemd/systemd-journal-remote --output \"$PWD/journal/a.journal\" - < export";
        sandbox.shell(&format!("mkdir -p journal; {remote}")).ok();
        text.clone()
    };
    sandbox.write("pipe.sh", recipe);
    let _daemon = sandbox.start(&["run", "--no-windows", "-k", "MESSAGE", "spool:journal"]);
    for entries_while_down in [25, 0, 30] {
        let before = log(entries_while_down);
        // `timeout` passes its own end on to the whole pipe.
        let script = "exec timeout 600 sh pipe.sh";
        let pipe = sandbox.spawn(sandbox.program("sh").args(["-c", script]));
        sandbox.awaits(&before);
        sandbox.awaits(&log(3));
        pipe.stop();
    }
}
