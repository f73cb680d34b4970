//! Input formats: what is stored about a source, and a parser for each.

mod access;
mod choice;
mod container;
mod csv;
mod detect;
mod header;
mod json;
mod logfmt;
mod reader;
mod slots;
mod syslog;
mod template;

use std::fmt;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

pub use choice::{InputChoice, input_names};
use container::Wrapper;
use csv::CsvTable;
pub use detect::detect;
pub use json::MAX_DEPTH as MAX_JSON_DEPTH;
pub use reader::{Field, FieldReader, Parsed};
pub use slots::{Dialect, LineFault, LineKind};
pub use template::Template;

/// How many names a message lists.
const LISTED_NAMES: usize = 100;

/// How the lines of one source are laid out. Stores keep it as JSON, so a member that is added
/// needs a default.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Format {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wrapper: Option<Wrapper>,
    layout: Syntax,
    /// The fields that hold a line's time, to be joined by spaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    time: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
enum Syntax {
    Plain,
    Access,
    Template {
        template: Template,
    },
    Json,
    /// JSON in which an array of numbers stands for bytes.
    Journal,
    Logfmt,
    Syslog,
    Csv(CsvTable),
}

impl Format {
    /// Lines with no named fields.
    pub fn plain() -> Format {
        Format {
            wrapper: None,
            layout: Syntax::Plain,
            time: Vec::new(),
        }
    }

    /// How many lines at the start of the source are not data: a header, and all that is above it.
    pub fn preamble_lines(&self) -> u64 {
        match &self.layout {
            Syntax::Csv(table) => table.preamble,
            _ => 0,
        }
    }

    pub(super) fn has_unsortable_time(&self) -> bool {
        matches!(self.layout, Syntax::Access)
    }

    pub(super) fn is_table(&self) -> bool {
        matches!(self.layout, Syntax::Csv(_))
    }

    /// The names that the format itself fixes, escaped for a message.
    pub(super) fn names(&self) -> Vec<String> {
        self.listed(self.fixed_names())
    }

    /// The names that have values in `opening`, or else the fixed ones, escaped for a message.
    pub(super) fn names_seen(&self, opening: &[u8]) -> Vec<String> {
        let mut reader = FieldReader::new(self);
        let fixed = self.fixed_names();
        let fields: Vec<_> = fixed.iter().map(|name| reader.bind(name)).collect();
        let mut is_seen = vec![false; fixed.len()];
        let mut names = Vec::new();
        for line in detect::sample(opening) {
            let parsed = reader.read(line, true);
            match self.layout {
                Syntax::Json | Syntax::Journal => json::collect_names(parsed.payload, &mut names),
                Syntax::Logfmt => logfmt::collect_names(parsed.payload, &mut names),
                _ => {}
            }
            for (seen, field) in is_seen.iter_mut().zip(&fields) {
                *seen |= field.is_some_and(|field| parsed.get(field).is_some());
            }
        }
        let takes_all = self.is_table() || !is_seen.contains(&true);
        names.extend(
            fixed
                .into_iter()
                .zip(is_seen)
                .filter(|(_, seen)| *seen || takes_all)
                .map(|(name, _)| name),
        );
        self.listed(names)
    }

    fn fixed_names(&self) -> Vec<String> {
        let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        match &self.layout {
            Syntax::Access => owned(&access::NAMES),
            Syntax::Syslog => owned(&syslog::NAMES),
            Syntax::Template { template } => template.names(),
            Syntax::Csv(table) => table
                .columns
                .iter()
                .map(|column| column.name.clone())
                .collect(),
            Syntax::Plain if self.wrapper.is_some() => owned(&["message"]),
            Syntax::Plain | Syntax::Json | Syntax::Journal | Syntax::Logfmt => Vec::new(),
        }
    }

    fn listed(&self, names: Vec<String>) -> Vec<String> {
        let wrapped = self
            .wrapper
            .iter()
            .flat_map(|_| container::NAMES.map(str::to_owned));
        let mut listed = Vec::new();
        for name in names
            .into_iter()
            .chain(wrapped)
            .map(|name| excerpt(name.as_bytes()))
        {
            if listed.len() < LISTED_NAMES && !name.is_empty() && !listed.contains(&name) {
                listed.push(name);
            }
        }
        listed
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = match self.layout {
            Syntax::Plain => "plain",
            Syntax::Access => "combined",
            Syntax::Template { .. } => "log-format",
            Syntax::Json | Syntax::Journal => "json",
            Syntax::Logfmt => "logfmt",
            Syntax::Syslog => "syslog",
            Syntax::Csv(_) => "csv",
        };
        match self.wrapper {
            Some(Wrapper::Cri) => write!(f, "cri/{layout}"),
            Some(Wrapper::Docker) => write!(f, "docker/{layout}"),
            None => f.write_str(layout),
        }
    }
}

/// The start of `text`, safe to print in a message.
fn excerpt(text: &[u8]) -> String {
    let mut chars = text.chars();
    let mut shown = String::new();
    for c in chars.by_ref().take(120) {
        match c {
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown.extend(chars.next().map(|_| '…'));
    shown
}
