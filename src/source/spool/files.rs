//! Creates a spool's directory and files so that every appender, and the daemon, can use them.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use super::{LOCK_FILE, Spool};

/// Creates the spool if need be, and opens its lock file.
pub fn prepare(spool_dir: &Path, spool: &Spool) -> io::Result<File> {
    create_shared_directory(spool_dir)?;
    create_shared_directory(&spool.directory)?;
    let path = spool.directory.join(LOCK_FILE);
    match create_shared_file(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            no_follow().append(true).open(path)
        }
        created => created,
    }
}

/// Gives a new directory its parent's group, so that the daemon can empty it whoever made it.
fn create_shared_directory(path: &Path) -> io::Result<()> {
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    let parent = parent.unwrap_or(Path::new("."));
    fs::create_dir_all(parent)?;
    match fs::create_dir(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
        created => created?,
    }
    let directory = no_follow().read(true).open(path)?;
    let parent = File::open(parent)?;
    // Refused to a user outside that group, whose own group then has to do.
    let _ = fchown(&directory, None, Some(parent.metadata()?.gid()));
    directory.set_permissions(Permissions::from_mode(0o2770))?;
    parent.sync_all()
}

pub fn create_shared_file(path: &Path) -> io::Result<File> {
    let file = no_follow().append(true).create_new(true).open(path)?;
    // Not left to the directory's setgid bit, which systemd clears when it takes a directory over.
    let group = fs::metadata(path.with_file_name("."))?.gid();
    let _ = fchown(&file, None, Some(group));
    file.set_permissions(Permissions::from_mode(0o660))?;
    Ok(file)
}

/// An appender may be root, in a directory that others can write.
pub fn no_follow() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.custom_flags(libc::O_NOFOLLOW);
    options
}
