//! What the disk has shown about a family, as plain data, and the actions that follow from it.
//!
//! Discovery makes a [`Scan`] and inspection adds its [`Evidence`]. Reconciling answers with
//! [`Action`]s, one of which may ask for an [`Examination`] of the files that it cannot place.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use super::erasure::{Erasure, ErasureId};
use super::handle::{Nanos, Stat};
use super::interface::GenerationId;
use super::mark::Mark;
use super::names::Lineage;
use super::path::SharedPath;
use super::resemblance::Resemblance;
use super::trail::Trail;
use crate::source::chunker::Position;
use crate::source::error::Cause;
use crate::source::limits::Limits;
use crate::source::text::Text;

/// What a file's name makes it in its family.
#[derive(Clone, Copy, PartialEq)]
pub enum FileRole {
    Live,
    Rotated,
    /// Its name only extends the live name, or a rotated one. It may as well be another log.
    Relative {
        extends_archive: bool,
    },
}

/// A file, as it is now.
#[derive(Clone)]
pub struct ScannedFile {
    pub path: SharedPath,
    pub lineage: Arc<Lineage>,
    pub stat: Stat,
    pub role: FileRole,
    /// Filled in by reconciling.
    pub generation: Option<GenerationId>,
}

impl ScannedFile {
    pub fn is_live(&self) -> bool {
        self.role == FileRole::Live
    }

    /// It is at the live name, and has no record yet.
    pub fn is_new_live(&self) -> bool {
        self.is_live() && self.generation.is_none()
    }

    pub fn is_relative(&self) -> bool {
        matches!(self.role, FileRole::Relative { .. })
    }

    /// Fails if another file has taken its name since.
    pub fn open(&self) -> Result<Arc<File>, Cause> {
        self.stat.handle.open(&self.path)
    }

    pub fn text(&self, limits: Limits) -> Result<Text, Cause> {
        Text::open(&self.open()?, limits)
    }

    /// The family that the name alone would put it in.
    pub fn home(&self) -> SharedPath {
        SharedPath::new(self.path.with_file_name(self.lineage.live_name()))
    }
}

/// One look at a family's files.
pub struct Scan {
    pub family: SharedPath,
    pub files: Vec<ScannedFile>,
    /// When any of them was last renamed, at the latest.
    pub renamed: Nanos,
    /// Their directories could be listed.
    pub is_listed: bool,
    /// Every name could be looked up. Otherwise nothing may be concluded to be gone.
    pub is_whole: bool,
    /// All of it was seen after [`Action::ScanAfresh`] asked.
    pub is_fresh: bool,
}

#[derive(Default)]
pub struct Evidence {
    /// For each file of the scan, the records that have its inode, likeliest first.
    pub matches: Vec<Vec<Match>>,
    /// The first bytes of the live file, if no record has them and it is readable text.
    pub live_head: Option<Vec<u8>>,
    pub live_is_compressed: bool,
    /// Those whose marks the live file has.
    pub live_erasures: Vec<ErasureId>,
    /// Of those bytes to the file that was live before.
    pub resemblance: Resemblance,
    /// The members whose files are open, each with a first mark if it has none yet.
    pub open: HashMap<GenerationId, Option<Mark>>,
    /// The orphans with whose content the file now at their name starts.
    pub repeated: Vec<GenerationId>,
}

impl Evidence {
    pub fn live_head(&self) -> &[u8] {
        self.live_head.as_deref().unwrap_or_default()
    }
}

/// How a file compares with one record.
#[derive(Clone, Copy)]
pub struct Match {
    pub id: GenerationId,
    /// The device on which the record's own path still leads to its file, if in another family.
    pub also_on: Option<u64>,
    /// Whether the file holds what the record has seen; `None` if it cannot be read.
    pub is_intact: Option<bool>,
}

/// A request to read a family's unknown files.
pub struct Examination {
    pub family: SharedPath,
    pub digest: FamilyDigest,
    /// The generations that they may continue or repeat.
    pub marks: Vec<(GenerationId, Mark)>,
    pub erasure_marks: Vec<(ErasureId, Mark)>,
    /// Oldest first.
    pub files: Vec<UnknownFile>,
    /// The known files that they may be copies of.
    pub members: Vec<(ScannedFile, Mark)>,
    pub targets: Vec<SearchTarget>,
    /// The generation that an unknown live file may continue.
    pub predecessor: Option<GenerationId>,
    /// The live generation, of which they may be edited copies.
    pub live: Option<Box<SearchTarget>>,
    /// Known files that may be copies after all.
    pub under_review: Vec<ScannedFile>,
}

pub struct UnknownFile {
    pub file: ScannedFile,
    /// The files that a rotator may be copying to it just now.
    pub copy_sources: Vec<ScannedFile>,
}

/// A generation that may go on in an edited file.
pub struct SearchTarget {
    pub id: GenerationId,
    pub path: SharedPath,
    pub mark: Mark,
    /// Where its readers are, in order.
    pub positions: Vec<Position>,
    pub trails: Vec<Trail>,
    pub erasures: Vec<Erasure>,
    /// It has left the live name for a rotated one.
    pub is_rotated: bool,
    /// Its old file, if that can still be read. Filled in by the follower.
    pub file: Option<Arc<File>>,
    /// The files to search, by their index in the examination.
    pub candidates: Vec<usize>,
}

/// Where reading goes on in a file that continues a generation.
#[derive(Default)]
pub struct ResumePoint {
    pub id: GenerationId,
    /// `None` if it starts with all that was read.
    pub edit: Option<Edit>,
    /// Another log could not have as much in common with it.
    pub is_distinctive: bool,
    /// Nor could one with the same banner, or of the same few lines, and it reaches past the middle
    /// of what was read.
    pub is_proven: bool,
    /// The evidence allows only one place at which to go on.
    pub is_certain: bool,
    /// It ends before the last lines that were read.
    pub is_cut_short: bool,
    /// The log repeats lines, so a new generation might look the same.
    pub may_be_a_cycle: bool,
    /// The offset in the old file up to which the new one has its lines, if the old may have more.
    pub repeats_to: Option<u64>,
}

/// How the readers' places change in a file that was edited.
pub struct Edit {
    /// In order.
    pub moves: Vec<Move>,
    /// Of the new file, up to the last of them.
    pub mark: Mark,
    /// The generation's, as the new file numbers its lines.
    pub erasures: Vec<Erasure>,
}

/// Where the readers at one offset go on.
pub struct Move {
    pub from: u64,
    pub to: Position,
    pub trail: Trail,
}

/// A file that has all the lines of another.
pub struct Original {
    pub path: SharedPath,
    pub overlap: Overlap,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Overlap {
    Equal,
    Longer,
    /// It is an edited form of this generation, and the other file an earlier one.
    EditOf(GenerationId),
}

/// What a file has of the live generation's lines, if it is not simply their start.
#[derive(Clone, Copy)]
pub struct SharedLines {
    pub with: GenerationId,
    /// It has the lines last read, and not only the first.
    pub is_edited_copy: bool,
    /// Other lines follow those.
    pub has_more: bool,
}

/// All of a file that may be a copy.
pub struct WholeFile {
    pub mark: Mark,
    pub is_distinctive: bool,
}

/// Everything that the findings of an examination depend on.
#[derive(Clone, Copy, PartialEq)]
pub struct FamilyDigest {
    /// Which files and orphans there are.
    pub shape: u64,
    /// The sizes and times of the unknown files.
    pub stamps: u64,
}

/// What an examination has found out about one unknown file.
pub struct Examined {
    pub file: ScannedFile,
    pub compressed: bool,
    /// The generations whose every byte read is at the start of this file.
    pub continues: Vec<GenerationId>,
    /// Those whose marks it has.
    pub erasures: Vec<ErasureId>,
    /// Those of the live generation, if it is an edited form of that.
    pub moved_erasures: Vec<Erasure>,
    pub resume_points: Vec<ResumePoint>,
    pub originals: Vec<Original>,
    pub shared_lines: Option<SharedLines>,
    /// Of a live file to its predecessor.
    pub resemblance: Resemblance,
    /// Only if it begins like another file.
    pub whole: Option<WholeFile>,
    /// Of its first window.
    pub head: Mark,
    /// Of as much as was read.
    pub mark: Mark,
    /// Of all of a plain file, by its windows alone.
    pub windows: Option<Mark>,
    /// The mark covers the whole file.
    pub complete: bool,
    /// The whole file is a prefix of one that it could be a fresh copy of.
    pub is_prefix: bool,
    pub failure: Option<Cause>,
}

impl Examined {
    pub fn blank(file: ScannedFile, compressed: bool) -> Self {
        Self {
            file,
            compressed,
            continues: Vec::new(),
            erasures: Vec::new(),
            moved_erasures: Vec::new(),
            resume_points: Vec::new(),
            originals: Vec::new(),
            shared_lines: None,
            resemblance: Resemblance::None,
            whole: None,
            head: Mark::of_head(&[]),
            mark: Mark::of_head(&[]),
            windows: None,
            complete: false,
            is_prefix: false,
            failure: None,
        }
    }

    pub fn resume_point(&self, id: GenerationId) -> Option<&ResumePoint> {
        self.resume_points.iter().find(|resume| resume.id == id)
    }

    pub fn is_distinctive(&self) -> bool {
        self.whole
            .as_ref()
            .is_some_and(|whole| whole.is_distinctive)
    }

    /// Whether it is surely the start of a longer file.
    pub fn is_outgrown(&self) -> bool {
        self.is_distinctive()
            && (self.originals.iter()).any(|original| original.overlap == Overlap::Longer)
    }
}

/// What one part of the follower asks of the others.
pub enum Action {
    Read(GenerationId),
    /// Keep the file open in preference to others, since it cannot be opened again.
    Hold(GenerationId),
    Close(GenerationId),
    /// Give one generation's open file to another.
    PassOn {
        from: GenerationId,
        to: GenerationId,
    },
    Scan(SharedPath),
    /// Scan without a listing that was made before now.
    ScanAfresh(SharedPath),
    Examine(Examination),
}
