//! What measures cost a store.

use std::fs::File;
use std::io::BufWriter;

use anyhow::Result;

use crate::measure::Bench;
use crate::requests::{self, DAY, evenly, now};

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
            "topnd ingest -k 'path|route' -m '{measures}' timed && topnd compact"
        ))?;
        let query = bench.once("topnd query -n 100 --since 1d")?;
        println!(
            "  {:6.1} MB stored; a day in {query}  {measures}",
            bench.store_bytes() as f64 / 1e6
        );
    }
    bench.remove("store timed")
}
