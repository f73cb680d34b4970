//! What was decided about a source: its envelopes, its payload's syntax, and where its time and
//! common names are. This is plain data, which stores keep as JSON. So a member that is added needs a
//! default, and none may change its meaning.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::common::Alias;
use super::known::{KnownFormat, Reads, TableRow};
use super::parsers::{CsvTable, FieldList, Template, Wrapper};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wrapper: Option<Wrapper>,
    /// Set where `layout` is that of a syslog line's message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub syslog: Option<FirstClaim>,
    pub layout: Syntax,
    /// The fields that hold a line's time, to be joined by spaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub time: Vec<String>,
    /// Whether `name=value` pairs in the message, or after an access line, are fields.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pairs: bool,
    /// Common names, each with the field that the first lines showed it to be in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<(String, String)>,
    /// Where this format has no time, one that the lines are also in and that has. Nothing but the
    /// time is read from it, so it changes no key.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        rename = "timeFormat"
    )]
    pub time_format: Option<Box<Format>>,
}

/// Who has a name that both a syslog header and its payload have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FirstClaim {
    Header,
    Payload,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Syntax {
    #[default]
    Plain,
    Access,
    Template {
        template: Template,
    },
    /// A row of the table that has a template.
    Known {
        name: TableRow,
    },
    Json,
    /// JSON in which an array of numbers stands for bytes.
    Journal,
    Logfmt,
    Ltsv,
    /// Syslog whose messages are plain text, perhaps with pairs.
    Syslog,
    App,
    Csv(CsvTable),
    /// W3C or Zeek.
    Listed(FieldList),
}

impl Syntax {
    /// The format's row in the table.
    pub fn row(&self) -> Option<&'static KnownFormat> {
        KnownFormat::named(match self {
            Syntax::Plain | Syntax::Template { .. } => return None,
            Syntax::Known { name } => return Some(name.0),
            Syntax::Access => "combined",
            Syntax::Json | Syntax::Journal => "json",
            Syntax::Logfmt => "logfmt",
            Syntax::Ltsv => "ltsv",
            Syntax::Syslog => "syslog",
            Syntax::App => "app",
            Syntax::Csv(_) => "csv",
            Syntax::Listed(list) if list.is_zeek() => "zeek",
            Syntax::Listed(_) => "w3c",
        })
    }

    pub fn template(&self) -> Option<&Template> {
        match self {
            Syntax::Template { template } => Some(template),
            Syntax::Known { name } => name.0.template(),
            _ => None,
        }
    }

    /// Where it has the common names, if not in their usual fields.
    pub fn aliases(&self) -> &'static [Alias] {
        self.row().map_or(&[], |row| row.aliases)
    }

    /// Whether a line is, or begins as, one of an access log in the common format.
    pub fn is_access(&self) -> bool {
        self.row()
            .is_some_and(|row| matches!(row.reads, Reads::Access | Reads::AfterAccess(_)))
    }

    /// Whether an entry begins with a timestamp, and may go on in lines without one.
    pub fn spans_lines(&self) -> bool {
        self.row()
            .is_some_and(|row| matches!(row.reads, Reads::Entries(_) | Reads::App))
    }

    /// Whether the user, not the format, chooses the names, so that only values show what they mean.
    pub fn has_free_names(&self) -> bool {
        matches!(
            self,
            Syntax::Json | Syntax::Journal | Syntax::Logfmt | Syntax::Ltsv | Syntax::Csv(_)
        )
    }
}

impl Format {
    /// Lines with no named fields.
    pub fn plain() -> Format {
        Format::of(Syntax::Plain)
    }

    pub fn of(layout: Syntax) -> Format {
        Format {
            layout,
            ..Format::default()
        }
    }

    /// How many lines at the start of the source are not data: a header, and all that is above it.
    pub fn preamble_lines(&self) -> u64 {
        match &self.layout {
            Syntax::Csv(table) => table.preamble,
            _ => 0,
        }
    }

    /// Whether a `#Fields` line may give the lines after it other columns.
    pub fn has_directives(&self) -> bool {
        matches!(self.layout, Syntax::Listed(_))
    }

    /// The format from `line` on, if that is a `#Fields` line that changes the columns.
    pub fn after_directive(&self, line: &[u8]) -> Option<Format> {
        let layout = Syntax::Listed(FieldList::read(line).filter(|_| self.has_directives())?);
        (layout != self.layout).then(|| Format {
            layout,
            ..self.clone()
        })
    }

    pub fn syslog_claim(&self) -> Option<FirstClaim> {
        self.syslog
            .or((self.layout == Syntax::Syslog).then_some(FirstClaim::Header))
    }

    pub fn has_pairs(&self) -> bool {
        self.pairs || self.layout == Syntax::Syslog
    }

    pub fn is_table(&self) -> bool {
        matches!(self.layout, Syntax::Csv(_))
    }

    /// Whether servers let their users add fields to this format, which `--log-format` would name.
    pub fn is_extensible(&self) -> bool {
        self.layout.is_access() || matches!(self.layout, Syntax::Known { .. } | Syntax::App)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(wrapper) = self.wrapper {
            write!(f, "{}/", wrapper.name())?;
        }
        if self.syslog.is_some() {
            f.write_str("syslog/")?;
        }
        f.write_str(match (self.layout.row(), &self.layout) {
            (Some(row), _) => row.name(),
            (_, Syntax::Plain) => "plain",
            _ => "log-format",
        })
    }
}
