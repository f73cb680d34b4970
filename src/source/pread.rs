//! Reads parts of a file by their offsets, so that any number of readers can share a descriptor.

use std::fs::File;
use std::io;
use std::ops::Range;

/// Appends `wanted` bytes from `offset`, or fewer if the file ends, without zeroing them first.
pub(super) fn append_at(
    file: &File,
    offset: u64,
    wanted: usize,
    buffer: &mut Vec<u8>,
) -> io::Result<usize> {
    buffer.reserve_exact(wanted);
    let mut done = 0;
    while done < wanted {
        let spare = &mut buffer.spare_capacity_mut()[..wanted - done];
        let read = match rustix::io::pread(file, spare, offset + done as u64) {
            Ok(([], _)) => break,
            Ok((filled, _)) => filled.len(),
            Err(rustix::io::Errno::INTR) => continue,
            Err(error) => return Err(error.into()),
        };
        // SAFETY: pread initialised the first `read` bytes of the spare capacity.
        unsafe { buffer.set_len(buffer.len() + read) };
        done += read;
    }
    Ok(done)
}

/// Searches a range of a file backwards. Returns the offset after the last byte that `find` finds
/// in a block, or else the range's start.
pub(super) fn end_of_last(
    file: &File,
    mut range: Range<u64>,
    find: impl Fn(&[u8]) -> Option<usize>,
) -> io::Result<u64> {
    let (mut block, mut length) = (Vec::new(), 64);
    while !range.is_empty() {
        let start = range.end.saturating_sub(length).max(range.start);
        block.clear();
        append_at(file, start, (range.end - start) as usize, &mut block)?;
        if let Some(last) = find(&block) {
            return Ok(start + last as u64 + 1);
        }
        (range.end, length) = (start, 64 << 10);
    }
    Ok(range.start)
}
