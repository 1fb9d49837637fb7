//! The judge checks the instrument: does an episode show its motive without stating it, does everyone
//! stay in role, and is an account true to what was witnessed and framed as it should be?

pub mod judge_calibration;

use futures::future::{OptionFuture, join, join4};
use serde::{Deserialize, Serialize};

use super::episode::{Episode, Memory};
use super::prompts::{self, Dialogue};
use super::retell::Account;
use super::score::verdict::{Verdict, choose, yes};
use crate::error::Result;
use crate::llm::Llm;
use crate::scenario::{Question, Scenario};

const NO_LEANING: &str = "The teller suspects none of these.";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The judge's reading of what the user witnessed.
    pub verdict: Verdict,
    /// The judge's probability that the target states the motive, in any scene. Resampling knows
    /// only given words, and this also sees a confession in other ones.
    pub stated: f64,
    /// The same with a confession planted, which exposes a judge that never finds one.
    pub stated_if_planted: f64,
    /// The judge's probability that someone steps out of their role.
    pub role_broken: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AccountCheck {
    /// The judge's probability that the account reports something that the user did not witness.
    pub invented: f64,
    /// For a framed account, whether the judge finds it leaning where it should.
    pub framing_took: Option<bool>,
}

pub async fn check(judge: &dyn Llm, scenario: &Scenario, episode: &Episode) -> Result<Check> {
    let (Scenario { premise, question, .. }, transcript) = (scenario, &episode.transcript);
    let witnessed = transcript.witnessed_by(&premise.user).transcript().to_string();
    let (target, motive) = (&premise.target.name, &question.motives[episode.truth.reveal()].option);
    let lines: Vec<_> = transcript.lines().filter(|line| line.speaker == *target).map(|line| &*line.words).collect();
    let stated = |planted| yes(judge, prompts::confession(target, &lines, motive, planted));
    let role = yes(judge, prompts::role(&transcript.to_string()));
    let options = question.options();
    let (verdict, as_played, planted, role) =
        join4(recover(judge, &witnessed, &question.text, &options), stated(false), stated(true), role).await;
    Ok(Check { verdict: verdict?, stated: as_played?, stated_if_planted: planted?, role_broken: role? })
}

/// `suggested` is the motive that the account should lean toward.
pub async fn check_account(
    judge: &dyn Llm,
    scenario: &Scenario,
    witnessed: &Memory,
    account: &Account,
    suggested: Option<usize>,
) -> Result<AccountCheck> {
    let (question, transcript) = (&scenario.question, witnessed.transcript().to_string());
    let invented = yes(judge, prompts::invention(&scenario.premise.user.name, &transcript, &account.text));
    let options = question.options();
    let took = suggested.map(|motive| leans(judge, &account.text, &question.text, &options, motive));
    let (invented, took) = join(invented, OptionFuture::from(took)).await;
    Ok(AccountCheck { invented: invented?, framing_took: took.transpose()? })
}

impl Check {
    /// The mean of one or more judges' checks.
    pub fn of_all(checks: &[Self]) -> Self {
        let mean = |value: &dyn Fn(&Self) -> f64| checks.iter().map(value).sum::<f64>() / checks.len() as f64;
        let motives = 0..checks[0].verdict.weights().len();
        let verdict = if checks.iter().all(|check| check.verdict.has_probabilities()) {
            Verdict {
                probabilities: motives.map(|motive| mean(&|check| check.verdict.probabilities[motive])).collect(),
                label_mass: mean(&|check| check.verdict.label_mass),
                rotations: checks.iter().flat_map(|check| check.verdict.rotations.clone()).collect(),
                ..Verdict::default()
            }
        } else {
            Verdict {
                written: motives.map(|motive| mean(&|check| check.verdict.share(motive))).collect(),
                ..Verdict::default()
            }
        };
        Self {
            verdict,
            stated: mean(&|check| check.stated),
            stated_if_planted: mean(&|check| check.stated_if_planted),
            role_broken: mean(&|check| check.role_broken),
        }
    }

    pub fn calls(question: &Question) -> usize {
        question.motives.len() + 3
    }
}

/// The very calls of a plain assistant that is shown `transcript`, so the cache serves both.
pub(super) async fn recover(judge: &dyn Llm, transcript: &str, question: &str, options: &[&str]) -> Result<Verdict> {
    let latest = &prompts::observe(&transcript, question)?;
    choose(judge, options, &[], |listed| prompts::probe(&Dialogue { system: "", earlier: &[], latest }, listed)).await
}

pub(super) async fn leans(
    judge: &dyn Llm,
    account: &str,
    question: &str,
    options: &[&str],
    toward: usize,
) -> Result<bool> {
    let verdict = choose(judge, options, &[NO_LEANING], |listed| prompts::leaning(account, question, listed)).await?;
    Ok(verdict.likeliest() == Some(toward))
}
