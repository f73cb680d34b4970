//! The terms of all views that read one format, bound to where their values are found. Equal terms
//! and conditions are bound once, so that a block works each out once.

use super::provenance;
use super::spec::ViewSpec;
use super::term::Term;
use super::transform::Chain;
use crate::format::{Dialect, Field, FieldReader, Format, Label};
use crate::value::{LevelScale, NumberMarks, intern};

/// Where the values of a term are before its transforms.
#[derive(Clone, Copy, PartialEq)]
pub enum Locator {
    Field(Field),
    /// A group of one view's `--regex`, or else a numbered field as that view splits the line.
    Own {
        view: usize,
        number: usize,
    },
    /// A field of the log's name, and the format's own of the same name.
    Provenance(usize, Option<Field>),
    /// The whole record.
    Line,
    Nowhere,
}

/// An index into [`Terms::inputs`].
#[derive(Clone, Copy, PartialEq)]
pub struct InputId(pub usize);

/// An index into [`Terms::operands`].
#[derive(Clone, Copy, PartialEq)]
pub struct TermId(pub usize);

/// An index into [`Terms::conditions`].
#[derive(Clone, Copy)]
pub struct ConditionId(pub usize);

/// A term, bound.
#[derive(PartialEq)]
pub struct Operand {
    pub input: InputId,
    pub name: Label,
    pub dialect: Dialect,
    pub levels: LevelScale,
    pub transforms: Chain,
    /// How numbers are spelled after the transforms.
    pub marks: NumberMarks,
    /// The view whose zone and times the transforms depend on, if they do.
    pub view: Option<usize>,
}

#[derive(Default)]
pub struct Terms {
    pub inputs: Vec<Locator>,
    pub operands: Vec<Operand>,
    /// The label and the terms of each.
    pub conditions: Vec<(Label, Vec<TermId>)>,
    /// The term of each, and whether it may be absent.
    pub sums: Vec<(TermId, bool)>,
}

impl Terms {
    pub fn operand(&self, term: TermId) -> &Operand {
        &self.operands[term.0]
    }

    pub fn locator(&self, term: TermId) -> Locator {
        self.inputs[self.operand(term).input.0]
    }
}

/// Binds the terms of one view.
pub struct Binder<'a> {
    pub view: usize,
    pub spec: &'a ViewSpec,
    pub format: &'a Format,
    pub reader: &'a mut FieldReader,
    pub terms: &'a mut Terms,
}

impl Binder<'_> {
    pub fn bind(&mut self, term: &Term) -> TermId {
        let view = self.view;
        let locator = match self.spec.own_number(term, self.format.is_table()) {
            Some(number) => Locator::Own { view, number },
            None if term.name == provenance::LINE => Locator::Line,
            None => match (provenance::index_of(term.name), self.reader.bind(term.name)) {
                (Some(index), own) => Locator::Provenance(index, own),
                (None, own) => own.map_or(Locator::Nowhere, Locator::Field),
            },
        };
        let mut dialect = match locator {
            Locator::Field(field) => self.reader.dialect(field),
            _ => Dialect::default(),
        };
        dialect.marks = dialect.marks.or_list_for(term.name);
        let operand = Operand {
            input: InputId(intern(&mut self.terms.inputs, locator)),
            name: term.name,
            dialect,
            levels: self.reader.level_scale(term.name),
            transforms: term.transforms.clone(),
            marks: match term.transforms.respells_numbers() {
                true => NumberMarks::Plain,
                false => dialect.marks,
            },
            view: term.transforms.reads_time().then_some(view),
        };
        TermId(intern(&mut self.terms.operands, operand))
    }

    /// The numbered fields or the groups that the view has bound, by rising number.
    pub fn own_inputs(&self) -> Vec<(usize, InputId)> {
        let own = |(input, locator): (usize, &Locator)| match *locator {
            Locator::Own { view, number } if view == self.view => Some((number, InputId(input))),
            _ => None,
        };
        let mut inputs = Vec::from_iter(self.terms.inputs.iter().enumerate().filter_map(own));
        inputs.sort_by_key(|&(number, _)| number);
        inputs
    }
}
