//! Tests a condition on the values of one column. Short values, such as statuses, methods and levels,
//! are few, so each is tested about once.

use super::condition::Condition;
use crate::value::scan::short_word;
use crate::value::{GOLDEN_RATIO, NumberError, NumberMarks};

const PLACES: usize = 128;
/// A value shares one word with its length and its verdict.
const LONGEST: usize = 7;

pub struct Tester<'c> {
    condition: &'c Condition,
    marks: NumberMarks,
    /// Each is 0, or a value above its length plus one, above whether it passed.
    recent: [u64; PLACES],
}

impl Tester<'_> {
    pub fn new(condition: &Condition, marks: NumberMarks) -> Tester<'_> {
        Tester {
            condition,
            marks,
            recent: [0; PLACES],
        }
    }

    /// What [`Condition::holds`] says.
    #[inline(always)]
    pub fn holds(&mut self, value: &[u8]) -> Result<bool, NumberError> {
        if value.len() > LONGEST {
            return self.condition.holds(value, self.marks);
        }
        let word = short_word(value) << 8 | (value.len() as u64 + 1) << 1;
        let place = word.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - PLACES.ilog2());
        let held = &mut self.recent[place as usize];
        if *held & !1 != word {
            *held = word | u64::from(self.condition.holds(value, self.marks)?);
        }
        Ok(*held & 1 == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::pattern::PatternCompiler;
    use crate::expr::resources::Resources;

    #[test]
    fn a_remembered_verdict_is_that_of_the_condition() {
        let mut rng = fastrand::Rng::with_seed(9);
        for text in ["v>=500", "v!=5", "v~^0*5$", "v~\\x00$", "v=\"\""] {
            let patterns = &mut PatternCompiler::new(&Resources::default(), 1);
            let condition = Condition::parse(text, patterns).unwrap();
            let mut tester = Tester::new(&condition, NumberMarks::Plain);
            for _ in 0..5_000 {
                let bytes = (0..rng.usize(..10)).map(|_| b"0005\0-"[rng.usize(..6)]);
                let value = Vec::from_iter(bytes);
                let expected = condition.holds(&value, NumberMarks::Plain);
                assert_eq!(tester.holds(&value), expected, "{text} of {value:?}");
            }
        }
    }
}
