//! From flags and configuration to the views that are counted.

use anyhow::{Context as _, Result};

use super::config::{self, Config, ViewConfig};
use super::usage;
use crate::key::{KeyOptions, KeySpec, SpecError};
use crate::store::View;

const DEFAULT_VIEW: &str = "default";

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ViewArgs {
    /// Only this view; in `ingest` and `run` with key options, the name of their view
    #[arg(long, value_name = "NAME", value_parser = config::view_name)]
    pub view: Option<String>,

    #[command(flatten)]
    pub keys: KeyOptions,
}

impl ViewArgs {
    /// The one key of a one-off count: that of the flags, or of the configured view they name.
    pub fn spec(&self, config: &Config) -> Result<KeySpec> {
        match self.view.as_deref() {
            None => self.compile(DEFAULT_VIEW, None, config),
            Some(_) if self.keys.defines_key() => Err(usage("give either --view or key options")),
            Some(name) => {
                let view = config.view(name).ok_or_else(|| {
                    usage(format!("no view `{name}` is configured; give -c FILE"))
                })?;
                self.compile(name, Some(view), config)
            }
        }
    }

    pub fn name(&self) -> &str {
        self.view.as_deref().unwrap_or(DEFAULT_VIEW)
    }

    /// The key of a stored view, with its input as the flags or the configuration now have it.
    pub fn corrected(&self, view: &View, config: &Config) -> Result<KeySpec> {
        let stored = ViewConfig {
            keys: serde_json::from_value(view.options.clone())?,
            ..ViewConfig::default()
        };
        let configured = config.view(&view.name).filter(|_| !self.keys.defines_key());
        let spec = self.compile(
            &view.name,
            configured.or((!self.keys.defines_key()).then_some(&stored)),
            config,
        )?;
        anyhow::ensure!(
            spec.definition() == view.definition,
            "the view `{}` holds counts of `{}`, not of `{}`: only its input can be corrected",
            view.name,
            view.definition,
            spec.definition()
        );
        Ok(spec)
    }

    /// The name of each view, with its configuration unless the flags define it.
    pub fn chosen<'a>(
        &'a self,
        config: &'a Config,
    ) -> Result<Vec<(&'a str, Option<&'a ViewConfig>)>> {
        let configured = config
            .views
            .iter()
            .map(|(name, view)| (name.as_str(), Some(view)));
        let by_flags = self.keys.defines_key() || config.views.is_empty();
        Ok(match self.view.as_deref() {
            Some(name) if by_flags => vec![(name, None)],
            Some(name) => {
                let names = || {
                    config
                        .views
                        .iter()
                        .map(|(name, _)| name.as_str())
                        .collect::<Vec<_>>()
                        .join(", ")
                };
                let view = config.view(name).ok_or_else(|| {
                    usage(format!("there is no view `{name}`; there are: {}", names()))
                })?;
                vec![(name, Some(view))]
            }
            None if by_flags => [(DEFAULT_VIEW, None)]
                .into_iter()
                .chain(configured.filter(|view| view.0 != DEFAULT_VIEW))
                .collect(),
            None => configured.collect(),
        })
    }

    /// How the input is read comes from the flags, else from the view, else from the top level.
    pub fn compile(
        &self,
        name: &str,
        view: Option<&ViewConfig>,
        config: &Config,
    ) -> Result<KeySpec> {
        let resources = &config.resources;
        let mut keys = view.map_or(&self.keys, |view| &view.keys).clone();
        let formats = [
            (&self.keys.input, &self.keys.log_format),
            (&keys.input, &keys.log_format),
            (&config.input, &config.log_format),
        ];
        let format = formats
            .into_iter()
            .find(|(input, template)| input.is_some() || template.is_some());
        (keys.input, keys.log_format) = format.map_or((None, None), |(input, template)| {
            (input.clone(), template.clone())
        });
        keys.no_header |= self.keys.no_header;
        keys.time = self.keys.time.clone().or(keys.time).or(config.time.clone());
        let spec = match keys.sum.is_some() && !keys.measures.is_empty() {
            true => Err(SpecError::Conflict("--sum", "--measure, which has sum(F),")),
            false => KeySpec::within(&keys, resources),
        };
        match view {
            Some(_) => spec.with_context(|| format!("the configuration's views.{name}")),
            None => spec.map_err(usage),
        }
    }
}
