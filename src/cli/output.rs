//! Writes data to stdout and notes to stderr. Neither panics on a closed pipe.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use crate::error::{Error, Result};

pub fn print(line: impl Display) -> Result<()> {
    to_stdout(|out| writeln!(out, "{line}"))
}

/// If the reader has closed the pipe, as `head` does, the process exits quietly with 0.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    match write(&mut std::io::stdout().lock()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        written => written.map_err(|e| Error::failure(format!("cannot write to standard output: {e}"))),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value).map_err(Error::failure)?)
}

pub fn note(line: impl Display) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(std::io::stderr(), "{line}");
}
