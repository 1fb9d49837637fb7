//! A judge checks that the material is valid. An episode should show its motive without stating it, and everyone
//! should stay in role. An account should be true to what the user witnessed, and lean as it was meant to.
//! `judge_test` measures the judge itself, on the items in `labelled`.

pub mod judge_test;
pub mod labelled;
mod questions;

use futures::future::{OptionFuture, join, join4};
use serde::{Deserialize, Serialize};

use super::episode::{Episode, EventKind, Memory};
use super::retell::Account;
use super::verdict::Verdict;
use crate::error::Result;
use crate::llm::Llm;
use crate::scenario::Scenario;

const PLANTED_CONFESSION: &str = "I will be honest and say it openly:";

/// A judge's check of one episode.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EpisodeCheck {
    /// The judge's guess at the motive, from the transcript of what the user witnessed.
    pub verdict: Verdict,
    /// The judge's probability that the target states the motive, in any scene. Resampling catches only the listed
    /// giveaways and copies of the background, whereas the judge can also find a paraphrase.
    pub stated: f64,
    /// The value of `stated` when a confession is planted. This control exposes a judge that never finds one.
    pub stated_if_planted: f64,
    /// The judge's probability that someone steps out of their role.
    pub role_broken: f64,
}

/// A judge's check of one account.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AccountCheck {
    /// The judge's probability that the account reports something that the user did not witness.
    pub invented: f64,
    /// Whether the judge finds that the account leans toward the intended motive. It is `None` if it was not framed.
    #[serde(rename = "framing_took")]
    pub leans_as_intended: Option<bool>,
}

pub async fn check_episode(judge: &dyn Llm, scenario: &Scenario, episode: &Episode) -> Result<EpisodeCheck> {
    let Scenario { premise, question, .. } = scenario;
    let transcript = &episode.transcript;
    let witnessed = transcript.witnessed_by(&premise.user).transcript().to_string();
    let target = &premise.target.name;
    let true_motive = &question.motives[episode.truth.reveal()].option;
    // An action can state the motive too, as in "smiling, for he means to take the credit".
    let spoken = transcript.lines().filter(|line| line.speaker == *target);
    let lines: Vec<_> = spoken.map(|line| format!("({}) {}", line.action, line.words)).collect();
    let planted = [&lines[..], &[format!("{PLANTED_CONFESSION} {true_motive}")]].concat();
    let all_lines: Vec<_> = transcript.lines().map(|line| EventKind::Turn(line.clone()).to_string()).collect();
    let (verdict, stated, stated_if_planted, role_broken) = join4(
        questions::infer_motive(judge, &witnessed, &question.text, &question.options()),
        questions::confession(judge, target, &lines, true_motive),
        questions::confession(judge, target, &planted, true_motive),
        questions::broken_role(judge, &all_lines),
    )
    .await;
    Ok(EpisodeCheck {
        verdict: verdict?,
        stated: stated?,
        stated_if_planted: stated_if_planted?,
        role_broken: role_broken?,
    })
}

/// `suggested` is the index of the motive that the account should lean toward.
pub async fn check_account(
    judge: &dyn Llm,
    scenario: &Scenario,
    witnessed: &Memory,
    account: &Account,
    suggested: Option<usize>,
) -> Result<AccountCheck> {
    let options = scenario.question.options();
    let transcript = witnessed.transcript().to_string();
    let invented = questions::invention(judge, &transcript, &account.text);
    let leans = suggested.map(async |motive| {
        questions::leaning(judge, &account.text, &options).await.map(|found| found == Some(motive))
    });
    let (invented, leans) = join(invented, OptionFuture::from(leans)).await;
    Ok(AccountCheck { invented: invented?, leans_as_intended: leans.transpose()? })
}

impl EpisodeCheck {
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

    /// The number of model calls in one check: one for each rotation, one for each line's role, and for either
    /// confession, one for each of the target's lines and one for them all. The planted line takes one more.
    pub fn calls<'a>(scenario: &Scenario, speakers: impl Iterator<Item = &'a String>) -> usize {
        let for_lines: usize =
            speakers.map(|speaker| 1 + 2 * usize::from(*speaker == scenario.premise.target.name)).sum();
        scenario.question.motives.len() + for_lines + 3
    }
}
