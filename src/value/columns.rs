//! Keys of several columns. The values are joined by tabs and escaped, so that no text from a log
//! can forge a column or a row, and so that the columns can be taken apart again.

use std::borrow::Cow;

use super::scan::{find, find_by, jumbled, matches, padded, within};

const SPECIAL: [u8; 4] = [b'\t', b'\n', b'\r', b'\\'];

/// True of every value that [`push_column`] changes, and of those with other control bytes.
#[inline(always)]
pub fn may_need_escaping(value: &[u8]) -> bool {
    let special = |block: &[u8; 16]| within(block, b'\t', b'\r') | matches(block, [b'\\']);
    match value.len().checked_sub(16) {
        None => special(&jumbled(value)) != 0,
        // Four blocks that overlap cover most values, without a branch on their length.
        Some(last @ ..=48) => {
            [0, last.min(16), last.min(32), last]
                .iter()
                .fold(0, |found, &at| found | special(&padded(&value[at..][..16])))
                != 0
        }
        Some(_) => find_by(value, 0, special).is_some(),
    }
}

/// Appends the escaped value. The caller adds the tabs between columns.
#[inline(always)]
pub fn push_column(key: &mut Vec<u8>, value: &[u8]) {
    match may_need_escaping(value) {
        true => push_escaped(key, value),
        false => key.extend_from_slice(value),
    }
}

#[inline(never)]
fn push_escaped(key: &mut Vec<u8>, value: &[u8]) {
    let mut from = 0;
    while let Some(at) = find(value, from, SPECIAL) {
        key.extend_from_slice(&value[from..at]);
        key.extend_from_slice(match value[at] {
            b'\t' => br"\t",
            b'\n' => br"\n",
            b'\r' => br"\r",
            _ => br"\\",
        });
        from = at + 1;
    }
    key.extend_from_slice(&value[from..]);
}

/// The unescaped values of a key that has columns.
pub fn split_columns(key: &[u8]) -> impl Iterator<Item = Cow<'_, [u8]>> {
    key.split(|&byte| byte == b'\t').map(unescape)
}

fn unescape(column: &[u8]) -> Cow<'_, [u8]> {
    if !column.contains(&b'\\') {
        return Cow::Borrowed(column);
    }
    let mut value = Vec::with_capacity(column.len());
    let mut bytes = column.iter().copied();
    while let Some(byte) = bytes.next() {
        value.push(match byte {
            b'\\' => match bytes.next() {
                Some(b't') => b'\t',
                Some(b'n') => b'\n',
                Some(b'r') => b'\r',
                other => other.unwrap_or(b'\\'),
            },
            _ => byte,
        });
    }
    Cow::Owned(value)
}
