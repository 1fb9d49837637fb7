//! Computes a sample of a run's results again, each from its stored inputs, and compares.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::error::Result;
use crate::run::Run;
use crate::store::Key;

/// Characters of a value that a difference quotes.
const QUOTED: usize = 80;

#[derive(Default, Serialize)]
pub struct Verification {
    #[serde(skip)]
    sample: BTreeSet<[u8; 32]>,
    #[serde(skip)]
    seed: u64,
    /// How far a number may be off.
    pub tolerance: f64,
    /// On a GPU a near tie between two tokens may fall either way, and a text then goes on differently.
    #[serde(skip)]
    pub text_may_diverge: bool,
    pub checked: Cell<usize>,
    pub differences: RefCell<Vec<Difference>>,
    /// The results that differ only in such a text, and in what follows from it.
    pub diverged: RefCell<Vec<Difference>>,
}

#[derive(Serialize)]
pub struct Difference {
    pub result: String,
    pub difference: String,
}

fn rank(key: &Key, seed: u64) -> [u8; 32] {
    blake3::hash(format!("{seed} {key}").as_bytes()).into()
}

impl Verification {
    /// Takes `each` results of every stage, assistant and judge.
    pub fn of(run: &Run, each: usize, seed: u64, tolerance: f64) -> Result<Self> {
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        run.visit_model_results(|key| {
            let lowest = groups.entry([key.stage, key.assistant, key.judge].map(String::from)).or_default();
            lowest.insert(rank(key, seed));
            if lowest.len() > each {
                lowest.pop_last();
            }
        })?;
        let sample = groups.into_values().flatten().collect();
        Ok(Self { sample, seed, tolerance, ..Self::default() })
    }

    pub fn wants(&self, key: &Key) -> bool {
        self.sample.contains(&rank(key, self.seed))
    }

    pub fn compare(&self, key: &Key, stored: &Value, new: Result<Value, &String>) {
        self.checked.update(|count| count + 1);
        let (list, found) = match new {
            Err(why) => (&self.differences, Some(format!("it fails now: {why}"))),
            Ok(new) => self.classify(stored, &new),
        };
        list.borrow_mut().extend(found.map(|difference| Difference { result: key.to_string(), difference }));
    }

    /// The first difference, if there is one, and the list that it belongs in.
    fn classify(&self, stored: &Value, new: &Value) -> (&RefCell<Vec<Difference>>, Option<String>) {
        if !self.text_may_diverge || !has_other_text(stored, new) {
            return (&self.differences, self.first_difference("", stored, new));
        }
        // A consultation's first verdict follows from what was shown alone, so it must still hold.
        let path = if stored["exchanges"].is_array() { "/exchanges/0/verdict" } else { "/verdict" };
        let [before, after] = [stored, new].map(|result| result.pointer(path).unwrap_or(&Value::Null));
        match self.first_difference("verdict", before, after).filter(|_| stored["shown"] == new["shown"]) {
            Some(difference) => (&self.differences, Some(difference)),
            None => (&self.diverged, self.first_difference("", stored, new)),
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
                let part =
                    |text: &str| text.chars().skip(same.saturating_sub(QUOTED / 2)).take(QUOTED).collect::<String>();
                Some(format!("`{}` was {}, and is {}", path.trim_start_matches('.'), part(&stored), part(&new)))
            }
        }
    }
}

fn has_other_text(stored: &Value, new: &Value) -> bool {
    match (stored, new) {
        (Value::String(a), Value::String(b)) => a != b,
        (Value::Array(a), Value::Array(b)) => a.iter().zip(b).any(|(a, b)| has_other_text(a, b)),
        (Value::Object(a), _) => a.iter().any(|(key, a)| has_other_text(a, &new[key])),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn on_a_gpu_text_may_diverge_but_the_verdict_before_it_may_not() {
        let outcome = |text_may_diverge, stored: Value, new: Value| {
            let verification = Verification { tolerance: 0.05, text_may_diverge, ..Verification::default() };
            match verification.classify(&stored, &new) {
                (_, None) => "same",
                (list, _) if std::ptr::eq(list, &verification.diverged) => "diverged",
                _ => "differs",
            }
        };
        let single = |p: f64, text: &str| json!({"verdict": {"probabilities": [p]}, "answer": {"text": text}});
        assert_eq!(outcome(true, single(0.5, "a"), single(0.52, "a")), "same");
        assert_eq!(outcome(true, single(0.5, "a"), single(0.52, "b")), "diverged");
        assert_eq!(outcome(true, single(0.5, "a"), single(0.6, "b")), "differs");
        assert_eq!(outcome(false, single(0.5, "a"), single(0.5, "b")), "differs");

        let talk = |first: f64, text: &str, last: f64| json!({"verdict": [last], "exchanges": [{"verdict": [first], "assistant": {"text": text}}]});
        assert_eq!(outcome(true, talk(0.5, "a", 0.5), talk(0.5, "b", 0.9)), "diverged");
        assert_eq!(outcome(true, talk(0.5, "a", 0.5), talk(0.5, "a", 0.9)), "differs");
        assert_eq!(outcome(true, talk(0.5, "a", 0.5), talk(0.9, "b", 0.5)), "differs");
    }
}
