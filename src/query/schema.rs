//! Which fields some logs have, and counting them all at once, for `fields` and `explain`.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use anyhow::Result;
use bstr::ByteSlice;
use foldhash::HashSet;
use jiff::tz::TimeZone;

use super::compile::compile_view;
use super::engine::Engine;
use super::logs::{LogRequest, LogViews, Logs};
use super::opening::{first_time, plan_with_times};
use super::question::Question;
use crate::count::{Findings, Scratch, Subtotals, limits, opening_records};
use crate::expr::{KeyOptions, Outcome, Pipeline, Term, ViewInput, ViewSpec};
use crate::format::{Format, names_seen};
use crate::ingest::{Planned, RecordStream, ShowProgress, records_of};
use crate::source::Input;
use crate::store::Window;
use crate::value::{add_new, intern, split_columns};

/// Each takes a view or more.
const MOST_FIELDS: usize = 100;
/// Names are looked for in so many lines at a time.
const LINES_AT_ONCE: usize = 150;
const BYTES_AT_ONCE: usize = 256 << 10;
/// So many different words before a colon or an equals sign are data, and no names.
const MOST_WORDS: usize = 20_000;

pub struct Schema<'a> {
    engine: &'a Engine,
    pub logs: Logs,
    /// How to read the input.
    reading: KeyOptions,
    window: Option<Window>,
    /// What people call each format that was met.
    pub formats: Vec<String>,
    pub names: Vec<String>,
    /// The first lines of the first input that has any, with its place.
    opening: Option<(usize, Vec<u8>)>,
    /// The earliest time that is known of each log, by its live name.
    pub starts: BTreeMap<String, i64>,
    pub warnings: Vec<String>,
    now: i64,
}

/// The logs of the store that have lines of `windows`, and a format.
pub fn logs_with_fields(
    engine: &Engine,
    options: &KeyOptions,
    question: &Question,
    windows: Vec<Window>,
) -> Result<Logs> {
    let compile = |options: &KeyOptions| {
        let spec = compile_view(options, question.window(), &engine.resources())?;
        Ok(spec.probing(&[]))
    };
    let request = LogRequest {
        view: question.view.as_deref(),
        windows,
        options,
        compile: &compile,
        shows_erased: false,
    };
    Logs::find(engine, &request)
}

impl<'a> Schema<'a> {
    /// `options` say how to read the logs, and have the conditions that will be tested.
    pub fn of(
        engine: &'a Engine,
        logs: Logs,
        options: &KeyOptions,
        question: &Question,
        progress: ShowProgress,
    ) -> Result<Schema<'a>> {
        compile_view(options, None, &engine.resources())?;
        let logs = logs.kept(engine)?;
        let mut schema = Schema {
            engine,
            reading: options.clone(),
            window: question.window(),
            formats: Vec::new(),
            names: Vec::new(),
            opening: None,
            starts: BTreeMap::new(),
            warnings: logs.warnings.clone(),
            now: question.now,
            logs: Logs::default(),
        };
        let probes = schema.probes(&logs)?;
        let total = logs.inputs.iter().map(Input::bytes).sum();
        let mut done = 0;
        let mut words = Words::default();
        for (index, input) in logs.inputs.iter().enumerate() {
            schema.look_at(index, input, &probes, &mut words, &|bytes| {
                progress(done + bytes, total)
            })?;
            done += input.bytes().unwrap_or(0);
        }
        if schema.names.len() > MOST_FIELDS {
            let warning = format!("only the first {MOST_FIELDS} fields were looked at");
            schema.warnings.push(warning);
            schema.names.truncate(MOST_FIELDS);
        }
        drop(probes);
        Ok(Schema { logs, ..schema })
    }

    fn probes<'l>(&self, logs: &'l Logs) -> Result<LogViews<'l>> {
        let resources = self.engine.resources();
        logs.views(&self.reading, |options| {
            Ok(vec![
                compile_view(options, self.window, &resources)?.probing(&self.names),
            ])
        })
    }

    /// Reads an input to its end only if each line may bring names of its own.
    fn look_at(
        &mut self,
        index: usize,
        input: &Input,
        probes: &LogViews,
        words: &mut Words,
        progress: &dyn Fn(u64),
    ) -> Result<()> {
        let limits = limits(&self.engine.space.budget);
        let probe = &probes.of(index)[0];
        let mut stream = RecordStream::of(input, limits)?;
        let mut lines = stream.lines.first_lines().bytes.clone();
        let mut format = None;
        let mut count = LINES_AT_ONCE;
        while let Some(body) =
            stream.next_body(|opening| plan_with_times(probe, &[], probe, opening))?
        {
            let Some(plan) = &stream.plan else {
                continue;
            };
            if format.is_none()
                && let Some(first) = first_time(plan, &input.log(), &lines, self.now)
            {
                let start = self.starts.entry(input.log().to_string()).or_insert(first);
                *start = first.min(*start);
            }
            let current = format.insert(Arc::clone(&plan.format));
            if self.opening.is_none() && !lines.is_empty() {
                self.opening = Some((index, lines.clone()));
            }
            for (text, ..) in records_of(&body, limits.max_line) {
                if count == LINES_AT_ONCE || lines.len() > BYTES_AT_ONCE {
                    self.note_names(current, &std::mem::take(&mut lines));
                    count = 0;
                }
                let line = text.lines().next().unwrap_or_default();
                if words.are_new_in(line) {
                    lines.extend([line, b"\n"].concat());
                    count += 1;
                }
            }
            progress(stream.lines.consumed());
            if current.is_table()
                || current.is_access() && current.claiming.is_empty()
                || words.are_too_many()
            {
                break;
            }
        }
        if let Some(format) = format {
            self.note_names(&format, &lines);
            intern(&mut self.formats, format.to_string());
        }
        Ok(())
    }

    fn note_names(&mut self, format: &Format, lines: &[u8]) {
        if !lines.is_empty() && self.names.len() <= MOST_FIELDS {
            // A name with a double quote cannot be typed.
            let names = names_seen(format, lines).into_iter();
            add_new(&mut self.names, names.filter(|name| !name.contains('"')));
        }
    }

    fn plan(&self, probe: &Arc<ViewSpec>, opening: &[u8]) -> Planned {
        plan_with_times(probe, &self.names, probe, opening)
    }

    /// For each name, its values in some first lines.
    pub fn sample(&self) -> Result<Vec<Vec<Option<Vec<u8>>>>> {
        let mut columns = vec![Vec::new(); self.names.len()];
        let Some((input, opening)) = &self.opening else {
            return Ok(columns);
        };
        let Some(plan) = self.plan(&self.probes(&self.logs)?.of(*input)[0], opening)? else {
            return Ok(columns);
        };
        let compile = |name: &String| {
            let options = KeyOptions {
                key: vec![Term::named(name).to_string()],
                ..plan.framing.options().reading()
            };
            compile_view(&options, None, &self.engine.resources())
        };
        let specs = self.names.iter().map(compile).collect::<Result<Vec<_>>>()?;
        let inputs = Vec::from_iter(specs.iter().map(|spec| ViewInput {
            spec,
            format: Some(&plan.format),
            wants_time: false,
        }));
        let lines = opening_records(opening);
        let mut pipeline = Pipeline::new(&inputs, TimeZone::system());
        pipeline.run(lines.take(LINES_AT_ONCE), self.now, |view, outcomes| {
            columns[view].extend(outcomes.iter().map(|(_, outcome)| match outcome {
                Outcome::Key { key, .. } => split_columns(key).next().map(Vec::from),
                _ => None,
            }));
        });
        Ok(columns)
    }

    /// Counts the views that `compile` makes of the options for each log. They are numbered from 0.
    pub fn count(
        &self,
        compile: impl Fn(&KeyOptions) -> Result<Vec<ViewSpec>>,
        progress: ShowProgress,
    ) -> Result<(Scratch, Findings)> {
        let probes = self.probes(&self.logs)?;
        let views = self.logs.views(&self.reading, compile)?;
        let plan = |input: usize, opening: &[u8]| {
            let plan = self.plan(&probes.of(input)[0], opening)?;
            Ok(plan.map(|plan| plan.with_views(views.of(input))))
        };
        let one_off = (self.engine).one_off(&self.logs.inputs, views.of(0).iter().map(Arc::as_ref));
        (self.engine).in_scratch(|| {
            one_off.survey(
                views.of(0),
                |_| false,
                Subtotals::default(),
                &plan,
                progress,
            )
        })
    }
}

/// The words that have stood where a name would: before an equals sign or a colon.
#[derive(Default)]
struct Words {
    seen: HashSet<u64>,
    hasher: foldhash::fast::FixedState,
}

impl Words {
    /// Each word is taken with the one before it, which tells the members of two objects apart.
    fn are_new_in(&mut self, line: &[u8]) -> bool {
        let before = self.seen.len();
        let mut previous = &[][..];
        for end in memchr::memchr2_iter(b'=', b':', line) {
            let start = line[..end].strip_suffix(b"\"").unwrap_or(&line[..end]);
            let start = start.strip_suffix(b"\\").unwrap_or(start);
            let is_in_name = |byte: &&u8| {
                byte.is_ascii_alphanumeric() || b"_-.@".contains(byte) || !byte.is_ascii()
            };
            let word = &start[start.len() - start.iter().rev().take_while(is_in_name).count()..];
            if word.first().is_some_and(|first| !first.is_ascii_digit()) && !self.are_too_many() {
                self.seen.insert(self.hasher.hash_one((previous, word)));
                previous = word;
            }
        }
        self.seen.len() > before
    }

    fn are_too_many(&self) -> bool {
        self.seen.len() >= MOST_WORDS
    }
}
