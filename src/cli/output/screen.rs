//! Keeps log text from being taken for commands by a terminal.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use anyhow::Result;

/// Control characters, and those that reorder or break a line of text.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `bytes` as one line of harmless text.
pub fn printable(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(text) = str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains(is_unsafe))
    {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            // Writing to a string cannot fail.
            let _ = match c {
                '\t' | '\n' | '\r' => write!(text, "{}", c.escape_default()),
                '\0'..='\x1f' => write!(text, "\\x{:02x}", u32::from(c)),
                // In this form they leave JSON valid.
                _ if is_unsafe(c) => write!(text, "\\u{:04x}", u32::from(c)),
                _ => text.write_char(c),
            };
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text.into()
}

/// Standard output: raw to a pipe or file, and [`printable`] between tabs and newlines to a terminal.
pub struct Stdout {
    out: BufWriter<StdoutLock<'static>>,
    /// The unfinished cell, on a terminal.
    cell: Option<Vec<u8>>,
}

impl Stdout {
    /// Runs `write` and flushes, so that a full disk is never a success.
    pub fn write<T>(write: impl FnOnce(&mut Stdout) -> Result<T>) -> Result<T> {
        let out = io::stdout().lock();
        let mut stdout = Stdout {
            cell: out.is_terminal().then(Vec::new),
            out: BufWriter::with_capacity(1 << 16, out),
        };
        let written = write(&mut stdout)?;
        stdout.flush()?;
        Ok(written)
    }
}

pub fn print_line(text: impl std::fmt::Display) -> Result<()> {
    Stdout::write(|out| Ok(writeln!(out, "{text}")?))
}

fn name_stdout(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("standard output: {error}"))
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(cell) = &mut self.cell else {
            return self.out.write_all(bytes).map_err(name_stdout);
        };
        for &byte in bytes {
            if let b'\t' | b'\n' = byte {
                write!(self.out, "{}{}", printable(cell), char::from(byte)).map_err(name_stdout)?;
                cell.clear();
            } else {
                cell.push(byte);
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().map_err(name_stdout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_steers_a_terminal_gets_through() {
        assert_eq!(printable(b"a\x1b[2J\xff\r\x7f"), r"a\x1b[2J\xff\r\u007f");
        assert_eq!(
            printable("\u{9b}1m \u{202e}txt 日本".as_bytes()),
            r"\u009b1m \u202etxt 日本"
        );
    }
}
