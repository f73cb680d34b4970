//! Appending to a spool and following it.

use std::io::{Seek, pipe};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::AtomicBool;
use std::thread;

use super::*;
use crate::source::spool::Spool;
use crate::source::{AppendOptions, WhenFull, append, last_line, spool_is_whole};

static NO_STOP: AtomicBool = AtomicBool::new(false);
const ROOMY: AppendOptions = AppendOptions {
    cap_bytes: 1 << 20,
    when_full: WhenFull::Fail,
    max_line: 100,
};
const TIGHT: AppendOptions = AppendOptions {
    cap_bytes: 800,
    ..ROOMY
};

fn append_text(
    spool_dir: &Path,
    text: impl AsRef<[u8]>,
    options: AppendOptions,
) -> Result<(), SourceError> {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(text.as_ref()).unwrap();
    input.rewind().unwrap();
    append(spool_dir, "s", input, options, &NO_STOP)
}

impl Rig {
    fn append(&self, text: &str, options: AppendOptions) {
        append_text(&self.options.spool_dir, text, options).unwrap();
    }

    fn spool(&self) -> Spool {
        Spool::new(&self.options.spool_dir, "s").unwrap()
    }

    fn segments(&self) -> Vec<u64> {
        self.spool().segments().unwrap()
    }
}

#[test]
fn lines_appended_while_down_or_up_count_once() {
    let mut rig = Rig::new(&["spool:s"]);
    rig.sync();
    rig.append("\u{feff}a\r\nb", ROOMY);
    rig.sync();
    rig.kill();
    rig.append("c\n", ROOMY);
    assert_eq!(rig.status().sources[0].lag_bytes, Some(2));
    rig.read();
    assert_eq!(opening(&rig.uncommitted[0]).unwrap(), b"a\r\nb\nc\n");
    rig.commit();
    rig.expect_without_gaps("a b c");
    rig.follower().tick();
    assert_eq!(rig.commit(), 0);
}

#[test]
fn a_line_is_written_while_the_input_stays_open() {
    let mut rig = Rig::new(&["spool:s"]);
    let (input, mut writer) = pipe().unwrap();
    let spool_dir = rig.options.spool_dir.clone();
    let appender = thread::spawn(move || append(&spool_dir, "s", input, ROOMY, &NO_STOP));
    writer.write_all(b"a\nb").unwrap();
    let deadline = Instant::now() + Duration::from_secs(20);
    while rig.counts(0).is_empty() && Instant::now() < deadline {
        rig.follower().wait(NEVER);
        rig.sync();
    }
    rig.expect("a");
    drop(writer);
    appender.join().unwrap().unwrap();
}

#[test]
fn a_torn_tail_is_never_counted_and_is_cut_off() {
    let mut rig = Rig::new(&["spool:s"]);
    rig.options.finish = true;
    rig.append("a\n", ROOMY);
    rig.write("spool/s/00000000000000000000", "torn".repeat(2000));
    rig.sync();
    rig.append("b\n", ROOMY);
    rig.sync();
    rig.expect_without_gaps("a b");
}

#[test]
fn concurrent_appenders_wait_at_the_cap_and_never_mix_lines() {
    let mut rig = Rig::new(&["spool:s"]);
    let options = AppendOptions {
        cap_bytes: 20_000,
        when_full: WhenFull::Wait,
        ..ROOMY
    };
    let texts = ["a", "bb", "ccc", "dddd"].map(|prefix| numbered(prefix, 3000));
    let appenders = texts.clone().map(|text| {
        let (input, mut writer) = pipe().unwrap();
        let spool_dir = rig.options.spool_dir.clone();
        thread::spawn(move || {
            text.as_bytes()
                .chunks(333)
                .for_each(|part| writer.write_all(part).unwrap())
        });
        thread::spawn(move || append(&spool_dir, "s", input, options, &NO_STOP))
    });
    let mut rng = fastrand::Rng::with_seed(1);
    while !appenders.iter().all(|appender| appender.is_finished()) {
        if let Some(first) = rig.segments().first() {
            assert!(rig.spool().end().unwrap() - first <= options.cap_bytes);
        }
        rig.follower().wait(NEVER);
        rig.read();
        if rng.bool() {
            rig.kill()
        } else {
            _ = rig.commit()
        }
    }
    appenders
        .into_iter()
        .for_each(|appender| appender.join().unwrap().unwrap());
    rig.sync();
    rig.expect_without_gaps(&texts.concat());
    assert_eq!(rig.segments().len(), 1);
}

#[test]
fn a_full_spool_can_fail_and_says_how_far_it_got() {
    let mut rig = Rig::new(&["spool:s"]);
    let error = append_text(&rig.options.spool_dir, "1234567\n".repeat(150), TIGHT).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("nothing after line 100 was appended"),
        "{error}"
    );
    rig.sync();
    rig.append(&"1234567\n".repeat(50), TIGHT);
    rig.sync();
    rig.expect_without_gaps(&"1234567 ".repeat(150));
}

#[test]
fn segments_stay_until_every_reader_has_committed_them() {
    let mut rig = Rig::new(&[]);
    rig.subscribe(&[(0, &["spool:s"]), (1, &["spool:s"])]);
    rig.sync();
    let text = numbered("a", 100);
    rig.append(&text, TIGHT);
    let segments = rig.segments();
    rig.ingest(&["spool:s"]);
    rig.options.once = false;
    rig.subscribe(&[(0, &["spool:s"]), (1, &["spool:s"])]);
    rig.follower().checkpoint();
    rig.read();
    rig.follower().committed();
    assert!(segments.len() > 1 && rig.segments() == segments);
    rig.commit();
    assert_eq!(rig.segments(), segments[segments.len() - 1..]);
    rig.expect_of(1, &text);

    rig.subscribe(&[(2, &["spool:s"])]);
    rig.read();
    let chunk = &rig.uncommitted[0].chunk;
    assert!(
        chunk
            .bytes
            .starts_with(format!("a{}\n", chunk.first_line).as_bytes())
    );
    assert!(chunk.first_line > 0);
}

#[test]
fn a_reader_that_dropped_the_spool_keeps_no_segments_and_is_told_on_its_return() {
    let mut rig = Rig::new(&["spool:s"]);
    rig.sync();
    rig.append(&numbered("a", 100), TIGHT);
    rig.subscribe(&[(0, &[]), (1, &["spool:s"])]);
    rig.sync();
    assert_eq!(rig.segments().len(), 1);
    rig.subscribe(&[(0, &["spool:s"])]);
    rig.sync();
    assert_eq!(rig.said(Level::Warn, "are missing"), 1);
}

#[test]
fn a_reader_that_is_no_longer_configured_keeps_no_segments() {
    let mut rig = Rig::new(&[]);
    rig.subscribe(&[(0, &["spool:s"]), (1, &["spool:s"])]);
    rig.sync();
    rig.subscribe(&[(0, &["spool:s"])]);
    let text = numbered("a", 150);
    for _ in 0..3 {
        rig.append(&text, TIGHT);
        rig.sync();
    }
    rig.expect_without_gaps(&text.repeat(3));
}

#[test]
fn a_reader_that_starts_after_deleted_segments_is_told_unless_it_asked_for_the_end() {
    let mut rig = Rig::new(&["spool:s"]);
    let spool_dir = rig.options.spool_dir.clone();
    let is_whole = |pattern: &str| spool_is_whole(&spool_dir, Path::new(pattern));
    rig.append(&numbered("a", 100), TIGHT);
    assert!(is_whole("spool:s"));
    rig.sync();
    assert_eq!(
        ["spool:s", "spool:t", "s"].map(is_whole),
        [false, true, true]
    );
    for (reader, from_end, warnings) in [(0, false, 0), (1, true, 0), (2, false, 1)] {
        rig.subscribe(&[(reader, &["spool:s"])]);
        rig.options.from_end = from_end;
        rig.sync();
        assert_eq!(rig.said(Level::Warn, "starts after them"), warnings);
    }
}

#[test]
fn a_spool_made_anew_is_read_from_its_start() {
    let mut rig = Rig::new(&["spool:s"]);
    rig.append("a\n", ROOMY);
    rig.sync();
    fs::remove_dir_all(&rig.options.spool_dir).unwrap();
    rig.append("b\nc\n", ROOMY);
    rig.sync();
    rig.expect("a b c");
    assert_eq!(rig.follower().gaps(), 1);
}

#[test]
fn from_end_skips_what_the_spool_holds() {
    let mut rig = Rig::new(&["spool:s"]);
    rig.options.from_end = true;
    rig.append(&numbered("old", 50), TIGHT);
    rig.sync();
    rig.kill();
    rig.append("a\n", TIGHT);
    rig.sync();
    rig.expect_without_gaps("a");
}

#[test]
fn overlong_lines_are_left_out_and_the_rest_is_kept() {
    let mut rig = Rig::new(&["spool:s"]);
    rig.append(
        &format!("a\n{}\nb\n{}\nc\n", "x".repeat(101), "y".repeat(600_000)),
        ROOMY,
    );
    rig.sync();
    rig.expect("a b c");
}

#[test]
fn bad_names_and_compressed_input_are_refused() {
    let rig = Rig::new(&[]);
    for name in ["", "..", "../s", "a/b", ".hidden", "a b"] {
        let error = append(
            &rig.options.spool_dir,
            name,
            tempfile::tempfile().unwrap(),
            ROOMY,
            &NO_STOP,
        )
        .unwrap_err();
        assert!(error.to_string().contains("a spool's name"), "{name}");
    }
    assert!(!rig.options.spool_dir.exists());
    let error = append_text(&rig.options.spool_dir, gzip(b"a\n"), ROOMY).unwrap_err();
    assert!(error.to_string().contains("compressed"));
}

#[test]
fn the_spool_is_shared_with_its_group_and_nobody_else() {
    let rig = Rig::new(&[]);
    rig.append("a\n", ROOMY);
    let mode = |name| fs::metadata(rig.path(name)).unwrap().permissions().mode() & 0o7777;
    let names = [
        "spool",
        "spool/s",
        "spool/s/.lock",
        "spool/s/00000000000000000000",
    ];
    assert_eq!(names.map(mode), [0o2770, 0o2770, 0o660, 0o660]);
}

#[test]
fn the_last_line_is_known_when_it_is_torn_after_or_its_segment_is_gone() {
    let mut rig = Rig::new(&["spool:s"]);
    let last = |rig: &Rig| last_line(&rig.options.spool_dir, "s").unwrap();
    assert_eq!(last(&rig), b"");
    rig.append("a\nb\n", TIGHT);
    rig.write("spool/s/00000000000000000000", "torn");
    assert_eq!(last(&rig), b"b\n");
    append_text(&rig.options.spool_dir, numbered("line-", 200), TIGHT).unwrap_err();
    let before = last(&rig);
    rig.sync();
    assert_eq!(rig.segments(), [rig.spool().end().unwrap()]);
    assert_eq!(last(&rig), before);
    assert_eq!(
        before,
        format!("line-{}\n", rig.counts(0).len() - 3).as_bytes()
    );
}
