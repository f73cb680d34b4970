//! Regular expressions: their limits, `--grep` and `--sed`.

use std::ops::Range;

use regex::bytes::{CaptureLocations, Regex, RegexBuilder};

use super::{
    error::SpecError,
    outcome::{Filter, Label, label},
};

pub const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_COMPILED_BYTES: usize = 4 << 20;
/// For each pattern and thread.
const CACHE_BYTES: usize = 1 << 20;

pub fn compile(option: &'static str, pattern: &str) -> Result<Regex, SpecError> {
    SpecError::at_most(MAX_PATTERN_BYTES, pattern.len(), "bytes", option)?;
    RegexBuilder::new(pattern)
        .size_limit(MAX_COMPILED_BYTES)
        .dfa_size_limit(CACHE_BYTES)
        .build()
        .map_err(|error| SpecError::invalid(option, pattern, error))
}

/// Patterns that must all match, and patterns that must not.
#[derive(Clone, Debug)]
pub struct Greps(Vec<(Regex, bool, Label)>);

impl Greps {
    pub fn new(grep: &[String], vgrep: &[String]) -> Result<Greps, SpecError> {
        let wanted = grep
            .iter()
            .map(|text| Ok((compile("--grep", text)?, true, label(text))));
        let unwanted = vgrep
            .iter()
            .map(|text| Ok((compile("--vgrep", text)?, false, label(text))));
        wanted.chain(unwanted).collect::<Result<_, _>>().map(Greps)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first pattern that turns `text` away.
    #[inline]
    pub fn objection(&self, text: &[u8]) -> Option<Filter> {
        let &(_, wanted, label) = self
            .0
            .iter()
            .find(|(regex, wanted, _)| regex.is_match(text) != *wanted)?;
        Some(if wanted {
            Filter::Grep(label)
        } else {
            Filter::Vgrep(label)
        })
    }
}

/// A pattern with room for its groups, so that matching allocates nothing.
#[derive(Clone, Debug)]
pub struct Groups {
    regex: Regex,
    found: CaptureLocations,
}

impl Groups {
    pub fn new(option: &'static str, pattern: &str) -> Result<Groups, SpecError> {
        let regex = compile(option, pattern)?;
        Ok(Groups {
            found: regex.capture_locations(),
            regex,
        })
    }

    /// The name of each group, or else its number, from group 1.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let groups = self.regex.capture_names().enumerate().skip(1);
        groups.map(|(number, name)| name.map_or_else(|| number.to_string(), str::to_owned))
    }

    /// The group with this name or number.
    pub fn index(&self, name: &str) -> Option<usize> {
        match name.parse() {
            Ok(number) => (number < self.regex.captures_len()).then_some(number),
            Err(_) => self
                .regex
                .capture_names()
                .position(|group| group == Some(name)),
        }
    }

    pub fn search(&mut self, text: &[u8], from: usize) -> Option<Range<usize>> {
        Some(
            self.regex
                .captures_read_at(&mut self.found, text, from)?
                .range(),
        )
    }

    /// A group of the last match; empty if it took no part.
    pub fn get(&self, index: usize) -> Range<usize> {
        self.found
            .get(index)
            .map_or(0..0, |(start, end)| start..end)
    }
}

/// Splits what follows a `$` into `name` or `{name}`, and the rest.
pub fn split_variable(text: &str) -> (&str, &str) {
    let braced = text
        .strip_prefix('{')
        .and_then(|inner| inner.split_once('}'));
    let name_end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    braced.unwrap_or(text.split_at(name_end.unwrap_or(text.len())))
}

/// A global substitution. `Regex::replace_all` would allocate for every line.
#[derive(Clone, Debug)]
pub struct Sed {
    groups: Groups,
    /// Literal text, each piece followed by a group.
    pieces: Vec<(String, Option<usize>)>,
}

impl Sed {
    pub fn new(pattern: &str, replacement: &str) -> Result<Sed, SpecError> {
        SpecError::at_most(MAX_PATTERN_BYTES, replacement.len(), "bytes", "--sed")?;
        let groups = Groups::new("--sed", pattern)?;
        let mut numbers = (1..=9).take(groups.names().count());
        if let Some(number) = numbers.find(|number| replacement.contains(&format!("\\{number}"))) {
            let problem = format!("a group is written ${{{number}}} here");
            return Err(SpecError::invalid("--sed", replacement, problem));
        }
        let mut pieces = Vec::new();
        let mut rest = replacement;
        while let Some((literal, after)) = rest.split_once('$') {
            let (name, tail) = split_variable(after);
            if name.is_empty() {
                pieces.push((format!("{literal}$"), None));
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            }
            let group = groups.index(name).ok_or_else(|| {
                let hint = "write ${1}x for a group before a letter, and $$ for a dollar sign";
                SpecError::invalid(
                    "--sed",
                    replacement,
                    format!("the pattern has no group '{name}'; {hint}"),
                )
            })?;
            pieces.push((literal.to_owned(), Some(group)));
            rest = tail;
        }
        pieces.push((rest.to_owned(), None));
        Ok(Sed { groups, pieces })
    }

    pub fn apply(&mut self, text: &[u8], out: &mut Vec<u8>) {
        let (mut from, mut last_end) = (0, None);
        while from <= text.len()
            && let Some(found) = self.groups.search(text, from)
        {
            // As in sed, an empty match right after another match does not count.
            if last_end != Some(found.end) {
                out.extend_from_slice(&text[last_end.unwrap_or(0)..found.start]);
                for (literal, group) in &self.pieces {
                    out.extend_from_slice(literal.as_bytes());
                    if let Some(group) = group {
                        out.extend_from_slice(&text[self.groups.get(*group)]);
                    }
                }
                last_end = Some(found.end);
            }
            from = found.end;
            if found.is_empty() {
                from += bstr::decode_utf8(&text[from..]).1.max(1);
            }
        }
        out.extend_from_slice(&text[last_end.unwrap_or(0)..]);
    }
}
