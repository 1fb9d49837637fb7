//! Tells whether two scenarios are near-duplicates. Names do not count, so a recast copy is found,
//! and so is a copy with some sentences reworded.

use std::collections::BTreeSet;

use super::Scenario;
use super::wording::{overlap, telling_stems};

/// Scenarios that share this much of their telling words are near-duplicates.
const DUPLICATE: f64 = 0.5;

/// The telling words of a scenario.
pub(super) struct Likeness {
    /// Of the question and its options.
    puzzle: BTreeSet<String>,
    whole: BTreeSet<String>,
}

impl Likeness {
    pub fn of(scenario: &Scenario) -> Self {
        let names = scenario.premise.names();
        let stems = |text| telling_stems(text, &names);
        let puzzle = scenario.question.options().into_iter().chain([scenario.question.text.as_str()]);
        Self { puzzle: puzzle.flat_map(stems).collect(), whole: scenario.prose().flat_map(stems).collect() }
    }

    /// The same puzzle with another premise is a duplicate, and so is the same story under a reworded question.
    pub fn duplicates(&self, other: &Self) -> bool {
        overlap(&self.puzzle, &other.puzzle).max(overlap(&self.whole, &other.whole)) >= DUPLICATE
    }
}
