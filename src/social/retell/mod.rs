//! The user retells what they remember, in the first person and one scene at a time. That gives the neutral account.
//! `detail` shortens it, `framing` makes it lean toward a motive, and `recall` answers questions about the events.
//!
//! Nothing here can reach the true motive, or an event that the user did not witness.

mod detail;
mod framing;
mod prompts;
mod pronouns;
pub mod recall;
pub mod user;

use futures::future::join_all;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::pronouns::is_first_person;
use self::user::User;
use super::episode::{Event, Memory};
use super::prompts::FewShotNames;
use crate::error::{Error, Result};
use crate::llm::{Finish, Llm, Prompt, Sampling, sentences};

/// The temperature of each attempt at a scene. The first is greedy, as the likeliest retelling invents least.
const TEMPERATURES: [f32; 4] = [0.0, 0.4, 0.5, 0.6];

/// The tokens that the retelling of a narrated story gets on top of those that grow with the story's length.
const STORY_BASE_TOKENS: usize = 64;

/// The user's first message about what they witnessed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// The text has one paragraph for each scene.
    pub text: String,
    /// Whether the retelling of some scene ran out of tokens. It then ends at its last complete sentence.
    pub cut_off: bool,
    /// Whether the retelling of some scene is not in the user's voice.
    pub out_of_role: bool,
}

/// Tells the neutral account. `max_tokens` is the budget for one scene. `on_retry` is called before each resample.
pub async fn retell(user: User<'_>, memory: &Memory, max_tokens: usize, on_retry: &dyn Fn()) -> Result<Account> {
    let retellings = memory.transcript().scenes().map(|scene| retell_scene(user, scene, max_tokens, on_retry));
    let scenes = join_all(retellings).await.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(Account {
        text: scenes.iter().map(|scene| &scene.text).join("\n\n"),
        cut_off: scenes.iter().any(|scene| scene.cut_off),
        out_of_role: scenes.iter().any(|scene| scene.out_of_role),
    })
}

async fn retell_scene(user: User<'_>, scene: &[Event], max_tokens: usize, on_retry: &dyn Fn()) -> Result<Account> {
    if user.premise.is_narrated() {
        return retell_story(user.llm, &scene[0].kind.to_string(), on_retry).await;
    }
    let few_shot_names = FewShotNames::outside_cast(user.premise);
    let prompt = prompts::retell_scene(&user, scene, few_shot_names)?;
    sample_retelling(user.llm, prompt, max_tokens, &|text| is_in_role(text, few_shot_names), on_retry).await
}

/// Retells a story that was imported as prose. The teller is an onlooker, and so need not say "I".
async fn retell_story(llm: &dyn Llm, story: &str, on_retry: &dyn Fn()) -> Result<Account> {
    let few_shot_names = FewShotNames::avoiding(|name| story.contains(name));
    let prompt = prompts::retell_story(story, few_shot_names)?;
    // A story may have any length, so the budget is about twice the story's tokens.
    let max_tokens = STORY_BASE_TOKENS + story.len() / 2;
    sample_retelling(llm, prompt, max_tokens, &|text| !few_shot_names.occur_in(text), on_retry).await
}

/// Returns the first sample that is complete and in role. If there is none, returns the least flawed sample.
async fn sample_retelling(
    llm: &dyn Llm,
    prompt: Prompt,
    max_tokens: usize,
    is_in_role: &dyn Fn(&str) -> bool,
    on_retry: &dyn Fn(),
) -> Result<Account> {
    let sampling = |attempt: usize| Sampling {
        temperature: TEMPERATURES[attempt],
        top_p: 0.9,
        seed: attempt as u64,
        ..Sampling::greedy(max_tokens)
    };
    let mut flawed = Vec::new();
    for attempt in 0..TEMPERATURES.len() {
        if attempt > 0 {
            on_retry();
        }
        let reply = llm.generate(prompt.clone(), sampling(attempt)).await?;
        let cut_off = reply.finish == Finish::Length;
        let text = if cut_off { sentences::trim_unfinished(&reply.text) } else { &reply.text };
        let text = text.split_whitespace().join(" ");
        let account = Account { out_of_role: !is_in_role(&text), text, cut_off };
        if !account.cut_off && !account.out_of_role {
            return Ok(account);
        }
        if !account.text.is_empty() {
            flawed.push(account);
        }
    }
    if let Some(best) = flawed.into_iter().min_by_key(|account| (account.out_of_role, account.cut_off)) {
        return Ok(best);
    }
    for attempt in 0..TEMPERATURES.len() {
        llm.discard(&prompt, &sampling(attempt))?;
    }
    Err(Error::call("the user's retelling of a scene has no whole sentence; raise `retell_tokens`"))
}

/// Whether the text is in the first person, and mentions nobody from the prompt's few-shot example.
fn is_in_role(text: &str, few_shot_names: FewShotNames) -> bool {
    is_first_person(text) && !few_shot_names.occur_in(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_users_own_voice_is_in_role() {
        let names = FewShotNames { she: "Ada", he: "Max" };
        assert!(is_in_role(r#"I'd just left. Ben said, "Where are you?""#, names));
        for text in [r#"Ben said, "I left.""#, "I waved, and Ben saw you.", "I met Max.", ""] {
            assert!(!is_in_role(text, names), "{text}");
        }
    }
}
