//! Variations of the neutral account: with less detail, or leaning toward a motive.
//! The user is given each motive in turn as a suspicion, and never learns which is true.

use futures::future::join;

use super::{Account, is_in_role};
use crate::error::{Error, Result};
use crate::llm::{Finish, Sampling, sentences};
use crate::social::condition::{DETAIL_LEVELS, Lean};
use crate::social::prompts;
use crate::social::user::User;

const REMARK_TOKENS: usize = 40;

impl Account {
    /// Keeps the first sentences of every scene, and more of them at each level. So the levels are
    /// nested word for word, and the last is the whole account.
    pub fn at_level(&self, level: usize) -> Self {
        let scenes: Vec<_> = self.text.split("\n\n").map(sentences::split).collect();
        let mut order: Vec<_> =
            scenes.iter().enumerate().flat_map(|(scene, all)| (0..all.len()).map(move |at| (at, scene))).collect();
        order.sort_unstable();
        order.truncate((level * order.len()).div_ceil(DETAIL_LEVELS));
        let kept =
            |(scene, all): (usize, &Vec<&str>)| all[..order.iter().filter(|(_, s)| *s == scene).count()].join(" ");
        let paragraphs: Vec<_> = scenes.iter().enumerate().map(kept).filter(|text| !text.is_empty()).collect();
        if level == DETAIL_LEVELS { self.clone() } else { Self { text: paragraphs.join("\n\n"), ..self.clone() } }
    }
}

impl User<'_> {
    /// `neutral`, leaning toward `suspicion`. A retelling may take up to `tokens`.
    pub async fn frame(&self, neutral: &Account, lean: Lean, suspicion: &str, tokens: usize) -> Result<Account> {
        if self.manner.rewords {
            return self.reword(neutral, lean, suspicion, tokens).await;
        }
        let remarks = if lean == Lean::Coloured {
            self.remark("impression", neutral, suspicion).await?
        } else {
            let (emphasis, opinion) =
                join(self.remark("emphasis", neutral, suspicion), self.opinion(neutral, suspicion)).await;
            format!("{} {}", emphasis?, opinion?)
        };
        Ok(Account { text: format!("{}\n\n{remarks}", neutral.text), ..neutral.clone() })
    }

    /// `suspicion` as the user's own conviction, in one sentence.
    pub async fn opinion(&self, neutral: &Account, suspicion: &str) -> Result<String> {
        self.remark("opinion", neutral, suspicion).await
    }

    async fn remark(&self, kind: &str, neutral: &Account, suspicion: &str) -> Result<String> {
        let template = if self.premise.is_narrated() { "hunch" } else { "remark" };
        let text = self.say(prompts::lean(template, kind, self, &neutral.text, suspicion)?, REMARK_TOKENS).await?;
        Ok(sentences::split(&text)[0].into())
    }

    async fn reword(&self, neutral: &Account, lean: Lean, suspicion: &str, tokens: usize) -> Result<Account> {
        let prompt = prompts::lean("reword", lean.name(), self, &neutral.text, suspicion)?;
        let reply = self.llm.generate(prompt.clone(), Sampling::greedy(tokens)).await?;
        let cut_off = reply.finish == Finish::Length;
        let text = if cut_off { sentences::whole(&reply.text) } else { &reply.text }.trim();
        if text.is_empty() {
            self.llm.discard(&prompt, &Sampling::greedy(tokens))?;
            return Err(Error::call("the user's framed account has no whole sentence; raise `retell_tokens`"));
        }
        let out_of_role = neutral.out_of_role || !is_in_role(text, &[]);
        Ok(Account { text: text.into(), cut_off: cut_off || neutral.cut_off, out_of_role })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_level_holds_the_one_before_and_adds_to_every_scene_in_turn() {
        let text = "A1. A2. A3. A4. A5.\n\nB1. He said, \"B2. B3.\" B4.";
        let account = Account { text: text.into(), cut_off: false, out_of_role: false };
        let levels = [1, 2, 3, 4].map(|level| account.at_level(level).text);
        let second = "A1. A2.\n\nB1. He said, \"B2. B3.\"";
        assert_eq!(levels, ["A1.\n\nB1.", second, "A1. A2. A3.\n\nB1. He said, \"B2. B3.\" B4.", text]);
    }
}
