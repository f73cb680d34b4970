//! Key options, validated: what one view counts. A [`ViewSpec`] holds the parsed terms and compiled
//! patterns, knows the view's stored definition, and what it needs of a source's format. It
//! is shared by all threads and never changes.

use std::ops::Range;
use std::sync::Arc;

use jiff::tz::TimeZone;
use regex_automata::meta::Regex;

use super::condition::Condition;
use super::conventions::Conventions;
use super::definition::{describe, quote};
use super::error::SpecError;
use super::input::{parse_template, refuse_conflicts, resolve_input};
use super::measure::{Measure, MeasureTable, TableKind};
use super::options::KeyOptions;
use super::pattern::{Greps, Groups, KeyMemory, PatternCompiler, Sed};
use super::predicate::Predicate;
use super::provenance;
use super::resources::Resources;
use super::split::Separator;
use super::term::{MAX_COLUMNS, Term, list_items};
use super::transform::{GeoFiles, MEMO_BYTES};
use crate::format;
use crate::format::{
    Format, FormatError, FramingOptions, GivenNames, KnownFormat, Label, Needs, OwnFormat, Reads,
    label,
};
use crate::value::{SourceZones, add_new, unique_names};

/// How many of `--grep`, `--vgrep`, `--where` and `--sed` one view may have in all.
const MAX_RULES: usize = 256;

#[derive(Clone, Debug)]
pub struct ViewSpec {
    /// Empty for the whole line.
    pub(super) key: Vec<Term>,
    pub(super) separator: Separator,
    pub(super) regex: Option<(Groups, Label)>,
    pub(super) greps: Greps,
    /// Matches the lines that start a record.
    pub(super) multiline: Option<Regex>,
    pub(super) conditions: Vec<Condition>,
    pub(super) seds: Vec<Sed>,
    /// Where these are given, the key has a bit for each that holds, and nothing else.
    pub(super) verdicts: Option<Vec<Predicate>>,
    pub(super) sum: Option<Term>,
    pub(super) tables: Vec<MeasureTable>,
    /// That of `first` and `last`, until it is [among the tables](Self::for_logs).
    times_table: Option<MeasureTable>,
    /// Joined by spaces. Empty for the format's own timestamp.
    pub(super) time: Vec<Term>,
    pub(super) requires_time: bool,
    /// A line that lacks a tested field is filtered, and one that lacks the summed field adds nothing.
    pub(super) forgives_absence: bool,
    /// Lines from other times are filtered.
    pub(super) window: Option<Range<i64>>,
    /// Where these are given it wants a format, and one that finds them if it can.
    probes: Option<Vec<Label>>,
    /// `None` leaves it to detection.
    input: Option<&'static KnownFormat>,
    template: Option<OwnFormat>,
    own_formats: Vec<OwnFormat>,
    /// Beside `own_formats`.
    own_format_texts: Vec<String>,
    given_names: Arc<GivenNames>,
    pub(super) max_key: usize,
    pub(super) geo: Arc<GeoFiles>,
    pub(super) source_zones: Arc<SourceZones>,
    /// That of `time|day` and the like, where it is not the local one.
    pub(super) key_zone: Option<TimeZone>,
    memory: KeyMemory,
    columns: Vec<String>,
    definition: String,
    input_choice: String,
    options: KeyOptions,
}

impl ViewSpec {
    pub fn new(options: &KeyOptions) -> Result<ViewSpec, SpecError> {
        ViewSpec::within(options, &Resources::default())
    }

    pub fn within(options: &KeyOptions, resources: &Resources) -> Result<ViewSpec, SpecError> {
        let (input, options) = &resolve_input(options, resources)?;
        refuse_conflicts(options, *input)?;
        let filters = options.grep.len() + options.vgrep.len() + options.conditions.len();
        let rules = filters + options.sed.len() / 2;
        SpecError::at_most(MAX_RULES, rules, "filters and substitutions", "the view")?;
        let (seds, unpaired) = options.sed.as_chunks();
        if let [pattern] = unpaired {
            let problem = "the replacement is missing";
            return Err(SpecError::invalid("--sed", pattern, problem));
        }
        let splitters = usize::from(options.regex.is_some() || options.field_separator.is_some());
        let others = splitters + usize::from(options.multiline.is_some());
        let patterns = &mut PatternCompiler::new(resources, rules + others);
        let is_detected = input.is_none() && options.log_format.is_none();
        let own_formats = resources.formats.iter().filter(|_| is_detected);
        let own_formats = own_formats.map(|(_, text)| text.as_str());
        let log_format = options.log_format.as_deref();
        let sum = options.sum.as_deref();
        let mut spec = ViewSpec {
            key: Vec::new(),
            regex: match &options.regex {
                Some(text) => Some((Groups::new("--regex", text, patterns)?, label(text))),
                None => None,
            },
            separator: match &options.field_separator {
                Some(pattern) => Separator::pattern(pattern, patterns)?,
                None if options.quoted_fields => Separator::BlanksOutsideQuotes,
                None => Separator::Blanks,
            },
            multiline: (options.multiline.as_ref())
                .map(|text| patterns.compile("--multiline", text))
                .transpose()?,
            greps: Greps::new(&options.grep, &options.vgrep, patterns)?,
            conditions: Condition::parse_all(&options.conditions, patterns)?,
            verdicts: None,
            seds: (seds.iter())
                .map(|[pattern, replacement]| Sed::new(pattern, replacement, patterns))
                .collect::<Result<_, _>>()?,
            sum: sum.map(|text| Term::parse("--sum", text)).transpose()?,
            tables: MeasureTable::for_all(&Measure::parse_lists(&options.measures, &[], patterns)?),
            times_table: None,
            forgives_absence: false,
            window: None,
            probes: None,
            time: Term::parse_lists("--time", options.time.as_slice())?,
            requires_time: options.time.is_some(),
            input: *input,
            own_formats: (own_formats.clone().map(parse_template)).collect::<Result<_, _>>()?,
            own_format_texts: own_formats.clone().map(str::to_owned).collect(),
            given_names: Arc::clone(&resources.names),
            max_key: resources.max_line,
            geo: Arc::clone(&resources.geo),
            source_zones: Arc::clone(&resources.source_zones),
            key_zone: None,
            memory: patterns.used,
            template: log_format.map(parse_template).transpose()?,
            options: options.clone(),
            columns: Vec::new(),
            definition: String::new(),
            input_choice: format!("--input {}", input.map_or("auto", KnownFormat::name)),
        };
        for text in log_format.into_iter().chain(own_formats) {
            spec.input_choice += &format!(" --log-format {}", quote(text));
        }
        for (name, sources) in resources.names.iter() {
            let places = Vec::from_iter(sources.0.iter().map(ToString::to_string)).join(",");
            spec.input_choice += &format!(" --name {}", quote(&format!("{name}={places}")));
        }
        if options.no_header {
            spec.input_choice += " --no-header";
        }
        spec.times_table = spec.tables.pop_if(|table| table.kind == TableKind::Times);
        SpecError::at_most(MAX_RULES, spec.conditions.len(), "conditions", "the view")?;
        spec.choose_key(options)?;
        spec.check_numbers()?;
        if let Some(term) = spec.time.iter().find(|term| !term.transforms.is_empty()) {
            let problem = "a time takes no transforms";
            return Err(SpecError::invalid("--time", term.name, problem));
        }
        let has_numbers = spec.counted_terms().any(|term| term.number.is_some());
        let splits_line = has_numbers && spec.regex.is_none();
        let conditions = spec.conditions.iter().map(|condition| condition.label);
        let sum = spec.sum.as_ref();
        spec.definition = describe(options, &spec.key, conditions.collect(), sum, splits_line);
        if !spec.tables.is_empty() {
            let names: Vec<String> = spec.tables.iter().map(MeasureTable::to_string).collect();
            spec.definition += &format!(" --measure {}", quote(&names.join(",")));
        }
        resources.take(spec.memory.shared + spec.memory.per_thread);
        resources.load_geo(spec.terms())?;
        Ok(spec)
    }

    fn choose_key(&mut self, options: &KeyOptions) -> Result<(), SpecError> {
        let is_raw;
        if !options.fields.is_empty() {
            self.key = Term::parse_lists("--fields", &options.fields)?;
            if let Some(named) = self.key.iter().find(|term| term.number.is_none()) {
                let problem = "expected field numbers such as 1,2,3; names go with -k";
                return Err(SpecError::invalid("--fields", named.name, problem));
            }
            is_raw = true;
        } else if let Some((groups, _)) = self.regex.as_ref().filter(|_| options.key.is_empty()) {
            let names: Vec<String> = groups.names().collect();
            SpecError::at_most(MAX_COLUMNS, names.len(), "groups", "--regex")?;
            // A group that is summed or measured says something of the key, and is not part of it.
            let measured = self.sum.iter().chain(self.measured_terms());
            let summed: Vec<_> = measured.map(|term| groups.index(term.name)).collect();
            let others = names
                .iter()
                .filter(|name| names.len() == 1 || !summed.contains(&groups.index(name)));
            self.key = others
                .map(|name| Term::parse("--regex", name))
                .collect::<Result<_, _>>()?;
            if self.key.is_empty() {
                self.key.push(Term::parse("--regex", "0")?);
            }
            is_raw = matches!(&self.key[..], [only] if only.number.is_some());
        } else {
            self.key = Term::parse_lists("--key", &options.key)?;
            is_raw = false;
        }
        if !is_raw {
            self.columns = unique_names(self.key.iter().map(|term| term.name));
        }
        Ok(())
    }

    fn check_numbers(&self) -> Result<(), SpecError> {
        for term in self.terms() {
            match (&self.regex, term.number) {
                (Some((groups, pattern)), Some(number)) if groups.index(term.name).is_none() => {
                    let problem = format!("there is no group {number}");
                    return Err(SpecError::invalid("--regex", pattern, problem));
                }
                (None, Some(0)) => {
                    let problem = "fields are numbered from 1";
                    return Err(SpecError::invalid("field", term.name, problem));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Detects the format even when no field is named, and rejects lines without a readable time.
    pub fn needing_time(self) -> ViewSpec {
        ViewSpec {
            requires_time: true,
            ..self
        }
    }

    /// The same for the lines of one window, in Unix seconds.
    pub fn in_window(self, window: Range<i64>) -> ViewSpec {
        ViewSpec {
            window: Some(window),
            ..self.needing_time()
        }
    }

    /// Filters a line that lacks a tested field, and adds nothing for one that lacks the summed field.
    pub fn forgiving_absence(self) -> ViewSpec {
        ViewSpec {
            forgives_absence: true,
            ..self
        }
    }

    /// What is left of it if only the time of each line is wanted.
    pub fn times_only(&self) -> ViewSpec {
        let splits = !self.time.is_empty();
        ViewSpec {
            key: Vec::new(),
            regex: self.regex.clone().filter(|_| splits),
            greps: Greps::default(),
            multiline: None,
            conditions: Vec::new(),
            seds: Vec::new(),
            sum: None,
            tables: Vec::new(),
            columns: Vec::new(),
            options: self.options.reading(),
            ..self.clone().needing_time()
        }
    }

    pub fn conventions(&self) -> Conventions {
        Conventions::new(
            &self.own_format_texts,
            &self.given_names,
            &self.source_zones,
        )
    }

    /// Reads by the conventions of a `stored` view, as far as it was not told otherwise.
    pub fn reading_by(mut self, stored: &Conventions) -> Result<ViewSpec, SpecError> {
        if self.input.is_none() && self.template.is_none() && self.own_formats.is_empty() {
            let parsed = stored.formats.iter().map(|text| parse_template(text));
            self.own_formats = parsed.collect::<Result<_, _>>()?;
            self.own_format_texts.clone_from(&stored.formats);
        }
        self.given_names = Arc::new(stored.names_beside(&self.given_names));
        self.source_zones = Arc::new(stored.zones_beside(&self.source_zones));
        Ok(self)
    }

    /// That of the timestamps in `log` which name none, if it is not the local one.
    pub fn source_zone(&self, log: &str) -> Option<&TimeZone> {
        self.source_zones.of(log)
    }

    pub fn has_window(&self) -> bool {
        self.window.is_some()
    }

    /// With all that its measures need of logs, where no series tell when a key occurred.
    pub fn for_logs(mut self) -> ViewSpec {
        self.tables.extend(self.times_table.take());
        self
    }

    /// Fails if a view that lasts could not answer with its own measures.
    pub fn check_lasting(&self, has_windows: bool) -> Result<(), SpecError> {
        let is_example = |text: &&str| text.trim().eq_ignore_ascii_case("example");
        if list_items(&self.options.measures).iter().any(is_example) {
            let problem = "a view keeps no lines; `query` with a key reads them from the logs";
            return Err(SpecError::invalid("--measure", "example", problem));
        }
        match self.times_table.is_some() && !has_windows {
            true => Err(SpecError::Conflict("`first` or `last`", "--no-windows")),
            false => Ok(()),
        }
    }

    /// Has a key of one bit for each of `tests`, from the lowest bit of the first byte on. Without
    /// any, all lines have the same key.
    pub fn keyed_by_verdicts(
        mut self,
        tests: &[String],
        resources: &Resources,
    ) -> Result<ViewSpec, SpecError> {
        let patterns = &mut PatternCompiler::new(resources, tests.len());
        let parse = |text: &String| Predicate::comparing(text, &|_| false, patterns);
        self.verdicts = Some(tests.iter().map(parse).collect::<Result<_, _>>()?);
        self.columns.clear();
        self.memory.shared += patterns.used.shared;
        self.memory.per_thread += patterns.used.per_thread;
        resources.load_geo(self.terms())?;
        Ok(self)
    }

    /// Wants a format and whole records, whatever it counts, and that the format find any of `names`.
    pub fn probing(self, names: &[String]) -> ViewSpec {
        ViewSpec {
            probes: Some(names.iter().map(|name| label(name)).collect()),
            ..self
        }
    }

    /// The names of the fields that its conditions test.
    pub fn tested_names(&self) -> impl Iterator<Item = Label> {
        (self.conditions.iter().flat_map(Condition::terms)).map(|term| term.name)
    }

    /// Whether a line's time matters to it, even where the counts have no times.
    pub fn reads_times(&self) -> bool {
        self.has_ordered_keys() || self.measures_times() || self.has_window()
    }

    fn measures_times(&self) -> bool {
        (self.tables.last()).is_some_and(|table| table.kind == TableKind::Times)
    }

    /// Whether it turns a time into a minute, hour or day, in its key or anywhere else.
    pub fn has_time_keys(&self) -> bool {
        self.terms().any(|term| term.transforms.reads_time())
    }

    /// The same, with those minutes, hours and days in `zone`.
    pub fn with_key_zone(&self, zone: TimeZone) -> ViewSpec {
        ViewSpec {
            key_zone: Some(zone),
            ..self.clone()
        }
    }

    /// Whether a key may depend on the lines before its own. A source's repeated hour is two different
    /// hours in another zone.
    pub fn has_ordered_keys(&self) -> bool {
        self.has_time_keys() && !self.source_zones.is_empty()
    }

    /// The key, filters and sum as flags, in one spelling. Counts mix only where this is equal.
    pub fn definition(&self) -> &str {
        &self.definition
    }

    /// The names of the key's escaped, tab-separated columns; empty when the key is raw bytes.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    pub fn options(&self) -> &KeyOptions {
        &self.options
    }

    /// What the patterns of `specs` take, and the memo that their transforms share in each thread.
    pub fn memory_of<'a>(specs: impl Iterator<Item = &'a ViewSpec>) -> KeyMemory {
        let mut total = KeyMemory::default();
        let mut remembers = false;
        for spec in specs {
            total.shared += spec.memory.shared;
            total.per_thread += spec.memory.per_thread;
            total.lists = total.lists.max(spec.memory.lists);
            remembers |= spec.terms().any(|term| term.transforms.is_remembered());
        }
        total.shared += total.lists;
        total.per_thread += usize::from(remembers) * MEMO_BYTES;
        total
    }

    pub fn tables(&self) -> &[MeasureTable] {
        &self.tables
    }

    pub fn has_sum(&self) -> bool {
        self.sum.is_some()
    }

    /// All that detection depends on, besides the source and the view's names; empty when nothing is parsed.
    pub fn input_choice(&self) -> &str {
        match self.asks_for_format() || self.needs_own_time() {
            true => &self.input_choice,
            false => "",
        }
    }

    /// The format of a source with these first lines; `None` while all are blank.
    pub fn detect(&self, opening: &[u8]) -> Result<Option<Format>, FormatError> {
        format::detect(opening, &self.needs())
    }

    /// The same, with the timestamps that [`needing_time`](Self::needing_time) would find, if any.
    pub fn detect_with_time(&self, opening: &[u8]) -> Result<Option<Format>, FormatError> {
        match self.time.is_empty() {
            true => format::detect_with_time(opening, self.needs()),
            false => self.detect(opening),
        }
    }

    /// Fails if the options name a format with fixed fields, and a field that it lacks.
    pub fn check_named_format(&self) -> Result<(), FormatError> {
        format::check_named_format(&self.needs())
    }

    fn needs(&self) -> Needs<'_> {
        let required = || self.required_terms().chain(&self.time);
        Needs {
            input: self.input,
            template: self.template.as_ref(),
            own_formats: &self.own_formats,
            given_names: &self.given_names,
            has_header: !self.options.no_header,
            multiline: self.multiline.as_ref(),
            asks_for_format: self.asks_for_format(),
            names: [
                self.field_names(self.terms(), false),
                self.probes.clone().unwrap_or_default(),
            ]
            .concat(),
            required: self.field_names(required(), false),
            required_in_table: self.field_names(required(), true),
            time: self.needs_own_time(),
            orders_time: (self.conditions.iter().flat_map(|it| &it.predicates))
                .any(Predicate::orders_time_as_text),
        }
    }

    /// The names of the format's fields that it reads.
    pub fn names(&self) -> Vec<Label> {
        self.field_names(self.terms(), false)
    }

    /// Those that a source cannot do without.
    pub fn required_names(&self) -> Vec<Label> {
        self.field_names(self.required_terms(), false)
    }

    /// The names among `terms` that only a format can give.
    fn field_names<'t>(&self, terms: impl Iterator<Item = &'t Term>, in_table: bool) -> Vec<Label> {
        let named = terms.filter(|term| self.own_number(term, in_table).is_none());
        let names = named.map(|term| term.name);
        (names.filter(|name| !provenance::is_in_every_format(name))).collect()
    }

    /// The names that have values in the first lines of a source, escaped for a message.
    pub fn names_in(&self, format: &Format, opening: &[u8]) -> Vec<String> {
        let groups = self.regex.iter().flat_map(|(groups, _)| groups.names());
        groups.chain(format::names_seen(format, opening)).collect()
    }

    /// The terms that decide the counts, which are all but the time.
    pub(super) fn counted_terms(&self) -> impl Iterator<Item = &Term> {
        self.unmeasured_terms().chain(self.measured_terms())
    }

    /// How many different ones of them have transforms.
    pub(super) fn transformed_terms(&self) -> usize {
        let mut terms = Vec::new();
        add_new(
            &mut terms,
            self.counted_terms()
                .filter(|term| !term.transforms.is_empty()),
        );
        terms.len()
    }

    fn unmeasured_terms(&self) -> impl Iterator<Item = &Term> {
        let tested = self.conditions.iter().flat_map(Condition::terms);
        self.key.iter().chain(tested).chain(&self.sum)
    }

    /// A field that is only measured, has a default or is one side of an `or` may be missing from a whole source.
    fn required_terms(&self) -> impl Iterator<Item = &Term> {
        let tested = self.conditions.iter().flat_map(Condition::required_terms);
        let terms = self.key.iter().chain(tested).chain(&self.sum);
        terms.filter(|term| term.transforms.default_value().is_none())
    }

    fn measured_terms(&self) -> impl Iterator<Item = &Term> {
        let judged = self.verdicts.iter().flatten().map(|test| &test.term);
        (self.tables.iter().flat_map(|table| table.subject.terms())).chain(judged)
    }

    fn terms(&self) -> impl Iterator<Item = &Term> {
        self.counted_terms().chain(&self.time)
    }

    /// The group of `--regex` or the numbered field that `term` is; `None` for a field of the format.
    /// In a table, a number means a column unless the options split the line themselves.
    pub(super) fn own_number(&self, term: &Term, in_table: bool) -> Option<usize> {
        let options = &self.options;
        let splits_itself = !options.fields.is_empty()
            || options.field_separator.is_some()
            || options.quoted_fields;
        match &self.regex {
            Some((groups, _)) => groups.index(term.name),
            None if in_table && !splits_itself && self.asks_for_format() => None,
            None => term.number,
        }
    }

    fn is_named(&self, term: &Term) -> bool {
        self.own_number(term, false).is_none()
    }

    /// Whether `-f`, `-e` and a whole-line key apply to what a container wrote, not to its wrapper.
    pub(super) fn unwraps(&self) -> bool {
        self.input
            .is_some_and(|row| matches!(row.reads, Reads::Wrapped(_)))
    }

    pub fn framing(&self) -> FramingOptions {
        FramingOptions {
            multiline: self.multiline.clone(),
            names_fields: self.probes.is_some()
                || self.counted_terms().any(|term| self.is_named(term)),
            needs_only_first_lines: self.needs_only_first_lines(),
        }
    }

    /// Whether all that it reads of an entry comes before the message.
    fn needs_only_first_lines(&self) -> bool {
        const LEADING: [&str; 7] = [
            "time", "level", "program", "pid", "severity", "facility", "stream",
        ];
        self.greps.is_empty()
            && self.probes.is_none()
            && self.regex.is_none()
            && !self.key.is_empty()
            && self.terms().all(|term| LEADING.contains(&term.name))
    }

    fn asks_for_format(&self) -> bool {
        self.input.is_some()
            || self.template.is_some()
            || self.probes.is_some()
            || self.terms().any(|term| self.is_named(term))
    }

    fn needs_own_time(&self) -> bool {
        (self.requires_time || self.measures_times()) && self.time.is_empty()
    }
}
