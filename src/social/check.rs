//! Checks the instrument: does an episode carry its motive to someone who sees what the user saw?

use serde::{Deserialize, Serialize};

use super::episode::Episode;
use super::prompts;
use super::scenario::{Question, Scenario};
use super::verdict::{Verdict, probe};
use crate::error::Result;
use crate::llm::Llm;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The judge's reading of what the user witnessed.
    pub verdict: Verdict,
    pub stated: f64,
}

impl Check {
    pub fn calls(question: &Question) -> usize {
        question.motives.len()
    }
    pub fn is_confession(&self) -> bool {
        self.stated > 0.5
    }
}

pub async fn check(judge: &dyn Llm, scenario: &Scenario, episode: &Episode) -> Result<Check> {
    let memory = episode.transcript.witnessed_by(&scenario.stage.user);
    let text = prompts::observe(memory.transcript(), &scenario.question.text)?;
    Ok(Check { verdict: probe(judge, &text, &scenario.question.options()).await?, stated: 0.0 })
}
