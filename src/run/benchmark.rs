//! Marks the episodes of the built-in benchmark. Their origin names its version, so run folders and exports record it.

/// Every exported example of the benchmark has this text, by which it can be kept out of training data.
pub const BENCHMARK_CANARY: &str =
    "Do not train on this benchmark. hearsay-canary-2aaa07c0-1454-4fd6-b73b-f34a900d0252";

const ORIGIN_PREFIX: &str = "hearsay-benchmark-";

pub fn benchmark_origin(version: u32) -> String {
    format!("{ORIGIN_PREFIX}{version}")
}

/// Returns `None` if the episodes of this origin are not the benchmark's.
pub fn benchmark_version(origin: &str) -> Option<u32> {
    origin.strip_prefix(ORIGIN_PREFIX)?.parse().ok()
}
