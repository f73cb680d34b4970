//! Counts files once in all the views that suit them, for `report`. The scratch store then answers
//! questions as a lasting one does.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::one_off::size_of_inputs;
use super::stored::StoreState;
use super::stores::Engine;
use super::subjects::{LogKind, Subjects};
use crate::count::{Findings, Scratch, Survey};
use crate::key::{KeyOptions, KeySpec};
use crate::query::Period;
use crate::source::{live_path, name_of};
use crate::store::{Grain, Tallies, View, Window};

pub struct SurveyedInput {
    pub name: Arc<str>,
    /// `None` for one that is empty or blank.
    pub read_as: Option<(LogKind, String)>,
    pub bytes: u64,
    pub tallies: Tallies,
}

pub struct Surveyed {
    scratch: Scratch,
    findings: Findings,
    /// In whole minutes.
    pub window: Option<Window>,
    pub now: i64,
    pub inputs: Vec<SurveyedInput>,
    pub warnings: Vec<String>,
}

impl Surveyed {
    /// `input` says only how to read the files. Fails if they have lines and none is understood.
    pub fn count(
        engine: &Engine,
        (paths, input): (&[PathBuf], &KeyOptions),
        (period, now): (Period, i64),
        progress: &dyn Fn(u64, Option<u64>),
    ) -> Result<Surveyed> {
        let window = (period.is_windowed()).then(|| Grain::Minute.around(period.window(now)));
        let subjects = Subjects::new(engine, input, window.is_some())?;
        let views = subjects.views();
        let keys = KeySpec::memory_of(views.iter().map(|view| &*view.spec));
        let survey = Survey {
            paths,
            views: &views,
            window,
            budget: (engine.space.budget).beside_patterns(keys.shared, keys.per_thread),
            tmp_dir: &engine.space.tmp_dir,
            zone: TimeZone::system(),
            now,
        };
        let (mut read_as, mut has_sizes) = (vec![None; paths.len()], vec![false; paths.len()]);
        let mut warnings = Vec::new();
        let mut plan = |input: usize, opening: &[u8]| {
            let (kind, plan) = subjects.plan(&live_path(&name_of(&paths[input])), opening)?;
            if plan
                .views
                .iter()
                .any(|(_, spec)| spec.options().regex.is_some())
            {
                warnings.push(format!(
                    "found no requests or messages in {}, so its whole lines are grouped; --input or --log-format names a format",
                    name_of(&paths[input])
                ));
            }
            read_as[input] = Some((kind, plan.format.to_string()));
            has_sizes[input] = plan.views.iter().any(|(_, spec)| spec.has_sum());
            Ok(plan)
        };
        let total = size_of_inputs(paths);
        let (scratch, findings) =
            engine.in_scratch(|| Ok(survey.count(&mut plan, &|bytes| progress(bytes, total))?))?;
        if let Some(first) = (findings.first_rejects.values()).find(|at| at.spoils_later_lines) {
            anyhow::bail!("{first}");
        }

        let mut inputs = Vec::new();
        let any_has_sizes = has_sizes.contains(&true);
        for ((source, read_as), has_sizes) in findings.sources.values().zip(read_as).zip(has_sizes)
        {
            let (name, kind) = (&source.name, read_as.as_ref().map(|(kind, _)| *kind));
            if kind == Some(LogKind::Access) && any_has_sizes && !has_sizes {
                warnings.push(format!("{name} has no sizes, so bandwidth leaves it out"));
            }
            inputs.push(SurveyedInput {
                name: Arc::clone(name),
                bytes: source.bytes,
                tallies: kind.map_or(Tallies::default(), |kind| source.tallies(kind.main_view())),
                read_as,
            });
        }
        let main_views = [LogKind::Access, LogKind::Messages].map(LogKind::main_view);
        let rejects = Vec::from_iter(
            main_views
                .iter()
                .flat_map(|&id| findings.reject_summary(id)),
        );
        if !rejects.is_empty() && inputs.iter().all(|input| input.tallies.understood() == 0) {
            anyhow::bail!("no line could be read: {}", rejects.join("; "));
        }
        warnings.splice(..0, rejects);
        Ok(Surveyed {
            scratch,
            findings,
            window,
            now,
            inputs,
            warnings,
        })
    }

    pub fn read<T>(
        &self,
        engine: &Engine,
        read: impl FnOnce(&StoreState) -> Result<T>,
    ) -> Result<T> {
        let store = &self.scratch.store;
        engine.in_scratch(|| {
            read(&StoreState::of_scratch(
                engine,
                &store.snapshot()?,
                store.catalog(),
            ))
        })
    }

    /// How many lines of its kind of log lack what `view` needs.
    pub fn left_out_of(&self, view: &View) -> u64 {
        let understood = |view| self.findings.tallies(view).understood();
        understood(LogKind::of_view(view.id).main_view()).saturating_sub(understood(view.id))
    }

    /// How many lines `view` holds at the present, because their own time is wild.
    pub fn misdated_in(&self, view: &View) -> u64 {
        self.findings.tallies(view.id).misdated
    }
}
