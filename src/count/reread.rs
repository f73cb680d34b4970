//! Fetches the keys of lines from the files that they were counted in.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{CHUNK_BYTES, CountError, OneOff, Result, limits};
use crate::key::{Format, KeySpec, Keyer, Outcome};
use crate::source::{self, Limits, Opened, PlainFile, lines};

/// Numbering a line takes a pass over everything before it, so late ones go by their offset.
const FURTHEST_NUMBERED: u64 = 1 << 30;
const SHORTEST_READ: u64 = 4096;

/// One file, as a part of all the input laid end to end.
pub(super) struct Stretch {
    pub id: u64,
    pub path: PathBuf,
    pub start: u64,
    pub held: Option<Arc<PlainFile>>,
    pub format: Format,
}

pub struct Reread {
    stretches: Vec<Stretch>,
    spec: Arc<KeySpec>,
    zone: TimeZone,
    limits: Limits,
    now: i64,
}

impl Reread {
    pub(super) fn new(stretches: Vec<Stretch>, of: &OneOff) -> Reread {
        Reread {
            stretches,
            spec: Arc::clone(&of.spec),
            zone: of.zone.clone(),
            limits: limits(&of.budget),
            now: of.now,
        }
    }

    /// Visits the key of the line at each position, or `None` if no such line starts there now.
    pub fn keys_at<E>(
        &self,
        positions: impl Iterator<Item = u64>,
        mut visit: impl FnMut(u64, Option<&[u8]>) -> std::result::Result<(), E>,
    ) -> Result<std::result::Result<(), E>> {
        let mut positions = positions.peekable();
        let (mut buffer, is_whole_line) = (Vec::new(), self.spec.is_whole_line());
        while let Some(&first) = positions.peek() {
            let index = self.index_at(first);
            let (stretch, end) = (
                &self.stretches[index],
                self.stretches
                    .get(index + 1)
                    .map_or(u64::MAX, |next| next.start),
            );
            let file = self.open(stretch)?;
            let mut keyer = Keyer::new(
                &[(Arc::clone(&self.spec), stretch.format.clone())],
                self.zone.clone(),
            );
            let (mut length, mut previous_end) = (SHORTEST_READ, 0);
            while let Some(&position) = positions.peek().filter(|&&position| position < end) {
                // Reads grow while the positions lie close together.
                let offset = position - stretch.start;
                length = if offset < previous_end + length {
                    (length * 2).min(CHUNK_BYTES as u64)
                } else {
                    SHORTEST_READ
                };
                previous_end = offset + length;
                let read = file.read_lines(offset..previous_end, &mut buffer)?;
                for (start, line) in lines(&buffer[read.skip..]) {
                    let Some(position) =
                        positions.next_if_eq(&(stretch.start + read.offset + start as u64))
                    else {
                        continue;
                    };
                    let mut visited = None;
                    if is_whole_line {
                        visited = Some(visit(position, Some(line)));
                    } else {
                        keyer.line(line, self.now, false, |_, outcome| {
                            if let Outcome::Key { key, .. } = outcome {
                                visited = Some(visit(position, Some(key)));
                            }
                        });
                    }
                    if let Err(error) = visited.unwrap_or_else(|| visit(position, None)) {
                        return Ok(Err(error));
                    }
                }
                if positions.next_if_eq(&position).is_some()
                    && let Err(error) = visit(position, None)
                {
                    return Ok(Err(error));
                }
            }
        }
        Ok(Ok(()))
    }

    pub fn name_at(&self, position: u64) -> String {
        self.stretches[self.index_at(position)]
            .path
            .display()
            .to_string()
    }

    pub(super) fn line_number(&self, id: u64, offset: u64) -> Option<u64> {
        let stretch = self
            .stretches
            .iter()
            .find(|stretch| stretch.id == id && offset <= FURTHEST_NUMBERED)?;
        self.open(stretch).ok()?.line_number_at(offset).ok()
    }

    fn index_at(&self, position: u64) -> usize {
        self.stretches
            .partition_point(|stretch| stretch.start <= position)
            - 1
    }

    fn open(&self, stretch: &Stretch) -> Result<Arc<PlainFile>> {
        if let Some(file) = &stretch.held {
            return Ok(Arc::clone(file));
        }
        match source::open(&stretch.path, self.limits)? {
            Opened::Plain(file) => Ok(Arc::new(file)),
            Opened::Stream(_) => Err(CountError::Changed(stretch.path.display().to_string())),
        }
    }
}
