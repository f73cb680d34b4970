//! `topnd forget`

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::ControlFlow;

use anyhow::Result;

use crate::budget::Budget;
use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::output::{Stdout, grouped};
use crate::cli::usage;
use crate::key::Narrowing;
use crate::query::Counts;
use crate::store::{self, Catalog, Eraser, Reject, Snapshot, StoreError, View, ViewId, Window};

/// Erase keys from every span, and the rejected lines that may hold them
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("keys").required(true).multiple(true), after_help = "\
The daemon must be stopped first, and the disk needs room for a copy of the store.
With the same options, `topnd query --all` lists the keys that would go.

Examples:
  topnd forget --grep '\\b203\\.0\\.113\\.9\\b' --dry-run
  topnd forget --view clients --where ip=203.0.113.9")]
pub struct Args {
    /// The keys that match (repeatable: all must)
    #[arg(
        short,
        long,
        value_name = "RE",
        group = "keys",
        allow_hyphen_values = true
    )]
    grep: Vec<String>,

    /// The keys whose columns meet this (repeatable: all must)
    #[arg(long = "where", value_name = "CONDITION", group = "keys")]
    conditions: Vec<String>,

    /// Only in this view [default: all]
    #[arg(long, value_name = "NAME")]
    view: Option<String>,

    /// Say what would be removed, and change nothing; works beside the daemon
    #[arg(long)]
    dry_run: bool,
}

struct Forgetting {
    /// The views that were asked for. One that lacks a condition's column has no keys to lose.
    views: BTreeMap<ViewId, Option<Narrowing>>,
    /// `None` where a raw line cannot tell whether its key would have matched.
    lines: Option<Narrowing>,
    buffer: Vec<u8>,
}

impl Eraser for Forgetting {
    fn covers(&self, view: &View) -> bool {
        self.views.get(&view.id).is_some_and(Option::is_some)
    }

    fn erases_key(&mut self, view: ViewId, key: &[u8]) -> bool {
        let keys = self.views.get_mut(&view).and_then(Option::as_mut);
        keys.is_some_and(|keys| keys.apply(key, &mut self.buffer).is_some())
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

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let context = Context::new(globals, SystemConfig::ForStore)?;
        context.announce_store();
        let budget = context.space.budget.beside_second_store();
        let survey = |snapshot: &Snapshot, catalog: &Catalog| {
            let mut forgetting = self.forgetting(&context, catalog)?;
            let report = self.report(&mut forgetting, snapshot, catalog, &budget)?;
            Ok((forgetting, report))
        };
        let report = match self.dry_run {
            true => context.read_store(survey)?.1,
            false => context.write_store(|store| {
                let (mut forgetting, report) = survey(&store.snapshot()?, store.catalog())?;
                // Even with no match, since freed pages may hold what has expired.
                store::erase(store, &mut forgetting, budget.working / 2)?;
                Ok(report)
            })?,
        };
        Stdout::write(|out| Ok(out.write_all(report.as_bytes())?))
    }

    fn forgetting(&self, context: &Context, catalog: &Catalog) -> Result<Forgetting> {
        if self.grep.iter().any(String::is_empty) {
            return Err(usage(
                "an empty --grep matches every key; `topnd drop` deletes a view",
            ));
        }
        let narrowing = |columns: &[String], conditions: &[String]| {
            Narrowing::new(columns, &self.grep, &[], conditions, &[])
        };
        let lines = narrowing(&[], &[]).map_err(usage)?;
        let only = self
            .view
            .as_deref()
            .map(|name| context.view(catalog, Some(name)));
        let only = only.transpose()?.map(|view| &view.name);
        // An abandoned recount has the name of its view, and may have its keys.
        let asked =
            (catalog.views.iter()).filter(|view| only.is_none_or(|name| view.name == *name));
        let (mut views, mut unsuited) = (BTreeMap::new(), Vec::new());
        for view in asked {
            let keys = narrowing(&view.columns, &self.conditions);
            let note = |error| unsuited.push((&view.name, error));
            views.insert(view.id, keys.map_err(note).ok());
        }
        if unsuited.len() == views.len() && !unsuited.is_empty() {
            return Err(usage(unsuited.swap_remove(0).1));
        }
        for (name, error) in unsuited {
            log::warn!("view {name}: its keys stay, and --grep would search them: {error}");
        }
        let can_tell = self.conditions.is_empty() && self.grep.iter().all(|re| suits_lines(re));
        Ok(Forgetting {
            views,
            lines: can_tell.then_some(lines),
            buffer: Vec::new(),
        })
    }

    fn report(
        &self,
        forgetting: &mut Forgetting,
        snapshot: &Snapshot,
        catalog: &Catalog,
        budget: &Budget,
    ) -> Result<String> {
        let mut rejects: BTreeMap<ViewId, u64> = BTreeMap::new();
        snapshot.each_reject_set(|set| {
            let erased =
                (set.rejects.iter()).filter(|line| forgetting.erases_reject(set.view, line));
            *rejects.entry(set.view).or_default() += erased.count() as u64;
            Ok::<_, StoreError>(ControlFlow::Continue(()))
        })?;
        let verb = if self.dry_run {
            "would remove"
        } else {
            "removed"
        };
        let mut report = String::new();
        for view in catalog.visible_views() {
            if !forgetting.views.contains_key(&view.id) {
                continue;
            }
            let (mut keys, mut lines) = (0, 0);
            if forgetting.covers(view) {
                let counts = Counts::new(snapshot, catalog, view, Window::ALL)?;
                counts.each_key((0, 1), budget.working / 2, |key, amount, _| {
                    if forgetting.erases_key(view.id, key) {
                        (keys, lines) = (keys + 1, lines + amount.count);
                    }
                    Ok::<_, StoreError>(())
                })?;
            }
            let rejected = rejects.get(&view.id).copied().unwrap_or(0);
            let why = match forgetting.lines {
                None if rejected > 0 => " (all, since a line cannot tell what its key would be)",
                _ => "",
            };
            let [keys, lines, rejected] =
                [(keys, "key"), (lines, "line"), (rejected, "rejected line")].map(|(n, noun)| {
                    format!("{} {noun}{}", grouped(n), if n == 1 { "" } else { "s" })
                });
            report += &format!(
                "{}: {verb} {keys} of {lines}, and {rejected}{why}\n",
                view.name
            );
        }
        Ok(report)
    }
}
