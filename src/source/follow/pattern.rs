//! What readers ask for: a path, or a glob.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::ReaderId;
use super::names::Lineage;
use super::path::SharedPath;

pub(super) struct Pattern {
    /// The directory from which `parts` are matched.
    pub base: PathBuf,
    /// One for each level below `base`. A plain path has only its file name here.
    pub parts: Vec<Part>,
    pub readers: Vec<ReaderId>,
    /// The readers that meet the pattern for the first time. Emptied once following has started.
    pub newcomers: Vec<ReaderId>,
    /// No reader has met the pattern before.
    pub is_new: bool,
    pub missing_since: Option<Instant>,
}

pub(super) enum Part {
    Literal(OsString),
    Glob(Box<glob::Pattern>),
    /// `**`
    AnyDepth,
}

impl Pattern {
    pub fn new(path: &Path) -> Self {
        // Whatever exists is meant literally, even if its name holds glob characters.
        let existing = path
            .ancestors()
            .find(|prefix| prefix.symlink_metadata().is_ok());
        let literal = existing.map_or(0, |prefix| prefix.iter().count());
        let mut parts: Vec<Part> = path
            .iter()
            .enumerate()
            .map(|(level, name)| Part::new(name, level < literal))
            .collect();
        if matches!(parts.last(), Some(Part::AnyDepth)) {
            parts.push(Part::new(OsStr::new("*"), false));
        }
        let first_glob = parts
            .iter()
            .position(|part| !matches!(part, Part::Literal(_)));
        let levels = first_glob.unwrap_or(parts.len().saturating_sub(1));
        Self {
            base: path.iter().take(levels).collect(),
            parts: parts.split_off(levels),
            readers: Vec::new(),
            newcomers: Vec::new(),
            is_new: false,
            missing_since: None,
        }
    }

    pub fn is_literal(&self) -> bool {
        matches!(self.parts.as_slice(), [] | [Part::Literal(_)])
    }
}

impl Part {
    fn new(name: &OsStr, is_literal: bool) -> Self {
        let text = name
            .to_str()
            .filter(|text| !is_literal && text.contains(['*', '?', '[']));
        match text.map(|text| (text, glob::Pattern::new(text))) {
            Some(("**", _)) => Self::AnyDepth,
            Some((_, Ok(glob))) => Self::Glob(Box::new(glob)),
            _ => Self::Literal(name.to_owned()),
        }
    }

    /// As in a shell, a wildcard does not match a leading dot.
    pub fn matches(&self, name: &OsStr) -> bool {
        let options = glob::MatchOptions {
            require_literal_leading_dot: true,
            ..glob::MatchOptions::new()
        };
        match self {
            Self::Literal(literal) => literal == name,
            Self::Glob(glob) => glob.matches_with(&name.to_string_lossy(), options),
            Self::AnyDepth => !name.as_encoded_bytes().starts_with(b"."),
        }
    }
}

/// How a pattern leads to a family.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Interest {
    pub pattern: SharedPath,
    /// The pattern names the live file, and so asks for every generation from then on.
    pub follows: bool,
    /// The name that a symlink led to, which stands in for the pattern's last part.
    pub target: Option<SharedPath>,
    /// The pattern leads to a directory of rotated files, and asks for none beside the live one.
    #[serde(default)]
    pub elsewhere: bool,
}

impl Interest {
    pub fn names(&self, pattern: &Pattern, name: &OsStr) -> bool {
        match &self.target {
            Some(target) => target.as_os_str() == name,
            None => pattern.parts.last().is_some_and(|part| part.matches(name)),
        }
    }

    /// Whether the pattern would have matched this file before it was rotated or compressed.
    pub fn covers(&self, pattern: &Pattern, lineage: &Lineage) -> bool {
        self.follows || lineage.names.iter().any(|name| self.names(pattern, name))
    }
}
