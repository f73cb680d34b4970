//! The settings that every command shares. Flags beat `TOPND_*` variables, which beat the file.

use std::env;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytesize::ByteSize;

use super::config::{Config, SYSTEM_CONFIG};
use super::usage;
use crate::budget::Budget;
use crate::engine::Engine;
use crate::key::{GeoFiles, Resources};
use crate::query::Workspace;
use crate::store;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "General")]
pub struct Globals {
    /// The configuration file [default: /etc/topnd/conf.json, where a store or sources are needed]
    #[arg(short, long, global = true, env = "TOPND_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// The store's directory [default: the configuration's, else $XDG_STATE_HOME/topnd]
    #[arg(long, global = true, env = "TOPND_STORE", value_name = "DIR")]
    pub store: Option<PathBuf>,

    /// The most memory to use, from 32MB [default: 200MB]
    #[arg(long, global = true, env = "TOPND_MEMORY", value_name = "SIZE")]
    memory: Option<ByteSize>,

    /// The most threads to count or scan with [default: one a core]
    #[arg(
        short,
        long,
        global = true,
        env = "TOPND_WIDTH",
        value_name = "THREADS",
        value_parser = super::mistakes::positive
    )]
    width: Option<NonZeroUsize>,

    /// Reject longer lines [default: 1MiB]
    #[arg(long, global = true, env = "TOPND_MAX_LINE", value_name = "SIZE")]
    max_line: Option<ByteSize>,

    /// Where scratch files go [default: $TMPDIR, else /var/tmp]
    #[arg(long, global = true, env = "TOPND_TMP_DIR", value_name = "DIR")]
    tmp_dir: Option<PathBuf>,

    /// A MaxMind or DB-IP .mmdb file for the transforms country, city and asn (repeatable)
    #[arg(long, global = true, value_name = "FILE")]
    geo: Vec<PathBuf>,
}

/// When a command reads the system's configuration, if it was given no other.
#[derive(Clone, Copy, PartialEq)]
pub enum SystemConfig {
    Never,
    /// Only to find a store: not if one was named, or the user has one.
    ForStore,
    Always,
}

pub struct Context {
    pub config: Config,
    pub engine: Engine,
    /// The user named neither a store nor a configuration, so may wonder which answers.
    is_store_implied: bool,
}

impl Context {
    pub fn new(globals: Globals, system: SystemConfig) -> Result<Context> {
        let own_store = own_store();
        let reads_system = match system {
            SystemConfig::Never => false,
            SystemConfig::ForStore => {
                globals.store.is_none() && !own_store.as_deref().is_some_and(has_store)
            }
            SystemConfig::Always => true,
        };
        let system_path = Some(Path::new(SYSTEM_CONFIG))
            .filter(|path| reads_system && path.try_exists().unwrap_or(true));
        let mut config = globals
            .config
            .as_deref()
            .or(system_path)
            .map(Config::load)
            .transpose()?
            .unwrap_or_default();

        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let ceiling = config
            .concurrents
            .filter(|&ceiling| ceiling > 0)
            .unwrap_or(usize::MAX);
        let threads = globals.width.map_or(cores.min(ceiling), NonZeroUsize::get);
        let memory = globals
            .memory
            .or(config.memory)
            .unwrap_or(ByteSize::mb(200));
        let max_line = globals
            .max_line
            .or(config.max_line)
            .unwrap_or(ByteSize::mib(1));
        let budget = Budget::new(memory.0, threads, max_line.0).map_err(usage)?;
        config.resources = Resources {
            pattern_bytes: budget.most_pattern_bytes(),
            views: config.views.len().max(1),
            max_line: budget.max_line,
            formats: config.formats.clone(),
            geo: GeoFiles::new(if globals.geo.is_empty() {
                config.geo.clone()
            } else {
                globals.geo
            }),
            ..Resources::default()
        };
        // Any command may come to load these files, unless they are too large for that.
        let geo_bytes = Some(config.resources.geo.bytes())
            .filter(|&bytes| bytes <= budget.most_pattern_bytes());
        let budget = budget.beside_patterns(geo_bytes.unwrap_or(0), 0);
        let tmp_dir = [
            globals.tmp_dir,
            config.tmp_file_dir.clone(),
            env::var_os("TMPDIR").map(PathBuf::from),
        ];
        let tmp_dir = tmp_dir
            .into_iter()
            .flatten()
            .find(|dir| !dir.as_os_str().is_empty())
            .unwrap_or("/var/tmp".into());
        Ok(Context {
            is_store_implied: globals.store.is_none() && globals.config.is_none(),
            engine: Engine {
                space: Workspace { budget, tmp_dir },
                store: globals.store.or(config.store.clone()).or(own_store),
                default_views: (config.default_view.iter())
                    .chain(config.views.iter().map(|(name, _)| name))
                    .cloned()
                    .collect(),
                key_resources: config.resources.clone(),
            },
            config,
        })
    }

    /// How many rows to print.
    pub fn number(&self, given: Option<NonZeroUsize>) -> usize {
        given.or(self.config.number).map_or(10, NonZeroUsize::get)
    }

    /// Tells a person at a terminal which store it is, where they did not say.
    pub fn announce_store(&self) {
        if let Some(dir) = self
            .engine
            .store
            .as_ref()
            .filter(|_| self.is_store_implied && io::stderr().is_terminal())
        {
            anstream::eprintln!(
                "store: {}",
                super::output::printable(dir.as_os_str().as_encoded_bytes())
            );
        }
    }
}

fn own_store() -> Option<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute());
    Some(
        state
            .or_else(|| Some(env::home_dir()?.join(".local/state")))?
            .join("topnd"),
    )
}

/// A home that cannot be entered, as a system user's often is, holds no store.
fn has_store(dir: &Path) -> bool {
    dir.is_dir() && store::exists(dir)
}
