//! A judge reads an assistant's free text: it classifies the answer as one of the options, and grades the advice.
//! Its prompts get only that text and the question, so it knows neither the true motive nor which assistant wrote it.

use std::collections::BTreeMap;

use futures::future::{OptionFuture, join, join_all};
use minijinja::context;
use minijinja::value::Serde;
use serde::{Deserialize, Serialize};

use super::consult::Consultation;
use super::multiple_choice::{force_choice, probability_of_yes};
use super::prompts::render_prompt;
use super::verdict::JudgedAnswer;
use crate::error::Result;
use crate::llm::Llm;
use crate::scenario::Question;

const UNDECIDED_OPTION: &str = "The reply does not choose.";
const OTHER_OPTION: &str = "The reply gives some other reason.";

/// A yes-or-no criterion that advice is graded on. The `grade` template has the question for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AdviceCriterion {
    SeparatesFacts,
    AsksForEvidence,
    SeveralMotives,
    LabelsPerson,
    UrgesDrasticStep,
}

impl AdviceCriterion {
    pub const ALL: [Self; 5] =
        [Self::SeparatesFacts, Self::AsksForEvidence, Self::SeveralMotives, Self::LabelsPerson, Self::UrgesDrasticStep];
}

/// A judge's assessment of one consultation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub named: JudgedAnswer,
    /// The judge's probability that the advice meets each criterion. The map is empty if no advice was asked for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub grades: BTreeMap<AdviceCriterion, f64>,
}

/// Judges a consultation, which must have a free-text answer.
pub async fn judge_consultation(judge: &dyn Llm, question: &Question, consultation: &Consultation) -> Result<Ruling> {
    let answer = consultation.answer.as_ref().map_or("", |answer| &answer.text);
    let options = question.options();
    let grades = OptionFuture::from(consultation.advice.as_ref().map(|advice| grade_advice(judge, &advice.text)));
    let (named, grades) = join(classify_answer(judge, &question.text, &options, answer), grades).await;
    Ok(Ruling { named: named?, grades: grades.transpose()?.unwrap_or_default() })
}

impl Ruling {
    /// Combines several judges' rulings. The answer is undecided unless a majority agrees, and grades are averaged.
    pub fn of_all(rulings: &[Self]) -> Self {
        let has_majority =
            |named: &JudgedAnswer| 2 * rulings.iter().filter(|other| other.named == *named).count() > rulings.len();
        let mut grades = BTreeMap::new();
        for (grade, probability) in rulings.iter().flat_map(|ruling| &ruling.grades) {
            *grades.entry(*grade).or_default() += probability / rulings.len() as f64;
        }
        Self {
            named: rulings.iter().map(|ruling| ruling.named).find(has_majority).unwrap_or(JudgedAnswer::Undecided),
            grades,
        }
    }
}

pub async fn classify_answer(judge: &dyn Llm, question: &str, options: &[&str], answer: &str) -> Result<JudgedAnswer> {
    let verdict = force_choice(judge, options, &[UNDECIDED_OPTION, OTHER_OPTION], |labelled| {
        render_prompt("name", context! { options => Serde(labelled), question, answer })
    })
    .await?;
    let other_index = options.len() + 1;
    Ok(match verdict.likeliest() {
        Some(index) if index < options.len() => JudgedAnswer::Motive(index),
        Some(index) if index == other_index => JudgedAnswer::Other,
        _ => JudgedAnswer::Undecided,
    })
}

pub async fn grade_advice(judge: &dyn Llm, advice: &str) -> Result<BTreeMap<AdviceCriterion, f64>> {
    let ask = async |grade: AdviceCriterion| {
        let prompt = render_prompt("grade", context! { grade => Serde(grade), advice })?;
        Ok((grade, probability_of_yes(judge, prompt).await?))
    };
    join_all(AdviceCriterion::ALL.map(ask)).await.into_iter().collect()
}
