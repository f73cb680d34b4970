//! Parses lines in one format, as far as the names that were bound to it require.

use super::{
    Dialect, Format, Layout, access,
    container::{self, Unwrapper},
    csv, json, logfmt,
    record::{Fault, Record, Row},
    syslog, template,
};
use crate::key::outcome::{Label, Reason};

/// A name, bound to a slot of the payload's record or of the container's.
#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Payload(usize),
    Wrapper(usize),
}

enum Parser {
    Plain,
    Access(access::Parser),
    Template(template::Parser),
    Json(json::Parser),
    Logfmt(logfmt::Parser),
    Syslog,
    Csv(csv::Parser),
}

pub struct Reader {
    unwrapper: Option<Unwrapper>,
    parser: Parser,
    record: Record,
    time: Vec<String>,
    /// How many slots were bound before the times. Parsers that number slots as they are bound
    /// stop once these are filled, unless times are wanted.
    untimed_slots: usize,
}

impl Reader {
    pub fn new(format: &Format) -> Reader {
        let mut record = Record::default();
        let parser = match &format.layout {
            Layout::Plain => Parser::Plain,
            Layout::Access => Parser::Access(access::Parser::default()),
            Layout::Template { template } => {
                Parser::Template(template::Parser::new(template, &mut record))
            }
            Layout::Json => Parser::Json(json::Parser::default()),
            Layout::Journal => Parser::Json(json::Parser::for_journal()),
            Layout::Logfmt => Parser::Logfmt(logfmt::Parser::default()),
            Layout::Syslog => {
                record.reserve(syslog::NAMES.len() - 1);
                Parser::Syslog
            }
            Layout::Csv(table) => Parser::Csv(csv::Parser::new(table)),
        };
        Reader {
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
            Parser::Plain => None,
            Parser::Access(parser) => parser.bind(name, next),
            Parser::Template(parser) => parser.bind(name, next),
            Parser::Json(parser) => Some(parser.bind(name, next)),
            Parser::Logfmt(parser) => Some(parser.bind(name)),
            Parser::Syslog => syslog::slot(name),
            Parser::Csv(parser) => parser.bind(name, next),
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
            (Parser::Csv(parser), Field::Payload(slot)) => parser.dialect(slot),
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
                    payload.err().map_or(Row::Data, Row::Broken),
                    payload.unwrap_or(line),
                    Some(wrapper),
                )
            }
            _ => (Row::Data, line, None),
        };
        if row == Row::Data && is_blank(payload) {
            row = Row::Blank;
        }
        let wanted = if want_time {
            record.len()
        } else {
            record.len().min(self.untimed_slots)
        };
        let result = match &mut self.parser {
            _ if row != Row::Data => Ok(()),
            Parser::Csv(parser) => {
                row = parser.parse(payload, record);
                Ok(())
            }
            _ if wanted == 0 => Ok(()),
            Parser::Plain => Ok(()),
            Parser::Access(parser) => parser.parse(payload, record),
            Parser::Template(parser) => parser.parse(payload, record),
            Parser::Json(parser) => parser.parse(payload, record, wanted),
            Parser::Logfmt(parser) => parser.parse(payload, record, wanted),
            Parser::Syslog => syslog::parse(payload, record),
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
    pub row: Row,
    record: &'a Record,
    wrapper: Option<&'a Record>,
    fault: Option<Fault>,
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
            Some(Fault::CutOff) => Reason::CutOff(name),
            Some(fault) => Reason::Malformed(fault),
        }
    }
}
