//! `country`, `city` and `asn`, from the user's own files in MaxMind's format, which DB-IP uses too.
//!
//! The files are read into memory whole when the first view needs them, and are charged to the
//! memory limit. Mapping them would hide their size from it, and let an update change or crash a
//! count that is under way.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use maxminddb::{LookupResult, MaxMindDbError, PathElement::Key, Reader};

use crate::key::{error::SpecError, web};

/// This many of a file's networks show whether it has a kind of data.
const PROBED_NETWORKS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GeoFact {
    Country,
    City,
    Asn,
}

impl GeoFact {
    /// Writes the fact, if the record has it.
    fn write(
        self,
        record: &LookupResult<Vec<u8>>,
        out: &mut Vec<u8>,
    ) -> Result<bool, MaxMindDbError> {
        let text = |path: &[_]| record.decode_path::<&str>(path);
        let name = match self {
            GeoFact::Country => text(&[Key("country"), Key("iso_code")])?,
            GeoFact::City => text(&[Key("city"), Key("names"), Key("en")])?,
            GeoFact::Asn => {
                // Enterprise files keep it among the traits.
                for within in [&[][..], &[Key("traits")]] {
                    let path = |last| [within, &[Key(last)]].concat();
                    if let Some(number) =
                        record.decode_path::<u32>(&path("autonomous_system_number"))?
                    {
                        let owner =
                            text(&path("autonomous_system_organization"))?.unwrap_or_default();
                        return Ok(write!(
                            out,
                            "AS{number}{}{owner}",
                            if owner.is_empty() { "" } else { " " }
                        )
                        .is_ok());
                    }
                }
                None
            }
        };
        out.extend(name.unwrap_or_default().bytes());
        Ok(name.is_some())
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

    pub fn is_loaded(&self) -> bool {
        self.readers.get().is_some()
    }

    /// Loads the files if need be. Fails unless one of them has `fact`, which is called `name`.
    pub fn require(&self, fact: GeoFact, name: &str) -> Result<(), SpecError> {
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
            let mut records = reader
                .networks(Default::default())
                .into_iter()
                .flatten()
                .take(PROBED_NETWORKS)
                .flatten();
            records.any(|record| fact.write(&record, &mut Vec::new()).unwrap_or(false))
        };
        if readers.as_ref().map_err(Clone::clone)?.iter().any(has_fact) {
            return Ok(());
        }
        let problem = "it needs a MaxMind or DB-IP file that has such data: give one with --geo FILE, or `geo` in the configuration";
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
                if fact.write(&reader.lookup(address)?, out)? {
                    return Ok(());
                }
            }
        }
        out.push(b'-');
        Ok(())
    }
}
