//! The `timed` workload: an access log with each request's duration, at any given times.
//! `json` and `csv` are the same requests.
//!
//! Clients are Zipf over 200,000. A path is one of 2,000 routes and an id, both Zipf, and each
//! route has its own typical duration with a long tail.

use std::io::Write;
use std::net::Ipv4Addr;

use anyhow::Result;
use fastrand::Rng;
use jiff::Timestamp;

use crate::workload::{Workload, zipf};

pub const DAY: i64 = 86_400;

pub fn now() -> i64 {
    Timestamp::now().as_second()
}

/// `lines` times, spread evenly over the `seconds` before `end`.
pub fn evenly(lines: i64, seconds: i64, end: i64) -> impl Iterator<Item = i64> {
    (0..lines).map(move |line| end - (lines - line) * seconds / lines)
}

pub fn write(times: impl IntoIterator<Item = i64>, seed: u64, out: &mut impl Write) -> Result<()> {
    write_as(Workload::Timed, times, seed, out)
}

pub fn write_as(
    workload: Workload,
    times: impl IntoIterator<Item = i64>,
    seed: u64,
    out: &mut impl Write,
) -> Result<()> {
    let spelling = match workload {
        Workload::Timed => "%d/%b/%Y:%H:%M:%S +0000",
        _ => "%Y-%m-%dT%H:%M:%SZ",
    };
    if workload == Workload::Csv {
        writeln!(out, "time,ip,agent,path,status,bytes,took")?;
    }
    let (mut rng, mut spelt) = (Rng::with_seed(seed), (0, String::new()));
    for time in times {
        if spelt.0 != time {
            let text = Timestamp::from_second(time)?.strftime(spelling);
            spelt = (time, text.to_string());
        }
        let client = Rng::with_seed(zipf(&mut rng, 200_000)).u32(..1 << 24);
        let mut route = Rng::with_seed(zipf(&mut rng, 2000));
        let name: String = (0..8).map(|_| route.char('g'..='z')).collect();
        let millis = route.u64(1..=20) * zipf(&mut rng, 300) + rng.u64(..20);
        let rare = [304, 301, 404, 500, 503].get(rng.usize(..16));
        let (time, ip) = (&spelt.1, Ipv4Addr::from(10 << 24 | client));
        let path = format!("/api/{name}/{}", zipf(&mut rng, 100_000));
        let (status, bytes) = (rare.unwrap_or(&200), rng.u32(..50_000));
        let agent = format!(
            "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0",
            100 + zipf(&mut rng, 40)
        );
        let took = format!("{}.{:03}", millis / 1000, millis % 1000);
        match workload {
            Workload::Json => writeln!(
                out,
                r#"{{"time":"{time}","level":"info","request":{{"ip":"{ip}","method":"GET","agent":"{agent}","path":"{path}"}},"status":{status},"bytes":{bytes},"took":{took}}}"#
            ),
            Workload::Csv => writeln!(
                out,
                r#"{time},{ip},"{agent}",{path},{status},{bytes},{took}"#
            ),
            _ => writeln!(
                out,
                r#"{ip} - - [{time}] "GET {path} HTTP/1.1" {status} {bytes} "-" "{agent}" {took}"#
            ),
        }?;
    }
    Ok(out.flush()?)
}
