//! How a batch lists a key's amount in one step. Fixed widths take a few bytes more than a run's varints, and a
//! fraction of their time.

use super::group::STEP_BITS;
use crate::store::{Amount, Step};
use crate::value::BILLION;

/// A step begins with a word that has its number, then one of these, and then any count that fits.
const NO_SUM: u32 = 0;
/// A whole sum follows in 32 bits.
const WHOLE: u32 = 1;
/// A sum follows in 64 bits.
const NARROW: u32 = 2;
/// All of the count and the sum follow.
const WIDE: u32 = 3;
const ONE: i64 = BILLION as i64;
const COUNT_SHIFT: u32 = STEP_BITS + 2;

#[inline(always)]
pub fn push_step(step: u32, Amount { count, sum }: Amount, out: &mut Vec<u8>) {
    let lead =
        |width: u32| (step | width << STEP_BITS | (count as u32) << COUNT_SHIFT).to_le_bytes();
    match (i64::try_from(sum), count >> (u32::BITS - COUNT_SHIFT)) {
        (Ok(0), 0) => out.extend_from_slice(&lead(NO_SUM)),
        (Ok(sum), 0)
            if sum % ONE == 0
                && let Ok(whole) = i32::try_from(sum / ONE) =>
        {
            out.extend_from_slice([lead(WHOLE), whole.to_le_bytes()].as_flattened());
        }
        (Ok(sum), 0) => {
            out.extend_from_slice(&lead(NARROW));
            out.extend_from_slice(&sum.to_le_bytes());
        }
        _ => {
            out.extend_from_slice(&lead(WIDE));
            out.extend_from_slice(&count.to_le_bytes());
            out.extend_from_slice(&sum.to_le_bytes());
        }
    }
}

/// Its time is its number. `None` at the end of the list.
#[inline(always)]
pub fn take_step(list: &mut &[u8]) -> Option<Step> {
    let lead = u32::from_le_bytes(take(list)?);
    let mut amount = Amount::of_lines((lead >> COUNT_SHIFT).into());
    match lead >> STEP_BITS & 3 {
        NO_SUM => {}
        WHOLE => amount.sum = (i64::from(i32::from_le_bytes(take(list)?)) * ONE).into(),
        NARROW => amount.sum = i64::from_le_bytes(take(list)?).into(),
        _ => {
            amount.count = u64::from_le_bytes(take(list)?);
            amount.sum = i128::from_le_bytes(take(list)?);
        }
    }
    let time = (lead % (1 << STEP_BITS)).into();
    Some(Step { time, amount })
}

#[inline(always)]
fn take<const N: usize>(list: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = list.split_first_chunk()?;
    *list = rest;
    Some(*first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_of_every_width_are_read_as_they_were_listed() {
        let mut rng = fastrand::Rng::with_seed(2);
        let step = |_| Step {
            time: rng.i64(0..1 << STEP_BITS),
            amount: Amount {
                count: rng.u64(..) >> rng.u8(..64),
                sum: (rng.i128(..) >> rng.u8(..128)).wrapping_mul([0, 1, BILLION][rng.usize(..3)]),
            },
        };
        let steps = Vec::from_iter((0..5_000).map(step));
        let mut bytes = Vec::new();
        (steps.iter()).for_each(|step| push_step(step.time as u32, step.amount, &mut bytes));
        let mut list = &bytes[..];
        assert!(std::iter::from_fn(|| take_step(&mut list)).eq(steps));
    }
}
