//! What the follower has to tell the operator.

use serde::{Deserialize, Serialize};

use crate::source::follow::path::SharedPath;

#[derive(Clone, Debug)]
pub struct Notice {
    pub level: log::Level,
    pub text: String,
}

/// A place where lines may have gone uncounted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gap {
    pub name: String,
    pub time: jiff::Timestamp,
    pub description: String,
}

/// What a problem is with. Each subject has at most one at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProblemSubject {
    Pattern(SharedPath),
    Directory(SharedPath),
    File(SharedPath),
    Spool(SharedPath),
}

impl ProblemSubject {
    pub fn path(&self) -> &SharedPath {
        let (Self::Pattern(path) | Self::Directory(path) | Self::File(path) | Self::Spool(path)) =
            self;
        path
    }
}

/// A condition that is reported once, and shown by `status` while it lasts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub description: String,
    /// Lines may be arriving that cannot be read.
    pub blocks: bool,
}
