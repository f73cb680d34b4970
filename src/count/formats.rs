//! Decides which input format a source is in: for a followed file, once for each view.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::reducer::{Source, Target, Timing};
use super::{CountError, Result};
use crate::key::{Format, KeySpec};
use crate::store::{Horizons, Snapshot, Transaction, ViewId};

/// A view as a round counts into it.
pub(super) struct Active<'a> {
    pub id: ViewId,
    pub spec: &'a Arc<KeySpec>,
    pub horizons: Option<Horizons>,
}

/// The formats of one round: those in the store, and those detected since.
pub(super) struct Formats<'a> {
    snapshot: &'a Snapshot,
    known: BTreeMap<(u64, ViewId), Format>,
    detected: Vec<(u64, ViewId, String)>,
    /// Why a view cannot read a file, whose lines it therefore rejects.
    pub failures: BTreeMap<(u64, ViewId), CountError>,
}

impl<'a> Formats<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Formats<'a> {
        Formats {
            snapshot,
            known: BTreeMap::new(),
            detected: Vec::new(),
            failures: BTreeMap::new(),
        }
    }

    /// `opening` gives the first lines of the file. Should those be blank, `lines` are looked at.
    pub fn source<'v>(
        &mut self,
        (generation, name): (u64, &Arc<str>),
        views: impl Iterator<Item = &'v Active<'v>>,
        mut opening: impl FnMut() -> Result<Vec<u8>>,
        lines: &[u8],
    ) -> Result<Arc<Source>> {
        let mut targets = Vec::new();
        for view in views {
            let (spec, key) = (view.spec, (generation, view.id));
            let format = match self.stored(key, spec.input_choice())? {
                Some(format) => Ok(format),
                None => {
                    // A file that has just gone is judged by the lines in hand.
                    let opening = opening().unwrap_or_default();
                    let text = if opening.trim_ascii().is_empty() {
                        lines
                    } else {
                        &opening
                    };
                    self.remember(key, spec.input_choice(), format_of(spec, name, text))
                }
            };
            let timing = view.horizons.clone().map_or(Timing::Ignored, Timing::Spans);
            targets.push(Target {
                view: view.id,
                spec: Arc::clone(spec),
                format,
                timing,
            });
        }
        Ok(Arc::new(Source {
            id: generation,
            name: Arc::clone(name),
            targets,
        }))
    }

    fn stored(&mut self, key: (u64, ViewId), input: &str) -> Result<Option<Format>> {
        if input.is_empty() {
            return Ok(Some(Format::plain()));
        }
        if !self.known.contains_key(&key) {
            let reading = self.snapshot.reading(key.0, key.1)?;
            let format = reading
                .format
                .filter(|_| reading.input == input)
                .and_then(|json| serde_json::from_value(json).ok());
            self.known.extend(format.map(|format| (key, format)));
        }
        Ok(self.known.get(&key).cloned())
    }

    fn remember(
        &mut self,
        key: (u64, ViewId),
        input: &str,
        outcome: Result<Option<Format>>,
    ) -> std::result::Result<Format, String> {
        match outcome {
            Ok(None) => Ok(Format::plain()),
            Ok(Some(format)) => {
                self.known.insert(key, format.clone());
                self.detected.push((key.0, key.1, input.to_owned()));
                Ok(format)
            }
            Err(failure) => {
                let reason = match &failure {
                    CountError::Format { error, .. } => error.to_string(),
                    other => other.to_string(),
                };
                self.failures.insert(key, failure);
                Err(reason)
            }
        }
    }

    pub fn save(&self, transaction: &mut Transaction) -> Result<()> {
        for (generation, view, input) in &self.detected {
            transaction.edit_reading(*generation, *view, |reading| {
                reading.input.clone_from(input);
                reading.format = serde_json::to_value(&self.known[&(*generation, *view)]).ok();
            })?;
        }
        Ok(())
    }
}

/// The format that `spec` reads in a source that begins with `opening`; `None` while it is blank.
pub fn format_of(spec: &KeySpec, name: &str, opening: &[u8]) -> Result<Option<Format>> {
    spec.detect(opening).map_err(|error| CountError::Format {
        name: name.to_owned(),
        error,
    })
}
