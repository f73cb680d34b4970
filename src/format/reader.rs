//! Reads blocks of lines in one format, as far as the names that were bound to it require.
//!
//! A block is peeled in layers: the container's envelope, the syslog header, the payload, and then
//! what lies inside the payload's free text, which is the end of an access line or a message with
//! pairs. Last come the values derived from those. Binding a name decides once which layer has it.

use super::common::{self, Alias, Rule, USUAL};
use super::fields::{Derived, Field, Fields};
use super::layer::{Layer, SyntaxParser};
use super::parsers::{PairParser, PairStyle, Unwrapper, access, container, syslog};
use super::slots::{Column, Dialect, LineKind, Slots};
use super::syntax::{FirstClaim, Format, Syntax};

pub struct FieldReader {
    format: Format,
    envelope: Option<Layer>,
    syslog: Option<Layer>,
    payload: Layer,
    /// The field that `extension` and `pairs` are parsed from, once either is bound.
    free_text: Option<Field>,
    extension: Option<Layer>,
    pairs: Option<Layer>,
    /// Each with the one slot that it fills.
    derived: Vec<(Derived, Slots)>,
    bound: Vec<(String, Option<Field>)>,
}

impl FieldReader {
    pub fn new(format: &Format) -> FieldReader {
        let envelope = format.wrapper.map(Unwrapper::new);
        FieldReader {
            envelope: envelope.map(SyntaxParser::Envelope).map(Layer::new),
            syslog: format
                .syslog_claim()
                .map(|_| Layer::new(SyntaxParser::Syslog)),
            payload: Layer::of(&format.layout),
            free_text: None,
            extension: None,
            pairs: None,
            derived: Vec::new(),
            bound: Vec::new(),
            format: format.clone(),
        }
    }

    /// Whether the lines of `format` are expected to have a timestamp.
    pub fn finds_time(format: &Format) -> bool {
        format.time_format.is_some() || !FieldReader::new(format).bind_time().is_empty()
    }

    /// Has every line parsed for `name`. `None` if the format cannot have it.
    pub fn bind(&mut self, name: &str) -> Option<Field> {
        if let Some((_, field)) = self.bound.iter().find(|(known, _)| known == name) {
            return *field;
        }
        let field = self.bind_afresh(name);
        self.bound.push((name.to_owned(), field));
        field
    }

    /// `None` unless the format can have all of `names`.
    pub(super) fn bind_all(&mut self, names: &[&str]) -> Option<Vec<Field>> {
        names.iter().map(|name| self.bind(name)).collect()
    }

    fn bind_afresh(&mut self, name: &str) -> Option<Field> {
        let slot = self.format.wrapper.and_then(|wrapper| wrapper.slot(name));
        let wrapper = slot.map(Field::Wrapper);
        if wrapper.is_some() && !container::yields_to_payload(name) {
            return wrapper;
        }
        let header = self.syslog.as_ref().and_then(|_| syslog::slot(name));
        let header_first = self.format.syslog_claim() == Some(FirstClaim::Header);
        let mut fields = Vec::from_iter(header.filter(|_| header_first).map(Field::Syslog));
        if !(header_first && header.is_some_and(syslog::is_in_every_line)) {
            fields.extend(self.bind_in_payload(name, wrapper.is_some()));
            fields.extend(header.filter(|_| !header_first).map(Field::Syslog));
        }
        // A payload that can have a message and lacks it is not one itself.
        fields.extend(wrapper.filter(|_| name != "message" || fields.is_empty()));
        match fields[..] {
            [] => None,
            [only] => Some(only),
            _ => Some(self.derive(Derived::FirstOf(fields))),
        }
    }

    /// The fields of the payload that may hold `name`, best first.
    fn bind_in_payload(&mut self, name: &str, is_envelopes: bool) -> Vec<Field> {
        let common = common::name_of(name).unwrap_or_default();
        let aliases = self.format.layout.aliases();
        let mut fields = Vec::from_iter(match self.format.layout.has_free_names() {
            true => self.bind_own(name),
            false => (self.bind_alias(aliases, common))
                .or_else(|| self.bind_own(name))
                .or_else(|| self.bind_own(common))
                .or_else(|| self.bind_alias(USUAL, common)),
        });
        if fields.is_empty() && !is_envelopes || common == "vhost" {
            fields.extend(self.bind_pair(name));
        }
        let shown = (self.format.aliases.iter()).find(|(alias, _)| alias == common);
        if let Some((_, shown)) = shown.cloned() {
            let mut sources =
                common::sources(aliases, common).chain(common::sources(USUAL, common));
            let known = sources.find(|(source, _)| *source == shown);
            let rule = known.map_or(Rule::AsIs, |(_, rule)| rule);
            fields.extend(self.bind_source(&shown, rule, true));
        }
        fields
    }

    /// The first field that the payload has of those in which `aliases` look for a common name.
    fn bind_alias(&mut self, aliases: &[Alias], name: &str) -> Option<Field> {
        common::sources(aliases, name)
            .find_map(|(source, rule)| self.bind_source(source, rule, false))
    }

    /// One of the names that the payload's syntax has.
    fn bind_own(&mut self, name: &str) -> Option<Field> {
        if let Some(slot) = self.payload.bind(name) {
            return Some(Field::Payload(slot));
        }
        let layout = &self.format.layout;
        let row = layout.row().filter(|_| layout.is_access())?;
        (row.template()?.names()).find(|known| known.eq_ignore_ascii_case(name))?;
        self.free_text = Some(self.free_text()?);
        let extension = self.extension.get_or_insert_with(|| Layer::of_row(row));
        extension.bind(name).map(Field::Extension)
    }

    fn bind_pair(&mut self, name: &str) -> Option<Field> {
        self.free_text = Some(self.format.has_pairs().then(|| self.free_text())??);
        let prose = || Layer::new(SyntaxParser::Pairs(PairParser::new(PairStyle::Prose)));
        let pairs = self.pairs.get_or_insert_with(prose);
        pairs.bind(name).map(Field::Pair)
    }

    fn bind_source(&mut self, source: &str, rule: Rule, may_be_pair: bool) -> Option<Field> {
        let mut bind = |name| {
            self.bind_own(name)
                .or_else(|| may_be_pair.then(|| self.bind_pair(name))?)
        };
        let fields: Vec<Field> = source.split('+').map(&mut bind).collect::<Option<_>>()?;
        Some(match (rule, &fields[..]) {
            (Rule::AsIs, [only]) => *only,
            _ => self.derive(Derived::By(rule, fields)),
        })
    }

    /// The text that may hold pairs.
    pub fn free_text(&mut self) -> Option<Field> {
        let name = match &self.format.layout {
            Syntax::Plain | Syntax::Syslog => return Some(Field::Whole),
            layout if layout.has_free_names() => return None,
            layout if layout.is_access() => access::REST,
            _ => "message",
        };
        self.payload.bind(name).map(Field::Payload)
    }

    fn derive(&mut self, derived: Derived) -> Field {
        self.derived.push((derived, Slots::with_width(1)));
        Field::Derived(self.derived.len() - 1)
    }

    /// The fields of the format's own timestamp, which is the outermost; empty if it has none.
    pub fn bind_time(&mut self) -> Vec<Field> {
        let names = self.format.time.clone();
        match self.format.wrapper {
            Some(wrapper) if wrapper.is_runtime() => vec![Field::Wrapper(container::TIME)],
            _ => names.iter().filter_map(|name| self.bind(name)).collect(),
        }
    }

    pub fn dialect(&self, field: Field) -> Dialect {
        match field {
            Field::Payload(slot) => self.payload.dialect(slot),
            Field::Derived(index) => self.dialect(self.derived[index].0.sources()[0]),
            _ => Dialect::default(),
        }
    }

    /// Parses a block of lines, which have no line endings.
    pub fn read<'a>(&'a mut self, lines: &'a [&'a [u8]]) -> Fields<'a> {
        let mut not_data = Vec::new();
        let mut texts = unless_blank(lines.iter().copied().map(Some), &mut not_data);
        let mut unwrapped = None;
        let mut envelope = None;
        if let Some(layer) = &mut self.envelope {
            let parsed = layer.parse(texts);
            let mut logs = parsed.column(container::LOG);
            for &(row, fault) in &parsed.faults {
                not_data.push((row, LineKind::Broken(fault)));
                logs[row] = None;
            }
            let or_line = |(log, line): (&Option<&'a [u8]>, &&'a [u8])| log.unwrap_or(line);
            unwrapped = Some(logs.iter().zip(lines).map(or_line).collect());
            texts = unless_blank(logs.into_iter(), &mut not_data);
            envelope = Some(parsed);
        }
        let mut syslog = None;
        if let Some(layer) = &mut self.syslog {
            let parsed = layer.parse(texts);
            texts = parsed.column(syslog::MESSAGE);
            syslog = Some(parsed);
        }
        let mut payload = self.payload.parse(texts);
        not_data.append(&mut payload.not_data);
        not_data.sort_by_key(|&(row, _)| row);
        let mut fields = Fields {
            lines,
            unwrapped,
            not_data,
            is_access: self.format.layout.is_access(),
            envelope,
            syslog,
            payload,
            extension: None,
            pairs: None,
            derived: Vec::new(),
        };
        if let Some(field) = self.free_text {
            let parse = |layer: &'a mut Layer| layer.parse(fields.column(field));
            let extension = self.extension.as_mut().map(parse);
            fields.pairs = self.pairs.as_mut().map(parse);
            fields.extension = extension;
        }
        for (derived, slots) in &mut self.derived {
            fields.derive(derived, slots);
        }
        fields
    }
}

/// Leaves out the texts that are blank, and notes their rows.
#[inline]
fn unless_blank<'a>(
    texts: impl Iterator<Item = Option<&'a [u8]>>,
    not_data: &mut Vec<(usize, LineKind)>,
) -> Column<'a> {
    let keep = |(row, text): (usize, Option<&'a [u8]>)| {
        if text?.iter().all(u8::is_ascii_whitespace) {
            not_data.push((row, LineKind::Blank));
            return None;
        }
        text
    };
    texts.enumerate().map(keep).collect()
}
