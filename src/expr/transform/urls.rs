//! `cidr`, `host` and `param`, which take a part of an address or a URL.

use std::{io::Write, net::IpAddr};

use bstr::ByteSlice;
use ipnet::{Ipv4Net, Ipv6Net};

use crate::value::scan::find;
use crate::value::web;

/// Writes the network of an address, which may have a port or lead a forwarded-for list.
pub fn cidr(value: &[u8], v4: u8, v6: u8, out: &mut Vec<u8>) -> Option<()> {
    match web::address(value)? {
        IpAddr::V4(address) => {
            for octet in Ipv4Net::new(address, v4).ok()?.network().octets() {
                push_octet(octet, out);
            }
            out.pop();
            out.push(b'/');
            push_octet(v4, out);
            out.pop();
            Some(())
        }
        IpAddr::V6(address) => write!(out, "{}", Ipv6Net::new(address, v6).ok()?.trunc()).ok(),
    }
}

/// Appends it with a dot, and has no branch on its length.
#[inline(always)]
fn push_octet(octet: u8, out: &mut Vec<u8>) {
    let digits = u32::from_le_bytes([octet / 100, octet / 10 % 10, octet % 10, 0]);
    let zeros = usize::from(octet < 100) + usize::from(octet < 10);
    let text = (digits | u32::from_le_bytes(*b"000.")) >> (8 * zeros);
    out.extend_from_slice(&text.to_le_bytes());
    out.truncate(out.len() - zeros);
}

pub fn host(url: &[u8], out: &mut Vec<u8>) {
    let host = web::host(url).unwrap_or(b"-");
    out.extend(host.iter().map(u8::to_ascii_lowercase));
}

/// Writes the first value of a parameter, decoded, from a URL or a bare query string.
pub fn param(value: &[u8], name: &str, out: &mut Vec<u8>) {
    let value = &value[..find(value, 0, [b'#']).unwrap_or(value.len())];
    let is_url = find(value, 0, *b"/?=&").is_some_and(|at| matches!(value[at], b'/' | b'?'));
    for pair in if is_url { web::query(value) } else { value }.split_str("&") {
        let (written, value) = pair.split_once_str("=").unwrap_or((pair, b""));
        let start = out.len();
        web::decode_form(written, out);
        let is_it = out[start..] == *name.as_bytes();
        out.truncate(start);
        if is_it {
            return web::decode_form(value, out);
        }
    }
    out.push(b'-');
}
