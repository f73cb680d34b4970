//! Lets a lasting store age: applies each view's retention and `maxDisk`, by a clock that it trusts.
//!
//! Both change the catalog, which takes effect for readers at once. Merges then free the space.
//! Counting waits for them only where the store is over its limit, or where horizons that a wrong
//! clock left in the future are to be set back.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::disk::Room;
use super::eviction::{Evictor, Loss, view_sizes};
use crate::count::Result;
use crate::ingest::settings::IngestSettings;
use crate::ingest::views::Mode;
use crate::store::{
    Catalog, Effort, RejectLimits, RunSet, Snapshot, Store, StoreClock, TableId, View, ViewId,
    Window,
};

/// A flood is taken to go on for this long after counts were last dropped for it.
const FLOOD_SECONDS: i64 = 60;

pub struct Expiry<'a> {
    settings: &'a IngestSettings,
    /// Beside `settings.views`.
    view_ids: Vec<ViewId>,
    /// Ahead of the stored one while there is nothing to commit.
    clock: Option<StoreClock>,
    /// When it was last applied.
    now: i64,
    /// The minute and size at which there was no span to drop.
    stuck: Option<(i64, u64)>,
    /// What bursts took of the reserve when they were last measured.
    spared: u64,
    /// The views without windows that are over their share, and the store's size when that was found.
    overflowing: Vec<ViewId>,
    weighed_at: Option<u64>,
    /// The minute in which a loss of each view was last logged.
    logged: BTreeMap<ViewId, i64>,
}

fn show(time: i64) -> String {
    Timestamp::from_second(time).map_or(time.to_string(), |time| time.to_string())
}

impl<'a> Expiry<'a> {
    pub fn new(settings: &'a IngestSettings, view_ids: &[ViewId], catalog: &Catalog) -> Self {
        let size = crate::store::disk_usage(&settings.store_dir).unwrap_or(0);
        if settings.disk.max_disk.is_some_and(|most| size > most) {
            log::warn!(
                "the store's file is larger than maxDisk, and stays so until `topnd compact` returns its free pages"
            );
        }
        Expiry {
            settings,
            view_ids: view_ids.to_vec(),
            clock: catalog.clock.or(catalog.last_commit.map(StoreClock::at)),
            now: i64::MIN,
            stuck: None,
            spared: 0,
            overflowing: Vec::new(),
            weighed_at: None,
            logged: BTreeMap::new(),
        }
    }

    /// Commits a bounded step of what is due. Returns whether counting must wait for more of them.
    /// `merge` commits some merging, and says whether there was none left to do.
    pub fn apply(
        &mut self,
        store: &mut Store,
        merge: impl Fn(&mut Store, Effort) -> Result<bool>,
        now: i64,
    ) -> Result<bool> {
        let clock = self.clock.get_or_insert(StoreClock::at(now));
        let before = *clock;
        let jumped_from = clock.observe(now);
        if let Some(time) = jumped_from {
            let consequence = match clock.is_doubted() {
                true => "; nothing expires for that until the new time has stood for a day",
                false => "",
            };
            let from = show(time);
            let to = show(now);
            log::warn!(
                "the clock has jumped, or topnd was stopped, from {from} to {to}{consequence}"
            );
        }
        let is_news = jumped_from.is_some() || clock.is_doubted() != before.is_doubted();
        // Spans end on the minute, so between minutes only the size can have changed.
        if std::mem::replace(&mut self.now, now) / 60 != now / 60 || is_news {
            self.commit_age(store, is_news)?;
        }
        let room = self.settings.disk.counts_room();
        if let Some(room) = room {
            self.watch_overflow(store, room)?;
        }

        let held = store.catalog().held_bytes();
        if room.is_none_or(|room| held <= room.trim_from()) {
            self.spared = 0;
        }
        let is_tight = room.is_some_and(|room| held > room.trim_from() + self.spared)
            && self.stuck != Some((now / 60, held));
        if !is_tight && !store.catalog().views.iter().any(|view| view.is_trimming) {
            return Ok(false);
        }
        // Merging comes before dropping, since it may free enough.
        let effort = if is_tight {
            Effort::USEFUL
        } else {
            Effort::Urgent
        };
        let is_merged = merge(store, effort)?;
        let is_at_work = !is_merged || self.settle(store, is_tight)?;
        self.stuck = (!is_at_work).then_some((now / 60, held));
        let is_ahead = |&id: &ViewId| is_ahead(store.catalog(), id, now);
        let held = store.catalog().held_bytes();
        let is_over = room.is_some_and(|room| held > room.most());
        Ok(is_at_work && (is_over || self.view_ids.iter().any(is_ahead)))
    }

    /// Brings the horizons and the clock in `catalog` up to date.
    pub fn age(&self, catalog: &mut Catalog) {
        catalog.clock = self.clock;
        for (&id, settings) in self.view_ids.iter().zip(&self.settings.views) {
            let horizons = catalog.view_mut(id).and_then(|view| view.horizons.as_mut());
            if let (Some(horizons), Some(retention), Some(clock)) =
                (horizons, &settings.retention, self.clock)
            {
                horizons.age(retention, clock);
            }
        }
        catalog.edit_gaps(|view, gaps| {
            let position = self.view_ids.iter().position(|&id| id == view.id);
            let keep = position.and_then(|at| self.settings.views[at].retention?.keep);
            if let Some((keep, clock)) = keep.zip(self.clock) {
                // A span is answered for until all of it is older than `keep`.
                gaps.expire(view.kept_from().min(clock.time() - keep));
            }
        });
        catalog.overflowing = self.overflowing.iter().map(|&id| (id, self.now)).collect();
    }

    /// Commits only if that changes an answer, so that an idle daemon writes nothing.
    fn commit_age(&self, store: &mut Store, is_news: bool) -> Result<()> {
        let snapshot = store.snapshot()?;
        let old = store.catalog();
        let mut new = old.clone();
        self.age(&mut new);
        let gaps_expire = |view: &View| old.gaps(view.id) != new.gaps(view.id);
        let mut is_due = is_news || old.views.iter().any(gaps_expire);
        for &id in &self.view_ids {
            if let Some(view) = new.view_mut(id).filter(|_| is_ahead(old, id, self.now)) {
                view.is_trimming = true;
                is_due = true;
            }
        }
        let mut moved = BTreeMap::new();
        for (old, new) in old.views.iter().zip(&new.views) {
            if let Some((from, to)) = (old.horizons.as_ref()).zip(new.horizons.as_ref()) {
                moved.extend((from != to).then_some((old.id, (old, from.passed_by(to)))));
            }
        }
        let mut dropped: BTreeMap<&str, u64> = BTreeMap::new();
        if !moved.is_empty() {
            snapshot.each_run(None, |run| {
                let Some((view, passed)) = moved.get(&run.view) else {
                    return Ok(());
                };
                is_due |= passed.iter().any(|&window| window.overlaps(run.extent));
                if self.settings.mode != Mode::Follow
                    && run.table == TableId::KEYS
                    && passed[0].overlaps(run.extent)
                {
                    let lost = RunSet::of(&snapshot, view, vec![run]).within(passed[0]);
                    *dropped.entry(&view.name).or_default() += lost.total()?.count;
                }
                Ok(())
            })?;
        }
        for (name, lines) in dropped.into_iter().filter(|(_, lines)| *lines > 0) {
            log::warn!("view {name}: dropped the counts of {lines} lines older than it keeps");
        }
        let limits = &self.settings.rejects;
        let time = self.trusted_time();
        if is_due || snapshot.has_old_rejects(limits, time)? {
            drop(snapshot);
            let mut transaction = store.begin()?;
            transaction.catalog = new;
            transaction.trim_rejects(limits, time)?;
            transaction.commit()?;
        }
        Ok(())
    }

    /// Finds the views without windows that are over their share, and drops any flood that goes on.
    fn watch_overflow(&mut self, store: &mut Store, room: Room) -> Result<()> {
        let catalog = store.catalog();
        let held = catalog.held_bytes();
        let is_weighed = |size: u64| size.abs_diff(held) < room.share(catalog) / 16;
        // The only view of a store has no other to make room for.
        if catalog.views.len() < 2
            || catalog.views.iter().all(View::has_windows)
            || self.weighed_at.is_some_and(is_weighed)
        {
            return Ok(());
        }
        let snapshot = store.snapshot()?;
        let sizes = view_sizes(&snapshot, catalog)?;
        let is_over =
            |view: &&View| !view.has_windows() && sizes.get(&view.id) > Some(&room.share(catalog));
        let lately = Window {
            since: self.now - FLOOD_SECONDS,
            until: self.now + 1,
        };
        let mut losses = Vec::new();
        self.overflowing.clear();
        for view in catalog.views.iter().filter(is_over) {
            self.overflowing.push(view.id);
            if catalog.gaps(view.id).overlapping(lately).next().is_some() {
                losses.extend(self.evictor(&snapshot, catalog, room).rest_of_flood(view)?);
            }
        }
        drop(snapshot);
        self.evict(store, &losses)?;
        self.weighed_at = Some(store.catalog().held_bytes());
        Ok(())
    }

    /// To be called when no run holds counts that a trimming view has dropped. Ends the trimming, or
    /// else begins more where the store `is_tight`. Returns whether it changed anything.
    fn settle(&mut self, store: &mut Store, is_tight: bool) -> Result<bool> {
        if store.catalog().views.iter().any(|view| view.is_trimming) {
            return self.end_trimming(store).map(|()| true);
        }
        let Some(room) = self.settings.disk.counts_room().filter(|_| is_tight) else {
            return Ok(false);
        };
        // A flood of unreadable lines must cost no history either.
        if store.catalog().reject_bytes > 2 * room.for_rejects() {
            let limits = RejectLimits {
                bytes: room.for_rejects(),
                ..self.settings.rejects
            };
            let mut transaction = store.begin()?;
            transaction.trim_rejects(&limits, self.trusted_time())?;
            transaction.commit()?;
            log::warn!("dropped the oldest rejected lines to stay within maxDisk");
            return Ok(true);
        }
        let eviction = (self.evictor(&store.snapshot()?, store.catalog(), room)).choose()?;
        self.spared = eviction.spared;
        self.evict(store, &eviction.losses)?;
        Ok(!eviction.losses.is_empty())
    }

    fn trusted_time(&self) -> i64 {
        self.clock.map_or(self.now, |clock| clock.time())
    }

    fn end_trimming(&self, store: &mut Store) -> Result<()> {
        let now = self.now;
        let snapshot = store.snapshot()?;
        let mut new = store.catalog().clone();
        for view in store.catalog().views.iter().filter(|view| view.is_trimming) {
            new.end_trimming(view.id);
            let horizons = new
                .view_mut(view.id)
                .and_then(|view| view.horizons.as_mut());
            if let Some(horizons) = horizons.filter(|held| held.are_ahead_of(now)) {
                horizons.rewind(snapshot.extents(view.id)?.into_iter(), now);
                if view.kept_from() > now {
                    new.gaps_mut(view.id).rewind(now);
                }
                log::warn!(
                    "view {}: it had aged by a clock that was ahead, and now follows this one; \
                     what expired or grew coarser meanwhile stays so",
                    view.name
                );
            }
        }
        drop(snapshot);
        self.age(&mut new);
        let mut transaction = store.begin()?;
        transaction.catalog = new;
        Ok(transaction.commit()?)
    }

    fn evictor<'s>(&self, snapshot: &'s Snapshot, catalog: &'s Catalog, room: Room) -> Evictor<'s> {
        Evictor {
            snapshot,
            catalog,
            room,
            memory: self.settings.budget.working / 2,
            now: self.now,
        }
    }

    fn evict(&mut self, store: &mut Store, losses: &[Loss]) -> Result<()> {
        if losses.is_empty() {
            return Ok(());
        }
        let mut transaction = store.begin()?;
        for loss in losses {
            loss.apply(&mut transaction)?;
        }
        self.age(&mut transaction.catalog);
        transaction.commit()?;
        for loss in losses {
            // While a flood goes on, the daemon may drop some of it every second.
            let is_repeat = self.logged.insert(loss.view, self.now / 60) == Some(self.now / 60);
            if is_repeat && self.settings.mode == Mode::Follow {
                continue;
            }
            let name = store
                .catalog()
                .view(loss.view)
                .map_or("", |view| &view.name);
            let until = show(loss.window.until);
            let time = match loss.window.edges()[0] {
                Some(since) => format!("{} to {until}", show(since)),
                None => format!("before {until}"),
            };
            log::warn!("view {name}: dropped the counts from {time} to stay within maxDisk");
        }
        Ok(())
    }
}

fn is_ahead(catalog: &Catalog, view: ViewId, now: i64) -> bool {
    let horizons = catalog.view(view).and_then(|view| view.horizons.as_ref());
    horizons.is_some_and(|horizons| horizons.are_ahead_of(now))
}
