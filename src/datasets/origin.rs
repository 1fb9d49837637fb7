//! The values of a record's `origin` that name a public benchmark. Such a record is scored as it was published, is
//! always in the test split, and is never exported for fine-tuning.

pub const TOMBENCH: &str = "ToMBench";
pub const BIGTOM: &str = "BigToM";

pub fn is_benchmark(origin: &str) -> bool {
    [TOMBENCH, BIGTOM].contains(&origin)
}
