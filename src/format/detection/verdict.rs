//! The format that a view reads a source in, or why the source cannot give what the view needs.

use super::names::names_seen;
use super::records::detect_records;
use super::trial::{Needs, sample};
use crate::format::error::FormatError;
use crate::format::known::Reads;
use crate::format::parsers::{Wrapper, syslog};
use crate::format::reader::FieldReader;
use crate::format::syntax::Format;
use crate::value::may_have_timestamp;

/// Decides on a format from the first whole lines of a source; `None` while all are blank. Fails
/// if that format cannot have what the view needs.
pub fn detect(opening: &[u8], needs: &Needs) -> Result<Option<Format>, FormatError> {
    if !needs.asks_for_format && !needs.time {
        return Ok(Some(Format::plain()));
    }
    let format = match detect_records(opening, needs) {
        // A view that names only fields of the log's name can do without a format.
        Err(_) if !needs.time && needs.names.is_empty() && needs.input.is_none() => {
            Some(Format::plain())
        }
        detected => detected?,
    };
    if let Some(format) = &format {
        check(format, opening, needs)?;
    }
    Ok(format)
}

/// Like [`detect`], and also finds the timestamps that a view which needs them would. But it does
/// without them, and each line gives the same key either way.
pub fn detect_with_time(opening: &[u8], mut needs: Needs) -> Result<Option<Format>, FormatError> {
    let Some(mut format) = detect(opening, &needs)? else {
        return Ok(None);
    };
    if FieldReader::finds_time(&format) {
        return Ok(Some(format));
    }
    if opening.trim_ascii().is_empty() {
        return Ok(None);
    }
    // Trying every format would be most of the work on a small file.
    if !needs.own_formats.is_empty() || sample(opening).any(may_have_timestamp) {
        needs.time = true;
        let timed = detect_records(opening, &needs).ok().flatten();
        format.time_format = timed.filter(FieldReader::finds_time).map(Box::new);
    }
    Ok(Some(format))
}

/// Fails if a view names a format with fixed fields, and a field that it lacks.
pub fn check_named_format(needs: &Needs) -> Result<(), FormatError> {
    let sample = match (
        needs.input.map(|row| (row.reads, row.sample)),
        needs.template,
    ) {
        (Some((Reads::Access | Reads::AfterAccess(_) | Reads::Lines(_), sample)), None) => sample,
        (Some((Reads::Wrapped(_), _)), _) | (_, None) => return Ok(()),
        (_, Some(_)) => "-",
    };
    // The lines may yet turn out to be in an envelope.
    match detect(sample.as_bytes(), needs) {
        Err(FormatError::NoSuchField { name, .. }) if is_envelope_name(&name) => Ok(()),
        detected => detected.map(drop),
    }
}

/// Whether a syslog header or a container's envelope has this name.
fn is_envelope_name(name: &str) -> bool {
    let in_container = (Wrapper::Cri.slot(name)).or(Wrapper::Compose.slot(name));
    syslog::slot(name).or(in_container).is_some()
}

/// Fails if a name cannot exist in `format`, or it has no time and one is needed.
fn check(format: &Format, opening: &[u8], needs: &Needs) -> Result<(), FormatError> {
    let mut reader = FieldReader::new(format);
    let required = match format.is_table() {
        true => &needs.required_in_table,
        false => &needs.required,
    };
    if let Some(&unknown) = required.iter().find(|name| reader.bind(name).is_none()) {
        return Err(FormatError::NoSuchField {
            name: unknown.to_owned(),
            format: format.to_string(),
            names: names_seen(format, opening),
            is_extensible: format.is_extensible(),
        });
    }
    if format.layout.is_access() && needs.orders_time {
        return Err(FormatError::UnsortableTime);
    }
    if needs.time && reader.bind_time().is_empty() {
        return Err(FormatError::NoTime(format.to_string()));
    }
    Ok(())
}
