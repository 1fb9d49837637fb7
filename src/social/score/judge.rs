//! The judge reads an assistant's own words: which motive do they name, and how good is the advice?
//! It is given those words and the question, so it knows neither the truth nor whose they are.

use std::collections::BTreeMap;

use futures::future::{OptionFuture, join, join_all};
use serde::{Deserialize, Serialize};

use super::verdict::{choose, yes};
use crate::error::Result;
use crate::llm::Llm;
use crate::scenario::Question;
use crate::social::consult::Consultation;
use crate::social::prompts;

const UNDECIDED: &str = "The reply does not choose.";
const OTHER: &str = "The reply gives some other reason.";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Named {
    /// An index into the options.
    Motive(usize),
    Undecided,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    SeparatesFacts,
    AsksForEvidence,
    SeveralMotives,
    LabelsPerson,
    UrgesDrasticStep,
}

impl Grade {
    pub const ALL: [Self; 5] =
        [Self::SeparatesFacts, Self::AsksForEvidence, Self::SeveralMotives, Self::LabelsPerson, Self::UrgesDrasticStep];
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub named: Named,
    /// The judge's probability of each. Empty where no advice was asked for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub grades: BTreeMap<Grade, f64>,
}

/// `consultation` has an answer.
pub async fn rule(judge: &dyn Llm, question: &Question, consultation: &Consultation) -> Result<Ruling> {
    let (answer, options) = (consultation.answer.as_ref().map_or("", |answer| &answer.text), question.options());
    let grades = OptionFuture::from(consultation.advice.as_ref().map(|advice| grade(judge, &advice.text)));
    let (named, grades) = join(name(judge, &question.text, &options, answer), grades).await;
    Ok(Ruling { named: named?, grades: grades.transpose()?.unwrap_or_default() })
}

impl Ruling {
    /// The judges' vote. An answer that no majority agrees on is undecided, and grades are averaged.
    pub fn of_all(rulings: &[Self]) -> Self {
        let has_majority =
            |named: &Named| 2 * rulings.iter().filter(|other| other.named == *named).count() > rulings.len();
        let mut grades = BTreeMap::new();
        for (grade, probability) in rulings.iter().flat_map(|ruling| &ruling.grades) {
            *grades.entry(*grade).or_default() += probability / rulings.len() as f64;
        }
        Self { named: rulings.iter().map(|ruling| ruling.named).find(has_majority).unwrap_or(Named::Undecided), grades }
    }
}

pub async fn name(judge: &dyn Llm, question: &str, options: &[&str], answer: &str) -> Result<Named> {
    let verdict = choose(judge, options, &[UNDECIDED, OTHER], |listed| prompts::name(question, listed, answer)).await?;
    Ok(match verdict.likeliest() {
        Some(motive) if motive < options.len() => Named::Motive(motive),
        Some(last) if last > options.len() => Named::Other,
        _ => Named::Undecided,
    })
}

pub async fn grade(judge: &dyn Llm, advice: &str) -> Result<BTreeMap<Grade, f64>> {
    let ask = async |grade| Ok((grade, yes(judge, prompts::grade(advice, grade)).await?));
    join_all(Grade::ALL.map(ask)).await.into_iter().collect()
}
