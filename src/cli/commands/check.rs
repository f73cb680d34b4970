//! `topnd check`

use std::time::Duration;

use anyhow::{Result, bail};

use crate::cli::Exit;
use crate::cli::context::{Context, Globals, SystemConfig};
use crate::cli::narrow::NarrowArgs;
use crate::cli::output::{State, Verdict};
use crate::cli::threshold::Threshold;
use crate::cli::time::{Seconds, WindowArgs};
use crate::engine::describe_window;
use crate::engine::{Question, StoreState, Summary};
use crate::query::Row;

/// With these, a line stays near the 1 KB that NRPE 2 carries.
const NAMED_KEYS: usize = 5;
const KEY_BYTES: usize = 100;

/// Test the highest count against thresholds, as a monitoring plugin
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("thresholds").required(true).multiple(true), after_help = "\
A RANGE of 500 alerts above 500 (or below 0), 10: below 10, 10:20 outside those, @10:20 within.
Exits with 0 (OK), 1 (WARNING), 2 (CRITICAL) or 3 (UNKNOWN: stale data, no store or a wrong call).

Examples:
  topnd check --view clients --since 1m --warn 500 --crit 2000
  topnd check --view errors --since 5m --where 'status>=500' --by path --crit 100
  topnd check --view paths --since 10m --grep '^/checkout$' --crit 1:
  topnd check --view routes --since 5m -m 'p99(duration)' --having 'count>=50' --crit 2")]
pub struct Args {
    /// Warn when the highest count, sum or first measure is outside this range
    #[arg(
        long,
        visible_alias = "warning",
        value_name = "RANGE",
        group = "thresholds",
        allow_hyphen_values = true
    )]
    warn: Option<Threshold>,

    /// Be critical when it is outside this range
    #[arg(
        long,
        visible_alias = "critical",
        value_name = "RANGE",
        group = "thresholds",
        allow_hyphen_values = true
    )]
    crit: Option<Threshold>,

    /// The data is stale when the daemon is further behind than this
    #[arg(long, value_name = "LENGTH", default_value = "60s")]
    max_lag: Seconds,

    /// Be UNKNOWN if there is no answer after this many seconds
    #[arg(short, long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,

    /// Only keys whose measure meets this, such as 'count>=50' (repeatable)
    #[arg(long, value_name = "CONDITION")]
    having: Vec<String>,

    // Hides the global `-w`, which a user of monitoring plugins means for `--warn`.
    #[arg(id = "width", long = "width", hide = true, global = true, env = "TOPND_WIDTH", value_parser = crate::cli::mistakes::positive)]
    _width: Option<std::num::NonZeroUsize>,

    /// The view to ask [default: defaultView, else the first]
    #[arg(long, value_name = "NAME")]
    view: Option<String>,

    #[command(flatten)]
    window: WindowArgs,

    #[command(flatten)]
    narrow: NarrowArgs,
}

impl Args {
    pub fn run(self, globals: Globals) -> Result<()> {
        let verdict = self
            .examine(globals)
            .unwrap_or_else(|error| Verdict::unknown(&format!("{error:#}")));
        Err(Exit(verdict.print()).into())
    }

    fn examine(&self, globals: Globals) -> Result<Verdict> {
        if let Some(seconds) = self.timeout {
            std::thread::spawn(move || {
                std::thread::sleep(Duration::from_secs(seconds.into()));
                let verdict = Verdict::unknown(&format!("no answer within {seconds} s"));
                std::process::exit(verdict.print().into())
            });
        }
        let context = Context::new(globals, SystemConfig::ForStore)?;
        let (period, now) = self.window.period_now()?;
        let question = self.narrow.clone().narrow(Question {
            view: self.view.clone(),
            period,
            now,
            having: self.having.clone(),
            // One more of each tells whether there is more.
            limit: NAMED_KEYS + 1,
            ..Question::default()
        });
        StoreState::read(&context.engine, now, |state| {
            let (view, answer) = (state.view(&question)?, state.answer(&question)?);
            let lag = state.freshness.current_within(view, self.max_lag.0)?;
            if answer.summary.lacks_values {
                bail!("{}: {}", view.name, answer.summary.warnings.join("; "));
            }
            let mut rows = answer.ranking.into_rows(KEY_BYTES + 1)?;
            rows.retain(|row| row.figures[0].is_some());
            Ok(self.judge(&view.name, &answer.summary, &rows, lag))
        })
    }

    fn judge(&self, view: &str, summary: &Summary, rows: &[Row], lag: i64) -> Verdict {
        let value = |row: &Row| row.figures[0].unwrap_or_default();
        let highest = rows.first().map(value).unwrap_or_default();
        let alert = [(State::Critical, self.crit), (State::Warning, self.warn)]
            .into_iter()
            .find_map(|(state, range)| Some((state, range.filter(|range| range.alerts(highest))?)));
        let (lead, named) = match alert {
            Some((_, range)) => {
                let offenders = rows
                    .iter()
                    .take_while(|row| range.alerts_like(value(row), highest));
                (range.complaint(highest), offenders.count())
            }
            None => ("highest".to_owned(), 1),
        };
        let name = |row: &Row| format!("{} ({})", Verdict::quote(&row.key, KEY_BYTES), value(row));
        let mut keys: Vec<String> = rows.iter().take(named.min(NAMED_KEYS)).map(name).collect();
        keys.extend((named > NAMED_KEYS).then(|| "and more".to_owned()));
        keys.extend(rows.is_empty().then(|| "no keys".to_owned()));

        let mut parts = vec![format!("{view}, {lead}: {}", keys.join(", "))];
        parts.extend(summary.coverage.window.map(describe_window));
        parts.extend_from_slice(&summary.warnings);
        let [warn, crit] = [self.warn, self.crit]
            .map(|range| range.map_or(String::new(), |range| range.to_string()));
        Verdict {
            state: alert.map_or(State::Ok, |(state, _)| state),
            text: parts.join(" - "),
            performance: Some(format!(
                "highest={highest};{warn};{crit} lines={};;;0 lag={lag}s;;;0",
                summary.total.count
            )),
        }
    }
}
