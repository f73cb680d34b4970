//! Brings one host's files up to date with its store, without losing or doubling a count.
//!
//! The whole export is planned before any file changes, so a refusal leaves everything as it was.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::header::{Definition, Origin};
use super::layout::{self, Day, Host};
use super::reader::Reader;
use super::schema::Row;
use super::writer::Writer;
use super::{Fault, Result, at};
use crate::query::{Counts, QueryError, Workspace};
use crate::store::{Catalog, Grain, Run, Snapshot, Span, View, Window};

/// Holds each host's lock and unfinished file. Readers skip it, since it is hidden.
const WORK_DIR: &str = ".topnd";

/// An export directory, with the sole right to write one host's files in it.
pub struct Destination {
    root: PathBuf,
    host: Host,
    unfinished: PathBuf,
    _lock: File,
}

impl Destination {
    /// Waits for any other export of this host. Take the store's snapshot afterwards, so that the
    /// last to write has the newest counts.
    pub fn lock(root: &Path, host: Host) -> Result<Destination> {
        let dir = root.join(WORK_DIR);
        fs::create_dir_all(&dir).map_err(at(root))?;
        let path = |suffix| dir.join(format!("{}.{suffix}", host.escaped()));
        let (lock_path, unfinished) = (path("lock"), path("tmp"));
        let lock = File::create(&lock_path).map_err(at(&lock_path))?;
        lock.lock().map_err(at(&lock_path))?;
        Ok(Destination {
            root: root.to_owned(),
            host,
            unfinished,
            _lock: lock,
        })
    }

    fn publish(&self, path: &Path) -> Result<()> {
        let dir = path.parent().unwrap_or(&self.root);
        fs::create_dir_all(dir).map_err(at(dir))?;
        fs::rename(&self.unfinished, path).map_err(at(path))?;
        // The file is durable only once every directory that leads to it is.
        (dir.ancestors()
            .take_while(|dir| dir.starts_with(&self.root)))
        .try_for_each(|dir| {
            File::open(dir)
                .and_then(|dir| dir.sync_all())
                .map_err(at(dir))
        })
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        // Usually there is none; and one that stays is overwritten by the next export.
        let _ = fs::remove_file(&self.unfinished);
    }
}

pub struct Export<'a> {
    pub destination: &'a Destination,
    pub snapshot: &'a Snapshot,
    pub catalog: &'a Catalog,
    /// Every day that this touches is exported whole.
    pub window: Option<Window>,
    /// Rewrite or remove files even where counts are lost by it.
    pub replaces: bool,
    pub space: &'a Workspace,
}

/// A day's runs, by the finest span that is held where each of them starts.
type Spans<'a> = BTreeMap<Option<Span>, Vec<&'a Run>>;

/// One view, day and host.
struct Partition<'a> {
    view: &'a View,
    day: Day,
    path: PathBuf,
    spans: Spans<'a>,
}

#[derive(PartialEq)]
enum Action {
    Leave,
    Remove,
    Write,
    /// Write, with the rows of the old file that the store has since dropped.
    Extend,
}

impl<'a> Export<'a> {
    pub fn run(&self, views: &[&'a View]) -> Result<()> {
        // A catalog of only one span's runs finds them without a search through all the others.
        let mut excerpt = self.catalog.clone();
        let mut plan = Vec::new();
        for view in views {
            for partition in self.partitions(view)? {
                plan.push((self.decide(&partition, &mut excerpt)?, partition));
            }
        }
        if plan.iter().all(|(_, partition)| partition.spans.is_empty()) {
            log::warn!(
                "the store has no counts to export{}",
                if self.window.is_some() {
                    " in this window"
                } else {
                    ""
                }
            );
        }
        // Removals go first: after a crash, counts may be missing but never doubled.
        plan.sort_by_key(|(action, _)| *action != Action::Remove);
        for (action, partition) in plan {
            match action {
                Action::Leave => {}
                Action::Remove => fs::remove_file(&partition.path).map_err(at(&partition.path))?,
                _ => self.write(&partition, action == Action::Extend, &mut excerpt)?,
            }
        }
        Ok(())
    }

    /// Every day in the window that the store or the directory has.
    fn partitions(&self, view: &'a View) -> Result<Vec<Partition<'a>>> {
        if self.window.is_some() && !view.has_windows() {
            return Err(QueryError::NoWindows(view.name.clone()).into());
        }
        let dir = layout::view_dir(&self.destination.root, &view.name);
        let exported = layout::days_in(&dir)?.into_iter();
        let mut days: BTreeMap<Day, Spans> = exported.map(|day| (day, Spans::new())).collect();
        for run in self.catalog.runs_of(view.id) {
            let span = (view.horizons.zip(run.span)).map(|(held, span)| held.span_at(span.start));
            let day = span.map(|span| Grain::Day.at(span.start).start);
            let spans = days.entry(day).or_default();
            spans.entry(span).or_default().push(run);
        }
        let is_wanted = |day: Day| {
            day.zip(self.window)
                .is_none_or(|(day, window)| window.overlaps(Grain::Day.at(day).window()))
        };
        let wanted = days.into_iter().filter(|(day, _)| is_wanted(*day));
        let partition = |(day, spans)| Partition {
            view,
            day,
            path: layout::file_path(&dir, day, &self.destination.host),
            spans,
        };
        Ok(wanted.map(partition).collect())
    }

    fn decide(&self, partition: &Partition, excerpt: &mut Catalog) -> Result<Action> {
        let Partition { view, path, .. } = partition;
        let mut held = 0;
        for (&span, runs) in &partition.spans {
            held += self.counts(view, span, runs, excerpt).total()?.count;
        }
        let write_or = |otherwise| if held > 0 { Action::Write } else { otherwise };
        let lose = |what: String| match self.replaces {
            true => Ok(write_or(Action::Remove)),
            false => Err(at(path)(Fault::WouldLose(what))),
        };
        let old = match Reader::open(path) {
            Ok(old) => old,
            Err(Fault::Io(error)) if error.kind() == ErrorKind::NotFound => {
                return Ok(write_or(Action::Leave));
            }
            Err(fault @ Fault::Io(_)) => return Err(at(path)(fault)),
            Err(fault) => return lose(format!("what cannot be read: {fault}")),
        };
        let (was, now) = (old.header.origin.clone(), self.origin(view));
        if was.definition != now.definition {
            let (was, now) = (was.definition, now.definition);
            return lose(format!("counts of `{was}`, and the view now has `{now}`"));
        }
        if was.store != now.store {
            return lose("counts from another store with this host name".to_owned());
        }

        let (exported, kept_from) = (old.header.contents.lines, kept_from(view));
        let dropped = match old.header.contents.extent {
            Some((_, last)) if last <= kept_from => exported,
            Some((first, _)) if first < kept_from => {
                let mut lines = 0;
                each_dropped_row(old, view, |row| {
                    lines += row.amount.count;
                    Ok(())
                })?;
                lines
            }
            _ => 0,
        };
        let is_same = was.generation == now.generation && held + dropped == exported;
        if held + dropped < exported {
            let exported = exported - dropped;
            lose(format!("{exported} lines where the store has only {held}"))
        } else if held == 0 || is_same && !self.replaces {
            // After a roll-up, the file has the same counts in finer spans than the store.
            Ok(Action::Leave)
        } else if dropped > 0 {
            Ok(Action::Extend)
        } else {
            Ok(Action::Write)
        }
    }

    fn write(&self, partition: &Partition, extends: bool, excerpt: &mut Catalog) -> Result<()> {
        let Partition { view, path, .. } = partition;
        let (unfinished, tmp_dir) = (&self.destination.unfinished, &self.space.tmp_dir);
        let mut writer = Writer::create(unfinished, self.origin(view), partition.day, tmp_dir)?;
        if extends {
            let old = Reader::open(path).map_err(at(path))?;
            each_dropped_row(old, view, |row| writer.push(row))?;
        }
        // The rest is for pages, each of which can hold several copies of the longest key.
        let scan_memory = self.space.budget.working / 4;
        for (&span, runs) in &partition.spans {
            let counts = self.counts(view, span, runs, excerpt);
            let span = span.map(Span::window);
            counts.each_key((0, 1), scan_memory, |key, amount, _| {
                writer.push(Row { key, span, amount })
            })?;
        }
        writer.finish()?;
        self.destination.publish(path)
    }

    /// The counts of `span`, without the rolled-up copies among `runs`.
    fn counts<'c>(
        &'c self,
        view: &View,
        span: Option<Span>,
        runs: &[&Run],
        excerpt: &'c mut Catalog,
    ) -> Counts<'c> {
        excerpt.runs = runs.iter().map(|&run| (run.id, run.clone())).collect();
        let window = span.map_or(Window::ALL, Span::window);
        Counts::new(self.snapshot, excerpt, view, window)
    }

    fn origin(&self, view: &View) -> Origin {
        // The salt is the store's own, and half of one hash does not give it away.
        let store = self.catalog.hasher().hash(b"export") as u64;
        Origin {
            view: view.name.clone(),
            definition: Definition::of(view),
            host: self.destination.host.name().to_owned(),
            store: format!("{store:016x}"),
            generation: view.id,
        }
    }
}

fn kept_from(view: &View) -> i64 {
    view.horizons.unwrap_or_default().kept_from
}

/// Visits the rows that lie wholly before what the view keeps.
fn each_dropped_row(
    mut old: Reader,
    view: &View,
    mut visit: impl FnMut(Row) -> Result<()>,
) -> Result<()> {
    let is_dropped = |row: &Row| row.span.is_some_and(|span| span.until <= kept_from(view));
    while let Some(batch) = old.next_batch()? {
        batch.rows().filter(is_dropped).try_for_each(&mut visit)?;
    }
    Ok(())
}
