//! Ctrl-C and SIGTERM, for commands that resume: they end with a line that says how.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::output::note;
use crate::error::{Error, Result};

pub struct Interrupts {
    has_come: Arc<AtomicBool>,
    /// The work ends itself. Otherwise the process exits at once.
    is_heeded: Arc<AtomicBool>,
}

impl Interrupts {
    pub fn listen() -> Result<Self> {
        let [has_come, is_heeded] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let this = Self { has_come: Arc::clone(&has_come), is_heeded: Arc::clone(&is_heeded) };
        let start = || {
            // In this order, it is the second Ctrl-C that exits. Schedulers repeat SIGTERM, and mean no haste by it.
            flag::register_conditional_shutdown(SIGINT, 1, Arc::clone(&has_come))?;
            flag::register(SIGINT, Arc::clone(&has_come))?;
            flag::register(SIGTERM, Arc::clone(&has_come))?;
            std::thread::Builder::new().spawn(move || {
                while !has_come.load(SeqCst) || is_heeded.load(SeqCst) {
                    std::thread::sleep(Duration::from_millis(50));
                }
                note(super::explain(&Error::interrupted().help(how_to_resume())));
                std::process::exit(1)
            })
        };
        start().map(|_| this).map_err(|error| Error::failure(format!("cannot listen for Ctrl-C: {error}")))
    }

    /// For work that watches the flag, and has something to store before it ends.
    pub fn leave_to<T>(&self, work: impl FnOnce(&AtomicBool) -> Result<T>) -> Result<T> {
        self.is_heeded.store(true, SeqCst);
        let outcome = work(&self.has_come).inspect(|_| self.is_heeded.store(false, SeqCst));
        outcome.map_err(|error| if self.has_come.load(SeqCst) { error.or_help(&how_to_resume()) } else { error })
    }
}

fn how_to_resume() -> String {
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    // No argument of a process can hold the one character that cannot be quoted.
    format!("to resume, run: {}", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
}
