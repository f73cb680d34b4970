//! Decides on a source's format from its first lines and from what a view needs of them.
//!
//! Envelopes are peeled off first. Then each line votes for a format. The usual ones (JSON, syslog,
//! access logs, logfmt and CSV) are tried before the rest of the table, which is consulted only if
//! the winner lacks the view's fields. So a view that names only an envelope's fields never depends
//! on what the envelope holds, and in a file of mixed lines a view gets the kind that it asks about.

use std::{borrow::Cow, cmp::Reverse};

use bstr::ByteSlice;

use super::header::find_table;
use super::names::excerpt;
use super::trial::{Needs, sample, try_out};
use crate::format::error::FormatError;
use crate::format::known::{KNOWN_FORMATS, KnownFormat, Reads, TableRow};
use crate::format::parsers::{FieldList, PairStyle, Unwrapper, Wrapper, access, app, json, syslog};
use crate::format::reader::FieldReader;
use crate::format::reason::LineFault;
use crate::format::syntax::{FirstClaim, Format, Syntax};

/// Envelopes are peeled off this many lines, blank ones included.
const PEELED_LINES: usize = 1_000;

/// `None` while all lines are blank.
pub fn detect(opening: &[u8], needs: &Needs) -> Result<Option<Format>, FormatError> {
    let lines: Vec<&[u8]> = sample(opening).collect();
    let Some(first) = lines.first() else {
        return Ok(None);
    };
    if lines.len() == 1 && first.trim_ascii().contains(&b'\r') {
        return Err(FormatError::CarriageReturns);
    }
    let reads = needs.reads();
    let wrapper = match reads {
        Some(Reads::Wrapped(wrapper)) => Some(wrapper),
        _ => wrapper_of(&lines),
    };
    if wrapper.is_none()
        && needs.template.is_none()
        && matches!(reads, None | Some(Reads::Json))
        && is_json_document(first)
    {
        return Err(FormatError::JsonDocument);
    }
    let bare = Peeled {
        envelopes: Format::plain(),
        text: opening.into(),
    };
    let unwrapped = wrapper.map(|wrapper| bare.without_wrapper(wrapper));
    let detection = Detection {
        needs,
        lines: &lines,
    };
    if needs.template.is_none() && matches!(reads, None | Some(Reads::Wrapped(_) | Reads::Syslog)) {
        let format = detection.guess(unwrapped.as_ref().unwrap_or(&bare));
        return format
            .map(Some)
            .ok_or_else(|| FormatError::Unrecognised(excerpt(first)));
    }
    // A format that the user names may describe the envelope too.
    let is_always_unwrapped = match reads {
        None => wrapper.is_some_and(Wrapper::is_runtime),
        Some(reads) => matches!(reads, Reads::Wrapped(_)),
    };
    let bare = (!is_always_unwrapped).then_some(bare);
    let is_syslog = reads == Some(Reads::Syslog);
    let mut layers = Vec::new();
    for outer in bare.into_iter().chain(unwrapped) {
        let has_syslog = is_syslog || outer.lines().into_iter().any(syslog::recognises);
        let in_syslog = has_syslog.then(|| outer.without_syslog(FirstClaim::Payload));
        layers.extend((!is_syslog).then_some(outer));
        layers.extend(in_syslog);
    }
    detection.place_named(&layers).map(Some)
}

/// The first lines with some envelopes taken off. A line that lacks them is left empty.
struct Peeled<'a> {
    envelopes: Format,
    text: Cow<'a, [u8]>,
}

impl Peeled<'_> {
    fn lines(&self) -> Vec<&[u8]> {
        sample(&self.text).collect()
    }

    fn holding(&self, layout: Syntax) -> Format {
        Format {
            layout,
            ..self.envelopes.clone()
        }
    }

    fn peel(
        &self,
        envelopes: Format,
        mut write_payload: impl FnMut(&[u8], &mut Vec<u8>),
    ) -> Peeled<'static> {
        let mut text = Vec::new();
        for line in self.text.lines().take(PEELED_LINES) {
            if !line.is_empty() {
                write_payload(line, &mut text);
            }
            text.push(b'\n');
        }
        Peeled {
            envelopes,
            text: text.into(),
        }
    }

    fn without_wrapper(&self, wrapper: Wrapper) -> Peeled<'static> {
        let mut unwrapper = Unwrapper::new(wrapper);
        let envelopes = Format {
            wrapper: Some(wrapper),
            ..Format::plain()
        };
        self.peel(envelopes, |line, out| {
            out.extend(unwrapper.payload(line).unwrap_or_default())
        })
    }

    fn without_syslog(&self, claim: FirstClaim) -> Peeled<'static> {
        let mut slots = syslog::slots();
        let envelopes = Format {
            syslog: Some(claim),
            ..self.envelopes.clone()
        };
        self.peel(envelopes, |line, out| {
            out.extend(&line[syslog::parse(line, &mut slots).unwrap_or_default()])
        })
    }

    /// The syntax that `row` stands for in these lines.
    fn syntax(&self, row: &'static KnownFormat) -> Result<Syntax, FormatError> {
        let first = || excerpt(sample(&self.text).next().unwrap_or_default());
        Ok(match row.reads {
            Reads::Lines(_) | Reads::Entries(_) | Reads::AfterAccess(_) => Syntax::Known {
                name: TableRow(row),
            },
            Reads::Access => Syntax::Access,
            Reads::App => Syntax::App,
            Reads::Csv => Syntax::Csv(
                find_table(&self.text, true).ok_or_else(|| FormatError::NoHeader(first()))?,
            ),
            Reads::Json
                if sample(&self.text).any(|line| line.contains_str("\"__REALTIME_TIMESTAMP\"")) =>
            {
                Syntax::Journal
            }
            Reads::Json => Syntax::Json,
            Reads::Listed => Syntax::Listed(
                FieldList::leading(&self.lines())
                    .ok_or_else(|| FormatError::NoFieldList(first()))?,
            ),
            Reads::Logfmt => Syntax::Logfmt,
            Reads::Ltsv => Syntax::Ltsv,
            Reads::Syslog => Syntax::Syslog,
            Reads::Wrapped(_) => Syntax::Plain,
        })
    }

    /// Each of `rows` that any line votes for, with its votes, most first. A line votes for the first
    /// that it fits.
    fn vote(&self, rows: impl Iterator<Item = &'static KnownFormat>) -> Vec<(Syntax, usize)> {
        let mut left = self.lines();
        let mut votes = Vec::new();
        for syntax in rows.filter_map(|row| self.syntax(row).ok()) {
            let before = left.len();
            left = strangers(&syntax, left);
            votes.extend((left.len() < before).then(|| (syntax, before - left.len())));
        }
        votes.sort_by_key(|(_, count)| Reverse(*count));
        votes
    }

    /// An access log's syntax, with the template for what most lines have after the user agent.
    fn extended(&self, syntax: Syntax) -> Syntax {
        if syntax != Syntax::Access {
            return syntax;
        }
        let lines = self.lines();
        let access_lines = lines.len() - strangers(&syntax, lines).len();
        let extends = |row: &&KnownFormat| matches!(row.reads, Reads::AfterAccess(_));
        let mut votes = self.vote(KNOWN_FORMATS.iter().filter(extends)).into_iter();
        let winner = votes.find(|(_, count)| count * 2 > access_lines);
        winner.map_or(syntax, |(extended, _)| extended)
    }
}

/// Those of `lines` that do not look like `syntax`.
fn strangers<'a>(syntax: &Syntax, mut lines: Vec<&'a [u8]>) -> Vec<&'a [u8]> {
    let recognises: fn(&[u8]) -> bool = match syntax {
        _ if lines.is_empty() => return lines,
        Syntax::Plain => |_| false,
        Syntax::Csv(_) | Syntax::Listed(_) => |_| true,
        Syntax::Access => access::recognises,
        Syntax::App => app::recognises,
        Syntax::Json | Syntax::Journal => json::recognises,
        Syntax::Logfmt => |line| PairStyle::Logfmt.recognises(line),
        Syntax::Ltsv => |line| PairStyle::Ltsv.recognises(line),
        Syntax::Syslog => syslog::recognises,
        Syntax::Known { .. } | Syntax::Template { .. } => {
            let mut reader = FieldReader::new(&Format::of(syntax.clone()));
            // What follows an access line has few marks, so its typed names must be right as well.
            let typed = syntax.is_access().then_some("forwarded");
            let first = syntax
                .template()
                .and_then(|template| template.names().next());
            let names = first.into_iter().chain(typed);
            let fields: Vec<_> = names.filter_map(|name| reader.bind(name)).collect();
            let parsed = reader.read(&lines);
            let firsts = fields.first().map(|&first| parsed.column(first));
            let is_read = |row: usize| {
                let is_sound = |&field| {
                    (parsed.fault(field, row, "")).is_none_or(|fault| fault == LineFault::CutOff)
                };
                fields.iter().all(is_sound)
                    && firsts.as_ref().is_some_and(|firsts| firsts[row].is_some())
            };
            let others = (0..lines.len()).filter(|&row| !is_read(row));
            return others.map(|row| lines[row]).collect();
        }
    };
    lines.retain(|line| !recognises(line));
    lines
}

struct Detection<'a> {
    needs: &'a Needs<'a>,
    /// As they stand in the source.
    lines: &'a [&'a [u8]],
}

impl Detection<'_> {
    fn try_out(&self, format: Format) -> (Format, usize) {
        try_out(format, self.needs, self.lines)
    }

    /// Finds which of `layers` the format that the user named is in. The outermost wins a tie.
    fn place_named(&self, layers: &[Peeled]) -> Result<Format, FormatError> {
        let tried = layers.iter().enumerate().map(|(depth, layer)| {
            let syntax = match (self.needs.template, self.needs.input) {
                (Some(template), _) => Syntax::Template {
                    template: template.clone(),
                },
                (_, row) => row.map_or(Ok(Syntax::Plain), |row| layer.syntax(row))?,
            };
            let fitting = if syntax.is_access() {
                &Syntax::Access
            } else {
                &syntax
            };
            let fits = layer.lines().len() - strangers(fitting, layer.lines()).len();
            // Any line fits a table, whose first column would then take the envelope in.
            let is_table = matches!(&syntax, Syntax::Csv(table) if table.columns.len() > 1 && table.separator != '|');
            let (format, served) = self.try_out(layer.holding(syntax));
            Ok((format, (served > 0, fits, if is_table { depth } else { 0 }, served)))
        });
        let best = tried.min_by_key(|tried| Reverse(tried.as_ref().ok().map(|(_, rank)| *rank)));
        best.map_or(Ok(Format::plain()), |best| best.map(|(format, _)| format))
    }

    fn guess(&self, outer: &Peeled) -> Option<Format> {
        let usual = self.usual(outer).map(|syntax| outer.extended(syntax));
        let (usual, usual_served) = usual
            .map(|syntax| self.try_out(outer.holding(syntax)))
            .unzip();
        let usual_served = usual_served.unwrap_or(0);
        let layout = usual.as_ref().map(|format| &format.layout);
        if matches!(layout, Some(Syntax::Listed(_))) || usual_served * 2 > self.lines.len() {
            return usual;
        }
        let has_syslog = layout == Some(&Syntax::Syslog);
        let in_syslog = has_syslog.then(|| outer.without_syslog(FirstClaim::Header));
        let outer = (self.needs.reads() != Some(Reads::Syslog)).then_some(outer);
        let layers: Vec<&Peeled> = outer.into_iter().chain(&in_syslog).collect();
        let others = layers.iter().flat_map(|layer| self.others(layer));
        let best = others.min_by_key(|(_, served, votes)| Reverse((*served.min(votes), *votes)));
        let own = || layers.iter().find_map(|layer| self.own(layer));
        match best {
            Some((format, served, votes)) if served.min(votes) > usual_served * 2 => Some(format),
            _ if usual_served > 0 => usual,
            // Nothing has the view's fields. This decides which fields the message lists.
            Some((format, _, votes))
                if votes * 2 > self.lines.len() && !has_syslog && !starts_with_header(layout) =>
            {
                own().or(Some(format))
            }
            _ => own().or(usual).or(best.map(|(format, ..)| format)),
        }
    }

    /// A majority decides. Failing that and a table, a tenth will do, as among stack traces.
    fn usual(&self, outer: &Peeled) -> Option<Syntax> {
        let lines = outer.lines();
        if self.needs.reads() == Some(Reads::Syslog) {
            return Some(Syntax::Syslog);
        }
        if let Some(list) = FieldList::leading(&lines) {
            return Some(Syntax::Listed(list));
        }
        let rows = ["json", "syslog", "combined", "logfmt"]
            .into_iter()
            .filter_map(KnownFormat::named);
        let winner = outer.vote(rows).into_iter().next();
        let winner = winner.filter(|(_, votes)| votes * 10 >= lines.len());
        match winner {
            _ if outer.envelopes.wrapper.is_some() => {
                Some(winner.map_or(Syntax::Plain, |(syntax, _)| syntax))
            }
            Some((syntax, votes)) if votes * 2 > lines.len() => Some(syntax),
            _ => find_table(&outer.text, false)
                .map(Syntax::Csv)
                .or(winner.map(|(syntax, _)| syntax)),
        }
    }

    /// The formats of the table that `layer` may be in, each with the lines that it serves and its votes.
    fn others(&self, layer: &Peeled) -> Vec<(Format, usize, usize)> {
        let is_told_by_a_line = |row: &&KnownFormat| {
            !matches!(
                row.reads,
                Reads::AfterAccess(_)
                    | Reads::Csv
                    | Reads::Listed
                    | Reads::Syslog
                    | Reads::Wrapped(_)
            )
        };
        let lines = layer.lines();
        // An envelope holds the lines of many programs, and a stack trace may fill the sample.
        let is_enough = |(syntax, votes): &(Syntax, usize)| {
            layer.envelopes != Format::plain()
                || votes * 10 >= lines.len()
                || syntax.spans_lines()
                    && (*votes > 1 || strangers(syntax, lines[..1].to_vec()).is_empty())
        };
        let votes = layer.vote(KNOWN_FORMATS.iter().filter(is_told_by_a_line));
        let tried = votes.into_iter().filter(is_enough).map(|(syntax, votes)| {
            let (format, served) = self.try_out(layer.holding(layer.extended(syntax)));
            (format, served, votes)
        });
        tried.collect()
    }

    /// The first of the user's formats that serves most lines.
    fn own(&self, layer: &Peeled) -> Option<Format> {
        self.needs.own_formats.iter().cloned().find_map(|template| {
            let (format, served) = self.try_out(layer.holding(Syntax::Template { template }));
            (served * 2 > self.lines.len()).then_some(format)
        })
    }
}

/// Whether `layout` is a table whose first line has only words, where a log's would have a time.
fn starts_with_header(layout: Option<&Syntax>) -> bool {
    matches!(layout, Some(Syntax::Csv(table))
        if table.columns.iter().all(|column| !column.name.contains(':')))
}

/// An array, or an object spread over several lines.
fn is_json_document(first: &[u8]) -> bool {
    let first = first.trim_ascii();
    let opens_objects = first
        .strip_prefix(b"[")
        .is_some_and(|rest| rest.trim_ascii().starts_with(b"{"));
    matches!(first, b"{" | b"[") || opens_objects
}

/// The envelope that most lines have.
fn wrapper_of(lines: &[&[u8]]) -> Option<Wrapper> {
    let wraps_most = |wrapper: &Wrapper| {
        let mut unwrapper = Unwrapper::new(*wrapper);
        let wrapped = lines
            .iter()
            .filter(|line| matches!(unwrapper.payload(line), Ok(_) | Err(LineFault::Partial)));
        wrapped.count() * 2 > lines.len()
    };
    let wrapper = [Wrapper::Cri, Wrapper::Docker, Wrapper::Compose]
        .into_iter()
        .find(wraps_most)?;
    (wrapper != Wrapper::Compose || !is_bar_table(lines)).then_some(wrapper)
}

/// Whether lines such as `name | age` are a table, and not what Compose prints. A container's name
/// has a number or a colour, or comes again before other text, or stands before a log line.
fn is_bar_table(lines: &[&[u8]]) -> bool {
    let mut unwrapper = Unwrapper::new(Wrapper::Compose);
    let mut wrapped = lines.iter().filter(|line| unwrapper.payload(line).is_ok());
    let Some((name, payload)) = wrapped.next().and_then(|first| first.split_once_str("|")) else {
        return true;
    };
    let name = name.trim_ascii();
    let payload = payload.trim_ascii();
    let stem = name.trim_end_with(|c| c.is_ascii_digit());
    let is_numbered = stem.len() < name.len() && (stem.ends_with(b"-") || stem.ends_with(b"_"));
    let comes_again = |line: &&[u8]| {
        line.split_once_str("|")
            .is_some_and(|(other, text)| other.trim_ascii() == name && text.trim_ascii() != payload)
    };
    let is_log = [json::recognises, access::recognises, app::recognises]
        .iter()
        .any(|recognises| recognises(payload));
    !(is_numbered || name.contains(&0x1b) || is_log || wrapped.any(comes_again))
}
