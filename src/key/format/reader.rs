//! Parses lines in one format, as far as the names that were bound to it require.

use super::{
    Dialect, Format, Syntax, access,
    container::{self, Unwrapper},
    csv, json, logfmt,
    slots::{LineFault, LineKind, Slots},
    syslog, template,
};
use crate::key::outcome::{Label, Reason};

/// A name, bound to a slot of the payload's record or of the container's.
#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Payload(usize),
    Wrapper(usize),
}

enum PayloadParser {
    Plain,
    Access(access::AccessParser),
    Template(template::TemplateParser),
    Json(json::JsonParser),
    Logfmt(logfmt::LogfmtParser),
    Syslog,
    Csv(csv::CsvParser),
}

pub struct FieldReader {
    unwrapper: Option<Unwrapper>,
    parser: PayloadParser,
    record: Slots,
    time: Vec<String>,
    /// How many slots were bound before the times. Parsers that number slots as they are bound
    /// stop once these are filled, unless times are wanted.
    untimed_slots: usize,
}

impl FieldReader {
    pub fn new(format: &Format) -> FieldReader {
        let mut record = Slots::default();
        let parser = match &format.layout {
            Syntax::Plain => PayloadParser::Plain,
            Syntax::Access => PayloadParser::Access(access::AccessParser::default()),
            Syntax::Template { template } => {
                PayloadParser::Template(template::TemplateParser::new(template, &mut record))
            }
            Syntax::Json => PayloadParser::Json(json::JsonParser::default()),
            Syntax::Journal => PayloadParser::Json(json::JsonParser::for_journal()),
            Syntax::Logfmt => PayloadParser::Logfmt(logfmt::LogfmtParser::default()),
            Syntax::Syslog => {
                record.reserve(syslog::NAMES.len() - 1);
                PayloadParser::Syslog
            }
            Syntax::Csv(table) => PayloadParser::Csv(csv::CsvParser::new(table)),
        };
        FieldReader {
            unwrapper: format.wrapper.map(Unwrapper::new),
            parser,
            record,
            time: format.time.clone(),
            untimed_slots: usize::MAX,
        }
    }

    /// Has every line parsed for `name`. `None` if the format cannot have it.
    pub fn bind(&mut self, name: &str) -> Option<Field> {
        let outer = self
            .unwrapper
            .as_ref()
            .and_then(|_| container::slot(name))
            .map(Field::Wrapper);
        if outer.is_some() && !container::yields_to_payload(name) {
            return outer;
        }
        let next = self.record.len();
        let slot = match &mut self.parser {
            PayloadParser::Plain => None,
            PayloadParser::Access(parser) => parser.bind(name, next),
            PayloadParser::Template(parser) => parser.bind(name, next),
            PayloadParser::Json(parser) => Some(parser.bind(name, next)),
            PayloadParser::Logfmt(parser) => Some(parser.bind(name)),
            PayloadParser::Syslog => syslog::slot(name),
            PayloadParser::Csv(parser) => parser.bind(name, next),
        };
        slot.inspect(|&slot| self.record.reserve(slot))
            .map(Field::Payload)
            .or(outer)
    }

    /// Says that the names bound from now on are needed only when times are.
    pub fn only_times_follow(&mut self) {
        self.untimed_slots = self.record.len();
    }

    /// The fields of the format's own timestamp; empty if it has none.
    pub fn bind_time(&mut self) -> Vec<Field> {
        if self.unwrapper.is_some() {
            return vec![Field::Wrapper(container::TIME)];
        }
        self.time
            .clone()
            .iter()
            .filter_map(|name| self.bind(name))
            .collect()
    }

    pub fn dialect(&self, field: Field) -> Dialect {
        match (&self.parser, field) {
            (PayloadParser::Csv(parser), Field::Payload(slot)) => parser.dialect(slot),
            _ => Dialect::default(),
        }
    }

    #[inline]
    pub fn read<'a>(&'a mut self, line: &'a [u8], want_time: bool) -> Parsed<'a> {
        let record = &mut self.record;
        record.clear();
        let (mut row, payload, wrapper) = match &mut self.unwrapper {
            Some(unwrapper) if !is_blank(line) => {
                let (payload, wrapper) = unwrapper.unwrap(line);
                (
                    payload.err().map_or(LineKind::Data, LineKind::Broken),
                    payload.unwrap_or(line),
                    Some(wrapper),
                )
            }
            _ => (LineKind::Data, line, None),
        };
        if row == LineKind::Data && is_blank(payload) {
            row = LineKind::Blank;
        }
        let wanted = if want_time {
            record.len()
        } else {
            record.len().min(self.untimed_slots)
        };
        let result = match &mut self.parser {
            _ if row != LineKind::Data => Ok(()),
            PayloadParser::Csv(parser) => {
                row = parser.parse(payload, record);
                Ok(())
            }
            _ if wanted == 0 => Ok(()),
            PayloadParser::Plain => Ok(()),
            PayloadParser::Access(parser) => parser.parse(payload, record),
            PayloadParser::Template(parser) => parser.parse(payload, record),
            PayloadParser::Json(parser) => parser.parse(payload, record, wanted),
            PayloadParser::Logfmt(parser) => parser.parse(payload, record, wanted),
            PayloadParser::Syslog => syslog::parse(payload, record),
        };
        Parsed {
            line,
            payload,
            row,
            record,
            wrapper,
            fault: result.err(),
        }
    }
}

#[inline]
fn is_blank(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_whitespace)
}

/// One line, parsed. Fields that came before a fault keep their values, so it makes no difference
/// to a view how far the others made the parser go.
pub struct Parsed<'a> {
    pub line: &'a [u8],
    /// What a container wrote, or else the line.
    pub payload: &'a [u8],
    pub row: LineKind,
    record: &'a Slots,
    wrapper: Option<&'a Slots>,
    fault: Option<LineFault>,
}

impl<'a> Parsed<'a> {
    #[inline(always)]
    pub fn get(&self, field: Field) -> Option<&'a [u8]> {
        match field {
            Field::Payload(slot) => self.record.get(self.payload, slot),
            Field::Wrapper(container::LOG) => Some(self.payload),
            Field::Wrapper(slot) => self.wrapper?.get(self.line, slot),
        }
    }

    pub fn why_missing(&self, field: Field, name: Label) -> Reason {
        let was_reached = matches!(field, Field::Payload(slot) if self.record.has(slot));
        match self.fault.filter(|_| !was_reached) {
            None => Reason::NoField(name),
            Some(LineFault::CutOff) => Reason::CutOff(name),
            Some(fault) => Reason::Malformed(fault),
        }
    }
}
