//! Decides for one view whether its keys are looked up in the combiner.
//!
//! Where few keys repeat, looking for them costs more than it saves. They are then only appended for
//! a while, and are added up once they have been hashed.

use std::ops::Range;

/// Looking keys up pays from this percentage of them found: in a table that is in the processor's
/// cache, and in a larger one.
const CACHED_PAYS: usize = 20;
const LARGE_PAYS: usize = 50;
/// With these, a larger table finds enough more.
const GROWTH_PAYS: Range<usize> = 40..92;
/// A larger table takes time to set up, which an input of fewer trials would not repay.
const TRIALS_BEFORE_GROWTH: usize = 6;
/// After a trial that did not pay, so many times its keys are appended.
const PAUSE: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Lookups {
    /// Since the combiner was last emptied.
    keys: usize,
    new_keys: usize,
    /// How many keys are still to be appended.
    pause: usize,
    trials: usize,
}

impl Lookups {
    #[inline(always)]
    pub fn are_paused(&self) -> bool {
        self.pause > 0
    }

    #[inline(always)]
    pub fn note(&mut self, keys: usize, new_keys: usize) {
        if self.are_paused() {
            self.pause = self.pause.saturating_sub(keys);
        } else {
            self.keys += keys;
            self.new_keys += new_keys;
        }
    }

    /// To be called when the combiner is emptied. Returns whether it had better be larger.
    pub fn judge(&mut self, is_in_cache: bool, may_pause: bool) -> bool {
        let keys = std::mem::take(&mut self.keys);
        let new_keys = std::mem::take(&mut self.new_keys);
        let found = 100 * (keys - new_keys) / keys.max(1);
        if may_pause && found < if is_in_cache { CACHED_PAYS } else { LARGE_PAYS } {
            self.pause += PAUSE * keys;
        }
        self.trials += 1;
        GROWTH_PAYS.contains(&found) && self.trials > TRIALS_BEFORE_GROWTH
    }
}
