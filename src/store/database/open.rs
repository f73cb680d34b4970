//! The two handles of a store: the one writer, and any number of readers.
//!
//! Opening recovers what a killed writer left. The first write converts an older format.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use redb::{Builder, CompactionMode, ConcurrencyMode, Database, ReadOnlyDatabase};

use super::backend::BareFile;
use super::catalog::{Catalog, FORMAT_VERSION};
use super::files::{FILE_NAME, create_dir, create_in, exists, free_space};
use super::format2;
use super::lock::{Heartbeat, Role, WriterLock};
use super::pending_commit::PendingCommit;
use super::snapshot::{Converted, Snapshot};
use super::transaction::{Committed, Transaction};
use super::writer::{Drain, TableWriter};
use crate::budget::Budget;
use crate::store::Result;
use crate::store::compaction::{Effort, Planner, merge};
use crate::store::error::{Guarded, StoreError, guarded};
use crate::store::ids::RunIds;
use crate::store::runs::PAGE_SIZE;
use crate::store::span::Window;
use crate::store::verify::verify_system_pages;

const UNFINISHED_NAME: &str = "counts.redb.new";
/// Pages are written once and read in order, so a larger cache would gain nothing.
const CACHE_BYTES: usize = 2 << 20;
/// How long to wait for another process that is recovering the store.
const PATIENCE: Duration = Duration::from_secs(60);

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder
        .set_cache_size(CACHE_BYTES)
        .set_concurrency_mode(ConcurrencyMode::SingleWriter);
    builder
}

/// The one handle that may write to a store.
pub struct Store {
    /// First, so that it ends before the file and its lock are let go.
    pending_commit: PendingCommit,
    /// `None` after a reopening that failed.
    database: Option<Guarded<Database>>,
    committed: Committed,
    /// The file has an older format, which stays until there is something to write.
    is_older: bool,
    /// The minute in which merges were last planned. In another, partitions may have ripened.
    planned_in: i64,
    largest_merged_key: u64,
    /// The file that redb writes, opened once more; `None` for a scratch store.
    file: Option<File>,
    /// `None` also for a store that is still being created.
    home: Option<(PathBuf, WriterLock)>,
}

impl Store {
    /// Opens the lasting store in `dir`, creating it if there is none.
    pub fn open(dir: &Path, role: Role) -> Result<Store> {
        create_dir(dir)?;
        let lock = WriterLock::take(dir, role)?;
        // A kill may have left a copy unfinished.
        if let Err(error) = fs::remove_file(dir.join(UNFINISHED_NAME))
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error.into());
        }
        if !exists(dir) {
            Store::create(dir, u64::MAX, |_| Ok(()))?;
        }
        let mut store = Store::over(None, Catalog::default());
        store.home = Some((dir.to_owned(), lock));
        store.reopen().map(|()| store)
    }

    fn over(database: Option<Database>, catalog: Catalog) -> Store {
        Store {
            pending_commit: PendingCommit::default(),
            database: database.map(Guarded::new),
            committed: Committed::new(catalog),
            is_older: false,
            planned_in: 0,
            largest_merged_key: u64::MAX,
            file: None,
            home: None,
        }
    }

    /// A store in a nameless file under `dir`, which leaves nothing behind however the process ends.
    pub fn scratch(dir: &Path) -> Result<Store> {
        let file = BareFile::Scratch(tempfile::tempfile_in(dir)?);
        Store::initialise(guarded(|| {
            Ok(Builder::new()
                .set_cache_size(CACHE_BYTES)
                .create_with_backend(file)?)
        })?)
    }

    /// Builds a store under another name first, and puts it in place unless it takes over
    /// `most_bytes`. So a file under the real name was once whole, and one that is found empty is
    /// damage, never a reason to count again.
    pub fn create(
        dir: &Path,
        most_bytes: u64,
        fill: impl FnOnce(&mut Store) -> Result<()>,
    ) -> Result<()> {
        let unfinished = dir.join(UNFINISHED_NAME);
        let finished = dir.join(FILE_NAME);
        let build = || {
            if unfinished.exists() {
                fs::remove_file(&unfinished)?;
            }
            let file = create_in(dir, UNFINISHED_NAME)?;
            if let Ok(old) = finished.metadata() {
                // Whoever could read the old file must be able to read the new.
                fchown(&file, Some(old.uid()), Some(old.gid()))?;
                file.set_permissions(old.permissions())?;
            }
            let mut store = Store::initialise(guarded(|| Ok(builder().create(&unfinished)?))?)?;
            store.file = Some(file.try_clone()?);
            fill(&mut store)?;
            store.close()?;
            if file.metadata()?.blocks() * 512 > most_bytes {
                return Ok(fs::remove_file(&unfinished)?);
            }
            fs::rename(&unfinished, &finished)?;
            Ok(File::open(dir)?.sync_all()?)
        };
        build().inspect_err(|_| drop(fs::remove_file(&unfinished)))
    }

    fn initialise(database: Database) -> Result<Store> {
        let mut store = Store::over(Some(database), Catalog::new()?);
        let mut transaction = store.begin()?;
        transaction.initialise()?;
        transaction.commit()?;
        Ok(store)
    }

    /// Starts again from what the file holds, keeping the writer's lock. Needed after any error.
    pub fn reopen(&mut self) -> Result<()> {
        let Some((dir, _)) = &self.home else {
            return Ok(());
        };
        self.pending_commit = PendingCommit::default();
        self.database = None;
        let database = open_for_writing(dir)?;
        let snapshot = Snapshot::of(&*database)?;
        self.committed = Committed::new(snapshot.catalog()?);
        self.file = Some(File::open(dir.join(FILE_NAME))?);
        self.database = Some(database);
        self.is_older = snapshot.format < FORMAT_VERSION;
        Ok(())
    }

    /// Fails if converting the file would leave less than `floor` bytes free on its disk. Old measured
    /// values are freed only once the new ones, which are no larger, have been written.
    pub fn check_room_to_convert(&self, floor: u64) -> Result<()> {
        if !self.is_older {
            return Ok(());
        }
        let snapshot = self.snapshot()?;
        let mut needed = 0;
        snapshot.each_run(None, |run| {
            needed +=
                u64::from(format2::has_pairs(&snapshot, self.catalog(), &run)) * run.disk_bytes;
            Ok(())
        })?;
        let (free, _) = free_space(&self.dir()?)?;
        if needed == 0 || free.saturating_sub(floor) >= needed {
            return Ok(());
        }
        let problem = format!(
            "converting its measured values takes up to {} of free space beyond minFree; it is unchanged, so free some space",
            ByteSize(needed).display().si()
        );
        Err(io::Error::new(io::ErrorKind::StorageFull, problem).into())
    }

    /// Brings the file to this release's format. A command that is refused never comes this far.
    pub fn convert(&mut self) -> Result<()> {
        self.check_room_to_convert(0)?;
        if std::mem::take(&mut self.is_older) {
            let snapshot = self.snapshot()?;
            // It takes one commit, so a kill leaves one format or the other.
            let mut transaction = self.begin()?;
            transaction.initialise()?;
            snapshot.each_run(None, |run| transaction.put_run(&run))?;
            format2::convert_pairs(&snapshot, &mut transaction)?;
            snapshot.each_run(None, |run| {
                match format2::has_pairs(&snapshot, &transaction.catalog, &run) {
                    true => transaction.remove_run(&run),
                    false => Ok(()),
                }
            })?;
            drop(snapshot);
            transaction.commit()?;
            log::warn!(
                "converted the store to format {FORMAT_VERSION}, which older releases refuse; \
                 CHANGELOG.md lists what is now counted otherwise"
            );
        }
        Ok(())
    }

    pub fn catalog(&self) -> &Catalog {
        &self.committed.catalog
    }

    /// The directory of a lasting store.
    pub fn dir(&self) -> Result<PathBuf> {
        Ok(self.home.as_ref().ok_or_else(closed)?.0.clone())
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.await_commit()?;
        self.snapshot_now()
    }

    /// It may lack a commit that was [only started](Transaction::start_commit).
    pub fn snapshot_now(&self) -> Result<Snapshot> {
        let snapshot = Snapshot::of(self.database()?)?;
        Ok(match &self.home {
            Some((dir, _)) => converting_in(dir, snapshot),
            None => snapshot,
        })
    }

    pub fn await_commit(&self) -> Result<()> {
        self.pending_commit.wait()
    }

    pub fn begin(&mut self) -> Result<Transaction<'_>> {
        self.convert()?;
        let database = self.database.as_deref().ok_or_else(closed)?;
        let drain = match (&self.file, &self.home) {
            (Some(file), Some(_)) => Drain::Flush(file),
            (Some(_), None) => Drain::Commit,
            (None, _) => Drain::CommitInMemory,
        };
        let tables = TableWriter::new(database, &self.pending_commit, drain);
        Ok(Transaction::new(tables, &mut self.committed))
    }

    /// The most runs that one merge reads: it holds a record page and a text page of each.
    pub fn fan_in(budget: &Budget) -> usize {
        (budget.working / (4 * PAGE_SIZE)).clamp(4, 512)
    }

    /// Puts off the merges that would copy more than `bytes` of one key's values at once.
    pub fn limit_merged_keys(&mut self, bytes: u64) {
        self.largest_merged_key = bytes;
    }

    /// Commits about `quota` bytes of merging and freeing. Returns how many; 0 when none is due.
    pub fn compact_step(
        &mut self,
        effort: Effort,
        quota: u64,
        budget: &Budget,
        now: i64,
    ) -> Result<u64> {
        self.convert()?;
        let is_new_minute = std::mem::replace(&mut self.planned_in, now / 60) != now / 60;
        if is_new_minute || effort == Effort::Everything {
            self.committed.settled_until = Window::ALL.since;
        }
        let plan_on = |snapshot: &Snapshot| {
            let planner = Planner {
                snapshot,
                catalog: self.catalog(),
                effort,
                fan_in: Store::fan_in(budget),
                memory: budget.working,
                largest_key: self.largest_merged_key,
                now,
            };
            planner.plan(self.committed.settled_until)
        };
        // What a commit under way makes urgent can wait for the next call.
        if effort == Effort::Urgent
            && self.pending_commit.is_awaited()
            && plan_on(&self.snapshot_now()?)?.is_empty()
        {
            return Ok(0);
        }
        let snapshot = self.snapshot()?;
        let plan = plan_on(&snapshot)?;
        if plan.is_empty() {
            if effort == Effort::USEFUL {
                self.committed.settled_until = Window::ALL.until;
            }
            return Ok(0);
        }
        let mut transaction = self.begin()?;
        let done = merge::carry_out(plan, &snapshot, &mut transaction, quota, budget)?;
        drop(snapshot);
        transaction.commit().map(|()| done)
    }

    pub fn beat(&self, heartbeat: Heartbeat) -> Result<()> {
        match &self.home {
            Some((_, lock)) => Ok(lock.beat(heartbeat)?),
            None => Ok(()),
        }
    }

    /// Returns free pages to the file system without needing room for a copy. Queries that start
    /// meanwhile wait, and after a kill the next opening reads the whole file.
    pub fn shrink_in_place(&mut self) -> Result<()> {
        self.await_commit()?;
        let database = self.database.as_mut().ok_or_else(closed)?;
        patiently(|| {
            guarded(|| match database.compact(CompactionMode::Balanced) {
                Err(redb::CompactionError::TransactionInProgress) => {
                    Err(redb::Error::DatabaseAlreadyOpen)
                }
                other => Ok(other.map(drop)?),
            })
        })
    }

    pub fn close(mut self) -> Result<()> {
        self.await_commit()?;
        self.database.take().map_or(Ok(()), |database| {
            guarded(|| Ok(database.into_inner().close()?))
        })
    }

    fn database(&self) -> Result<&Database> {
        self.database.as_deref().ok_or_else(closed)
    }

    #[cfg(test)]
    pub fn inject(&mut self, faults: super::faults::Faults) -> Result<()> {
        self.database = None;
        let path = self.dir()?.join(FILE_NAME);
        let file =
            redb::backends::FileBackend::new(File::options().read(true).write(true).open(path)?);
        let file = super::faults::FaultyFile(file, faults);
        self.database = Some(Guarded::new(guarded(|| {
            Ok(builder().create_with_backend(file)?)
        })?));
        Ok(())
    }
}

fn closed() -> StoreError {
    io::Error::other("the store could not be reopened").into()
}

fn open_for_writing(dir: &Path) -> Result<Guarded<Database>> {
    // Merely opening for writing changes the file, so it is looked at read-only first.
    let looked = guarded(|| Ok(builder().open_read_only(dir.join(FILE_NAME))?))
        .and_then(|database| Snapshot::of(&database));
    if let Err(refusal @ (StoreError::Newer(..) | StoreError::Foreign)) = looked.map(drop) {
        return Err(refusal);
    }
    patiently(|| guarded(|| Ok(builder().open(dir.join(FILE_NAME))?))).map(Guarded::new)
}

/// Retries while another process has the file to itself.
fn patiently<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(StoreError::Held) if start.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(10))
            }
            outcome => return outcome,
        }
    }
}

/// A read-only handle, which works beside a writer.
pub struct Reader(ReadOnlyDatabase);

impl Reader {
    pub fn open(dir: &Path) -> Result<Reader> {
        Reader::open_with(dir, &builder())
    }

    /// Also checks every page in use against redb's own checksums.
    pub fn open_checked(dir: &Path) -> Result<Reader> {
        let reader = Reader::open_with(dir, builder().set_check_integrity_on_open(true))?;
        verify_system_pages(dir, CACHE_BYTES)?;
        Ok(reader)
    }

    fn open_with(dir: &Path, settings: &Builder) -> Result<Reader> {
        if !exists(dir) {
            return Err(StoreError::Missing);
        }
        let path = dir.join(FILE_NAME);
        patiently(|| match guarded(|| Ok(settings.open_read_only(&path)?)) {
            Err(StoreError::NeedsRecovery) => {
                recover(&path)?;
                // Should a writer have come and been killed since, go round again.
                guarded(|| match settings.open_read_only(&path) {
                    Err(redb::DatabaseError::RepairAborted) => {
                        Err(redb::Error::DatabaseAlreadyOpen)
                    }
                    other => Ok(other?),
                })
            }
            other => other,
        })
        .map(Reader)
    }

    /// The measured values of an older format are converted in `tmp_dir`, if they are asked for.
    pub fn snapshot(&self, tmp_dir: &Path) -> Result<Snapshot> {
        Ok(converting_in(tmp_dir, Snapshot::of(&self.0)?))
    }
}

fn converting_in(tmp_dir: &Path, snapshot: Snapshot) -> Snapshot {
    let tmp_dir = tmp_dir.to_owned();
    snapshot.converting_with(move |old| {
        convert_in(&tmp_dir, old).map_err(|error| match error {
            StoreError::Io(error) => StoreError::Converting(tmp_dir.clone(), error),
            other => other,
        })
    })
}

fn convert_in(tmp_dir: &Path, old: &Snapshot) -> Result<Converted> {
    let mut store = Store::scratch(tmp_dir)?;
    let mut transaction = store.begin()?;
    // Tombstones tell by a run's id whether it is older than they are.
    transaction.run_ids = RunIds::starting_at(old.catalog()?.next_run);
    format2::convert_pairs(old, &mut transaction)?;
    transaction.commit()?;
    Ok(Converted {
        snapshot: store.snapshot()?,
        _store: Box::new(store),
    })
}

/// Opening for writing and closing again is all that a killed writer's file needs.
fn recover(path: &Path) -> Result<()> {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
    match guarded(|| Ok(builder().open(path)?.close()?)) {
        Err(StoreError::Io(error))
            if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem) =>
        {
            Err(StoreError::NeedsRecovery)
        }
        other => other,
    }
}
