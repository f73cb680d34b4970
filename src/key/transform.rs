//! Transforms that make like values equal: `cidr`, `lower`, `route` and `mask`.

use std::{
    fmt,
    io::Write,
    mem,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use bstr::ByteSlice;
use ipnet::{Ipv4Net, Ipv6Net};

use super::scan::{all_digits, find, skip};

const UUID_BYTES: usize = 36;
const LONGEST_ADDRESS: usize = 45;

#[derive(Clone, Copy, Debug)]
pub enum Transform {
    Cidr { v4: u8, v6: u8 },
    Lower,
    Route,
    Mask,
}

impl Transform {
    pub fn parse(text: &str) -> Result<Transform, String> {
        let compact = text.replace(' ', "").to_ascii_lowercase();
        match compact.as_str() {
            "lower" => Ok(Transform::Lower),
            "route" => Ok(Transform::Route),
            "mask" => Ok(Transform::Mask),
            "cidr" => Ok(Transform::Cidr { v4: 24, v6: 64 }),
            other => match other.strip_prefix("cidr(") {
                Some(rest) => Transform::parse_cidr(rest).ok_or_else(|| {
                    "cidr takes prefix lengths up to 32 for IPv4 and 128 for IPv6, as in cidr(24,64)".into()
                }),
                None => Err(format!("no transform '{text}'; there are cidr, lower, route and mask")),
            },
        }
    }

    fn parse_cidr(rest: &str) -> Option<Transform> {
        let lengths = rest.strip_suffix(')')?;
        let (v4, v6) = lengths.split_once(',').unwrap_or((lengths, "64"));
        let (v4, v6) = (v4.parse().ok()?, v6.parse().ok()?);
        (v4 <= 32 && v6 <= 128).then_some(Transform::Cidr { v4, v6 })
    }

    fn apply(self, value: &[u8], out: &mut Vec<u8>) {
        match self {
            Transform::Cidr { v4, v6 } => {
                if cidr(value, v4, v6, out).is_none() {
                    out.extend_from_slice(value);
                }
            }
            Transform::Lower => value.to_lowercase_into(out),
            Transform::Route => route(value, out),
            Transform::Mask => mask(value, out),
        }
    }
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Transform::Cidr { v4, v6 } => write!(f, "cidr({v4},{v6})"),
            Transform::Lower => f.write_str("lower"),
            Transform::Route => f.write_str("route"),
            Transform::Mask => f.write_str("mask"),
        }
    }
}

/// Two buffers that take turns as the input and output of a chain of rewrites.
#[derive(Clone, Debug, Default)]
pub struct Rewriter {
    current: Vec<u8>,
    next: Vec<u8>,
}

impl Rewriter {
    #[inline]
    pub fn transform<'a>(&'a mut self, transforms: &[Transform], value: &'a [u8]) -> &'a [u8] {
        if transforms.is_empty() {
            return value;
        }
        self.chain(transforms, value, |transform, value, out| {
            transform.apply(value, out)
        })
    }

    #[inline]
    pub fn chain<'a, S>(
        &'a mut self,
        steps: impl IntoIterator<Item = S>,
        value: &'a [u8],
        apply: impl Fn(S, &[u8], &mut Vec<u8>),
    ) -> &'a [u8] {
        let mut started = false;
        for step in steps {
            self.next.clear();
            apply(
                step,
                if started { &self.current } else { value },
                &mut self.next,
            );
            mem::swap(&mut self.current, &mut self.next);
            started = true;
        }
        if started { &self.current } else { value }
    }
}

/// Writes the network of an address, which may have a port or lead a forwarded-for list.
fn cidr(value: &[u8], v4: u8, v6: u8, out: &mut Vec<u8>) -> Option<()> {
    let first = &value[..find(value, 0, [b',']).unwrap_or(value.len())];
    let text = str::from_utf8(first.trim_ascii()).ok()?;
    let address = (text.parse::<IpAddr>().ok())
        .or_else(|| Some(text.parse::<SocketAddr>().ok()?.ip()))
        .or_else(|| {
            text.trim_matches(['[', ']'])
                .split('%')
                .next()?
                .parse()
                .ok()
        })?;
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let mut digits = itoa::Buffer::new();
            let octets = Ipv4Net::new(address, v4).ok()?.network().octets();
            for (octet, after) in octets.into_iter().zip(b".../") {
                out.extend(digits.format(octet).bytes());
                out.push(*after);
            }
            out.extend(digits.format(v4).bytes());
            Some(())
        }
        IpAddr::V6(address) => write!(out, "{}", Ipv6Net::new(address, v6).ok()?.trunc()).ok(),
    }
}

fn route(value: &[u8], out: &mut Vec<u8>) {
    let path = &value[..find(value, 0, [b'?', b'#']).unwrap_or(value.len())];
    let mut from = 0;
    while from < path.len() {
        let end = find(path, from, [b'/']).unwrap_or(path.len());
        let stem_end = find(path, from, [b'.', b'/']).unwrap_or(end);
        // `42.json` is an id with an extension; `1.2.3` is a version.
        let has_stem =
            stem_end == end || path.get(stem_end + 1).is_some_and(u8::is_ascii_alphabetic);
        if has_stem && is_id(&path[from..stem_end]) {
            out.extend_from_slice(b":id");
            from = stem_end;
        }
        out.extend_from_slice(&path[from..path.len().min(end + 1)]);
        from = end + 1;
    }
}

fn is_id(segment: &[u8]) -> bool {
    let is_token = || {
        segment.len() >= 20
            && segment.iter().all(u8::is_ascii_alphanumeric)
            && segment.iter().filter(|byte| byte.is_ascii_digit()).count() >= 2
    };
    all_digits(segment) || is_uuid(segment) || is_hex(segment) || is_token()
}

fn is_uuid(text: &[u8]) -> bool {
    text.len() == UUID_BYTES
        && text.iter().enumerate().all(|(at, byte)| match at {
            8 | 13 | 18 | 23 => *byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        })
}

/// Hex digits that are no word: seven, as in a short commit id, or more, with a decimal digit.
fn is_hex(word: &[u8]) -> bool {
    match word {
        [b'0', b'x' | b'X', digits @ ..] => {
            !digits.is_empty() && digits.iter().all(u8::is_ascii_hexdigit)
        }
        _ => {
            word.len() >= 7
                && word.iter().all(u8::is_ascii_hexdigit)
                && word.iter().any(u8::is_ascii_digit)
        }
    }
}

fn mask(value: &[u8], out: &mut Vec<u8>) {
    let mut at = 0;
    while let Some(&byte) = value.get(at) {
        if !byte.is_ascii_alphanumeric() && byte != b':' {
            out.push(byte);
            at += 1;
        } else if let Some((length, placeholder)) = compound(value, at) {
            out.extend_from_slice(placeholder);
            at += length;
        } else if byte == b':' {
            out.push(byte);
            at += 1;
        } else {
            at = mask_word(value, at, out);
        }
    }
}

/// The length and placeholder of the UUID or address that starts at `at`.
fn compound(value: &[u8], at: usize) -> Option<(usize, &'static [u8])> {
    let rest = &value[at..value.len().min(at + LONGEST_ADDRESS + 1)];
    let ends_word = |length: usize| !rest.get(length).is_some_and(u8::is_ascii_alphanumeric);
    if rest.get(..UUID_BYTES).is_some_and(is_uuid) && ends_word(UUID_BYTES) {
        return Some((UUID_BYTES, b"<uuid>"));
    }
    let run = |wanted: fn(&u8) -> bool| {
        let length = skip(rest, 0, wanted);
        let text = str::from_utf8(&rest[..length])
            .ok()
            .filter(|_| length >= 3 && ends_word(length))?;
        // Punctuation after an address is not part of it.
        let text = text.trim_end_matches('.');
        Some(
            text.strip_suffix(':')
                .filter(|cut| !cut.ends_with(':'))
                .unwrap_or(text),
        )
    };
    if let Some(text) = run(|byte| byte.is_ascii_digit() || *byte == b'.')
        && text.parse::<Ipv4Addr>().is_ok()
    {
        return Some((text.len(), b"<ip>"));
    }
    let text = run(|byte| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.'))?;
    let follows_word = at > 0 && value[at - 1].is_ascii_alphanumeric();
    if !follows_word
        && text.contains(|c: char| c.is_ascii_digit())
        && text.parse::<Ipv6Addr>().is_ok()
    {
        return Some((text.len(), b"<ip>"));
    }
    let is_mac = text.len() == 17 && text.split(':').all(|pair| pair.len() == 2);
    is_mac.then_some((text.len(), b"<mac>"))
}

/// Masks the word at `at`, and returns where it ends.
fn mask_word(value: &[u8], mut at: usize, out: &mut Vec<u8>) -> usize {
    let word = &value[at..skip(value, at, u8::is_ascii_alphanumeric)];
    if is_hex(word) && !all_digits(word) {
        out.extend_from_slice(b"<hex>");
        return at + word.len();
    }
    while let Some(&byte) = value.get(at).filter(|byte| byte.is_ascii_alphanumeric()) {
        if byte.is_ascii_digit() {
            at = skip(value, at, u8::is_ascii_digit);
            while let [b'.', b'0'..=b'9', ..] = value[at..] {
                at = skip(value, at + 1, u8::is_ascii_digit);
            }
            out.extend_from_slice(b"<n>");
        } else {
            out.push(byte);
            at += 1;
        }
    }
    at
}
