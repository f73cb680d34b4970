//! The exact value of a measure. An average is a fraction, and is rounded only to be printed.

use std::cmp::Ordering;

use super::row::whole;
use crate::value::Decimal;

/// `floor + rest / of` billionths, where `rest` is less than `of`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exact {
    pub floor: i128,
    rest: u128,
    of: u128,
}

impl Exact {
    pub fn billionths(billionths: i128) -> Exact {
        Exact {
            floor: billionths,
            rest: 0,
            of: 1,
        }
    }

    pub fn whole(count: u64) -> Exact {
        Exact::billionths(whole(count).0)
    }

    /// `lines` is not 0.
    pub fn mean(sum: i128, lines: u64) -> Exact {
        Exact {
            floor: sum.div_euclid(lines.into()),
            rest: sum.rem_euclid(lines.into()) as u128,
            of: lines.into(),
        }
    }

    /// Neither may be a difference already, unless the other is whole billionths.
    pub fn minus(self, other: Exact) -> Exact {
        let of = self.of * other.of;
        let ours = self.rest * other.of;
        let theirs = other.rest * self.of;
        let borrows = ours < theirs;
        Exact {
            floor: (self.floor.saturating_sub(other.floor)).saturating_sub(borrows.into()),
            rest: if borrows {
                of - (theirs - ours)
            } else {
                ours - theirs
            },
            of,
        }
    }

    /// To nine decimals, and halves away from zero.
    pub fn rounded(self) -> Decimal {
        let is_up = match self.rest.cmp(&(self.of - self.rest)) {
            Ordering::Equal => self.floor >= 0,
            order => order.is_gt(),
        };
        Decimal(self.floor.saturating_add(is_up.into()))
    }

    pub fn compare(self, bound: Decimal) -> Ordering {
        self.floor.cmp(&bound.0).then(self.rest.cmp(&0))
    }

    /// The binary digits of the fraction: enough that two which differ have different ones.
    pub fn fraction(self) -> [u8; 32] {
        let mut bytes = [0; 32];
        let mut rest = self.rest;
        for bit in (0..256).take_while(|_| self.rest > 0) {
            let lacking = self.of - rest;
            bytes[bit / 8] |= u8::from(rest >= lacking) << (7 - bit % 8);
            rest = if rest >= lacking {
                rest - lacking
            } else {
                2 * rest
            };
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fractions_that_print_alike_are_still_told_apart_and_equal_ones_are_not() {
        let order = |value: Exact| (value.floor, value.fraction());
        let third = Exact::mean(1, 3);
        let less = Exact::mean(i128::from(u64::MAX) / 3 - 1, u64::MAX);
        assert!(order(less) < order(third) && less.rounded() == third.rounded());
        let sixth = Exact::mean(1, 2).minus(third);
        assert_eq!(order(sixth), order(Exact::mean(2, 12)));
        assert_eq!(
            order(Exact::whole(0).minus(sixth)),
            order(Exact::mean(-1, 6))
        );
        let halves = [3, -3, 1].map(|sum| Exact::mean(sum, 2).rounded().0);
        assert_eq!(halves, [2, -2, 1]);
        assert!(third.compare(Decimal(0)).is_gt() && third.compare(Decimal(1)).is_lt());
    }
}
