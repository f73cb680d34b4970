//! Creates the files in a store's directory.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

const MODE: u32 = 0o640;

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
