//! Acts on an examination: each unknown file goes to the orphan that claims it or gets a verdict,
//! and the orphans that are left are given up.

use std::cmp::Reverse;
use std::time::Duration;

use super::archives::{Verdict, is_out_of_turn, verdict};
use super::claims::{claims, may_have_expired};
use super::copies::{LogCopy, as_prefix_copy, repeats_a_log};
use super::family::FamilyView;
use super::records::Records;
use super::succession::{is_being_rewritten, is_outdated};
use super::takeover::{move_into_copies, take_over};
use crate::source::error::Cause;
use crate::source::follow::evidence::{Examined, ScannedFile};
use crate::source::follow::handle::Handle;
use crate::source::follow::interface::GenerationId;
use crate::source::follow::ledger::{Generation, Presence, ProblemSubject};
use crate::source::follow::mark::{Mark, WINDOW};

/// How soon an archive that could not be read is tried again although nothing has changed.
const RETRY: Duration = Duration::from_secs(60);

const REPLACED: &str =
    "it was replaced by a file that lacks the lines last read, and is counted from its start";
const REPEATS: &str = "it seems to repeat lines of another file of this log, and is counted too";

/// Also drops from `files` the relatives that prove to be other logs. Returns how soon to look again
/// at the files that are still unknown.
pub fn place(
    records: &mut Records,
    examined: Vec<Examined>,
    files: &mut Vec<ScannedFile>,
) -> Option<Duration> {
    let mut placement = Placement {
        records,
        files,
        placed: Vec::new(),
        other_logs: Vec::new(),
        retry: None,
        any_unclaimed: false,
        any_unreadable: false,
    };
    placement.place_all(examined);
    placement.records.note_rotation(placement.files);
    (placement.files).retain(|file| !placement.other_logs.contains(&file.stat.handle));
    placement.retry
}

struct Placement<'a, 'r> {
    records: &'a mut Records<'r>,
    files: &'a mut Vec<ScannedFile>,
    /// The generations that have got a file just now, or are waiting for the live one.
    placed: Vec<GenerationId>,
    /// The relatives that have proved to be no part of the family.
    other_logs: Vec<Handle>,
    retry: Option<Duration>,
    /// Some file of the family could be read, and no orphan has claimed it.
    any_unclaimed: bool,
    /// Some file could not be read, and may yet prove to hold an orphan.
    any_unreadable: bool,
}

impl Placement<'_, '_> {
    fn view(&self) -> FamilyView<'_> {
        self.records.view(self.files)
    }

    fn place_all(&mut self, mut examined: Vec<Examined>) {
        if examined.iter().any(|found| self.is_rewritten_since(found)) {
            self.retry = Some(Duration::ZERO);
            return;
        }
        for live in examined.iter_mut().filter(|found| found.file.is_live()) {
            live.resemblance = live.resemblance.max(self.records.evidence.resemblance);
        }
        let (known, examined): (Vec<_>, Vec<_>) =
            (examined.into_iter()).partition(|found| found.file.generation.is_some());
        let claims = claims(&self.view(), &examined);
        let mut examined: Vec<_> = examined.into_iter().zip(claims).collect();
        // An original gets its record before its copies.
        examined.sort_by_key(|(found, claim)| {
            let copy = (found.whole.as_ref()).filter(|_| !found.originals.is_empty());
            let length = copy.map(|whole| Reverse(whole.mark.length));
            (claim.is_none(), found.failure.is_some(), length)
        });
        if let Some(id) = self.await_live(&mut examined) {
            let delays = self.records.now.delays;
            self.placed.push(id);
            self.retry = Some(delays.copying.max(delays.tick));
        }
        for (found, claim) in examined {
            if let Some(id) = self.record_for(&found, claim) {
                self.attach(id, &found);
            }
        }
        if self.any_unreadable {
            self.retry.get_or_insert(RETRY);
        } else {
            let moved = move_into_copies(self.records, &self.placed, self.files);
            self.placed.extend(moved);
        }
        self.give_up_orphans();
        self.records.start_live(self.files);
        self.review(known);
    }

    /// Makes copies of the known files that prove to be such. What was counted of them stays.
    fn review(&mut self, mut known: Vec<Examined>) {
        let key = self.records.key;
        self.records.ledger.families.edit(key).is_reviewed = true;
        known.sort_by_key(|found| Reverse(found.whole.as_ref().map(|whole| whole.mark.length)));
        for found in known {
            let is_unchanged = |file: &&ScannedFile| {
                file.path == found.file.path && file.stat.stamp == found.file.stat.stamp
            };
            if let Some(id) = (self.records.under_review.iter().find(is_unchanged))
                .and_then(|file| file.generation)
                && let Some(LogCopy { of, doubt: None }) = as_prefix_copy(&self.view(), &found)
                && let Some(whole) = found.whole
            {
                self.records.ledger.set_family(id, key);
                let record = self.records.ledger.edit(id);
                record.copy_of = Some(of);
                record.mark = whole.mark;
                record.live = false;
                record.cursors.retain_begun();
            }
        }
    }

    /// The generation that a file holds, unless it is left out.
    fn record_for(
        &mut self,
        found: &Examined,
        claim: Option<GenerationId>,
    ) -> Option<GenerationId> {
        if let Some(id) = claim {
            // One that is still being drained only reserves its archive.
            let is_draining = self.records.ledger.generation(id).presence == Presence::Draining;
            if is_draining && !found.file.is_live() {
                return None;
            }
            take_over(self.records, id, found, self.files);
            return Some(id);
        }
        if self.is_successor(found) {
            return Some(self.begin_afresh(found));
        }
        let verdict = verdict(&self.view(), found, |id| self.placed.contains(&id));
        match found.failure {
            None => self.any_unclaimed |= verdict != Verdict::OtherLog,
            Some(_) => {
                self.any_unreadable |= matches!(verdict, Verdict::Unreadable | Verdict::Waits)
            }
        }
        if verdict == Verdict::Waits && (found.file.is_relative() || found.shared_lines.is_some()) {
            self.retry = Some(self.records.now.delays.copying);
        }
        if matches!(verdict, Verdict::Missed | Verdict::OtherLog)
            && let Some(cause) = self.why_recounted(found, verdict)
        {
            self.records.ledger.add_recount(&found.file.path, cause);
        }
        self.carry_out(verdict, found)
    }

    /// Why a file that counts from its start may have lines that were counted before.
    fn why_recounted(&self, found: &Examined, verdict: Verdict) -> Option<&'static str> {
        let file = &found.file;
        let is_missed = verdict == Verdict::Missed;
        let has_shared_lines = found
            .shared_lines
            .is_some_and(|shared| shared.is_edited_copy || file.stat.stamp.size >= WINDOW as u64);
        if is_missed && repeats_a_log(&self.view(), found)
            || has_shared_lines && (is_missed || self.records.is_followed(&file.home()))
        {
            return Some(REPEATS);
        }
        let has_replaced = |(id, old): (_, &Generation)| {
            old.presence == Presence::Orphan
                && old.path == file.path
                && old.counted_to() > Some(0)
                && !self.placed.contains(&id)
                && !may_have_expired(&self.view(), old)
        };
        let is_replacement = || {
            self.view().members().any(has_replaced)
                || is_out_of_turn(&self.view(), file, &self.placed)
        };
        (is_missed && is_replacement()).then_some(REPLACED)
    }

    fn attach(&mut self, id: GenerationId, found: &Examined) {
        let path = &found.file.path;
        let Some(file) = self.files.iter_mut().find(|file| file.path == *path) else {
            return;
        };
        self.placed.push(id);
        let ledger = &mut *self.records.ledger;
        ledger.problems.remove(&ProblemSubject::File(path.clone()));
        let is_marked_whole = found.compressed || ledger.generation(id).copy_of.is_some();
        if is_marked_whole && file.stat.stamp != found.file.stat.stamp {
            self.records.detach(id);
        } else {
            self.records.refresh(id, file, false);
            file.generation = Some(id);
        }
    }

    /// Whether it is a live file that may be the same log as the last.
    fn is_successor(&self, found: &Examined) -> bool {
        let is_text = found.failure.is_none() && !found.compressed;
        self.records.predecessor.is_some() && found.file.is_live() && is_text
    }

    /// Whether the live file has lost what it was found to hold. The other findings depend on that.
    fn is_rewritten_since(&self, found: &Examined) -> bool {
        let head = self.records.evidence.live_head();
        let has_shrunk =
            |file: &ScannedFile| file.is_live() && file.stat.stamp.size < found.mark.length;
        self.is_successor(found)
            && (!found.head.starts_like(head) || self.files.iter().any(has_shrunk))
    }

    /// Sets the live file aside if it is too early to judge it, or it is empty and so needs no
    /// judging. Returns its predecessor if that has to wait as well.
    fn await_live(
        &self,
        examined: &mut Vec<(Examined, Option<GenerationId>)>,
    ) -> Option<GenerationId> {
        let id = self.records.predecessor?;
        let index = examined
            .iter()
            .position(|(found, _)| self.is_successor(found))?;
        if examined
            .iter()
            .any(|(found, claim)| *claim == Some(id) && !found.file.is_live())
        {
            return None;
        }
        let found = &examined[index].0;
        let view = self.view();
        let live = view.live_file()?;
        let waits = is_being_rewritten(&view, id, found, live)
            || is_outdated(view.ledger.generation(id), found.resume_point(id))
            || found.mark.length == 0 && live.stat.stamp.size > 0;
        if waits || found.mark.length == 0 {
            examined.remove(index);
        }
        waits.then_some(id)
    }

    /// Starts a generation for a live file that has proved not to continue the last.
    fn begin_afresh(&mut self, found: &Examined) -> GenerationId {
        // An old file that was read to its end leaves no gap. But if a full one was swapped for it, that
        // may be the same log with every line changed.
        let is_unexplained = self.records.predecessor.is_some_and(|id| {
            let old = self.records.ledger.generation(id);
            let was_swapped = old.watch.replaced == old.watch.last_change;
            old.live
                && old.presence == Presence::Draining
                && was_swapped
                && old.stamp.size / 2 <= found.file.stat.stamp.size
                && self
                    .files
                    .iter()
                    .all(|file| file.is_live() || file.generation.is_some())
        });
        if is_unexplained {
            self.records.ledger.add_recount(&found.file.path, REPLACED);
        } else if found.resemblance.is_telling(found.file.stat.stamp.size) {
            self.records.ledger.add_recount(&found.file.path, REPEATS);
        }
        self.records.begin(&found.file, found.head.clone())
    }

    /// Carries out a file's verdict, and returns its record if it gets one.
    fn carry_out(&mut self, verdict: Verdict, found: &Examined) -> Option<GenerationId> {
        let file = &found.file;
        match (verdict, &found.failure) {
            (Verdict::Skipped | Verdict::Missed, _) => {
                return Some(self.adopt(found, verdict == Verdict::Skipped));
            }
            (Verdict::LogCopy(copy), _) => return self.note_copy(copy, found),
            (Verdict::OtherLog, _) => self.other_logs.push(file.stat.handle),
            (Verdict::Duplicate { of, is_whole }, _) => {
                let original = self.records.ledger.edit(of);
                if is_whole {
                    let is_seen =
                        |handle| self.files.iter().any(|seen| seen.stat.handle.is(&handle));
                    (original.copies)
                        .retain(|&(handle, _)| !handle.is(&file.stat.handle) && is_seen(handle));
                    original.copies.push((file.stat.handle, file.stat.stamp));
                }
                if found.mark.length > 0 {
                    let original = original.path.clone();
                    self.records.explain_duplicate(file, &original);
                }
            }
            (Verdict::Waits, _) if found.is_prefix && found.mark.length > 0 => {
                let key = self.records.key;
                let why = format!(
                    "left out for now: it is a copy of the start of {key}, \
                        which may be about to be truncated"
                );
                self.records.explain(file, why);
            }
            (Verdict::Waits, Some(cause)) => self
                .records
                .explain(file, format!("left out for now: {cause}")),
            (Verdict::Unreadable, Some(cause))
                if !matches!(cause, Cause::Replaced) && self.view().is_counted(file) =>
            {
                (self.records.ledger).report_file(&file.path, cause, file.is_live());
            }
            (Verdict::Waits | Verdict::Unreadable, _) => {}
        }
        None
    }

    fn note_copy(&mut self, copy: LogCopy, found: &Examined) -> Option<GenerationId> {
        let file = &found.file;
        let mark = found.whole.as_ref()?.mark.clone();
        let record = Generation {
            complete: found.compressed,
            copy_of: Some(copy.of),
            ..self.new_record(found, mark)
        };
        let original = self.records.ledger.generations.get(&copy.of.generation);
        let text = format!(
            "left out as a copy of {}",
            original.map_or(self.records.key, |original| &original.path)
        );
        let is_wanted = file.is_relative() || self.view().is_counted(file);
        if let Some(doubt) = copy.doubt.filter(|_| is_wanted) {
            let text = format!("it is {text}, but {doubt}");
            self.records.ledger.add_gap(&file.path, text);
        } else if self.records.demand.once {
            self.records.explain(file, text);
        } else {
            self.records.ledger.inform(&file.path, text);
        }
        Some(self.records.ledger.insert(record))
    }

    /// Makes a record for a generation that no reader has seen.
    fn adopt(&mut self, found: &Examined, is_skipped: bool) -> GenerationId {
        let file = &found.file;
        // Nobody will read a skipped file, but it has to be recognised once it is compressed.
        let windows = found
            .windows
            .as_ref()
            .filter(|_| is_skipped && !found.complete);
        let mark = windows.unwrap_or(&found.mark).clone();
        let record = Generation {
            complete: found.compressed && found.complete,
            ..self.new_record(found, mark)
        };
        if self.records.ledger.families[self.records.key].followed {
            self.records.ledger.count_rotation(self.records.key);
            let text = "is a generation that was missed; counting it from its start";
            self.records.ledger.inform(&file.path, text);
        }
        self.records.ledger.insert(record)
    }

    fn give_up_orphans(&mut self) {
        let mut orphans = self.records.members_that_are(Presence::Orphan);
        orphans.retain(|id| !self.placed.contains(id));
        for id in orphans {
            let record = self.records.ledger.edit(id);
            record.presence = Presence::Lost {
                since: self.records.now.wall,
                expected: self.any_unreadable && !record.compressed,
            };
            let path = record.path.clone();
            let is_blank = record.mark.length == 0;
            let is_needed = !is_blank && record.is_original();
            // One of which nothing was seen cannot be recognised, and is counted as missed instead.
            let loss = record.loss().filter(|_| !(is_blank && self.any_unclaimed));
            let has_successor =
                record.live && !is_blank && self.records.evidence.live_head.is_some();
            let ledger = &mut *self.records.ledger;
            // The logs of a backup may only be elsewhere, so a survey leaves this to the next reading.
            if is_needed && self.records.demand.surveyor.is_some() {
                ledger.edit(id).watch.is_unjudged = true;
            } else if is_needed && self.records.evidence.repeated.contains(&id) {
                let cause = "it was replaced by a file with the same start, too short to prove it the same log, \
                             so that is counted from its first line";
                ledger.add_recount(&path, cause);
            } else if let Some(loss) = loss {
                let effect = "what is there now counts from its start, as a new log";
                match has_successor {
                    true => ledger.add_recount(&path, format!("{loss}; {effect}")),
                    false => ledger.add_gap(&path, loss),
                }
            }
            if !is_needed {
                ledger.remove(id);
            }
        }
    }

    fn new_record(&mut self, found: &Examined, mark: Mark) -> Generation {
        let moved = found.moved_erasures.iter().cloned();
        let moved = moved.map(|erasure| self.records.ledger.add_erasure(erasure));
        Generation {
            erasures: moved.chain(found.erasures.iter().copied()).collect(),
            compressed: found.compressed,
            ..Generation::new(self.records.key, &found.file.path, &found.file.stat, mark)
        }
    }
}
