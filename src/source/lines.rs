//! Splits a chunk into lines.
//!
//! A call to `memchr` costs more than scanning a short line, so newlines are found 64 bytes at a
//! time as a bitmask, and `memchr` only crosses the long stretches that have none.

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

const BLOCK: usize = 64;
/// Blocks without a newline after which a line is long enough for `memchr` to pay.
const BLOCKS_BEFORE_MEMCHR: usize = 4;

/// Each line's start and its bytes, without the LF or CRLF.
#[inline]
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    LineIter {
        bytes,
        start: 0,
        scanned: 0,
        newlines: 0,
    }
}

struct LineIter<'a> {
    bytes: &'a [u8],
    start: usize,
    /// The end of the block that `newlines` describes.
    scanned: usize,
    /// One bit for each newline of that block that has not been returned.
    newlines: u64,
}

impl LineIter<'_> {
    #[inline(always)]
    fn next_newline(&mut self) -> Option<usize> {
        let mut blocks = 0;
        while self.newlines == 0 {
            let rest = self.bytes.get(self.scanned..)?;
            match rest.first_chunk() {
                Some(block) if blocks < BLOCKS_BEFORE_MEMCHR => {
                    self.newlines = newline_mask(block);
                    self.scanned += BLOCK;
                    blocks += 1;
                }
                _ => {
                    let newline = self.scanned + memchr::memchr(b'\n', rest)?;
                    self.scanned = newline + 1;
                    return Some(newline);
                }
            }
        }
        let newline = self.scanned - BLOCK + self.newlines.trailing_zeros() as usize;
        self.newlines &= self.newlines - 1;
        Some(newline)
    }
}

impl<'a> Iterator for LineIter<'a> {
    type Item = (usize, &'a [u8]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let start = self.start;
        if start >= self.bytes.len() {
            return None;
        }
        let end = self.next_newline().unwrap_or(self.bytes.len());
        self.start = end + 1;
        let line = &self.bytes[start..end];
        Some((start, line.strip_suffix(b"\r").unwrap_or(line)))
    }
}

#[inline(always)]
fn newline_mask(block: &[u8; BLOCK]) -> u64 {
    #[inline(always)]
    fn mask<S: Simd>(simd: S, block: &[u8; BLOCK]) -> u64 {
        u8x64::from_slice(simd, block).simd_eq(b'\n').to_bitmask()
    }
    dispatch!(const { Level::baseline() }, simd => mask(simd, block))
}

pub fn count_newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
