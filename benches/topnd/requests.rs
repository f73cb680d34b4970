//! The `timed` workload: an access log with each request's duration, at any given times.
//!
//! Clients are Zipf over 200,000. A path is one of 2,000 routes and an id, both Zipf, and each
//! route has its own typical duration with a long tail.

use std::io::Write;
use std::net::Ipv4Addr;

use anyhow::Result;
use fastrand::Rng;
use jiff::Timestamp;

use crate::workload::zipf;

pub const DAY: i64 = 86_400;

pub fn now() -> i64 {
    Timestamp::now().as_second()
}

/// `lines` times, spread evenly over the `seconds` before `end`.
pub fn evenly(lines: i64, seconds: i64, end: i64) -> impl Iterator<Item = i64> {
    (0..lines).map(move |line| end - (lines - line) * seconds / lines)
}

pub fn write(times: impl IntoIterator<Item = i64>, seed: u64, out: &mut impl Write) -> Result<()> {
    let (mut rng, mut spelt) = (Rng::with_seed(seed), (0, String::new()));
    for time in times {
        if spelt.0 != time {
            let text = Timestamp::from_second(time)?.strftime("%d/%b/%Y:%H:%M:%S +0000");
            spelt = (time, text.to_string());
        }
        let client = Rng::with_seed(zipf(&mut rng, 200_000)).u32(..1 << 24);
        let mut route = Rng::with_seed(zipf(&mut rng, 2000));
        let name: String = (0..8).map(|_| route.char('g'..='z')).collect();
        let millis = route.u64(1..=20) * zipf(&mut rng, 300) + rng.u64(..20);
        let rare = [304, 301, 404, 500, 503].get(rng.usize(..16));
        writeln!(
            out,
            "{} - - [{}] \"GET /api/{name}/{} HTTP/1.1\" {} {} \"-\" \"Mozilla/5.0 (X11; Linux x86_64) \
             AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0\" {}.{:03}",
            Ipv4Addr::from(10 << 24 | client),
            spelt.1,
            zipf(&mut rng, 100_000),
            rare.unwrap_or(&200),
            rng.u32(..50_000),
            100 + zipf(&mut rng, 40),
            millis / 1000,
            millis % 1000,
        )?;
    }
    Ok(out.flush()?)
}
