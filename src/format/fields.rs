//! The fields of one block of lines, as columns.

use super::common::Rule;
use super::layer::Parsed;
use super::parsers::container;
use super::reason::{Label, LineFault, Reason};
use super::slots::{Column, LineKind, Slots};

/// A name, bound to a slot of one layer.
#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Payload(usize),
    Wrapper(usize),
    Syslog(usize),
    /// All the text that the payload is parsed from.
    Whole,
    /// In what follows the user agent, by a template.
    Extension(usize),
    Pair(usize),
    Derived(usize),
}

/// How a field follows from others.
pub enum Derived {
    /// The first of these that the line has.
    FirstOf(Vec<Field>),
    /// From these, joined by spaces.
    By(Rule, Vec<Field>),
}

impl Derived {
    pub fn sources(&self) -> &[Field] {
        let (Derived::FirstOf(fields) | Derived::By(_, fields)) = self;
        fields
    }
}

pub(super) struct DerivedColumn<'a> {
    derived: &'a Derived,
    slots: &'a Slots,
    values: Column<'a>,
}

pub struct Fields<'a> {
    pub lines: &'a [&'a [u8]],
    pub(super) unwrapped: Option<Vec<&'a [u8]>>,
    /// In order of rows.
    pub not_data: Vec<(usize, LineKind)>,
    pub(super) is_access: bool,
    pub(super) envelope: Option<Parsed<'a>>,
    pub(super) syslog: Option<Parsed<'a>>,
    pub(super) payload: Parsed<'a>,
    pub(super) extension: Option<Parsed<'a>>,
    pub(super) pairs: Option<Parsed<'a>>,
    pub(super) derived: Vec<DerivedColumn<'a>>,
}

impl<'a> Fields<'a> {
    /// What a container wrote, or else the lines.
    pub fn payloads(&self) -> &[&'a [u8]] {
        self.unwrapped.as_deref().unwrap_or(self.lines)
    }

    pub fn column(&self, field: Field) -> Column<'a> {
        match (field, self.layer_of(field)) {
            (Field::Wrapper(container::LOG), _) => {
                self.payloads().iter().copied().map(Some).collect()
            }
            (Field::Derived(index), _) => self.derived[index].values.clone(),
            (_, Some((layer, slot))) => layer.column(slot),
            (_, None) => self.payload.texts.clone(),
        }
    }

    pub fn columns(&self, fields: &[Field]) -> Vec<Column<'a>> {
        fields.iter().map(|&field| self.column(field)).collect()
    }

    fn layer_of(&self, field: Field) -> Option<(&Parsed<'a>, usize)> {
        match field {
            Field::Payload(slot) => Some((&self.payload, slot)),
            Field::Wrapper(slot) => Some((self.envelope.as_ref()?, slot)),
            Field::Syslog(slot) => Some((self.syslog.as_ref()?, slot)),
            Field::Extension(slot) => Some((self.extension.as_ref()?, slot)),
            Field::Pair(slot) => Some((self.pairs.as_ref()?, slot)),
            Field::Whole | Field::Derived(_) => None,
        }
    }

    /// Visits each row that has all of `fields`, with their values joined by spaces.
    #[inline]
    pub fn each_joined(&self, fields: &[Field], mut visit: impl FnMut(usize, &[u8])) {
        let columns = self.columns(fields);
        let mut buffer = Vec::new();
        for row in 0..self.lines.len() {
            if let Some(text) = joined(&columns, row, &mut buffer) {
                visit(row, text);
            }
        }
    }

    /// Adds the next derived column.
    pub(super) fn derive(&mut self, derived: &'a Derived, slots: &'a mut Slots) {
        slots.start_block(self.lines.len());
        let mut values = vec![None; self.lines.len()];
        if let Derived::By(rule, fields) = derived {
            self.each_joined(fields, |row, text| {
                let mut is_valid = true;
                slots.go_to(row);
                slots.set_with(0, |out| is_valid = rule.apply(text, out).is_some());
                if !is_valid {
                    slots.set_invalid(0);
                }
                values[row] = Some(&[][..]);
            });
        }
        let slots = &*slots;
        match derived {
            Derived::By(..) => values = slots.column(&values, 0),
            Derived::FirstOf(fields) => {
                for &field in fields {
                    for (value, next) in values.iter_mut().zip(self.column(field)) {
                        *value = value.or(next);
                    }
                }
            }
        }
        self.derived.push(DerivedColumn {
            derived,
            slots,
            values,
        });
    }

    /// What kept `row` from giving `field`; `None` if it merely lacks it.
    pub(super) fn fault(&self, field: Field, row: usize, name: Label) -> Option<LineFault> {
        let header = self.syslog.as_ref().and_then(|header| header.fault(row));
        let outer = header.or(self.payload.fault(row));
        if let Field::Derived(index) = field {
            let column = &self.derived[index];
            let is_missing = column.values[row].is_none();
            let mut sources = column.derived.sources().iter().filter(|_| is_missing);
            let stopped = sources.find_map(|&field| self.fault(field, row, name));
            return column.slots.fault(row, 0, name, stopped);
        }
        let Some((layer, slot)) = self.layer_of(field) else {
            return outer;
        };
        let stopped = match field {
            Field::Wrapper(_) => return None,
            Field::Extension(_) | Field::Pair(_) if layer.texts[row].is_some() => layer.fault(row),
            _ => outer,
        };
        layer.slots.fault(row, slot, name, stopped)
    }

    #[cold]
    pub fn why_missing(&self, field: Field, row: usize, name: Label) -> Reason {
        match self.fault(field, row, name) {
            None if self.is_access => Reason::NotLogged(name),
            None => Reason::NoField(name),
            Some(LineFault::CutOff) => Reason::CutOff(name),
            Some(fault) => Reason::Malformed(fault),
        }
    }
}

/// The values of one row, with spaces between them.
#[inline]
pub fn joined<'b>(columns: &[Column<'b>], row: usize, buffer: &'b mut Vec<u8>) -> Option<&'b [u8]> {
    if let [only] = columns {
        return only[row];
    }
    buffer.clear();
    for column in columns {
        buffer.extend_from_slice(column[row]?);
        buffer.push(b' ');
    }
    buffer.pop();
    Some(buffer)
}
