//! `browser`, `os` and `bot`, which name what a user agent is. The signs of crawlers are those of the
//! iscrawl crate, which build.rs extracts, since the crate's own matcher takes 20 MB. Its version is
//! pinned, since stores keep these names.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use foldhash::HashMap;
use memchr::memmem::Finder;
use serde::Deserialize;

/// No browser's agent is longer, and a longer one would only cost time.
const LONGEST_AGENT: usize = 1_024;
const CRAWLER_ENDINGS: [&str; 3] = ["bot", "crawler", "spider"];
const GENERIC_NAMES: [&str; 5] = ["bot", "robot", "crawler", "webcrawler", "spider"];
const SEPARATORS: &[u8] = b" ;(),";

/// One a line. A `^` or a `$` stands for an end of the agent.
const CRAWLER_SIGNS: &str = include_str!(concat!(env!("OUT_DIR"), "/crawlers.txt"));

/// Names, each with its signs.
type Signs = Vec<(String, Vec<Sign>)>;

/// Ready to be sought.
#[derive(Deserialize)]
#[serde(from = "String")]
struct Sign(Finder<'static>);

impl From<String> for Sign {
    fn from(text: String) -> Sign {
        Sign(Finder::new(&text).into_owned())
    }
}

#[derive(Deserialize)]
struct Rules {
    browsers: Signs,
    systems: Signs,
    harmless: Vec<String>,
}

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    toml::from_str(include_str!("agents.toml")).expect("the table of agents is tested")
});

/// The signs by their first three bytes, the longest first. An automaton would take as long to build as a question
/// about the last minutes takes in all.
static CRAWLERS: LazyLock<HashMap<[u8; 3], Vec<&[u8]>>> = LazyLock::new(|| {
    let mut signs = Vec::from_iter(CRAWLER_SIGNS.lines().map(str::as_bytes));
    signs.sort_by_key(|sign| Reverse(sign.len()));
    let mut by_start = HashMap::<_, Vec<_>>::default();
    for sign in signs {
        let start = sign.first_chunk().expect("no sign is shorter");
        by_start.entry(*start).or_default().push(sign);
    }
    by_start
});

pub fn browser(agent: &[u8], out: &mut Vec<u8>) {
    let agent = shortened(agent);
    write(
        bot_name(agent).or_else(|| first_shown(&RULES.browsers, agent)),
        out,
    );
}

pub fn os(agent: &[u8], out: &mut Vec<u8>) {
    write(first_shown(&RULES.systems, shortened(agent)), out);
}

pub fn bot(agent: &[u8], out: &mut Vec<u8>) {
    write(bot_name(shortened(agent)), out);
}

fn shortened(agent: &[u8]) -> &[u8] {
    agent[..agent.len().min(LONGEST_AGENT)].trim_ascii()
}

fn write(name: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend_from_slice(name.filter(|name| !name.is_empty()).unwrap_or(b"-"));
}

fn first_shown(names: &'static Signs, agent: &[u8]) -> Option<&'static [u8]> {
    let shown =
        (names.iter()).find(|(_, signs)| signs.iter().any(|sign| sign.0.find(agent).is_some()));
    shown.map(|(name, _)| name.as_bytes())
}

/// A bot goes by the name that it gives itself. Crawlers come and go faster than any list, so one is also
/// known by a name such as `GPTBot`, by an address for complaints, or by being a product and no more.
fn bot_name(agent: &[u8]) -> Option<&[u8]> {
    let words = || {
        agent
            .split(|byte| SEPARATORS.contains(byte))
            .filter(|word| !word.is_empty())
    };
    let own = (words().filter(|word| !is_contact(word)).map(product))
        .find(|name| ends_as_crawler(name))
        .map(|name| with_owner(agent, name));
    if own.is_some_and(|name| !is_generic(name)) {
        return own;
    }
    let is_harmless = |word: &[u8]| RULES.harmless.iter().any(|it| word.contains_str(it));
    let is_address = |word: &&[u8]| word.contains_str("://") && !is_harmless(word);
    let listed = listed_sign(agent).map(|sign| around(agent, sign));
    let contact = listed.or_else(|| words().find(is_address));
    match contact {
        Some(word) if own.is_some() && is_generic(product(word)) => first_product(agent).or(own),
        Some(word) if !is_contact(word) => Some(without_version(word)),
        Some(contact) => Some(first_product(agent).unwrap_or_else(|| host_of(contact))),
        None if own.is_some() => first_product(agent).or(own),
        None => {
            let name = first_product(agent).filter(|name| agent.starts_with(name))?;
            let is_alone = words().count() == 1 && agent.contains(&b'/');
            (is_alone || name.to_ascii_lowercase().contains_str("http")).then_some(name)
        }
    }
}

fn is_generic(name: &[u8]) -> bool {
    (GENERIC_NAMES.iter()).any(|generic| name.eq_ignore_ascii_case(generic.as_bytes()))
}

/// `name` is a part of `agent`. A mere `spider` takes the words before it, as in `Example web spider`.
fn with_owner<'a>(agent: &'a [u8], name: &'a [u8]) -> &'a [u8] {
    let Some(start) = name
        .first()
        .and_then(|first| agent.element_offset(first))
        .filter(|_| is_generic(name))
    else {
        return name;
    };
    let clause = agent[..start]
        .rfind_byteset(b";(),|")
        .map_or(0, |mark| mark + 1);
    let words = &agent[clause..start + name.len()];
    // Those may be the end of a browser's agent.
    if words.contains(&b'/') {
        return name;
    }
    words.trim_start_with(|c| !c.is_alphanumeric())
}

fn ends_as_crawler(name: &[u8]) -> bool {
    let ends_so = |part: &[u8]| {
        let tail = |ending: &str| part.get(part.len().wrapping_sub(ending.len())..);
        CRAWLER_ENDINGS.iter().any(|ending| {
            tail(ending).is_some_and(|tail| tail.eq_ignore_ascii_case(ending.as_bytes()))
        })
    };
    // Cubot makes telephones.
    name.split_str("-")
        .any(|part| ends_so(part) && !part.eq_ignore_ascii_case(b"cubot"))
}

/// Where the agent has the sign of a listed crawler. A short one counts only as a word of its own.
fn listed_sign(agent: &[u8]) -> Option<Range<usize>> {
    let marked = [b"^", agent, b"$"].concat();
    let is_browser = agent.starts_with(b"Mozilla/") && !agent.contains_str("://");
    let counts = |sign: &Range<usize>| {
        let text = &marked[sign.clone()];
        let is_glued =
            |at: usize, own: &u8| own.is_ascii_alphanumeric() && marked[at].is_ascii_alphanumeric();
        let is_apart = || {
            !is_glued(sign.start.saturating_sub(1), &text[0])
                && !is_glued(sign.end.min(marked.len() - 1), &text[text.len() - 1])
        };
        (text.len() > 6 || is_apart())
            && !(is_browser && RULES.harmless.iter().any(|word| text.starts_with_str(word)))
    };
    let sign = signs_in(&marked).find(counts)?;
    Some(sign.start.saturating_sub(1)..(sign.end - 1).min(agent.len()))
}

/// From left to right, and the longest where several start at once. They do not overlap.
fn signs_in(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let sign_at = |start: usize| {
        let rest = &text[start..];
        let signs = CRAWLERS.get(rest.first_chunk()?)?;
        let sign = (signs.iter()).find(|sign| rest.starts_with(sign))?;
        Some(start..start + sign.len())
    };
    let next = move |from: usize| (from..text.len()).find_map(sign_at);
    std::iter::successors(next(0), move |before| next(before.end))
}

/// The whole words that a sign is in, up to any parenthesis.
fn around(agent: &[u8], sign: Range<usize>) -> &[u8] {
    let text = &agent[sign.clone()];
    let lead = text
        .iter()
        .take_while(|byte| SEPARATORS.contains(byte))
        .count();
    let text = text[lead..]
        .split(|byte| b";(),".contains(byte))
        .next()
        .unwrap_or_default();
    let first = sign.start + lead;
    let last = first + text.trim_ascii_end().len();
    let start = agent[..first]
        .rfind_byteset(SEPARATORS)
        .map_or(0, |at| at + 1);
    let end = agent[last..]
        .find_byteset(SEPARATORS)
        .map_or(agent.len(), |at| last + at);
    &agent[start..end]
}

fn is_contact(word: &[u8]) -> bool {
    let name = product(word);
    name.ends_with(b":") && word.contains_str("://")
        || name.contains(&b'@')
        || name.starts_with(b"+")
        || name.starts_with(b"www.")
}

fn product(word: &[u8]) -> &[u8] {
    &word[..word.find_byte(b'/').unwrap_or(word.len())]
}

/// Some put their version after a dash or an underscore.
fn without_version(word: &[u8]) -> &[u8] {
    let name = product(word);
    let stem = name.trim_end_with(|c| c.is_ascii_digit() || c == '.');
    match stem {
        [stem @ .., b'-' | b'_' | b' '] | [stem @ .., b'-' | b'_' | b' ', b'v']
            if name.contains(&b'.') =>
        {
            stem
        }
        _ => name,
    }
}

/// The name that an agent starts with, or that follows `compatible;` in one that passes for a browser.
fn first_product(agent: &[u8]) -> Option<&[u8]> {
    let text = match agent.starts_with(b"Mozilla") || agent.starts_with(b"Opera") {
        true => agent.split_once_str("compatible;")?.1.trim_ascii_start(),
        false => agent,
    };
    let word = &text[..text.find_byteset(SEPARATORS).unwrap_or(text.len())];
    Some(without_version(word))
        .filter(|name| !is_contact(word) && !matches!(*name, b"" | b"-" | b"MSIE"))
}

fn host_of(contact: &[u8]) -> &[u8] {
    let text = contact
        .split_once_str("://")
        .map_or(contact, |(_, rest)| rest);
    let host = product(text).rsplit_str("@").next().unwrap_or_default();
    let host = host.strip_prefix(b"+").unwrap_or(host);
    host.strip_prefix(b"www.").unwrap_or(host)
}
