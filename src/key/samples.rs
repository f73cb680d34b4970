//! What one line counts as in each strand of a view with measures.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Samples {
    /// Each a value, a tab and the key, end to end.
    pub(super) pairs: Vec<u8>,
    /// Beside the strands: where its pair ends, and its sum. `None` where the value is missing.
    ends: Vec<Option<(usize, i128)>>,
}

impl Samples {
    /// Ends the next strand's sample, whose pair, if it has one, has been added.
    #[inline]
    pub(super) fn end(&mut self, sum: i128) {
        self.ends.push(Some((self.pairs.len(), sum)));
    }

    #[inline]
    pub(super) fn skip(&mut self) {
        self.ends.push(None);
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.pairs.clear();
        self.ends.clear();
    }

    /// The index of each strand that the line of `key` has a value for, its key there, and its sum.
    #[inline]
    pub fn iter<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = (usize, &'a [u8], i128)> {
        let mut start = 0;
        self.ends
            .iter()
            .enumerate()
            .filter_map(move |(strand, end)| {
                let (end, sum) = (*end)?;
                let pair = &self.pairs[std::mem::replace(&mut start, end)..end];
                Some((strand, if pair.is_empty() { key } else { pair }, sum))
            })
    }
}
