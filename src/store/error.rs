//! What can go wrong with a store, and the guard that turns redb's panics into errors.

use std::cell::{Cell, RefCell};
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::Result;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("nothing has been counted there yet: `topnd run` or `topnd ingest` creates it")]
    Missing,
    #[error("it has one writer at a time, and a topnd daemon is running on it: stop that first")]
    DaemonRunning,
    #[error("it has one writer at a time, and another topnd command is writing to it")]
    Busy,
    #[error("another program holds the file open")]
    Held,
    #[error(
        "its writer was killed, and recovering it takes write permission: start the service, or query as the store's owner"
    )]
    NeedsRecovery,
    #[error("the file is not a topnd store, or its start was overwritten; it was left as it is")]
    Foreign,
    #[error("it has format {0} and this topnd reads up to format {1}: use a newer topnd")]
    Newer(u32, u32),
    #[error(
        "it is damaged ({0}). If the counts are intact, `topnd backup --to DIR` makes a sound counts.redb to put in its place; \
         if that fails, restore a backup, or move it away to count afresh"
    )]
    Damaged(String),
    #[error("internal error, which is a fault in topnd and no sign of damage: {0}")]
    Internal(String),
    #[error(
        "its measured values have an older format, and converting them in {dir} failed: {1}. \
         Name another place with --tmp-dir, or convert the store for good with `topnd compact`",
        dir = .0.display()
    )]
    Converting(std::path::PathBuf, io::Error),
    #[error("a store is there already")]
    Exists,
    #[error("a total no longer fits its 64-bit count or 128-bit sum")]
    Overflow,
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("an earlier read or write failed")]
struct Aftermath;

impl StoreError {
    /// What all calls give once one has failed.
    pub fn aftermath() -> StoreError {
        io::Error::other(Aftermath).into()
    }

    pub fn is_aftermath(&self) -> bool {
        let inner = match self {
            StoreError::Io(error) => error.get_ref(),
            _ => None,
        };
        inner.is_some_and(|inner| inner.is::<Aftermath>())
    }

    pub(super) fn damaged(detail: impl ToString) -> StoreError {
        StoreError::Damaged(detail.to_string())
    }
}

/// Fails with damage unless a condition `holds`.
pub(super) fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    match holds {
        true => Ok(()),
        false => Err(StoreError::Damaged(otherwise())),
    }
}

impl From<redb::Error> for StoreError {
    fn from(error: redb::Error) -> StoreError {
        match error {
            redb::Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                StoreError::damaged("the file is cut short")
            }
            redb::Error::Io(error) if error.kind() == io::ErrorKind::InvalidData => {
                StoreError::Foreign
            }
            redb::Error::Io(error) => StoreError::Io(error),
            redb::Error::PreviousIo => StoreError::aftermath(),
            redb::Error::DatabaseAlreadyOpen | redb::Error::LockProtocolMismatch => {
                StoreError::Held
            }
            redb::Error::RepairAborted => StoreError::NeedsRecovery,
            redb::Error::UpgradeRequired(_) => StoreError::Foreign,
            redb::Error::Corrupted(_)
            | redb::Error::TableDoesNotExist(_)
            | redb::Error::TableTypeMismatch { .. }
            | redb::Error::TableIsMultimap(_)
            | redb::Error::TypeDefinitionChanged { .. } => StoreError::damaged(error),
            other => StoreError::Internal(other.to_string()),
        }
    }
}

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
    /// The message of a guarded panic that began in topnd's own code, and not in redb's.
    static OWN_PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs a call into redb, which verifies nothing as it reads and may panic on a damaged file.
pub(super) fn guarded<T>(call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(hush_caught_panics);
    let outer = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    IS_GUARDED.set(outer);
    let blame = |_| match OWN_PANIC.take() {
        Some(message) => StoreError::Internal(message),
        None => StoreError::damaged("the B-tree does not hold together"),
    };
    Ok(outcome.map_err(blame)??)
}

/// Keeps the panics that [`guarded`] reports as errors from reaching the hooks set so far.
pub fn hush_caught_panics() {
    let own_source = file!().trim_end_matches("store/error.rs");
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_GUARDED.get() {
            return report(info);
        }
        let is_own = (info.location()).is_some_and(|place| place.file().starts_with(own_source));
        OWN_PANIC.set(is_own.then(|| info.to_string().replace('\n', " ")));
    }));
}

/// Holds a redb handle whose `drop` reads or writes the file, and so needs the guard too.
pub(super) struct Guarded<T>(Option<T>);

impl<T> Guarded<T> {
    pub fn new(handle: T) -> Guarded<T> {
        Guarded(Some(handle))
    }

    pub fn into_inner(mut self) -> T {
        self.0.take().expect("present until dropped")
    }
}

impl<T> std::ops::Deref for Guarded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("present until dropped")
    }
}

impl<T> std::ops::DerefMut for Guarded<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("present until dropped")
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        // Whatever was committed is durable; a failed close only means recovery at the next open.
        let _ = guarded(|| {
            self.0 = None;
            Ok(())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_damage_is_called_damage() {
        let message = |outcome: Result<()>| outcome.unwrap_err().to_string();
        let own = message(guarded(|| panic!("a slip")));
        assert!(
            own.starts_with("internal error") && own.ends_with("a slip"),
            "{own}"
        );
        let unlisted = message(guarded(|| Err(redb::Error::ValueTooLarge(1))));
        assert!(unlisted.starts_with("internal error"), "{unlisted}");
        let corrupt = message(guarded(|| Err(redb::Error::Corrupted("a page".into()))));
        assert!(corrupt.starts_with("it is damaged"), "{corrupt}");
    }
}
