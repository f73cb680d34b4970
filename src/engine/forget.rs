//! Erases keys from a store, with the measured values and rejected lines that may hold their text.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::{Result, bail};

use super::question::Filters;
use super::stores::{Engine, mistake};
use crate::key::{Narrowing, StrandKind, split_pair};
use crate::query::Counts;
use crate::store::{self, Catalog, Eraser, Reject, Snapshot, StoreError, View, ViewId, Window};

/// What one view loses.
#[derive(Default)]
pub struct Forgotten {
    pub view: String,
    pub keys: u64,
    pub lines: u64,
    /// Measured values of other keys.
    pub values: u64,
    pub rejects: u64,
    /// Every rejected line goes, since none can tell whether its key would have matched.
    pub takes_all_rejects: bool,
}

/// The tests of one view's strands, the keys' own first. `None` where a strand lacks a
/// condition's column or has no values.
struct ViewTests {
    tests: Vec<Option<Narrowing>>,
    has_pairs: Vec<bool>,
}

struct Forgetting {
    views: BTreeMap<ViewId, ViewTests>,
    /// `None` where a raw line cannot tell whether its key would have matched.
    lines: Option<Narrowing>,
    buffer: Vec<u8>,
}

impl Forgetting {
    fn matches(&mut self, view: ViewId, strand: u8, text: &[u8]) -> bool {
        let view = self.views.get_mut(&view);
        let test = view.and_then(|view| view.tests[usize::from(strand)].as_mut());
        test.is_some_and(|test| test.apply(text, &mut self.buffer).is_some())
    }
}

impl Eraser for Forgetting {
    fn covers(&self, view: &View) -> bool {
        (self.views.get(&view.id)).is_some_and(|view| view.tests.iter().any(Option::is_some))
    }

    fn erases_key(&mut self, view: ViewId, strand: u8, text: &[u8]) -> bool {
        if !self.views[&view].has_pairs[usize::from(strand)] {
            return self.matches(view, 0, text);
        }
        let (value, key) = split_pair(text);
        self.matches(view, 0, key) || self.matches(view, strand, value)
    }

    fn erases_reject(&mut self, view: ViewId, reject: &Reject) -> bool {
        let lines = self.lines.as_mut().filter(|_| !reject.truncated);
        self.views.contains_key(&view)
            && lines.is_none_or(|lines| lines.apply(&reject.text, &mut self.buffer).is_some())
    }
}

/// Whether `pattern` finds in a line whatever it finds in that line's key. It does not if it
/// refers to the key's ends, or to the tabs between its columns.
fn suits_lines(pattern: &str) -> bool {
    let parsed = regex_syntax::ParserBuilder::new()
        .utf8(false)
        .build()
        .parse(pattern);
    parsed.is_ok_and(|parsed| !parsed.properties().look_set().contains_anchor())
        && !pattern.contains('\t')
        && !pattern.contains("\\t")
}

/// Erases what `filters` let through, in the view called `only` or in all.
pub fn forget(
    engine: &Engine,
    only: Option<&str>,
    filters: &Filters,
    is_dry_run: bool,
) -> Result<Vec<Forgotten>> {
    if filters.grep.iter().any(String::is_empty) {
        return Err(mistake(
            "an empty --grep matches every key; `topnd drop` deletes a view",
        ));
    }
    let memory = engine.space.beside_second_store().budget.working / 2;
    let look = |snapshot: &Snapshot, catalog: &Catalog| {
        only.map(|name| engine.view(catalog, Some(name)))
            .transpose()?;
        let mut forgetting = tests_for(engine, catalog, only, filters)?;
        let losses = survey(&mut forgetting, snapshot, catalog, memory)?;
        Ok((forgetting, losses))
    };
    if is_dry_run {
        return Ok(engine.read_store(look)?.1);
    }
    engine.write_store(|store| {
        if let Some(reason) = store::why_irreplaceable(engine.store_dir()?)? {
            bail!("nothing was erased: {reason}");
        }
        let (mut forgetting, losses) = look(&store.snapshot()?, store.catalog())?;
        // Even with no match, since freed pages may hold what has expired.
        store::erase(store, &mut forgetting, memory)?;
        Ok(losses)
    })
}

fn tests_for(
    engine: &Engine,
    catalog: &Catalog,
    only: Option<&str>,
    Filters {
        grep, conditions, ..
    }: &Filters,
) -> Result<Forgetting> {
    let narrowing = |columns: &[String], conditions: &[String]| {
        Narrowing::within(columns, grep, &[], conditions, &[], &engine.resources())
    };
    let lines = narrowing(&[], &[]).map_err(mistake)?;
    let (mut views, mut unsuited) = (BTreeMap::new(), Vec::new());
    // An abandoned recount has the name of its view, and may have its keys.
    for view in (catalog.views.iter()).filter(|view| only.is_none_or(|name| view.name == name)) {
        let keys = narrowing(&view.columns, conditions);
        let (mut tests, mut has_pairs) = (vec![keys.as_ref().ok().cloned()], vec![false]);
        for strand in &view.strands {
            let field = StrandKind::of(&strand.name).filter(|(kind, _)| kind.has_pairs());
            // A pattern such as an id of digits must not take durations that happen to hold them.
            let is_meant = |(kind, _): &(StrandKind, &str)| {
                *kind == StrandKind::Values || !conditions.is_empty()
            };
            let name = (field.filter(is_meant)).and_then(|(_, field)| field.split('|').next());
            tests.push(name.and_then(|name| narrowing(&[name.to_owned()], conditions).ok()));
            has_pairs.push(field.is_some());
        }
        if tests.iter().all(Option::is_none) {
            unsuited.extend(keys.err().map(|error| (&view.name, error)));
        }
        views.insert(view.id, ViewTests { tests, has_pairs });
    }
    if unsuited.len() == views.len() && !unsuited.is_empty() {
        return Err(mistake(unsuited.swap_remove(0).1));
    }
    for (name, error) in unsuited {
        log::warn!("view {name}: its keys stay, and --grep would search them: {error}");
    }
    let can_tell = conditions.is_empty() && grep.iter().all(|pattern| suits_lines(pattern));
    Ok(Forgetting {
        views,
        lines: can_tell.then_some(lines),
        buffer: Vec::new(),
    })
}

fn survey(
    forgetting: &mut Forgetting,
    snapshot: &Snapshot,
    catalog: &Catalog,
    memory: usize,
) -> Result<Vec<Forgotten>> {
    let mut rejects: BTreeMap<ViewId, u64> = BTreeMap::new();
    snapshot.each_reject_set(|set| {
        let erased = (set.rejects.iter()).filter(|line| forgetting.erases_reject(set.view, line));
        *rejects.entry(set.view).or_default() += erased.count() as u64;
        Ok::<_, StoreError>(ControlFlow::Continue(()))
    })?;
    let mut losses = Vec::new();
    for view in catalog.visible_views() {
        let Some(ViewTests { tests, .. }) = forgetting.views.get(&view.id) else {
            continue;
        };
        let tested = (0..).zip(tests).filter(|(_, test)| test.is_some());
        let mut loss = Forgotten {
            view: view.name.clone(),
            rejects: rejects.get(&view.id).copied().unwrap_or(0),
            takes_all_rejects: forgetting.lines.is_none(),
            ..Forgotten::default()
        };
        let counts = Counts::new(snapshot, catalog, view, Window::ALL)?;
        for strand in tested.map(|(strand, _)| strand).collect::<Vec<u8>>() {
            counts
                .strand(strand)?
                .each_amount((0, 1), memory, None, |_, text, _, amount| {
                    if strand > 0 {
                        loss.values +=
                            u64::from(forgetting.matches(view.id, strand, split_pair(text).0));
                    } else if forgetting.matches(view.id, 0, text) {
                        (loss.keys, loss.lines) = (loss.keys + 1, loss.lines + amount.count);
                    }
                    Ok(())
                })?;
        }
        losses.push(loss);
    }
    Ok(losses)
}
