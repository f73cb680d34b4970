//! Keys waiting to be hashed together.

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
        match from.first_chunk::<128>() {
            Some(fixed) if len <= fixed.len() => {
                let end = out.len() + len;
                out.extend_from_slice(fixed);
                out.truncate(end);
            }
            _ => out.extend_from_slice(&from[..len]),
        }
    }
}
