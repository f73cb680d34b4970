//! One view's rules, bound to the fields of a format and applied to a block. Each step narrows the
//! selection for the next, and the cheap ones come first: blank lines, patterns on the whole line, then
//! conditions. Only a line that passes them has its sum, key and measures read. The time of every line
//! is, since their order settles a repeated hour.

use std::borrow::Cow;
use std::ops::Range;

use jiff::tz::TimeZone;

use super::bound_sum::BoundSum;
use super::bound_table::BoundTable;
use super::columns::Columns;
use super::key_builder::{KeyBuffers, KeyBuilder};
use super::outcome::{Filter, Outcome};
use super::outcomes::Outcomes;
use super::pattern::{Greps, Groups};
use super::repeats::Repeats;
use super::selection::{Selection, gather};
use super::split::Separator;
use super::terms::{Binder, InputId};
use super::tester::BoundCondition;
use super::timing::{Moments, NamedTime};
use super::verdict_key::VerdictKey;
use crate::format::{Block, Label, LineKind, Reason};
use crate::value::Turn;

/// What all views of a format share in one block, besides its columns.
pub struct BlockContext<'a> {
    pub block: &'a Block<'a>,
    /// `None` where the format has no timestamp, or no view wants it.
    pub own_time: Option<&'a Moments>,
    /// In Unix seconds. It supplies the year that syslog leaves out.
    pub now: i64,
}

/// Patterns are cloned from the spec, which gives each thread its own matching caches.
pub struct BoundView {
    /// Its place among the views of the pipeline.
    pub index: usize,
    pub turn: Turn,
    has_format: bool,
    preamble_lines: u64,
    max_line: usize,
    keeps_blank: bool,
    forgives_absence: bool,
    uses_fields: bool,
    unwraps: bool,
    greps: Greps,
    regex: Option<(Groups, Label)>,
    separator: Separator,
    /// The numbered fields or the groups that it uses, by rising number.
    own_inputs: Vec<(usize, InputId)>,
    wants_time: bool,
    requires_time: bool,
    named_time: Option<NamedTime>,
    window: Option<Range<i64>>,
    conditions: Vec<BoundCondition>,
    sum: Option<BoundSum>,
    key: KeyBuilder,
    /// In place of `key`.
    verdict_key: Option<VerdictKey>,
    tables: Vec<BoundTable>,
}

impl BoundView {
    pub fn new(
        binder: &mut Binder,
        has_format: bool,
        wants_time: bool,
        zone: &TimeZone,
    ) -> BoundView {
        let spec = binder.spec;
        let time = spec.time.iter().filter(|_| wants_time);
        let time = time.map(|term| binder.bind(term)).collect();
        let splits_on_blanks = spec.regex.is_none() && spec.separator.is_blanks();
        BoundView {
            index: binder.view,
            turn: Turn::default(),
            has_format,
            preamble_lines: binder.format.preamble_lines(),
            max_line: spec.max_key,
            keeps_blank: spec.options().keep_blank,
            forgives_absence: spec.forgives_absence,
            uses_fields: spec.counted_terms().next().is_some(),
            unwraps: spec.unwraps(),
            greps: spec.greps.clone(),
            regex: spec.regex.clone(),
            separator: spec.separator.clone(),
            wants_time,
            requires_time: spec.requires_time,
            named_time: NamedTime::new(time, binder.terms, splits_on_blanks, zone),
            window: spec.window.clone(),
            conditions: (spec.conditions.iter())
                .map(|condition| BoundCondition::new(condition, binder))
                .collect(),
            verdict_key: (spec.verdicts.as_ref()).map(|tests| VerdictKey::new(tests, binder)),
            sum: spec.sum.as_ref().map(|term| BoundSum::new(term, binder)),
            tables: (spec.tables.iter())
                .map(|table| BoundTable::new(table, binder))
                .collect(),
            key: KeyBuilder::new(spec, binder),
            own_inputs: binder.own_inputs(),
        }
    }

    pub fn wants_own_time(&self) -> bool {
        self.wants_time && self.named_time.is_none()
    }

    pub fn set_zone(&mut self, zone: &TimeZone) {
        if let Some(named) = &mut self.named_time {
            named.set_zone(zone);
        }
    }

    /// Tells `emit` what becomes of each row, in order, at once or in parts.
    pub fn run(
        &mut self,
        context: &BlockContext,
        columns: &mut Columns,
        buffers: &mut KeyBuffers,
        emit: &mut dyn FnMut(&Outcomes),
    ) {
        let fields = columns.fields;
        let texts = if self.unwraps {
            fields.payloads()
        } else {
            fields.lines
        };
        let mut selection = self.select_data(context.block, columns, texts);
        let mut times = Cow::default();
        let own_time = context.own_time.filter(|_| self.wants_own_time());
        if let Some(moments) = own_time {
            times = self.place(moments, selection.rows());
        }
        // Where the time is in no group, it is read also in the lines that a pattern leaves out.
        let timed_rows =
            (self.named_time.is_some() && self.regex.is_none()).then(|| selection.rows().to_vec());

        self.greps.filter(fields.lines, &mut selection);
        let broken = |&(row, kind): &(usize, LineKind)| match kind {
            LineKind::Broken(fault) => Some((row, Reason::Malformed(fault))),
            _ => None,
        };
        selection.reject(fields.not_data.iter().filter_map(broken));
        self.match_regex(columns, texts, &mut selection);
        let timed_rows = timed_rows.as_deref().unwrap_or(selection.rows());
        self.split(columns, texts, timed_rows);
        let named_time = (self.named_time.as_mut())
            .map(|named| named.read(columns, texts, timed_rows, context.now));
        if let Some(moments) = &named_time {
            times = self.place(moments, timed_rows);
        }

        if let Some(window) = self.window.as_ref().filter(|_| !times.is_empty()) {
            let cause = Outcome::Filtered(Filter::Window);
            let ends = own_time.and_then(|it| it.plain.as_ref()).map(|it| it.ends);
            match ends.map(|ends| ends.map(|end| end.time)) {
                Some(ends) if ends.iter().all(|end| window.contains(end)) => {}
                Some([first, last]) if last < window.start || first >= window.end => {
                    selection.clear(cause)
                }
                _ => selection.filter(cause, |row| {
                    times[row].is_none_or(|it| window.contains(&it))
                }),
            }
        }
        self.test_conditions(columns, &mut selection, &times);
        if selection.rows().is_empty() {
            return emit(&Outcomes::without_keys(context.block, &selection));
        }
        if let Some(sum) = &self.sum {
            sum.read(columns, &mut selection, &times);
        }
        self.key.prepare(columns, &mut selection, &times);
        let verdicts =
            (self.verdict_key.as_ref()).map(|key| key.read(columns, selection.rows(), &times));
        for table in &self.tables {
            table.prepare(columns, selection.rows(), &times);
        }
        let read = |table: &BoundTable| table.read(columns, &mut selection, &times);
        let samples = Vec::from_iter(self.tables.iter().map(read));
        match named_time.as_ref().or(own_time) {
            _ if !(self.wants_time && self.requires_time) => {}
            Some(moments) => selection.reject(moments.unreadable.iter().cloned()),
            None => selection.clear(Outcome::Rejected(Reason::NoTime)),
        }

        let sums = self.sum.as_ref().map_or(&[][..], |it| it.summands(columns));
        let repeats = self.key.repeats(columns).filter(|_| verdicts.is_none());
        let mut done = 0;
        let mut next_row = 0;
        while next_row < texts.len() {
            let mut failed = Vec::new();
            let rest = &selection.rows()[done..];
            let keys = match &verdicts {
                Some(bits) => rest.iter().map(|&row| bits.key(row)).collect(),
                None => self.key.build(columns, texts, rest, buffers, &mut failed),
            };
            selection.reject(failed);
            let rows = &selection.rows()[done..][..keys.len()];
            done += keys.len();
            let end = selection.rows().get(done).map_or(texts.len(), |&row| row);
            emit(&Outcomes {
                block: context.block,
                covered: next_row..end,
                selection: &selection,
                rows,
                keys: &keys,
                firsts: &gather(repeats.map_or(&[], Repeats::firsts), rows),
                times: &gather(&times, rows),
                sums: &gather(sums, rows),
                samples: &Vec::from_iter(samples.iter().map(|column| gather(column, rows))),
            });
            next_row = end;
        }
    }

    /// Leaves out what is too long, a title, a header or blank.
    fn select_data(&self, block: &Block, columns: &Columns, texts: &[&[u8]]) -> Selection {
        let mut selection = Selection::all(texts.len());
        selection.reject(
            (block.overlong.iter()).map(|&(row, _)| (row, Reason::Overlong(self.max_line))),
        );
        let titles = (block.places.iter())
            .take_while(|place| (1..=self.preamble_lines).contains(&place.line));
        selection.remove((0..titles.count()).map(|row| (row, Outcome::Filtered(Filter::Preamble))));
        let counts_blank = |row: usize| {
            self.has_format && (self.keeps_blank || !self.uses_fields && !texts[row].is_empty())
        };
        selection.remove(columns.fields.not_data.iter().filter_map(|&(row, kind)| {
            let outcome = match kind {
                LineKind::Blank if !counts_blank(row) => Outcome::Blank,
                LineKind::Header => Outcome::Filtered(Filter::RepeatedHeader),
                LineKind::Directive => Outcome::Filtered(Filter::Directive),
                // Even a line that a pattern would filter must be heard of if it spoils the next.
                LineKind::Broken(fault) if Reason::Malformed(fault).spoils_later_lines() => {
                    Outcome::Rejected(Reason::Malformed(fault))
                }
                _ => return None,
            };
            Some((row, outcome))
        }));
        if !self.has_format {
            selection.clear(Outcome::Rejected(Reason::NoFormat));
        }
        selection
    }

    /// The times of `rows`, by row.
    fn place<'m>(&mut self, moments: &'m Moments, rows: &[usize]) -> Cow<'m, [Option<i64>]> {
        if let Some(plain) = (moments.plain.as_ref()).filter(|it| it.times.len() == rows.len()) {
            plain.ends.iter().for_each(|&end| _ = self.turn.place(end));
            return Cow::Borrowed(&plain.times);
        }
        let mut times = vec![None; moments.found.len()];
        for &row in rows {
            times[row] = moments.found[row].map(|moment| self.turn.place(moment));
        }
        Cow::Owned(times)
    }

    fn match_regex<'a>(
        &mut self,
        columns: &mut Columns<'a>,
        texts: &[&'a [u8]],
        selection: &mut Selection,
    ) {
        let Some((groups, pattern)) = &mut self.regex else {
            return;
        };
        let mut found = vec![vec![None; texts.len()]; self.own_inputs.len()];
        selection.filter(Outcome::Filtered(Filter::Regex(pattern)), |row| {
            let matches = groups.search(texts[row], 0).is_some();
            for (column, &(index, _)) in found.iter_mut().zip(&self.own_inputs).filter(|_| matches)
            {
                column[row] = Some(&texts[row][groups.get(index)]);
            }
            matches
        });
        for (column, &(_, input)) in found.into_iter().zip(&self.own_inputs) {
            columns.set_input(input, column);
        }
    }

    fn split<'a>(&self, columns: &mut Columns<'a>, texts: &[&'a [u8]], rows: &[usize]) {
        if self.regex.is_some() || self.own_inputs.is_empty() {
            return;
        }
        let numbers: Vec<usize> = self.own_inputs.iter().map(|&(number, _)| number).collect();
        let found = self.separator.split(texts, rows, &numbers);
        for (column, &(_, input)) in found.into_iter().zip(&self.own_inputs) {
            columns.set_input(input, column);
        }
    }

    /// A condition that fails outweighs one that cannot be tested, whichever comes first.
    fn test_conditions(
        &self,
        columns: &mut Columns,
        selection: &mut Selection,
        times: &[Option<i64>],
    ) {
        let mut untestable = Vec::new();
        let mut is_untestable = Vec::new();
        for bound in &self.conditions {
            if selection.rows().is_empty() {
                break;
            }
            is_untestable.resize(columns.fields.lines.len(), false);
            let cause = || Outcome::Filtered(Filter::Where(bound.condition.label));
            let mut forgiven = Vec::new();
            let verdicts = bound.test(columns, selection.rows(), times, |row, reason| {
                if self.forgives_absence && reason.is_absence() {
                    forgiven.push(row);
                } else if !std::mem::replace(&mut is_untestable[row], true) {
                    untestable.push((row, reason));
                }
            });
            selection.filter(cause(), |row| verdicts[row] != Some(false));
            selection.remove(forgiven.into_iter().map(|row| (row, cause())));
            columns.trim();
        }
        selection.reject(untestable);
    }
}
