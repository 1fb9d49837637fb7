//! Where `tracing` events go: to stderr under `-v`, and to a run folder's log while the run is written.
//!
//! Only hearsay's own events are kept. Those of the HTTP libraries may hold addresses and keys.

use std::fs::File;
use std::path::Path;
use std::sync::OnceLock;

use tracing::Dispatch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, Registry};

use crate::error::{Error, Result};

static STDERR_LEVEL: OnceLock<LevelFilter> = OnceLock::new();

/// Logs to stderr for the rest of the process. `verbosity` is how often `-v` was given.
pub fn init(verbosity: u8) {
    let level = match verbosity {
        0 => return,
        1 => LevelFilter::INFO,
        _ => LevelFilter::DEBUG,
    };
    STDERR_LEVEL.get_or_init(|| level);
    // If the program that embeds hearsay has set a subscriber, that one stays.
    let _ = tracing::subscriber::set_global_default(Registry::default().with(layer(std::io::stderr, level)));
}

/// Appends the events of `work` to the file at `path` too. A thread that `work` starts must carry [`current`] along.
pub fn with_file<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let file = File::options().create(true).append(true).open(path).map_err(|cause| Error::writing(path, cause))?;
    let stderr_level = STDERR_LEVEL.get().copied().unwrap_or(LevelFilter::OFF);
    let subscriber =
        Registry::default().with(layer(file, LevelFilter::INFO)).with(layer(std::io::stderr, stderr_level));
    tracing::subscriber::with_default(subscriber, work)
}

/// Where this thread's events go, to be set as the default of a thread that works for it.
pub fn current() -> Dispatch {
    tracing::dispatcher::get_default(Dispatch::clone)
}

fn layer<S, W>(writer: W, level: LevelFilter) -> impl Layer<S>
where
    S: tracing::Subscriber + for<'a> LookupSpan<'a>,
    W: for<'w> MakeWriter<'w> + 'static,
{
    let format = tracing_subscriber::fmt::layer().with_ansi(false).with_target(false).log_internal_errors(false);
    format.with_writer(writer).with_filter(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
}
