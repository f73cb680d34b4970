//! Reads unknown files to tell what they are.
//!
//! Each is first compared with the marks of the generations that it may continue, which is all that
//! a rotation needs. `resume` then looks for the lines last read in files that were edited, and
//! `copies` for files that are the start of another or an edited form of the live one.
//!
//! That can take minutes, and the follower must return within milliseconds. So it is written as
//! `async` functions that [`pause`] after each block, and the examiner polls them. There is no runtime.

mod align;
mod anchors;
mod copies;
mod resume;
mod scanner;

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

pub use anchors::anchor_now;

use super::evidence::{Examination, Examined, ScannedFile, UnknownFile};
use super::mark::{Mark, MarkBuilder};
use super::names::without_compression;
use crate::source::content::OPENING_BYTES;
use crate::source::error::Cause;
use crate::source::limits::Limits;
use crate::source::pread::read_range;
use crate::source::text::{Text, is_compressed};

const BLOCK: u64 = OPENING_BYTES as u64;
/// So much [`information`] cannot start two logs by chance. Two lines of an access log have it, and a
/// thousand times `ok` has not.
const DISTINCTIVE: usize = 128;

type Findings = (Examination, Vec<Examined>);

#[derive(Default)]
pub struct Examiner {
    pub waiting: VecDeque<Examination>,
    current: Option<Pin<Box<dyn Future<Output = Findings> + Send>>>,
}

impl Examiner {
    pub fn is_idle(&self) -> bool {
        self.current.is_none() && self.waiting.is_empty()
    }

    /// Reads a little, and returns an examination when all its files are done.
    pub fn step(&mut self, limits: Limits) -> Option<Findings> {
        let mut work = match self.current.take() {
            Some(work) => work,
            None => Box::pin(examine(self.waiting.pop_front()?, limits)),
        };
        match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(findings) => Some(findings),
            Poll::Pending => {
                self.current = Some(work);
                None
            }
        }
    }
}

/// Ends this step of the examiner.
async fn pause() {
    let mut has_paused = false;
    std::future::poll_fn(|_| match mem::replace(&mut has_paused, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await;
}

async fn examine(examination: Examination, limits: Limits) -> Findings {
    let mut examined = Vec::new();
    for UnknownFile { file, copy_sources } in &examination.files {
        let (found, continues) =
            read_and_compare(file, copy_sources, &examination.marks, limits).await;
        let erasures = match &examination.erasure_marks[..] {
            [] => Vec::new(),
            marks => read_and_compare(file, &[], marks, limits).await.1,
        };
        examined.push(Examined {
            continues,
            erasures,
            ..found
        });
    }
    resume::find(&examination.targets, &mut examined, limits).await;
    copies::compare_live(&examination, &mut examined, limits).await;
    for file in &examination.under_review {
        examined.push(read_and_compare::<()>(file, &[], &[], limits).await.0);
    }
    copies::find(&examination, &mut examined, limits).await;
    (examination, examined)
}

/// Reads a file for as long as it may have one of `marks` or be the start of one of `originals`.
/// Also returns the keys of the marks that it has.
async fn read_and_compare<K: Copy>(
    file: &ScannedFile,
    originals: &[ScannedFile],
    marks: &[(K, Mark)],
    limits: Limits,
) -> (Examined, Vec<K>) {
    let name = file.path.name();
    let mut found = Examined::blank(file.clone(), without_compression(name) != name);
    let mut matched = Vec::new();
    let outcome = compare(&mut found, &mut matched, originals, marks, limits).await;
    found.failure = outcome.err();
    (found, matched)
}

async fn compare<K: Copy>(
    found: &mut Examined,
    matched: &mut Vec<K>,
    originals: &[ScannedFile],
    marks: &[(K, Mark)],
    limits: Limits,
) -> Result<(), Cause> {
    let file = found.file.open()?;
    found.compressed = is_compressed(&file);
    let mut text = Text::open(&file, limits)?;
    if !found.compressed {
        found.windows = Mark::of_windows(&file, found.file.stat.stamp.size)?;
    }
    found.head = Mark::of_head(text.head());
    // A damaged archive is still known by its head.
    found.mark = found.head.clone();
    let mut marks: Vec<_> = (marks.iter())
        .filter(|(_, mark)| mark.starts_like(text.head()))
        .collect();
    marks.sort_by_key(|(_, mark)| Reverse(mark.length));
    let mut originals: Vec<_> = originals.iter().flat_map(ScannedFile::open).collect();
    let mut builder = MarkBuilder::default();
    loop {
        let offset = builder.length();
        let wanted = match marks.last() {
            Some((_, mark)) => BLOCK.min(mark.length - offset),
            None => BLOCK,
        };
        let block = text.next_block(wanted)?;
        builder.feed(&block);
        originals.retain(|original| {
            read_range(original, offset..builder.length()).is_ok_and(|theirs| theirs == block)
        });
        found.mark = builder.mark();
        found.complete = (block.len() as u64) < wanted;
        found.is_prefix = found.complete && !originals.is_empty();
        // After a block that ends on a mark, one more shows whether the file ends there too.
        let is_last = marks.is_empty() && originals.is_empty();
        while let Some((key, mark)) = marks.pop_if(|(_, mark)| mark.length == found.mark.length) {
            matched.extend(mark.matches(&found.mark).then_some(*key));
        }
        pause().await;
        if found.complete || is_last {
            return Ok(());
        }
    }
}

/// How much the first `length` bytes of some text say, measured by their compressed size.
fn information(head: &[u8], length: u64) -> usize {
    let sample = &head[..head.len().min(length.min(64 << 10) as usize)];
    zstd::bulk::compress(sample, 1).map_or(0, |packed| packed.len())
}
