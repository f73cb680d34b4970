//! What a page shows, as a table. Each panel has the key, conditions and measures that `top` would be given.

use crate::expr::Term;
use crate::query::Layering;
use crate::render::html::FAILED_SHARE;
use crate::render::html::layout::Breadth;
use crate::store::Grain;
use crate::value::{LevelScale, Severity};

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Requests,
    Messages,
}

#[derive(Clone, Copy)]
pub enum PanelForm {
    /// Lines and sums over time, in the layers that their keys have.
    Series(Option<Layering>),
    /// How many different keys there are over time.
    Distinct,
    Table(RowRule),
}

#[derive(Clone, Copy, PartialEq)]
pub enum RowRule {
    Highest,
    /// Without the site's own hosts.
    Foreign,
    /// Among the keys that have enough lines for a percentile to mean something.
    OftenSeen,
    /// The buckets of [`DURATIONS`], in order.
    Histogram,
    /// Steps of time, which need spans this fine.
    Times(Grain),
    /// The highest of each severity, the gravest first.
    BySeverity,
    /// The keys that never occur before the window.
    New,
}

#[derive(Clone, Copy)]
pub struct Panel {
    pub title: &'static str,
    pub remark: &'static str,
    pub subject: Subject,
    pub form: PanelForm,
    pub breadth: Breadth,
    /// Empty for a total.
    pub key: &'static str,
    pub key_headers: &'static [&'static str],
    pub share_header: &'static str,
    pub conditions: &'static [&'static str],
    pub sums_bytes: bool,
    /// One that the lines have no values for is left out, unless it is the first.
    pub measures: &'static [&'static str],
    /// Few logs have its field, so it is counted only where the first lines show that.
    pub is_rare: bool,
    /// The view that a survey counts for it, where that also serves others.
    pub counted_as: Option<&'static Panel>,
    /// Of a view: two conditions, of which each key meets one. A survey adds up either half as it counts.
    pub halves: Option<[&'static str; 2]>,
    /// What will do where only a store's views can answer, and none holds this.
    pub fallback: Option<&'static Panel>,
}

impl PartialEq for Panel {
    fn eq(&self, other: &Panel) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Panel {
    pub fn counted_view(&'static self) -> &'static Panel {
        self.counted_as.unwrap_or(self)
    }

    /// Whether answering it leaves threads idle, while a scratch store is set up for another key, or one thread
    /// reads the values of a frequent one.
    pub fn idles_threads(&'static self) -> bool {
        let view = self.counted_view();
        self.rows().is_some() && (self.key != view.key || *view == ROUTES)
    }

    pub fn terms(&self) -> Vec<Term> {
        Term::parse_lists("--key", &[self.key.to_owned()]).unwrap_or_default()
    }

    pub fn needs_times(&self) -> bool {
        !matches!(self.form, PanelForm::Table(_))
    }

    pub fn rows(&self) -> Option<RowRule> {
        match self.form {
            PanelForm::Table(rows) => Some(rows),
            _ => None,
        }
    }
}

/// Tells requests from other lines, in a log that has both. HAProxy's -1 is a request without an answer.
pub const IS_REQUEST: &str = r#"status>=-1 and path!="""#;
pub const IS_FAILED: &str = "status>=500";
pub const IS_MISSING: &str = "status=404";
pub const IS_BOT: &str = "agent|bot!=-";
pub const IS_ERROR: &str = "level|severity>=error";
pub const IS_WARNING: &str = "level|severity=warn";
const IS_NO_REQUEST: &str = "path|default(-)=-";
const IS_FOUND: &str = "status!=404";

// With any byte in front, no time goes into a search for its many spellings.
macro_rules! asset {
    () => {
        r"(?i-u).\.(css|js|mjs|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|ttf|otf|eot|mp[34]|webm)$"
    };
}
pub const ASSET: &str = asset!();
const IS_ASSET: &str = concat!("path~", asset!());
const IS_PAGE: &str = concat!("path!~", asset!());

macro_rules! durations {
    () => {
        "0.01,0.025,0.05,0.1,0.25,0.5,1,2.5,5,10"
    };
}
pub const DURATIONS: &str = durations!();

pub const MEASURE_HEADERS: [(&str, &str); 9] = [
    ("sum", "sent"),
    (FAILED_SHARE, "5xx"),
    ("p50(duration)", "p50 (s)"),
    ("p95(duration)", "p95 (s)"),
    ("p99(duration)", "p99 (s)"),
    ("max(duration)", "max (s)"),
    ("first", "first seen"),
    ("last", "last seen"),
    ("example", "example"),
];

const REQUESTS: Panel = Panel {
    title: "",
    remark: "",
    subject: Subject::Requests,
    form: PanelForm::Table(RowRule::Highest),
    breadth: Breadth::Half,
    key: "",
    key_headers: &[],
    share_header: "share",
    conditions: &[],
    sums_bytes: false,
    measures: &[],
    is_rare: false,
    counted_as: None,
    halves: None,
    fallback: None,
};
const MESSAGES: Panel = Panel {
    subject: Subject::Messages,
    ..REQUESTS
};

#[rustfmt::skip]
mod catalogue {
    use super::{Breadth::*, PanelForm::*, Grain, RowRule::*, *};

    // The views that several panels share. Every line of its subject is in the first, or in LEVELS.
    pub static STATUSES: Panel = Panel { key: "status", sums_bytes: true, form: Series(None), ..REQUESTS };
    pub static LEVELS: Panel = Panel { key: "level|severity|default(-)", form: Series(None), ..MESSAGES };
    static CLIENTS: Panel = Panel { key: "ip", sums_bytes: true, form: Distinct, ..REQUESTS };
    static PATHS: Panel = Panel { key: "path", conditions: &[IS_FOUND], sums_bytes: true, halves: Some([IS_ASSET, IS_PAGE]), ..REQUESTS };
    static DURATION_VALUES: Panel = Panel { key: "duration", ..REQUESTS };
    static AGENTS: Panel = Panel { key: "agent", ..REQUESTS };

    pub static TRAFFIC: Panel = Panel { title: "Traffic", key: "status", form: Series(Some(status_layer)), counted_as: Some(&STATUSES),
        fallback: Some(&Panel { title: "Traffic", form: Series(None), ..REQUESTS }), ..REQUESTS };
    pub static VISITORS: Panel = Panel { title: "Visitors", key: "ip", form: Distinct, counted_as: Some(&CLIENTS), ..REQUESTS };
    pub static BANDWIDTH: Panel = Panel { title: "Bandwidth", sums_bytes: true, form: Series(None), counted_as: Some(&STATUSES), ..REQUESTS };
    pub static ACTIVITY: Panel = Panel { title: "Levels over time", key: LEVELS.key, form: Series(Some(level_layer)), counted_as: Some(&LEVELS),
        fallback: Some(&Panel { title: "Lines over time", form: Series(None), ..MESSAGES }), ..MESSAGES };

    pub static ROUTES: Panel = Panel { title: "Routes", remark: "Paths without their ids", breadth: Full, key: "path|route", key_headers: &["route"],
        measures: &["count", FAILED_SHARE, "p50(duration)", "p95(duration)", "p99(duration)"], ..REQUESTS };
    pub static BOTS: Panel = Panel { title: "Bots", remark: "Crawlers and HTTP libraries, by their own account", key: "agent|bot", key_headers: &["bot"],
        share_header: "of bots", conditions: &[IS_BOT], counted_as: Some(&AGENTS), ..REQUESTS };
    pub static HOSTS: Panel = Panel { title: "Virtual hosts", key: "vhost", key_headers: &["host"], measures: &["count", FAILED_SHARE], is_rare: true, ..REQUESTS };
    pub static ERRORS: Panel = Panel { title: "Top errors", remark: "Grouped, with <*> for what varies", breadth: Full, form: Table(BySeverity),
        key: "level|severity,message|template|default(-)", key_headers: &["severity", "message"], share_header: "of errors", conditions: &[IS_ERROR],
        measures: &["count", "first", "last", "example"], ..MESSAGES };
    pub static NEW_ERRORS: Panel = Panel { form: Table(New), key: ERRORS.key, conditions: &[IS_ERROR], ..MESSAGES };
    pub static WHOLE_LINES: Panel = Panel { title: "Lines", remark: "Grouped, with <*> for what varies", breadth: Full, key: "_line|template", key_headers: &["line"], ..MESSAGES };

    const PAGES: Panel = Panel { title: "Pages", remark: "Without images, styles, scripts and fonts; the view has 404s too", key: "path", key_headers: &["path"], conditions: &[IS_PAGE], ..REQUESTS };
    const FILES: Panel = Panel { title: "Static files", remark: "Images, styles, scripts and fonts", conditions: &[IS_ASSET], ..PAGES };
    const PATH_SIZES: Panel = Panel { title: "Bandwidth by path", remark: "", conditions: &[], sums_bytes: true, ..PAGES };
    const MISSING_ROUTES: Panel = Panel { title: "Missing routes", remark: "Answered with 404", key: "path|route", key_headers: &["route"],
        share_header: "of all 404", conditions: &[IS_MISSING], ..REQUESTS };
    const FAILED_DAYS: Panel = Panel { title: "Worst days", remark: "With the most 5xx", form: Table(Times(Grain::Day)), key: "time|day", key_headers: &["time"],
        share_header: "of all 5xx", conditions: &[IS_FAILED], ..REQUESTS };
    const FAILED_HOURS: Panel = Panel { title: "Worst hours", form: Table(Times(Grain::Hour)), key: "time|hour", fallback: Some(&FAILED_DAYS), ..FAILED_DAYS };
    const ERROR_DAYS: Panel = Panel { remark: "With the most errors", subject: Subject::Messages, share_header: "of errors", conditions: &[IS_ERROR], ..FAILED_DAYS };
    const ERROR_HOURS: Panel = Panel { title: "Worst hours", form: Table(Times(Grain::Hour)), key: "time|hour", fallback: Some(&ERROR_DAYS), ..ERROR_DAYS };

    /// In the order in which they are shown. The virtual hosts are answered before the referring sites, which leave them out.
    pub static PANELS: [&Panel; 37] = [
        &TRAFFIC, &VISITORS, &BANDWIDTH, &ROUTES,
        &Panel { title: "Failing routes", remark: "Answered with 5xx", key: "path|route", key_headers: &["route"], share_header: "of all 5xx", conditions: &[IS_FAILED], ..REQUESTS },
        &Panel { title: "Worst minutes", form: Table(Times(Grain::Minute)), key: "time|minute", counted_as: Some(&STATUSES), fallback: Some(&FAILED_HOURS), ..FAILED_DAYS },
        &Panel { title: "Slowest routes", form: Table(OftenSeen), key: "path|route", key_headers: &["route"], measures: &["p95(duration)", "max(duration)", "count"],
            counted_as: Some(&ROUTES), ..REQUESTS },
        &Panel { title: "Durations", remark: "In seconds", form: Table(Histogram), key: concat!("duration|bucket(", durations!(), ")"), key_headers: &["duration"],
            conditions: &["duration>=0"], counted_as: Some(&DURATION_VALUES), ..REQUESTS },
        &Panel { title: "Clients", key: "ip", key_headers: &["address"], counted_as: Some(&CLIENTS), ..REQUESTS },
        &Panel { remark: "Without images, styles, scripts, fonts and 404s", conditions: &[IS_FOUND, IS_PAGE], counted_as: Some(&PATHS),
            fallback: Some(&PAGES), ..PAGES },
        &Panel { title: "Missing pages", key: "path", key_headers: &["path"], fallback: Some(&MISSING_ROUTES), ..MISSING_ROUTES },
        &Panel { title: "Statuses", key: "status", key_headers: &["status"], counted_as: Some(&STATUSES), ..REQUESTS },
        &HOSTS,
        &Panel { title: "Upstreams", key: "upstream", key_headers: &["upstream"], measures: &["count", FAILED_SHARE, "p95(duration)"], is_rare: true, ..REQUESTS },
        &Panel { title: "Cache", key: "cache", key_headers: &["result"], is_rare: true, ..REQUESTS },
        &Panel { title: "Referring sites", form: Table(Foreign), key: "referer|host", key_headers: &["site"], ..REQUESTS },
        &BOTS,
        &Panel { title: "Browsers", remark: "A dash is an agent that is absent or not known", key: "agent|browser", key_headers: &["browser"],
            conditions: &["agent|bot=-"], counted_as: Some(&AGENTS), ..REQUESTS },
        &Panel { title: "Operating systems", remark: "Where the agent names one", key: "agent|os", key_headers: &["system"], conditions: &["agent|os!=-"],
            counted_as: Some(&AGENTS), ..REQUESTS },
        &Panel { remark: "Without 404s", conditions: &[IS_FOUND], counted_as: Some(&PATHS), fallback: Some(&PATH_SIZES), ..PATH_SIZES },
        &Panel { title: "Bandwidth by client", key: "ip", key_headers: &["address"], sums_bytes: true, counted_as: Some(&CLIENTS), ..REQUESTS },
        &Panel { conditions: &[IS_FOUND, IS_ASSET], counted_as: Some(&PATHS), fallback: Some(&FILES), ..FILES },
        &Panel { title: "Countries", key: "ip|country", key_headers: &["country"], counted_as: Some(&CLIENTS), ..REQUESTS },

        &ACTIVITY, &ERRORS,
        &Panel { title: "Messages", remark: "Of any level, grouped", breadth: Full, key: "message|template", key_headers: &["message"], ..MESSAGES },
        &WHOLE_LINES,
        &Panel { title: "Worst minutes", form: Table(Times(Grain::Minute)), key: "time|minute", counted_as: Some(&LEVELS), fallback: Some(&ERROR_HOURS), ..ERROR_DAYS },
        &Panel { title: "Levels", key: "level|severity", key_headers: &["severity"], conditions: &["level|severity!=-"], counted_as: Some(&LEVELS), ..MESSAGES },
        &Panel { title: "Programs", key: "program", key_headers: &["program"], is_rare: true, ..MESSAGES },
        &Panel { title: "Programs", key: "SYSLOG_IDENTIFIER", key_headers: &["program"], is_rare: true, ..MESSAGES },
        &Panel { title: "Addresses in messages", key: "ip", key_headers: &["address"], conditions: &[IS_NO_REQUEST], is_rare: true, ..MESSAGES },
        &Panel { title: "Users in messages", key: "user", key_headers: &["user"], conditions: &[IS_NO_REQUEST], is_rare: true, ..MESSAGES },
        &Panel { title: "Services", key: "service", key_headers: &["service"], is_rare: true, ..MESSAGES },
        &Panel { title: "Containers", key: "container", key_headers: &["container"], is_rare: true, ..MESSAGES },
        &Panel { title: "Pods", key: "_pod,_container", key_headers: &["pod", "container"], is_rare: true, ..MESSAGES },
        &Panel { title: "Loggers", key: "logger", key_headers: &["logger"], is_rare: true, ..MESSAGES },
    ];
}
pub use catalogue::*;

/// One colour of a chart, and the layers of the series that it is made of.
pub struct Band {
    pub label: &'static str,
    pub colour: &'static str,
    pub layers: &'static [usize],
}

const fn band(label: &'static str, colour: &'static str, layers: &'static [usize]) -> Band {
    Band {
        label,
        colour,
        layers,
    }
}

pub const MISSING_LAYER: usize = 4;
pub const FAILED_LAYER: usize = 5;
/// From the bottom of a bar up.
pub const STATUS_BANDS: [Band; 5] = [
    band("2xx", "plain", &[0]),
    band("3xx", "calm", &[1]),
    band("other", "faint", &[2]),
    band("4xx", "warn", &[3, MISSING_LAYER]),
    band("5xx", "bad", &[FAILED_LAYER]),
];

fn status_layer(status: &[u8]) -> usize {
    match str::from_utf8(status).ok().and_then(|it| it.parse().ok()) {
        Some(200..300_u32) => 0,
        Some(300..400) => 1,
        Some(404) => MISSING_LAYER,
        Some(400..500) => 3,
        Some(500..) => FAILED_LAYER,
        _ => 2,
    }
}

pub const NO_LEVEL_LAYER: usize = 2;
pub const WARNING_LAYER: usize = 3;
pub const ERROR_LAYER: usize = 4;
pub const LEVEL_BANDS: [Band; 5] = [
    band("info", "plain", &[0]),
    band("debug", "calm", &[1]),
    band("no level", "faint", &[NO_LEVEL_LAYER]),
    band("warning", "warn", &[WARNING_LAYER]),
    band("error", "bad", &[ERROR_LAYER]),
];
pub const ALL_LINES: [Band; 1] = [band("lines", "plain", &[0, 1, 2, 3, 4, 5])];

fn level_layer(severity: &[u8]) -> usize {
    match Severity::of(severity, LevelScale::Usual) {
        Some(Severity::Info) => 0,
        Some(Severity::Trace | Severity::Debug) => 1,
        None => NO_LEVEL_LAYER,
        Some(Severity::Warn) => WARNING_LAYER,
        Some(Severity::Error | Severity::Fatal) => ERROR_LAYER,
    }
}
