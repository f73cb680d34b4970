//! Gives an erasure the means to find its lines again, and finds them in a file that was edited.

use std::fs::File;
use std::sync::Arc;
use std::task::{Context, Waker};

use super::align::LandmarkIndex;
use super::scanner::{Line, Scanner};
use crate::source::error::Cause;
use crate::source::follow::erasure::{Cut, Erasure};
use crate::source::follow::mark::LEAST_EVIDENCE;
use crate::source::follow::trail::DENSE_LINES;
use crate::source::limits::Limits;

/// Does not pause. If the file cannot be read, the erasure does without anchors and a mark.
pub fn anchor_now(erasure: &mut Erasure, file: Arc<File>, limits: Limits) {
    let file = Scanner { file, limits };
    let mut work = std::pin::pin!(anchor(erasure, &file));
    let mut context = Context::from_waker(Waker::noop());
    while work.as_mut().poll(&mut context).is_pending() {}
}

async fn anchor(erasure: &mut Erasure, file: &Scanner) -> Result<(), Cause> {
    let Some(last) = erasure.lines.max() else {
        return Ok(());
    };
    let mut wanted = erasure.neighbours().into_iter().peekable();
    let mut beside = Vec::new();
    let keep = |line: Line| {
        let is_wanted = wanted.next_if_eq(&line.number).is_some() && line.has_newline();
        beside.extend(is_wanted.then_some(line.landmark));
    };
    let mark = file.scan(last + DENSE_LINES, keep).await?;
    erasure.mark = (mark.length >= LEAST_EVIDENCE).then(|| mark.without_lines());
    // A line that occurs twice could be taken for its twin.
    let pairs = LandmarkIndex::of(&beside, file).await?.line_pairs();
    erasure.anchors = pairs.iter().map(|pair| beside[pair.index]).collect();
    Ok(())
}

/// The erasure of an edited file, in which the last line read has been found at `place`.
pub async fn carry(erasure: &Erasure, place: Cut, file: &Scanner) -> Result<Erasure, Cause> {
    let anchors = &erasure.anchors;
    let index = LandmarkIndex::of(anchors, file).await?;
    let mut cuts = vec![Cut::default()];
    for pair in index.line_pairs() {
        let old = anchors[pair.index].number;
        cuts.extend([1, 0].map(|back| Cut {
            old: old - back,
            new: pair.line - back,
        }));
    }
    // `sed s/a/b/` may change every anchor, and moves none.
    let is_unmoved = cuts.len() == 1
        && place.old == place.new
        && erasure.lines.max() <= Some(place.old)
        && index.has_times_in_place();
    let crosses = |cut: &Cut| {
        cut.old < place.old && cut.new > place.new || cut.old > place.old && cut.new < place.new
    };
    if !cuts.iter().any(crosses) {
        cuts.push(place);
    }
    cuts.sort_unstable();
    let mut moved = match is_unmoved {
        true => erasure.clone(),
        false => erasure.moved(&cuts),
    };
    anchor(&mut moved, file).await?;
    Ok(moved)
}
