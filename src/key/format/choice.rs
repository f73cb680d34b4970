//! The names that `--input` takes.

use crate::key::error::SpecError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputChoice {
    Auto,
    Combined,
    Json,
    Logfmt,
    Syslog,
    Csv,
    Cri,
    Docker,
}

const CHOICES: [(&str, InputChoice); 9] = [
    ("auto", InputChoice::Auto),
    ("combined", InputChoice::Combined),
    ("json", InputChoice::Json),
    ("logfmt", InputChoice::Logfmt),
    ("syslog", InputChoice::Syslog),
    ("csv", InputChoice::Csv),
    ("tsv", InputChoice::Csv),
    ("cri", InputChoice::Cri),
    ("docker", InputChoice::Docker),
];

pub fn input_names() -> impl Iterator<Item = &'static str> {
    CHOICES.iter().map(|(name, _)| *name)
}

impl InputChoice {
    pub fn named(name: &str) -> Result<InputChoice, SpecError> {
        let found = CHOICES
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let names = Vec::from_iter(input_names()).join(", ");
            SpecError::invalid(
                "--input",
                name,
                format!("there is no such format; there are: {names}"),
            )
        })
    }

    pub fn name(self) -> &'static str {
        CHOICES
            .iter()
            .find(|(_, choice)| *choice == self)
            .map_or("", |(name, _)| name)
    }
}
