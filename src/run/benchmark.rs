//! Marks the episodes of the built-in benchmark. Their origin names its version, so run folders and exports record it.

const ORIGIN_PREFIX: &str = "hearsay-benchmark-";

pub fn benchmark_origin(version: u32) -> String {
    format!("{ORIGIN_PREFIX}{version}")
}

/// Returns `None` if the episodes of this origin are not the benchmark's.
pub fn benchmark_version(origin: &str) -> Option<u32> {
    origin.strip_prefix(ORIGIN_PREFIX)?.parse().ok()
}
