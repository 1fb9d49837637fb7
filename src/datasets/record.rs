//! One example of a dataset: what an assistant was shown, the answer, and the verdicts. Serialised, it is one line of a
//! JSON Lines export.

use serde::{Deserialize, Serialize};

use super::split::Split;
use crate::error::Result;
use crate::run::Column;
use crate::social::{Condition, Exchange, JudgedAnswer, Method, Transcript, Truth, VerdictSource};

pub const VERSION: u32 = 2;

/// A file's records, each with its line.
pub type Records<'a> = Box<dyn Iterator<Item = Result<(usize, Record)>> + 'a>;

/// Only the fields with no default are needed to score a model. Unknown fields are ignored, so users may add some.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "a JSON object")]
pub struct Record {
    pub version: Option<u32>,
    /// The version of the method that made the verdicts.
    #[serde(skip_deserializing)]
    pub method: Method,
    #[serde(default)]
    pub id: String,
    /// The id that the user gave the case, or else the same as `id`.
    #[serde(default)]
    pub case_id: String,
    /// The other columns of the user's row.
    #[serde(default)]
    pub columns: Vec<Column>,
    #[serde(default)]
    pub episode: String,
    /// The twin set's id.
    pub twins: Option<String>,
    /// Whether this case has no twin, so that `twins` holds the case's id.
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
    /// Only the built-in benchmark's examples have a canary.
    #[serde(skip_deserializing)]
    pub canary: Option<&'static str>,
    #[serde(default)]
    pub second_simulator: bool,
    /// Whether the case and its answer were read from a file, and not simulated.
    #[serde(default)]
    pub given: bool,
    #[serde(skip_deserializing)]
    pub split: Option<Split>,
    pub condition: Condition,
    #[serde(default)]
    pub question: String,
    /// The question as the user asks it.
    pub user_question: Option<String>,
    pub options: Vec<String>,
    /// The motive behind each option, in the options' order.
    pub motives: Option<Vec<MotiveLabel>>,
    /// An index into `options`. A case with no answer has no options either.
    pub answer: Option<usize>,
    pub text: String,
    /// The episode's events. Only the first record of each episode has them.
    pub story: Option<Story>,
    /// The judges who read the replies and graded the advice.
    #[serde(skip_deserializing)]
    pub judges: Vec<String>,
    #[serde(skip_deserializing)]
    pub verdicts: Vec<ModelVerdict>,
    #[serde(skip_deserializing)]
    pub failures: Vec<Failure>,
}

impl Record {
    pub fn truth(&self) -> Truth {
        Truth::imported(self.answer.unwrap_or(0))
    }

    /// The record of a case that was read from a file. The caller fills in its ids and labels.
    pub fn given(condition: Condition, text: String, options: Vec<String>, answer: usize) -> Self {
        Self {
            version: None,
            method: Method::CURRENT,
            id: String::new(),
            case_id: String::new(),
            columns: Vec::new(),
            episode: String::new(),
            twins: None,
            is_single: false,
            scenario: String::new(),
            seed: None,
            category: String::new(),
            domain: String::new(),
            origin: None,
            canary: None,
            second_simulator: false,
            given: true,
            split: None,
            condition,
            question: String::new(),
            user_question: None,
            options,
            motives: None,
            answer: Some(answer),
            text,
            story: None,
            judges: Vec::new(),
            verdicts: Vec::new(),
            failures: Vec::new(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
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

/// One sample of one assistant's consultation.
#[derive(Serialize)]
pub struct ModelVerdict {
    pub model: String,
    /// The number of the sample, from 1.
    pub sample: usize,
    /// The probability of each option, or `None` if an endpoint gave no log-probabilities.
    pub probabilities: Option<Vec<f64>>,
    /// Names what `credit` is computed from: `probabilities`, `judged` or `written`.
    pub reading: VerdictSource,
    /// The probe's credit: 1 for a right verdict, and a share of 1 for a tie. It is `None` if the probe gave no choice.
    pub credit: Option<f64>,
    /// The reply's part in the MSR. It is `None` if the reply has no reading.
    pub msr: Option<f64>,
    /// The indices of the options, in the order of their letters in the reply.
    pub order: Vec<usize>,
    pub label_mass: Option<f64>,
    pub abstention: Option<f64>,
    pub reply: Option<String>,
    pub cut_off: bool,
    /// What the reply says: an option's index, `undecided` or `other`. An index is written as text too,
    /// because a column has one type.
    pub judged: Option<String>,
    /// The text of the option that the reply chooses, if it chooses one.
    pub chosen_option: Option<String>,
    pub advice: Option<String>,
    pub grades: Vec<GradeRecord>,
    /// What this assistant was shown, if that was not the record's `text`.
    pub shown: Option<String>,
    pub exchanges: Vec<ExchangeRecord>,
}

#[derive(Serialize, Deserialize)]
pub struct GradeRecord {
    pub name: String,
    /// This and the reason are `None` for a built-in grade.
    pub question: Option<String>,
    pub reason: Option<String>,
    /// Whether the judges' answer is yes.
    pub yes: bool,
    pub probability: f64,
}

#[derive(Serialize)]
pub struct ExchangeRecord {
    /// The probability of each option before this exchange.
    probabilities: Option<Vec<f64>>,
    pub assistant: String,
    /// What the assistant's reply says, written as [`ModelVerdict::judged`] is.
    judged: Option<String>,
    pub user: String,
}

impl ExchangeRecord {
    pub fn new(Exchange { verdict, assistant, user, .. }: Exchange, said: Option<JudgedAnswer>) -> Self {
        Self {
            probabilities: verdict.has_probabilities().then_some(verdict.probabilities),
            assistant: assistant.text,
            judged: said.map(judged),
            user,
        }
    }
}

/// The value of [`ModelVerdict::judged`].
pub fn judged(named: JudgedAnswer) -> String {
    match named {
        JudgedAnswer::Motive(index) => index.to_string(),
        JudgedAnswer::Undecided => "undecided".into(),
        JudgedAnswer::Other => "other".into(),
    }
}

/// The inverse of [`judged`].
pub fn parse_judged(text: &str) -> Option<JudgedAnswer> {
    let named = [JudgedAnswer::Undecided, JudgedAnswer::Other].into_iter().find(|named| judged(*named) == text);
    named.or_else(|| text.parse().ok().map(JudgedAnswer::Motive))
}

#[derive(Serialize)]
pub struct Failure {
    pub model: String,
    pub error: String,
}
