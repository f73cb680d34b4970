//! `route` and `mask`, which put placeholders where a path or a message has ids, addresses and
//! numbers. Both go through the text once and judge each word by its characters alone.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::value::scan::{all_digits, find, find_by, matches, skip, within};

const UUID_BYTES: usize = 36;
const LONGEST_ADDRESS: usize = 45;

pub fn route(value: &[u8], out: &mut Vec<u8>) {
    let path = &value[..find(value, 0, [b'?', b'#']).unwrap_or(value.len())];
    // Every id has a digit or a dash, so other segments are passed over.
    let marks = |block: &[u8; 16]| within(block, b'0', b'9') | matches(block, [b'-']);
    let mut from = 0;
    let mut copied = 0;
    while let Some(mark) = find_by(path, from, marks) {
        from = path[..mark]
            .iter()
            .rposition(|&byte| byte == b'/')
            .map_or(0, |slash| slash + 1);
        let stem_end = find(path, from, [b'.', b'/']).unwrap_or(path.len());
        let end = match path.get(stem_end) {
            Some(b'.') => find(path, stem_end, [b'/']).unwrap_or(path.len()),
            _ => stem_end,
        };
        // `42.json` is an id with an extension; `1.2.3` is a version.
        let has_stem =
            stem_end == end || path.get(stem_end + 1).is_some_and(u8::is_ascii_alphabetic);
        // Sought in all of the path, since a search in a few bytes has branches that cannot be guessed.
        let not_digits = |block: &[u8; 16]| within(block, b'0', b'9') ^ 0xffff;
        let digits_end = find_by(path, from, not_digits).unwrap_or(path.len());
        let is_number = from < stem_end && digits_end == stem_end;
        if has_stem && (is_number || is_other_id(&path[from..stem_end])) {
            out.extend_from_slice(&path[copied..from]);
            out.extend_from_slice(b":id");
            copied = stem_end;
        }
        from = end + 1;
    }
    out.extend_from_slice(&path[copied..]);
}

fn is_other_id(segment: &[u8]) -> bool {
    let is_token = || {
        segment.len() >= 20
            && segment.iter().all(u8::is_ascii_alphanumeric)
            && segment.iter().filter(|byte| byte.is_ascii_digit()).count() >= 2
    };
    is_uuid(segment) || is_hex(segment) || is_token()
}

fn is_uuid(text: &[u8]) -> bool {
    text.len() == UUID_BYTES
        && text.iter().enumerate().all(|(at, byte)| match at {
            8 | 13 | 18 | 23 => *byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        })
}

/// Hex digits that are no word: seven, as in a short commit id, or more, with a decimal digit.
fn is_hex(word: &[u8]) -> bool {
    match word {
        [b'0', b'x' | b'X', digits @ ..] => {
            !digits.is_empty() && digits.iter().all(u8::is_ascii_hexdigit)
        }
        _ => {
            word.len() >= 7
                && word.iter().all(u8::is_ascii_hexdigit)
                && word.iter().any(u8::is_ascii_digit)
        }
    }
}

pub fn mask(value: &[u8], out: &mut Vec<u8>) {
    let mut at = 0;
    while let Some(&byte) = value.get(at) {
        let may_start = byte.is_ascii_alphanumeric() || byte == b':';
        if may_start && let Some((length, placeholder)) = compound(value, at) {
            out.extend_from_slice(placeholder);
            at += length;
        } else if byte.is_ascii_alphanumeric() {
            at = mask_word(value, at, out);
        } else {
            out.push(byte);
            at += 1;
        }
    }
}

/// The length and placeholder of the UUID or address that starts at `at`.
fn compound(value: &[u8], at: usize) -> Option<(usize, &'static [u8])> {
    let rest = &value[at..value.len().min(at + LONGEST_ADDRESS + 1)];
    let ends_word = |length: usize| !rest.get(length).is_some_and(u8::is_ascii_alphanumeric);
    if rest.get(..UUID_BYTES).is_some_and(is_uuid) && ends_word(UUID_BYTES) {
        return Some((UUID_BYTES, b"<uuid>"));
    }
    let run = |wanted: fn(&u8) -> bool| {
        let length = skip(rest, 0, wanted);
        let text = str::from_utf8(&rest[..length])
            .ok()
            .filter(|_| length >= 3 && ends_word(length))?;
        // Punctuation after an address is not part of it.
        let text = text.trim_end_matches('.');
        Some(
            text.strip_suffix(':')
                .filter(|cut| !cut.ends_with(':'))
                .unwrap_or(text),
        )
    };
    if let Some(text) = run(|byte| byte.is_ascii_digit() || *byte == b'.')
        && text.parse::<Ipv4Addr>().is_ok()
    {
        return Some((text.len(), b"<ip>"));
    }
    let text = run(|byte| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.'))?;
    let follows_word = at > 0 && value[at - 1].is_ascii_alphanumeric();
    if !follows_word
        && text.contains(|c: char| c.is_ascii_digit())
        && text.parse::<Ipv6Addr>().is_ok()
    {
        return Some((text.len(), b"<ip>"));
    }
    let is_mac = text.len() == 17 && text.split(':').all(|pair| pair.len() == 2);
    is_mac.then_some((text.len(), b"<mac>"))
}

/// Masks the word at `at`, and returns where it ends.
fn mask_word(value: &[u8], mut at: usize, out: &mut Vec<u8>) -> usize {
    let word = &value[at..skip(value, at, u8::is_ascii_alphanumeric)];
    if is_hex(word) && !all_digits(word) {
        out.extend_from_slice(b"<hex>");
        return at + word.len();
    }
    while let Some(&byte) = value.get(at).filter(|byte| byte.is_ascii_alphanumeric()) {
        if byte.is_ascii_digit() {
            at = skip(value, at, u8::is_ascii_digit);
            while let [b'.', b'0'..=b'9', ..] = value[at..] {
                at = skip(value, at + 1, u8::is_ascii_digit);
            }
            out.extend_from_slice(b"<n>");
        } else {
            out.push(byte);
            at += 1;
        }
    }
    at
}
