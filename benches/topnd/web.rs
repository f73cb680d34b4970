//! `report` beside GoAccess, and the pages of `serve` on a file and on two days of a quiet site.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::bench::Target::{AtLeast, AtMost};
use crate::bench::{Bench, Measured};
use crate::requests::{DAY, evenly, now};

pub fn report(bench: &Bench) -> Result<()> {
    let lines = bench.write_two_days("timed", 1_000_000)?;
    println!(
        "\n# A report on {lines} `timed` lines. GoAccess reads them without and with their durations"
    );
    let formats = [
        ("--input combined", "COMBINED"),
        ("", r#"%h %^[%d:%t %^] "%r" %s %b "%R" "%u" %T"#),
    ];
    for (ours, theirs) in formats {
        let ours = format!("topnd report {ours} timed --to page.html");
        if !bench.has("command -v goaccess") {
            bench.compare([ours])?;
            continue;
        }
        let theirs = format!(
            "goaccess timed --no-progress --log-format '{theirs}' --date-format %d/%b/%Y --time-format %T -o peer.html 2>/dev/null"
        );
        let [ours, theirs] = bench.compare([ours, theirs])?;
        bench.report(
            "GoAccess / topnd",
            theirs.seconds / ours.seconds,
            AtLeast(40.0),
        );
    }
    let lines = bench.write_two_days("timed", 10_000_000)?;
    let large = bench.once("topnd report timed --to page.html")?;
    println!("  {large}  {lines} lines");
    bench.report("peak MB", large.peak_mb, AtMost(200.0));
    bench.remove("timed page.html peer.html")?;
    report_on_years(bench)
}

/// Every file touches every day, which makes the most runs.
fn report_on_years(bench: &Bench) -> Result<()> {
    for host in 0..24 {
        let times = evenly(bench.scaled(60_000), 3 * 365 * DAY, now());
        bench.append_requests(&format!("host{host}.log"), times, host)?;
    }
    let mut figures = Vec::new();
    for (megabytes, threads) in [(200, 2), (200, 16), (32, 2)] {
        let measured = bench.once(&format!(
            "topnd report --memory {megabytes}MB -w {threads} host*.log --to page.html"
        ))?;
        println!("  {measured}  three years in 24 files, {megabytes}MB and {threads} threads");
        bench.report("peak MB", measured.peak_mb, AtMost(megabytes.into()));
        figures.push(bench.once("grep -o '<main.*</main>' page.html")?.output);
    }
    ensure!(
        figures.iter().all(|page| *page == figures[0]),
        "the reports differ"
    );
    bench.remove("host*.log page.html")
}

pub fn pages(bench: &Bench) -> Result<()> {
    ensure!(bench.has("command -v curl"), "this needs curl");
    let lines = bench.write_two_days("timed", 1_000_000)?;
    println!("\n# Pages after a click, on a file of {lines} `timed` lines");
    let [client, path, route] = ["ip", "path", "path|route"].map(|key| {
        let row = bench.once(&format!("topnd top -n 1 -k '{key}' timed | cut -f2"))?;
        anyhow::Ok(format!("where={key}={}", row.output.trim()))
    });
    let [client, path, route] = [client?, path?, route?];
    let clicks = [
        String::new(),
        client.clone(),
        client.replace("ip=", "ip!="),
        route.clone(),
        "where=status=200".into(),
        "where=agent|browser=Chrome".into(),
    ];
    time_pages(bench, "timed", &clicks, 1000.0)?;
    let ago = |seconds| jiff::Timestamp::from_second(now() - seconds);
    let drag = format!("since={}&until={}", ago(7200)?, ago(3600)?);
    time_pages(bench, "timed", &[drag], 1000.0)?;

    let lines = bench.write_two_days("timed", 2 * DAY * 20)?;
    println!("\n# Pages on {lines} `timed` lines over two days, in the shipped views");
    bench.once("topnd ingest -c $PROJECT/conf.json timed")?;
    let last_hour = clicks.map(|click| format!("since=1h&{click}"));
    time_pages(bench, "--logs", &last_hour, 300.0)?;
    time_pages(bench, "", &last_hour[..5], 300.0)?;
    let of_views = [
        String::new(),
        "since=24h&vs=1d".into(),
        "view=requests".into(),
        "view=requests&by=path".into(),
        "view=paths&grep=abc|/12".into(),
        format!("view=paths&{path}"),
        client,
        route,
    ];
    time_pages(bench, "", &of_views, 1000.0)?;
    bench.remove("store timed")
}

fn time_pages(bench: &Bench, options: &str, pages: &[String], most_ms: f64) -> Result<()> {
    let mut server = bench
        .command(&format!("exec topnd serve --listen 127.0.0.1:0 {options}"))
        .stdout(Stdio::piped())
        .spawn()?;
    let link = server
        .stdout
        .take()
        .and_then(|out| BufReader::new(out).lines().next());
    let measured = link
        .context("no link")
        .and_then(|link| fetch(bench, &link?, pages));
    server.kill()?;
    server.wait()?;
    let mut slowest = 0.0_f64;
    for (page, measured) in pages.iter().zip(measured?) {
        println!("  {:5.0} ms  /?{page}", measured.seconds * 1e3);
        slowest = slowest.max(measured.seconds * 1e3);
    }
    let what = format!("the slowest page of `serve {options}`, in ms");
    bench.report(&what, slowest, AtMost(most_ms));
    Ok(())
}

fn fetch(bench: &Bench, link: &str, pages: &[String]) -> Result<Vec<Measured>> {
    let (url, token) = link.split_once("?token=").context("no token")?;
    bench.rounds(pages.len(), |page| {
        bench.once(&format!(
            "curl -sf -H 'Authorization: Bearer {token}' '{url}?{}'",
            pages[page]
        ))
    })
}
