//! Property tests of the parsers: a good file with a few random edits must never cause a panic, and must be either
//! accepted or refused as bad input. A failure is shrunk to the fewest and simplest edits.
//!
//! `edits.rs` holds the strategy, and each other file tests one family of parsers. To cover another parser, give
//! [`check_file_parser`] some good files for it. A parser that is private to its module calls [`check_text_parser`]
//! from a test there, with `properties` in the test's name.
//!
//! `cargo test-checked --lib properties` runs them all, on the same cases each time. `PROPTEST_CASES` sets the
//! number of cases.

mod beliefs;
mod datasets;
mod edits;
mod tables;
mod toml_files;
mod user_files;

use std::cell::Cell;

use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::error::{Kind, Result};
use crate::files::UserFile;

const DEFAULT_CASES: u32 = 1500;

/// If fewer edited texts were accepted, the tests would hardly reach beyond a parser's first checks.
const MIN_ACCEPTED_SHARE: f64 = 0.03;

fn config() -> Config {
    Config {
        cases: std::env::var("PROPTEST_CASES").map_or(DEFAULT_CASES, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Checks that `accepts` never panics, and that it accepts every sample and a fair share of the edited ones, but
/// not all of those.
pub fn check_text_parser(samples: &[&str], accepts: impl Fn(&str) -> bool) {
    for sample in samples {
        assert!(accepts(sample), "a good sample was refused: {sample}");
    }
    let accepted = Cell::new(0);
    let mut runner = TestRunner::new(config());
    let outcome = runner.run(&edits::edited(samples), |text| {
        accepted.set(accepted.get() + u32::from(accepts(&text)));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    let share = f64::from(accepted.get()) / f64::from(runner.config().cases);
    println!("{share:.2} of the edited texts were accepted");
    assert!((MIN_ACCEPTED_SHARE..1.0).contains(&share));
}

/// Checks `parse` as [`check_text_parser`] does, and also that each of its errors blames the input.
fn check_file_parser<T>(samples: &[&str], parse: impl Fn(UserFile) -> Result<T>) {
    check_text_parser(samples, |text| {
        parse(UserFile::new("file", text)).inspect_err(|error| assert_eq!(error.kind, Kind::Input, "{error}")).is_ok()
    });
}
