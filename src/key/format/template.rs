//! Lines written by an nginx `log_format`: variables with literal text between them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    access::{
        self, AGENT, BYTES, IP, METHOD, PATH, PROTOCOL, QUERY, REFERER, REQUEST, STATUS, TIME, URL,
        USER, VHOST,
    },
    slots::{LineFault, Slots},
};
use crate::key::{
    error::SpecError,
    pattern::{MAX_PATTERN_BYTES, split_variable},
    scan::{all_digits, closing_quote, find, word_end},
};

const OPTION: &str = "--log-format";
const MISMATCH: LineFault = LineFault::Not("in the given --log-format");

/// The variables that can stand for each access-log name, best first.
const ALIASES: [(usize, &[&str]); 14] = [
    (TIME, &["time_local", "time_iso8601", "msec"]),
    (VHOST, &["host", "server_name", "http_host"]),
    (
        IP,
        &["remote_addr", "http_x_real_ip", "http_x_forwarded_for"],
    ),
    (USER, &["remote_user"]),
    (REQUEST, &["request"]),
    (METHOD, &["request_method", "request"]),
    (URL, &["request_uri", "request"]),
    (PATH, &["request_uri", "request", "uri"]),
    (QUERY, &["args", "query_string", "request_uri", "request"]),
    (PROTOCOL, &["server_protocol", "request"]),
    (STATUS, &["status"]),
    (BYTES, &["body_bytes_sent", "bytes_sent"]),
    (REFERER, &["http_referer"]),
    (AGENT, &["http_user_agent"]),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Template {
    /// The text before the first variable.
    lead: String,
    variables: Vec<Variable>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Variable {
    /// Empty for variables that are written together and cannot be told apart.
    name: String,
    /// The text up to the next variable.
    then: String,
}

impl Template {
    /// Takes the format string, or the whole directive as it stands in nginx.conf.
    pub fn parse(text: &str) -> Result<Template, SpecError> {
        SpecError::at_most(MAX_PATTERN_BYTES, text.len(), "bytes", OPTION)?;
        let format = join_directive(text).replace(r"\t", "\t");
        let mut pieces = format.trim().split('$');
        let lead = pieces.next().unwrap_or_default().to_owned();
        let mut variables: Vec<Variable> = Vec::new();
        for piece in pieces {
            let (name, then) = split_variable(piece);
            if name.is_empty() {
                return Err(SpecError::invalid(
                    OPTION,
                    text,
                    "a $ has no variable name after it",
                ));
            }
            let variable = Variable {
                name: name.to_ascii_lowercase(),
                then: then.to_owned(),
            };
            match variables.last_mut() {
                // A path shows where it starts, as in `$host$request_uri`.
                Some(last) if last.then.is_empty() && !matches!(name, "request_uri" | "uri") => {
                    *last = Variable {
                        name: String::new(),
                        ..variable
                    };
                }
                _ => variables.push(variable),
            }
        }
        if variables.is_empty() {
            let problem = "expected nginx variables such as $remote_addr, in single quotes to keep the shell from expanding them. \
                The common and combined formats, Apache's too, need no option";
            return Err(SpecError::invalid(OPTION, text, problem));
        }
        Ok(Template { lead, variables })
    }

    /// The access-log names that the variables can stand for, then the variables.
    pub(super) fn names(&self) -> Vec<String> {
        let aliases = (0..access::NAMES.len()).filter(|&field| self.source_of(field).is_some());
        let variables = self.variables.iter().map(|variable| variable.name.clone());
        aliases
            .map(|field| access::NAMES[field].to_owned())
            .chain(variables)
            .collect()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.variables
            .iter()
            .position(|variable| variable.name.eq_ignore_ascii_case(name))
    }

    fn source_of(&self, field: usize) -> Option<usize> {
        let (_, candidates) = ALIASES.iter().find(|(known, _)| *known == field)?;
        candidates.iter().find_map(|name| self.position(name))
    }
}

/// Joins the quoted strings of `log_format name 'a' 'b';`, or of `'a' 'b'`.
fn join_directive(text: &str) -> String {
    let trimmed = text.trim();
    if !trimmed.starts_with("log_format ") && !trimmed.starts_with('\'') {
        return text.to_owned();
    }
    let (mut joined, mut open) = (String::new(), None);
    let mut chars = trimmed.chars().peekable();
    while let Some(c) = chars.next() {
        match (open, c) {
            (None, '\'' | '"') => open = Some(c),
            (None, _) => {}
            (Some(quote), _) if c == quote => open = None,
            (Some(_), '\\') => {
                joined.push(chars.next_if(|next| "'\"\\".contains(*next)).unwrap_or(c))
            }
            (Some(_), _) => joined.push(c),
        }
    }
    joined
}

/// What a variable's value looks like, where that helps to find its end.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Text,
    Word,
    Status,
    /// `17/May/2015:10:05:03 +0000`
    LocalTime,
    Request,
    Url,
    /// `a, b` or `a : b`
    List,
}

impl Shape {
    fn of(name: &str) -> Shape {
        match name {
            "status" => Shape::Status,
            "time_local" => Shape::LocalTime,
            "request" => Shape::Request,
            "request_uri" => Shape::Url,
            "remote_addr" | "body_bytes_sent" | "bytes_sent" | "request_length"
            | "request_time" | "msec" | "time_iso8601" => Shape::Word,
            _ if name.starts_with("upstream_") || name.ends_with("forwarded_for") => Shape::List,
            _ => Shape::Text,
        }
    }
}

/// Slot `i` holds variable `i`. Names derived from part of a variable get slots after those.
pub struct TemplateParser {
    template: Template,
    /// For each variable, its shape and the names derived from it.
    steps: Vec<(Shape, access::AccessParser)>,
}

impl TemplateParser {
    pub fn new(template: &Template, record: &mut Slots) -> TemplateParser {
        record.reserve(template.variables.len());
        let steps = template
            .variables
            .iter()
            .map(|variable| (Shape::of(&variable.name), access::AccessParser::default()));
        TemplateParser {
            steps: steps.collect(),
            template: template.clone(),
        }
    }

    pub fn bind(&mut self, name: &str, next_slot: usize) -> Option<usize> {
        if let Some(index) = self.template.position(name.trim_start_matches('$')) {
            return Some(index);
        }
        let field = access::field(name)?;
        let index = self.template.source_of(field)?;
        Some(match &mut self.steps[index] {
            (Shape::Request | Shape::Url | Shape::List, derived) => derived.want(field, next_slot),
            _ => index,
        })
    }

    /// Matches the whole line, since its first words alone would fit almost any text.
    pub fn parse(&self, line: &[u8], record: &mut Slots) -> Result<(), LineFault> {
        let result = self.fill(line.trim_ascii_end(), record);
        if result == Err(MISMATCH) {
            record.clear();
        }
        result
    }

    fn fill(&self, line: &[u8], record: &mut Slots) -> Result<(), LineFault> {
        let Template { lead, variables } = &self.template;
        let mut at = line
            .starts_with(lead.as_bytes())
            .then_some(lead.len())
            .ok_or(MISMATCH)?;
        let has_escapes = line.contains(&b'\\');
        for (index, (variable, (shape, derived))) in variables.iter().zip(&self.steps).enumerate() {
            let then = variable.then.as_bytes();
            let end = match then {
                [] if index + 1 < variables.len() => find(line, at, [b'/']).ok_or(MISMATCH)?,
                [] if matches!(shape, Shape::Word | Shape::Status) => word_end(line, at),
                [] => line.len(),
                [b'"', ..] => quoted_end(line, at, then, index > 0)?,
                _ => bare_end(line, at, then, *shape).ok_or(MISMATCH)?,
            };
            let value: Range<usize> = at..end;
            match shape {
                Shape::Status if !all_digits(&line[at..end]) && &line[at..end] != b"-" => {
                    return Err(MISMATCH);
                }
                Shape::Request => derived.request(line, value.clone(), has_escapes, record),
                Shape::Url => derived.url(line, value.clone(), has_escapes, record),
                Shape::List => derived.set(
                    record,
                    IP,
                    line,
                    at..find(&line[..end], at, [b',']).unwrap_or(end),
                    false,
                ),
                _ => {}
            }
            record.set_escaped(index, line, value, has_escapes);
            at = end + then.len();
        }
        Ok(())
    }
}

/// Where `then`, which starts with a quote, follows the value at `from`.
fn quoted_end(
    line: &[u8],
    mut from: usize,
    then: &[u8],
    matched_so_far: bool,
) -> Result<usize, LineFault> {
    let mut fault = if matched_so_far {
        LineFault::CutOff
    } else {
        MISMATCH
    };
    loop {
        let (end, _) = closing_quote(line, from).ok_or(fault)?;
        if line[end..].starts_with(then) {
            return Ok(end);
        }
        (from, fault) = (end + 1, MISMATCH);
    }
}

/// Where `then` follows the unquoted value at `start`.
fn bare_end(line: &[u8], start: usize, then: &[u8], shape: Shape) -> Option<usize> {
    let mut from = match shape {
        Shape::LocalTime => find(line, start, [b' '])? + 1,
        Shape::Request if then[0] == b' ' => {
            memchr::memmem::find(&line[start..], b" HTTP/").map_or(start, |at| start + at + 1)
        }
        _ => start,
    };
    loop {
        let end = find(line, from, [then[0]])?;
        let list_goes_on = shape == Shape::List
            && then[0] == b' '
            && (line[start..end].ends_with(b",")
                || line[start..end].ends_with(b" :")
                || line[end..].starts_with(b" : "));
        if !list_goes_on && line[end..].starts_with(then) {
            return Some(end);
        }
        from = end + 1;
    }
}
