//! The one line and the exit code of a monitoring plugin.

use std::io::{self, Write};

use super::printable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Ok = 0,
    Warning = 1,
    Critical = 2,
    Unknown = 3,
}

pub struct Verdict {
    pub state: State,
    pub text: String,
    /// Never holds text from a log.
    pub performance: Option<String>,
}

/// Whatever follows a bar is taken for performance data.
fn harmless(text: &[u8]) -> String {
    printable(text).replace('|', r"\x7c")
}

impl Verdict {
    /// `key` as it will be printed, cut if that takes more than `bytes`.
    pub fn quote(key: &[u8], bytes: usize) -> String {
        let text = harmless(key);
        match text.len() > bytes {
            true => format!("{}…", &text[..text.floor_char_boundary(bytes)]),
            false => text,
        }
    }

    pub fn unknown(reason: &str) -> Verdict {
        Verdict {
            state: State::Unknown,
            text: reason.split_whitespace().collect::<Vec<_>>().join(" "),
            performance: None,
        }
    }

    /// Returns the exit code.
    pub fn print(self) -> u8 {
        let name = ["OK", "WARNING", "CRITICAL", "UNKNOWN"][self.state as usize];
        let text = harmless(self.text.as_bytes());
        let performance = self
            .performance
            .map_or(String::new(), |data| format!(" | {data}"));
        match writeln!(io::stdout(), "TOPND {name} - {text}{performance}") {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                log::error!("standard output: {error}");
                State::Unknown as u8
            }
            _ => self.state as u8,
        }
    }
}
