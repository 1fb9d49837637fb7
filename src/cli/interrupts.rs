//! Handles Ctrl-C and SIGTERM for commands that can resume. Such a command ends with a line that says how to resume.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::output::note;
use crate::error::{Error, Result};

pub struct Interrupts {
    is_requested: Arc<AtomicBool>,
    /// While this is set, the work stops itself after a signal. Otherwise the process exits at once.
    is_graceful: Arc<AtomicBool>,
}

impl Interrupts {
    pub fn listen() -> Result<Self> {
        let is_requested = Arc::new(AtomicBool::new(false));
        let is_graceful = Arc::new(AtomicBool::new(false));
        let this = Self { is_requested: Arc::clone(&is_requested), is_graceful: Arc::clone(&is_graceful) };
        let start = || {
            // With the handlers in this order, the second Ctrl-C exits at once. A second SIGTERM does not, as job
            // schedulers send it repeatedly.
            flag::register_conditional_shutdown(SIGINT, 1, Arc::clone(&is_requested))?;
            flag::register(SIGINT, Arc::clone(&is_requested))?;
            flag::register(SIGTERM, Arc::clone(&is_requested))?;
            std::thread::Builder::new().spawn(move || {
                while !is_requested.load(SeqCst) || is_graceful.load(SeqCst) {
                    std::thread::sleep(Duration::from_millis(50));
                }
                note(super::format_error(&Error::interrupted().help(how_to_resume())));
                std::process::exit(1)
            })
        };
        start().map(|_| this).map_err(|error| Error::failure(format!("cannot listen for Ctrl-C: {error}")))
    }

    /// Runs work that must store something before it ends. It receives a flag that a signal sets, and must then stop.
    pub fn run_gracefully<T>(&self, work: impl FnOnce(&AtomicBool) -> Result<T>) -> Result<T> {
        self.is_graceful.store(true, SeqCst);
        let outcome = work(&self.is_requested);
        // After an error the flag stays set, so that the caller reports that error and the other thread does not exit.
        if outcome.is_ok() {
            self.is_graceful.store(false, SeqCst);
        }
        outcome.map_err(|error| if self.is_requested.load(SeqCst) { error.or_help(&how_to_resume()) } else { error })
    }
}

fn how_to_resume() -> String {
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    // Quoting fails only on a NUL, which no argument of a process can hold.
    format!("to resume, run: {}", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
}
