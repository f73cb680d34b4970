//! Applies each view's retention, and `maxDisk`, to a lasting store.

use jiff::Timestamp;

use super::{IngestSettings, Mode, Result};
use crate::store::{Catalog, Store, ViewId};

#[derive(Default)]
pub struct Expiry {
    /// When it was last applied.
    minute: Option<i64>,
}

impl Expiry {
    /// Drops what is past its time or over `maxDisk`.
    pub fn apply(
        &mut self,
        store: &mut Store,
        settings: &IngestSettings,
        ids: &[ViewId],
        now: i64,
    ) -> Result<()> {
        let is_over = settings
            .disk
            .most_held()
            .is_some_and(|most| store.catalog().held_bytes() > most);
        // Spans end on the minute, so between minutes only the size can have changed.
        if self.minute.replace(now / 60) == Some(now / 60) && !is_over {
            return Ok(());
        }
        let mut catalog = store.catalog().clone();
        let aged = age(&mut catalog, settings, ids, now);
        for view in catalog
            .views
            .iter()
            .filter(|_| aged && settings.mode != Mode::Follow)
        {
            let lines = |catalog: &Catalog| catalog.lines_held(view.id);
            let dropped = lines(store.catalog())?.saturating_sub(lines(&catalog)?);
            if dropped > 0 {
                log::warn!(
                    "view {}: dropped the counts of {dropped} lines older than it keeps",
                    view.name
                );
            }
        }
        // Going well below the limit saves dropping a span at every commit.
        let shed = settings
            .disk
            .most_held()
            .filter(|_| is_over)
            .and_then(|most| catalog.shed(most / 10 * 9, now));
        let has_old_rejects = store
            .snapshot()?
            .oldest_reject()?
            .is_some_and(|time| time < now - settings.rejects.seconds);
        if aged || shed.is_some() || has_old_rejects {
            let mut transaction = store.begin()?;
            transaction.catalog = catalog;
            transaction.trim_rejects(&settings.rejects, now)?;
            transaction.commit()?;
        }
        if let Some(before) = shed.and_then(|time| Timestamp::from_second(time).ok()) {
            log::warn!("dropped the counts from before {before} to stay within maxDisk");
        }
        Ok(())
    }
}

/// Moves the horizons of the views `ids`, which stand beside `settings.views`. True if any moved.
pub fn age(catalog: &mut Catalog, settings: &IngestSettings, ids: &[ViewId], now: i64) -> bool {
    let retentions = ids
        .iter()
        .zip(&settings.views)
        .filter_map(|(&id, view)| Some((id, view.retention?)));
    retentions.fold(false, |changed, (id, retention)| {
        catalog.age(id, &retention, now) | changed
    })
}
