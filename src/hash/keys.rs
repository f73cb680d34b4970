//! Keys waiting to be hashed together.

/// Most keys of a view fit the same one of these.
const SHORT_COPY: usize = 32;
const LONG_COPY: usize = 128;

/// Where a key is in its [`KeyBatch`].
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub start: u32,
    pub len: u32,
}

/// Keys in one buffer, under 4 GiB in all. A key may have a *label* of the caller's before it.
#[derive(Default)]
pub struct KeyBatch {
    pub(super) text: Vec<u8>,
    pub(super) extents: Vec<Extent>,
}

impl KeyBatch {
    pub fn in_buffer(text: Vec<u8>, keys: usize) -> KeyBatch {
        let extents = Vec::with_capacity(keys);
        KeyBatch { text, extents }
    }

    #[inline(always)]
    pub fn push(&mut self, key: &[u8]) {
        self.extents.push(Extent {
            start: self.text.len() as u32,
            len: key.len() as u32,
        });
        self.text.extend_from_slice(key);
    }

    #[inline(always)]
    pub fn extend(&mut self, keys: &[&[u8]]) {
        let mut end = self.text.len() as u32;
        self.extents.extend(keys.iter().map(|key| {
            let len = key.len() as u32;
            end += len;
            Extent {
                start: end - len,
                len,
            }
        }));
        keys.iter().for_each(|key| self.text.extend_from_slice(key));
    }

    /// The label is at what [`text_bytes`](Self::text_bytes) was before.
    #[inline(always)]
    pub fn push_labelled(&mut self, label: &[u8], key: &[u8]) {
        self.text.extend_from_slice(label);
        self.push(key);
    }

    /// A label, its key, and all that follows.
    #[inline(always)]
    pub fn text_from(&mut self, offset: usize) -> &mut [u8] {
        &mut self.text[offset..]
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &[u8] {
        let extent = self.extents[index];
        &self.text[extent.start as usize..][..extent.len as usize]
    }

    pub fn len(&self) -> usize {
        self.extents.len()
    }

    /// The memory in use, with room for a hash of each key.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.len() * size_of::<(Extent, super::Hash)>()
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.extents.clear();
    }

    /// Appends a key to `out`. Lengths vary from key to key, so `memcpy` would spend its time on
    /// mispredicted branches; copying a fixed amount and dropping the excess has none.
    #[inline(always)]
    pub fn append_to(&self, index: usize, out: &mut Vec<u8>) {
        let extent = self.extents[index];
        let from = &self.text[extent.start as usize..];
        let len = extent.len as usize;
        let end = out.len() + len;
        match from.first_chunk::<LONG_COPY>() {
            Some(fixed) if len <= SHORT_COPY => out.extend_from_slice(&fixed[..SHORT_COPY]),
            Some(fixed) if len <= LONG_COPY => out.extend_from_slice(fixed),
            _ => out.extend_from_slice(&from[..len]),
        }
        out.truncate(end);
    }

    /// An address in each cache line that [`append_to`](Self::append_to) reads first.
    #[inline(always)]
    pub fn copied_for(&self, index: usize) -> [*const u8; 3] {
        let Extent { start, len } = self.extents[index];
        let copied = if len as usize <= SHORT_COPY {
            SHORT_COPY
        } else {
            LONG_COPY
        };
        let text = self.text.as_ptr().wrapping_add(start as usize);
        [0, copied / 2, copied - 1].map(|at| text.wrapping_add(at))
    }
}
