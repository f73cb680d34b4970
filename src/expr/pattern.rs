//! Regular expressions: `--grep`, `--regex` and `--sed`, and what they cost. This uses the engine
//! of the regex crate directly, since that tells how much memory a pattern takes, which is charged
//! to the memory limit.

use std::ops::Range;
use std::sync::Arc;

use regex_automata::{
    Input, PatternID,
    meta::{Config, Regex},
    nfa::thompson::WhichCaptures,
    util::{captures::Captures, syntax},
};

use regex_syntax::hir::HirKind;

use super::error::SpecError;
use super::greedy::FirstTry;
use super::list::{ListFiles, ValueList};
use super::outcome::{Filter, Outcome};
use super::resources::Resources;
use super::selection::Selection;
use crate::format::{Label, label};
use crate::value::scan::{all_digits, split_variable};

pub const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_COMPILED_BYTES: usize = 4 << 20;
/// The most that one direction of a search may cache, for each pattern and thread.
const MAX_CACHE_BYTES: usize = 1 << 20;
/// With less, a search falls back on an engine that is a hundred times slower.
const MIN_CACHE_BYTES: usize = 32 << 10;
/// What the regex crate's backtracker takes, which is fixed.
const BACKTRACKER_BYTES: usize = 256 << 10;

/// The memory that patterns and transforms take.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeyMemory {
    pub shared: usize,
    pub per_thread: usize,
    /// Those read from files, which all views of a call share.
    pub lists: usize,
}

/// Compiles the patterns of one view, and stops as soon as they outgrow their share of the memory limit.
pub struct PatternCompiler {
    limit: usize,
    cache_bytes: usize,
    list_files: Option<Arc<ListFiles>>,
    list_bytes: usize,
    pub used: KeyMemory,
}

impl PatternCompiler {
    /// The more `patterns` there are, the smaller is the cache of each.
    pub fn new(resources: &Resources, patterns: usize) -> PatternCompiler {
        PatternCompiler {
            limit: resources.room(),
            cache_bytes: (resources.pattern_bytes / 8 / (patterns * resources.views).max(1))
                .clamp(MIN_CACHE_BYTES, MAX_CACHE_BYTES),
            list_files: resources.list_files.clone(),
            list_bytes: resources.pattern_bytes / 2,
            used: KeyMemory::default(),
        }
    }

    pub fn read_list(&mut self, path: &str) -> Result<Arc<ValueList>, String> {
        let refusal =
            "a view and the web server read no list from a file; write it out, as `in (a, b)`";
        let files = self.list_files.as_ref().ok_or(refusal)?;
        let list = files.read(path, self.list_bytes)?;
        self.used.lists += list.bytes;
        Ok(list)
    }

    /// A pattern of which only the whole match is asked.
    pub fn compile(&mut self, option: &'static str, pattern: &str) -> Result<Regex, SpecError> {
        self.compile_with(WhichCaptures::Implicit, option, pattern)
    }

    fn compile_with(
        &mut self,
        groups: WhichCaptures,
        option: &'static str,
        pattern: &str,
    ) -> Result<Regex, SpecError> {
        SpecError::at_most(MAX_PATTERN_BYTES, pattern.len(), "bytes", option)?;
        let backtracks = self.cache_bytes >= BACKTRACKER_BYTES;
        let config = Regex::config()
            .utf8_empty(false)
            .which_captures(groups)
            .backtrack(backtracks)
            .nfa_size_limit(Some(MAX_COMPILED_BYTES))
            .hybrid_cache_capacity(self.cache_bytes);
        let regex = build(config, pattern).map_err(|it| SpecError::invalid(option, pattern, it))?;
        // A search caches states forwards and backwards, and keeps each group for each compiled state.
        // Plain text is found without a cache.
        let compiled = regex.memory_usage();
        self.used.shared += compiled;
        let is_literal =
            regex_syntax::parse(pattern).is_ok_and(|parsed| parsed.properties().is_literal());
        let caches = 2 * self.cache_bytes + usize::from(backtracks) * BACKTRACKER_BYTES;
        self.used.per_thread +=
            usize::from(!is_literal) * caches + compiled * (regex.captures_len() + 1) / 3;
        if self.used.shared + self.used.per_thread > self.limit {
            return Err(SpecError::Memory(option));
        }
        Ok(regex)
    }
}

fn build(config: Config, pattern: &str) -> Result<Regex, String> {
    let mut builder = Regex::builder();
    builder
        .configure(config)
        .syntax(syntax::Config::new().utf8(false));
    builder
        .build(pattern)
        .or_else(|error| match error.syntax_error() {
            Some(mistake) => {
                (builder.build(&with_literal_braces(pattern))).map_err(|_| mistake.to_string())
            }
            None => Err(format!(
                "compiled, it exceeds the size limit of {MAX_COMPILED_BYTES} bytes"
            )),
        })
}

/// A punctuation mark that every match has, as that of `\.css$` has a dot.
pub fn needed_mark(pattern: &str) -> Option<u8> {
    let parsed = syntax::parse_with(pattern, &syntax::Config::new().utf8(false)).ok()?;
    let HirKind::Concat(parts) = parsed.kind() else {
        return None;
    };
    parts.iter().find_map(|part| match part.kind() {
        HirKind::Literal(text) => text.0.iter().copied().find(u8::is_ascii_punctuation),
        _ => None,
    })
}

/// Go, and so topfew, takes a `{` that starts no repetition as itself.
fn with_literal_braces(pattern: &str) -> String {
    let mut escaped = String::new();
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        let repeats = chars.as_str().split_once('}').is_some_and(|(counts, _)| {
            let mut counts = counts.strip_suffix(',').unwrap_or(counts).splitn(2, ',');
            counts.all(|count| all_digits(count.as_bytes()))
        });
        escaped.extend((c == '{' && !repeats).then_some('\\'));
        escaped.push(c);
        if c == '\\' {
            escaped.extend(chars.next());
            // As in `\p{Greek}` and `\x{e9}`.
            if escaped.ends_with(['p', 'P', 'x', 'u', 'U']) && chars.as_str().starts_with('{') {
                escaped.extend(chars.next());
            }
        }
    }
    escaped
}

/// Patterns that must all match, and patterns that must not.
#[derive(Clone, Debug, Default)]
pub struct Greps(Vec<(Regex, bool, Label)>);

impl Greps {
    pub fn new(
        grep: &[String],
        vgrep: &[String],
        patterns: &mut PatternCompiler,
    ) -> Result<Greps, SpecError> {
        let wanted = grep.iter().map(|text| ("--grep", text, true));
        let unwanted = vgrep.iter().map(|text| ("--vgrep", text, false));
        let compiled = wanted.chain(unwanted).map(|(option, text, wanted)| {
            Ok((patterns.compile(option, text)?, wanted, label(text)))
        });
        compiled.collect::<Result<_, _>>().map(Greps)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn pass(&self, text: &[u8]) -> bool {
        (self.0.iter()).all(|(regex, wanted, _)| regex.is_match(text) == *wanted)
    }

    /// Leaves out the rows that a pattern turns away.
    pub fn filter(&self, lines: &[&[u8]], selection: &mut Selection) {
        for &(ref regex, wanted, label) in &self.0 {
            let cause = if wanted {
                Filter::Grep(label)
            } else {
                Filter::Vgrep(label)
            };
            selection.filter(Outcome::Filtered(cause), |row| {
                regex.is_match(lines[row]) == wanted
            });
        }
    }
}

/// A pattern with room for its groups, so that matching allocates nothing.
#[derive(Clone, Debug)]
pub struct Groups {
    regex: Regex,
    found: Captures,
    first_try: Option<FirstTry>,
    /// The last match is that of `first_try`, and not `found`.
    was_first_try: bool,
}

impl Groups {
    pub fn new(
        option: &'static str,
        pattern: &str,
        patterns: &mut PatternCompiler,
    ) -> Result<Groups, SpecError> {
        let regex = patterns.compile_with(WhichCaptures::All, option, pattern)?;
        let groups = regex.captures_len();
        let parsed = syntax::parse_with(pattern, &syntax::Config::new().utf8(false));
        Ok(Groups {
            found: regex.create_captures(),
            regex,
            first_try: parsed.ok().and_then(|parsed| FirstTry::of(&parsed, groups)),
            was_first_try: false,
        })
    }

    /// The name of each group, or else its number, from group 1.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let names = self.regex.group_info().pattern_names(PatternID::ZERO);
        let groups = names.enumerate().skip(1);
        groups.map(|(number, name)| name.map_or_else(|| number.to_string(), str::to_owned))
    }

    /// The group with this name or number.
    pub fn index(&self, name: &str) -> Option<usize> {
        match name.parse() {
            Ok(number) => (number < self.regex.captures_len()).then_some(number),
            Err(_) => self.regex.group_info().to_index(PatternID::ZERO, name),
        }
    }

    pub fn search(&mut self, text: &[u8], from: usize) -> Option<Range<usize>> {
        if let Some(first_try) = &mut self.first_try {
            self.was_first_try = first_try.matches(text, from)?;
            if self.was_first_try {
                return Some(first_try.group(0));
            }
        }
        self.regex
            .search_captures(&Input::new(text).range(from..), &mut self.found);
        Some(self.found.get_match()?.range())
    }

    /// A group of the last match; empty if it took no part.
    #[inline]
    pub fn get(&self, index: usize) -> Range<usize> {
        match &self.first_try {
            Some(first_try) if self.was_first_try => first_try.group(index),
            _ => (self.found.get_group(index)).map_or(0..0, |span| span.range()),
        }
    }
}

/// A global substitution. `Regex::replace_all` would allocate for every line.
#[derive(Clone, Debug)]
pub struct Sed {
    groups: Groups,
    /// Literal text, each piece followed by a group.
    pieces: Vec<(String, Option<usize>)>,
}

impl Sed {
    pub fn new(
        pattern: &str,
        replacement: &str,
        patterns: &mut PatternCompiler,
    ) -> Result<Sed, SpecError> {
        SpecError::at_most(MAX_PATTERN_BYTES, replacement.len(), "bytes", "--sed")?;
        let groups = Groups::new("--sed", pattern, patterns)?;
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
                let problem = format!("the pattern has no group '{name}'; {hint}");
                SpecError::invalid("--sed", replacement, problem)
            })?;
            pieces.push((literal.to_owned(), Some(group)));
            rest = tail;
        }
        pieces.push((rest.to_owned(), None));
        Ok(Sed { groups, pieces })
    }

    /// Gives up once `out` is longer than `limit`.
    pub fn apply(&mut self, text: &[u8], limit: usize, out: &mut Vec<u8>) {
        let mut from = 0;
        let mut last_end = None;
        while from <= text.len()
            && let Some(found) = self.groups.search(text, from)
        {
            // As in sed, an empty match right after another match does not count.
            if last_end != Some(found.end) {
                out.extend_from_slice(&text[last_end.unwrap_or(0)..found.start]);
                for (literal, group) in &self.pieces {
                    if out.len() > limit {
                        return;
                    }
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
