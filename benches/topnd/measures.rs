//! What measures cost a store.

use anyhow::Result;

use crate::measure::Bench;

pub fn run(bench: &Bench) -> Result<()> {
    let lines = bench.write_timed(5_000_000)?;
    println!("\n# Measures, on {lines} `timed` lines over two days");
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
