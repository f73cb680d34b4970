//! Joins the lines of one source into one view's records. A record is a line, unless the format or
//! `--multiline` says that it goes on.
//!
//! A line passes two steps. The first finishes what the format has split: a quoted cell, or a
//! container's partial line. The second gathers entries, each from its first line to the next such
//! line. What is unfinished is in a [`FrameState`], which a store commits with the read offsets. So
//! the records do not depend on where the lines were cut into chunks, or on restarts.

use std::sync::Arc;

use bstr::ByteSlice;

use super::{
    format::{Format, Joints},
    records::{FrameState, LinePlace, OpenRecord, Records},
    spec::KeySpec,
};

/// How sure it is that no more of a record will come. Each lets go of all that the one before does.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Lull {
    /// A single reading has reached the end of what there is.
    Reached,
    /// The source has gone unwritten for some seconds.
    Idle,
    Ended,
}

pub struct Framer {
    spec: Arc<KeySpec>,
    format: Arc<Format>,
    joints: Joints,
    /// The view needs only each entry's first line, which therefore need not wait for the rest.
    is_eager: bool,
    max_line: usize,
    pub state: FrameState,
}

impl Framer {
    pub fn new(
        spec: &Arc<KeySpec>,
        detected: &Arc<Format>,
        state: FrameState,
        max_line: usize,
    ) -> Framer {
        let changed = (state.directive.as_ref()).and_then(|line| detected.after_directive(&line.0));
        let mut joints = Joints::of(detected);
        joints
            .entries
            .take_if(|_| spec.multiline.is_some() || !spec.names_fields());
        joints.quotes.take_if(|_| spec.multiline.is_some());
        Framer {
            is_eager: joints.entries.is_some() && spec.needs_only_first_lines(),
            spec: Arc::clone(spec),
            format: changed.map_or_else(|| Arc::clone(detected), Arc::new),
            joints,
            max_line,
            state,
        }
    }

    /// That of the records last returned.
    pub fn format(&self) -> &Arc<Format> {
        &self.format
    }

    fn gathers_entries(&self) -> bool {
        self.joints.entries.is_some() || self.spec.multiline.is_some()
    }

    /// Whether a record can be anything but a line in the detected format.
    pub fn has_work(&self) -> bool {
        self.gathers_entries()
            || self.joints.quotes.is_some()
            || self.joints.runtime.is_some()
            || self.format.has_directives()
    }

    /// Whether lines that the view has read can hold any work, if it has rejected or filtered some of
    /// them. The parser rejects an open quote, and finds no field in syslog without a header.
    pub fn may_have_work(&self, has_rejected: bool, has_filtered: bool) -> bool {
        match self.joints.quotes {
            Some(quotes) => has_rejected || quotes.may_be_text(),
            None if self.joints.writes_whole_entries && self.joints.entries.is_some() => {
                has_rejected || has_filtered
            }
            None => true,
        }
    }

    /// Whether any of these lines would be joined to another, or changes the format.
    pub fn has_work_in(&mut self, lines: &[u8]) -> bool {
        let (joints, format) = (&mut self.joints, &self.format);
        let quotes = joints
            .quotes
            .filter(|_| memchr::memchr(b'"', lines).is_some());
        let has_directives = format.has_directives() && lines.contains_str("#");
        let may_join = quotes.is_some()
            || has_directives
            || joints.runtime.is_some()
            || joints.entries.is_some();
        self.spec.multiline.is_some()
            || may_join
                && lines.lines().any(|line| {
                    quotes.is_some_and(|quotes| quotes.stay_open(line, false))
                        || has_directives && format.after_directive(line).is_some()
                        || (joints.runtime.and_then(|runtime| runtime.fragment(line)))
                            .is_some_and(|part| part.is_partial)
                        || (joints
                            .entries
                            .as_mut()
                            .and_then(|entries| entries.continuation(line)))
                        .is_some_and(|text| {
                            !text.trim_ascii().is_empty() || line.len() > self.max_line
                        })
                })
    }

    /// Whether the next lines can be counted as they are, without [`Framer::frame`].
    pub fn passes(&mut self, lines: &[u8]) -> bool {
        let has_begun = self.is_eager && self.state.has_begun[0] && self.joints.runtime.is_none();
        !self.state.holds() && (has_begun || !self.gathers_entries()) && !self.has_work_in(lines)
    }

    /// Takes some of `lines`, which begin at `at`, and returns the records that they complete.
    pub fn frame(&mut self, lines: &mut &[u8], at: &mut LinePlace) -> Records {
        let mut records = Records::default();
        while let Some(whole) = lines
            .lines_with_terminator()
            .next()
            .filter(|_| !records.is_full())
        {
            let line = whole.strip_suffix(b"\n").unwrap_or(whole);
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            if line.len() <= self.max_line
                && let Some(format) = self.format.after_directive(line)
            {
                if !records.is_empty() {
                    break;
                }
                (self.format, self.state.directive) =
                    (Arc::new(format), Some(line.to_vec().into()));
            }
            self.push(line, *at, line.len() > self.max_line, &mut records);
            (at.offset, at.line) = (at.offset + whole.len() as u64, at.line + 1);
            records.source_bytes += whole.len() as u64;
            *lines = &lines[whole.len()..];
        }
        records
    }

    /// Takes a line that is too long, of which only the start is known.
    pub fn frame_overlong(&mut self, start: &[u8], at: LinePlace) -> Records {
        let mut records = Records::default();
        self.push(start, at, true, &mut records);
        records
    }

    fn push(&mut self, line: &[u8], at: LinePlace, is_overlong: bool, records: &mut Records) {
        let line = if is_overlong {
            OpenRecord::sample(line, self.max_line)
        } else {
            line
        };
        if let Some(quotes) = self.joints.quotes {
            let held = &mut self.state.split[0];
            let is_stray = |held: &mut OpenRecord| {
                quotes.is_row(line)
                    && held
                        .text
                        .0
                        .lines()
                        .next()
                        .is_some_and(|first| quotes.is_row(first))
            };
            if let Some(lines) = held.take_if(is_stray) {
                lines.release_apart(records);
            }
            let stays_open = !is_overlong && quotes.stay_open(line, held.is_some());
            match held {
                None if stays_open => *held = Some(OpenRecord::new(line, at, false)),
                None => records.push(line, at, is_overlong),
                Some(record) => record.extend(&[b"\n", line], is_overlong, self.max_line),
            }
            return (held.take_if(|_| !stays_open).into_iter())
                .for_each(|record| record.release(records));
        }
        let Some((runtime, part)) =
            (self.joints.runtime).and_then(|runtime| Some((runtime, runtime.fragment(line)?)))
        else {
            return self.gather(0, line, at, is_overlong, records);
        };
        let held = &mut self.state.split[part.stream];
        let end = if part.is_partial {
            part.payload.end
        } else {
            line.len()
        };
        match held {
            None if part.is_partial => *held = Some(OpenRecord::new(&line[..end], at, is_overlong)),
            None => return self.gather(part.stream, line, at, is_overlong, records),
            Some(record) => record.extend(
                &[&line[part.payload.start..end]],
                is_overlong,
                self.max_line,
            ),
        }
        if let Some(mut record) = held.take_if(|_| !part.is_partial) {
            runtime.complete(&mut record.text.0);
            self.gather(
                part.stream,
                &record.text.0,
                record.at,
                record.is_overlong,
                records,
            );
        }
    }

    fn gather(
        &mut self,
        stream: usize,
        line: &[u8],
        at: LinePlace,
        is_overlong: bool,
        records: &mut Records,
    ) {
        let (held, has_begun) = (
            &mut self.state.entries[stream],
            &mut self.state.has_begun[stream],
        );
        let continuation = match (&self.spec.multiline, &mut self.joints.entries) {
            (None, None) => return records.push(line, at, is_overlong),
            (None, Some(entries)) => entries.continuation(line),
            (Some(start), _) => {
                Some(self.joints.payload(line)).filter(|text| !start.is_match(*text))
            }
        };
        let is_blank =
            !is_overlong && continuation.is_some_and(|text| text.trim_ascii().is_empty());
        let is_explicit = self.spec.multiline.is_some();
        match (continuation, held.as_mut()) {
            (Some(text), Some(entry)) if is_explicit || !is_blank => {
                entry.extend(&[b"\n", text], is_overlong, self.max_line)
            }
            (Some(_), _) if *has_begun && !is_blank => {}
            (Some(_), _) if is_blank || !is_explicit => records.push(line, at, is_overlong),
            _ if self.is_eager => {
                *has_begun = true;
                records.push(line, at, is_overlong);
            }
            _ => (held
                .replace(OpenRecord::new(line, at, is_overlong))
                .into_iter())
            .for_each(|entry| entry.release(records)),
        }
    }

    /// The unfinished records that need wait no longer.
    pub fn flush(&mut self, lull: Lull) -> Records {
        let mut records = Records::default();
        let may_be_text = self
            .joints
            .quotes
            .is_some_and(|quotes| quotes.may_be_text());
        let is_whole = self.joints.writes_whole_entries && self.spec.multiline.is_none();
        for (entry, split) in self.state.entries.iter_mut().zip(&mut self.state.split) {
            let is_over =
                lull == Lull::Ended || split.is_none() && (lull == Lull::Idle || is_whole);
            (entry.take_if(|_| is_over).into_iter()).for_each(|entry| entry.release(&mut records));
            // A row of TSV that has all its columns is more likely whole than not.
            let is_row = |held: &OpenRecord| {
                self.joints
                    .quotes
                    .is_some_and(|quotes| quotes.is_row(&held.text.0))
            };
            match split.take_if(|held| lull == Lull::Ended || lull == Lull::Idle && is_row(held)) {
                Some(lines) if may_be_text => lines.release_apart(&mut records),
                // However long it has become, the fault is the quote in its first line.
                Some(row) if self.joints.quotes.is_some() => {
                    records.push(&row.text.0, row.at, false)
                }
                Some(record) => record.release(&mut records),
                None => {}
            }
        }
        records
    }
}
