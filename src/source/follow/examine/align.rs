//! Lines up the lines that were read with those of an edited file.
//!
//! As in a patience diff, what occurs once on both sides is paired, and the longest series of pairs
//! in the same order is kept. Its last pair is the *anchor*. For logs whose lines all repeat, runs of
//! lines are paired in the same way. The few lines after the anchor are aligned by edit distance.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;

use super::scanner::{Line, Scanner};
use crate::source::error::Cause;
use crate::source::follow::mark::LEAST_EVIDENCE;
use crate::source::follow::trail::{DENSE_LINES, FEW, Landmark};

/// The lines in a run.
const RUN: usize = 24;
/// As much as three pairs give that are as far apart as they were.
const ENOUGH_SCORE: u64 = 8;
/// Two logs do not share by chance most of this many lines in a row, or this many pairs in all.
const LINES_BEYOND_CHANCE: u64 = 32;
const PAIRS_BEYOND_CHANCE: usize = 128;

/// A landmark, by its index, and the number of its line in the new file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    pub index: usize,
    pub line: u64,
}

pub struct Anchor {
    pub pair: Pair,
    /// Few of the lines before it have changed.
    pub is_certain: bool,
    /// It has moved far, and earlier lines recur after it, as in a new round of the same lines.
    pub may_be_a_cycle: bool,
    /// No other log would have these pairs, not even one of the same few lines.
    pub is_beyond_chance: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Token {
    Line(u32),
    Run(u64),
}

#[derive(Default)]
struct Occurrences {
    old: u32,
    new: u32,
    /// The last on each side.
    index: usize,
    line: u64,
    length: usize,
}

impl Occurrences {
    fn pair(&self) -> Option<Pair> {
        (self.old == 1 && self.new == 1).then_some(Pair {
            index: self.index,
            line: self.line,
        })
    }
}

/// A rolling hash of the last [`RUN`] checksums.
#[derive(Default)]
struct RunHasher {
    checksums: VecDeque<u32>,
    hash: u64,
}

impl RunHasher {
    const BASE: u64 = 0x9E37_79B9_7F4A_7C15;
    const OLDEST: u64 = Self::BASE.wrapping_pow(RUN as u32);

    /// The tokens that end with this line.
    fn tokens(&mut self, checksum: u32) -> impl Iterator<Item = Token> + use<> {
        self.checksums.push_back(checksum);
        self.hash = self
            .hash
            .wrapping_mul(Self::BASE)
            .wrapping_add(checksum.into());
        if self.checksums.len() > RUN
            && let Some(oldest) = self.checksums.pop_front()
        {
            self.hash = self
                .hash
                .wrapping_sub(Self::OLDEST.wrapping_mul(oldest.into()));
        }
        let run = (self.checksums.len() == RUN).then_some(Token::Run(self.hash));
        [Token::Line(checksum)].into_iter().chain(run)
    }
}

/// Counts where the landmarks occur in a file.
#[derive(Default)]
pub struct LandmarkIndex<'a> {
    landmarks: &'a [Landmark],
    tokens: HashMap<Token, Occurrences>,
    runs: RunHasher,
    /// How many of the first landmarks are on the lines where they were.
    in_place: usize,
    /// How many of the first landmarks have their timestamps on those lines.
    in_time: usize,
    /// The line after the last landmark has that landmark's timestamp.
    pub last_time_goes_on: bool,
}

impl<'a> LandmarkIndex<'a> {
    pub async fn of(landmarks: &'a [Landmark], file: &Scanner) -> Result<Self, Cause> {
        let mut index = Self::new(landmarks);
        if !landmarks.is_empty() {
            file.scan(u64::MAX, |line| index.add(line)).await?;
        }
        Ok(index)
    }

    fn new(landmarks: &'a [Landmark]) -> Self {
        let mut tokens = HashMap::<_, Occurrences>::default();
        let mut runs = RunHasher::default();
        for (index, landmark) in landmarks.iter().enumerate() {
            if index > 0 && landmarks[index - 1].number + 1 != landmark.number {
                runs = RunHasher::default();
            }
            for token in runs.tokens(landmark.checksum) {
                let seen = tokens.entry(token).or_default();
                seen.old += 1;
                seen.index = index;
            }
        }
        Self {
            landmarks,
            tokens,
            ..Self::default()
        }
    }

    fn add(&mut self, line: Line) {
        let is_same = |old: &Landmark| old.number == line.number && old.checksum == line.checksum;
        self.in_place += usize::from(self.landmarks.get(self.in_place).is_some_and(is_same));
        let has_time = |old: &Landmark, number| line.number == number && line.time == old.time;
        let next = self.landmarks.get(self.in_time);
        self.in_time += usize::from(next.is_some_and(|old| has_time(old, old.number)));
        self.last_time_goes_on |=
            (self.landmarks.last()).is_some_and(|old| has_time(old, old.number + 1));
        for token in self.runs.tokens(line.checksum) {
            if let Some(seen) = self.tokens.get_mut(&token) {
                seen.new = seen.new.saturating_add(1);
                seen.line = line.number;
                seen.length = line.length;
            }
        }
    }

    pub fn is_all_in_place(&self) -> bool {
        self.in_place == self.landmarks.len()
    }

    /// Whether the landmarks have timestamps, and each is on the line where it was.
    pub fn has_times_in_place(&self) -> bool {
        self.in_time == self.landmarks.len() && self.landmarks.iter().any(|old| old.time != 0)
    }

    /// Whether that holds for more than a few different timestamps.
    pub fn has_same_times(&self) -> bool {
        let mut times: Vec<_> = self.landmarks.iter().map(|old| old.time).collect();
        times.retain(|&time| time != 0);
        times.dedup();
        self.has_times_in_place() && times.len() > FEW
    }

    /// How many landmarks the file has nowhere.
    pub fn absent(&self) -> usize {
        self.absent_among(0..self.landmarks.len())
    }

    fn absent_among(&self, indexes: Range<usize>) -> usize {
        indexes.filter(|&index| self.seen(index).new == 0).count()
    }

    /// The lines between a landmark and the one before it.
    fn unknown_before(&self, index: usize) -> u64 {
        let before = index
            .checked_sub(1)
            .map_or(0, |before| self.landmarks[before].number);
        self.landmarks[index].number - before - 1
    }

    fn seen(&self, index: usize) -> &Occurrences {
        &self.tokens[&Token::Line(self.landmarks[index].checksum)]
    }

    /// The landmarks that occur once on each side, as far as they are in the same order.
    pub fn line_pairs(&self) -> Vec<Pair> {
        let seen = (0..self.landmarks.len()).map(|index| self.seen(index));
        longest_in_order(&seen.filter_map(Occurrences::pair).collect::<Vec<_>>())
    }

    /// The last landmark whose place is beyond doubt, if the file is the same log at all.
    pub fn anchor(&self) -> Option<Anchor> {
        let mut pairs: Vec<_> = self.tokens.values().filter_map(Occurrences::pair).collect();
        pairs.sort_unstable_by_key(|pair| (pair.index, std::cmp::Reverse(pair.line)));
        pairs.dedup();
        let mut chain = longest_in_order(&pairs);
        // In a log that goes round in a cycle, the early landmarks turn up among the late ones.
        let strays = pairs.len() - chain.len();
        let early = self.landmarks.len().saturating_sub(DENSE_LINES as usize);
        let is_in_order = strays * 4 <= pairs.len() && strays <= (early / 16).max(2);
        // A line that was deleted may be logged again later.
        while let [.., before, last] = chain[..]
            && let (old, new) = self.distances(before, last)
            && new > old + DENSE_LINES
        {
            chain.pop();
        }
        let last = *chain.last()?;

        let mut score = 0;
        let mut changed = 0;
        let mut before = None::<Pair>;
        for &pair in &chain {
            let first_between = before.map_or(0, |before| before.index + 1);
            let start = (self.landmarks[pair.index].number, pair.line);
            let (old, new) = before.map_or(start, |before| self.distances(before, pair));
            let between = first_between..pair.index;
            let absent = self.absent_among(between.clone());
            let new_lines = (new - 1).saturating_sub((between.len() - absent) as u64);
            // The lines beside a pair, which no landmark covers, may well be unchanged.
            let unknown = self.unknown_before(first_between) + self.unknown_before(pair.index);
            changed += new_lines.saturating_sub(unknown).min(absent as u64);
            // Two runs of a program may begin and end alike, with other lines in between.
            if absent >= 3 && absent * 2 > between.len() && new_lines.min(old) * 2 > last.line {
                return None;
            }
            score += match before {
                Some(_) if new == old => 3,
                Some(_) if new < old => 1,
                _ => 0,
            };
            before = Some(pair);
        }
        // What `tail -n 2` leaves is too little to score, but there is nothing else before it.
        let bytes: usize = chain
            .iter()
            .map(|pair| self.seen(pair.index).length + 1)
            .sum();
        let is_all_there_is = last.line <= chain.len() as u64 + 1 && bytes as u64 >= LEAST_EVIDENCE;
        let recurs = |seen: &&Occurrences| seen.old == 1 && seen.line > last.line;
        let has_moved_far = self.landmarks[last.index].number.abs_diff(last.line) > DENSE_LINES;
        let unique = (chain.iter())
            .filter(|pair| pair.line + LINES_BEYOND_CHANCE > last.line)
            .filter(|pair| self.seen(pair.index).pair().is_some())
            .count();
        let is_dense = unique > FEW && unique as u64 * 2 > last.line.min(LINES_BEYOND_CHANCE);
        (is_in_order && (score >= ENOUGH_SCORE || is_all_there_is)).then_some(Anchor {
            pair: last,
            may_be_a_cycle: has_moved_far && self.tokens.values().filter(recurs).count() > 2,
            is_beyond_chance: is_dense || chain.len() >= PAIRS_BEYOND_CHANCE,
            is_certain: changed * 2 <= chain.len() as u64,
        })
    }

    /// In lines, as they were and as they are.
    fn distances(&self, from: Pair, to: Pair) -> (u64, u64) {
        let old = self.landmarks[to.index].number - self.landmarks[from.index].number;
        (old, to.line - from.line)
    }
}

/// The longest subsequence whose lines rise, by patience sorting.
fn longest_in_order(pairs: &[Pair]) -> Vec<Pair> {
    let mut tops = Vec::<usize>::new();
    let mut before = Vec::new();
    for (at, pair) in pairs.iter().enumerate() {
        let pile = tops.partition_point(|&top| pairs[top].line < pair.line);
        before.push(pile.checked_sub(1).map(|pile| tops[pile]));
        match tops.get_mut(pile) {
            Some(top) => *top = at,
            None => tops.push(at),
        }
    }
    let backwards = std::iter::successors(tops.last().copied(), |&at| before[at]);
    let mut chain: Vec<_> = backwards.map(|at| pairs[at]).collect();
    chain.reverse();
    chain
}

/// For each number of `new` lines from 0, the edits that turn all of `old` into those.
pub fn edit_distances(old: &[Landmark], new: &[Line]) -> Vec<usize> {
    let mut row: Vec<_> = (0..=new.len()).collect();
    for landmark in old {
        let mut diagonal = row[0];
        row[0] += 1;
        for (at, line) in new.iter().enumerate() {
            let paired = diagonal + usize::from(line.checksum != landmark.checksum);
            diagonal = row[at + 1];
            row[at + 1] = paired.min(diagonal + 1).min(row[at] + 1);
        }
    }
    row
}
