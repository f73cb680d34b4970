//! A key that has a bit for each of some tests, and nothing else. Many tests are of one field, so each value
//! is read as an address or a number only once.

use std::net::IpAddr;

use foldhash::HashMap;
use ipnet::IpNet;

use super::columns::Columns;
use super::predicate::{Predicate, Wanted};
use super::repeats::MOST_ROWS;
use super::terms::{Binder, TermId};
use crate::value::{Number, NumberMarks, web};

pub const MOST_VERDICTS: usize = u64::BITS as usize;

pub struct VerdictKey {
    terms: Vec<(TermId, Tests)>,
    width: usize,
}

/// Those of one term. Most are met by one text, a range of numbers or one network, and so are made all at once.
#[derive(Default)]
struct Tests {
    by_text: HashMap<Box<[u8]>, u64>,
    /// Each with its bit. Numbers have their lowest and their highest rank.
    numbers: Vec<(u64, i128, i128)>,
    networks: Vec<(u64, Network)>,
    others: Vec<(u64, Predicate)>,
}

/// An [`IpNet`] whose mask is worked out once.
struct Network {
    is_ipv4: bool,
    first: u128,
    mask: u128,
}

fn bits_of(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl Network {
    fn new(network: IpNet) -> Network {
        Network {
            is_ipv4: network.addr().is_ipv4(),
            first: bits_of(network.network()),
            mask: bits_of(network.netmask()),
        }
    }

    #[inline(always)]
    fn contains(&self, address: IpAddr) -> bool {
        (bits_of(address) & self.mask == self.first) & (address.is_ipv4() == self.is_ipv4)
    }
}

impl Tests {
    fn add(&mut self, bit: u64, test: &Predicate) {
        match test.wanted() {
            Some(Wanted::Text(text)) => self.add_text(bit, text),
            Some(Wanted::Numbers(lowest, highest)) => self.numbers.push((bit, lowest, highest)),
            Some(Wanted::Network(network, text)) => {
                self.networks.push((bit, Network::new(network)));
                self.add_text(bit, text);
            }
            None => self.others.push((bit, test.clone())),
        }
    }

    fn add_text(&mut self, bit: u64, text: &str) {
        *self.by_text.entry(text.as_bytes().into()).or_default() |= bit;
    }

    /// One that cannot be made does not hold.
    #[inline]
    fn bits(&self, value: &[u8], marks: NumberMarks) -> u64 {
        let mut bits = self.by_text.get(value).copied().unwrap_or(0);
        if !self.numbers.is_empty()
            && let Ok(rank) = Number::read(value, marks).map(Number::rank)
        {
            for &(bit, lowest, highest) in &self.numbers {
                bits |= bit * u64::from((lowest <= rank) & (rank <= highest));
            }
        }
        if !self.networks.is_empty()
            && let Some(address) = web::address(value)
        {
            for (bit, network) in &self.networks {
                bits |= bit * u64::from(network.contains(address));
            }
        }
        for (bit, test) in &self.others {
            bits |= bit * u64::from(test.holds(value, marks) == Ok(true));
        }
        bits
    }
}

/// The keys of a block, by row.
pub struct VerdictBits {
    masks: Vec<[u8; 8]>,
    width: usize,
}

impl VerdictKey {
    pub fn new(tests: &[Predicate], binder: &mut Binder) -> VerdictKey {
        debug_assert!(tests.len() <= MOST_VERDICTS);
        let mut terms = Vec::<(TermId, Tests)>::new();
        for (place, test) in tests.iter().enumerate() {
            let term = binder.bind(&test.term);
            let known = terms.iter().position(|(known, _)| *known == term);
            let index = known.unwrap_or(terms.len());
            terms.extend(known.is_none().then(|| (term, Tests::default())));
            terms[index].1.add(1 << place, test);
        }
        VerdictKey {
            terms,
            width: tests.len().div_ceil(8),
        }
    }

    pub fn read(
        &self,
        columns: &mut Columns,
        rows: &[usize],
        times: &[Option<i64>],
    ) -> VerdictBits {
        let mut masks = vec![0_u64; columns.fields.lines.len()];
        let mut bits = [0; MOST_ROWS];
        for (term, tests) in &self.terms {
            columns.prepare(*term, rows, times);
            let values = columns.values(*term);
            let marks = columns.terms.operand(*term).marks;
            let test = |row| values.get(row).map_or(0, |value| tests.bits(value, marks));
            match columns.repeats(*term) {
                None => rows.iter().for_each(|&row| masks[row] |= test(row)),
                Some(repeats) => {
                    (repeats.firsts_of(rows).iter()).for_each(|&row| bits[row] = test(row));
                    // Other rows get bits too, which nobody reads.
                    for (mask, &first) in masks.iter_mut().zip(repeats.firsts()) {
                        *mask |= bits[usize::from(first) % MOST_ROWS];
                    }
                }
            }
        }
        VerdictBits {
            masks: masks.into_iter().map(u64::to_le_bytes).collect(),
            width: self.width,
        }
    }
}

impl VerdictBits {
    pub fn key(&self, row: usize) -> &[u8] {
        &self.masks[row][..self.width]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::pattern::PatternCompiler;
    use crate::expr::resources::Resources;

    #[test]
    fn tests_made_at_once_hold_where_each_does_by_itself() {
        let conditions = "v=10.0.0.0/8 v=10.1.2.3/24 v=0.0.0.0/0 v=::/32 v=2001:db8::/48 v!=10.0.0.0/8 v=10.1.2.3 \
                          v=5 v=0 v=-1.5 v!=5 v>4 v>5 v>=5 v<5 v<=5 v<-1.5 v=a v=\"5\" v!=a v~a";
        let values = "10.1.2.3 10.1.2.9:80 11.1.2.3 ::1 ::ffff:10.1.2.3 ::a01:203 2001:db8::7 10.0.0.0/8 \
                      5 5.0 05 5.0000000001 -0 -1.5 1e40 a -";
        let patterns = &mut PatternCompiler::new(&Resources::default(), 1);
        let parse = |text| Predicate::comparing(text, &|_| false, patterns).unwrap();
        let predicates = Vec::from_iter(conditions.split(' ').map(parse));
        let mut tests = Tests::default();
        (predicates.iter().enumerate()).for_each(|(bit, test)| tests.add(1 << bit, test));
        for value in values.split(' ') {
            let bits = tests.bits(value.as_bytes(), NumberMarks::Plain);
            for (bit, test) in predicates.iter().enumerate() {
                let holds = test.holds(value.as_bytes(), NumberMarks::Plain) == Ok(true);
                assert_eq!(
                    bits >> bit & 1 == 1,
                    holds,
                    "{} of {value}",
                    test.label(true)
                );
            }
        }
    }
}
