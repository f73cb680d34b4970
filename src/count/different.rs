//! The different keys among some lines, where it is known which lines have the same key. Only those are looked up.

use super::combiner::{KEYS_AT_ONCE, Keys};
use super::group::Group;
use crate::expr::MOST_ROWS;

/// A key comes again wherever its group has changed.
pub struct DifferentKeys<'a> {
    keys: [&'a [u8]; KEYS_AT_ONCE],
    groups: [Group; KEYS_AT_ONCE],
    positions: [u64; KEYS_AT_ONCE],
}

impl<'a> DifferentKeys<'a> {
    pub fn new() -> DifferentKeys<'a> {
        DifferentKeys {
            keys: [&[]; KEYS_AT_ONCE],
            groups: [0; KEYS_AT_ONCE],
            positions: [0; KEYS_AT_ONCE],
        }
    }

    /// Finds them among `all`, and fills `indexes` with where each line's key is among them.
    #[inline(always)]
    pub fn among(&mut self, all: Keys<'a>, firsts: &[u16], indexes: &mut [usize]) -> Keys<'_> {
        let mut len = 0;
        let mut latest = [u16::MAX; MOST_ROWS];
        let lines = indexes.iter_mut().zip(firsts).zip(all.groups);
        for (line, ((index, &first), &group)) in lines.enumerate() {
            let latest = &mut latest[usize::from(first) % MOST_ROWS];
            if self.groups.get(usize::from(*latest)) != Some(&group) {
                *latest = len as u16;
                self.keys[len] = all.texts[line];
                self.groups[len] = group;
                self.positions[len] = all.positions[line];
                len += 1;
            }
            *index = (*latest).into();
        }
        Keys {
            texts: &self.keys[..len],
            groups: &self.groups[..len],
            positions: &self.positions[..len],
        }
    }
}
