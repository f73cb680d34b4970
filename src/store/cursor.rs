//! Reading one run forwards: its records, its text and its head.

use super::page::{Kind, StoredPage, missing_page};
use super::run::RunId;
use super::{Layout, Record, Result, Run, Snapshot, StoreError, filter};
use crate::hash::Hash;

fn torn_record() -> StoreError {
    StoreError::damaged("a page ends inside a record")
}

pub(super) struct Cursor<'a> {
    snapshot: &'a Snapshot,
    run: RunId,
    layout: Layout,
    ceiling: Hash,
    /// The lowest hash not yet visited; `None` after the highest.
    next: Option<Hash>,
    /// The current page, and how many of its bytes are unread.
    page: Option<(StoredPage, usize)>,
}

impl<'a> Cursor<'a> {
    pub fn new(snapshot: &'a Snapshot, run: &Run, layout: Layout) -> Cursor<'a> {
        Cursor {
            snapshot,
            run: run.id,
            layout,
            ceiling: run.ceiling(),
            next: Some(run.floor),
            page: None,
        }
    }

    pub fn skip_to(&mut self, hash: Hash) {
        self.next = self.next.map(|next| next.max(hash));
    }

    /// Lets go of the current page, which is read again if it is needed.
    pub fn release(&mut self) {
        self.page = None;
    }

    /// Visits the remaining records whose hash is at most `through`.
    #[inline]
    pub fn each_through(
        &mut self,
        through: Hash,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let through = through.min(self.ceiling);
        while let Some(next) = self.next.filter(|&next| next <= through) {
            let (page, unread) = match &mut self.page {
                Some(current) if current.0.last >= next => current,
                stale => {
                    let page = self.snapshot.page(self.run, Kind::Records, next)?;
                    let unread = page.body_covering(next)?.len();
                    stale.insert((page, unread))
                }
            };
            let payload = page.payload();
            let mut bytes = &payload[payload.len() - *unread..];
            while bytes
                .first_chunk()
                .is_some_and(|hash| Hash::from_le_bytes(*hash) <= through)
            {
                let record = self.layout.decode(&mut bytes).ok_or_else(torn_record)?;
                if record.hash >= next {
                    visit(record)?;
                }
            }
            *unread = bytes.len();
            self.next = page.last.min(through).checked_add(1);
        }
        Ok(())
    }
}

/// Finds keys in one run. They must be asked for in ascending order of hash.
pub struct Lookup<'a> {
    cursor: Cursor<'a>,
    filter: Option<StoredPage>,
}

impl<'a> Lookup<'a> {
    pub fn new(snapshot: &'a Snapshot, run: &Run, layout: Layout) -> Lookup<'a> {
        Lookup {
            cursor: Cursor::new(snapshot, run, layout),
            filter: None,
        }
    }

    #[inline]
    pub fn find(&mut self, hash: Hash) -> Result<Option<Record>> {
        let held = self.cursor.next.is_some_and(|next| next <= hash) && hash <= self.cursor.ceiling;
        if !held || self.cursor.layout.indexed && !self.passes_filter(hash)? {
            return Ok(None);
        }
        let mut found = None;
        self.cursor.skip_to(hash);
        self.cursor.each_through(hash, |record| {
            found = Some(record);
            Ok(())
        })?;
        Ok(found)
    }

    #[inline]
    pub(super) fn passes_filter(&mut self, hash: Hash) -> Result<bool> {
        let page = match &mut self.filter {
            Some(page) if page.last >= hash => page,
            stale => stale.insert(self.cursor.snapshot.page(
                self.cursor.run,
                Kind::Filter,
                hash,
            )?),
        };
        Ok(filter::may_contain(page.body_covering(hash)?, hash))
    }
}

/// Reads key text. Quick while it stays in one run and moves forwards.
pub struct TextReader<'a> {
    snapshot: &'a Snapshot,
    /// The current page, with its run and the offset of its first byte.
    page: Option<(RunId, u64, StoredPage)>,
}

impl<'a> TextReader<'a> {
    pub fn new(snapshot: &'a Snapshot) -> TextReader<'a> {
        TextReader {
            snapshot,
            page: None,
        }
    }

    /// `buffer` is used only for text that crosses pages.
    #[inline]
    pub fn read<'b>(
        &'b mut self,
        run: RunId,
        offset: u64,
        len: u32,
        buffer: &'b mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        let len = len as usize;
        if len == 0 {
            return Ok(&[]);
        }
        if self.page_from(run, offset)?.len() >= len {
            return Ok(&self.page_from(run, offset)?[..len]);
        }
        buffer.clear();
        while buffer.len() < len {
            let text = self.page_from(run, offset + buffer.len() as u64)?;
            buffer.extend_from_slice(&text[..text.len().min(len - buffer.len())]);
        }
        Ok(buffer)
    }

    /// The text from `offset` to the end of its page; never empty.
    #[inline]
    fn page_from(&mut self, run: RunId, offset: u64) -> Result<&[u8]> {
        self.page.take_if(|(held, start, page)| {
            *held != run || offset < *start || page.last < offset.into()
        });
        let (_, start, page) = match &mut self.page {
            Some(current) => current,
            empty => {
                let page = self.snapshot.page(run, Kind::Text, offset.into())?;
                let start = (page.last as u64 + 1).checked_sub(page.payload().len() as u64);
                empty.insert((
                    run,
                    start
                        .filter(|&start| start <= offset)
                        .ok_or_else(missing_page)?,
                    page,
                ))
            }
        };
        Ok(&page.payload()[(offset - *start) as usize..])
    }
}

impl Snapshot {
    /// The records of `run` whose measure is above its cut, in hash order.
    pub fn head(&self, run: &Run, layout: Layout) -> Result<Vec<Record>> {
        let mut head = Vec::new();
        if run.cut.is_none() {
            Cursor::new(self, run, layout).each_through(Hash::MAX, |record| {
                head.push(record);
                Ok(())
            })?;
            return Ok(head);
        }
        let page = self.page(run.id, Kind::Head, 0)?;
        let mut bytes = page.payload();
        while !bytes.is_empty() {
            head.push(layout.decode(&mut bytes).ok_or_else(torn_record)?);
        }
        head.retain(|record| record.hash >= run.floor);
        Ok(head)
    }
}
