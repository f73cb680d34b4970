//! Percentiles and distinct counts beside the peers, and what they cost a store.

use std::fs::File;
use std::io::BufWriter;

use anyhow::{Result, ensure};

use crate::counting::{ask_peer, present_peers};
use crate::measure::Bench;
use crate::measure::Target::AtMost;
use crate::requests::{self, DAY, evenly, now};

pub const FORMAT: &str = "--log-format '$remote_addr - $remote_user [$time_local] \"$request\" $status \
    $body_bytes_sent \"$http_referer\" \"$http_user_agent\" $request_time'";

pub fn run(bench: &Bench) -> Result<()> {
    let lines = if bench.full { 5_000_000 } else { 500_000 };
    println!("\n# Measures, on {lines} `timed` lines over two days");
    let file = File::create(bench.path("timed"))?;
    requests::write(
        evenly(lines, 2 * DAY, now()),
        bench.seed,
        &mut BufWriter::new(&file),
    )?;
    file.sync_all()?;
    for (name, options, target) in [
        ("p99", "-k 'path|route' -m 'p99(request_time)'", 1.0),
        ("distinct", "-k ip -m 'distinct(path)'", 0.7),
    ] {
        let top = format!("topnd top -n 100 {FORMAT} {options} timed");
        let [topnd] = bench.compare([top])?;
        let mut fastest = f64::INFINITY;
        for peer in present_peers(bench) {
            let measured = bench
                .rounds(1, |_| ask_peer(bench, peer, "timed", name))?
                .remove(0);
            println!("  {measured}  {peer}");
            let figures = |output: &str| -> Vec<f64> {
                let first = output.lines().filter_map(|line| line.split('\t').next());
                first.filter_map(|figure| figure.parse().ok()).collect()
            };
            ensure!(
                figures(&measured.output) == figures(&topnd.output),
                "{peer} disagrees"
            );
            fastest = fastest.min(measured.seconds);
        }
        if fastest.is_finite() {
            bench.report(
                "topnd / the faster peer",
                topnd.seconds / fastest,
                AtMost(target),
            );
        }
    }
    for measures in [
        "count",
        "avg(request_time)",
        "share(status>=500)",
        "p99(request_time)",
        "p99(request_time|round(2))",
        "distinct(ip)",
    ] {
        bench.remove("store")?;
        bench.once(&format!(
            "topnd ingest {FORMAT} -k 'path|route' -m '{measures}' timed && topnd compact"
        ))?;
        let query = bench.once("topnd query -n 100 --since 1d")?;
        println!(
            "  {:6.1} MB stored; a day in {query}  {measures}",
            bench.store_bytes() as f64 / 1e6
        );
    }
    bench.remove("store timed")
}
