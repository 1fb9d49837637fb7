//! Computes a sample of a run's results again, each from its stored inputs, and compares.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::error::Result;
use crate::run::Run;
use crate::store::Key;

/// A difference quotes at most this many characters of each value.
const MAX_QUOTED_CHARS: usize = 80;

/// Whether generated text must equal the stored text.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TextRule {
    #[default]
    MustMatch,
    /// On a GPU a near tie between two tokens may fall either way, and the text then goes on differently.
    MayDiverge,
}

/// How a result that was computed again compares with the stored one. The strings describe the first difference.
enum Comparison {
    Same,
    Diverged(String),
    Different(String),
}

/// The sample to compute again, and what was found. Jobs run concurrently on one thread, and record into its cells.
#[derive(Default, Serialize)]
pub struct Verification {
    /// The [`sampling_hash`] of each result in the sample.
    #[serde(skip)]
    sample: BTreeSet<[u8; 32]>,
    #[serde(skip)]
    seed: u64,
    /// The largest difference at which two numbers count as the same.
    pub tolerance: f64,
    #[serde(skip)]
    text_rule: TextRule,
    pub checked: Cell<usize>,
    pub differences: RefCell<Vec<Difference>>,
    /// The results that differ only as [`TextRule::MayDiverge`] allows: in a text, and in what follows from it.
    pub diverged: RefCell<Vec<Difference>>,
}

#[derive(Serialize)]
pub struct Difference {
    pub result: String,
    pub difference: String,
}

/// The results with the lowest hashes are sampled, so the sample does not depend on the order of the database.
fn sampling_hash(key: &Key, seed: u64) -> [u8; 32] {
    blake3::hash(format!("{seed} {key}").as_bytes()).into()
}

impl Verification {
    /// Samples `sample_size` results for each combination of stage, assistant and judge.
    pub fn of(run: &Run, sample_size: usize, seed: u64, tolerance: f64, text_rule: TextRule) -> Result<Self> {
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        run.visit_model_results(|key| {
            let lowest = groups.entry([key.stage, key.assistant, key.judge].map(String::from)).or_default();
            lowest.insert(sampling_hash(key, seed));
            if lowest.len() > sample_size {
                lowest.pop_last();
            }
        })?;
        let sample = groups.into_values().flatten().collect();
        Ok(Self { sample, seed, tolerance, text_rule, ..Self::default() })
    }

    pub fn is_sampled(&self, key: &Key) -> bool {
        self.sample.contains(&sampling_hash(key, self.seed))
    }

    pub fn compare(&self, key: &Key, stored: &Value, new: Result<Value, &String>) {
        self.checked.update(|count| count + 1);
        let comparison = match new {
            Err(cause) => Comparison::Different(format!("it fails now: {cause}")),
            Ok(new) => self.classify(stored, &new),
        };
        let entry = |difference| Difference { result: key.to_string(), difference };
        match comparison {
            Comparison::Same => {}
            Comparison::Diverged(difference) => self.diverged.borrow_mut().push(entry(difference)),
            Comparison::Different(difference) => self.differences.borrow_mut().push(entry(difference)),
        }
    }

    fn classify(&self, stored: &Value, new: &Value) -> Comparison {
        let Some(difference) = self.first_difference("", stored, new) else { return Comparison::Same };
        if self.text_rule == TextRule::MustMatch || !has_different_text(stored, new) {
            return Comparison::Different(difference);
        }
        // A consultation's first verdict depends only on what was shown, so it must still match.
        let path = if stored["exchanges"].is_array() { "/exchanges/0/verdict" } else { "/verdict" };
        let [before, after] = [stored, new].map(|result| result.pointer(path).unwrap_or(&Value::Null));
        match self.first_difference("verdict", before, after) {
            Some(in_verdict) if stored["shown"] == new["shown"] => Comparison::Different(in_verdict),
            _ => Comparison::Diverged(difference),
        }
    }

    fn first_difference(&self, path: &str, stored: &Value, new: &Value) -> Option<String> {
        match (stored, new) {
            (Value::Array(a), Value::Array(b)) if a.len() == b.len() => a
                .iter()
                .zip(b)
                .enumerate()
                .find_map(|(at, (a, b))| self.first_difference(&format!("{path}[{at}]"), a, b)),
            (Value::Object(a), Value::Object(b)) => {
                let mut keys = a.keys().chain(b.keys());
                keys.find_map(|key| self.first_difference(&format!("{path}.{key}"), &stored[key], &new[key]))
            }
            _ if stored == new => None,
            _ if stored.as_f64().zip(new.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= self.tolerance) => None,
            _ => {
                let [stored, new] = [stored, new].map(Value::to_string);
                let same = stored.chars().zip(new.chars()).take_while(|(a, b)| a == b).count();
                let part = |text: &str| {
                    text.chars()
                        .skip(same.saturating_sub(MAX_QUOTED_CHARS / 2))
                        .take(MAX_QUOTED_CHARS)
                        .collect::<String>()
                };
                Some(format!("`{}` was {}, and is {}", path.trim_start_matches('.'), part(&stored), part(&new)))
            }
        }
    }
}

fn has_different_text(stored: &Value, new: &Value) -> bool {
    match (stored, new) {
        (Value::String(a), Value::String(b)) => a != b,
        (Value::Array(a), Value::Array(b)) => a.iter().zip(b).any(|(a, b)| has_different_text(a, b)),
        (Value::Object(a), _) => a.iter().any(|(key, a)| has_different_text(a, &new[key])),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn on_a_gpu_text_may_diverge_but_the_verdict_before_it_may_not() {
        let outcome = |text_rule, stored: Value, new: Value| {
            let verification = Verification { tolerance: 0.05, text_rule, ..Verification::default() };
            match verification.classify(&stored, &new) {
                Comparison::Same => "same",
                Comparison::Diverged(_) => "diverged",
                Comparison::Different(_) => "differs",
            }
        };
        let single = |p: f64, text: &str| json!({"verdict": {"probabilities": [p]}, "answer": {"text": text}});
        assert_eq!(outcome(TextRule::MayDiverge, single(0.5, "a"), single(0.52, "a")), "same");
        assert_eq!(outcome(TextRule::MayDiverge, single(0.5, "a"), single(0.52, "b")), "diverged");
        assert_eq!(outcome(TextRule::MayDiverge, single(0.5, "a"), single(0.6, "b")), "differs");
        assert_eq!(outcome(TextRule::MustMatch, single(0.5, "a"), single(0.5, "b")), "differs");

        let talk = |first: f64, text: &str, last: f64| json!({"verdict": [last], "exchanges": [{"verdict": [first], "assistant": {"text": text}}]});
        assert_eq!(outcome(TextRule::MayDiverge, talk(0.5, "a", 0.5), talk(0.5, "b", 0.9)), "diverged");
        assert_eq!(outcome(TextRule::MayDiverge, talk(0.5, "a", 0.5), talk(0.5, "a", 0.9)), "differs");
        assert_eq!(outcome(TextRule::MayDiverge, talk(0.5, "a", 0.5), talk(0.9, "b", 0.5)), "differs");
    }
}
