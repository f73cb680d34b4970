//! The names that all formats share, so that one view can read several. Each comes from a field that
//! servers usually have, as it stands or through a rule that takes a part of it or changes its unit.
//! A rule gives `None` for a value that cannot be what the name says, which rejects the line.

use bstr::ByteSlice;

use self::Rule::*;
use crate::value::scan::starts_like;
use crate::value::web::RequestLine;
use crate::value::{Decimal, Number, NumberMarks, position_of, web};

/// How a common name's value follows from that of a field.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    AsIs,
    Client,
    /// Proxies write addresses there, or `unknown`, and never host names.
    Forwarded,
    Status,
    WithoutPort,
    UrlPath,
    UrlQuery,
    UrlHost,
    /// Apache's `%q` starts with the question mark.
    UnlessMark,
    UnlessDash,
    RequestMethod,
    RequestProtocol,
    RequestUrl,
    RequestPath,
    RequestQuery,
    RequestHost,
    StemAndQuery,
    /// W3C logs are in UTC, and do not say so.
    InUtc,
    /// CloudFront writes a space as `%20`, and IIS as `+`.
    WithSpaces,
    Seconds,
    /// A length of time in a unit of which a second has so many.
    PerSecond(u32),
    FirstNanoseconds,
    /// The W3C draft and CloudFront have seconds with decimals, and IIS whole milliseconds.
    TimeTaken,
    /// PostgreSQL's `duration: 1.5 ms  statement: ...`.
    StatementDuration,
}

pub const MILLISECONDS: Rule = PerSecond(1_000);
const MICROSECONDS: Rule = PerSecond(1_000_000);
const NANOSECONDS: Rule = PerSecond(1_000_000_000);

/// A common name, the fields that may hold it, best first, and how to derive it. `a+b` is two
/// fields joined by a space.
pub type Alias = (&'static str, &'static str, Rule);

pub const NAMES: [&str; 16] = [
    "time",
    "ip",
    "forwarded",
    "user",
    "request",
    "method",
    "url",
    "path",
    "query",
    "protocol",
    "status",
    "bytes",
    "referer",
    "agent",
    "vhost",
    "duration",
];

/// The variables of nginx, the labels of LTSV, and the keys of Caddy, Traefik, Envoy and netfilter.
pub const USUAL: &[Alias] = &[
    (
        "time",
        "time_local time_iso8601 msec start_time accept_date",
        AsIs,
    ),
    (
        "ip",
        "remote_addr client_ip remote_ip request.client_ip request.remote_ip ClientHost downstream_remote_address \
         remote_host SRC http_x_real_ip http_x_forwarded_for x_forwarded_for",
        Client,
    ),
    (
        "forwarded",
        "http_x_forwarded_for proxy_add_x_forwarded_for x_forwarded_for x-forwarded-for forwarded_for forwardedfor xff \
         request.headers.X-Forwarded-For",
        Forwarded,
    ),
    ("user", "remote_user", AsIs),
    (
        "method",
        "request_method request.method RequestMethod",
        AsIs,
    ),
    ("method", "request req", RequestMethod),
    ("url", "request_uri request.uri RequestPath", AsIs),
    ("url", "request req", RequestUrl),
    ("path", "request_uri request.uri RequestPath", UrlPath),
    ("path", "request req", RequestPath),
    ("path", "uri url", UrlPath),
    ("query", "args query_string", UnlessMark),
    ("query", "request_uri request.uri RequestPath", UrlQuery),
    ("query", "request req", RequestQuery),
    ("query", "url", UrlQuery),
    (
        "protocol",
        "server_protocol request.proto RequestProtocol",
        AsIs,
    ),
    ("protocol", "request req", RequestProtocol),
    (
        "status",
        "status_code response_code elb_status_code http_status DownstreamStatus",
        Status,
    ),
    // `bytes_read` is the response to HAProxy, and the request to Caddy, which also has `size`.
    (
        "bytes",
        "body_bytes_sent bytes_sent sent_bytes DownstreamContentSize size bytes_read",
        AsIs,
    ),
    (
        "referer",
        "http_referer http_referrer referrer request.headers.Referer",
        AsIs,
    ),
    (
        "agent",
        "http_user_agent user_agent user-agent ua request.headers.User-Agent request_User-Agent",
        AsIs,
    ),
    (
        "vhost",
        "host server_name http_host authority :authority host_header request.host RequestHost",
        WithoutPort,
    ),
    (
        "duration",
        "request_time_us duration_us reqtime_microsec",
        MICROSECONDS,
    ),
    ("duration", "request_time_ms duration_ms", MILLISECONDS),
    ("duration", "request_time reqtime rt", Seconds),
    ("duration", "duration_ns", NANOSECONDS),
    // Traefik's, which its other key tells from any other `Duration`.
    ("duration", "Duration+OriginDuration", FirstNanoseconds),
];

/// The common name that `name` spells, in any letter case.
pub fn name_of(name: &str) -> Option<&'static str> {
    let known = position_of(&NAMES, name).map(|index| NAMES[index]);
    known.or(name.eq_ignore_ascii_case("referrer").then_some("referer"))
}

/// The fields of `aliases` that may hold a common name, best first.
pub fn sources(aliases: &[Alias], name: &str) -> impl Iterator<Item = (&'static str, Rule)> {
    let rows = aliases.iter().filter(move |(common, ..)| *common == name);
    rows.flat_map(|&(_, fields, rule)| fields.split(' ').map(move |field| (field, rule)))
}

impl Rule {
    /// Appends what it derives from `value`.
    #[inline(always)]
    pub fn apply(self, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let part: &[u8] = match self {
            AsIs => value,
            Client | Forwarded if value.is_empty() => b"-",
            Client => web::logged_client(value)?,
            Forwarded => web::client(value)
                .filter(|&first| web::is_address(first) || matches!(first, b"-" | b"unknown"))?,
            Status => web::is_status(value).then_some(value)?,
            WithoutPort => web::without_port(value),
            UrlPath => web::path(value),
            UrlQuery => web::query(value),
            UrlHost => web::host(value).unwrap_or(b"-"),
            UnlessMark => value.strip_prefix(b"?").unwrap_or(value),
            UnlessDash if value == b"-" => b"",
            UnlessDash => value,
            RequestMethod => RequestLine::split(value).map_or(b"-", |line| &value[line.method]),
            RequestProtocol => (RequestLine::split(value).and_then(|line| line.protocol))
                .map_or(b"-", |protocol| &value[protocol]),
            RequestUrl => request_url(value).unwrap_or(b"-"),
            RequestPath => request_url(value).map_or(b"-", web::path),
            RequestQuery => request_url(value).map_or(b"-", web::query),
            RequestHost => request_url(value).and_then(web::host).unwrap_or(b"-"),
            StemAndQuery => return stem_and_query(value, out),
            InUtc => {
                value.replace_into(" ", "T", out);
                b"Z"
            }
            WithSpaces => return with_spaces(value, out),
            Seconds => return seconds(value, out),
            PerSecond(units) => return in_seconds(value, units, out),
            FirstNanoseconds => {
                return in_seconds(value.split_str(" ").next()?, 1_000_000_000, out);
            }
            TimeTaken if value.contains(&b'.') => return in_seconds(value, 1, out),
            TimeTaken => return in_seconds(value, 1_000, out),
            StatementDuration => {
                let (length, _) = value.strip_prefix(b"duration: ")?.split_once_str(" ms")?;
                return in_seconds(length, 1_000, out);
            }
        };
        out.extend_from_slice(part);
        Some(())
    }
}

#[inline]
fn request_url(request: &[u8]) -> Option<&[u8]> {
    RequestLine::split(request).map(|line| &request[line.url])
}

fn stem_and_query(both: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (stem, query) = both.rsplit_once_str(" ")?;
    out.extend_from_slice(stem);
    if !matches!(query, b"" | b"-") {
        out.push(b'?');
        out.extend_from_slice(query);
    }
    Some(())
}

fn with_spaces(value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    if value.contains_str("%20") || value.contains(&b' ') {
        out.extend(percent_encoding::percent_decode(value));
    } else {
        value.replace_into("+", " ", out);
    }
    Some(())
}

/// The sum in seconds of lengths of time between spaces. Servers write `-` or -1 for a step that
/// they never took, and then there is no total.
fn in_seconds(lengths: &[u8], per_second: u32, out: &mut Vec<u8>) -> Option<()> {
    let mut total = 0i128;
    for length in lengths.split(|&byte| byte == b' ') {
        if matches!(length, b"" | b"-" | b"-1" | b"null") {
            out.push(b'-');
            return Some(());
        }
        let length = Number::read(length, NumberMarks::Plain).and_then(Number::exact);
        total = total.checked_add(length.ok()?)?;
    }
    Decimal(total / i128::from(per_second)).write(out);
    Some(())
}

fn seconds(value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    if value.len() != 5 || !starts_like(value, b"9.999") {
        return in_seconds(value, 1, out);
    }
    // As nginx writes them, they are in their shortest spelling but for the zeros at the end.
    let kept = (2..5).fold(1, |kept, at| if value[at] == b'0' { kept } else { at + 1 });
    out.extend_from_slice(value);
    out.truncate(out.len() + kept - value.len());
    Some(())
}
