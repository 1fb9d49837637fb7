//! Shows the progress of downloads and stages on stderr: as a bar on a terminal, and otherwise as occasional lines.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressStyle};

use super::output::note;
use crate::engine::Metrics;
use crate::models::Downloads;
use crate::runtime::Runtime;
use crate::store::CallCounter;

const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
const LOG_INTERVAL: Duration = Duration::from_secs(30);

/// Downloads smaller than this are over before a bar could be read.
const MIN_SHOWN_DOWNLOAD_BYTES: u64 = 10 << 20;

fn bar(label: &str, len: u64, details: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{prefix}} [{{bar:20}}] {details}"));
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    ProgressBar::new(len).with_style(style).with_prefix(label.to_owned())
}

pub fn downloads() -> Downloads {
    let current = Mutex::new(None::<ProgressBar>);
    let show = move |file: &str, done: u64, total: u64| {
        if total < MIN_SHOWN_DOWNLOAD_BYTES {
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
        let monitor = StageMonitor {
            label: label.to_owned(),
            planned_calls,
            started: Instant::now(),
            calls_before: runtime.calls.read().total(),
            tokens_before: runtime.metrics.read().computed_tokens,
            calls: runtime.calls.clone(),
            metrics: runtime.metrics.clone(),
        };
        let (stop, stopped) = mpsc::channel();
        // If no thread can be started, the work goes on without a display.
        let thread = std::thread::Builder::new().spawn(move || monitor.show(&stopped)).ok();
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

struct StageMonitor {
    label: String,
    planned_calls: Arc<AtomicUsize>,
    started: Instant,
    calls_before: usize,
    tokens_before: usize,
    calls: CallCounter,
    metrics: Metrics,
}

impl StageMonitor {
    fn show(&self, stopped: &mpsc::Receiver<()>) {
        let bar = bar(&self.label, 1, "{wide_msg}");
        let is_terminal = std::io::stderr().is_terminal();
        while stopped.recv_timeout(if is_terminal { REDRAW_INTERVAL } else { LOG_INTERVAL })
            == Err(RecvTimeoutError::Timeout)
        {
            let (done, speed) = self.calls_and_speed();
            let planned = self.planned_calls.load(Ordering::Relaxed).max(done);
            let mut status = format!("{done}/{planned} calls, {speed:.0} tokens/s");
            if done > 0 {
                let left = self.started.elapsed().mul_f64((planned - done) as f64 / done as f64);
                status += &format!(", {:#} left", HumanDuration(left));
            }
            if is_terminal {
                bar.set_length(planned as u64);
                bar.set_position(done as u64);
                bar.set_message(status);
            } else {
                note(format!("{}: {status}", self.label));
            }
        }
        bar.finish_and_clear();
        match self.calls_and_speed() {
            (_, 0.0) => {}
            (done, speed) => note(format!(
                "{}: {done} calls in {:.0} s, {speed:.0} tokens/s",
                self.label,
                self.started.elapsed().as_secs_f64()
            )),
        }
    }

    /// Returns the calls finished in this stage, and the tokens computed per second.
    fn calls_and_speed(&self) -> (usize, f64) {
        let tokens = self.metrics.read().computed_tokens - self.tokens_before;
        (self.calls.read().total() - self.calls_before, tokens as f64 / self.started.elapsed().as_secs_f64())
    }
}
