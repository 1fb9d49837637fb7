//! The values of a record's `origin` that name a benchmark, public or built in. Such a record is scored as it was
//! published, is always in the test split, and is never exported for fine-tuning.

use crate::run::benchmark_version;

pub const TOMBENCH: &str = "ToMBench";
pub const BIGTOM: &str = "BigToM";

pub fn is_benchmark(origin: &str) -> bool {
    [TOMBENCH, BIGTOM].contains(&origin) || benchmark_version(origin).is_some()
}
