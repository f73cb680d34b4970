//! From flags and configuration to what `ingest` and `run` read, and within which limits.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use bytesize::ByteSize;
use jiff::tz::TimeZone;

use super::config::{Config, Start, ViewConfig};
use super::context::{Context, Globals, SystemConfig};
use super::time::{Keep, Seconds};
use super::usage;
use super::views::ViewArgs;
use crate::count::{DiskLimits, IngestSettings, Mode, ViewSettings};
use crate::key::KeySpec;
use crate::source::{is_spool, is_stdin};
use crate::store::{RejectLimits, Retention};

/// What `ingest` and `run` share.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct FollowArgs {
    /// Files, quoted globs or spool:NAME [default: the configuration's sources]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,

    /// Where to begin in files that are there when a view first meets them [default: start]
    #[arg(long, value_name = "WHERE")]
    from: Option<Start>,

    /// Another rotated name, such as '{name}.old', or a directory of them, such as archive/ (repeatable)
    #[arg(long, value_name = "PATTERN")]
    rotated: Vec<String>,

    /// Keep only totals, and no time windows
    #[arg(long, conflicts_with = "keep")]
    no_windows: bool,

    /// Drop counts older than this, such as 90d [default: for ever]
    #[arg(long, value_name = "LENGTH")]
    keep: Option<Keep>,

    /// Drop the oldest spans to keep the store within this size
    #[arg(long, env = "TOPND_MAX_DISK", value_name = "SIZE")]
    max_disk: Option<ByteSize>,

    /// Pause when the disk has only this much free [default: 5%, at most 1GB]
    #[arg(long, env = "TOPND_MIN_FREE", value_name = "SIZE")]
    min_free: Option<ByteSize>,

    #[command(flatten)]
    pub views: ViewArgs,
}

/// redb's own pages, and the merges in flight, need this much.
const SMALLEST_MAX_DISK: ByteSize = ByteSize::mb(4);

impl FollowArgs {
    pub fn context(&self, globals: Globals) -> Result<Context> {
        Context::new(
            globals,
            if self.paths.is_empty() {
                SystemConfig::Always
            } else {
                SystemConfig::Never
            },
        )
    }

    pub fn settings(&self, context: &Context, mode: Mode) -> Result<IngestSettings> {
        let settings = self.settings_without_sources(context, mode)?;
        if let Some(view) = settings.views.iter().find(|view| view.sources.is_empty()) {
            return Err(usage(format!(
                "the view `{}` has nothing to read: name files, or configure `sources`",
                view.name
            )));
        }
        Ok(settings)
    }

    pub fn settings_without_sources(
        &self,
        context: &Context,
        mode: Mode,
    ) -> Result<IngestSettings> {
        let config = &context.config;
        let views = self
            .views
            .chosen(config)?
            .into_iter()
            .filter(|(_, view)| mode != Mode::Replace || self.is_about(*view))
            .map(|(name, view)| self.view_settings(name, view, config));
        let views: Vec<ViewSettings> = views.collect::<Result<_>>()?;
        let keys = KeySpec::memory_of(views.iter().map(|view| &*view.spec));
        let max_disk = self.max_disk.or(config.max_disk);
        if max_disk.is_some_and(|size| size < SMALLEST_MAX_DISK) {
            return Err(usage("maxDisk must be at least 4MB"));
        }
        let rejects = RejectLimits::default();
        let reject_bytes = config.max_rejects.map_or(rejects.bytes, |size| size.0);
        Ok(IngestSettings {
            store_dir: context.engine.store_dir()?.to_owned(),
            default_view: config
                .default_view
                .clone()
                .or_else(|| self.views.view.is_none().then(|| views[0].name.clone())),
            views,
            mode,
            from_end: self.from.or(config.from) == Some(Start::End),
            finish: false,
            rotated: [&self.rotated[..], &config.rotated].concat(),
            disk: DiskLimits {
                max_disk: max_disk.map(|size| size.0),
                min_free: self.min_free.or(config.min_free).map(|size| size.0),
            },
            rejects: RejectLimits {
                bytes: max_disk.map_or(reject_bytes, |size| reject_bytes.min(size.0 / 10)),
                seconds: config
                    .keep_rejects
                    .map_or(rejects.seconds, |length| length.0),
            },
            budget: context
                .engine
                .space
                .budget
                .beside_patterns(keys.shared, keys.per_thread),
            zone: TimeZone::system(),
        })
    }

    /// With key options, the flags that discard counts are about the view that those define.
    fn is_about(&self, configured: Option<&ViewConfig>) -> bool {
        configured.is_none() || !self.views.keys.defines_key()
    }

    fn view_settings(
        &self,
        name: &str,
        view: Option<&ViewConfig>,
        config: &Config,
    ) -> Result<ViewSettings> {
        let own = view.cloned().unwrap_or_default();
        let shared = [
            &self.paths[..],
            &config.sources,
            config.source_file.as_slice(),
        ]
        .into_iter()
        .find(|paths| !paths.is_empty());
        let sources = own.sources.as_deref().or(shared).unwrap_or_default();
        let (defaults, seconds) = (Retention::default(), |length: Option<Seconds>| {
            length.map(|length| length.0)
        });
        let retention = Retention {
            minutes: seconds(own.keep_minutes.or(config.keep_minutes)).unwrap_or(defaults.minutes),
            hours: seconds(own.keep_hours.or(config.keep_hours)).unwrap_or(defaults.hours),
            keep: (self.keep.filter(|_| self.is_about(view)))
                .or(own.keep)
                .or(config.keep)
                .map(|keep| keep.0),
        };
        let has_windows = !(self.no_windows && self.is_about(view))
            && own.windows.or(config.windows).unwrap_or(true);
        anyhow::ensure!(
            has_windows || own.keep.is_none(),
            "the configuration's views.{name}: `keep` needs windows"
        );
        let spec = self.views.compile(name, view, config)?;
        spec.check_named_format()
            .with_context(|| format!("view {name}"))?;
        Ok(ViewSettings {
            name: name.to_owned(),
            spec: Arc::new(spec),
            sources: sources
                .iter()
                .map(|path| absolute(path))
                .collect::<Result<_>>()?,
            retention: has_windows.then_some(retention),
        })
    }
}

fn absolute(source: &Path) -> Result<PathBuf> {
    if is_stdin(source) {
        return Err(usage(
            "standard input has no place to resume from: pipe it to `topnd append NAME` and name spool:NAME",
        ));
    }
    if is_spool(source) {
        Ok(source.to_owned())
    } else {
        std::path::absolute(source).map_err(usage)
    }
}
