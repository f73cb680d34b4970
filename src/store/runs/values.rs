//! A key's values in one run: a list in order, which takes the place of the key's text.
//!
//! So a list may be of any length, breaks wherever a page is full, and is compressed as text is.
//! The key's record has the lines and the series of all its values together.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::amount::{Amount, Step, add_up_steps, push_sum, push_varint, take_sum, take_varint};
use super::cursor::Cursor;
use super::record::{Codec, Series, SeriesHeader, torn_record};
use super::text::TextReader;
use crate::store::Result;
use crate::store::error::StoreError;
use crate::value::{Rank, TEXT, Value};

/// The most bytes before a value's text, and between that and its steps.
const LONGEST_HEADER: usize = 32;
/// A value's steps are added up whenever they have grown by so many.
const LOOSE_STEPS: usize = 8192;

/// Appends `value`. A number is stored as its distance from the one `before`.
#[inline(always)]
pub fn push_value(value: Value, before: &mut i128, out: &mut Vec<u8>) {
    out.push(value.rank.form());
    match value.rank.number() {
        Some(number) => push_sum(number - std::mem::replace(before, number), out),
        None => out.extend(value.rank.checksum().to_le_bytes()),
    }
    if value.rank.needs_text() {
        push_varint(value.text.len() as u64, out);
        out.extend_from_slice(value.text);
    }
}

/// Takes all of a value but its text, and gives the length of that.
#[inline(always)]
pub fn take_rank(before: &mut i128, bytes: &mut &[u8]) -> Option<(Rank, usize)> {
    let rank = match *bytes.split_off_first()? {
        TEXT => Rank::of_text(u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?)),
        form => {
            *before = before.wrapping_add(take_sum(bytes)?);
            Rank::of_number(*before, form)
        }
    };
    match rank.needs_text() {
        true => Some((rank, take_varint(bytes)? as usize)),
        false => Some((rank, 0)),
    }
}

/// Encodes one list after another, and adds up what the record of each is to say.
#[derive(Default)]
pub struct ListWriter {
    /// The length of the open list.
    bytes: u64,
    lines: Amount,
    number_before: i128,
    /// The lines of the open list by step number, and the steps that have any.
    lines_by_step: Vec<u64>,
    steps: Vec<Step>,
}

impl ListWriter {
    /// Appends a value to the open list in `out`. `steps` are in order and add up to `lines`.
    #[inline(always)]
    pub fn encode(
        &mut self,
        codec: &Codec,
        value: Value,
        lines: u64,
        steps: &[Step],
        out: &mut Vec<u8>,
    ) {
        let before = out.len();
        push_value(value, &mut self.number_before, out);
        push_varint(lines, out);
        codec.push_series(steps, out);
        self.bytes += (out.len() - before) as u64;
    }

    /// Adds those lines to the key's.
    #[inline(always)]
    pub fn add(&mut self, codec: &Codec, lines: u64, steps: &[Step]) -> Result<()> {
        self.lines.add(Amount::of_lines(lines))?;
        for step in steps {
            let number = codec.step_number(step.time) as usize;
            if number >= self.lines_by_step.len() {
                self.lines_by_step.resize(number + 1, 0);
            }
            if self.lines_by_step[number] == 0 {
                self.steps.push(*step);
            }
            self.lines_by_step[number] += step.amount.count;
        }
        Ok(())
    }

    /// Ends the open list. Gives its length and its lines, and replaces `steps` with theirs.
    #[inline(always)]
    pub fn end(&mut self, codec: &Codec, steps: &mut Vec<Step>) -> (u64, Amount) {
        steps.clear();
        std::mem::swap(steps, &mut self.steps);
        steps.sort_unstable_by_key(|step| step.time);
        for step in steps {
            let lines = &mut self.lines_by_step[codec.step_number(step.time) as usize];
            step.amount.count = std::mem::take(lines);
        }
        self.number_before = 0;
        (
            std::mem::take(&mut self.bytes),
            std::mem::take(&mut self.lines),
        )
    }
}

/// Where a list is, or what is left of it.
#[derive(Clone, Copy)]
pub struct ListAt {
    /// An index into the scanned runs.
    pub source: u32,
    pub offset: u64,
    pub end: u64,
}

/// Reads one list. It holds no text, so a merge of many long values needs little memory.
struct ListReader {
    /// From the text of the next value on.
    rest: ListAt,
    text_len: usize,
    number_before: i128,
}

impl ListReader {
    /// Takes a field of unknown length off the list.
    #[inline(always)]
    fn take_header<T>(
        rest: &mut ListAt,
        text: &mut TextReader,
        take: impl FnOnce(&mut &[u8]) -> Option<T>,
    ) -> Result<T> {
        let len = (rest.end.saturating_sub(rest.offset)).min(LONGEST_HEADER as u64) as usize;
        let mut bytes = text.peek(rest.offset, len)?;
        let taken = take(&mut bytes).ok_or_else(torn_record)?;
        rest.offset += (len - bytes.len()) as u64;
        Ok(taken)
    }

    #[inline(always)]
    fn next_rank(&mut self, text: &mut TextReader) -> Result<Option<Rank>> {
        if self.rest.offset == self.rest.end {
            return Ok(None);
        }
        let (rank, text_len) = ListReader::take_header(
            &mut self.rest,
            text,
            #[inline(always)]
            |bytes| take_rank(&mut self.number_before, bytes),
        )?;
        self.text_len = text_len;
        Ok(Some(rank))
    }

    #[inline(always)]
    fn text<'t>(&self, texts: &'t mut [TextReader], buffer: &'t mut Vec<u8>) -> Result<&'t [u8]> {
        texts[self.rest.source as usize].read(self.rest.offset, self.text_len as u64, buffer)
    }

    /// Passes the value whose rank was read last.
    #[inline(always)]
    fn take_lines<'t>(
        &mut self,
        codec: &Codec,
        text: &'t mut TextReader,
        buffer: &'t mut Vec<u8>,
    ) -> Result<(Amount, Series<'t>)> {
        self.rest.offset += self.text_len as u64;
        let (lines, header) = ListReader::take_header(
            &mut self.rest,
            text,
            #[inline(always)]
            |bytes| Some((take_varint(bytes)?, codec.take_series_header(bytes)?)),
        )?;
        let series = match header {
            SeriesHeader::Single(number) => Series::Single(number),
            SeriesHeader::Several(len) => {
                let offset = self.rest.offset;
                self.rest.offset += len as u64;
                Series::Several(text.read(offset, len as u64, buffer)?)
            }
        };
        Ok((Amount::of_lines(lines as u64), series))
    }
}

/// The runs that lists lie in.
pub struct ListSources<'s, 'a> {
    pub cursors: &'s [Cursor<'a>],
    /// Beside `cursors`.
    pub texts: &'s mut [TextReader<'a>],
    /// Moves a time to the start of the step that it is wanted in; `None` where no steps are.
    pub round: Option<&'s (dyn Fn(i64) -> i64 + 'a)>,
}

/// Merges the lists that one key has in several runs.
#[derive(Default)]
pub struct ListMerger {
    readers: Vec<ListReader>,
    /// The rank of the next value of each reader that has one, with its index.
    waiting: BinaryHeap<Reverse<(Rank, usize)>>,
    /// The text and the steps of the value that is being put together.
    text: Vec<u8>,
    steps: Vec<Step>,
    buffer: Vec<u8>,
}

impl ListMerger {
    /// Visits each value that has lines in the window, in order, with those lines and their steps.
    /// Unless it `needs_text`, values may come without theirs.
    #[inline]
    pub fn each_value<E: From<StoreError>>(
        &mut self,
        lists: impl Iterator<Item = ListAt>,
        mut sources: ListSources,
        needs_text: bool,
        mut visit: impl FnMut(Value, Amount, &mut Vec<Step>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.readers.clear();
        self.waiting.clear();
        for rest in lists {
            let mut reader = ListReader {
                rest,
                text_len: 0,
                number_before: 0,
            };
            if let Some(rank) = reader.next_rank(&mut sources.texts[rest.source as usize])? {
                self.waiting.push(Reverse((rank, self.readers.len())));
                self.readers.push(reader);
            }
        }
        while let [Reverse((rank, first)), others @ ..] = self.waiting.as_slice() {
            let rank = *rank;
            // The second least of a heap is a child of its root.
            let is_tied = others.iter().take(2).any(|other| other.0.0 == rank);
            self.text.clear();
            self.steps.clear();
            let mut lines = Amount::default();
            if rank.needs_text() && is_tied {
                self.take_least_text(rank, &mut lines, &mut sources)?;
            } else {
                if rank.needs_text() && needs_text {
                    let text = self.readers[*first].text(sources.texts, &mut self.buffer)?;
                    self.text.extend_from_slice(text);
                }
                while self.take_first(&mut lines, &mut sources)? == Some(rank) && !rank.needs_text()
                {
                }
            }
            if lines.count > 0 {
                add_up_steps(&mut self.steps)?;
                let text = &self.text;
                visit(Value { rank, text }, lines, &mut self.steps)?;
            }
        }
        Ok(())
    }

    /// Takes the value of the reader that waits first. Gives the rank that waits first then.
    #[inline(always)]
    fn take_first(
        &mut self,
        lines: &mut Amount,
        sources: &mut ListSources,
    ) -> Result<Option<Rank>> {
        if let Some(&Reverse((_, index))) = self.waiting.peek() {
            match (self.take(index, lines, sources)?, self.waiting.peek_mut()) {
                (Some(rank), Some(mut first)) => first.0.0 = rank,
                (None, Some(first)) => _ = PeekMut::pop(first),
                (_, None) => {}
            }
        }
        Ok(self.waiting.peek().map(|first| first.0.0))
    }

    /// Takes the least text from all readers that wait with `rank`.
    fn take_least_text(
        &mut self,
        rank: Rank,
        lines: &mut Amount,
        sources: &mut ListSources,
    ) -> Result<()> {
        let mut least = Vec::new();
        let mut later = Vec::new();
        while let Some(&Reverse((_, index))) = self.waiting.peek().filter(|next| next.0.0 == rank) {
            self.waiting.pop();
            let text = self.readers[index].text(sources.texts, &mut self.buffer)?;
            if least.is_empty() || *text < *self.text {
                text.clone_into(&mut self.text);
                later.append(&mut least);
            }
            match *text == *self.text {
                true => least.push(index),
                false => later.push(index),
            }
        }
        (self.waiting).extend(later.into_iter().map(|index| Reverse((rank, index))));
        for index in least {
            if let Some(rank) = self.take(index, lines, sources)? {
                self.waiting.push(Reverse((rank, index)));
            }
        }
        Ok(())
    }

    /// Adds the next value of a reader to `lines` and the steps, and gives the rank of the one after.
    #[inline(always)]
    fn take(
        &mut self,
        index: usize,
        lines: &mut Amount,
        sources: &mut ListSources,
    ) -> Result<Option<Rank>> {
        let reader = &mut self.readers[index];
        let cursor = &sources.cursors[reader.rest.source as usize];
        let text = &mut sources.texts[reader.rest.source as usize];
        let (amount, series) = reader.take_lines(cursor.codec(), text, &mut self.buffer)?;
        if sources.round.is_none() && !cursor.is_cut() {
            lines.add(amount)?;
            return reader.next_rank(text);
        }
        let before = self.steps.len();
        cursor.steps(amount, series).each(|Step { time, amount }| {
            if let Some(round) = sources.round {
                let time = round(time);
                self.steps.push(Step { time, amount });
            }
            lines.add(amount)
        })?;
        if self.steps.len() / LOOSE_STEPS > before / LOOSE_STEPS {
            add_up_steps(&mut self.steps)?;
        }
        reader.next_rank(text)
    }
}
