//! Writes a whole file, or leaves the earlier one as it is.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{FallocateFlags, fallocate};

/// Whether `path` names an open descriptor, such as /dev/stdout, whatever file that may lead to.
fn is_descriptor(path: &Path) -> bool {
    let directories = ["/dev", "/dev/fd", "/proc/self/fd"].map(Path::new);
    path.parent().is_some_and(|dir| directories.contains(&dir))
}

/// Fails if the file at `path` holds anything that does not begin with `expected`.
pub fn check_destination(path: &Path, expected: &[u8]) -> Result<()> {
    let mut opening = Vec::new();
    if path.is_file() && !is_descriptor(path) {
        File::open(path)?
            .take(expected.len() as u64)
            .read_to_end(&mut opening)?;
    }
    anyhow::ensure!(
        opening.is_empty() || opening == expected,
        "the file exists and is no report, so it is not overwritten"
    );
    Ok(())
}

pub fn write_report(path: &Path, text: &str) -> Result<()> {
    write_file(path, text.as_bytes())
        .with_context(|| format!("cannot write the report {}", path.display()))
}

/// Keeps the mode and owner of an earlier file, and a symlink that leads to it.
pub fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existed = path.exists();
    if is_descriptor(path) || existed && !path.is_file() {
        return fs::write(path, bytes);
    }
    let earlier = (File::options().write(true).create(true).truncate(false)).open(path)?;
    // An empty file has nothing to keep, and the program that made it may be holding it open.
    if existed && earlier.metadata()?.len() == 0 {
        return overwrite(&earlier, bytes).inspect_err(|_| _ = earlier.set_len(0));
    }
    let path = path.canonicalize()?;
    let written = match replace(&path, &earlier, bytes) {
        // Only the file itself may be written, as when it is mounted into a container.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::PermissionDenied
                    | ErrorKind::ReadOnlyFilesystem
                    | ErrorKind::ResourceBusy
            ) =>
        {
            overwrite(&earlier, bytes)
        }
        replaced => replaced,
    };
    if written.is_err() && !existed {
        let _ = fs::remove_file(&path);
    }
    written
}

fn replace(path: &Path, earlier: &File, bytes: &[u8]) -> io::Result<()> {
    let metadata = earlier.metadata()?;
    let new = tempfile::NamedTempFile::with_prefix_in(".topnd-", path.parent().unwrap_or(path))?;
    let mut file = new.as_file();
    fchown(file, Some(metadata.uid()), Some(metadata.gid()))?;
    file.set_permissions(metadata.permissions())?;
    file.write_all(bytes)?;
    file.sync_all()?;
    new.persist(path)?;
    Ok(())
}

/// Takes the space first, so that a full disk shows before a byte has changed.
fn overwrite(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    let length = bytes.len() as u64;
    match fallocate(file, FallocateFlags::KEEP_SIZE, 0, length) {
        Ok(()) | Err(rustix::io::Errno::OPNOTSUPP) => {}
        Err(error) => return Err(error.into()),
    }
    file.write_all(bytes)?;
    file.set_len(length)
}
