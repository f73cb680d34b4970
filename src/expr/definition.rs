//! A view's key, filters and sum, written as flags in one spelling. A store keeps this text with
//! the counts, and refuses a view of the same name whose text differs.
//!
//! Those who read the counts get the options back from it. Nothing is compiled for them: a reader may
//! lack the formats and the `--geo` files that the counting had.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::{options::KeyOptions, term::Term};

/// Stores compare this text, so its form must never change. Filters are sorted, since their
/// order does not alter the counts.
pub fn describe(
    options: &KeyOptions,
    key: &[Term],
    conditions: Vec<&str>,
    sum: Option<&Term>,
    splits_line: bool,
) -> String {
    let key = Vec::from_iter(key.iter().map(Term::to_string)).join(",");
    let mut flags = sorted("-e", &options.regex);
    flags.extend((!options.fields.is_empty()).then(|| flag("-f", &key)));
    flags.extend((!options.key.is_empty()).then(|| flag("-k", &key)));
    if splits_line {
        flags.extend(sorted("-p", &options.field_separator));
        flags.extend(options.quoted_fields.then(|| "-q".to_owned()));
    }
    flags.extend(sorted("-g", &options.grep));
    flags.extend(sorted("-v", &options.vgrep));
    flags.extend(sorted("--where", conditions));
    for pair in options.sed.chunks(2) {
        flags.push(format!("-s {} {}", quote(&pair[0]), quote(&pair[1])));
    }
    flags.extend(sum.map(|term| flag("--sum", &term.to_string())));
    flags.extend(options.keep_blank.then(|| "--keep-blank".to_owned()));
    flags.extend(sorted("--multiline", &options.multiline));
    if flags.is_empty() {
        "whole lines".to_owned()
    } else {
        flags.join(" ")
    }
}

fn flag(name: &str, value: &str) -> String {
    format!("{name} {}", quote(value))
}

/// The flag with each of its different values.
fn sorted(name: &str, values: impl IntoIterator<Item: AsRef<str>>) -> Vec<String> {
    let flags = values.into_iter().map(|value| flag(name, value.as_ref()));
    Vec::from_iter(BTreeSet::from_iter(flags))
}

/// Quotes `text` as a shell would need it.
pub fn quote(text: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-.,/@:=".contains(c);
    if !text.is_empty() && text.chars().all(is_safe) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

impl KeyOptions {
    /// The `options` that a store or an export keeps. Older exports have only a `definition`, and a newer
    /// topnd may have written options that this one does not know.
    pub fn stored(options: &Value, definition: &str) -> KeyOptions {
        KeyOptions::deserialize(options).unwrap_or_else(|_| KeyOptions::of_definition(definition))
    }

    fn of_definition(definition: &str) -> KeyOptions {
        let mut options = KeyOptions::default();
        let mut words = unquoted_words(definition).into_iter();
        while let Some(flag) = words.next() {
            match flag.as_str() {
                "-e" => options.regex = words.next(),
                "-f" => options.fields.extend(words.next()),
                "-k" => options.key.extend(words.next()),
                "-p" => options.field_separator = words.next(),
                "-q" => options.quoted_fields = true,
                "-g" => options.grep.extend(words.next()),
                "-v" => options.vgrep.extend(words.next()),
                "--where" => options.conditions.extend(words.next()),
                "-s" => options.sed.extend(words.by_ref().take(2)),
                "--sum" => options.sum = words.next(),
                "--keep-blank" => options.keep_blank = true,
                "--multiline" => options.multiline = words.next(),
                "--measure" => options.measures.extend(words.next()),
                _ => {}
            }
        }
        options
    }

    /// The terms of `-k` or `-f`.
    pub fn key_terms(&self) -> Vec<Term> {
        let lists = [&self.key[..], &self.fields].concat();
        Term::parse_lists("--key", &lists).unwrap_or_default()
    }

    pub fn sum_term(&self) -> Option<Term> {
        Term::parse("--sum", self.sum.as_ref()?).ok()
    }

    /// The key, filters and sum, for people to read or type.
    pub fn to_flags(&self) -> String {
        let conditions = self.conditions.iter().map(String::as_str).collect();
        let sum = self.sum_term();
        describe(self, &self.key_terms(), conditions, sum.as_ref(), true)
    }
}

/// Undoes [`quote`] for each word.
fn unquoted_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut is_quoted = false;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\'' => is_quoted = !is_quoted,
            '\\' if !is_quoted => word.extend(chars.next()),
            ' ' if !is_quoted => words.push(std::mem::take(&mut word)),
            _ => word.push(c),
        }
    }
    words.push(word);
    words
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::expr::ViewSpec;

    #[test]
    fn a_definition_alone_gives_the_options_that_made_it() {
        for options in [
            json!({}),
            json!({"key": "path|route,time|day", "where": "status>=500", "sum": "bytes"}),
            json!({"key": "ip", "grep": "it's --sum x ", "vgrep": "-k 'a|day'"}),
            json!({"fields": "1,2", "fieldSeparator": "\\\\ ", "sed": [["a b", ""]]}),
            json!({"regex": "(?<a>x)", "multiline": "^-q", "keepBlank": true}),
            json!({"fields": "1", "quotedFields": true}),
        ] {
            let spec = ViewSpec::new(&KeyOptions::deserialize(&options).unwrap()).unwrap();
            let converted = KeyOptions::stored(&Value::Null, spec.definition());
            assert_eq!(&converted, spec.options());
            assert_eq!(converted.to_flags(), spec.definition());
        }
    }
}
