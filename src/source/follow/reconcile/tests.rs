//! The two tables of rules, on records and files that are made up.

use std::sync::Arc;

use super::archives::{Verdict, verdict};
use super::claims::claims;
use super::family::FamilyView;
use super::identity::{Identity, Relation, identify};
use crate::source::error::Cause;
use crate::source::follow::clock::{DELAYS, Now};
use crate::source::follow::demand::Demand;
use crate::source::follow::evidence::{Examined, FileRole, Match, ScannedFile};
use crate::source::follow::handle::{Handle, Stamp, Stat};
use crate::source::follow::interface::{GenerationId, ReaderId};
use crate::source::follow::ledger::{Generation, Interest, Ledger, Presence};
use crate::source::follow::mark::Mark;
use crate::source::follow::names::RotatedNames;
use crate::source::follow::path::SharedPath;

const RELATIVE: FileRole = FileRole::Relative {
    extends_archive: false,
};
const BACKUP: FileRole = FileRole::Relative {
    extends_archive: true,
};

fn scanned(name: &str, role: FileRole, text: &str) -> ScannedFile {
    ScannedFile {
        path: SharedPath::new(format!("/logs/{name}")),
        lineage: Arc::new(RotatedNames::default().lineage(name.as_ref())),
        stat: Stat {
            handle: Handle {
                inode: 1,
                born: Some(1),
                kernel: Some(1),
            },
            stamp: Stamp {
                size: text.len() as u64,
                modified: 1,
            },
            device: 1,
            changed: 1,
        },
        role,
        generation: None,
    }
}

fn record(name: &str, text: &str) -> Generation {
    let file = scanned(name, FileRole::Rotated, text);
    Generation::new(
        &SharedPath::new("/logs/f"),
        &file.path,
        &file.stat,
        Mark::of_head(text.as_bytes()),
    )
}

#[test]
fn the_inode_the_handle_and_the_content_decide_which_record_a_file_has() {
    use Identity::{Foreign, Holds, Rewritten, Unrelated};
    let own = Relation::Own { is_open: false };
    let open = Relation::Own { is_open: true };
    let short = "a\n";
    let long = &*"a\n".repeat(200);
    // The birth time and kernel handle now, what was seen, and whether the file has grown.
    for (row, (handle, seen, has_grown, is_intact, relation, also_on, expected)) in [
        ((1, 1), short, true, Some(true), own, None, Holds),
        ((1, 1), short, true, None, own, None, Holds),
        ((1, 1), short, true, Some(false), own, None, Rewritten),
        ((2, 1), short, true, Some(true), own, None, Holds),
        ((1, 2), long, true, Some(true), own, None, Holds),
        ((1, 2), long, true, Some(false), own, None, Unrelated),
        ((1, 2), short, true, Some(true), own, None, Unrelated),
        ((1, 2), short, true, Some(true), open, None, Holds),
        ((2, 2), short, false, Some(true), own, None, Holds),
        ((2, 2), long, true, Some(true), own, None, Unrelated),
        (
            (1, 1),
            short,
            false,
            Some(true),
            Relation::Followed,
            Some(1),
            Foreign,
        ),
        (
            (1, 1),
            short,
            false,
            Some(true),
            Relation::Followed,
            Some(2),
            Unrelated,
        ),
        (
            (1, 1),
            short,
            false,
            Some(true),
            Relation::Followed,
            None,
            Holds,
        ),
        (
            (1, 1),
            short,
            false,
            Some(true),
            Relation::Unfollowed,
            Some(1),
            Holds,
        ),
        (
            (1, 1),
            short,
            false,
            Some(true),
            Relation::Parent,
            None,
            Foreign,
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let mut file = scanned("f", FileRole::Live, seen);
        file.stat.handle.born = Some(handle.0);
        file.stat.handle.kernel = Some(handle.1);
        file.stat.stamp.size += u64::from(has_grown);
        let found = Match {
            id: GenerationId(0),
            also_on,
            is_intact,
        };
        let identity = identify(
            &file,
            &record("f", seen),
            found,
            relation,
            Now::read(DELAYS),
        );
        assert_eq!(identity, expected, "row {row}");
    }
}

/// Asks about the family of `f`, which is followed and has these records.
fn ask<T>(records: Vec<Generation>, question: impl FnOnce(FamilyView) -> T) -> T {
    let key = SharedPath::new("/logs/f");
    let mut ledger = Ledger::load(Vec::new()).unwrap();
    ledger
        .families
        .edit_or_default(&key)
        .interests
        .push(Interest {
            pattern: key.clone(),
            follows: true,
            target: None,
            elsewhere: false,
        });
    for record in records {
        ledger.insert(record);
    }
    let mut demand = Demand::default();
    demand.subscribe(ReaderId(0), key.clone(), &ledger);
    question(FamilyView {
        options: &demand.options(&key, &ledger),
        ledger: &ledger,
        demand: &demand,
        files: &[],
        predecessor: None,
        now: Now::read(DELAYS),
    })
}

/// As an examination finds it beside records that have seen `seen`.
fn examined(name: &str, role: FileRole, text: &str, seen: &[&str]) -> Examined {
    let mut found = Examined::blank(scanned(name, role, text), name.contains(".gz"));
    found.mark = Mark::of_head(text.as_bytes());
    found.complete = true;
    found.continues = (0..seen.len() as u64)
        .filter(|&id| text.starts_with(seen[id as usize]))
        .map(GenerationId)
        .collect();
    found
}

#[test]
fn orphans_claim_the_files_that_continue_them_one_to_one() {
    let rotated = FileRole::Rotated;
    let seen = ["a\n", "a\nb\n"];
    for (files, expected) in [
        (
            [("f.2", rotated, "a\nb\nc\n"), ("f.1", rotated, "a\nx\n")],
            [Some(1), Some(0)],
        ),
        (
            [("f.2", rotated, "a\n"), ("f.1", rotated, "a\n")],
            [Some(0), Some(1)],
        ),
        (
            [("f.old", RELATIVE, "a\nx\n"), ("f.1", rotated, "a\nx\n")],
            [None, Some(0)],
        ),
        (
            [("f.old", RELATIVE, "a\nx\n"), ("f.1", rotated, "x\n")],
            [Some(0), None],
        ),
    ] {
        let orphan = |text| Generation {
            presence: Presence::Orphan,
            live: true,
            was_live: true,
            ..record("f", text)
        };
        let found = files.map(|(name, role, text)| examined(name, role, text, &seen));
        assert_eq!(
            ask(seen.map(orphan).into(), |family| claims(&family, &found)),
            expected.map(|claim| claim.map(GenerationId))
        );
    }
}

#[test]
fn a_file_that_no_orphan_claims_has_one_fate() {
    let whole = Verdict::Duplicate {
        of: GenerationId(0),
        is_whole: true,
    };
    let part = Verdict::Duplicate {
        of: GenerationId(0),
        is_whole: false,
    };
    for (name, role, text, oddity, expected) in [
        ("f.1", FileRole::Rotated, "a\nb\n", "", whole),
        ("f.1.gz.tmp", FileRole::Rotated, "a\n", "", part),
        ("f.1", FileRole::Rotated, "a\nb\nc\n", "", Verdict::Missed),
        ("f.2", FileRole::Rotated, "a\nb\n", "", Verdict::Missed),
        ("f.2", FileRole::Rotated, "x\n", "prefix", Verdict::Waits),
        (
            "f.2.gz",
            FileRole::Rotated,
            "x\n",
            "damaged",
            Verdict::Unreadable,
        ),
        ("f.5.gz.backup", BACKUP, "a\nb\n", "", whole),
        ("f.5.gz.backup", BACKUP, "x\n", "", Verdict::OtherLog),
        ("f.err", RELATIVE, "a\nb\n", "", Verdict::OtherLog),
        ("f.err", RELATIVE, "x\n", "prefix", Verdict::OtherLog),
    ] {
        let archive = Generation {
            compressed: true,
            complete: true,
            ..record("f.1.gz", "a\nb\n")
        };
        let mut found = examined(name, role, text, &["a\nb\n"]);
        found.is_prefix = oddity == "prefix";
        found.failure = (oddity == "damaged").then_some(Cause::Utf32);
        let verdict = ask(vec![archive], |family| verdict(&family, &found, |_| false));
        assert_eq!(verdict, expected, "{name} {text:?} {oddity}");
    }
}
