//! The parts of what web servers log: a client's address, a request line and a URL. Visitors choose
//! this text, and servers log it however malformed, so it is cut apart as it stands, where a URL
//! library would refuse or normalise it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;

use bstr::ByteSlice;

use super::scan::{all_digits, find, matches, padded, skip, within, without_last_spaces};

/// The address in `text`, which may have a port or lead a forwarded-for list.
#[inline(always)]
pub fn address(text: &[u8]) -> Option<IpAddr> {
    plain_ipv4(text)
        .map(IpAddr::V4)
        .or_else(|| any_address(text))
}

/// What the standard parser gives, several times as fast.
#[inline(always)]
fn plain_ipv4(text: &[u8]) -> Option<Ipv4Addr> {
    let [first, second, third] = dots_of_ipv4(text)?;
    let mut bytes = [0; 20];
    bytes[3..19].copy_from_slice(&padded(text));
    let octet = |start: usize, end: usize| {
        let word = u32::from_le_bytes(*bytes[end % 16..].first_chunk()?);
        let digits = word & 0x000f_0f0f & u32::MAX << (8 * (start + 3 - end));
        // One product adds up the hundreds, tens and ones in its third byte.
        Some((digits.wrapping_mul(100 << 16 | 10 << 8 | 1) >> 16) as u8)
    };
    Some(Ipv4Addr::new(
        octet(0, first)?,
        octet(first + 1, second)?,
        octet(second + 1, third)?,
        octet(third + 1, text.len())?,
    ))
}

/// Where its dots are, if `text` is an address in its usual spelling, without zeros in front.
#[inline(always)]
pub fn dots_of_ipv4(text: &[u8]) -> Option<[usize; 3]> {
    let block = padded(text);
    let digits = within(&block, b'0', b'9');
    let zeros_in_front = matches(&block, [b'0']) & digits >> 1 & !(digits << 1);
    let mut dots = matches(&block, [b'.']);
    let next_dot = |_| {
        let at = dots.trailing_zeros() as usize;
        dots &= dots - 1;
        at
    };
    (zeros_in_front == 0 && ipv4_length(&block) == Some(text.len()))
        .then(|| std::array::from_fn(next_dot))
}

fn any_address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(first_of_list(text)).ok()?;
    let address = (text.parse::<IpAddr>().ok())
        .or_else(|| Some(text.parse::<SocketAddr>().ok()?.ip()))
        .or_else(|| {
            text.trim_matches(['[', ']'])
                .split('%')
                .next()?
                .parse()
                .ok()
        })?;
    Some(address.to_canonical())
}

fn first_of_list(text: &[u8]) -> &[u8] {
    text[..find(text, 0, [b',']).unwrap_or(text.len())].trim_ascii()
}

/// The address or host name in `text`, without its port. `None` if it is neither, nor what servers
/// write for a client that has none.
#[inline]
pub fn client(text: &[u8]) -> Option<&[u8]> {
    if is_ipv4(text) {
        return Some(text);
    }
    let text = first_of_list(text);
    let is_local = text.starts_with(b"unix:") || text.starts_with(b"envoy://");
    if matches!(text, b"-" | b"@" | b"[local]") || is_local || is_ipv6(text) {
        return Some(text);
    }
    match without_port(text) {
        [b'[', inner @ .., b']'] => is_ipv6(inner).then_some(inner),
        host => (is_address(host) || is_host_name(host)).then_some(host),
    }
}

/// A [`client`], or what a log that hides its clients has in that place.
#[inline]
pub fn logged_client(text: &[u8]) -> Option<&[u8]> {
    client(text).or_else(|| is_disguised(text).then_some(text))
}

/// Such as `192.0.2.***`, `2001:db8::x`, `192.0.2.0/24`, `_` or a hash in base64.
#[cold]
fn is_disguised(text: &[u8]) -> bool {
    let unmask = |&byte: &u8| if b"*xX".contains(&byte) { b'0' } else { byte };
    let address = match memchr::memchr(b'/', text) {
        Some(slash) if all_digits(&text[slash + 1..]) => &text[..slash],
        _ => text,
    };
    let digits = text.trim_end_with(|c| c == '=');
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
    let is_hash = digits.len() >= 20 || text.len().is_multiple_of(4) && digits.len() < text.len();
    is_address(&Vec::from_iter(address.iter().map(unmask)))
        || text == b"_"
        || is_hash && digits.len() > 4 && digits.iter().all(is_digit)
}

#[inline]
pub fn is_address(text: &[u8]) -> bool {
    is_ipv4(text) || is_ipv6(text)
}

#[inline]
fn is_ipv4(text: &[u8]) -> bool {
    ipv4_length(text) == Some(text.len())
}

/// The length of the digits and dots that `text` starts with, if they are an address. Unlike the standard
/// parser, this takes zeros in front, as in `010.000.000.001`. It has no branch for each byte, which
/// the processor could not guess.
#[inline(always)]
pub fn ipv4_length(text: &[u8]) -> Option<usize> {
    let block = padded(text);
    let digits = within(&block, b'0', b'9');
    let dots = matches(&block, [b'.']);
    let length = (digits | dots).trailing_ones();
    let digits = digits & !(u64::MAX << length);
    let dots = dots & !(u64::MAX << length);
    let hundreds = digits & digits >> 1 & digits >> 2;
    let over_five = within(&block, b'6', b'9');
    let over_55 = over_five | matches(&block, [b'5']) & over_five >> 1;
    let over_255 = within(&block, b'3', b'9') | matches(&block, [b'2']) & over_55 >> 1;
    let faults = hundreds & (over_255 | hundreds >> 1) | dots & !(digits << 1 & digits >> 1);
    let without_lowest = |bits: u64| bits & bits.wrapping_sub(1);
    let third_dot = without_lowest(without_lowest(dots));
    (faults == 0 && third_dot != 0 && without_lowest(third_dot) == 0).then_some(length as usize)
}

pub fn is_ipv6(text: &[u8]) -> bool {
    let unzoned = &text[..find(text, 0, [b'%']).unwrap_or(text.len())];
    str::from_utf8(unzoned).is_ok_and(|text| text.parse::<Ipv6Addr>().is_ok())
}

fn is_host_name(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_alphabetic)
        && text
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(byte))
}

pub fn without_port(host: &[u8]) -> &[u8] {
    match memchr::memrchr(b':', host) {
        Some(colon) if all_digits(&host[colon + 1..]) && !is_ipv6(host) => &host[..colon],
        _ => host,
    }
}

/// Up to three digits, or what servers write when they sent no response.
#[inline]
pub fn is_status(text: &[u8]) -> bool {
    text.len() <= 3 && all_digits(text) || matches!(text, b"-" | b"-1")
}

/// Where the parts of `METHOD url [protocol]` are.
pub struct RequestLine {
    pub method: Range<usize>,
    pub url: Range<usize>,
    pub protocol: Option<Range<usize>>,
}

impl RequestLine {
    /// `None` for anything else, such as TLS sent to a plain port, or a proxy's `- - -`.
    #[inline(always)]
    pub fn split(request: &[u8]) -> Option<RequestLine> {
        let usual = if request.starts_with(b"GET") { 3 } else { 0 };
        let method_end = skip(request, usual, |byte| {
            byte.is_ascii_alphabetic() || matches!(byte, b'-' | b'_')
        });
        if method_end == 0
            || request.len() < method_end + 2
            || request[method_end] != b' '
            || request[0] == b'-'
        {
            return None;
        }
        let protocol_length = match request[method_end..] {
            [.., b' ', b'H', b'T', b'T', b'P', b'/', _, b'.', _] => Some(8),
            [.., b' ', b'H', b'T', b'T', b'P', b'/', _] => Some(6),
            _ => None,
        };
        let protocol = protocol_length.map(|length| request.len() - length..request.len());
        let url_end = protocol
            .as_ref()
            // Tomcat keeps the space before a protocol that is not there.
            .map_or_else(
                || without_last_spaces(request).len(),
                |protocol| protocol.start - 1,
            );
        Some(RequestLine {
            method: 0..method_end,
            url: method_end + 1..url_end.max(method_end + 1),
            protocol,
        })
    }
}

/// The `host:port` of a URL that has one, and what follows it. `CONNECT` names nothing else.
fn split_authority(url: &[u8]) -> Option<(&[u8], &[u8])> {
    let scheme_end = skip(url, 0, |byte| {
        byte.is_ascii_alphanumeric() || b"+-.".contains(byte)
    });
    match url[scheme_end..].strip_prefix(b"://") {
        Some(rest) if scheme_end > 0 => {
            Some(rest.split_at(find(rest, 0, *b"/?#").unwrap_or(rest.len())))
        }
        _ => (without_port(url).len() < url.len() && client(url).is_some()).then_some((url, b"-")),
    }
}

/// A URL without its scheme, host and query.
#[inline]
pub fn path(url: &[u8]) -> &[u8] {
    let url = &url[..find(url, 0, [b'?']).unwrap_or(url.len())];
    if url.starts_with(b"/") {
        return url;
    }
    match split_authority(url) {
        Some((_, b"")) => b"/",
        Some((_, path)) => path,
        None => match url.find_byte(b'/') {
            // Some proxies write the host with no scheme.
            Some(slash) if url[..slash].contains(&b'.') && client(&url[..slash]).is_some() => {
                &url[slash..]
            }
            _ => url,
        },
    }
}

pub fn query(url: &[u8]) -> &[u8] {
    find(url, 0, [b'?']).map_or(b"", |mark| &url[mark + 1..])
}

/// The host of a URL, without user and port. A bare host name is its own host.
pub fn host(url: &[u8]) -> Option<&[u8]> {
    let authority = match (split_authority(url), url.strip_prefix(b"//")) {
        (Some((authority, _)), _) => authority,
        (_, rest) => {
            let rest = rest.unwrap_or(url);
            client(&rest[..find(rest, 0, *b"/?#").unwrap_or(rest.len())])?
        }
    };
    let host = without_port(authority.rsplit_str("@").next()?);
    let bare = host
        .strip_prefix(b"[")
        .and_then(|inner| inner.strip_suffix(b"]"));
    Some(bare.unwrap_or(host)).filter(|host| !host.is_empty())
}

/// Appends `text` with its `%20` and `+` decoded.
pub fn decode_form(text: &[u8], out: &mut Vec<u8>) {
    for (index, part) in text.split_str("+").enumerate() {
        out.extend((index > 0).then_some(b' '));
        out.extend(percent_encoding::percent_decode(part));
    }
}
