//! `cidr`, `host` and `param`, which take a part of an address or a URL.

use std::{io::Write, net::IpAddr};

use bstr::ByteSlice;
use ipnet::{Ipv4Net, Ipv6Net};

use crate::value::scan::find;
use crate::value::web;

/// The digits of each octet, and in the last byte how many they are.
static OCTETS: [[u8; 4]; 256] = {
    let mut all = [[0; 4]; 256];
    let mut octet = 0_u8;
    loop {
        let [hundreds, tens, ones] = [
            b'0' + octet / 100,
            b'0' + octet / 10 % 10,
            b'0' + octet % 10,
        ];
        all[octet as usize] = match octet {
            0..10 => [ones, 0, 0, 1],
            10..100 => [tens, ones, 0, 2],
            _ => [hundreds, tens, ones, 3],
        };
        if octet == u8::MAX {
            break all;
        }
        octet += 1;
    }
};

/// Writes the network of an address, which may have a port or lead a forwarded-for list.
pub fn cidr(value: &[u8], v4: u8, v6: u8, out: &mut Vec<u8>) -> Option<()> {
    match web::address(value)? {
        IpAddr::V4(address) => {
            let mut text = [0; 20];
            let mut len = 0;
            let [a, b, c, d] = Ipv4Net::new(address, v4).ok()?.network().octets();
            for (octet, after) in [a, b, c, d, v4].into_iter().zip(*b".../ ") {
                let digits @ [.., count] = OCTETS[usize::from(octet)];
                text[len..][..4].copy_from_slice(&digits);
                len += usize::from(count % 4);
                text[len] = after;
                len += 1;
            }
            // A copy of fixed length needs no call.
            out.extend_from_slice(&text);
            out.truncate(out.len() - text.len() + len - 1);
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
