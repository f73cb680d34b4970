//! JSON lines, read only as far as the last wanted field.
//!
//! serde_json would validate and decode whole lines, refuse invalid UTF-8, and not keep numbers
//! as written. This walks the keys and skips other values by their brackets and quotes.

use std::ops::Range;

use bstr::ByteSlice;
use serde_json::Value;

use crate::format::reason::{LineFault, MAX_JSON_DEPTH, MAX_NAME_BYTES};
use crate::format::slots::{Slots, unescape};
use crate::value::scan::{closing_quote, find, skip};

const NOT_JSON: LineFault = LineFault::Not("a JSON object");

pub fn recognises(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    let members = line.strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    members.is_some_and(|members| members.starts_with(b"\""))
        && (line.ends_with(b"}") || line.ends_with(b"},"))
}

/// Adds the dotted path of each value in `line`.
pub fn collect_names(line: &[u8], names: &mut Vec<String>) {
    fn collect(value: &Value, path: &str, names: &mut Vec<String>) {
        for (key, member) in value.as_object().into_iter().flatten() {
            if member.is_object() && path.len() + key.len() < MAX_NAME_BYTES {
                collect(member, &format!("{path}{key}."), names);
            } else {
                names.push(format!("{path}{key}"));
            }
        }
    }
    // A parsed value is many times the size of its text.
    if line.len() <= 64 << 10
        && let Ok(value) = serde_json::from_str(&line.to_str_lossy())
    {
        collect(&value, "", names);
    }
}

/// A wanted path, or the start of one.
#[derive(Default)]
struct Node {
    path: String,
    slot: Option<usize>,
    /// Keys that lead on. A dot may be part of a key, so `a` leads to `a.b.c` by `b.c` too.
    edges: Vec<(Vec<u8>, usize)>,
}

pub struct JsonParser {
    /// The first is the line's own object.
    nodes: Vec<Node>,
    /// journalctl writes a value that is not printable text as an array of its bytes.
    has_byte_arrays: bool,
    key: Vec<u8>,
}

impl JsonParser {
    pub fn new(has_byte_arrays: bool) -> JsonParser {
        JsonParser {
            nodes: vec![Node::default()],
            has_byte_arrays,
            key: Vec::new(),
        }
    }

    pub fn bind(&mut self, name: &str, next_slot: usize) -> usize {
        // The nodes on the way, each with where the rest of the name starts.
        let mut passed = vec![(0, 0)];
        let mut node = 0;
        let dots = name.match_indices('.').map(|(at, _)| at);
        for end in dots.chain([name.len()]) {
            let known = (1..self.nodes.len()).find(|&node| self.nodes[node].path == name[..end]);
            node = known.unwrap_or(self.nodes.len());
            if known.is_none() {
                self.nodes.push(Node {
                    path: name[..end].to_owned(),
                    ..Node::default()
                });
                for &(parent, start) in &passed {
                    self.nodes[parent]
                        .edges
                        .push((name[start..end].into(), node));
                }
            }
            passed.push((node, end + 1));
        }
        *self.nodes[node].slot.get_or_insert(next_slot)
    }

    /// Stops as soon as all slots are filled.
    pub fn parse(&mut self, line: &[u8], record: &mut Slots) -> Result<(), LineFault> {
        let mut walk = Walk {
            nodes: &self.nodes,
            has_byte_arrays: self.has_byte_arrays,
            key: &mut self.key,
            line,
            at: 0,
            missing: record.width(),
            record,
        };
        if walk.peek()? != b'{' {
            return Err(NOT_JSON);
        }
        walk.members(0, 1)
    }
}

struct Walk<'a> {
    nodes: &'a [Node],
    has_byte_arrays: bool,
    key: &'a mut Vec<u8>,
    line: &'a [u8],
    at: usize,
    record: &'a mut Slots,
    missing: usize,
}

impl Walk<'_> {
    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Result<u8, LineFault> {
        self.at = skip(self.line, self.at, |&byte| byte <= b' ');
        self.line.get(self.at).copied().ok_or(LineFault::CutOff)
    }

    /// Walks the object or array that opens here, at nesting `depth`.
    fn members(&mut self, node: usize, depth: usize) -> Result<(), LineFault> {
        if depth > MAX_JSON_DEPTH {
            return Err(LineFault::TooDeep);
        }
        let is_object = self.line[self.at] == b'{';
        let close = if is_object { b'}' } else { b']' };
        let edges = &self.nodes[node].edges;
        let follow = |key: &[u8]| {
            edges
                .iter()
                .find(|(edge, _)| edge == key)
                .map(|(_, child)| *child)
        };
        self.at += 1;
        for index in 0usize.. {
            if self.peek()? == close {
                break;
            }
            let child = if is_object {
                follow(self.key()?)
            } else {
                follow(itoa::Buffer::new().format(index).as_bytes())
            };
            match child {
                Some(child) => self.wanted_value(child, depth)?,
                None => self.skip_value(depth)?,
            }
            if self.missing == 0 {
                return Ok(());
            }
            match self.peek()? {
                b',' => self.at += 1,
                byte if byte == close => break,
                _ => return Err(NOT_JSON),
            }
        }
        self.at += 1;
        Ok(())
    }

    /// Reads `"key":`.
    #[inline(always)]
    fn key(&mut self) -> Result<&[u8], LineFault> {
        if self.line[self.at] != b'"' {
            return Err(NOT_JSON);
        }
        let (range, escaped) = self.string()?;
        if self.peek()? != b':' {
            return Err(NOT_JSON);
        }
        self.at += 1;
        if !escaped {
            return Ok(&self.line[range]);
        }
        self.key.clear();
        unescape(&self.line[range], self.key);
        Ok(self.key)
    }

    #[inline(always)]
    fn string(&mut self) -> Result<(Range<usize>, bool), LineFault> {
        let start = self.at + 1;
        let (end, escaped) = closing_quote(self.line, start).ok_or(LineFault::CutOff)?;
        self.at = end + 1;
        Ok((start..end, escaped))
    }

    fn wanted_value(&mut self, node: usize, depth: usize) -> Result<(), LineFault> {
        let first = self.peek()?;
        let start = self.at;
        // Of two equal keys the first counts, as it would if the walk stopped there.
        let slot = self.nodes[node].slot.filter(|&slot| !self.record.has(slot));
        match (first, slot) {
            (b'"', Some(slot)) => {
                let (range, escaped) = self.string()?;
                self.record.set_escaped(slot, self.line, range, escaped);
            }
            (b'{' | b'[', _) if !self.nodes[node].edges.is_empty() => {
                // A fault in here must do no more harm than if no field in here were wanted.
                if self.members(node, depth + 1).is_err() {
                    self.at = start;
                    self.skip_nested(depth)?;
                }
            }
            _ => self.skip_value(depth)?,
        }
        if let Some(slot) = slot {
            match first {
                b'"' => {}
                b'[' => self.set_array(slot, start..self.at),
                _ => self.record.set(slot, start..self.at),
            }
            self.missing -= 1;
        }
        Ok(())
    }

    /// An array of one string, as Caddy writes a header, is that string. Others are kept as written.
    fn set_array(&mut self, slot: usize, range: Range<usize>) {
        let line = &self.line[..range.end - 1];
        let first = skip(line, range.start + 1, u8::is_ascii_whitespace);
        let bytes = || {
            line[first..]
                .split_str(",")
                .map(|item| str::from_utf8(item).ok()?.trim().parse::<u8>().ok())
        };
        if line.get(first) == Some(&b'"')
            && let Some((end, escaped)) = closing_quote(line, first + 1)
            && line[end + 1..].trim_ascii().is_empty()
        {
            self.record.set_escaped(slot, line, first + 1..end, escaped);
        } else if self.has_byte_arrays && bytes().all(|byte| byte.is_some()) {
            self.record
                .set_with(slot, |out| out.extend(bytes().flatten()));
        } else {
            self.record.set(slot, range);
        }
    }

    #[inline(always)]
    fn skip_value(&mut self, depth: usize) -> Result<(), LineFault> {
        match self.peek()? {
            b'"' => self.string().map(drop),
            b'{' | b'[' => self.skip_nested(depth),
            b',' | b'}' | b']' => Err(NOT_JSON),
            // A number at the very end of the line may have lost digits.
            _ => {
                self.at = find(self.line, self.at, *b",}] \t\"{[").ok_or(LineFault::CutOff)?;
                Ok(())
            }
        }
    }

    fn skip_nested(&mut self, outer_depth: usize) -> Result<(), LineFault> {
        let mut depth = outer_depth;
        loop {
            self.at = find(self.line, self.at, [b'"', b'{', b'[', b'}', b']'])
                .ok_or(LineFault::CutOff)?;
            match self.line[self.at] {
                b'"' => {
                    self.string()?;
                    continue;
                }
                b'{' | b'[' if depth == MAX_JSON_DEPTH => return Err(LineFault::TooDeep),
                b'{' | b'[' => depth += 1,
                _ => depth -= 1,
            }
            self.at += 1;
            if depth == outer_depth {
                return Ok(());
            }
        }
    }
}
