//! Logs reach the disk before their offsets.

use super::*;

#[test]
fn files_closed_early_are_flushed_and_many_share_one_flush() {
    let mut rig = Rig::new(&["*.log"]);
    rig.follower().files.descriptors.capacity = 2;
    for number in 0..100 {
        rig.write(&format!("{number}.log"), "a\n");
    }
    rig.follower().discovery.request(SweepExtent::Everything);
    rig.read();
    let pending = &rig.follower().files.descriptors.pending;
    assert_eq!(pending.single, 32);
    assert_eq!(pending.file_systems.len(), 1);
    rig.commit();
    assert!(
        rig.follower()
            .files
            .descriptors
            .pending
            .file_systems
            .is_empty()
    );
    rig.expect_without_gaps(&"a ".repeat(100));
    assert_eq!(rig.said(Level::Warn, "power cut"), 0);
}

#[test]
fn a_checkpoint_flushes_an_open_file_that_was_read() {
    for (commits, flushes_left) in [(false, 1), (true, 0)] {
        let mut rig = Rig::new(&["f"]);
        rig.write("f", "a\n");
        rig.read();
        let id = rig.uncommitted[0].generation;
        if commits {
            rig.commit();
        }
        rig.follower().files.close(id);
        assert_eq!(
            rig.follower().files.descriptors.pending.single,
            flushes_left
        );
    }
}
