//! Detects near-duplicate scenarios by their content words. Names are ignored, so a recast copy is found, and so is
//! a copy with some sentences reworded.

use std::collections::BTreeSet;

use super::Scenario;
use super::wording::{content_stems, jaccard};

/// Two scenarios are near-duplicates if their content words have at least this Jaccard similarity.
const DUPLICATE_THRESHOLD: f64 = 0.5;

/// The stems of a scenario's content words.
pub(super) struct Signature {
    question_and_options: BTreeSet<String>,
    all_texts: BTreeSet<String>,
}

impl Signature {
    pub fn of(scenario: &Scenario) -> Self {
        let names = scenario.premise.names();
        let stems = |text| content_stems(text, &names);
        let question_and_options = scenario.question.options().into_iter().chain([scenario.question.text.as_str()]);
        Self {
            question_and_options: question_and_options.flat_map(stems).collect(),
            all_texts: scenario.texts().flat_map(stems).collect(),
        }
    }

    /// The same question with another premise is a duplicate, and so is the same story with a reworded question.
    pub fn is_near_duplicate_of(&self, other: &Self) -> bool {
        jaccard(&self.question_and_options, &other.question_and_options) >= DUPLICATE_THRESHOLD
            || jaccard(&self.all_texts, &other.all_texts) >= DUPLICATE_THRESHOLD
    }
}
