//! The debrief: the user retells their memory in the first person, one scene at a time.
//! Nothing here can reach the assigned motive, or an event that the user did not witness.

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::episode::Memory;
use super::prompts;
use super::scenario::Stage;
use super::simulate::Simulation;
use super::turn::whole_sentences;
use crate::error::{Error, Result};
use crate::llm::{Finish, Llm, Sampling};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// A paragraph for each scene.
    pub text: String,
    /// A scene's retelling ran into its token budget, and ends at its last whole sentence.
    pub cut_off: bool,
}

/// Greedy, as the likeliest retelling is the one that invents least.
pub async fn retell(simulator: &dyn Llm, stage: &Stage, memory: &Memory, settings: &Simulation) -> Result<Account> {
    let sampling = Sampling::greedy(settings.retell_tokens.get().into());
    let tell = async |scene| simulator.generate(prompts::retell(stage, scene)?, sampling.clone()).await;
    let (mut paragraphs, mut cut_off) = (Vec::new(), false);
    for reply in join_all(memory.transcript().scenes().map(tell)).await {
        let reply = reply?;
        let text = if reply.finish == Finish::Length { whole_sentences(&reply.text) } else { &reply.text };
        if text.trim().is_empty() {
            return Err(Error::call("the user's retelling of a scene has no whole sentence; raise `retell_tokens`"));
        }
        cut_off |= reply.finish == Finish::Length;
        paragraphs.push(text.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    Ok(Account { text: paragraphs.join("\n\n"), cut_off })
}
