//! Both pages in Chromium, driven through ChromeDriver with a real pointer and real keys.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::common::{Process, Sandbox, eventually};
use crate::{
    DAY, Server, hostile_values, instant, now, requests, store_of_hostile_keys, store_of_requests,
};

/// The key and the first figure of each row of the first table, as `query` prints them.
const ROWS: &str = "return [...document.querySelector('tbody').rows].map((row) =>
    `${row.querySelector('.first').textContent.trim().replaceAll(',', '')}\\t${row.cells[0].textContent}\\n`).join('')";
/// Whatever a key could have added to a page or run in it.
const INTRUDERS: &str = "return document.querySelectorAll('img, i, body script, [onload], [onerror], [href^=javascript]').length
    + (window.hit ?? 0)";
const OVERFLOWS: &str =
    "return document.documentElement.scrollWidth > document.documentElement.clientWidth";

struct Browser {
    sandbox: Sandbox,
    /// The URL that commands go to.
    session: String,
    _driver: Process,
}

impl Browser {
    fn start() -> Browser {
        let sandbox = Sandbox::new();
        let mut command = sandbox.program("chromedriver");
        let mut driver = command
            .arg("--port=0")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap())
            .lines()
            .map(Result::unwrap);
        let started = lines
            .find(|line| line.contains("started successfully"))
            .unwrap();
        let port = started.trim_end_matches('.').rsplit(' ').next().unwrap();
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --window-size=1280,900";
        let as_root = rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox");
        let wanted = json!({
            "goog:chromeOptions": {"args": Vec::from_iter(flags.split_whitespace().chain(as_root))},
            "goog:loggingPrefs": {"browser": "ALL"},
        });
        let mut browser = Browser {
            sandbox,
            session: format!("http://127.0.0.1:{port}/session"),
            _driver: Process(driver),
        };
        let session = browser.send("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn send(&self, command: &str, body: Value) -> Value {
        let (mut curl, url) = (
            self.sandbox.program("curl"),
            format!("{}{command}", self.session),
        );
        let reply = curl
            .args(["-s", "--data-binary", &body.to_string(), &url])
            .output()
            .unwrap();
        let value = serde_json::from_slice::<Value>(&reply.stdout).unwrap()["value"].take();
        assert!(value.get("error").is_none(), "{command} {body}: {value}");
        value
    }

    fn open(&self, url: &str) {
        self.send("/url", json!({"url": url}));
    }

    #[track_caller]
    fn run(&self, script: &str) -> Value {
        self.send("/execute/sync", json!({"script": script, "args": []}))
    }

    #[track_caller]
    fn find(&self, selector: &str) -> Value {
        self.send(
            "/element",
            json!({"using": "css selector", "value": selector}),
        )
    }

    #[track_caller]
    fn act_on(&self, selector: &str, action: &str, body: Value) {
        let element = self.find(selector);
        let id = element.as_object().unwrap().values().next().unwrap();
        self.send(&format!("/element/{}/{action}", id.as_str().unwrap()), body);
    }

    #[track_caller]
    fn click(&self, selector: &str) {
        self.act_on(selector, "click", json!({}));
    }

    /// Waits for a page whose address has the parameter, and returns its value.
    #[track_caller]
    fn parameter(&self, name: &str) -> String {
        let script = format!(
            "return document.readyState == 'complete' && new URL(location).searchParams.get('{name}')"
        );
        eventually(true, || self.run(&script).is_string());
        self.run(&script).as_str().unwrap().to_owned()
    }

    /// Nothing was logged, nothing is wider than a phone, and no key has become an element.
    #[track_caller]
    fn assert_sound(&self) {
        assert_eq!(self.send("/se/log", json!({"type": "browser"})), json!([]));
        assert_eq!(self.run(INTRUDERS), 0);
        let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true});
        self.send(
            "/goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": phone}),
        );
        assert_eq!(self.run(OVERFLOWS), false);
        self.send(
            "/goog/cdp/execute",
            json!({"cmd": "Emulation.clearDeviceMetricsOverride", "params": {}}),
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self
            .sandbox
            .program("curl")
            .args(["-s", "-X", "DELETE", &self.session])
            .output();
    }
}

#[test]
#[ignore = "needs chromium, chromium-driver and curl"]
fn the_live_page_drills_zooms_compares_searches_refreshes_and_pauses() {
    let (sandbox, browser) = (store_of_requests(), Browser::start());
    let server = Server::start(&sandbox, &[]);
    let query = |flags: &str| json!(sandbox.shell(&format!("topnd query {flags}")).ok());
    browser.open(&server.link);
    assert_eq!(browser.run("return location.search + document.cookie"), "");
    assert_eq!(browser.run(ROWS), query(""));
    browser.assert_sound();

    browser.click(".views a[href$=clients]");
    browser.click("tbody tr:nth-child(2) .first");
    let client = format!(
        "--view requests --by path --where '{}'",
        browser.parameter("where")
    );
    assert_eq!(browser.run(ROWS), query(&client));

    let plot = browser.find(".plot");
    let to = |x| json!({"type": "pointerMove", "origin": plot, "x": x, "y": 0});
    let press = |kind| json!({"type": kind, "button": 0});
    let drag = [to(300), press("pointerDown"), to(100), press("pointerUp")];
    browser.send(
        "/actions",
        json!({"actions": [{"type": "pointer", "id": "mouse", "actions": drag}]}),
    );
    let [since, until] = ["since", "until"].map(|name| browser.parameter(name));
    assert!(instant(now() - DAY) < since && since < until && until < instant(now() - DAY / 4));
    let zoomed = query(&format!("{client} --since {since} --until {until}"));
    assert!(browser.run(ROWS) == zoomed && zoomed != query(&client));
    browser.click("#compare a");
    assert_eq!(browser.parameter("vs"), "1d");
    browser.find("polyline");
    browser.assert_sound();
    (0..2).for_each(|_| drop(browser.send("/back", json!({}))));
    assert_eq!(browser.run(ROWS), query(&client));

    browser.click(".views a[href$=bytes]");
    browser.click("option[value=count]");
    assert_eq!(browser.parameter("measure"), "count");
    browser.act_on("[type=search]", "value", json!({"text": "2\\.1\u{e007}"}));
    assert_eq!(browser.parameter("grep"), r"2\.1");
    let found = r"--view bytes -m count -g '2\.1' -n 25";
    let before = query(found);
    assert_eq!(browser.run(ROWS), before);

    let add_lines = || {
        sandbox.append("log", requests(200, now() - 60, 1));
        sandbox.ok(&["ingest", "-c", "conf.json", "log"]);
    };
    add_lines();
    let after = query(found);
    assert_ne!(after, before);
    eventually(after.clone(), || browser.run(ROWS));
    browser.click("#pause");
    browser.parameter("pause");
    add_lines();
    browser.run("return new Promise((done) => setTimeout(done, 6000))");
    assert_eq!(browser.run(ROWS), after);
    browser.assert_sound();

    browser.click("#pause");
    drop(server);
    eventually(false, || {
        browser.run("return document.getElementById('trouble').hidden") == true
    });
}

#[test]
#[ignore = "needs chromium, chromium-driver and curl"]
fn hostile_keys_are_text_on_both_pages_and_a_report_makes_no_request() {
    let (sandbox, browser) = (store_of_hostile_keys(), Browser::start());
    let server = Server::start(&sandbox, &[]);
    browser.open(&server.link);
    browser.assert_sound();
    for (row, value) in (1..5).zip(hostile_values()) {
        browser.open(&format!("http://{}/?view=pairs", server.host));
        browser.click(&format!("tbody tr:nth-child({row}) a"));
        browser.parameter("where");
        let lines = hostile_values().len() + 2 - row;
        assert_eq!(
            browser.run(ROWS),
            format!("{lines}\t{}\n", String::from_utf8(value).unwrap())
        );
        browser.assert_sound();
    }

    let request = |value: &Vec<u8>| {
        let text = String::from_utf8_lossy(value);
        let line = json!({"time": "2015-05-17T10:00:00Z", "ip": text, "path": text, "status": 404, "agent": format!("{text}bot")});
        format!("{line}\n")
    };
    sandbox.write(
        "<i>.log",
        String::from_iter(hostile_values().iter().map(request)),
    );
    sandbox.write("access.log", requests(500, now() - DAY, DAY));
    for (page, inputs) in [
        ("store", &[][..]),
        ("hostile", &["<i>.log"]),
        ("plain", &["access.log"]),
    ] {
        let page = sandbox.path(format!("{page}.html")).display().to_string();
        sandbox.ok(&[&["report", "--to", &page], inputs].concat());
        browser.open(&format!("file://{page}"));
        assert_eq!(
            browser.run("return performance.getEntriesByType('resource').length"),
            0
        );
        browser.assert_sound();
    }
    assert_eq!(
        browser.run(ROWS),
        sandbox.ok(&["top", "-k", "path|route", "access.log"])
    );
    let visible = "return [...document.querySelector('.folded tbody').rows].filter((row) => row.checkVisibility()).length";
    assert_eq!(browser.run(visible), 10);
    browser.click(".unfold input");
    assert_eq!(browser.run(visible), 15);
}
