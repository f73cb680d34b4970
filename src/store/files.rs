//! Creates a store's directory and the files in it: its group may read them, and others not.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

const MODE: u32 = 0o640;

pub fn create_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(dir)
}

/// Fails if the file exists, so no link is followed. Root gives the file to the directory's
/// owner, who would otherwise be locked out of their own store.
pub(super) fn create_in(dir: &Path, name: &str) -> io::Result<File> {
    let file = OpenOptions::new()
        .read(true)
        .write(true)
        .create_new(true)
        .mode(MODE)
        .open(dir.join(name))?;
    let (owner, maker) = (fs::metadata(dir)?, file.metadata()?.uid());
    if maker == 0 && owner.uid() != 0 {
        file.set_permissions(Permissions::from_mode(MODE))?;
        fchown(&file, Some(owner.uid()), Some(owner.gid()))?;
    }
    Ok(file)
}
