//! `country`, `city` and `asn`, from the user's own files in MaxMind's format. DB-IP lays its records
//! out as MaxMind does, and IPinfo's are flat.
//!
//! The files are read into memory whole when the first view needs them, and are charged to the
//! memory limit. Mapping them would hide their size from it, and let an update change or crash a
//! count that is under way.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use maxminddb::{LookupResult, MaxMindDbError, PathElement, PathElement::Key, Reader};
use serde_json::Value;

use crate::expr::error::SpecError;
use crate::value::web;

/// This many of a file's networks show whether it has a kind of data.
const PROBED_NETWORKS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GeoFact {
    Country,
    City,
    Asn,
}

/// The names that lead to a value in a record.
type Member = &'static [PathElement<'static>];

const COUNTRY: [Member; 3] = [
    &[Key("country"), Key("iso_code")],
    &[Key("country_code")],
    &[Key("country")],
];
const CITY: [Member; 2] = [&[Key("city"), Key("names"), Key("en")], &[Key("city")]];
/// Each place of the number, with those of its owner. Enterprise files keep them among the traits.
const ASN: [(Member, &[Member]); 3] = [
    (
        &[Key("autonomous_system_number")],
        &[&[Key("autonomous_system_organization")]],
    ),
    (
        &[Key("traits"), Key("autonomous_system_number")],
        &[&[Key("traits"), Key("autonomous_system_organization")]],
    ),
    (&[Key("asn")], &[&[Key("as_name")], &[Key("name")]]),
];

/// The first of `members` that is a text or a number.
fn first_of(
    record: &LookupResult<Vec<u8>>,
    members: &[Member],
) -> Result<Option<String>, MaxMindDbError> {
    for member in members {
        match record.decode_path(member) {
            Ok(Some(Value::String(text))) if !text.is_empty() => return Ok(Some(text)),
            Ok(Some(Value::Number(number))) => return Ok(Some(number.to_string())),
            // A value of another type belongs to another layout, and is no damage.
            Ok(_) | Err(MaxMindDbError::Decoding { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

impl GeoFact {
    fn read(self, record: &LookupResult<Vec<u8>>) -> Result<Option<String>, MaxMindDbError> {
        match self {
            // Some flat files have the country's name there, which must not mix with codes.
            GeoFact::Country => Ok(first_of(record, &COUNTRY)?.filter(|code| code.len() == 2)),
            GeoFact::City => first_of(record, &CITY),
            GeoFact::Asn => {
                for (number, owner) in ASN {
                    if let Some(number) = first_of(record, &[number])? {
                        let number = number.trim_start_matches("AS");
                        return Ok(Some(match first_of(record, owner)? {
                            Some(owner) => format!("AS{number} {owner}"),
                            None => format!("AS{number}"),
                        }));
                    }
                }
                Ok(None)
            }
        }
    }
}

/// The files that `--geo` names.
#[derive(Debug, Default)]
pub struct GeoFiles {
    paths: Vec<PathBuf>,
    readers: OnceLock<Result<Vec<Reader<Vec<u8>>>, SpecError>>,
}

impl GeoFiles {
    pub fn new(paths: Vec<PathBuf>) -> Arc<GeoFiles> {
        Arc::new(GeoFiles {
            paths,
            readers: OnceLock::new(),
        })
    }

    /// The memory that they take, once loaded.
    pub fn bytes(&self) -> usize {
        let size = |path: &PathBuf| fs::metadata(path).map_or(0, |file| file.len() as usize);
        self.paths.iter().map(size).sum()
    }

    pub fn are_given(&self) -> bool {
        !self.paths.is_empty()
    }

    /// Loads the files if need be, and returns the bytes that this newly took. Fails if that is more
    /// than `room`, or if none of them has `fact`, which is called `name`.
    pub fn require(&self, fact: GeoFact, name: &str, room: usize) -> Result<usize, SpecError> {
        let bytes = self.readers.get().map_or_else(|| self.bytes(), |_| 0);
        if bytes > room {
            return Err(SpecError::GeoMemory { bytes, room });
        }
        let open = |path: &Path| {
            Reader::open_readfile(path).map_err(|error| {
                let problem = format!("cannot read it as an unpacked .mmdb file: {error}");
                SpecError::invalid("--geo", &path.display().to_string(), problem)
            })
        };
        let readers = self
            .readers
            .get_or_init(|| self.paths.iter().map(|path| open(path)).collect());
        let has_fact = |reader: &Reader<Vec<u8>>| {
            let networks = reader.networks(Default::default()).into_iter().flatten();
            let mut records = networks.take(PROBED_NETWORKS).flatten();
            records.any(|record| matches!(fact.read(&record), Ok(Some(_))))
        };
        if readers.as_ref().map_err(Clone::clone)?.iter().any(has_fact) {
            return Ok(bytes);
        }
        let problem = "it needs a MaxMind, DB-IP or IPinfo file that has such data: give one with --geo FILE, or `geo` in the configuration";
        Err(SpecError::invalid("the transform", name, problem))
    }

    /// Writes what the first file that knows says of an address, or `-`. Fails if a file is damaged.
    pub fn look_up(
        &self,
        fact: GeoFact,
        value: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), MaxMindDbError> {
        if let (Some(address), Some(Ok(readers))) = (web::address(value), self.readers.get()) {
            for reader in readers
                .iter()
                .filter(|reader| address.is_ipv4() || reader.metadata().ip_version == 6)
            {
                if let Some(text) = fact.read(&reader.lookup(address)?)? {
                    out.extend(text.bytes());
                    return Ok(());
                }
            }
        }
        out.push(b'-');
        Ok(())
    }
}
