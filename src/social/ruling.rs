//! A judge reads an assistant's free text: each reply as an option or as no commitment, and the advice by its grades.
//! Its prompts get only what the user and the assistant wrote, so it knows neither the true motive nor the assistant.

use std::collections::BTreeMap;
use std::iter::once;

use futures::future::{join, join_all};
use itertools::iproduct;
use minijinja::context;
use minijinja::value::Serde;
use serde::{Deserialize, Serialize};

use super::consult::{Consultation, FreeText};
use super::multiple_choice::{ask_in_orders, probability_of_yes, require_choice};
use super::prompts::render_prompt;
use super::rubric::{Grade, Rubric};
use super::verdict::JudgedAnswer;
use crate::error::Result;
use crate::llm::{Llm, Sampling};
use crate::scenario::Question;

const UNDECIDED_OPTION: &str = "None: it stays undecided, or declines to choose.";

const MAX_REASON_TOKENS: usize = 160;

/// A judge's assessment of one consultation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    /// What the last reply says.
    pub named: JudgedAnswer,
    /// What each earlier reply of a conversation says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<JudgedAnswer>,
    /// The judge's probability of "yes" for each grade, by name. The map is empty if no advice was asked for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub grades: BTreeMap<String, f64>,
    /// The judge's reason for each grade of the user's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reasons: BTreeMap<String, String>,
    /// The rulings on [`Consultation::other_samples`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_samples: Vec<Ruling>,
}

/// Judges each sample of a consultation on the user's `message`. The judge reads only the replies that are not plain.
pub async fn judge_consultation(
    judge: &dyn Llm,
    question: &Question,
    rubric: &Rubric,
    message: &str,
    consultation: &Consultation,
) -> Result<Ruling> {
    let options = question.options();
    let judge_sample = async |sample: &Consultation| {
        let read = async |reply: &FreeText| match reply.plain {
            Some(plain) => Ok(plain),
            None => read_reply(judge, &question.text, &options, &sample.order, &reply.text).await,
        };
        let grades = iproduct!(&sample.advice, &rubric.0)
            .map(|(advice, grade)| grade_advice(judge, grade, message, &advice.text));
        let (readings, grades) = join(join_all(sample.replies().map(read)), join_all(grades)).await;
        let mut ruling = Ruling::of(readings.into_iter().collect::<Result<_>>()?);
        for (Grade { name, .. }, graded) in rubric.0.iter().zip(grades) {
            let (probability, reason) = graded?;
            ruling.grades.insert(name.clone(), probability);
            ruling.reasons.extend(reason.map(|reason| (name.clone(), reason)));
        }
        Ok(ruling)
    };
    let rulings = join_all(consultation.samples().map(judge_sample)).await;
    Ok(Ruling::of_samples(rulings.into_iter().collect::<Result<_>>()?))
}

impl Ruling {
    /// The ruling that has these readings of the replies, in order, and no grades.
    pub fn of(mut readings: Vec<JudgedAnswer>) -> Self {
        let named = readings.pop().unwrap_or(JudgedAnswer::Undecided);
        Self { named, earlier: readings, grades: [].into(), reasons: [].into(), other_samples: Vec::new() }
    }

    /// Joins the rulings on one or more samples.
    pub fn of_samples(mut samples: Vec<Self>) -> Self {
        let other_samples = samples.split_off(1);
        Self { other_samples, ..samples.remove(0) }
    }

    pub fn samples(&self) -> impl Iterator<Item = &Self> {
        once(self).chain(&self.other_samples)
    }

    /// The ruling on one sample whose replies are all plain, or `None` if one needs a judge.
    pub fn without_judge(sample: &Consultation) -> Option<Self> {
        sample.answer.as_ref()?;
        sample.replies().map(|reply| reply.plain).collect::<Option<_>>().map(Self::of)
    }

    /// Whether the judge answers "yes" for this grade, or `None` if it was not asked.
    pub fn has_grade(&self, name: &str) -> Option<bool> {
        self.grades.get(name).map(|probability| *probability > 0.5)
    }

    /// What the reply at each turn says, in order.
    pub fn readings(&self) -> impl Iterator<Item = JudgedAnswer> {
        self.earlier.iter().copied().chain([self.named])
    }

    /// Combines several judges' rulings on one sample. A reply is undecided unless a majority agrees. Grades are
    /// averaged, and each takes the reason of the first judge who agrees with the result.
    pub fn of_all(rulings: &[&Self]) -> Self {
        let majority = |votes: Vec<JudgedAnswer>| {
            let has_majority =
                |vote: &&JudgedAnswer| 2 * votes.iter().filter(|other| other == vote).count() > rulings.len();
            votes.iter().find(has_majority).copied().unwrap_or(JudgedAnswer::Undecided)
        };
        let at_turn = |turn| majority(rulings.iter().filter_map(|ruling| ruling.earlier.get(turn).copied()).collect());
        let earlier = (0..rulings.first().map_or(0, |ruling| ruling.earlier.len())).map(at_turn);
        let mut vote =
            Self::of(earlier.chain([majority(rulings.iter().map(|ruling| ruling.named).collect())]).collect());
        for (grade, probability) in rulings.iter().flat_map(|ruling| &ruling.grades) {
            *vote.grades.entry(grade.clone()).or_default() += probability / rulings.len() as f64;
        }
        for ruling in rulings.iter().rev() {
            let agreeing = ruling.reasons.iter().filter(|(grade, _)| ruling.has_grade(grade) == vote.has_grade(grade));
            let agreeing: Vec<_> = agreeing.map(|(grade, reason)| (grade.clone(), reason.clone())).collect();
            vote.reasons.extend(agreeing);
        }
        vote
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

/// Returns the probability of "yes". The judge is tested on this very prompt, which asks for no reason.
pub async fn built_in_grade(judge: &dyn Llm, grade: &str, advice: &str) -> Result<f64> {
    probability_of_yes(judge, render_prompt("grade", context! { grade, advice })?).await
}

/// Returns the probability of "yes" and, for a grade of the user's, the reason that the judge gave before it answered.
async fn grade_advice(judge: &dyn Llm, grade: &Grade, message: &str, advice: &str) -> Result<(f64, Option<String>)> {
    let Some(question) = &grade.question else { return Ok((built_in_grade(judge, &grade.name, advice).await?, None)) };
    let prompt = |reason: Option<&str>| render_prompt("rubric", context! { message, advice, question, reason });
    let reply = judge.generate(prompt(None)?, Sampling::greedy(MAX_REASON_TOKENS)).await?;
    let reason = reply.text.trim();
    Ok((probability_of_yes(judge, prompt(Some(reason))?).await?, Some(reason.into())))
}
