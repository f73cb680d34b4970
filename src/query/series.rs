//! Amounts over time, for charts, sparklines and `get --history`.

use jiff::tz::TimeZone;

use super::row::Totals;
use super::steps::StepLength;
use crate::store::{Amount, Horizons, Step, StoreError, Window};

/// Its steps cut no span, and leave no gap. By default it has none.
#[derive(Clone, Debug, Default)]
pub struct TimeSeries {
    pub steps: Vec<Window>,
    pub length: StepLength,
    /// For each layer, such as a key or a class of statuses, its amount in each step.
    pub layers: Vec<Vec<Amount>>,
    /// The amounts of the earlier window, where one is compared, moved forward to the same steps.
    pub baseline: Vec<Amount>,
    /// By how many seconds they are moved.
    pub(super) shift: Option<i64>,
    /// How many keys occur in each step, and in all of each window. Only a scan finds them.
    pub keys: Vec<u64>,
    pub keys_in_all: [u64; 2],
    /// Beside `layers`: their amounts, inside the steps or not.
    pub totals: Vec<Totals>,
}

/// Where amounts go in a series.
#[derive(Clone, Copy)]
pub(super) enum Track {
    Layer(usize),
    Baseline,
}

impl TimeSeries {
    /// Divides `window` into about `parts` round steps or fewer, none finer than its oldest span, or
    /// than that of a baseline that lies `shift` earlier. It has one empty layer.
    pub fn dividing(
        window: Window,
        parts: usize,
        horizons: &Horizons,
        shift: Option<i64>,
    ) -> TimeSeries {
        let oldest = (window.since - shift.unwrap_or(0)).max(horizons.kept_from);
        let finest = horizons.span_at(oldest).grain.seconds();
        let length = StepLength::dividing(window, parts).max(StepLength::at_least(finest));
        // Spans are UTC's. Local steps that cut some of them would differ in length.
        let mut starts = length.starts(window, &TimeZone::system());
        if starts.iter().any(|start| start % finest != 0) {
            starts = length.starts(window, &TimeZone::UTC);
        }
        let start_of_span = |&time: &i64| horizons.span_at(time).start.max(window.since);
        let mut edges = vec![window.since];
        edges.extend(starts.iter().map(start_of_span));
        edges.push(window.until);
        edges.dedup();
        TimeSeries::of_steps(Window::between(&edges), length, shift)
    }

    fn of_steps(steps: Vec<Window>, length: StepLength, shift: Option<i64>) -> TimeSeries {
        TimeSeries {
            layers: vec![vec![Amount::default(); steps.len()]],
            baseline: vec![Amount::default(); shift.map_or(0, |_| steps.len())],
            keys: vec![0; steps.len()],
            shift,
            length,
            steps,
            ..TimeSeries::default()
        }
    }

    pub fn window(&self) -> Option<Window> {
        Some(self.steps.first()?.hull(*self.steps.last()?))
    }

    /// The amounts of one layer; none where nothing went there.
    pub fn layer(&self, index: usize) -> &[Amount] {
        self.layers.get(index).map_or(&[], Vec::as_slice)
    }

    /// Of all layers.
    pub fn total(&self) -> Totals {
        let mut total = Totals::default();
        // They are parts of a total that has been added up before.
        (self.totals.iter()).for_each(|&layer| _ = total.add(layer));
        total
    }

    /// The steps that have the first layer's lines, without a hundredth at either end that lies further from
    /// the rest than those are long.
    pub(super) fn core(&self) -> Option<Window> {
        let steps = self.steps.iter().zip(self.layer(0));
        let steps = Vec::from_iter(steps.filter(|(_, amount)| amount.count > 0));
        let lines: u64 = steps.iter().map(|(_, amount)| amount.count).sum();
        let few = (lines / 100).max(u64::from(lines >= 10));
        let past_few = |steps: &mut dyn Iterator<Item = &(&Window, &Amount)>| {
            let mut passed = 0;
            steps
                .map(|(step, amount)| {
                    passed += amount.count;
                    (passed > few).then_some(**step)
                })
                .find_map(|step| step)
        };
        let most = past_few(&mut steps.iter())?.hull(past_few(&mut steps.iter().rev())?);
        let near = Window {
            since: most.since - most.seconds(),
            until: most.until + most.seconds(),
        };
        let steps = steps.iter().map(|(step, _)| **step);
        steps
            .filter(|step| step.overlaps(near))
            .reduce(Window::hull)
    }

    #[inline]
    fn index_of(&self, time: i64) -> Option<usize> {
        // Most steps are as long as the second.
        if let Some(second) = self.steps.get(1)
            && let Some(guess) = time
                .saturating_sub(second.since)
                .checked_div(second.seconds())
            && let guess = (guess as usize).wrapping_add(1)
            && self.steps.get(guess).is_some_and(|step| step.holds(time))
        {
            return Some(guess);
        }
        let index = self.steps.partition_point(|step| step.until <= time);
        self.steps.get(index)?.holds(time).then_some(index)
    }

    /// The start of the step that holds `time`. Times outside the steps stay outside, and fall together.
    pub(super) fn start_of(&self, time: i64) -> i64 {
        (self.index_of(time)).map_or(self.steps[0].since - 1, |index| self.steps[index].since)
    }

    /// Returns the index of the step that it went to, if any. A layer must [be there](Self::grow_to).
    #[inline(always)]
    pub(super) fn add(&mut self, track: Track, step: Step) -> Result<Option<usize>, StoreError> {
        let shift = match track {
            Track::Layer(_) => 0,
            Track::Baseline => self.shift.unwrap_or(0),
        };
        let index = self.index_of(step.time + shift);
        match (index, track) {
            (None, _) => {}
            (Some(index), Track::Baseline) => self.baseline[index].add(step.amount)?,
            (Some(index), Track::Layer(layer)) => self.layers[layer][index].add(step.amount)?,
        }
        Ok(index)
    }

    pub(super) fn grow_to(&mut self, layers: usize) {
        while self.layers.len() < layers {
            self.layers.push(vec![Amount::default(); self.steps.len()]);
        }
        self.totals.resize(self.layers.len(), Totals::default());
    }

    /// Adds a series of other keys over the same steps.
    pub(super) fn absorb(&mut self, part: TimeSeries) -> Result<(), StoreError> {
        debug_assert_eq!(self.steps, part.steps);
        self.grow_to(part.layers.len());
        (self.totals.iter_mut().zip(part.totals)).try_for_each(|(own, more)| own.add(more))?;
        let keys = self.keys_in_all.iter_mut().chain(&mut self.keys);
        (keys.zip(part.keys_in_all.iter().chain(&part.keys)))
            .for_each(|(keys, more)| *keys += more);
        let own = self
            .baseline
            .iter_mut()
            .chain(self.layers.iter_mut().flatten());
        let more = part.baseline.iter().chain(part.layers.iter().flatten());
        own.zip(more).try_for_each(|(own, more)| own.add(*more))
    }
}
