//! Applies a template to a line, from left to right. A value ends where its shape says, or where the
//! text after it is first found, and is never tried again at another length. Only a choice goes back,
//! to try its next part, so no line can make matching slow.

use super::{
    app::is_level,
    slots::Slots,
    template::{Shape, Template, Variable},
};
use crate::key::{
    outcome::LineFault,
    scan::{closing_quote, find, skip, word_end},
    time::timestamp_length,
    web,
};

enum TemplateStep {
    Literal(FixedText),
    Value(ValueStep),
    /// The first part that fits. The last is empty where all may be missing.
    Choice(Vec<Alternative>),
}

struct ValueStep {
    /// An index into the parser's names.
    name: Option<usize>,
    /// Where the value goes, if it is wanted.
    slot: Option<usize>,
    shortcut: Shortcut,
    shape: Shape,
    then: FixedText,
    beyond: Beyond,
}

/// Where a value usually ends. If its `then` is not there, the general rules decide.
#[derive(Clone, Copy)]
enum Shortcut {
    /// At the first of these two bytes.
    At([u8; 2]),
    Digits,
    Status,
    Ipv4,
    None,
}

impl Shortcut {
    fn of(shape: Shape, then: &[u8], has_escapes: bool) -> Shortcut {
        match (shape, then) {
            (Shape::Number, _) => Shortcut::Digits,
            (_, [] | [b'"']) | (Shape::Time | Shape::Level, _) => Shortcut::None,
            (Shape::Status | Shape::Address, [b'0'..=b'9' | b'.', ..]) => Shortcut::None,
            (Shape::Status, _) => Shortcut::Status,
            (Shape::Address, _) => Shortcut::Ipv4,
            (_, [b'"', ..]) => Shortcut::At([b'"', if has_escapes { b'\\' } else { b'"' }]),
            (Shape::LocalTime | Shape::Request | Shape::List, [b' ', ..]) => Shortcut::None,
            (Shape::Word, [first, ..]) => Shortcut::At([*first, b' ']),
            (_, [first, ..]) => Shortcut::At([*first; 2]),
        }
    }

    #[inline(always)]
    fn end(self, line: &[u8], start: usize) -> Option<usize> {
        match self {
            Shortcut::At(stops) => find(line, start, stops),
            Shortcut::Digits => number_end(line, start),
            Shortcut::Status => matches!(
                line.get(start..)?,
                [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', ..]
            )
            .then_some(start + 3),
            Shortcut::Ipv4 => web::ipv4_length(line.get(start..)?).map(|length| start + length),
            Shortcut::None => None,
        }
    }
}

/// Text between values. A call into `memcmp` costs more than comparing its few bytes as one number.
struct FixedText {
    bytes: Vec<u8>,
    head: u128,
    mask: u128,
}

impl FixedText {
    fn new(text: &str) -> FixedText {
        let packed = |byte_of: fn(u8) -> u8| {
            text.bytes()
                .take(16)
                .rev()
                .fold(0, |all, byte| all << 8 | u128::from(byte_of(byte)))
        };
        FixedText {
            bytes: text.into(),
            head: packed(|byte| byte),
            mask: packed(|_| 0xff),
        }
    }

    #[inline(always)]
    fn is_at(&self, line: &[u8], at: usize) -> bool {
        match line.get(at..at + 16).and_then(<[u8]>::first_chunk) {
            Some(&block) if self.bytes.len() <= 16 => {
                u128::from_le_bytes(block) & self.mask == self.head
            }
            _ => has_at(line, at, &self.bytes),
        }
    }
}

/// What comes after a value and the text that follows it.
#[derive(Clone, Copy, PartialEq)]
enum Beyond {
    Nothing,
    Variable,
    /// A part of a choice begins or ends. This byte, or a space, comes next.
    Mark(u8),
}

#[derive(Default)]
struct Alternative {
    steps: Vec<TemplateStep>,
    /// The names that it fills.
    names: Vec<usize>,
}

pub struct TemplateParser {
    steps: Vec<TemplateStep>,
    /// How many steps can fail. The rest are parts that may be missing.
    required: usize,
    /// How many steps it takes to reach the last wanted name.
    needed: usize,
    names: Vec<String>,
    /// For each name, its slot if it is wanted.
    slots: Vec<Option<usize>>,
    has_escapes: bool,
    mismatch: LineFault,
}

impl TemplateParser {
    /// `mismatch` is the fault of a line that does not fit.
    pub fn new(template: &Template, mismatch: LineFault) -> TemplateParser {
        let mut builder = StepBuilder {
            variables: &template.variables,
            at: 0,
            names: Vec::new(),
            has_escapes: !template.unescaped,
        };
        let steps = builder.sequence(&template.lead, &[]).steps;
        let is_optional = |step: &TemplateStep| matches!(step, TemplateStep::Choice(parts) if parts.last().is_some_and(|last| last.steps.is_empty()));
        TemplateParser {
            needed: 0,
            required: steps
                .iter()
                .rposition(|step| !is_optional(step))
                .map_or(0, |last| last + 1),
            steps,
            slots: vec![None; builder.names.len()],
            names: builder.names,
            has_escapes: !template.unescaped,
            mismatch,
        }
    }

    pub fn bind(&mut self, name: &str, next_slot: usize) -> Option<usize> {
        let name = name.trim_start_matches('$');
        let index = self
            .names
            .iter()
            .position(|known| known.eq_ignore_ascii_case(name))?;
        let fills_it = |step: &TemplateStep| matches!(step, TemplateStep::Choice(parts) if parts.iter().any(|part| part.names.contains(&index)));
        self.needed = self.needed.max(
            self.steps
                .iter()
                .rposition(fills_it)
                .map_or(0, |last| last + 1),
        );
        let slot = *self.slots[index].get_or_insert(next_slot);
        assign(&mut self.steps, index, slot);
        Some(slot)
    }

    /// Matches the whole line, since its first words alone would fit almost any text.
    pub fn parse(&self, line: &[u8], slots: &mut Slots) -> Result<(), LineFault> {
        let mut attempt = |line: &[u8]| {
            let result = self.fill(line, slots);
            if result.is_err_and(|fault| fault != LineFault::CutOff) {
                slots.clear();
            }
            result
        };
        let trimmed = line.trim_ascii_end();
        match attempt(trimmed) {
            // With `escape=json` a last variable may be empty, and only the space before it is left.
            Err(fault) if fault != LineFault::CutOff && trimmed.len() < line.len() => attempt(line),
            result => result,
        }
    }

    fn fill(&self, line: &[u8], slots: &mut Slots) -> Result<(), LineFault> {
        let mut at = self.follow(&self.steps[..self.required], line, 0, slots)?;
        for step in self
            .steps
            .get(self.required..self.needed)
            .unwrap_or_default()
        {
            if let TemplateStep::Choice(parts) = step {
                at = self.choose(parts, line, at, slots)?;
                // Settled now, since only some views make the parser go on to a later fault.
                for slot in parts
                    .iter()
                    .flat_map(|part| &part.names)
                    .filter_map(|&name| self.slots[name])
                {
                    if !slots.has(slot) {
                        slots.set_absent(slot);
                    }
                }
            }
        }
        Ok(())
    }

    /// Where `steps` end, from `at`.
    fn follow(
        &self,
        steps: &[TemplateStep],
        line: &[u8],
        mut at: usize,
        slots: &mut Slots,
    ) -> Result<usize, LineFault> {
        for step in steps {
            at = match step {
                TemplateStep::Literal(text) if text.is_at(line, at) => at + text.bytes.len(),
                TemplateStep::Literal(_) => return Err(self.mismatch),
                TemplateStep::Value(value) => {
                    let end = match value.shortcut.end(line, at) {
                        Some(end) if value.then.is_at(line, end) => end,
                        _ => {
                            if value.shape == Shape::Number {
                                at = skip(line, at, |&byte| byte == b' ');
                            }
                            self.value_end(value, line, at)?
                        }
                    };
                    if let Some(slot) = value.slot {
                        let escaped = self.has_escapes && find(&line[..end], at, [b'\\']).is_some();
                        slots.set_escaped(slot, line, at..end, escaped);
                    }
                    end + value.then.bytes.len()
                }
                TemplateStep::Choice(parts) => self.choose(parts, line, at, slots)?,
            };
        }
        Ok(at)
    }

    fn choose(
        &self,
        parts: &[Alternative],
        line: &[u8],
        at: usize,
        slots: &mut Slots,
    ) -> Result<usize, LineFault> {
        for part in parts {
            match self.follow(&part.steps, line, at, slots) {
                result @ (Ok(_) | Err(LineFault::CutOff)) => return result,
                Err(_) => part
                    .names
                    .iter()
                    .filter_map(|&name| self.slots[name])
                    .for_each(|slot| slots.unset(slot)),
            }
        }
        Err(self.mismatch)
    }

    /// Where the value at `start` ends. Its `then` follows there.
    #[inline(never)]
    fn value_end(&self, step: &ValueStep, line: &[u8], start: usize) -> Result<usize, LineFault> {
        let then = &step.then.bytes[..];
        let followed = |end: &usize| has_at(line, *end, then);
        let end = match (step.shape, then) {
            (Shape::Number, _) => number_end(line, start).filter(followed),
            (Shape::Time, _) => time_end(line, start).filter(followed),
            (Shape::Address, [b':', ..]) => end_before_port(line, start, then),
            (_, []) => open_end(step, line, start),
            (_, [b'"', ..]) => Some(self.quoted_end(step, line, start)?),
            (Shape::Word, [first, ..]) => find(line, start, [*first, b' ']).filter(followed),
            _ => bare_end(line, start, then, step.shape),
        };
        let end = end.ok_or(self.mismatch)?;
        match step.shape {
            Shape::Status if !web::is_status(&line[start..end]) => {
                Err(LineFault::Invalid("status"))
            }
            Shape::Address if web::client(&line[start..end]).is_none() => {
                Err(LineFault::Invalid("ip"))
            }
            Shape::Level if !is_level(&line[start..end]) => Err(self.mismatch),
            _ => Ok(end),
        }
    }

    /// Where `then`, which starts with a quote, follows the value at `start`.
    #[inline]
    fn quoted_end(&self, step: &ValueStep, line: &[u8], start: usize) -> Result<usize, LineFault> {
        // An open quote shows that a line was cut off only if something before it matched.
        let mut fault = if start > 1 {
            LineFault::CutOff
        } else {
            self.mismatch
        };
        let mut from = start;
        loop {
            let end = if self.has_escapes {
                closing_quote(line, from).map(|(end, _)| end)
            } else {
                find(line, from, [b'"'])
            };
            let end = end.ok_or(fault)?;
            let closes = match (step.beyond, line.get(end + 1)) {
                _ if step.then.bytes.len() > 1 => step.then.is_at(line, end),
                (Beyond::Mark(next), Some(&byte)) => byte == next || byte == b' ',
                (Beyond::Nothing, Some(&byte)) => self.has_escapes || byte == b' ',
                _ => true,
            };
            if closes {
                return Ok(end);
            }
            (from, fault) = (end + 1, self.mismatch);
        }
    }
}

fn assign(steps: &mut [TemplateStep], name: usize, slot: usize) {
    for step in steps {
        match step {
            TemplateStep::Value(value) if value.name == Some(name) => value.slot = Some(slot),
            TemplateStep::Choice(parts) => parts
                .iter_mut()
                .for_each(|part| assign(&mut part.steps, name, slot)),
            _ => {}
        }
    }
}

#[inline(always)]
fn has_at(line: &[u8], at: usize, text: &[u8]) -> bool {
    match text {
        [only] => line.get(at) == Some(only),
        _ => line.len() - at >= text.len() && line[at..].iter().zip(text).all(|(a, b)| a == b),
    }
}

/// A number with or without a sign and decimals, or a dash.
#[inline(always)]
fn number_end(line: &[u8], start: usize) -> Option<usize> {
    let first = *line
        .get(start)
        .filter(|first| matches!(first, b'0'..=b'9' | b'-' | b'+'))?;
    let end = skip(line, start + 1, |byte| {
        byte.is_ascii_digit() || *byte == b'.'
    });
    (first != b'+' || end > start + 1).then_some(end)
}

#[inline]
fn time_end(line: &[u8], start: usize) -> Option<usize> {
    // The usual spelling shows its end without being read.
    if let [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', ..] = line[start..]
        && let Some(last) = find(line, start, [b'Z', b' ']).filter(|&last| line[last] == b'Z')
    {
        return Some(last + 1);
    }
    timestamp_length(&line[start..]).map(|length| start + length)
}

/// The colon before a port. An IPv6 address has colons of its own, and may have no brackets.
#[inline]
fn end_before_port(line: &[u8], start: usize, then: &[u8]) -> Option<usize> {
    let first = find(line, start, [b':', b'.', b' '])?;
    if line[first] == b'.' {
        return bare_end(line, first, then, Shape::Text);
    }
    // The longest address, with a zone and a port, is under 100 bytes.
    let mut colons = (start..word_end(line, start).min(start + 100))
        .rev()
        .filter(|&at| has_at(line, at, then));
    let last = colons.find(|&at| web::is_ipv6(&line[start..at]) || line[start..at].ends_with(b"]"));
    last.or_else(|| bare_end(line, start, then, Shape::Text))
}

/// The end of a value with no text after it.
fn open_end(step: &ValueStep, line: &[u8], start: usize) -> Option<usize> {
    Some(match (step.beyond, step.shape) {
        (Beyond::Variable, _) => find(line, start, [b'/'])?,
        (Beyond::Mark(next), _) => find(line, start, [next, b' ']).unwrap_or(line.len()),
        (_, Shape::Text | Shape::LocalTime | Shape::Request | Shape::List) => line.len(),
        _ => word_end(line, start),
    })
}

/// Where `then` follows the unquoted value at `start`.
#[inline(always)]
fn bare_end(line: &[u8], start: usize, then: &[u8], shape: Shape) -> Option<usize> {
    let mut from = match shape {
        Shape::LocalTime if then[0] == b' ' => find(line, start, [b' '])? + 1,
        Shape::Request if then[0] == b' ' => {
            memchr::memmem::find(&line[start..], b" HTTP/").map_or(start, |at| start + at + 1)
        }
        _ => start,
    };
    loop {
        let end = find(line, from, [then[0]])?;
        let list_goes_on = shape == Shape::List
            && then[0] == b' '
            && (line[start..end].ends_with(b",")
                || line[start..end].ends_with(b" :")
                || line[end..].starts_with(b" : "));
        if !list_goes_on && has_at(line, end, then) {
            return Some(end);
        }
        from = end + 1;
    }
}

/// Turns a template's flat list of variables and marks into nested steps.
struct StepBuilder<'a> {
    variables: &'a [Variable],
    at: usize,
    names: Vec<String>,
    has_escapes: bool,
}

impl StepBuilder<'_> {
    /// The steps up to the next `$|` or `$)`. Of a name that is `taken` already, the first value counts.
    fn sequence(&mut self, lead: &str, taken: &[usize]) -> Alternative {
        let literal =
            |text: &str| (!text.is_empty()).then(|| TemplateStep::Literal(FixedText::new(text)));
        let mut part = Alternative {
            steps: Vec::from_iter(literal(lead)),
            names: Vec::new(),
        };
        let variables = self.variables;
        while let Some(variable) = variables
            .get(self.at)
            .filter(|variable| !matches!(&*variable.name, "|" | ")"))
        {
            if variable.is_mark() {
                let (taken, mut parts) = ([taken, &part.names].concat(), Vec::new());
                while let Some(mark) = variables.get(self.at).filter(|mark| mark.name != ")") {
                    self.at += 1;
                    parts.push(self.sequence(&mark.then, &taken));
                }
                part.names.extend(parts.iter().flat_map(|part| &part.names));
                parts.resize_with(parts.len().max(2), Alternative::default);
                part.steps.push(TemplateStep::Choice(parts));
                part.steps.extend(
                    variables
                        .get(self.at)
                        .and_then(|close| literal(&close.then)),
                );
            } else {
                let name = self
                    .index(&variable.name)
                    .filter(|name| !taken.contains(name) && !part.names.contains(name));
                part.names.extend(name);
                part.steps.push(TemplateStep::Value(ValueStep {
                    name,
                    shape: variable.shape(),
                    slot: None,
                    shortcut: Shortcut::of(
                        variable.shape(),
                        variable.then.as_bytes(),
                        self.has_escapes,
                    ),
                    then: FixedText::new(&variable.then),
                    beyond: self.beyond(),
                }));
            }
            self.at += 1;
        }
        part
    }

    fn index(&mut self, name: &str) -> Option<usize> {
        let known = self.names.iter().position(|known| known == name);
        known.or_else(|| {
            (!name.is_empty()).then(|| {
                self.names.push(name.to_owned());
                self.names.len() - 1
            })
        })
    }

    /// What follows the current variable, past the other parts of its choice.
    fn beyond(&self) -> Beyond {
        let mut skipping = 0;
        for (index, next) in self.variables.iter().skip(self.at + 1).enumerate() {
            match (next.name.as_str(), skipping) {
                ("|", 0) | ("(", 1..) => skipping += 1,
                (")", 1..) => skipping -= 1,
                _ => {}
            }
            match next.then.bytes().next() {
                _ if skipping > 0 => {}
                _ if !next.is_mark() && index == 0 => return Beyond::Variable,
                _ if !next.is_mark() => return Beyond::Mark(b' '),
                Some(byte) => return Beyond::Mark(byte),
                None => {}
            }
        }
        Beyond::Nothing
    }
}
