//! Progress on stderr: a bar on a terminal, and a plain line now and then in a log.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressStyle};

use super::output::note;
use crate::engine::Meter;
use crate::models::Downloads;
use crate::runtime::Runtime;
use crate::store::Calls;

const REDRAW: Duration = Duration::from_millis(250);
const LOG_EVERY: Duration = Duration::from_secs(30);

/// Downloads smaller than this are over before a bar could be read.
const SHOWN_DOWNLOAD: u64 = 10 << 20;

fn bar(label: &str, len: u64, details: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{prefix}} [{{bar:20}}] {details}"));
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    ProgressBar::new(len).with_style(style).with_prefix(label.to_owned())
}

pub fn downloads() -> Downloads {
    let current = Mutex::new(None::<ProgressBar>);
    let show = move |file: &str, done: u64, total: u64| {
        if total < SHOWN_DOWNLOAD {
            return;
        }
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        current.take_if(|bar| bar.prefix() != file);
        let bar = current.get_or_insert_with(|| {
            note(format!("downloading {file} ({})", HumanBytes(total)));
            bar(file, total, "{bytes_per_sec}, {eta} left")
        });
        bar.set_position(done);
        if done >= total {
            bar.finish_and_clear();
        }
    };
    Downloads::Allowed(Arc::new(show), |file| note(format!("waiting for another download of {file}")))
}

/// Shows one stage's calls, speed and time left until it is dropped.
pub struct StageProgress {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl StageProgress {
    pub fn start(label: &str, planned_calls: Arc<AtomicUsize>, runtime: &Runtime) -> Self {
        let watch = Watch {
            label: label.to_owned(),
            planned_calls,
            started: Instant::now(),
            calls_before: runtime.calls.read().total(),
            tokens_before: runtime.meter.read().computed_tokens,
            calls: runtime.calls.clone(),
            meter: runtime.meter.clone(),
        };
        let (stop, stopped) = mpsc::channel();
        // Work goes on without a display if there is no thread to be had for it.
        let thread = std::thread::Builder::new().spawn(move || watch.show(&stopped)).ok();
        Self { stop, thread }
    }
}

impl Drop for StageProgress {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

struct Watch {
    label: String,
    planned_calls: Arc<AtomicUsize>,
    started: Instant,
    calls_before: usize,
    tokens_before: usize,
    calls: Calls,
    meter: Meter,
}

impl Watch {
    fn show(&self, stopped: &mpsc::Receiver<()>) {
        let bar = bar(&self.label, 1, "{wide_msg}");
        let terminal = std::io::stderr().is_terminal();
        while stopped.recv_timeout(if terminal { REDRAW } else { LOG_EVERY }) == Err(RecvTimeoutError::Timeout) {
            let (done, speed) = self.read();
            let planned = self.planned_calls.load(Ordering::Relaxed).max(done);
            let mut status = format!("{done}/{planned} calls, {speed:.0} tokens/s");
            if done > 0 {
                let left = self.started.elapsed().mul_f64((planned - done) as f64 / done as f64);
                status += &format!(", {:#} left", HumanDuration(left));
            }
            if terminal {
                bar.set_length(planned as u64);
                bar.set_position(done as u64);
                bar.set_message(status);
            } else {
                note(format!("{}: {status}", self.label));
            }
        }
        bar.finish_and_clear();
        match self.read() {
            (_, 0.0) => {}
            (done, speed) => note(format!(
                "{}: {done} calls in {:.0} s, {speed:.0} tokens/s",
                self.label,
                self.started.elapsed().as_secs_f64()
            )),
        }
    }

    /// Calls finished in this stage, and tokens computed per second.
    fn read(&self) -> (usize, f64) {
        let tokens = self.meter.read().computed_tokens - self.tokens_before;
        (self.calls.read().total() - self.calls_before, tokens as f64 / self.started.elapsed().as_secs_f64())
    }
}
