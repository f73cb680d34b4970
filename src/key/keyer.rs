//! One thread's work on a line. Views that read a source in the same format share one reader, so
//! the line is parsed once for each format, as far as any of them needs, and then each view is
//! asked for its outcome.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{
    format::{FieldReader, Format},
    outcome::{Outcome, Reason},
    provenance::Provenance,
    spec::KeySpec,
    timing::OwnTime,
    transform::Rewriter,
    view::{BoundView, KeyPlace, When},
};

pub struct Keyer {
    groups: Vec<FormatGroup>,
    rewriter: Rewriter,
}

/// The views that read lines in the same format, each with its index.
struct FormatGroup {
    reader: FieldReader,
    own_time: Option<OwnTime>,
    views: Vec<(usize, BoundView)>,
}

impl Keyer {
    /// `zone` is for timestamps that name none. A name that its format lacks rejects every line.
    pub fn new(views: &[(Arc<KeySpec>, Format)], zone: TimeZone) -> Keyer {
        let mut formats: Vec<&Format> = Vec::new();
        for (_, format) in views {
            if !formats.contains(&format) {
                formats.push(format);
            }
        }
        let group = |format: &Format| {
            let members = || {
                views
                    .iter()
                    .enumerate()
                    .filter(|(_, view)| view.1 == *format)
            };
            let mut reader = FieldReader::new(format);
            let mut views: Vec<_> = members()
                .map(|(index, (spec, _))| (index, BoundView::new(spec, format, &mut reader)))
                .collect();
            reader.only_times_follow();
            for ((_, view), (_, (spec, _))) in views.iter_mut().zip(members()) {
                view.bind_time(spec, format, &mut reader, &zone);
            }
            let uses_own_time = members().any(|(_, (spec, _))| spec.time.is_empty());
            let own_time = uses_own_time
                .then(|| OwnTime::bind(&mut reader, &zone))
                .flatten();
            FormatGroup {
                reader,
                own_time,
                views,
            }
        };
        Keyer {
            groups: formats.into_iter().map(group).collect(),
            rewriter: Rewriter::new(
                zone,
                0,
                views
                    .first()
                    .map(|(spec, _)| Arc::clone(&spec.geo))
                    .unwrap_or_default(),
            ),
        }
    }

    /// Says which log the next lines are from, by its live name.
    pub fn set_source(&mut self, log: &str) {
        let provenance = Provenance::of(log);
        for (_, view) in self.groups.iter_mut().flat_map(|group| &mut group.views) {
            view.provenance.clone_from(&provenance);
        }
    }

    /// Where the key is, if there is one view that asks nothing of a line but one field.
    pub fn only_key(&self, want_time: bool) -> Option<KeyPlace> {
        let [group] = &self.groups[..] else {
            return None;
        };
        let [(_, view)] = &group.views[..] else {
            return None;
        };
        let has_time = group.own_time.is_some() || view.reads_time();
        (group.reader.is_bare() && !(want_time && has_time)).then(|| view.only_key())?
    }

    /// Whether that field goes through transforms.
    pub fn transforms_key(&self) -> bool {
        self.groups[0].views[0].1.transforms_key()
    }

    /// The key at that place in an ordinary line. For any other, ask [`line`](Self::line).
    #[inline(always)]
    pub fn key_in_line<'l>(&mut self, place: KeyPlace, line: &'l [u8]) -> Option<&'l [u8]> {
        let FormatGroup { reader, views, .. } = &mut self.groups[0];
        let field = (views[0].1).field_in_line(place, line, reader.read_bare(line)?)?;
        views[0].1.as_key(field)
    }

    /// Like [`key_in_line`](Self::key_in_line), through the field's transforms.
    #[inline(always)]
    pub fn key_from_line<'a>(
        &'a mut self,
        place: KeyPlace,
        line: &'a [u8],
        now: i64,
    ) -> Option<&'a [u8]> {
        let FormatGroup { reader, views, .. } = &mut self.groups[0];
        let field = (views[0].1).field_in_line(place, line, reader.read_bare(line)?)?;
        self.rewriter.now = now;
        views[0].1.key_from(field, &mut self.rewriter)
    }

    /// Calls `emit` once for each view, with the view's index. `line` has no line ending. `now`,
    /// in Unix seconds, supplies the year that syslog leaves out.
    #[inline]
    pub fn line(
        &mut self,
        line: &[u8],
        now: i64,
        want_time: bool,
        mut emit: impl FnMut(usize, Outcome<'_>),
    ) {
        self.rewriter.now = now;
        for FormatGroup {
            reader,
            own_time,
            views,
        } in &mut self.groups
        {
            let parsed = reader.read(line, want_time);
            let when = want_time.then(|| When {
                now,
                own: own_time
                    .as_mut()
                    .map_or(Err(Reason::NoTime), |time| time.read(&parsed, now)),
            });
            for (index, view) in views {
                emit(
                    *index,
                    view.outcome(&parsed, when.as_ref(), &mut self.rewriter),
                );
            }
        }
    }
}
