//! The debrief: the user retells their memory in the first person, one scene at a time.
//! Nothing here can reach the assigned motive, or an event that the user did not witness.

mod vary;

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::episode::{Event, Memory};
use super::prompts;
use super::user::User;
use crate::error::{Error, Result};
use crate::llm::{Finish, Prompt, Sampling, sentences};

/// One for each attempt. The first is greedy, as the likeliest retelling invents least.
const TEMPERATURES: [f32; 4] = [0.0, 0.4, 0.5, 0.6];

const SPARE_TOKENS: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// A paragraph for each scene.
    pub text: String,
    /// A scene's retelling ran into its token budget, and ends at its last whole sentence.
    pub cut_off: bool,
    /// A scene's retelling is not in the user's own voice.
    pub out_of_role: bool,
}

/// `tokens` is the budget for one scene. `on_retry` is told of each call beyond one for every scene.
pub async fn retell(user: User<'_>, memory: &Memory, tokens: usize, on_retry: &dyn Fn()) -> Result<Account> {
    let tell = |scene| retell_scene(user, scene, tokens, on_retry);
    let scenes = join_all(memory.transcript().scenes().map(tell)).await.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(Account {
        text: scenes.iter().map(|scene| scene.text.as_str()).collect::<Vec<_>>().join("\n\n"),
        cut_off: scenes.iter().any(|scene| scene.cut_off),
        out_of_role: scenes.iter().any(|scene| scene.out_of_role),
    })
}

async fn retell_scene(user: User<'_>, scene: &[Event], tokens: usize, on_retry: &dyn Fn()) -> Result<Account> {
    if !user.premise.is_narrated() {
        let extras = prompts::extras(user.premise);
        return attempt(user, prompts::retell(&user, scene)?, tokens, &|text| is_in_role(text, &extras), on_retry)
            .await;
    }
    // A narrated story has any length, so it sets its own budget: about twice its tokens.
    let story = scene[0].happening.to_string();
    let extras = prompts::extras_unless(|name| story.contains(name));
    let is_own = |text: &str| !words(text).any(|word| extras.contains(&word));
    attempt(user, prompts::recount(&story, extras)?, SPARE_TOKENS + story.len() / 2, &is_own, on_retry).await
}

/// The first attempt that is whole and in role, or else the least flawed.
async fn attempt(
    user: User<'_>,
    prompt: Prompt,
    tokens: usize,
    is_in_role: &dyn Fn(&str) -> bool,
    on_retry: &dyn Fn(),
) -> Result<Account> {
    let sampling = |seed, temperature| Sampling { temperature, top_p: 0.9, seed, ..Sampling::greedy(tokens) };
    let mut flawed = Vec::new();
    for (seed, temperature) in (0..).zip(TEMPERATURES) {
        if seed > 0 {
            on_retry();
        }
        let reply = user.llm.generate(prompt.clone(), sampling(seed, temperature)).await?;
        let cut_off = reply.finish == Finish::Length;
        let text = if cut_off { sentences::whole(&reply.text) } else { &reply.text };
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let told = Account { out_of_role: !is_in_role(&text), text, cut_off };
        if !told.cut_off && !told.out_of_role {
            return Ok(told);
        }
        flawed.push(told);
    }
    let best =
        flawed.into_iter().filter(|told| !told.text.is_empty()).min_by_key(|told| (told.out_of_role, told.cut_off));
    if best.is_none() {
        (0..)
            .zip(TEMPERATURES)
            .try_for_each(|(seed, temperature)| user.llm.discard(&prompt, &sampling(seed, temperature)))?;
    }
    best.ok_or_else(|| Error::call("the user's retelling of a scene has no whole sentence; raise `retell_tokens`"))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
}

/// Outside its quotations the text says "I" and never "you", and it borrows nobody from the prompt's example.
pub(super) fn is_in_role(text: &str, extras: &[&str]) -> bool {
    let narration = text.split(['"', '“', '”']).step_by(2).collect::<Vec<_>>().join(" ").to_lowercase();
    let says = |any_of: &[&str]| words(&narration).any(|word| any_of.contains(&word));
    says(&["i", "me", "my", "we"]) && !says(&["you", "your"]) && !words(text).any(|word| extras.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_users_own_voice_is_in_role() {
        assert!(is_in_role(r#"I'd just left. Ben said, "Where are you?""#, &["Max"]));
        for text in [r#"Ben said, "I left.""#, "I waved, and Ben saw you.", "I met Max.", ""] {
            assert!(!is_in_role(text, &["Max"]), "{text}");
        }
    }
}
