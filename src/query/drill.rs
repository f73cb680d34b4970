//! From a row of an answer to the question about its lines alone.
//!
//! Each column of the row becomes a condition, spelt as `--where` takes it, and a step of time becomes
//! the window. So a drilled question is an ordinary one, which an address or a command line can hold.

use anyhow::Result;
use jiff::{ToSpan, tz::TimeZone};

use super::error::mistake;
use super::plan::TIME;
use super::question::Question;
use crate::expr::{EXACTLY, Term, column_names, equals};
use crate::store::{View, Window};
use crate::value::split_columns;

impl Question {
    /// The question about the row `key` of this one's answer from `view`, by the first column that
    /// is still open, or else by time.
    pub fn drill(&self, view: &View, key: &[u8]) -> Result<Question> {
        let terms = match Term::parse_lists("--by", &self.filters.by).map_err(mistake)? {
            by if by.is_empty() => columns_of(view),
            by => by,
        };
        let is_raw = view.columns.is_empty() && matches!(&terms[..], [one] if !is_span(view, one));
        let values = match is_raw {
            true => vec![key.into()],
            false => Vec::from_iter(split_columns(key)),
        };
        let mut drilled = self.clone();
        let conditions = &mut drilled.filters.conditions;
        let period = &mut drilled.period;
        for (term, value) in terms.iter().zip(values) {
            if is_span(view, term) {
                let step = step_of(term, &value, &TimeZone::system()).ok_or_else(|| {
                    mistake("this row is no single step of time, so it cannot be opened")
                })?;
                period.since = period.since.max(Some(step.since));
                period.until = Some(period.until.map_or(step.until, |end| end.min(step.until)));
            } else if !conditions.contains(&equals(term, &value)) {
                conditions.push(equals(term, &value));
            }
        }
        let open = drilled.open_columns(view).into_iter().next();
        drilled.filters.by = Vec::from_iter(open.or_else(|| drilled.time_grouping(view)));
        Ok(drilled)
    }

    /// Each column of `view` that no condition holds to one value.
    pub fn open_columns(&self, view: &View) -> Vec<String> {
        let pins = |condition: &str, column: &str| match condition.strip_prefix(column) {
            Some(test) if test.starts_with('=') => {
                !test.starts_with("=~") && !is_network(test.trim_matches(['=', '"', ' ']))
            }
            test => test.is_some_and(|test| test.starts_with(EXACTLY)),
        };
        let columns = columns_of(view);
        let mut open: Vec<String> = columns.iter().map(Term::to_string).collect();
        open.retain(|column| !(self.filters.conditions.iter()).any(|held| pins(held, column)));
        open
    }

    /// The unit of time that suits the window, where `view` can be grouped by it.
    pub fn time_grouping(&self, view: &View) -> Option<String> {
        let unit = match self.period.window(self.now).seconds() {
            ..=7200 => "minute",
            7201..=259_200 => "hour",
            _ => "day",
        };
        let has_spans = view.has_windows() && !view.columns.iter().any(|name| name == TIME);
        has_spans.then(|| format!("{TIME}|{unit}"))
    }
}

fn columns_of(view: &View) -> Vec<Term> {
    column_names(&view.columns).map(Term::named).collect()
}

/// Whether `term` is of the time at which lines were counted, and not of a column of their key.
pub fn is_span(view: &View, term: &Term) -> bool {
    let is_time = |name: &str| name.eq_ignore_ascii_case(TIME);
    is_time(term.name) && !view.columns.iter().any(|name| is_time(name))
}

pub fn is_network(text: &str) -> bool {
    text.parse::<ipnet::IpNet>().is_ok()
}

/// The time that `term` spells as `value`. Where clocks go back, an hour is both of that name.
pub fn step_of(term: &Term, value: &[u8], zone: &TimeZone) -> Option<Window> {
    let unit = term.transforms.time_unit()?;
    let [start, end] = unit.period(str::from_utf8(value).ok()?)?;
    let last = end.checked_sub(1.second());
    let since = zone.to_timestamp(start).ok()?.as_second();
    let last = zone.to_ambiguous_timestamp(last.ok()?).later().ok()?;
    let until = last.as_second() + 1;
    (end.duration_since(start).as_secs() >= 3600 || until - since < 3600)
        .then_some(Window { since, until })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::KeyFilter;
    use crate::query::wording::instant;
    use crate::store::{Horizons, Layout};
    use crate::value::push_column;

    const VALUES: [&[u8]; 24] = [
        b"",
        b" ",
        b"a",
        b" a ",
        b"A",
        b"\"",
        b"\"a\"",
        b"a\" or b=\"c",
        b"(",
        b"a.*",
        b"a|b",
        b"=a",
        b"~a",
        b"500",
        b"500.0",
        b"5xx",
        b"10.0.0.0/8",
        b"10.0.0.1",
        b"a\tb",
        b"a\\tb",
        b"a\n",
        b"\xff",
        b"\xfe",
        b"-",
    ];

    fn view(columns: &[&str]) -> View {
        let layout = Layout {
            sums: false,
            text: true,
            indexed: true,
            lines_head: false,
        };
        View {
            columns: columns.iter().map(|name| name.to_string()).collect(),
            horizons: Some(Horizons::default()),
            ..View::new(layout)
        }
    }

    fn by(terms: &[&str]) -> Question {
        let mut question = Question::default();
        question.filters.by = terms.iter().map(|term| term.to_string()).collect();
        question
    }

    #[test]
    fn a_row_opens_on_the_keys_that_made_it_and_no_others() {
        let pair = |(first, second): (&[u8], &[u8])| {
            let mut key = Vec::new();
            push_column(&mut key, first);
            key.push(b'\t');
            push_column(&mut key, second);
            key
        };
        let pairs = VALUES
            .into_iter()
            .flat_map(|value| [(value, &b"x"[..]), (value, b"y")]);
        let pairs = Vec::from_iter(pairs.map(pair));
        let raw = VALUES.map(<[u8]>::to_vec);
        let two = view(&["a=b", "1"]);
        let none = view(&[]);
        for (view, keys, terms) in [
            (&two, &pairs[..], &[][..]),
            (&two, &pairs, &["\"a=b\""]),
            (&two, &pairs, &["1,\"a=b\"|round(1)"]),
            (&none, &raw, &[]),
            (&none, &raw, &["key|lower"]),
            (&none, &raw, &["key|cidr(8)", "key"]),
        ] {
            let question = by(terms);
            let rows_under = |conditions: &[String]| -> Vec<Option<Vec<u8>>> {
                let by = &question.filters.by;
                let mut narrowing =
                    KeyFilter::new(&view.columns, &[], &[], conditions, by).unwrap();
                let row = |key: &Vec<u8>| narrowing.apply(key, &mut Vec::new()).map(<[u8]>::to_vec);
                keys.iter().map(row).collect()
            };
            let rows = rows_under(&[]);
            for row in rows.iter().flatten() {
                let conditions = question.drill(view, row).unwrap().filters.conditions;
                let own = rows
                    .iter()
                    .map(|other| other.clone().filter(|other| other == row));
                assert_eq!(
                    rows_under(&conditions),
                    Vec::from_iter(own),
                    "{conditions:?}"
                );
            }
        }
    }

    #[test]
    fn each_step_shows_what_is_still_open() {
        let view = view(&["ip", "path"]);
        let mut question = by(&["ip|cidr(24)"]);
        for (key, next) in [
            (&b"192.0.2.0/24"[..], "ip"),
            (b"192.0.2.1", "path"),
            (b"/\xff", "time|day"),
            (b"2026-03-01", "time|hour"),
            (b"2026-03-01 10:00", "time|minute"),
        ] {
            question = question.drill(&view, key).unwrap();
            assert_eq!(question.filters.by, [next]);
        }
        assert_eq!(question.filters.conditions[1], "ip=\"192.0.2.1\"");
        assert_eq!(question.period.window(0).seconds(), 3600);
    }

    #[test]
    fn a_step_of_time_follows_the_local_clock() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let step = |term, value: &str| {
            let step = step_of(&Term::parse("", term).unwrap(), value.as_bytes(), &zone)?;
            Some(format!("{} {}", instant(step.since), step.seconds() / 60))
        };
        assert_eq!(
            step("time|day", "2026-03-29").unwrap(),
            "2026-03-28T23:00:00Z 1380"
        );
        assert_eq!(
            step("time|hour", "2026-03-29 01:00").unwrap(),
            "2026-03-29T00:00:00Z 60"
        );
        assert_eq!(
            step("time|hour", "2026-10-25 02:00").unwrap(),
            "2026-10-25T00:00:00Z 120"
        );
        assert_eq!(step("time|minute", "2026-10-25 02:30"), None);
    }
}
