//! Converts candle's errors to hearsay's, both here and in the engine. It recognises a failed allocation, after which a
//! smaller batch may fit.

use crate::error::{Error, Kind};

/// How CUDA, cuBLAS and Metal name a failed allocation, in lower case and with no separators. candle wraps their
/// errors as text, so there is no type to match on.
const OUT_OF_MEMORY: [&str; 3] = ["outofmemory", "allocfailed", "insufficientmemory"];

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        // Under RUST_BACKTRACE, candle appends a backtrace to its message.
        let error = match error {
            candle_core::Error::WithBacktrace { inner, .. } => *inner,
            error => error,
        };
        let normalised = error.to_string().to_lowercase().replace(['_', ' '], "");
        if OUT_OF_MEMORY.iter().any(|name| normalised.contains(name)) {
            Self::new(Kind::OutOfMemory, error).help("lower --memory or --max-batch")
        } else {
            Self::failure(error)
        }
    }
}
