//! Makes the keys of a block from the columns of their parts: edits, escapes and joins them.

use super::columns::{Columns, Values};
use super::pattern::Sed;
use super::repeats::Repeats;
use super::selection::Selection;
use super::spec::ViewSpec;
use super::terms::{Binder, TermId};
use crate::format::Reason;
use crate::value::{may_need_escaping, push_column};

/// A key of several columns may be this long, however short the line limit.
const SHORT_KEY: usize = 64 << 10;
/// Keys are handed on once this many bytes have been copied, since `--sed` can make each one long.
const COPIED_BYTES: usize = 128 << 10;

/// What building keys needs besides the columns. The views of a thread share one.
#[derive(Default)]
pub struct KeyBuffers {
    /// The keys that do not stand in a line as they are, end to end.
    copied: Vec<u8>,
    joined: Vec<u8>,
    editor: Editor,
}

pub struct KeyBuilder {
    /// Empty for the whole line.
    parts: Vec<TermId>,
    has_columns: bool,
    seds: Vec<Sed>,
    limit: usize,
}

impl KeyBuilder {
    pub fn new(spec: &ViewSpec, binder: &mut Binder) -> KeyBuilder {
        KeyBuilder {
            parts: spec.key.iter().map(|term| binder.bind(term)).collect(),
            has_columns: !spec.columns().is_empty(),
            seds: spec.seds.clone(),
            limit: spec.max_key,
        }
    }

    /// Escaping may double a value.
    fn longest_joined(&self) -> usize {
        (2 * self.limit).max(SHORT_KEY)
    }

    /// Works the parts out, and rejects the rows that lack one.
    pub fn prepare(&self, columns: &mut Columns, selection: &mut Selection, times: &[Option<i64>]) {
        for &part in &self.parts {
            columns.require(part, selection, times);
            // Only a long line has so much, and its further parts would take more.
            if columns.transformed_bytes() > self.longest_joined() {
                let done = self
                    .parts
                    .iter()
                    .take_while(|&&done| done != part)
                    .chain([&part]);
                let length = |row| {
                    done.clone()
                        .filter_map(|&done| columns.values(done).get(row))
                        .map(<[u8]>::len)
                        .sum()
                };
                selection.try_each(|row| self.check_length(length(row)));
            }
        }
    }

    /// Which rows have the same key, where that is known.
    pub fn repeats<'c>(&self, columns: &'c Columns) -> Option<&'c Repeats> {
        match self.parts[..] {
            [only] => columns.repeats(only),
            _ => None,
        }
    }

    fn check_length(&self, length: usize) -> Result<(), Reason> {
        match length > self.longest_joined() {
            true => Err(Reason::LongKey(self.limit)),
            false => Ok(()),
        }
    }

    /// The keys of the first few of `rows`, or of all, without those that are added to `failed`.
    /// `texts` are the whole lines.
    pub fn build<'k>(
        &mut self,
        columns: &'k Columns,
        texts: &[&'k [u8]],
        rows: &[usize],
        buffers: &'k mut KeyBuffers,
        failed: &mut Vec<(usize, Reason)>,
    ) -> Vec<&'k [u8]> {
        let parts: Vec<Values> = self
            .parts
            .iter()
            .map(|&part| columns.values(part))
            .collect();
        match parts[..] {
            _ if !self.seds.is_empty() => {}
            [] => return rows.iter().map(|&row| texts[row]).collect(),
            [only] => {
                let values = only.of_rows(rows);
                if !(self.has_columns && need_escaping(only, self.repeats(columns), rows, &values))
                {
                    return values;
                }
            }
            _ => {}
        }
        let mut copies = Vec::with_capacity(rows.len());
        buffers.copied.clear();
        for &row in rows {
            let start = buffers.copied.len();
            if let Err(reason) = self.assemble(&parts, texts[row], row, buffers) {
                buffers.copied.truncate(start);
                failed.push((row, reason));
                continue;
            }
            copies.push(start..buffers.copied.len());
            if buffers.copied.len() >= COPIED_BYTES {
                break;
            }
        }
        copies
            .into_iter()
            .map(|range| &buffers.copied[range])
            .collect()
    }

    /// Appends one key to those that are copied.
    #[inline]
    fn assemble(
        &mut self,
        parts: &[Values],
        text: &[u8],
        row: usize,
        buffers: &mut KeyBuffers,
    ) -> Result<(), Reason> {
        let KeyBuffers {
            copied,
            joined,
            editor,
        } = buffers;
        let values = parts.iter().filter_map(|part| part.get(row)).enumerate();
        if self.has_columns {
            let start = copied.len();
            for (index, value) in values {
                copied.extend((index > 0).then_some(b'\t'));
                // Edited before escaping, so that a substitution cannot add or merge columns.
                push_column(copied, editor.edit(&mut self.seds, value, self.limit)?);
                self.check_length(copied.len() - start)?;
            }
            return Ok(());
        }
        joined.clear();
        for (index, value) in values {
            joined.extend((index > 0).then_some(b' '));
            joined.extend_from_slice(value);
            self.check_length(joined.len())?;
        }
        let raw = if parts.is_empty() { text } else { joined };
        copied.extend_from_slice(editor.edit(&mut self.seds, raw, self.limit)?);
        Ok(())
    }
}

/// Whether any of the `values` may, which `column` has in `rows`.
fn need_escaping(
    column: Values,
    repeats: Option<&Repeats>,
    rows: &[usize],
    values: &[&[u8]],
) -> bool {
    match (column.joined(), repeats) {
        (Some(joined), _) => may_need_escaping(joined),
        (_, Some(repeats)) => (repeats.firsts_of(rows).iter())
            .any(|&row| column.get(row).is_some_and(may_need_escaping)),
        _ => values.iter().any(|value| may_need_escaping(value)),
    }
}

/// Applies substitutions in turn, between two buffers.
#[derive(Default)]
struct Editor {
    current: Vec<u8>,
    next: Vec<u8>,
}

impl Editor {
    #[inline]
    fn edit<'a>(
        &'a mut self,
        seds: &mut [Sed],
        value: &'a [u8],
        limit: usize,
    ) -> Result<&'a [u8], Reason> {
        for (index, sed) in seds.iter_mut().enumerate() {
            let input = if index == 0 { value } else { &self.current };
            self.next.clear();
            sed.apply(input, limit, &mut self.next);
            if self.next.len() > limit {
                return Err(Reason::LongKey(limit));
            }
            std::mem::swap(&mut self.current, &mut self.next);
        }
        Ok(if seds.is_empty() {
            value
        } else {
            &self.current
        })
    }
}
