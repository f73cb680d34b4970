use std::ffi::OsStr;

use crate::source::follow::names::{RotatedNames, extends};

fn live_name(patterns: &[&str], name: &str) -> String {
    let patterns: Vec<_> = patterns.iter().map(|pattern| pattern.to_string()).collect();
    let lineage = RotatedNames::new(&patterns)
        .unwrap()
        .lineage(OsStr::new(name));
    assert_eq!(lineage.age.is_none(), lineage.live_name() == name);
    lineage.live_name().to_str().unwrap().to_owned()
}

#[test]
fn the_names_of_common_rotators_lead_to_the_live_name() {
    for name in [
        "app.log.1",
        "app.log.12.gz",
        "app.log.gz",
        "app.log.1.1",
        "app.log.tmp",
        "app.log-20260131",
        "app.log-2026013123.zst",
        "app.log-20260131-1769817600",
        "app.log.1769817600",
        "app.log.2026-01-31",
        "app.log.2026-01",
        "app.log-31-01-2026",
        "app.log.20260131-120000.tmp",
        "app.log.20260131-120000.gz",
        "app-2026-01-31.log",
        "app.2026-01-31.0.log.gz",
        "app-2026-01-31T10-00-00.000.log",
        "app_20260131.log.1",
    ] {
        assert_eq!(live_name(&[], name), "app.log", "{name}");
    }
}

#[test]
fn other_names_with_digits_are_live() {
    for name in [
        "0.log",
        "worker.1.log",
        "php8.2-fpm.log",
        "app-8080.log",
        "10.0.0.1",
        "host-10.0.0.1",
        ".1",
        "job-20269999",
    ] {
        assert_eq!(live_name(&[], name), name);
    }
    assert_eq!(live_name(&[], "10.0.0.1.2.gz"), "10.0.0.1");
}

#[test]
fn the_users_patterns_add_names() {
    assert_eq!(live_name(&["{name}.old"], "app.log.old.gz"), "app.log");
    assert_eq!(live_name(&["{stem}.#.{ext}"], "app.12.log"), "app.log");
    for pattern in ["*.old", "{name}.*", "{stem}.old", "old/{name}"] {
        let error = RotatedNames::new(&[pattern.into()]).err().unwrap();
        assert!(error.to_string().starts_with(pattern));
    }
}

#[test]
fn dates_and_numbers_sort_oldest_first() {
    let age = |name: &str| {
        RotatedNames::default()
            .lineage(OsStr::new(name))
            .age
            .unwrap()
    };
    for (older, newer) in [
        ("f.10", "f.9"),
        ("f-20251231", "f-20260101"),
        ("f-20250101", "f-2026-12-25"),
        ("f-2026-12-24", "f-2026122501"),
        ("f-202611", "f-2026-12-01"),
        ("f.2026-01-01.9.log", "f.2026-01-01.10.log"),
    ] {
        assert!(age(older).is_older_than(&age(newer)), "{older}");
    }
}

#[test]
fn a_name_extends_another_only_at_the_end_of_a_word_or_a_number() {
    let extends = |name: &str, log: &str| extends(name.as_ref(), log.as_ref());
    for name in [
        "app.log.old",
        "app.log20260131",
        "app.log.1.gzip",
        "app.1.log",
        "app-2026-05.log.gz",
    ] {
        assert!(extends(name, "app.log"), "{name}");
    }
    for (name, log) in [
        ("app.logs", "app.log"),
        ("f10", "f1"),
        ("f10.log", "f1.log"),
        ("app.err.log", "app.log"),
    ] {
        assert!(!extends(name, log), "{name}");
    }
}
