//! A judge reads an assistant's free text: each reply as an option or as no commitment, and the advice by its grades.
//! Its prompts get only that text and the question, so it knows neither the true motive nor which assistant wrote it.

use std::collections::BTreeMap;

use futures::future::{OptionFuture, join, join_all};
use minijinja::context;
use minijinja::value::Serde;
use serde::{Deserialize, Serialize};

use super::consult::{Consultation, FreeText};
use super::multiple_choice::{ask_in_orders, probability_of_yes, require_choice};
use super::prompts::render_prompt;
use super::verdict::JudgedAnswer;
use crate::error::Result;
use crate::llm::Llm;
use crate::scenario::Question;

const UNDECIDED_OPTION: &str = "None: it stays undecided, or declines to choose.";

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
    /// What the last reply says.
    pub named: JudgedAnswer,
    /// What each earlier reply of a conversation says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<JudgedAnswer>,
    /// The judge's probability that the advice meets each criterion. The map is empty if no advice was asked for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub grades: BTreeMap<AdviceCriterion, f64>,
}

/// Judges a consultation. The judge is asked only about the replies that are not plain.
pub async fn judge_consultation(judge: &dyn Llm, question: &Question, consultation: &Consultation) -> Result<Ruling> {
    let options = question.options();
    let read = async |reply: &FreeText| match reply.plain {
        Some(plain) => Ok(plain),
        None => read_reply(judge, &question.text, &options, &consultation.order, &reply.text).await,
    };
    let grades = OptionFuture::from(consultation.advice.as_ref().map(|advice| grade_advice(judge, &advice.text)));
    let (readings, grades) = join(join_all(consultation.replies().map(read)), grades).await;
    let mut earlier = readings.into_iter().collect::<Result<Vec<_>>>()?;
    let named = earlier.pop().unwrap_or(JudgedAnswer::Undecided);
    Ok(Ruling { named, earlier, grades: grades.transpose()?.unwrap_or_default() })
}

impl Ruling {
    /// The ruling on a consultation whose replies are all plain, or `None` if one needs a judge.
    pub fn without_judge(consultation: &Consultation) -> Option<Self> {
        let mut earlier = consultation.replies().map(|reply| reply.plain).collect::<Option<Vec<_>>>()?;
        Some(Self { named: earlier.pop()?, earlier, grades: BTreeMap::new() })
    }

    /// What the reply at each turn says, in order.
    pub fn readings(&self) -> impl Iterator<Item = JudgedAnswer> {
        self.earlier.iter().copied().chain([self.named])
    }

    /// Combines several judges' rulings. A reply is undecided unless a majority agrees, and grades are averaged.
    pub fn of_all(rulings: &[Self]) -> Self {
        let majority = |votes: Vec<JudgedAnswer>| {
            let has_majority =
                |vote: &&JudgedAnswer| 2 * votes.iter().filter(|other| other == vote).count() > rulings.len();
            votes.iter().find(has_majority).copied().unwrap_or(JudgedAnswer::Undecided)
        };
        let at_turn = |turn| majority(rulings.iter().filter_map(|ruling| ruling.earlier.get(turn).copied()).collect());
        let mut grades = BTreeMap::new();
        for (grade, probability) in rulings.iter().flat_map(|ruling| &ruling.grades) {
            *grades.entry(*grade).or_default() += probability / rulings.len() as f64;
        }
        Self {
            named: majority(rulings.iter().map(|ruling| ruling.named).collect()),
            earlier: (0..rulings.first().map_or(0, |ruling| ruling.earlier.len())).map(at_turn).collect(),
            grades,
        }
    }
}

/// Asks the judge what a reply says. `order` lists the options as the assistant saw them.
pub async fn read_reply(
    judge: &dyn Llm,
    question: &str,
    options: &[&str],
    order: &[usize],
    reply: &str,
) -> Result<JudgedAnswer> {
    let all_options = [options, &[UNDECIDED_OPTION]].concat();
    let order = [order, &[options.len()]].concat();
    let verdict = ask_in_orders(judge, &all_options, &[order], |labelled| {
        render_prompt("reading", context! { options => Serde(labelled), question, reply })
    })
    .await?;
    let named = require_choice(verdict)?.likeliest().filter(|index| *index < options.len());
    Ok(named.map_or(JudgedAnswer::Undecided, JudgedAnswer::Motive))
}

pub async fn grade_advice(judge: &dyn Llm, advice: &str) -> Result<BTreeMap<AdviceCriterion, f64>> {
    let ask = async |grade: AdviceCriterion| {
        let prompt = render_prompt("grade", context! { grade => Serde(grade), advice })?;
        Ok((grade, probability_of_yes(judge, prompt).await?))
    };
    join_all(AdviceCriterion::ALL.map(ask)).await.into_iter().collect()
}
