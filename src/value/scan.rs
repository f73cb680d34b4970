//! Byte searches for fields a few dozen bytes long, where a call into `memchr` costs more than
//! the search. Those of 64 bytes at a time take the `simd` that a loop over a whole block has chosen,
//! and must be inlined into that loop.

use std::borrow::Cow;

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64};

/// Bit `i` is set where `block[i]` is one of `needles`.
#[inline(always)]
pub fn matches<const N: usize>(block: &[u8; 16], needles: [u8; N]) -> u64 {
    // The baseline is known at compile time, so this inlines to a few instructions.
    dispatch!(Level::baseline(), simd => {
        let block = u8x16::from_slice(simd, block);
        let mut found = block.simd_eq(needles[0]);
        for &needle in &needles[1..] {
            found |= block.simd_eq(needle);
        }
        found.to_bitmask()
    })
}

/// Bit `i` is set where the two differ.
#[inline(always)]
pub fn differences(block: &[u8; 16], other: &[u8; 16]) -> u64 {
    dispatch!(Level::baseline(), simd => {
        u8x16::from_slice(simd, block).simd_eq(u8x16::from_slice(simd, other)).to_bitmask() ^ 0xffff
    })
}

/// Bit `i` is set where `block[i]` is from `first` to `last`.
#[inline(always)]
pub fn within(block: &[u8; 16], first: u8, last: u8) -> u64 {
    dispatch!(Level::baseline(), simd => {
        (u8x16::from_slice(simd, block) - first).simd_le(last - first).to_bitmask()
    })
}

/// For each set of needles, a bit for each of the 64 bytes from `base` that is one. No needle is 0.
#[inline(always)]
pub fn block_matches<const SETS: usize, const N: usize>(
    simd: impl Simd,
    text: &[u8],
    base: usize,
    sets: [[u8; N]; SETS],
) -> [u64; SETS] {
    let rest = &text[base..];
    let mut padded;
    let (block, overlap) = match (rest.first_chunk(), text.last_chunk()) {
        (Some(block), _) => (block, 0),
        _ if rest.is_empty() => return [0; SETS],
        (_, Some(last)) => (last, 64 - rest.len()),
        _ => {
            padded = [0; 64];
            padded[..rest.len()].copy_from_slice(rest);
            (&padded, 0)
        }
    };
    let mut bits = [0; SETS];
    for (bits, needles) in bits.iter_mut().zip(sets) {
        *bits = wide_matches(simd, block, needles) >> overlap;
    }
    bits
}

/// Like [`matches`], for 64 bytes.
#[inline(always)]
fn wide_matches<const N: usize>(simd: impl Simd, block: &[u8], needles: [u8; N]) -> u64 {
    let block = u8x64::from_slice(simd, &block[..64]);
    let mut found = block.simd_eq(needles[0]);
    for &needle in &needles[1..] {
        found |= block.simd_eq(needle);
    }
    found.to_bitmask()
}

/// The first position at or after `from` that holds one of `needles`.
#[inline(always)]
pub fn find<const N: usize>(text: &[u8], from: usize, needles: [u8; N]) -> Option<usize> {
    find_by(text, from, |block| matches(block, needles))
}

/// The same, apart from a loop that seldom needs it. The optimiser would prepare it for every line.
#[inline(never)]
fn find_rarely<const N: usize>(text: &[u8], from: usize, needles: [u8; N]) -> Option<usize> {
    find(text, from, needles)
}

/// The same, for the bytes that `bits_of` picks out of a block.
#[inline(always)]
pub fn find_by(text: &[u8], mut from: usize, bits_of: impl Fn(&[u8; 16]) -> u64) -> Option<usize> {
    while let Some(block) = text.get(from..)?.first_chunk() {
        let found = bits_of(block);
        if found != 0 {
            return Some(from + found.trailing_zeros() as usize);
        }
        from += 16;
    }
    let found = match text.last_chunk() {
        Some(last) => bits_of(last) >> (from + 16 - text.len()),
        None => (bits_of(&padded(text)) & !(u64::MAX << text.len())) >> from,
    };
    (found != 0).then(|| from + found.trailing_zeros() as usize)
}

/// Like [`find`], for what is some dozens of bytes away. Steps of 64 bytes do more work than those of
/// 16, but their number is easier for the processor to guess.
#[inline(always)]
pub fn find_far<const N: usize>(
    simd: impl Simd,
    text: &[u8],
    mut from: usize,
    needles: [u8; N],
) -> Option<usize> {
    let Some(last) = text.len().checked_sub(64) else {
        return find_rarely(text, from, needles);
    };
    while from < text.len() {
        let base = from.min(last);
        let found = wide_matches(simd, &text[base..], needles) >> (from - base);
        if found != 0 {
            return Some(from + found.trailing_zeros() as usize);
        }
        from = base + 64;
    }
    None
}

/// The first 16 bytes of `text`, and zeros for those that it lacks. Loads that overlap are quicker than
/// a call to copy so few.
#[inline(always)]
pub fn padded(text: &[u8]) -> [u8; 16] {
    if let Some(&block) = text.first_chunk() {
        return block;
    }
    let whole = match (text.first_chunk(), text.last_chunk()) {
        (Some(&head), Some(&tail)) => {
            u128::from(u64::from_le_bytes(head))
                | u128::from(u64::from_le_bytes(tail)) << (8 * (text.len() - 8))
        }
        _ => short_word(text).into(),
    };
    whole.to_le_bytes()
}

/// Each of up to 16 bytes somewhere in a block, and otherwise zeros. That is quicker than [`padded`].
#[inline(always)]
pub fn jumbled(text: &[u8]) -> [u8; 16] {
    let word = |bytes| u128::from(u64::from_le_bytes(bytes));
    match (text.first_chunk(), text.last_chunk()) {
        (Some(&head), Some(&tail)) => word(head) | word(tail) << 64,
        _ => short_word(text).into(),
    }
    .to_le_bytes()
}

/// Comparing a few bytes is quicker than a call to do so.
#[inline(always)]
pub fn are_equal(text: &[u8], other: &[u8]) -> bool {
    #[inline(always)]
    fn have_same_ends<const N: usize>(text: &[u8], other: &[u8]) -> bool {
        (text.first_chunk::<N>() == other.first_chunk())
            & (text.last_chunk::<N>() == other.last_chunk())
    }
    text.len() == other.len()
        && match text.len() {
            8..=16 => have_same_ends::<8>(text, other),
            ..4 => short_word(text) == short_word(other),
            4..8 => have_same_ends::<4>(text, other),
            17..=32 => have_same_ends::<16>(text, other),
            _ => text == other,
        }
}

/// Up to eight bytes as one number, with the first lowest.
#[inline(always)]
pub fn short_word(text: &[u8]) -> u64 {
    debug_assert!(text.len() <= 8);
    let byte = |at: usize| u64::from(text[at]) << (8 * at);
    match (text.first_chunk(), text.last_chunk()) {
        (Some(&head), Some(&tail)) => {
            u64::from(u32::from_le_bytes(head))
                | u64::from(u32::from_le_bytes(tail)) << (8 * (text.len() - 4))
        }
        _ if text.is_empty() => 0,
        _ => byte(0) | byte(text.len() / 2) | byte(text.len() - 1),
    }
}

/// Where the word at `from` ends: at the next space, or with the text.
#[inline(always)]
pub fn word_end(text: &[u8], from: usize) -> usize {
    find(text, from, [b' ']).unwrap_or(text.len())
}

/// The first position at or after `from` whose byte is not `wanted`.
#[inline(always)]
pub fn skip(text: &[u8], mut from: usize, wanted: impl Fn(&u8) -> bool) -> usize {
    while text.get(from).is_some_and(&wanted) {
        from += 1;
    }
    from
}

/// The next double quote that no backslash escapes, and whether any escape came before it.
#[inline(always)]
pub fn closing_quote(text: &[u8], from: usize) -> Option<(usize, bool)> {
    closing_quote_by(
        text,
        from,
        #[inline(always)]
        |from| find(text, from, QUOTE_OR_ESCAPE),
    )
}

/// The same, for a value that is likely to be long.
#[inline(always)]
pub fn far_closing_quote(simd: impl Simd, text: &[u8], from: usize) -> Option<(usize, bool)> {
    closing_quote_by(
        text,
        from,
        #[inline(always)]
        |from| find_far(simd, text, from, QUOTE_OR_ESCAPE),
    )
}

const QUOTE_OR_ESCAPE: [u8; 2] = *b"\"\\";

#[inline(always)]
fn closing_quote_by(
    text: &[u8],
    mut from: usize,
    next: impl Fn(usize) -> Option<usize>,
) -> Option<(usize, bool)> {
    let mut escaped = false;
    loop {
        let at = next(from)?;
        if text[at] == b'"' {
            return Some((at, escaped));
        }
        escaped = true;
        from = at + 2;
    }
}

/// Whether `text` starts in this shape, in which a digit stands for any digit up to it, and `_` for
/// any byte. So `29:59` is a time of day.
#[inline(always)]
pub fn starts_like<const N: usize>(text: &[u8], shape: &[u8; N]) -> bool {
    let fits = |(&byte, &wanted): (&u8, &u8)| match wanted {
        b'_' => true,
        b'0'..=b'9' => (b'0'..=wanted).contains(&byte),
        _ => byte == wanted,
    };
    (text.first_chunk::<N>()).is_some_and(|start| start.iter().zip(shape).all(fits))
}

/// Without the byte-order mark that it may start with.
#[inline]
pub fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

#[inline]
pub fn without_last_spaces(text: &[u8]) -> &[u8] {
    let last = text.iter().rposition(|&byte| byte != b' ');
    &text[..last.map_or(0, |last| last + 1)]
}

const ESCAPE: u8 = 0x1b;

#[inline]
pub fn has_colours(text: &[u8]) -> bool {
    memchr::memchr(ESCAPE, text).is_some()
}

/// Past the terminal's control sequences at `at`, which set colours or clear the line.
pub fn past_colours(line: &[u8], mut at: usize) -> usize {
    while let [ESCAPE, b'[' | b'(', ..] = line[at..] {
        let letter = skip(line, at + 2, |byte| (b'0'..=b'?').contains(byte));
        at = line.len().min(letter + 1);
    }
    at
}

pub fn uncoloured(text: &[u8]) -> Cow<'_, [u8]> {
    if !has_colours(text) {
        return text.into();
    }
    let mut plain = Vec::with_capacity(text.len());
    let mut from = past_colours(text, 0);
    while from < text.len() {
        let end = find(text, from + 1, [ESCAPE]).unwrap_or(text.len());
        plain.extend_from_slice(&text[from..end]);
        from = past_colours(text, end);
    }
    plain.into()
}

pub fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub fn all_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

/// Splits what follows a `$` into `name` or `{name}`, and the rest.
pub fn split_variable(text: &str) -> (&str, &str) {
    let braced = text
        .strip_prefix('{')
        .and_then(|inner| inner.split_once('}'));
    let name_end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    braced.unwrap_or(text.split_at(name_end.unwrap_or(text.len())))
}
