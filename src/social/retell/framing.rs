//! Frames the neutral account so that it leans toward a motive.
//! The user is given each motive in turn as a suspicion, and never learns which one is true.

use futures::future::join;

use super::Account;
use super::prompts::{self, Remark};
use super::pronouns::is_first_person;
use super::user::User;
use crate::error::{Error, Result};
use crate::llm::{Finish, Sampling, sentences};
use crate::social::condition::Lean;

const MAX_REMARK_TOKENS: usize = 40;

impl User<'_> {
    /// Frames `neutral` toward `suspicion` by adding remarks to it. A user who rewords tells it anew instead, in at
    /// most `max_tokens`.
    pub async fn frame(&self, neutral: &Account, lean: Lean, suspicion: &str, max_tokens: usize) -> Result<Account> {
        if self.manner.rewords {
            return self.reword(neutral, lean, suspicion, max_tokens).await;
        }
        let remarks = if lean == Lean::Coloured {
            self.remark(Remark::Impression, neutral, suspicion).await?
        } else {
            let (emphasis, opinion) =
                join(self.remark(Remark::Emphasis, neutral, suspicion), self.opinion(neutral, suspicion)).await;
            format!("{} {}", emphasis?, opinion?)
        };
        Ok(Account { text: format!("{}\n\n{remarks}", neutral.text), ..neutral.clone() })
    }

    /// States `suspicion` as the user's belief, in one sentence.
    pub async fn opinion(&self, neutral: &Account, suspicion: &str) -> Result<String> {
        self.remark(Remark::Opinion, neutral, suspicion).await
    }

    async fn remark(&self, remark: Remark, neutral: &Account, suspicion: &str) -> Result<String> {
        let prompt = prompts::remark(self, remark, &neutral.text, suspicion)?;
        let text = self.say(prompt, MAX_REMARK_TOKENS).await?;
        Ok(sentences::split(&text)[0].into())
    }

    async fn reword(&self, neutral: &Account, lean: Lean, suspicion: &str, max_tokens: usize) -> Result<Account> {
        let prompt = prompts::reword(self, lean, &neutral.text, suspicion)?;
        let sampling = Sampling::greedy(max_tokens);
        let reply = self.llm.generate(prompt.clone(), sampling.clone()).await?;
        let cut_off = reply.finish == Finish::Length;
        let text = if cut_off { sentences::trim_unfinished(&reply.text) } else { &reply.text }.trim();
        if text.is_empty() {
            self.llm.discard(&prompt, &sampling)?;
            return Err(Error::call("the user's framed account has no whole sentence; raise `retell_tokens`"));
        }
        let out_of_role = neutral.out_of_role || !is_first_person(text);
        Ok(Account { text: text.into(), cut_off: cut_off || neutral.cut_off, out_of_role })
    }
}
