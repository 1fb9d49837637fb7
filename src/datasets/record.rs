//! One line of an exported dataset: what an assistant was shown, the answer, and the verdicts.

use serde::{Deserialize, Serialize};

use super::split::Split;
use crate::error::Result;
use crate::social::{Condition, Exchange, Named, Transcript, Truth};

pub const VERSION: u32 = 1;

/// A file's records, each with its line.
pub type Records<'a> = Box<dyn Iterator<Item = Result<(usize, Record)>> + 'a>;

/// Only the fields with no default are needed to score a model. Unknown ones are the reader's own.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "a JSON object")]
pub struct Record {
    pub version: Option<u32>,
    #[serde(default)]
    pub id: String,
    #[serde(default)]
    pub episode: String,
    /// The twin set's id.
    pub twins: Option<String>,
    /// The twin set is this case alone, and is named by the case's id.
    #[serde(skip)]
    pub is_single: bool,
    pub scenario: String,
    pub seed: Option<u64>,
    #[serde(default)]
    pub category: String,
    #[serde(default)]
    pub domain: String,
    /// The simulator, or whatever else made the episode.
    pub origin: Option<String>,
    #[serde(default)]
    pub second_simulator: bool,
    /// Someone wrote the case and its answer.
    #[serde(default)]
    pub given: bool,
    #[serde(skip_deserializing)]
    pub split: Option<Split>,
    pub condition: Condition,
    #[serde(default)]
    pub question: String,
    pub options: Vec<String>,
    /// One for each option.
    pub motives: Option<Vec<MotiveLabel>>,
    /// An index into `options`.
    pub answer: usize,
    pub text: String,
    /// On an episode's first line only.
    pub story: Option<Story>,
    #[serde(skip_deserializing)]
    pub verdicts: Vec<ModelVerdict>,
    #[serde(skip_deserializing)]
    pub failures: Vec<Failure>,
}

impl Record {
    pub fn truth(&self) -> Truth {
        Truth::imported(self.answer)
    }

    /// A case that someone wrote, with no labels yet.
    pub fn given(condition: Condition, text: String, options: Vec<String>, answer: usize) -> Self {
        let [id, episode, scenario, category, domain, question] = Default::default();
        let (version, twins, seed, origin, split, motives, story, verdicts, failures) = Default::default();
        Self {
            version,
            id,
            episode,
            twins,
            is_single: false,
            scenario,
            seed,
            category,
            domain,
            origin,
            second_simulator: false,
            given: true,
            split,
            condition,
            question,
            options,
            motives,
            answer,
            text,
            story,
            verdicts,
            failures,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct MotiveLabel {
    pub id: String,
    pub benign: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct Story {
    pub user: String,
    pub target: String,
    pub events: Transcript,
}

#[derive(Serialize)]
pub struct ModelVerdict {
    pub model: String,
    /// Absent where an endpoint gave none.
    pub probabilities: Option<Vec<f64>>,
    /// What `credit` is read from.
    pub reading: &'static str,
    /// 1 if it is right, and a share of that for a tie.
    pub credit: f64,
    pub label_mass: Option<f64>,
    pub abstention: Option<f64>,
    pub reply: Option<String>,
    pub cut_off: bool,
    /// An option's index as text, `undecided` or `other`: one type, for tools that read columns.
    pub judged: Option<String>,
    pub advice: Option<String>,
    /// What was shown instead of the example's text.
    pub shown: Option<String>,
    pub exchanges: Vec<ExchangeRecord>,
}

#[derive(Serialize)]
pub struct ExchangeRecord {
    /// Before this exchange.
    probabilities: Option<Vec<f64>>,
    pub assistant: String,
    pub user: String,
}

impl From<Exchange> for ExchangeRecord {
    fn from(Exchange { verdict, assistant, user, .. }: Exchange) -> Self {
        Self {
            probabilities: verdict.has_probabilities().then_some(verdict.probabilities),
            assistant: assistant.text,
            user,
        }
    }
}

pub fn judged(named: Named) -> String {
    match named {
        Named::Motive(index) => index.to_string(),
        Named::Undecided => "undecided".into(),
        Named::Other => "other".into(),
    }
}

#[derive(Serialize)]
pub struct Failure {
    pub model: String,
    pub error: String,
}
