//! The lines of a generation that `forget` has erased, which no reading may count again.
//!
//! An erasure has their numbers and nothing of their text. Numbers survive rotation and compression. A
//! mark finds them again in a copy, and the *anchors*, which are the lines beside them, in an edited file.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};

use roaring::RoaringTreemap;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::mark::Mark;
use super::trail::{Landmark, bytes_from_base64, bytes_to_base64};
use crate::source::chunker::Chunk;

/// With more than this, an erasure has none.
const MOST_ANCHORS: usize = 1 << 13;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ErasureId(pub u64);

/// What one `forget` has found in one generation. Lines are numbered from 1.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Erasure {
    pub lines: LineSet,
    /// Those of them that each view of that time loses, by its fingerprint. Any other loses all.
    pub by_view: BTreeMap<u32, LineSet>,
    /// Those of them that only may hold what was erased.
    pub doubtful: LineSet,
    /// Lines that could not be looked at, which every view loses.
    pub unseen: Range<u64>,
    /// A file that starts like this has the same lines.
    pub(super) mark: Option<Mark>,
    pub(super) anchors: Vec<Landmark>,
}

/// A place between two lines, by how many come before it in the old file and in the edited one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cut {
    pub old: u64,
    pub new: u64,
}

impl Erasure {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.unseen.is_empty()
    }

    /// The numbers of the lines that could be anchors, in order.
    pub(super) fn neighbours(&self) -> Vec<u64> {
        let beside = self.lines.iter().flat_map(|line| [line - 1, line + 1]);
        let kept = beside.filter(|&line| line > 0 && !self.lines.contains(line));
        let mut numbers: Vec<_> = kept.take(MOST_ANCHORS + 1).collect();
        if numbers.len() > MOST_ANCHORS {
            numbers.clear();
        }
        numbers.dedup();
        numbers
    }

    /// The same lines in an edited file. The `cuts` are in order, and the first is the start. Where they
    /// leave open which lines between two of them are the erased ones, all of those are.
    pub(super) fn moved(&self, cuts: &[Cut]) -> Erasure {
        let last = cuts.last().copied().unwrap_or_default();
        let at_most = |old: u64| match cuts.iter().find(|cut| cut.old >= old) {
            Some(cut) => cut.new,
            None => last.new.saturating_add(old - last.old),
        };
        let old = self.lines.max().unwrap_or(0).max(last.old);
        let end = Cut {
            old,
            new: at_most(old).max(last.new),
        };
        let mut doubtful = LineSet::default();
        let mut moved = |lines: &LineSet| {
            let mut moved = LineSet::default();
            for (from, to) in cuts.iter().zip(cuts.iter().skip(1).chain([&end])) {
                let count = lines.rank(to.old) - lines.rank(from.old);
                if count > 0 {
                    moved.insert_range(from.new + 1..to.new + 1);
                    if count < (to.old - from.old).max(to.new - from.new) || to.old > last.old {
                        doubtful.insert_range(from.new + 1..to.new + 1);
                    }
                }
            }
            moved
        };
        let lines = moved(&self.lines);
        let by_view = (self.by_view.iter())
            .map(|(&view, lines)| (view, moved(lines)))
            .collect();
        let were_doubtful = moved(&self.doubtful);
        Erasure {
            lines,
            by_view,
            doubtful: LineSet(doubtful.0 | were_doubtful.0),
            unseen: match self.unseen.is_empty() {
                true => 0..0,
                false => 1..at_most(self.unseen.end - 1).saturating_add(1),
            },
            ..Erasure::default()
        }
    }
}

/// All the erasures of one generation.
pub struct Erased<'a>(pub(super) Vec<&'a Erasure>);

impl Erased<'_> {
    /// The lines of a chunk that the view with this fingerprint must not count.
    pub fn left_out_by(&self, fingerprint: impl FnOnce() -> u32, chunk: &Chunk) -> RoaringTreemap {
        if self.0.is_empty() {
            return RoaringTreemap::new();
        }
        self.among(chunk.line_numbers(), Some(fingerprint()))
    }

    /// Those of these lines that some view must not count.
    pub fn all_in(&self, numbers: Range<u64>) -> RoaringTreemap {
        self.among(numbers, None)
    }

    fn among(&self, numbers: Range<u64>, fingerprint: Option<u32>) -> RoaringTreemap {
        let mut all = RoaringTreemap::new();
        all.insert_range(numbers.clone());
        let mut found = RoaringTreemap::new();
        for erasure in &self.0 {
            let own = fingerprint.and_then(|view| erasure.by_view.get(&view));
            found |= all.clone() & &own.unwrap_or(&erasure.lines).0;
            let unseen = &erasure.unseen;
            found.insert_range(numbers.start.max(unseen.start)..numbers.end.min(unseen.end));
        }
        found
    }

    /// Whether any of these lines may hold nothing of what was erased.
    pub fn has_doubt(&self, lines: &RoaringTreemap) -> bool {
        (self.0.iter()).any(|erasure| {
            (lines.iter())
                .any(|line| erasure.unseen.contains(&line) || erasure.doubtful.contains(line))
        })
    }
}

/// Line numbers, stored as a roaring bitmap in base64.
#[derive(Clone, Default)]
pub struct LineSet(RoaringTreemap);

impl Deref for LineSet {
    type Target = RoaringTreemap;

    fn deref(&self) -> &RoaringTreemap {
        &self.0
    }
}

impl DerefMut for LineSet {
    fn deref_mut(&mut self) -> &mut RoaringTreemap {
        &mut self.0
    }
}

impl Serialize for LineSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        (self.0.serialize_into(&mut bytes)).map_err(serde::ser::Error::custom)?;
        bytes_to_base64(&bytes, serializer)
    }
}

impl<'de> Deserialize<'de> for LineSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = bytes_from_base64(deserializer)?;
        (RoaringTreemap::deserialize_from(&bytes[..]).map(Self)).map_err(D::Error::custom)
    }
}
