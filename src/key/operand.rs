//! Terms bound to where their values are found, and those values in one line.

use super::{
    format::{Dialect, Field, Format, Parsed, Reader},
    outcome::{Label, Reason},
    pattern::Groups,
    spec::{KeySpec, Origin},
    split::Splitter,
    term::Term,
    transform::Transform,
};

/// A term, bound to where its value is found.
pub struct Operand {
    pub place: Place,
    pub name: Label,
    pub dialect: Dialect,
    pub transforms: Vec<Transform>,
}

#[derive(Clone, Copy)]
pub enum Place {
    Field(Field),
    Position(usize),
    Group(usize),
    Nowhere,
}

impl Operand {
    pub fn bind(term: &Term, spec: &KeySpec, format: &Format, reader: &mut Reader) -> Operand {
        let place = match spec.origin_in(format, term) {
            Origin::Group(index) => Place::Group(index),
            Origin::Position(number) => Place::Position(number),
            Origin::Format => reader.bind(term.name).map_or(Place::Nowhere, Place::Field),
        };
        let dialect = match place {
            Place::Field(field) => reader.dialect(field),
            _ => Dialect::default(),
        };
        Operand {
            place,
            name: term.name,
            dialect,
            transforms: term.transforms.clone(),
        }
    }
}

/// Finds the fields that belong to the view rather than to the format.
pub struct Finder {
    pub splitter: Splitter,
    pub regex: Option<(Groups, Label)>,
}

/// The fields of one line.
pub struct Values<'a> {
    pub text: &'a [u8],
    pub parsed: &'a Parsed<'a>,
    pub finder: &'a Finder,
    /// A blank line that is kept has every field, empty.
    pub is_blank: bool,
}

impl<'a> Values<'a> {
    #[inline(always)]
    pub fn get(&self, operand: &Operand) -> Result<&'a [u8], Reason> {
        let value = match operand.place {
            Place::Field(field) => self.parsed.get(field),
            Place::Position(number) => self
                .finder
                .splitter
                .get(number)
                .map(|range| &self.text[range]),
            Place::Group(index) => self
                .finder
                .regex
                .as_ref()
                .map(|(groups, _)| &self.text[groups.get(index)]),
            Place::Nowhere => None,
        };
        match (value, operand.place) {
            (Some(value), _) => Ok(value),
            _ if self.is_blank => Ok(b""),
            (_, Place::Field(field)) => Err(self.parsed.why_missing(field, operand.name)),
            _ => Err(Reason::NoField(operand.name)),
        }
    }
}
