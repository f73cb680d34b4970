//! Creating, opening and recovering stores.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use redb::{Builder, CompactionMode, ConcurrencyMode, Database, ReadOnlyDatabase};

use super::backend::ScratchFile;
use super::error::{Guarded, guarded};
use super::files::{FILE_NAME, create_dir, create_in, exists};
use super::lock::WriterLock;
use super::transaction::Drain;
use super::{Catalog, Heartbeat, Result, Role, Snapshot, StoreError, Transaction};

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
    /// `None` after a reopening that failed.
    database: Option<Guarded<Database>>,
    catalog: Catalog,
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
        if !exists(dir) {
            Store::create(dir, |_| Ok(()))?;
        }
        let (database, catalog) = open_for_writing(dir)?;
        Ok(Store {
            database: Some(database),
            catalog,
            file: Some(File::open(dir.join(FILE_NAME))?),
            home: Some((dir.to_owned(), lock)),
        })
    }

    /// A store in a nameless file under `dir`, which leaves nothing behind however the process ends.
    pub fn scratch(dir: &Path) -> Result<Store> {
        let file = ScratchFile(tempfile::tempfile_in(dir)?);
        Store::initialise(guarded(|| {
            Ok(Builder::new()
                .set_cache_size(CACHE_BYTES)
                .create_with_backend(file)?)
        })?)
    }

    /// Builds a store under another name first. So a file under the real name was once whole, and
    /// one that is found empty is damage, never a reason to count again.
    pub(super) fn create(dir: &Path, fill: impl FnOnce(&mut Store) -> Result<()>) -> Result<()> {
        let unfinished = dir.join(UNFINISHED_NAME);
        let build = || {
            if unfinished.exists() {
                fs::remove_file(&unfinished)?;
            }
            create_in(dir, UNFINISHED_NAME)?;
            let mut store = Store::initialise(guarded(|| Ok(builder().create(&unfinished)?))?)?;
            store.file = Some(File::open(&unfinished)?);
            fill(&mut store)?;
            store.close()?;
            fs::rename(&unfinished, dir.join(FILE_NAME))?;
            Ok(File::open(dir)?.sync_all()?)
        };
        build().inspect_err(|_| drop(fs::remove_file(&unfinished)))
    }

    fn initialise(database: Database) -> Result<Store> {
        let mut store = Store {
            database: Some(Guarded::new(database)),
            catalog: Catalog::new()?,
            file: None,
            home: None,
        };
        let mut transaction = store.begin()?;
        transaction.initialise()?;
        transaction.commit()?;
        Ok(store)
    }

    /// Starts again from what the file holds, keeping the writer's lock. Needed after any error.
    pub fn reopen(&mut self) -> Result<()> {
        if let Some((dir, _)) = &self.home {
            self.database = None;
            let (database, catalog) = open_for_writing(dir)?;
            (self.database, self.catalog) = (Some(database), catalog);
        }
        Ok(())
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::of(self.database()?)
    }

    pub fn begin(&mut self) -> Result<Transaction<'_>> {
        let database = self.database.as_deref().ok_or_else(closed)?;
        let mut inner = guarded(|| Ok(database.begin_write()?))?;
        // Without this, recovery after a crash would walk the whole file.
        inner.set_quick_repair(self.file.is_some());
        let drain = self
            .file
            .as_ref()
            .map_or(Drain::Scratch(database), Drain::Lasting);
        Ok(Transaction::new(inner, drain, &mut self.catalog))
    }

    pub fn beat(&self, heartbeat: Heartbeat) -> Result<()> {
        Ok(self
            .home
            .as_ref()
            .map_or(Ok(()), |(_, lock)| lock.beat(heartbeat))?)
    }

    /// Returns free pages to the file system. Queries that start meanwhile wait.
    pub fn shrink(&mut self) -> Result<()> {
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
        self.database.take().map_or(Ok(()), |database| {
            guarded(|| Ok(database.into_inner().close()?))
        })
    }

    pub(super) fn is_scratch(&self) -> bool {
        self.file.is_none()
    }

    fn database(&self) -> Result<&Database> {
        self.database.as_deref().ok_or_else(closed)
    }

    #[cfg(test)]
    pub fn inject(&mut self, faults: super::Faults) -> Result<()> {
        self.database = None;
        let path = self
            .home
            .as_ref()
            .expect("a lasting store")
            .0
            .join(FILE_NAME);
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

fn open_for_writing(dir: &Path) -> Result<(Guarded<Database>, Catalog)> {
    // Merely opening for writing changes the file, so it is looked at read-only first.
    let looked = guarded(|| Ok(builder().open_read_only(dir.join(FILE_NAME))?))
        .and_then(|database| Snapshot::of(&database));
    if let Err(refusal @ (StoreError::Newer(_) | StoreError::Foreign)) = looked.map(drop) {
        return Err(refusal);
    }
    let database = Guarded::new(patiently(|| {
        guarded(|| Ok(builder().open(dir.join(FILE_NAME))?))
    })?);
    let catalog = Snapshot::of(&*database)?.catalog()?;
    Ok((database, catalog))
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

/// A read-only handle, which works beside a writer and never delays it.
pub struct Reader(ReadOnlyDatabase);

impl Reader {
    pub fn open(dir: &Path) -> Result<Reader> {
        Reader::open_with(dir, &builder())
    }

    /// Also checks every page of the B-tree against redb's own checksums.
    pub fn open_checked(dir: &Path) -> Result<Reader> {
        Reader::open_with(dir, builder().set_check_integrity_on_open(true))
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

    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::of(&self.0)
    }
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
