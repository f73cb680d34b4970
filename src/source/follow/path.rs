//! A path that is cheap to clone and survives being stored, whatever its bytes.

use std::borrow::Borrow;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::Deref;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::source::error::display_name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct SharedPath(Arc<Path>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Text(String),
    Bytes(Vec<u8>),
}

impl SharedPath {
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self(path.as_ref().into())
    }

    pub fn name(&self) -> &OsStr {
        self.file_name().unwrap_or_default()
    }

    pub fn directory(&self) -> &Path {
        self.parent().unwrap_or(self)
    }
}

impl From<Stored> for SharedPath {
    fn from(stored: Stored) -> Self {
        Self::new(match stored {
            Stored::Text(text) => PathBuf::from(text),
            Stored::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

impl From<SharedPath> for Stored {
    fn from(path: SharedPath) -> Self {
        match path.as_os_str().to_owned().into_string() {
            Ok(text) => Self::Text(text),
            Err(bytes) => Self::Bytes(bytes.into_vec()),
        }
    }
}

impl Deref for SharedPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Borrow<Path> for SharedPath {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

impl fmt::Display for SharedPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&display_name(self))
    }
}
