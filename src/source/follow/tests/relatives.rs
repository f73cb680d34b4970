//! Names that nobody foresaw, and other logs whose names look like them.

use std::time::UNIX_EPOCH;

use super::*;

impl Rig {
    fn set_time(&self, name: &str, seconds: u64) {
        let time = UNIX_EPOCH + Duration::from_secs(seconds);
        self.appender(name).set_modified(time).unwrap();
    }
}

#[test]
fn a_generation_is_finished_under_any_name_that_extends_its_logs() {
    let names = [
        "a.log-2026-52",
        "a.log20261226",
        "a.log.1.gzip",
        "a.log.old",
        "a.1.log",
    ];
    for (pattern, name) in ["a.log", "a*"]
        .iter()
        .flat_map(|pattern| names.map(|name| (pattern, name)))
    {
        for how in ["rename", "copy", "compress"] {
            let mut rig = Rig::new(&[pattern]);
            rig.write("a.log", "a\n");
            rig.sync();
            rig.kill();
            rig.write("a.log", "b\n");
            match how {
                "rename" => rig.rename("a.log", name),
                "copy" => rig.copy("a.log", name),
                _ => rig.write(name, gzip(b"a\nb\n")),
            }
            rig.truncate("a.log");
            rig.write("a.log", "c\n");
            rig.sync();
            rig.expect_without_gaps("a b c");
            rig.follower().discovery.request(SweepExtent::Everything);
            rig.read();
            assert_eq!(rig.commit(), 0, "{pattern} {name} {how}");
        }
    }
}

#[test]
fn later_files_that_are_named_like_a_generation_are_missed_ones_and_earlier_ones_are_not() {
    let mut rig = Rig::new(&["f"]);
    rig.write("f-2026-49.gz", gzip(b"old\n"));
    rig.write("f", "a\n");
    rig.sync();
    rig.kill();
    rig.write("f-2026-50.gz", gzip(b"a\nb\n"));
    rig.write("f-2026-51", "c\n");
    rig.write("f-errors", "other\n");
    for (seconds, name) in (1..).zip(["f-2026-49.gz", "f-2026-50.gz", "f-2026-51"]) {
        rig.set_time(name, seconds);
    }
    rig.truncate("f");
    rig.sync();
    rig.expect_without_gaps("a b c");
}

#[test]
fn what_extends_an_archives_name_and_repeats_it_is_a_copy() {
    let text = numbered("a", 50_000);
    let packed = gzip(text.as_bytes());
    let copies = [
        ("f.1.gz.tmp", text.as_bytes()),
        ("f.1.gz-2026122606.backup", &packed),
        ("f.1.gz-2026122606.backup", &packed[..packed.len() - 100]),
        ("f.7-2026122606.backup", text.as_bytes()),
    ];
    for (name, bytes) in copies {
        for is_there_at_first in [false, true] {
            let mut rig = Rig::new(&["f*"]);
            rig.write("f", "b\n");
            rig.write("f.1.gz", &packed);
            if !is_there_at_first {
                rig.sync();
            }
            rig.write(name, bytes);
            rig.sync();
            rig.kill();
            rig.sync();
            rig.delete(name);
            rig.sync();
            rig.expect_without_gaps(&format!("{text} b"));
        }
    }
}

#[test]
fn two_live_logs_stay_two_although_one_name_extends_the_other() {
    let mut rig = Rig::new(&["f*"]);
    rig.write("f", "a\n");
    rig.write("f.all", "a\n");
    rig.sync();
    rig.write("f-late", "a\n");
    rig.sync();
    rig.truncate("f");
    for name in ["f", "f.all", "f-late"] {
        rig.write(name, "b\n");
    }
    rig.sync();
    rig.expect("a a a b b b");
}

#[test]
fn a_log_that_was_taken_for_a_copy_is_let_go_when_it_grows() {
    let mut rig = Rig::after("a\n");
    rig.write("f.all", "a\n");
    rig.truncate("f");
    rig.sync();
    rig.write("f", "b\n");
    rig.write("f.all", "b\n");
    rig.sync();
    rig.expect("a b");
}

#[test]
fn a_name_that_cannot_be_looked_up_does_not_stop_its_family() {
    // As in the test of an unreadable file, this changes only this thread.
    // SAFETY: setfsuid takes no pointers.
    unsafe { libc::setfsuid(65534) };
    let mut rig = Rig::new(&["f"]);
    rig.options.rotated = vec!["old/".into()];
    rig.write("old/f.1", "skipped\n");
    rig.write("f", "a\n");
    rig.sync();
    rig.kill();
    let set_mode = |rig: &Rig, mode| {
        fs::set_permissions(
            rig.path("old"),
            std::os::unix::fs::PermissionsExt::from_mode(mode),
        )
    };
    set_mode(&rig, 0o400).unwrap();
    rig.rotate();
    rig.write("f", "b\n");
    rig.sync();
    set_mode(&rig, 0o700).unwrap();
    rig.expect_without_gaps("a b");
    assert_eq!(rig.said(Level::Error, "f.1: Permission denied"), 1);
}
