//! Chooses the rows, from the lines as they are counted by the candidates that they meet.
//!
//! Each row's lines are taken out of both sides before the next is chosen. So what describes the same lines
//! as a row above is folded into it, and a flood does not hide a smaller change.

use anyhow::Result;

use super::candidates::Candidate;
use super::contrast::{Bar, Baseline, Contrast, Lines};
use crate::query::counts::Counts;
use crate::query::row::Totals;
use crate::query::workspace::Workspace;
use crate::store::Slice;

/// A row may leave out this part of the greatest excess, to be narrower. A smaller part of its lines is a trifle.
const TRIFLE: f64 = 0.03;
/// Another value describes a row's lines if it holds for this part of them.
const NEARLY_ALL: f64 = 0.9;
/// A row is sharp if the baseline predicts at most this part of its lines.
const SHARP: f64 = 0.1;
/// So many sharp rows may stand in place of one that is not.
const MOST_PARTS: usize = 4;
const MOST_ALSO: usize = 3;

/// One row: some lines that are more than their baseline predicts.
pub struct Standout {
    /// As `--where` takes it.
    pub condition: String,
    /// All that meet it, among the explained lines and in their baseline.
    pub lines: u64,
    pub baseline_lines: u64,
    /// Over what the baseline predicts, both without the lines of the rows that were chosen before it.
    pub excess: u64,
    /// What else holds for nearly all of those lines, and for few in the baseline.
    pub also: Vec<String>,
}

/// One candidate twice, or two.
type Pair = [usize; 2];

fn mask_of([first, second]: Pair) -> u64 {
    1 << first | 1 << second
}

/// Some lines, and how many of them meet each pair of candidates.
#[derive(Clone)]
struct Tally {
    all: Lines,
    /// By the later candidate, then the earlier.
    pairs: Vec<Vec<Lines>>,
}

impl Tally {
    fn new(candidates: usize) -> Tally {
        Tally {
            all: Lines::default(),
            pairs: (1..=candidates)
                .map(|row| vec![Lines::default(); row])
                .collect(),
        }
    }

    fn add(&mut self, mask: u64, lines: Lines) {
        let bits = |mask: u64| {
            let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
            rests
                .take_while(|&rest| rest != 0)
                .map(|rest| rest.trailing_zeros() as usize)
        };
        self.all.add(lines);
        for second in bits(mask) {
            let earlier = bits(mask).take_while(|&first| first <= second);
            earlier.for_each(|first| self.pairs[second][first].add(lines));
        }
    }

    fn of(&self, [first, second]: Pair) -> Lines {
        self.pairs[second][first]
    }

    fn combine(&mut self, other: &Tally, combine: impl Fn(&mut Lines, Lines)) {
        combine(&mut self.all, other.all);
        let cells = self
            .pairs
            .iter_mut()
            .flatten()
            .zip(other.pairs.iter().flatten());
        cells.for_each(|(own, &lines)| combine(own, lines));
    }
}

/// The lines that meet none of the pairs that were taken out.
#[derive(Clone)]
struct Remainder {
    tally: Tally,
    /// Their masks.
    taken: Vec<u64>,
}

pub struct Chooser<'a> {
    /// Each key has a bit for each candidate.
    pub counts: &'a Counts<'a>,
    pub space: &'a Workspace,
    pub baseline: Baseline,
    /// Those of narrower forms come first.
    pub candidates: &'a [Candidate<'a>],
}

impl Chooser<'_> {
    pub fn choose(&self, limit: usize) -> Result<Vec<Standout>> {
        let whole = self.tally(|_| true)?;
        let mut left = Remainder {
            tally: whole.clone(),
            taken: Vec::new(),
        };
        let mut rows = Vec::new();
        while rows.len() < limit {
            let Some(widest) = self.best(&left.tally, |_| true) else {
                break;
            };
            let best = self.part_of(widest, &left)?.unwrap_or(widest);
            let before = left.tally.clone();
            let contrast = self.baseline.contrast(before.all);
            let within = self.take_out(best, &mut left)?;
            let mut conditions = best
                .map(|index| &*self.candidates[index].condition)
                .to_vec();
            conditions.dedup();
            rows.push(Standout {
                condition: conditions.join(" and "),
                lines: whole.of(best).explained,
                baseline_lines: whole.of(best).baseline,
                excess: contrast.excess(before.of(best)).round() as u64,
                also: self.also(best, &within, &before, contrast),
            });
        }
        rows.sort_by_key(|row| std::cmp::Reverse(row.excess));
        Ok(rows)
    }

    /// Returns the lines that it takes.
    fn take_out(&self, pair: Pair, left: &mut Remainder) -> Result<Tally> {
        let own = mask_of(pair);
        let meets = |mask: u64, row: u64| mask & row == row;
        let within =
            self.tally(|mask| meets(mask, own) && !left.taken.iter().any(|&row| meets(mask, row)))?;
        left.tally.combine(&within, Lines::remove);
        left.taken.push(own);
        Ok(within)
    }

    /// Of the lines whose mask `takes` accepts.
    fn tally(&self, takes: impl Fn(u64) -> bool + Sync) -> Result<Tally> {
        let parts = self.counts.scan(None, self.space, |scanner| {
            let mut tally = Tally::new(self.candidates.len());
            let mut slice = Slice::default();
            while scanner.next(&mut slice)? {
                for (index, total) in slice.totals.iter().enumerate() {
                    let bytes = scanner.text(total)?.iter().rev();
                    let mask = bytes.fold(0, |mask, &byte| mask << 8 | u64::from(byte));
                    let window = total.amount;
                    let baseline = slice.baseline(index);
                    if takes(mask) {
                        tally.add(mask, self.baseline.lines(Totals { window, baseline }));
                    }
                }
            }
            Ok(tally)
        })?;
        let mut sum = Tally::new(self.candidates.len());
        parts.iter().for_each(|part| sum.combine(part, Lines::add));
        Ok(sum)
    }

    /// The first of a few sharp rows, of other fields, without whose lines `wide` no longer stands out. Two
    /// attacks at once are so not taken for one rise of `referer=-`.
    fn part_of(&self, wide: Pair, left: &Remainder) -> Result<Option<Pair>> {
        let field = |index: usize| self.candidates[index].form.term.name;
        let is_sharp = |pair: Pair, tally: &Tally| {
            let lines = tally.of(pair);
            self.baseline.contrast(tally.all).expected(lines) <= SHARP * lines.explained as f64
        };
        let next_part = |tally: &Tally| {
            let is_other = |index: &usize| !wide.map(field).contains(&field(*index));
            self.best(tally, |pair| {
                pair.iter().all(is_other) && is_sharp(pair, tally)
            })
        };
        if is_sharp(wide, &left.tally) {
            return Ok(None);
        }
        let first = next_part(&left.tally);
        let mut part = first;
        let mut rest = left.clone();
        for _ in 0..MOST_PARTS {
            let Some(pair) = part else { break };
            self.take_out(pair, &mut rest)?;
            if self.best(&rest.tally, |pair| pair == wide).is_none() {
                return Ok(first);
            }
            part = next_part(&rest.tally);
        }
        Ok(None)
    }

    /// The narrowest of those that `is_wanted` and stand out with about the greatest excess.
    fn best(&self, tally: &Tally, is_wanted: impl Fn(Pair) -> bool) -> Option<Pair> {
        if !tally.all.are_on_both_sides() {
            return None;
        }
        let contrast = self.baseline.contrast(tally.all);
        let pairs = (0..self.candidates.len())
            .flat_map(|second| (0..=second).map(move |first| [first, second]));
        let mut standing = Vec::from_iter(pairs.filter(|&pair| {
            is_wanted(pair)
                && contrast.stands_out(tally.of(pair), self.bar(pair))
                && self.says_more(pair, tally, contrast)
        }));
        let excess = |pair: &Pair| contrast.excess(tally.of(*pair));
        let greatest = standing.iter().map(excess).reduce(f64::max)?;
        standing.retain(|pair| excess(pair) >= (1.0 - TRIFLE) * greatest);
        let expected = |pair: &Pair| contrast.expected(tally.of(*pair));
        let least = standing.iter().map(expected).reduce(f64::min)?;
        standing.retain(|pair| expected(pair) <= least + TRIFLE * greatest);
        standing.into_iter().min_by_key(|&[first, second]| {
            let is_symptom = self.candidates[first].form.is_symptom;
            (is_symptom, first != second, first, second)
        })
    }

    fn bar(&self, [first, second]: Pair) -> Bar {
        let bar = self.candidates[first].bar;
        match first == second {
            true => bar,
            false => bar.with(self.candidates[second].bar),
        }
    }

    /// A pair does if it takes in far fewer of the usual lines than either of its values, or if it says where a
    /// symptom is.
    fn says_more(&self, pair @ [first, second]: Pair, tally: &Tally, contrast: Contrast) -> bool {
        let [place, other] = pair.map(|index| &self.candidates[index]);
        if place.form.term.name == other.form.term.name || place.form.is_symptom {
            return first == second;
        }
        let lines = tally.of(pair);
        let alone = pair.map(|index| tally.of([index, index]));
        let is_narrower = |alone: Lines| {
            let usual = contrast.expected(alone);
            usual >= 2.0 * contrast.expected(lines) && usual > TRIFLE * lines.explained as f64
        };
        let locates =
            other.form.is_symptom && contrast.is_telling(lines.explained, alone[0], place.bar);
        is_narrower(alone[0]) && (locates || is_narrower(alone[1]))
    }

    /// The narrowest value of each other field that holds for nearly all the lines `within` a row.
    fn also(&self, row: Pair, within: &Tally, left: &Tally, contrast: Contrast) -> Vec<String> {
        let mut others = Vec::from_iter((0..self.candidates.len()).filter(|&index| {
            within.of([index, index]).explained as f64 >= NEARLY_ALL * within.all.explained as f64
                && contrast.is_telling(
                    within.all.explained,
                    left.of([index, index]),
                    self.candidates[index].bar,
                )
        }));
        others.sort_by_key(|&index| left.of([index, index]).baseline);
        let mut named =
            foldhash::HashSet::from_iter(row.map(|index| self.candidates[index].form.term.name));
        let others = others.into_iter().map(|index| &self.candidates[index]);
        let others = others.filter(|other| named.insert(other.form.term.name));
        others
            .take(MOST_ALSO)
            .map(|it| it.condition.clone())
            .collect()
    }
}
