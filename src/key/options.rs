//! Key options as given on the command line or in the configuration.

use std::fmt;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Input {
    /// Decide from the first lines of each source
    Auto,
    /// Access logs: common, combined and vhost_combined
    Combined,
    /// One JSON object a line
    Json,
    /// name=value pairs
    Logfmt,
    /// Classic, high-precision and RFC 5424 syslog
    Syslog,
    /// A table with a header, separated by commas, semicolons, tabs or bars
    #[value(alias = "tsv")]
    #[serde(alias = "tsv")]
    Csv,
    /// Kubernetes container logs
    Cri,
    /// Docker's json-file logs
    Docker,
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

// Not a doc comment, which clap would take for the description of each command that includes these.
#[derive(Args, Deserialize, Serialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[command(next_help_heading = "Keys")]
pub struct KeyOptions {
    /// Count these named fields, such as 'ip' or 'path|route,status'
    ///
    /// Transforms follow a bar: cidr(24,64), lower, route, mask.
    #[arg(short, long, value_name = "NAME,...")]
    #[serde(deserialize_with = "one_or_many")]
    pub key: Vec<String>,

    /// Count these fields, numbered from 1 and split on blanks
    #[arg(short, long, value_name = "N,...")]
    #[serde(deserialize_with = "one_or_many")]
    pub fields: Vec<String>,

    /// Split numbered fields on this pattern
    #[arg(
        short = 'p',
        long = "fieldseparator",
        value_name = "RE",
        allow_hyphen_values = true
    )]
    pub field_separator: Option<String>,

    /// Take text in double quotes as one numbered field
    #[arg(short, long = "quotedfields")]
    pub quoted_fields: bool,

    /// Count this pattern's groups, and skip lines that do not match
    #[arg(short = 'e', long, value_name = "RE", allow_hyphen_values = true)]
    pub regex: Option<String>,

    /// Count only lines that match (repeatable)
    #[arg(short, long, value_name = "RE", allow_hyphen_values = true)]
    #[serde(deserialize_with = "one_or_many")]
    pub grep: Vec<String>,

    /// Skip lines that match (repeatable)
    #[arg(short, long, value_name = "RE", allow_hyphen_values = true)]
    #[serde(deserialize_with = "one_or_many")]
    pub vgrep: Vec<String>,

    /// Count only lines where this holds, such as 'status>=500' (repeatable)
    ///
    /// The operators are = != < <= > >=, and ~ !~ for patterns.
    #[arg(long = "where", value_name = "CONDITION")]
    #[serde(rename = "where", deserialize_with = "one_or_many")]
    pub conditions: Vec<String>,

    /// Replace every match in the key; $1 is a group (repeatable)
    #[arg(short, long, num_args = 2, value_names = ["RE", "REPLACEMENT"], allow_hyphen_values = true)]
    #[serde(deserialize_with = "pairs", serialize_with = "in_pairs")]
    pub sed: Vec<String>,

    /// Rank by the exact sum of this field
    #[arg(long, value_name = "FIELD")]
    #[serde(deserialize_with = "one")]
    pub sum: Option<String>,

    /// Read each line's time from this field
    #[arg(long, value_name = "FIELD")]
    #[serde(deserialize_with = "one")]
    pub time: Option<String>,

    /// The format that gives fields their names [default: auto]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    pub input: Option<Input>,

    /// Read lines by this nginx log_format string
    #[arg(long, value_name = "STRING")]
    pub log_format: Option<String>,

    /// Count blank lines too
    #[arg(long)]
    pub keep_blank: bool,
}

impl KeyOptions {
    /// Whether any option says what to count, rather than how to read the input.
    pub fn defines_key(&self) -> bool {
        let rest = KeyOptions {
            input: None,
            log_format: None,
            time: None,
            ..self.clone()
        };
        rest != KeyOptions::default()
    }
}

fn text<E: Error>(value: Value) -> Result<String, E> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        other => Err(E::custom(format_args!("expected a string, found {other}"))),
    }
}

fn one<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Option::deserialize(from)?.map(text).transpose()
}

fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(from)? {
        Value::Null => Ok(Vec::new()),
        Value::Array(values) => values.into_iter().map(text).collect(),
        value => Ok(vec![text(value)?]),
    }
}

/// Flattens `[[re, replacement], ...]`, or a lone pair, to the list that the flags give.
fn pairs<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let value = Value::deserialize(from)?;
    Option::<Vec<[String; 2]>>::deserialize(&value)
        .map(|pairs| pairs.unwrap_or_default().concat())
        .or_else(|_| <[String; 2]>::deserialize(&value).map(Vec::from))
        .map_err(|_| D::Error::custom("expected a list of [pattern, replacement] pairs"))
}

fn in_pairs<S: Serializer>(flat: &[String], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(flat.chunks(2))
}
