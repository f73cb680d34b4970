//! Exact numbers. They are read as logs and spreadsheets write them, with whatever marks the field
//! is known to use, and held as a whole number of billionths, so that sums do not depend on their
//! order.

use std::{cmp::Ordering, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::scan::{all_digits, short_word, skip};

const DECIMALS: i64 = 9;
/// A whole one, in the billionths that numbers are kept in.
pub const BILLION: i128 = 1_000_000_000;
const ONE: u128 = BILLION as u128;
/// Values stay under 10^20, so that a billion of the largest still fit in an `i128`.
const VALUE_LIMIT: u128 = 10u128.pow(20) * ONE;

/// A number in billionths.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Decimal(pub i128);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    #[error("not a number")]
    NotANumber,
    #[error("ambiguous, as in 1,234 or 1.234: save it with a decimal point and no thousands marks")]
    Ambiguous,
    #[error("too large to add up exactly")]
    TooLarge,
    #[error("finer than nine decimals")]
    TooFine,
}

impl Decimal {
    /// Appends its shortest spelling.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let magnitude = self.0.unsigned_abs();
        let mut digits = itoa::Buffer::new();
        out.extend((self.0 < 0).then_some(b'-'));
        // Dividing 64 bits is several times quicker.
        let fraction = match u64::try_from(magnitude) {
            Ok(small) => {
                out.extend(digits.format(small / ONE as u64).bytes());
                (small % ONE as u64) as u32
            }
            Err(_) => {
                out.extend(digits.format(magnitude / ONE).bytes());
                (magnitude % ONE) as u32
            }
        };
        if fraction > 0 {
            out.push(b'.');
            let decimals = &digits.format(ONE as u32 + fraction).as_bytes()[1..];
            let zeros = decimals.iter().rev().take_while(|&&digit| digit == b'0');
            out.extend_from_slice(&decimals[..decimals.len() - zeros.count()]);
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.pad_integral(
            self.0 >= 0,
            "",
            String::from_utf8_lossy(&text).trim_start_matches('-'),
        )
    }
}

impl FromStr for Decimal {
    type Err = NumberError;

    fn from_str(text: &str) -> Result<Decimal, NumberError> {
        Number::read(text.as_bytes(), NumberMarks::Plain)?
            .exact()
            .map(Decimal)
    }
}

/// What is known of the decimal and thousands marks in a field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NumberMarks {
    /// Written by a program: a point, and no grouping.
    #[default]
    Plain,
    /// `1.234` is a fraction, but `1,234` could be either.
    LikelyPoint,
    Point,
    Comma,
    Unknown,
    /// Plain, or a list such as `0.5, 1.75 : 2` of which the sum counts.
    ListAdded,
    /// Plain, or a list such as `502, 200` of which the last counts.
    ListLast,
}

impl NumberMarks {
    /// After a retry or a redirect, nginx lists a value for each upstream that it tried.
    pub fn or_list_for(self, name: &str) -> NumberMarks {
        let is_upstream =
            name.contains("upstream") || matches!(name, "apptime" | "urt" | "uct" | "uht");
        match self {
            NumberMarks::Plain if is_upstream && name.ends_with("status") => NumberMarks::ListLast,
            NumberMarks::Plain if is_upstream => NumberMarks::ListAdded,
            other => other,
        }
    }

    /// Whether `text` stands for no value. With `escape=json`, nginx leaves out the dash.
    #[inline]
    pub fn is_dash(self, text: &[u8]) -> bool {
        match self {
            NumberMarks::ListAdded => list_items(text).all(|item| matches!(item, b"-" | b"")),
            NumberMarks::ListLast => list_items(text).next_back() == Some(b"-"),
            _ => text == b"-",
        }
    }

    /// Whether `text` is a dash, empty or `null`.
    #[inline]
    pub fn is_missing(self, text: &[u8]) -> bool {
        matches!(text, b"" | b"null") || self.is_dash(text)
    }

    /// The decimal mark that `text` proves, by being a number only with that one.
    pub fn shown_by(text: &[u8]) -> Option<NumberMarks> {
        match (Number::localised(text, b'.'), Number::localised(text, b',')) {
            (Some(_), None) => Some(NumberMarks::Point),
            (None, Some(_)) => Some(NumberMarks::Comma),
            _ => None,
        }
    }
}

/// Any number that a field can hold, including those that compare but cannot be added exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    /// Never set for zero.
    negative: bool,
    /// Rounded toward zero, and saturating.
    billionths: u128,
    /// What that rounding dropped.
    rest: Rest,
}

/// A part of one billionth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rest {
    Nothing,
    UnderHalf,
    HalfOrMore,
}

impl Number {
    #[inline(always)]
    pub fn read(text: &[u8], marks: NumberMarks) -> Result<Number, NumberError> {
        match short_number(text, marks) {
            Some(billionths) => Ok(Number {
                negative: false,
                billionths: billionths.into(),
                rest: Rest::Nothing,
            }),
            None => Number::read_marked(text.trim_ascii(), marks),
        }
    }

    #[inline(never)]
    fn read_marked(text: &[u8], marks: NumberMarks) -> Result<Number, NumberError> {
        // Whole numbers are alike under all marks.
        let marks = if all_digits(text) {
            NumberMarks::Plain
        } else {
            marks
        };
        let plain = |item| Number::plain(item).ok_or(NumberError::NotANumber);
        match marks {
            NumberMarks::ListLast => {
                return plain(list_items(text).next_back().unwrap_or_default());
            }
            NumberMarks::ListAdded if list_items(text).count() == 1 || marks.is_dash(text) => {
                return plain(text);
            }
            NumberMarks::ListAdded => {
                let mut items = list_items(text).filter(|item| *item != b"-");
                let total = items.try_fold(0, |total: i128, item| {
                    Ok(total.saturating_add(plain(item)?.summand()?))
                })?;
                return Ok(Number {
                    negative: total < 0,
                    billionths: total.unsigned_abs(),
                    rest: Rest::Nothing,
                });
            }
            _ => {}
        }
        let point_wins = matches!(
            marks,
            NumberMarks::Plain | NumberMarks::LikelyPoint | NumberMarks::Point
        );
        if point_wins && let Some(number) = Number::plain(text) {
            return Ok(number);
        }
        if marks == NumberMarks::Plain {
            return Err(NumberError::NotANumber);
        }
        match (Number::localised(text, b'.'), Number::localised(text, b',')) {
            (None, None) => Err(NumberError::NotANumber),
            (Some(number), None) | (None, Some(number)) => Ok(number),
            (Some(point), Some(comma)) => match marks {
                NumberMarks::Comma => Ok(comma),
                NumberMarks::LikelyPoint if !text.contains(&b',') => Ok(point),
                _ if marks == NumberMarks::Point || point == comma => Ok(point),
                _ => Err(NumberError::Ambiguous),
            },
        }
    }

    /// Sign, digits, point and exponent.
    fn plain(text: &[u8]) -> Option<Number> {
        let (negative, text) = split_sign(text);
        let (whole, rest) = text.split_at(skip(text, 0, u8::is_ascii_digit));
        let (fraction, rest) = match rest {
            [b'.', rest @ ..] => rest.split_at(skip(rest, 0, u8::is_ascii_digit)),
            _ => (&[][..], rest),
        };
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', rest @ ..] => read_exponent(rest)?,
            _ => return None,
        };

        let mut places = whole.len() as i64 + exponent + DECIMALS;
        let mut billionths = 0u128;
        let mut rest = Rest::Nothing;
        for digit in whole.iter().chain(fraction).map(|digit| digit - b'0') {
            if places > 0 {
                billionths = billionths.saturating_mul(10).saturating_add(digit.into());
            } else if places == 0 && digit >= 5 {
                rest = Rest::HalfOrMore;
            } else if digit != 0 {
                rest = rest.max(Rest::UnderHalf);
            }
            places -= 1;
        }
        billionths = billionths.saturating_mul(10u128.saturating_pow(places.clamp(0, 40) as u32));
        let negative = negative && (billionths != 0 || rest != Rest::Nothing);
        Some(Number {
            negative,
            billionths,
            rest,
        })
    }

    /// A spreadsheet's number, given its decimal mark: thousands in threes, and any style of minus.
    fn localised(text: &[u8], decimal_mark: u8) -> Option<Number> {
        let text = str::from_utf8(text).ok()?.trim();
        let negated = (text.strip_prefix(['-', '\u{2212}']))
            .or_else(|| text.strip_suffix('-'))
            .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
        let text = negated.or(text.strip_prefix('+')).unwrap_or(text);
        let (whole, rest) = text.split_at(
            text.find([decimal_mark.into(), 'e', 'E'])
                .unwrap_or(text.len()),
        );

        let group_mark = whole.chars().find(|c| !c.is_ascii_digit());
        if let Some(mark) = group_mark {
            let mut groups = whole.split(mark).map(str::as_bytes);
            let first = groups.next()?;
            let grouped = ".,' \u{a0}\u{202f}\u{2019}".contains(mark)
                && matches!(first, [b'1'..=b'9', more @ ..] if more.len() < 3)
                && groups.all(|group| group.len() == 3 && all_digits(group));
            if !grouped {
                return None;
            }
        }
        if decimal_mark == b',' && rest.contains('.') {
            return None;
        }

        let sign = negated.map(|_| b'-');
        let digits = whole.bytes().filter(u8::is_ascii_digit);
        let rest = rest
            .bytes()
            .map(|byte| if byte == decimal_mark { b'.' } else { byte });
        let mut plain = [0; 64];
        let mut length = 0;
        for byte in sign.into_iter().chain(digits).chain(rest) {
            *plain.get_mut(length)? = byte;
            length += 1;
        }
        Number::plain(&plain[..length])
    }

    #[inline]
    pub fn exact(self) -> Result<i128, NumberError> {
        let magnitude = i128::try_from(self.billionths).map_err(|_| NumberError::TooLarge)?;
        match (self.rest != Rest::Nothing, self.negative) {
            (true, _) => Err(NumberError::TooFine),
            (_, true) => Ok(-magnitude),
            (_, false) => Ok(magnitude),
        }
    }

    /// The number in billionths, if a sum may take it.
    #[inline]
    pub fn summand(self) -> Result<i128, NumberError> {
        if self.billionths >= VALUE_LIMIT {
            return Err(NumberError::TooLarge);
        }
        self.exact()
    }

    /// The number in billionths, without any finer decimals.
    #[inline]
    pub fn truncated(self) -> Result<i128, NumberError> {
        Number {
            rest: Rest::Nothing,
            ..self
        }
        .summand()
    }

    /// The nearest number of billionths. A half goes away from zero.
    #[inline]
    pub fn nearest(self) -> Result<i128, NumberError> {
        let billionths = (self.billionths).saturating_add((self.rest == Rest::HalfOrMore).into());
        Number { billionths, ..self }.truncated()
    }

    /// The whole part of a number that is not negative.
    pub fn whole(self) -> Option<u64> {
        u64::try_from(self.billionths / ONE)
            .ok()
            .filter(|_| !self.negative)
    }

    /// Exact, provided that one of the two is a [`summand`](Number::summand).
    #[inline]
    pub fn compare(self, other: Number) -> Ordering {
        self.rank().cmp(&other.rank())
    }

    /// Twice the billionths, and one more for any rest, with the sign.
    #[inline]
    pub fn rank(self) -> i128 {
        let size =
            2 * self.billionths.min(VALUE_LIMIT) as i128 + i128::from(self.rest != Rest::Nothing);
        if self.negative { -size } else { size }
    }
}

/// The usual number of a log, in billionths: up to eight digits, of which one may be a point where that
/// cannot group thousands. All are read at once, as the bytes of one word.
#[inline(always)]
fn short_number(text: &[u8], marks: NumberMarks) -> Option<u64> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    const SCALES: [u64; 8] = [
        1_000_000_000,
        100_000_000,
        10_000_000,
        1_000_000,
        100_000,
        10_000,
        1_000,
        100,
    ];
    if !(1..=8).contains(&text.len()) {
        return None;
    }
    // The last digit is highest, and zeros fill the word in front.
    let mut digits = (short_word(text) ^ (EACH_BYTE * u64::from(b'0'))) << (8 * (8 - text.len()));
    let others = (digits | digits.wrapping_add(EACH_BYTE * 6)) & (EACH_BYTE * 0xf0);
    let mut decimals = 0;
    if others != 0 {
        let at = others.trailing_zeros() / 8 * 8;
        let is_point = (digits >> at) as u8 == b'.' ^ b'0' && others >> at <= 0xff;
        if !is_point || marks != NumberMarks::Plain || text.len() == 1 {
            return None;
        }
        let whole = digits & !(u64::MAX << at);
        digits = digits & (u64::MAX << at << 8) | whole << 8;
        decimals = 7 - at as usize / 8;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some(((fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff) * SCALES[decimals])
}

/// nginx puts a space after each comma and colon, which tells its lists from `1,234` and `10:00`.
fn list_items(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let words = text
        .split(|&byte| byte == b' ')
        .filter(|word| *word != b":");
    words.map(|word| word.strip_suffix(b",").unwrap_or(word))
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn read_exponent(text: &[u8]) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    let grow = |n: i64, digit: &u8| (n * 10 + i64::from(digit - b'0')).min(1 << 40);
    let size = all_digits(digits).then(|| digits.iter().fold(0, grow))?;
    Some(if negative { -size } else { size })
}
