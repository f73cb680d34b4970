//! `cidr`, `host` and `param`, which take a part of an address or a URL.

use std::{io::Write, net::IpAddr};

use bstr::ByteSlice;
use ipnet::{Ipv4Net, Ipv6Net};

use crate::value::scan::find;
use crate::value::web;

/// Writes the network of an address, which may have a port or lead a forwarded-for list.
pub fn cidr(value: &[u8], v4: u8, v6: u8, out: &mut Vec<u8>) -> Option<()> {
    // Whole octets are kept as they are written.
    let rest = match v4 {
        8 => "0.0.0/8",
        16 => "0.0/16",
        24 => "0/24",
        _ => "",
    };
    if !rest.is_empty()
        && let Some(dots) = web::dots_of_ipv4(value)
    {
        out.extend_from_slice(&value[..=dots[usize::from(v4 / 8 - 1)]]);
        out.extend_from_slice(rest.as_bytes());
        return Some(());
    }
    match web::address(value)? {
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
